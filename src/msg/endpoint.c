/* Opening and closing an endpoint, and what it says about itself. */
#include "msg/endpoint.h"

#include "msg/line.h"
#include "msg/mem.h"
#include "msg/witness.h"
#include "util/fd.h"
#include "util/random.h"

#include <stdlib.h>

enum {
	DEFAULT_MAX_OPS = 1 << 16,
	MAX_OPS_LIMIT = 1 << 24,
	DEFAULT_MAX_PEERS = 4096,
	DEFAULT_MAX_HELD = 64 * MIB,
	PEERS_IN_FIRST_CQ = 4,
	PACKETS_PER_CHUNK = 2, /* of the largest size */
	CHUNK_SIZE_MIN = 16 * KIB,
};

EXPORT uint32_t adv_version(void)
{
	return ADVERB_VERSION_MAJOR << 16 | ADVERB_VERSION_MINOR << 8 | ADVERB_VERSION_PATCH;
}

EXPORT int64_t adv_now(void)
{
	return clock_now();
}

static int take_options(struct adv_ep *ep, const struct adv_ep_opts *options)
{
	if (options->max_ops > MAX_OPS_LIMIT)
		return fail(EINVAL, "max_ops is over the limit of %d", MAX_OPS_LIMIT);
	if (options->max_peers > TOKEN_INDEX_MASK + 1)
		return fail(EINVAL, "max_peers is over the limit of %d", TOKEN_INDEX_MASK + 1);
	if (options->peer_timeout < ADV_FOREVER)
		return fail(EINVAL, "peer_timeout cannot be negative, but for ADV_FOREVER");
	ep->locked = options->flags & ADV_EP_LOCKED;
	ep->max_peers = options->max_peers ? options->max_peers : DEFAULT_MAX_PEERS;
	ep->held.limit = options->max_held ? options->max_held : DEFAULT_MAX_HELD;
	ep->conns = calloc(ep->max_peers, sizeof(*ep->conns));
	ep->symmetric = calloc(ep->max_peers, sizeof(*ep->symmetric));
	if (!ep->conns || !ep->symmetric)
		return fail(ENOMEM, "no memory for %u peers", ep->max_peers);

	int ret = op_pool_init(&ep->ops, options->max_ops ? options->max_ops : DEFAULT_MAX_OPS);

	if (ret == 0)
		ret = tune_read(&ep->tune, options->tune);
	if (options->peer_timeout)
		ep->tune.peer_timeout = options->peer_timeout;
	return ret;
}

static void size_packets(struct adv_ep *ep)
{
	uint32_t eager = EAGER_MAX;

	for (uint32_t i = 0; i < ep->nics.count; i++)
		eager = min_u32(eager, ep->nics.nics[i].eager);
	ep->tune.eager = eager;
	ep->chunks.chunk_size = max_u32(PACKETS_PER_CHUNK * slot_size_for(eager), CHUNK_SIZE_MIN);
	ep->chunks_per_conn =
		max_u32(2, (uint32_t)((ep->tune.window - 1) / ep->chunks.chunk_size + 1));
}

static int open_nics(struct adv_ep *ep, const char *names)
{
	const unsigned registration = ep->tune.registration;
	struct nic_needs needs = {
		.slot_count = (uint32_t)ep->tune.slots,
		.eager = (uint32_t)ep->tune.eager,
		.completions = PEERS_IN_FIRST_CQ * quota_widest((uint32_t)ep->tune.depth),
		.shares = ep->tune.sharing == SHARING_XRC,
		.domain_file = -1,
		.cache_on_software = registration == REGISTRATION_CACHE ? ep->tune.cache : 0,
		.cache_on_adapters =
			registration == REGISTRATION_CACHE || registration == REGISTRATION_AUTO
				? ep->tune.cache
				: 0,
	};

	int ret = needs.shares ? xrc_open_file(ep->tune.domain, &needs.domain_file) : 0;

	if (ret == 0)
		ret = nic_set_open(&ep->nics, names, &needs);
	fd_close(&needs.domain_file);
	if (ret)
		return ret;
	size_packets(ep);
	return nic_events_watch(ep);
}

/* Every connection has ended. */
static void free_endpoint(struct adv_ep *ep)
{
	adv_status_remove(&ep->status);
	bundler_stop(&ep->bundler);
	listen_stop(ep);
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		while (ep->conns[i].conn)
			conn_free(ep->conns[i].conn);
	free(ep->conns);
	free(ep->symmetric);
	op_table_free(&ep->receives);
	op_table_free(&ep->serves);
	message_table_free(&ep->waiting);
	message_store_free(&ep->held);
	op_pool_free(&ep->ops);
	list_for_each(struct adv_mem, mem, &ep->mems, in_endpoint)
		mem_free(mem);
	chunk_pool_free(&ep->chunks, &ep->nics);
	reactor_discard(&ep->reactor, &ep->wake);
	reactor_discard(&ep->reactor, &ep->alarm);
	reactor_close(&ep->reactor);
	fd_close(&ep->fd);
	fd_close(&ep->bell);
	nic_set_close(&ep->nics);
	fd_close(&ep->witness);
	pthread_mutex_destroy(&ep->mutex);
	pthread_mutex_destroy(&ep->slots_mutex);
	free(ep);
}

