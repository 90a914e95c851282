/* Several processes, on one CPU, stream large messages to one receiver on another host. */
#include "pair.h"
#include "util/number.h"

#include <adverb.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SETTLING_TIME (200 * ADV_MS)
#define MEASURING_TIME ADV_SEC

enum { SENDERS_MAX = 64, PENDING = 4 };

static char buffer[MIB];

static void check(int64_t result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
}

/* A sender's number is its tag. */
static _Noreturn void send_for_ever(const char *address, unsigned number)
{
	struct adv_event event;
	struct adv_ep *ep;
	adv_peer receiver;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	memset(buffer, 1, sizeof(buffer));
	check(adv_open(NULL, NULL, &ep));
	check(adv_connect(ep, address, NULL, &receiver));
	for (unsigned pending = 0;;) {
		for (; pending < PENDING; pending++)
			check(adv_send(ep, receiver, number, buffer, sizeof(buffer), NULL, NULL));
		if (adv_poll(ep, &event, 1, ADV_FOREVER) > 0 && event.type == ADV_EV_DONE)
			pending--;
	}
}

static void post_receive(struct adv_ep *ep)
{
	check(adv_recv(ep, ADV_ANY_PEER, 0, buffer, sizeof(buffer), NULL,
		       ADV_OPTS(op, .ignore = ADV_ANY_TAG)));
}

static void receive_for(struct adv_ep *ep, int64_t span, uint64_t received[SENDERS_MAX])
{
	struct adv_event event;

	memset(received, 0, SENDERS_MAX * sizeof(*received));
	for (const int64_t end = adv_now() + span; adv_now() < end;) {
		if (adv_poll(ep, &event, 1, 0) <= 0 || event.type != ADV_EV_DONE)
			continue;
		if (event.status)
			errx(EXIT_FAILURE, "%s", adv_explain(ep, &event));
		received[event.tag % SENDERS_MAX] += event.len;
		post_receive(ep);
	}
}

static void measure(struct adv_ep *ep, unsigned senders)
{
	uint64_t received[SENDERS_MAX], total = 0, least = UINT64_MAX;

	/* Enough for every send, so that the transport shares the link out, not the matching. */
	for (unsigned i = 0; i < senders * PENDING; i++)
		post_receive(ep);
	receive_for(ep, SETTLING_TIME, received);
	receive_for(ep, MEASURING_TIME, received);
	for (unsigned i = 0; i < senders; i++) {
		total += received[i];
		least = min_u64(least, received[i]);
	}
	printf("{\"bytes_per_second\": %f, \"least_share\": %f}\n",
	       (double)total * ADV_SEC / MEASURING_TIME,
	       total ? (double)(least * senders) / (double)total : 0);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(EXIT_FAILURE, "usage: incast CPU CPU NAMESPACE ITS_ADDRESS:PORT SENDERS");

	const unsigned senders = number_argument(argv[5], SENDERS_MAX);
	const struct pair pair = pair_start(argv + 1);
	struct adv_ep *ep = NULL;

	if (!pair.leads) {
		enter_network(argv[3]);
		check(adv_open(argv[4], NULL, &ep));
	}
	pair_meet(&pair);
	if (!pair.leads)
		measure(ep, senders);
	for (unsigned i = 0; pair.leads && i < senders; i++) {
		const pid_t child = fork();

		if (child < 0)
			err(EXIT_FAILURE, "fork");
		if (child == 0)
			send_for_ever(argv[4], i);
	}
	pair_finish(&pair);
	return EXIT_SUCCESS;
}
