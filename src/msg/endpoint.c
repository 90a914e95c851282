/* Opening and closing an endpoint, and what it says about itself. */
#include "msg/endpoint.h"

#include "msg/line.h"
#include "msg/mem.h"
#include "util/fd.h"
#include "util/parse.h"
#include "util/random.h"

#include <stdio.h>
#include <stdlib.h>

enum {
	DEFAULT_MAX_OPS = 1 << 16,
	MAX_OPS_LIMIT = 1 << 24,
	DEFAULT_MAX_PEERS = 4096,
	DEFAULT_MAX_HELD = 64 * MIB,
	PEERS_IN_FIRST_CQ = 4,
	PACKETS_PER_CHUNK = 4, /* of the largest size */
	CHUNK_SIZE_MIN = 16 * KIB,
};

#define DEFAULT_PEER_TIMEOUT (30 * SECOND)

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
	ep->peer_timeout = options->peer_timeout ? options->peer_timeout : DEFAULT_PEER_TIMEOUT;
	ep->conns = calloc(ep->max_peers, sizeof(*ep->conns));
	if (!ep->conns)
		return fail(ENOMEM, "no memory for %u peers", ep->max_peers);

	int ret = op_pool_init(&ep->ops, options->max_ops ? options->max_ops : DEFAULT_MAX_OPS);

	return ret ? ret : tune_read(&ep->tune, options->tune);
}

static int open_nics(struct adv_ep *ep, const char *names)
{
	const struct nic_needs needs = {
		.slot_count = (uint32_t)ep->tune.slots,
		.slot_size = round_up_u32(PACKET_OVERHEAD + (uint32_t)ep->tune.eager, CACHE_LINE),
		.completions = PEERS_IN_FIRST_CQ * lanes_completions((uint32_t)ep->tune.depth),
	};
	char list[512], *rest = list;

	ep->chunks.chunk_size = max_u32(PACKETS_PER_CHUNK * needs.slot_size, CHUNK_SIZE_MIN);
	ep->chunks_per_conn =
		max_u32(2, (uint32_t)((ep->tune.window - 1) / ep->chunks.chunk_size + 1));
	if (!names)
		names = secure_getenv("ADVERB_DEVICE");
	if (snprintf(list, sizeof(list), "%s", names && *names ? names : "adverb0") >=
	    (int)sizeof(list))
		return fail(EINVAL, "the list of devices is too long");
	for (const char *name; (name = parse_next_item(&rest)); ep->nics.count++) {
		if (ep->nics.count == NICS_MAX)
			return fail(EINVAL, "an endpoint has at most %d devices", NICS_MAX);

		int ret = nic_open(&ep->nics.nics[ep->nics.count], name, &needs);

		if (ret)
			return ret;
	}
	return ep->nics.count ? progress_watch_nics(ep)
			      : fail(ENODEV, "'%s' names no device", names);
}

/* Every connection has ended. */
static void free_endpoint(struct adv_ep *ep)
{
	bundler_stop(&ep->bundler);
	listen_stop(ep);
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		free(ep->conns[i].conn);
	free(ep->conns);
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
	for (uint32_t i = 0; i < ep->nics.count; i++)
		nic_close(&ep->nics.nics[i]);
	pthread_mutex_destroy(&ep->mutex);
	free(ep);
}

EXPORT int adv_open(const char *listen, const struct adv_ep_opts *opts, struct adv_ep **out)
{
	struct adv_ep_opts options;
	int ret = options_read(opts, &options, sizeof(options), ADV_EP_LOCKED);

	if (ret)
		return ret;
	if (!out)
		return fail(EINVAL, "opening needs a place for the endpoint");

	struct adv_ep *ep = calloc(1, sizeof(*ep));

	if (!ep)
		return fail(ENOMEM, "no memory for an endpoint");
	ep->reactor.fd = ep->fd = ep->bell = ep->wake.fd = ep->alarm.fd = ep->listener.fd = -1;
	pthread_mutex_init(&ep->mutex, NULL);
	while (ep->incarnation == 0)
		ep->incarnation = random_u64();
	ret = take_options(ep, &options);
	if (ret == 0)
		ret = sleep_set_up(ep);
	if (ret == 0)
		ret = open_nics(ep, options.device);
	if (ret == 0 && listen)
		ret = listen_start(ep, listen);
	if (ret) {
		free_endpoint(ep);
		return ret;
	}
	*out = ep;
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
		const struct conn *conn = ep->conns[i].conn;

		if (conn && conn->sends_lost && conn->down.queued.listed)
			return fail(conn->down.body.status ? -conn->down.body.status : ECONNRESET,
				    "messages to %s may have been lost: %s", conn->address,
				    conn->reason);
	}
	return 0;
}

EXPORT int adv_close(struct adv_ep *ep, int64_t linger)
{
	if (!ep)
		return 0;
	ep->locked = ep->armed = false;
	listen_stop(ep);
	ep->check_descriptors = true;
	progress(ep); /* acknowledgements and goodbyes that are here already count */
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		if (ep->conns[i].conn)
			conn_disconnect(ep->conns[i].conn, linger);
	while (sleep_until(ep, NEVER, all_ended, NULL))
		continue;

	int ret = report_losses(ep);

	free_endpoint(ep);
	return ret;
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

/* Sums the software devices'. */
static int device_counter(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	bool found = false;

	*value = 0;
	for (uint32_t n = 0; n < ep->nics.count; n++) {
		uint64_t part;

		if (adv_device_counter(ep->nics.nics[n].context, i, name, &part) == 0) {
			*value += part;
			found = true;
		}
	}
	return found ? 0 : fail(ENOENT, "there are no more counters");
}

static int counter(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	const struct counters *counters = &ep->counters;
	const struct {
		const char *name;
		uint64_t value;
	} all[] = {
		{ "messages_sent", counters->messages_sent },
		{ "messages_received", counters->messages_received },
		{ "rendezvous_sent", counters->rendezvous_sent },
		{ "bundles_sent", counters->bundles_sent },
		{ "held_bytes", ep->held.held + ep->held.withheld_bytes },
		{ "peers", counters->peers },
		{ "links_replaced", counters->links_replaced },
		{ "packets_replayed", counters->packets_replayed },
		{ "acks_sent", counters->acks_sent },
	};

	if (!name || !value)
		return fail(EINVAL, "reading a counter needs places for its name and value");
	if (i >= ARRAY_SIZE(all))
		return device_counter(ep, i - (unsigned)ARRAY_SIZE(all), name, value);
	*name = all[i].name;
	*value = all[i].value;
	return 0;
}

EXPORT int adv_counter(struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	endpoint_enter(ep);
	bundles_close_all(&ep->bundler);
	return (int)endpoint_leave(ep, counter(ep, i, name, value));
}
