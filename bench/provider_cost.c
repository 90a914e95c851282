/* One ping-pong of 8 bytes, through the libfabric provider or through the library alone. */
#include <adverb.h>
#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pair.h"

enum { TAG = 1, ROUND_TRIPS = 500000, POLL_BATCH = 16 };

static struct pair pair;
static uint64_t word;
static struct adv_ep *adv;
static adv_peer peer;
static struct fid_ep *ep;
static struct fid_cq *cq;

#define MUST(call) ((call) < 0 ? errx(EXIT_FAILURE, "%s has failed", #call) : (void)0)

static void open_library(void)
{
	char ours[ADV_ADDR_MAX] = "", theirs[ADV_ADDR_MAX];

	MUST(adv_open("127.0.0.1:0", NULL, &adv));
	MUST(adv_address_blob(adv, ours, sizeof(ours)));
	pair_exchange(&pair, ours, theirs, sizeof(ours));
	MUST(adv_connect_blob(adv, theirs, sizeof(theirs), NULL, &peer));
}

static void library_turn(bool sends)
{
	struct adv_event events[POLL_BATCH];

	if (sends) {
		MUST(adv_send(adv, peer, TAG, &word, sizeof(word), NULL, NULL));
		return;
	}
	MUST(adv_recv(adv, peer, TAG, &word, sizeof(word), NULL, NULL));
	for (bool done = false; !done;) {
		for (int i = adv_poll(adv, events, POLL_BATCH, 0) - 1; i >= 0; i--) {
			MUST(events[i].status);
			done |= events[i].type == ADV_EV_DONE;
		}
	}
}

static void open_provider(void)
{
	char ours[FI_NAME_MAX], theirs[FI_NAME_MAX];
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_TAGGED };
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *info;
	struct fid_av *av;

	MUST(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, NULL, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_cq_open(domain, &queue, &cq, NULL));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	MUST(fi_enable(ep));
	MUST(fi_getname(&ep->fid, ours, &(size_t){ sizeof(ours) }));
	pair_exchange(&pair, ours, theirs, sizeof(ours));
	MUST(fi_av_insert(av, theirs, 1, NULL, 0, NULL) - 1);
}

static void provider_turn(bool sends)
{
	struct fi_cq_tagged_entry entries[POLL_BATCH];
	ssize_t count;

	if (sends) {
		MUST(fi_tinject(ep, &word, sizeof(word), 0, TAG));
		return;
	}
	MUST(fi_trecv(ep, &word, sizeof(word), NULL, 0, TAG, 0, &word));
	while ((count = fi_cq_read(cq, entries, POLL_BATCH)) == -FI_EAGAIN)
		;
	MUST(count);
}

/* Microseconds for half a round trip. */
static double time_turns(void (*turn)(bool sends), int round_trips)
{
	const int64_t start = adv_now();

	for (int i = 0; i < round_trips; i++) {
		turn(pair.leads);
		turn(!pair.leads);
	}
	return (double)(adv_now() - start) / 2e3 / round_trips;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(EXIT_FAILURE, "usage: provider_cost CPU CPU provider|library");

	const bool through_provider = strcmp(argv[3], "provider") == 0;
	void (*const turn)(bool) = through_provider ? provider_turn : library_turn;

	pair = pair_start(argv + 1);
	(through_provider ? open_provider : open_library)();
	time_turns(turn, ROUND_TRIPS / 10);

	const double latency = time_turns(turn, ROUND_TRIPS);

	pair_finish(&pair);
	printf("{\"latency_us\": %f}\n", latency);
	return EXIT_SUCCESS;
}
