/* What a process costs while it waits in adv_poll() on a connection that has gone quiet. */
#include "pair.h"
#include "util/clock.h"
#include "util/resident.h"

#include <adverb.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SETTLING_TIME (100 * ADV_MS)
#define MEASURING_TIME ADV_SEC

enum { TAG = 1, EXCHANGES = 1000 };

static void check(int64_t result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
}

static void wait_for(struct adv_ep *ep, int64_t span)
{
	int64_t end = adv_now() + span;
	struct adv_event event;

	for (int64_t left = span; left > 0; left = end - adv_now())
		check(adv_poll(ep, &event, 1, left));
}

/* Some traffic first, so that the connection has all that a used one has. */
static void converse(const struct pair *pair, struct adv_ep *ep)
{
	char ours[ADV_ADDR_MAX] = "", theirs[ADV_ADDR_MAX];
	struct adv_event event = { 0 };
	uint64_t word = 0;

	check(adv_address(ep, ours, sizeof(ours)));
	pair_exchange(pair, ours, theirs, sizeof(ours));
	if (!pair->leads)
		check(adv_connect(ep, theirs, NULL, &event.peer));
	for (unsigned i = 0; i < 2 * EXCHANGES; i++) {
		adv_op op =
			i % 2 == pair->leads
				? adv_send(ep, event.peer, TAG, &word, sizeof(word), NULL, NULL)
				: adv_recv(ep, event.peer, TAG, &word, sizeof(word), NULL, NULL);

		check(adv_wait(ep, op, &event));
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(EXIT_FAILURE, "usage: idle_endpoint CPU CPU");

	struct pair pair = pair_start(argv + 1);
	struct adv_ep *ep;

	check(adv_open("127.0.0.1:0", NULL, &ep));
	converse(&pair, ep);
	wait_for(ep, SETTLING_TIME);

	int64_t used = -clock_read(CLOCK_PROCESS_CPUTIME_ID); /* by all threads */

	wait_for(ep, MEASURING_TIME);
	used += clock_read(CLOCK_PROCESS_CPUTIME_ID);
	if (pair.leads)
		printf("{\"cpu_share\": %.9f, \"resident_bytes\": %llu}\n",
		       (double)used / MEASURING_TIME, (unsigned long long)resident_bytes());
	pair_finish(&pair);
	adv_close(ep, 0);
	return EXIT_SUCCESS;
}
