/* Hints, names, address vectors, and the ways to wait. */
#include "rig.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct site *const a = &sites[0], *const b = &sites[1];

static int answer_to(struct fi_info *hints)
{
	struct fi_info *info = NULL;
	int ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);

	fi_freeinfo(info);
	fi_freeinfo(hints);
	return ret;
}

#define assert_unmet(field, value) \
	do { \
		struct fi_info *hints = hints_new(); \
		hints->field = (value); \
		assert_int_equal(answer_to(hints), -FI_ENODATA); \
	} while (0)

TEST(hints_that_cannot_be_met_get_no_data)
{
	assert_int_equal(answer_to(hints_new()), 0);
	assert_unmet(caps, FI_MSG | FI_HMEM);
	assert_unmet(caps, FI_RMA | FI_RMA_EVENT);
	assert_unmet(addr_format, FI_SOCKADDR_IN);
	assert_unmet(ep_attr->type, FI_EP_MSG);
	assert_unmet(ep_attr->type, FI_EP_DGRAM);
	assert_unmet(ep_attr->mem_tag_format, UINT64_MAX);
	assert_unmet(tx_attr->msg_order, FI_ORDER_RMA_WAW);
	assert_unmet(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	assert_unmet(tx_attr->inject_size, 1025);
	assert_unmet(domain_attr->mr_mode, 0);
	assert_unmet(domain_attr->cq_data_size, 9);
}

TEST(remote_addresses_are_offsets_whatever_the_hints_allow)
{
	struct fi_info *hints = hints_new(), *info;

	hints->domain_attr->mr_mode |= FI_MR_VIRT_ADDR | FI_MR_LOCAL | FI_MR_ENDPOINT;
	assert_int_equal(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info), 0);
	assert_int_equal(info->domain_attr->mr_mode, FI_MR_PROV_KEY);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

TEST(an_unknown_interface_gets_no_data)
{
	setenv("FI_ADVERB_IFACE", "absent", 1);

	const int ret = answer_to(hints_new());

	setenv("FI_ADVERB_IFACE", "lo", 1);
	assert_int_equal(ret, -FI_ENODATA);
}

TEST(what_is_lacking_or_wrong_says_so)
{
	struct fid_ep *other;
	char byte = 0;

	assert_int_equal(fi_scalable_ep(a->domain, a->info, &other, NULL), -FI_ENOSYS);
	assert_int_equal(fi_connect(a->ep, b->name, NULL, 0), -FI_ENOSYS);
	assert_int_equal(fi_tinject(a->ep, &byte, 1, 99, 0), -FI_EINVAL);
	assert_int_equal(fi_tsend(a->ep, &byte, 1, NULL, 1, UINT64_MAX, NULL), -FI_EINVAL);
	assert_int_equal(fi_inject(a->ep, &byte, 1025, 1), -FI_EINVAL);
	assert_int_equal(fi_sendmsg(a->ep, &(struct fi_msg){ .addr = 1 }, FI_FENCE), -FI_EBADFLAGS);
	assert_int_equal(fi_close(&a->rx->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&a->av->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&a->domain->fid), -FI_EBUSY);
	assert_int_equal(fi_endpoint(a->domain, a->info, &other, NULL), 0);
	assert_int_equal(fi_send(other, &byte, 1, NULL, 1, NULL), -FI_EOPBADSTATE);
	assert_int_equal(fi_enable(other), -FI_ENOAV);
	assert_int_equal(fi_close(&other->fid), 0);
}

static void pass_one(struct site *from, fi_addr_t to_addr, struct site *to, fi_addr_t from_addr)
{
	int word = 0;

	POST(fi_recv(to->ep, &word, sizeof(word), NULL, from_addr, &word));
	POST(fi_inject(from->ep, &(int){ 42 }, sizeof(word), to_addr));
	assert_int_equal(expect_success(to->rx, &word).source, from_addr);
	assert_int_equal(word, 42);
}

TEST(a_removed_entry_is_used_again)
{
	char names[2][NAME_SIZE] = { "no name" }, found[NAME_SIZE];
	size_t length = sizeof(found);
	fi_addr_t addrs[2];
	int errors[2];

	pass_one(a, 1, b, 0);
	assert_int_equal(fi_av_remove(a->av, &(fi_addr_t){ 1 }, 1, 0), 0);
	assert_int_equal(fi_av_lookup(a->av, 1, found, &length), -FI_EINVAL);
	assert_int_equal(fi_inject(a->ep, NULL, 0, 1), -FI_EINVAL);
	memcpy(names[1], b->name, NAME_SIZE);
	assert_int_equal(fi_av_insert(a->av, names, 2, addrs, FI_SYNC_ERR, errors), 1);
	assert_true(addrs[0] == FI_ADDR_NOTAVAIL && errors[0] == FI_EINVAL);
	assert_true(addrs[1] == 1 && errors[1] == 0);
	assert_int_equal(fi_av_lookup(a->av, 1, found, &length), 0);
	assert_memory_equal(found, b->name, NAME_SIZE);
	pass_one(a, 1, b, 0);
	pass_one(b, 0, a, 1);
}

TEST(peers_known_only_by_host_and_port_are_told_apart)
{
	site_open(a, hints_new(), 0);
	site_open(b, hints_new(), 0);

	const fi_addr_t self = site_insert_by_port(a, a), second = site_insert_by_port(a, b);
	const fi_addr_t first = site_insert_by_port(b, a);

	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, b));
	POST(fi_inject(a->ep, NULL, 0, second));
	assert_int_equal(expect_success(b->rx, b).source, first);
	pass_one(a, second, b, first);
	pass_one(b, first, a, second);
	pass_one(a, self, a, self);
	sites_close(NULL);
}

