/* Messages, remote memory and atomics through the provider, and how they fail. */
#include "rig.h"
#include "support/pattern.h"
#include "support/peer.h"

#include <string.h>
#include <unistd.h>

enum { LARGE = 300001, TAG = 7 };

static struct site *const a = &sites[0], *const b = &sites[1], *const c = &sites[2];
static char out[LARGE], in[LARGE];

static void die_on_request(struct peer *parent, __attribute__((unused)) void *argument)
{
	char name[NAME_SIZE];

	site_open(a, hints_new(), 0);
	peer_exchange(parent, a->name, name, NAME_SIZE);
	POST(fi_tinject(a->ep, NULL, 0, site_insert(a, name), TAG));
	peer_await(parent);
}

TEST(a_peers_death_fails_what_waits_for_it)
{
	struct peer child = peer_start(die_on_request, NULL);
	char name[NAME_SIZE];

	site_open(a, hints_new(), 0);
	peer_exchange(&child, a->name, name, NAME_SIZE);
	site_insert(a, name);
	POST(fi_trecv(a->ep, NULL, 0, NULL, 0, TAG, 0, a));
	expect_success(a->rx, a);
	POST(fi_trecv(a->ep, in, LARGE, NULL, 0, TAG, 0, in));
	POST(fi_tsend(a->ep, out, LARGE, NULL, 0, TAG, out));
	assert_int_equal(fi_read(a->ep, in, 1, NULL, 0, 0, 1, b), -FI_EAGAIN);
	peer_kill(&child);
	expect_error(a->rx, in, FI_ECONNRESET, "127.0.0.1");
	expect_error(a->tx, out, FI_ECONNRESET, "127.0.0.1");
	POST(fi_read(a->ep, in, 1, NULL, 0, 0, 1, b));
	expect_error(a->tx, b, FI_ECONNRESET, "127.0.0.1");
	POST(fi_tsend(a->ep, out, 1, NULL, 0, TAG, out));
	expect_error(a->tx, out, FI_ECONNRESET, "127.0.0.1");
	assert_int_equal(fi_tinject(a->ep, out, 1, 0, TAG), -FI_ECONNRESET);
	site_close(a);
}

