/*
 * Serves 64 MiB of blocks from memory, on an epoll loop, until SIGINT or SIGTERM.
 * Usage: block_server [HOST:PORT]
 */
#include "block.h"

#include <adverb.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { BLOCKS = 16384 };

/* A client that stops in mid-transfer holds nothing of ours for longer. */
#define PATIENCE (5 * ADV_SEC)

static struct adv_ep *ep;
static char disk[BLOCKS][BLOCK_SIZE];

static void reply(adv_peer client, uint64_t id, int32_t status)
{
	/* It fails only if the client has gone. */
	adv_send(ep, client, id + 1, &status, sizeof(status), NULL,
		 ADV_OPTS(op, .flags = ADV_QUEUE, .deadline = adv_now() + PATIENCE));
}

static bool is_valid(const struct block_request *request)
{
	if (request->count > BLOCKS_PER_REQUEST || request->operation > BLOCK_WRITE)
		return false;
	for (uint32_t i = 0; i < request->count; i++)
		if (request->blocks[i] >= BLOCKS)
			return false;
	return true;
}

/* The data moves straight between the client and the blocks, wherever they lie. */
static adv_op start_transfer(adv_peer client, struct block_request *request)
{
	struct adv_op_opts options = { sizeof(options), .deadline = adv_now() + PATIENCE };
	struct iovec pieces[BLOCKS_PER_REQUEST];

	for (uint32_t i = 0; i < request->count; i++)
		pieces[i] = (struct iovec){ disk[request->blocks[i]], BLOCK_SIZE };
	if (request->operation == BLOCK_WRITE)
		return adv_recvv(ep, client, request->id, pieces, request->count, request,
				 &options);
	options.flags = ADV_QUEUE;
	return adv_sendv(ep, client, request->id, pieces, request->count, request, &options);
}

static void take_request(const struct adv_event *event)
{
	struct block_request *request = event->len == sizeof(*request) ? malloc(event->len) : NULL;

	if (!request) {
		adv_disconnect(ep, event->peer, 0);
		return;
	}
	memcpy(request, event->data, sizeof(*request));

	const adv_op transfer = is_valid(request) ? start_transfer(event->peer, request) : -EINVAL;

	if (transfer <= 0) {
		reply(event->peer, request->id, (int32_t)transfer);
		free(request);
	}
}

static void take_event(const struct adv_event *event)
{
	struct block_request *request = event->user;

	if (event->type == ADV_EV_MESSAGE) {
		take_request(event);
		adv_msg_free(ep, event->msg);
	} else if (event->type == ADV_EV_DONE && request) {
		if (event->status < 0)
			warnx("a transfer has failed: %s", adv_explain(ep, event));
		reply(event->peer, request->id, event->status);
		free(request);
	} else if (event->type == ADV_EV_PEER_DOWN) {
		adv_disconnect(ep, event->peer, 0); /* discards data that no request has claimed */
	}
}

static void watch(int epoll, int fd)
{
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }))
		err(1, "epoll");
}

int main(int argc, char **argv)
{
	const int epoll = epoll_create1(0);
	struct epoll_event ready = { .data.fd = -1 };
	struct adv_event events[64];
	char address[ADV_ADDR_MAX];
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);

	const int signals = signalfd(-1, &endings, 0);

	if (adv_open(argc > 1 ? argv[1] : "127.0.0.1:7471", NULL, &ep) < 0 ||
	    adv_address(ep, address, sizeof(address)) < 0 ||
	    adv_serve(ep, ADV_ANY_PEER, REQUEST_TAG, NULL, NULL) < 0)
		errx(1, "%s", adv_last_error());
	watch(epoll, signals);
	watch(epoll, adv_fd(ep));
	warnx("listening on %s", address);
	while (ready.data.fd != signals) {
		const int count = adv_poll(ep, events, 64, 0);

		for (int i = 0; i < count; i++)
			take_event(&events[i]);
		if (count == 0)
			epoll_wait(epoll, &ready, 1, adv_arm(ep) == 0 ? -1 : 0);
	}
	return adv_close(ep, ADV_SEC) < 0;
}