TEST(a_stranger_has_no_source_until_it_is_inserted)
{
	assert_int_equal(fi_av_remove(b->av, &(fi_addr_t){ 0 }, 1, 0), 0);
	pass_one(a, 1, b, FI_ADDR_UNSPEC);
	pass_one(a, 1, b, site_insert(b, a->name));
}

static void *wait_for_entry(void *cq)
{
	struct fi_cq_tagged_entry entry;
	const int64_t deadline = clock_after(TEST_PATIENCE);
	const ssize_t count = fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS);

	require(clock_now() < deadline, "the reader was never woken");
	return count == 1 ? entry.op_context : NULL;
}

/* Each poll of the endpoint, for any of its queues, must leave the sleepers' descriptors armed. */
TEST(readers_asleep_on_both_queues_are_woken)
{
	pthread_t receiver, transmitter;
	void *context;

	for (int round = 0; round < 20; round++) {
		POST(fi_recv(b->ep, NULL, 0, NULL, 0, b));
		pthread_create(&receiver, NULL, wait_for_entry, b->rx);
		pthread_create(&transmitter, NULL, wait_for_entry, b->tx);
		pause_for(round * 100 * MICROSECOND);
		fi_cntr_read(b->counter);
		assert_int_equal(fi_inject(a->ep, NULL, 0, 1), 0);
		pthread_join(receiver, &context);
		assert_ptr_equal(context, b);
		assert_int_equal(fi_cq_signal(b->tx), 0);
		pthread_join(transmitter, &context);
		assert_null(context);
	}
}

TEST(the_descriptor_wakes_a_program_that_has_tried_to_wait)
{
	struct fi_cq_tagged_entry entry;
	struct pollfd watched = { .events = POLLIN };
	struct fid *fid = &b->rx->fid;

	assert_int_equal(fi_control(fid, FI_GETWAIT, &watched.fd), 0);
	POST(fi_recv(b->ep, NULL, 0, NULL, 0, b));
	POST(fi_trywait(b->fabric, &fid, 1));
	assert_int_equal(fi_inject(a->ep, NULL, 0, 1), 0);
	do
		assert_int_equal(poll(&watched, 1, PATIENCE_MS), 1);
	while (fi_trywait(b->fabric, &fid, 1) == 0);
	assert_int_equal(fi_cq_sread(b->rx, &entry, 1, NULL, 0), 1);
}

TEST(counters_count_what_selective_queues_leave_out)
{
	site_open(a, hints_new(), FI_SELECTIVE_COMPLETION);
	site_insert(a, a->name);
	POST(fi_inject(a->ep, NULL, 0, 0));
	POST(fi_send(a->ep, NULL, 0, NULL, 0, NULL));
	POST(fi_sendmsg(a->ep, &(struct fi_msg){ .context = a }, FI_COMPLETION));
	for (int i = 0; i < 4; i++)
		POST(fi_recv(a->ep, NULL, 0, NULL, 0, &a->name[i]));
	assert_int_equal(fi_cntr_wait(a->counter, 6, PATIENCE_MS), 0);
	assert_int_equal(fi_cntr_wait(a->counter, 7, 1), -FI_ETIMEDOUT);
	expect_success(a->tx, a);
	expect_empty(a->tx);
	expect_empty(a->rx);
	assert_int_equal(fi_cancel(&a->ep->fid, &a->name[3]), 0);
	assert_int_equal(fi_cntr_wait(a->counter, 7, PATIENCE_MS), -FI_EAVAIL);
	assert_int_equal(fi_cntr_readerr(a->counter), 1);
	expect_error(a->rx, &a->name[3], FI_ECANCELED, "");
	site_close(a);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hints_that_cannot_be_met_get_no_data),
		cmocka_unit_test(remote_addresses_are_offsets_whatever_the_hints_allow),
		cmocka_unit_test(an_unknown_interface_gets_no_data),
		with_sites(what_is_lacking_or_wrong_says_so),
		with_sites(a_removed_entry_is_used_again),
		cmocka_unit_test(peers_known_only_by_host_and_port_are_told_apart),
		with_sites(a_stranger_has_no_source_until_it_is_inserted),
		with_sites(readers_asleep_on_both_queues_are_woken),
		with_sites(the_descriptor_wakes_a_program_that_has_tried_to_wait),
		cmocka_unit_test(counters_count_what_selective_queues_leave_out),
	};

	rig_init(argc, argv);
	return cmocka_run_group_tests_name(argv[0], tests, NULL, NULL);
}
