/*
 * Echoes small messages, as server.c does, on several cores. Each thread has an endpoint of its
 * own, so the threads share no lock. The endpoints share one port, and take new callers in turn.
 * Usage: threaded_server [HOST:PORT [THREADS]]
 */
#include <adverb.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { REQUEST = 1, REPLY = 2, THREADS_MAX = 64, BATCH = 64 };

struct worker {
	struct adv_ep *ep;
	pthread_t thread;
	long number;
};

static void answer(struct adv_ep *ep, const struct adv_event *request)
{
	/* A client that takes no replies runs out of credit, and is dropped. */
	if (request->len > ADV_SMALL ||
	    adv_send(ep, request->peer, REPLY, request->data, request->len, NULL, NULL) < 0)
		adv_disconnect(ep, request->peer, 0);
	adv_msg_free(ep, request->msg);
}

static void take_event(const struct worker *worker, const struct adv_event *event)
{
	if (event->type == ADV_EV_MESSAGE)
		answer(worker->ep, event);
	else if (event->type == ADV_EV_PEER_UP)
		printf("thread %ld has a client\n", worker->number);
	else if (event->type == ADV_EV_PEER_DOWN)
		adv_disconnect(worker->ep, event->peer, 0); /* discards messages with other tags */
}

static void *serve(void *argument)
{
	const struct worker *worker = argument;
	struct adv_event events[BATCH];

	for (;;) {
		const int count = adv_poll(worker->ep, events, BATCH, ADV_FOREVER);

		if (count < 0 && count != -EINTR)
			errx(1, "%s", adv_last_error());
		for (int i = 0; i < count; i++)
			take_event(worker, &events[i]);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct worker workers[THREADS_MAX];
	const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 2;
	const char *listen = argc > 1 ? argv[1] : "127.0.0.1:7471";
	char address[ADV_ADDR_MAX];

	if (count < 1 || count > THREADS_MAX)
		errx(2, "the number of threads is from 1 to %d", THREADS_MAX);
	setlinebuf(stdout);
	for (long i = 0; i < count; i++) {
		struct worker *worker = &workers[i];

		worker->number = i;
		if (adv_open(listen, ADV_OPTS(ep, .flags = ADV_EP_SHARE_PORT), &worker->ep) < 0 ||
		    adv_address(worker->ep, address, sizeof(address)) < 0 ||
		    adv_serve(worker->ep, ADV_ANY_PEER, REQUEST, NULL, NULL) < 0)
			errx(1, "%s", adv_last_error());
		listen = address; /* if the port was 0, the others join the one that was picked */
	}
	warnx("listening on %s", address);
	for (long i = 1; i < count; i++) {
		errno = pthread_create(&workers[i].thread, NULL, serve, &workers[i]);
		if (errno)
			err(1, "cannot start a thread");
	}
	serve(&workers[0]);
}