TEST(a_message_brings_its_tag_data_and_source)
{
	const size_t sizes[] = { 0, 8, 5000, LARGE };

	for (size_t i = 0; i < ARRAY_SIZE(sizes) * 2; i++) {
		const size_t size = sizes[i / 2];
		const fi_addr_t to = i % 2; /* itself, then another */
		const struct iovec halves[] = { { in, size / 2 },
						{ in + size / 2, LARGE - size / 2 } };

		pattern_fill(out, size, i, 0);
		POST(fi_trecvv(sites[to].ep, halves, NULL, 2, 0, 0, UINT64_MAX, in));
		POST(fi_tsenddata(a->ep, out, size, NULL, UINT64_MAX - i, to, INT64_MAX - i, out));

		const struct completion got = expect_success(sites[to].rx, in);

		assert_int_equal(got.entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
		assert_int_equal(got.entry.len, size);
		assert_int_equal(got.entry.tag, INT64_MAX - i);
		assert_int_equal(got.entry.data, UINT64_MAX - i);
		assert_int_equal(got.source, 0);
		assert_pattern(in, size, i, 0);
		assert_int_equal(expect_success(a->tx, out).entry.flags, FI_TAGGED | FI_SEND);
	}
}

TEST(a_receive_takes_only_its_own_kind_and_source)
{
	POST(fi_inject(a->ep, "u", 1, 1));
	settle(0, 1);
	POST(fi_trecv(b->ep, in, 1, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, &in[0]));
	POST(fi_recv(b->ep, in + 1, 1, NULL, 2, &in[1]));
	expect_empty(b->rx);
	POST(fi_inject(c->ep, "c", 1, 1));
	expect_success(b->rx, &in[1]);
	POST(fi_tinject(a->ep, "t", 1, 1, 0));
	expect_success(b->rx, &in[0]);
	POST(fi_recv(b->ep, in + 2, 1, NULL, 0, &in[2]));
	assert_int_equal(expect_success(b->rx, &in[2]).entry.flags, FI_MSG | FI_RECV);
	assert_memory_equal(in, "tcu", 3);
}

TEST(a_long_message_is_truncated)
{
	POST(fi_trecv(b->ep, in, 10, NULL, 0, TAG, 0, in));
	POST(fi_tsenddata(a->ep, out, LARGE, NULL, 5, 1, TAG, out));

	const struct fi_cq_err_entry error = expect_error(b->rx, in, FI_ETRUNC, "300001");

	assert_true(error.len == 10 && error.olen == LARGE - 10);
	assert_true(error.tag == TAG && error.data == 5);
	expect_success(a->tx, out);
}

static void receive_with(uint64_t flags, struct fi_context *context)
{
	const struct fi_msg_tagged message = { &(struct iovec){ in, LARGE },
					       NULL,
					       1,
					       FI_ADDR_UNSPEC,
					       .tag = TAG,
					       .context = context };

	POST(fi_trecvmsg(b->ep, &message, flags));
}

TEST(peeks_look_claim_and_discard)
{
	struct fi_context first, other;

	pattern_fill(out, LARGE, 1, 0);
	POST(fi_tsenddata(a->ep, out, LARGE, NULL, 1, 1, TAG, out));
	for (uint64_t data = 2; data <= 3; data++)
		POST(fi_tinjectdata(a->ep, out, 8, data, 1, TAG));
	settle(0, 1);
	receive_with(FI_PEEK, &other);
	assert_int_equal(expect_success(b->rx, &other).entry.len, LARGE);
	receive_with(FI_PEEK | FI_CLAIM, &first);
	assert_int_equal(expect_success(b->rx, &first).entry.data, 1);
	receive_with(FI_PEEK | FI_DISCARD, &other);
	assert_int_equal(expect_success(b->rx, &other).entry.data, 2);
	receive_with(FI_PEEK | FI_CLAIM, &other);
	assert_int_equal(expect_success(b->rx, &other).entry.data, 3);
	receive_with(FI_CLAIM | FI_DISCARD, &other);
	assert_int_equal(expect_success(b->rx, &other).entry.tag, TAG);
	receive_with(FI_PEEK, &other);
	expect_error(b->rx, &other, FI_ENOMSG, "No message");
	receive_with(FI_CLAIM, &first);
	assert_int_equal(expect_success(b->rx, &first).entry.data, 1);
	assert_pattern(in, LARGE, 1, 0);
	expect_success(a->tx, out);
}

static void receive_many(void *buffer, size_t size)
{
	const struct fi_msg message = {
		&(struct iovec){ buffer, size }, NULL, 1, FI_ADDR_UNSPEC, buffer, 0
	};

	POST(fi_recvmsg(b->ep, &message, FI_MULTI_RECV));
}

TEST(multi_receive_buffers_fill_in_turn)
{
	/* Where each message of 100 bytes lands, whose buffer that is, and whether it is the last.
	 */
	const size_t places[][3] = { { 0, 0, 0 },	{ 100, 0, 0 },	   { 200, 0, 1 },
				     { 1000, 1000, 0 }, { 3000, 3000, 0 }, { 3100, 3000, 0 } };

	assert_int_equal(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
				   &(size_t){ 100 }, sizeof(size_t)),
			 0);
	receive_many(in, 399);
	POST(fi_recv(b->ep, in + 1000, 500, NULL, FI_ADDR_UNSPEC, in + 1000));
	receive_many(in + 2000, 500);
	receive_many(in + 3000, 500);
	assert_int_equal(fi_cancel(&b->ep->fid, in + 2000), 0);
	expect_error(b->rx, in + 2000, FI_ECANCELED, "cancelled");
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		pattern_fill(out, 100, i, 0);
		POST(fi_inject(a->ep, out, 100, 1));
	}
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		const struct completion got = expect_success(b->rx, in + places[i][1]);

		assert_ptr_equal(got.entry.buf, in + places[i][0]);
		assert_int_equal(got.entry.flags,
				 FI_MSG | FI_RECV | (places[i][2] * FI_MULTI_RECV));
		assert_pattern(got.entry.buf, 100, i, 0);
	}
	assert_int_equal(fi_cancel(&b->ep->fid, in + 3000), 0);
	assert_true(expect_error(b->rx, in + 3000, FI_ECANCELED, "").flags & FI_MULTI_RECV);
}

static void send_with(uint64_t flags, uint64_t tag, void *context)
{
	char word[] = "word";
	const struct fi_msg_tagged message = { &(struct iovec){ word, 4 }, NULL, 1, 1, .tag = tag,
					       .context = context };

	POST(fi_tsendmsg(a->ep, &message, flags | FI_INJECT));
	memset(word, 0, sizeof(word));
}

