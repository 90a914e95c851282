#include "rig.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

struct site sites[SITES_MAX];

void rig_init(int argc, char **argv)
{
	harness_init(argc, argv);
	if (!getenv("ADVERB_DEVICE"))
		unsetenv("ADVERB_LINK"); /* which would choose the software device */
	setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1);
	setenv("FI_PROVIDER", "adverb", 1);
	setenv("FI_ADVERB_IFACE", "lo", 1);
}

struct fi_info *hints_new(void)
{
	struct fi_info *hints = fi_allocinfo();

	require(hints, "no memory");
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_PROV_KEY;
	return hints;
}

#define DO(call) assert_int_equal(call, 0)

void site_open(struct site *site, struct fi_info *hints, uint64_t bind_flags)
{
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct fi_cntr_attr counter = { .wait_obj = FI_WAIT_UNSPEC };
	size_t length = sizeof(site->name);

	DO(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &site->info));
	fi_freeinfo(hints);
	DO(fi_fabric(site->info->fabric_attr, &site->fabric, NULL));
	DO(fi_domain(site->fabric, site->info, &site->domain, NULL));
	DO(fi_av_open(site->domain, &(struct fi_av_attr){ 0 }, &site->av, NULL));
	DO(fi_cq_open(site->domain, &queue, &site->tx, NULL));
	DO(fi_cq_open(site->domain, &queue, &site->rx, NULL));
	DO(fi_cntr_open(site->domain, &counter, &site->counter, NULL));
	DO(fi_endpoint(site->domain, site->info, &site->ep, NULL));
	DO(fi_ep_bind(site->ep, &site->av->fid, 0));
	DO(fi_ep_bind(site->ep, &site->tx->fid, FI_TRANSMIT | bind_flags));
	DO(fi_ep_bind(site->ep, &site->rx->fid, FI_RECV | bind_flags));
	DO(fi_ep_bind(site->ep, &site->counter->fid, FI_SEND | FI_RECV | FI_READ | FI_WRITE));
	DO(fi_enable(site->ep));
	DO(fi_getname(&site->ep->fid, site->name, &length));
}

void site_close(struct site *site)
{
	struct fid *const fids[] = { &site->ep->fid,	&site->counter->fid, &site->rx->fid,
				     &site->tx->fid,	&site->av->fid,	     &site->domain->fid,
				     &site->fabric->fid };

	for (size_t i = 0; i < ARRAY_SIZE(fids); i++)
		DO(fi_close(fids[i]));
	fi_freeinfo(site->info);
	*site = (struct site){ 0 };
}

fi_addr_t site_insert(struct site *site, const void *name)
{
	fi_addr_t addr;

	assert_int_equal(fi_av_insert(site->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

fi_addr_t site_insert_by_port(struct site *site, const struct site *other)
{
	char text[128];
	size_t length = sizeof(text);
	fi_addr_t addr;

	fi_av_straddr(site->av, other->name, text, &length);
	assert_memory_equal(text, "adverb://127.0.0.1:", strlen("adverb://127.0.0.1:"));
	assert_int_equal(
		fi_av_insertsvc(site->av, "127.0.0.1", strrchr(text, ':') + 1, &addr, 0, NULL), 1);
	return addr;
}

int sites_open(__attribute__((unused)) void **state)
{
	for (int i = 0; i < SITES_MAX; i++)
		site_open(&sites[i], hints_new(), 0);
	for (int i = 0; i < SITES_MAX; i++) {
		for (int j = 0; j < SITES_MAX; j++)
			assert_int_equal(site_insert(&sites[i], sites[j].name), j);
	}
	return 0;
}

int sites_close(__attribute__((unused)) void **state)
{
	for (int i = 0; i < SITES_MAX; i++) {
		if (sites[i].ep)
			site_close(&sites[i]);
	}
	return 0;
}

void keep_going(int64_t deadline)
{
	require(clock_now() < deadline, "timed out");
	for (int i = 0; i < SITES_MAX; i++) {
		if (sites[i].ep)
			fi_cntr_read(sites[i].counter);
	}
	sched_yield();
}

struct completion expect_success(struct fid_cq *cq, const void *context)
{
	struct fi_cq_err_entry error = { 0 };
	struct completion got;
	const ssize_t count = RETRY(fi_cq_readfrom(cq, &got.entry, 1, &got.source));

	if (count == -FI_EAVAIL)
		fi_cq_readerr(cq, &error, 0);
	require(count == 1, "%s", fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
	assert_ptr_equal(got.entry.op_context, context);
	return got;
}

struct fi_cq_err_entry expect_error(struct fid_cq *cq, const void *context, int error,
				    const char *words)
{
	struct fi_cq_err_entry got = { 0 };
	struct fi_cq_tagged_entry entry;
	char sentence[512];

	assert_int_equal(RETRY(fi_cq_read(cq, &entry, 1)), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(cq, &got, 0), 1);
	fi_cq_strerror(cq, got.prov_errno, got.err_data, sentence, sizeof(sentence));
	require(got.err == error && strstr(sentence, words), "error %d (%s), not %d (%s)", got.err,
		sentence, error, words);
	assert_ptr_equal(got.op_context, context);
	return got;
}

void expect_empty(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, 0), -FI_EAGAIN);
}

void settle(int from, int to)
{
	const uint64_t tag = 0x5e771e;
	char context;

	POST(fi_tinject(sites[from].ep, NULL, 0, (fi_addr_t)to, tag));
	POST(fi_trecv(sites[to].ep, NULL, 0, NULL, (fi_addr_t)from, tag, 0, &context));
	expect_success(sites[to].rx, &context);
}
