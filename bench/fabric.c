/* libfabric's tagged messages, as a ping-pong or a stream: Debian has no tool for the stream. */
#include <err.h>
#include <limits.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pair.h"
#include "util/clock.h"
#include "util/number.h"

enum { TAG = 1, WINDOW = 32, BATCH = 256, POLL_BATCH = 64, NAME_MAX_BYTES = 256 };

struct end {
	struct pair pair;
	struct fid_ep *ep;
	struct fid_cq *cq;
	fi_addr_t peer;
	void *out, *in;
	size_t size, inject_max;
	unsigned pending;
};

static void check(ssize_t result, const char *call)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-result));
}

static struct fi_info *find_provider(const char *provider, const char *node)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		errx(EXIT_FAILURE, "no memory");
	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	/* Without this, shm does not copy large messages with process_vm. */
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(provider);
	check(fi_getinfo(FI_VERSION(1, 9), node, NULL, node ? FI_SOURCE : 0, hints, &info),
	      provider);
	fi_freeinfo(hints);
	return info;
}

static void connect_ends(struct end *end, struct fi_info *info)
{
	char ours[NAME_MAX_BYTES] = "", theirs[NAME_MAX_BYTES];
	size_t length = sizeof(ours);
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;

	check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
	check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
	check(fi_av_open(domain, &(struct fi_av_attr){ .count = 2 }, &av, NULL), "fi_av_open");
	check(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &end->cq,
			 NULL),
	      "fi_cq_open");
	check(fi_endpoint(domain, info, &end->ep, NULL), "fi_endpoint");
	check(fi_ep_bind(end->ep, &av->fid, 0), "fi_ep_bind");
	check(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	check(fi_enable(end->ep), "fi_enable");
	check(fi_getname(&end->ep->fid, ours, &length), "fi_getname");
	pair_exchange(&end->pair, ours, theirs, sizeof(ours));
	check(fi_av_insert(av, theirs, 1, &end->peer, 0, NULL), "fi_av_insert");
	end->inject_max = info->tx_attr->inject_size;
}

static void *make_buffer(size_t size)
{
	void *buffer;

	if (posix_memalign(&buffer, (size_t)getpagesize(), size))
		errx(EXIT_FAILURE, "no memory for %zu bytes", size);
	return memset(buffer, 1, size);
}

static void poll_once(struct end *end)
{
	struct fi_cq_entry entries[POLL_BATCH];
	const ssize_t count = fi_cq_read(end->cq, entries, POLL_BATCH);

	if (count == -FI_EAGAIN)
		return;
	check(count, "fi_cq_read");
	end->pending -= (unsigned)count;
}

static void settle_to(struct end *end, unsigned pending)
{
	while (end->pending > pending)
		poll_once(end);
}

static void post_send(struct end *end, size_t size)
{
	const bool injects = size <= end->inject_max;
	ssize_t result;

	while ((result = injects ? fi_tinject(end->ep, end->out, size, end->peer, TAG)
				 : fi_tsend(end->ep, end->out, size, NULL, end->peer, TAG, end)) ==
	       -FI_EAGAIN)
		poll_once(end);
	check(result, "a send");
	end->pending += !injects;
}

static void post_receive(struct end *end)
{
	ssize_t result;

	while ((result = fi_trecv(end->ep, end->in, end->size, NULL, FI_ADDR_UNSPEC, TAG, 0,
				  end)) == -FI_EAGAIN)
		poll_once(end);
	check(result, "a receive");
	end->pending++;
}

static void ping_pong(struct end *end, unsigned count)
{
	for (; count > 0; count--) {
		if (end->pair.leads)
			post_send(end, end->size);
		post_receive(end);
		settle_to(end, 0);
		if (!end->pair.leads)
			post_send(end, end->size);
	}
	settle_to(end, 0);
}

static void hear_from_receiver(struct end *end)
{
	if (end->pair.leads)
		post_receive(end);
	else
		post_send(end, 0);
	settle_to(end, 0);
}

/*
 * Nothing holds injected messages back, and shm is many times slower once they come unexpected.
 * So the receiver says when it is ready for a batch, and at last that it has everything.
 */
static void stream(struct end *end, unsigned count)
{
	for (unsigned batch; (batch = count < BATCH ? count : BATCH) > 0; count -= batch) {
		for (unsigned i = 0; i < batch && !end->pair.leads; i++)
			post_receive(end);
		hear_from_receiver(end);
		for (unsigned i = 0; i < batch && end->pair.leads; i++) {
			settle_to(end, WINDOW - 1);
			post_send(end, end->size);
		}
	}
	hear_from_receiver(end);
}

int main(int argc, char **argv)
{
	if (argc != 6 && argc != 9)
		errx(EXIT_FAILURE, "usage: fabric CPU CPU latency|stream SIZE ITERATIONS [ADDRESS "
				   "NAMESPACE ITS_ADDRESS]");
	const bool is_stream = strcmp(argv[3], "stream") == 0, over_tcp = argc == 9;
	void (*const loop)(struct end *, unsigned) = is_stream ? stream : ping_pong;
	const unsigned iterations = number_argument(argv[5], UINT_MAX);
	struct end end = { .size = number_argument(argv[4], GIB), .pair = pair_start(argv + 1) };

	if (over_tcp && !end.pair.leads)
		enter_network(argv[7]);
	connect_ends(&end, over_tcp ? find_provider("tcp", argv[end.pair.leads ? 6 : 8])
				    : find_provider("shm", NULL));
	end.out = make_buffer(end.size);
	end.in = make_buffer(end.size);
	loop(&end, iterations / 10 + 1);

	const int64_t start = clock_now();

	loop(&end, iterations);

	const double seconds = (double)(clock_now() - start) / SECOND;

	pair_meet(&end.pair);
	check(fi_close(&end.ep->fid), "fi_close"); /* shm has a file to remove */
	pair_finish(&end.pair);
	printf("{\"latency_us\": %f, \"bytes_per_second\": %f}\n", seconds * 1e6 / iterations / 2,
	       (double)end.size * iterations / seconds);
	return EXIT_SUCCESS;
}
