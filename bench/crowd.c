/*
 * How messaging scales. Usage: crowd CPU CPU MODE [COUNT]
 * Each mode times a ping-pong with one client, before and after the server has got:
 *
 * peers:      COUNT more connections from 20 processes, each used once and then idle.
 * posted:     COUNT posted receives of other tags.
 * unexpected: COUNT waiting messages of other tags.
 *
 * recovery times a round trip that starts as the server's QPs break.
 */
#include "pair.h"
#include "util/number.h"
#include "util/resident.h"

#include <adverb.h>
#include <adverb/device.h>
#include <err.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define SAMPLE_MICROSECONDS 10e3

enum {
	PROCESSES = 20,
	TRIAL_ROUND_TRIPS = 200,
	SAMPLES = 15,
	COUNT_MAX = 200000,
	OTHER_DESCRIPTORS = 400,
	DESCRIPTORS_PER_PEER = 2
};
enum tag { TAG_PING, TAG_FLOOD, TAG_END, TAG_HELLO, FIRST_OTHER_TAG };

static struct adv_ep *ep;
static adv_peer partner;

static int64_t must(int64_t result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
	return result;
}

static void open_endpoint(const char *listen)
{
	must(adv_open(listen, ADV_OPTS(ep, .max_peers = COUNT_MAX, .max_ops = 2 * COUNT_MAX), &ep));
}

static void say(adv_peer peer, uint64_t tag)
{
	must(adv_wait(
		ep,
		adv_send(ep, peer, tag, &tag, sizeof(tag), NULL, ADV_OPTS(op, .flags = ADV_QUEUE)),
		NULL));
}

static struct adv_event hear(adv_peer peer, uint64_t tag, uint64_t ignore)
{
	uint64_t word;
	struct adv_event event = { 0 };

	must(adv_recv(ep, peer, tag, &word, sizeof(word), NULL,
		      ignore ? ADV_OPTS(op, .ignore = ignore) : NULL));
	while (event.type != ADV_EV_DONE)
		must(adv_poll(ep, &event, 1, 0));
	must(event.status);
	return event;
}

static void follow(const char *address, unsigned count)
{
	open_endpoint(NULL);
	must(adv_connect(ep, address, NULL, &partner));
	say(partner, TAG_HELLO);
	for (uint64_t tag; (tag = hear(partner, 0, ADV_ANY_TAG).tag) != TAG_END;) {
		for (unsigned i = 0; tag == TAG_FLOOD && i < count; i++)
			say(partner, FIRST_OTHER_TAG + i);
		say(partner, TAG_PING);
	}
}

static _Noreturn void stand_by(int orders, unsigned count)
{
	char address[ADV_ADDR_MAX];
	struct adv_event event;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(orders, address, sizeof(address)) != sizeof(address))
		_exit(EXIT_FAILURE);
	open_endpoint(NULL);
	for (unsigned i = 0; i < count; i++) {
		must(adv_connect(ep, address, NULL, &partner));
		say(partner, TAG_HELLO);
		must(adv_wait(ep, adv_flush(ep, partner, NULL, NULL), NULL));
	}
	for (;;)
		adv_poll(ep, &event, 1, ADV_FOREVER);
}

/* Returns where to write them the server's address. */
static int start_crowd(unsigned count)
{
	int orders[2];

	if (pipe(orders))
		err(EXIT_FAILURE, "pipe");
	for (int i = 0; i < PROCESSES; i++)
		if (fork() == 0)
			stand_by(orders[0], count / PROCESSES);
	return orders[1];
}

static void admit_crowd(int orders, const char *address, unsigned count)
{
	uint64_t word;

	for (int i = 0; i < PROCESSES; i++)
		if (write(orders, address, ADV_ADDR_MAX) != ADV_ADDR_MAX)
			err(EXIT_FAILURE, "write");
	for (unsigned i = 0; i < count / PROCESSES * PROCESSES; i++)
		must(adv_wait(
			ep, adv_recv(ep, ADV_ANY_PEER, TAG_HELLO, &word, sizeof(word), NULL, NULL),
			NULL));
}