EXPORT int adv_open(const char *listen, const struct adv_ep_opts *opts, struct adv_ep **ep)
{
	struct adv_ep_opts options;
	int ret = options_read(opts, &options, sizeof(options), ADV_EP_LOCKED);

	if (ret)
		return ret;
	if (!ep)
		return fail(EINVAL, "opening needs a place for the endpoint");

	struct adv_ep *made = calloc(1, sizeof(*made));

	if (!made)
		return fail(ENOMEM, "no memory for an endpoint");
	made->reactor.fd = made->fd = made->bell = made->wake.fd = made->alarm.fd =
		made->listener.fd = -1;
	pthread_mutex_init(&made->mutex, NULL);
	pthread_mutex_init(&made->slots_mutex, NULL);
	while (made->incarnation == 0)
		made->incarnation = random_u64();
	made->witness = witness_open(made->incarnation);
	op_table_init(&made->receives);
	op_table_init(&made->serves);
	message_table_init(&made->waiting);
	ret = take_options(made, &options);
	if (ret == 0)
		ret = sleep_set_up(made);
	if (ret == 0)
		ret = open_nics(made, options.device);
	if (ret == 0 && listen)
		ret = listen_start(made, listen);
	if (ret == 0)
		ret = status_start(made);
	if (ret) {
		free_endpoint(made);
		return ret;
	}
	*ep = made;
	return 0;
}

static bool all_ended(struct adv_ep *ep, void *unused)
{
	(void)unused;
	return ep->counters.peers == 0;
}

static int report_losses(const struct adv_ep *ep)
{
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		for (const struct conn *conn = ep->conns[i].conn; conn; conn = conn->earlier)
			if (conn->sends_lost && conn->down.queued.listed)
				return fail(conn->down.body.status ? -conn->down.body.status
								   : ECONNRESET,
					    "messages to %s may have been lost: %s", conn->address,
					    conn->reason);
	}
	return 0;
}

void endpoint_disconnect_all(struct adv_ep *ep, int64_t linger)
{
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		for (struct conn *conn = ep->conns[i].conn; conn; conn = conn->earlier)
			conn_disconnect(conn, linger);
}

EXPORT int adv_close(struct adv_ep *ep, int64_t linger)
{
	if (!ep)
		return 0;
	ep->locked = ep->armed = false;
	ep->closing = true;
	ep->check_descriptors = true;
	progress(ep); /* acknowledgements and goodbyes that are here already count */
	endpoint_disconnect_all(ep, linger);
	while (sleep_until(ep, NEVER, all_ended, NULL))
		continue;

	int ret = report_losses(ep);

	free_endpoint(ep);
	return ret;
}

static void retune(struct conn *conn)
{
	conn_close_bundle(conn);
	conn->checksum = conn->checksum_agreed || conn->ep->tune.checksum;
	conn->outbox.express = 0;
	if (conn->line)
		line_keep_alive(conn->line);
	if (conn->state == CONN_STALLED && conn->lanes[LANE_CONTROL].state != LANE_UP)
		conn_start_timeout(conn);
}

EXPORT int adv_tune(struct adv_ep *ep, const char *settings)
{
	endpoint_enter(ep);

	int ret = tune_change(&ep->tune, settings);

	for (uint32_t i = 0; ret == 0 && i < ep->conn_limit; i++)
		if (ep->conns[i].conn)
			retune(ep->conns[i].conn);
	return (int)endpoint_leave(ep, ret);
}

static int hand_out(const struct adv_ep *ep, void *to, size_t room, const void *from, size_t size)
{
	if (!ep->address[0])
		return fail(EDESTADDRREQ, "the endpoint does not listen, so it has no address");
	if (!to || room < size)
		return fail(ENOSPC, "the address needs %zu bytes, and there is room for %zu", size,
			    room);
	memcpy(to, from, size);
	return 0;
}

EXPORT int adv_address(struct adv_ep *ep, char *text, size_t len)
{
	size_t length = strlen(ep->address);
	int ret = hand_out(ep, text, len, ep->address, length + 1);

	return ret ? ret : (int)length;
}

EXPORT int adv_address_blob(struct adv_ep *ep, void *blob, size_t len)
{
	struct address_blob ours = { .incarnation = ep->incarnation };
	uint8_t bytes[ADV_ADDR_MAX];

	memcpy(ours.address, ep->address, sizeof(ours.address));

	size_t size = blob_encode(bytes, &ours);
	int ret = hand_out(ep, blob, len, bytes, size);

	return ret ? ret : (int)size;
}
