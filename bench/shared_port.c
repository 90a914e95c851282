/*
 * A server whose threads each have an endpoint on one shared port. A request names a block, and the
 * reply is its sum, so that the server is the limit even when the client must share its CPUs.
 */
#include "pair.h"
#include "util/compiler.h"
#include "util/number.h"

#include <adverb.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SETTLING_TIME (100 * ADV_MS)
#define MEASURING_TIME (300 * ADV_MS)

enum { THREADS_MAX = 2, CONNECTIONS = 4, WINDOW = 128, BLOCKS = 8, BLOCK = 64 * KIB };
enum { EVENT_BATCH = 64, CLIENT_PAUSE_US = 300 };

static uint64_t blocks[BLOCKS][BLOCK / sizeof(uint64_t)];

struct server {
	struct adv_ep *ep;
	const char *cpu;
	pthread_t thread;
};

static int must(int64_t result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
	return (int)result;
}

/* The tag is the whole message. */
static void post(struct adv_ep *ep, adv_peer to, uint64_t tag)
{
	must(adv_send(ep, to, tag, NULL, 0, NULL, ADV_OPTS(op, .flags = ADV_QUEUE)));
}

static void *serve(void *argument)
{
	const struct server *server = argument;
	struct adv_event events[EVENT_BATCH];

	move_to_cpu(server->cpu);
	must(adv_serve(server->ep, ADV_ANY_PEER, 0, NULL, ADV_OPTS(op, .ignore = ADV_ANY_TAG)));
	for (;;) {
		const int count = must(adv_poll(server->ep, events, EVENT_BATCH, ADV_FOREVER));

		for (const struct adv_event *event = events; event < events + count; event++) {
			uint64_t sum = 0;

			if (event->type != ADV_EV_MESSAGE)
				continue;
			for (size_t i = 0; i < ARRAY_SIZE(*blocks); i++)
				sum += blocks[event->tag % BLOCKS][i];
			must(adv_msg_free(server->ep, event->msg));
			post(server->ep, event->peer, sum);
		}
	}
	return NULL;
}

static void start_servers(char *const cpus[THREADS_MAX], unsigned threads,
			  char address[ADV_ADDR_MAX])
{
	static struct server servers[THREADS_MAX];

	memset(blocks, 1, sizeof(blocks));
	for (unsigned i = 0; i < threads; i++) {
		servers[i].cpu = cpus[THREADS_MAX - 1 - i];
		must(adv_open(i ? address : "127.0.0.1:0", ADV_OPTS(ep, .flags = ADV_EP_SHARE_PORT),
			      &servers[i].ep));
		must(adv_address(servers[i].ep, address, ADV_ADDR_MAX));
		if (pthread_create(&servers[i].thread, NULL, serve, &servers[i]))
			errx(EXIT_FAILURE, "cannot start a thread");
	}
}

/* Follows each reply with a request. It naps, where waiting would cost a wake-up for each reply. */
static double replies_per_second(struct adv_ep *ep, int64_t span)
{
	const int64_t start = adv_now();
	struct adv_event events[EVENT_BATCH];
	uint64_t replies = 0;

	while (adv_now() - start < span) {
		const int count = must(adv_poll(ep, events, EVENT_BATCH, 0));

		for (const struct adv_event *event = events; event < events + count; event++) {
			if (event->status)
				errx(EXIT_FAILURE, "%s", adv_explain(ep, event));
			if (event->type != ADV_EV_MESSAGE)
				continue;
			must(adv_msg_free(ep, event->msg));
			post(ep, event->peer, replies++);
		}
		if (count < EVENT_BATCH)
			usleep(CLIENT_PAUSE_US);
	}
	return (double)replies * ADV_SEC / (double)(adv_now() - start);
}

static void be_client(const char *address)
{
	struct adv_ep *ep;
	adv_peer server;

	must(adv_open(NULL, NULL, &ep));
	must(adv_serve(ep, ADV_ANY_PEER, 0, NULL, ADV_OPTS(op, .ignore = ADV_ANY_TAG)));
	for (unsigned i = 0; i < CONNECTIONS; i++) {
		must(adv_connect(ep, address, NULL, &server));
		for (unsigned block = 0; block < WINDOW; block++)
			post(ep, server, block);
	}
	replies_per_second(ep, SETTLING_TIME);
	printf("{\"messages_per_second\": %f}\n", replies_per_second(ep, MEASURING_TIME));
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(EXIT_FAILURE, "usage: shared_port CPU CPU THREADS");

	const unsigned threads = number_argument(argv[3], THREADS_MAX);
	const struct pair pair = pair_start(argv + 1);
	char ours[ADV_ADDR_MAX] = "", theirs[ADV_ADDR_MAX];

	if (!pair.leads)
		start_servers(argv + 1, threads, ours);
	pair_exchange(&pair, ours, theirs, sizeof(ours));
	if (pair.leads)
		be_client(theirs);
	pair_finish(&pair);
	return EXIT_SUCCESS;
}