static void round_trip(uint64_t tag)
{
	say(partner, tag);
	hear(partner, TAG_PING, 0);
}

static int compare_times(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* The median, in microseconds. */
static double time_round_trips(unsigned count, const char *fault)
{
	int64_t times[SAMPLES];

	for (size_t sample = 0; sample < SAMPLES; sample++) {
		times[sample] = -adv_now();
		if (fault && adv_device_fault(fault))
			errx(EXIT_FAILURE, "%s", adv_device_last_error());
		for (unsigned i = 0; i < count; i++)
			round_trip(TAG_PING);
		times[sample] += adv_now();
	}
	qsort(times, SAMPLES, sizeof(*times), compare_times);

	const int64_t median = times[SAMPLES / 2];

	return (double)median / 1e3 / count;
}

static double round_trip_time(void)
{
	const double rough = time_round_trips(TRIAL_ROUND_TRIPS, NULL);

	return time_round_trips(1 + (unsigned)(SAMPLE_MICROSECONDS / rough), NULL);
}

static unsigned open_descriptors(void)
{
	glob_t found;

	if (glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found))
		errx(EXIT_FAILURE, "cannot list /proc/self/fd");

	const unsigned count = (unsigned)found.gl_pathc;

	globfree(&found);
	return count;
}

static void measure(const char *mode, unsigned count, int orders, const char *address)
{
	const double alone = round_trip_time();
	const unsigned descriptors = open_descriptors();
	const uint64_t resident = resident_bytes();
	const int64_t start = adv_now();

	if (strcmp(mode, "peers") == 0)
		admit_crowd(orders, address, count);
	else if (strcmp(mode, "unexpected") == 0)
		round_trip(TAG_FLOOD);
	else
		for (unsigned i = 0; i < count; i++)
			must(adv_recv(ep, partner, FIRST_OTHER_TAG + i, NULL, 0, NULL, NULL));

	const double each = (double)(adv_now() - start) / 1e3 / count;

	/* A connection counts as idle only after a quarter of a second without traffic. */
	for (const int64_t end = adv_now() + 500 * ADV_MS; adv_now() < end;)
		round_trip(TAG_PING);

	const double crowded = round_trip_time();
	const double bytes = (double)resident_bytes() - (double)resident;

	printf("{\"latency_ratio\": %.3f, \"bytes_each\": %.0f, \"microseconds_each\": %.3f, "
	       "\"descriptors_each\": %.1f}\n",
	       crowded / alone, bytes / count, each,
	       (double)(open_descriptors() - descriptors) / count);
}

/* Returns how many the limit on descriptors allows. */
static unsigned make_room_for_sockets(unsigned count)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	return (unsigned)min_u64(count,
				 (files.rlim_max - OTHER_DESCRIPTORS) / DESCRIPTORS_PER_PEER);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(EXIT_FAILURE, "usage: crowd CPU CPU peers|posted|unexpected|recovery [COUNT]");

	const unsigned asked = argc > 4 ? number_argument(argv[4], COUNT_MAX) : 0;
	const unsigned count = strcmp(argv[3], "peers") == 0 ? make_room_for_sockets(asked) : asked;
	const int orders = strcmp(argv[3], "peers") == 0 ? start_crowd(count) : -1;
	const struct pair pair = pair_start(argv + 1);
	char address[ADV_ADDR_MAX] = "", theirs[ADV_ADDR_MAX];

	if (pair.leads) {
		open_endpoint("127.0.0.1:0");
		must(adv_address(ep, address, sizeof(address)));
	}
	pair_exchange(&pair, address, theirs, sizeof(address));
	if (pair.leads) {
		partner = hear(ADV_ANY_PEER, TAG_HELLO, 0).peer;
		if (strcmp(argv[3], "recovery") == 0)
			printf("{\"latency_us\": %.1f}\n", time_round_trips(1, "event=qp-fatal"));
		else
			measure(argv[3], count, orders, address);
		say(partner, TAG_END);
	} else {
		follow(theirs, count);
	}
	pair_finish(&pair);
	return EXIT_SUCCESS;
}