TEST(delivery_needs_no_receive_and_a_match_does)
{
	POST(fi_tsend(a->ep, out, LARGE, NULL, 1, 1, out));
	send_with(FI_MATCH_COMPLETE, 2, b);
	send_with(FI_DELIVERY_COMPLETE, 3, c);
	expect_success(a->tx, c);
	expect_empty(a->tx);
	POST(fi_trecv(b->ep, in, 4, NULL, 0, 2, 0, in));
	expect_success(b->rx, in);
	assert_memory_equal(in, "word", 4);
	expect_success(a->tx, b);
}

static struct fid_mr *expose(struct site *site, void *memory, size_t size, uint64_t access)
{
	struct fid_mr *region;

	assert_int_equal(fi_mr_reg(site->domain, memory, size, access, 0, 0, 0, &region, NULL), 0);
	return region;
}

TEST(writes_and_reads_reach_a_region)
{
	static char memory[LARGE];
	struct fid_mr *region = expose(b, memory, LARGE, FI_REMOTE_READ | FI_REMOTE_WRITE);
	const uint64_t key = fi_mr_key(region);

	pattern_fill(out, LARGE, 2, 0);
	POST(fi_inject_write(a->ep, out, 100, 1, 0, key));
	memset(out, 0, 100);
	POST(fi_writedata(a->ep, out + 100, LARGE - 100, NULL, 99, 1, 100, key, out));
	assert_int_equal(expect_success(a->tx, out).entry.flags, FI_RMA | FI_WRITE);

	const struct completion told = expect_success(b->rx, NULL);

	assert_int_equal(told.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	assert_true(told.entry.data == 99 && told.entry.len == LARGE - 100 && told.source == 0);
	assert_int_equal(fi_cntr_wait(a->counter, 2, PATIENCE_MS), 0);
	for (int i = 0; i < SITES_MAX; i++) {
		memset(in, 0, LARGE);
		POST(fi_read(sites[i].ep, in, LARGE, NULL, 1, 0, key, in));
		expect_success(sites[i].tx, in);
		assert_pattern(in, LARGE, 2, 0);
	}
	assert_int_equal(fi_close(&region->fid), 0);
}

TEST(a_refused_key_is_an_error_entry)
{
	char memory[8] = "intact";
	struct fid_mr *region = expose(b, memory, sizeof(memory), FI_REMOTE_READ);
	const uint64_t key = fi_mr_key(region);

	POST(fi_read(a->ep, in, 8, NULL, 1, 0, key + 1, in));
	expect_error(a->tx, in, FI_EACCES, "no region with that key");
	POST(fi_writedata(a->ep, out, 8, NULL, 1, 1, 0, key, out));
	expect_error(a->tx, out, FI_EACCES, "FI_REMOTE_WRITE");
	POST(fi_read(a->ep, in, 8, NULL, 1, 1, key, in));
	expect_error(a->tx, in, FI_EACCES, "region");
	POST(fi_read(a->ep, in, 8, NULL, 1, 0, key, in));
	expect_success(a->tx, in);
	assert_string_equal(in, "intact");
	assert_int_equal(fi_close(&region->fid), 0);
	POST(fi_read(a->ep, in, 8, NULL, 1, 0, key, in));
	expect_error(a->tx, in, FI_EACCES, "");
	settle(0, 1);
}

TEST(atomics_take_effect_in_order)
{
	int32_t memory[3] = { 1, 2, 3 }, old[3];
	struct fid_mr *region = expose(b, memory, sizeof(memory), FI_REMOTE_READ | FI_REMOTE_WRITE);
	const uint64_t key = fi_mr_key(region);
	const int32_t tens[] = { 10, 10, 10 }, expected[] = { 110, 0, 130 },
		      swapped[] = { 10, 120, 10 };
	struct fi_ioc backwards[] = { { &old[2], 1 }, { &old[0], 2 } };
	size_t count;

	POST(fi_inject_atomic(a->ep, tens, 3, 1, 0, key, FI_INT32, FI_SUM));
	POST(fi_inject_atomic(a->ep, tens, 3, 1, 0, key, FI_INT32, FI_PROD));
	POST(fi_compare_atomic(a->ep, tens, 3, NULL, expected, NULL, old, NULL, 1, 0, key, FI_INT32,
			       FI_CSWAP, old));
	assert_int_equal(expect_success(a->tx, old).entry.flags, FI_ATOMIC | FI_READ);
	assert_true(old[0] == 110 && old[1] == 120 && old[2] == 130);
	POST(fi_fetch_atomicv(a->ep, NULL, NULL, 0, backwards, NULL, 2, 1, 0, key, FI_INT32,
			      FI_ATOMIC_READ, old));
	expect_success(a->tx, old);
	assert_true(old[2] == swapped[0] && old[0] == swapped[1] && old[1] == swapped[2]);
	assert_int_equal(fi_atomicvalid(a->ep, FI_DOUBLE, FI_SUM, &count), 0);
	assert_int_equal(count, 32);
	assert_int_equal(fi_atomicvalid(a->ep, FI_DOUBLE, FI_BXOR, &count), -FI_EOPNOTSUPP);
	assert_int_equal(fi_atomic(a->ep, tens, 1, NULL, 1, 0, key, FI_LONG_DOUBLE, FI_SUM, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_atomic(a->ep, out, 65, NULL, 1, 0, key, FI_INT32, FI_SUM, NULL),
			 -FI_EINVAL);
	assert_int_equal(fi_close(&region->fid), 0);
}

TEST(a_target_need_not_poll)
{
	struct fi_info *hints = hints_new();
	struct site target; /* not among `sites`, which the rig polls */
	char memory[] = "remote";

	hints->domain_attr->mr_mode = FI_MR_BASIC;
	site_open(&target, hints, 0);

	struct fid_mr *region = expose(&target, memory, sizeof(memory), FI_REMOTE_READ);
	const fi_addr_t addr = site_insert(a, target.name);

	POST(fi_read(a->ep, in, 5, NULL, addr, (uintptr_t)&memory[2], fi_mr_key(region), in));
	expect_success(a->tx, in);
	assert_string_equal(in, "mote");
	assert_int_equal(fi_close(&region->fid), 0);
	site_close(&target);
}

TEST(with_automatic_progress_a_name_is_told_without_a_poll)
{
	struct fi_info *hints = hints_new();
	struct site target;

	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	site_open(&target, hints, 0);
	POST(fi_trecv(target.ep, in, 4, NULL, FI_ADDR_UNSPEC, TAG, 0, in));

	const fi_addr_t addr = site_insert_by_port(a, &target);

	POST(fi_tinject(a->ep, "auto", 4, addr, TAG));
	expect_success(target.rx, in);
	assert_memory_equal(in, "auto", 4);
	site_close(&target);
}

TEST(an_endpoint_that_is_never_polled_tells_its_keys)
{
	char memory[] = "second", name[NAME_SIZE];
	struct fid_mr *region = expose(a, memory, sizeof(memory), FI_REMOTE_READ);
	struct fid_cq *unread;
	struct fid_ep *second;

	assert_int_equal(fi_cq_open(a->domain, &(struct fi_cq_attr){ 0 }, &unread, NULL), 0);
	assert_int_equal(fi_endpoint(a->domain, a->info, &second, NULL), 0);
	assert_int_equal(fi_ep_bind(second, &a->av->fid, 0), 0);
	assert_int_equal(fi_ep_bind(second, &unread->fid, FI_TRANSMIT | FI_RECV), 0);
	assert_int_equal(fi_enable(second), 0);
	assert_int_equal(fi_getname(&second->fid, name, &(size_t){ sizeof(name) }), 0);

	const fi_addr_t addr = site_insert(a, name);

	POST(fi_read(a->ep, in, sizeof(memory), NULL, addr, 0, fi_mr_key(region), in));
	expect_success(a->tx, in);
	assert_string_equal(in, "second");
	assert_int_equal(fi_close(&second->fid), 0);
	assert_int_equal(fi_close(&unread->fid), 0);
	assert_int_equal(fi_close(&region->fid), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_peers_death_fails_what_waits_for_it), /* forks before any thread */
		with_sites(a_message_brings_its_tag_data_and_source),
		with_sites(a_receive_takes_only_its_own_kind_and_source),
		with_sites(a_long_message_is_truncated),
		with_sites(peeks_look_claim_and_discard),
		with_sites(multi_receive_buffers_fill_in_turn),
		with_sites(delivery_needs_no_receive_and_a_match_does),
		with_sites(writes_and_reads_reach_a_region),
		with_sites(a_refused_key_is_an_error_entry),
		with_sites(atomics_take_effect_in_order),
		with_sites(a_target_need_not_poll),
		with_sites(with_automatic_progress_a_name_is_told_without_a_poll),
		with_sites(an_endpoint_that_is_never_polled_tells_its_keys),
	};

	rig_init(argc, argv);
	return cmocka_run_group_tests_name(argv[0], tests, NULL, NULL);
}
