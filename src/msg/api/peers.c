/* The calls of adverb.h that give addresses, and that make, end and describe connections. */
#include "msg/api/dump.h"
#include "msg/api/endpoint.h"
#include "msg/api/options.h"
#include "msg/base/host.h"
#include "msg/connect/dial.h"
#include "msg/connect/ending.h"

#include <stdio.h>

/* ---- Addresses ---- */

static int hand_out(void *to, size_t room, const void *from, size_t size)
{
	if (!to || room < size)
		return fail(ENOSPC, "the address needs %zu bytes, and there is room for %zu", size,
			    room);
	memcpy(to, from, size);
	return 0;
}

static int hand_out_text(char *to, size_t room, const char *address)
{
	const int ret = hand_out(to, room, address, strlen(address) + 1);

	return ret ? ret : (int)strlen(address);
}

/* Never 0, which a blob has if its address means the same on every host. */
static uint16_t host_in_blobs(void)
{
	return (uint16_t)(host_identity() % UINT16_MAX + 1);
}

static int describe_ourselves(struct adv_ep *ep, struct address_blob *ours)
{
	struct listener *listener = &ep->connector.listener;

	if (!listener->loop)
		return fail(EDESTADDRREQ, "the endpoint does not listen, so it has no address");

	const struct call call = call_begin(ep);
	const int ret = listener_refresh_address(listener);

	ours->incarnation = ep->core.incarnation;
	ours->host = listener->address.is_loopback ? host_in_blobs() : 0;
	memcpy(ours->address, listener->address.text, sizeof(ours->address));
	return (int)call_end(&call, ret);
}

EXPORT int adv_address(struct adv_ep *ep, char *text, size_t len)
{
	struct address_blob ours;
	const int ret = describe_ourselves(ep, &ours);

	return ret ? ret : hand_out_text(text, len, ours.address);
}

EXPORT int adv_address_blob(struct adv_ep *ep, void *blob, size_t len)
{
	struct address_blob ours;
	uint8_t bytes[ADV_ADDR_MAX];
	int ret = describe_ourselves(ep, &ours);

	if (ret)
		return ret;

	const size_t size = blob_encode(bytes, &ours);

	ret = hand_out(blob, len, bytes, size);
	return ret ? ret : (int)size;
}

static int read_blob(const void *blob, size_t size, struct address_blob *decoded)
{
	const int ret = blob ? blob_decode(blob, size, decoded) : -EINVAL;

	if (ret == -EPROTONOSUPPORT)
		return fail(EINVAL,
			    "the blob is of another protocol version than this library's, %d: run "
			    "one release of adverb at both ends",
			    WIRE_VERSION);
	return ret ? fail(EINVAL, "those %zu bytes are not from adv_address_blob()", size) : 0;
}

EXPORT int adv_blob_address(const void *blob, size_t size, char *text, size_t len)
{
	struct address_blob decoded;
	const int ret = read_blob(blob, size, &decoded);

	return ret ? ret : hand_out_text(text, len, decoded.address);
}

/* ---- Connecting and disconnecting ---- */

static int connect_to(struct adv_ep *ep, const char *address, uint64_t incarnation,
		      const struct adv_peer_opts *given, adv_peer *peer)
{
	struct adv_peer_opts options;
	struct addrinfo *addresses;

	if (!address || !peer)
		return fail(EINVAL, "connecting needs an address and a place for the peer");

	int ret = options_read(given, &options, sizeof(options), ADV_PEER_LAZY | ADV_PEER_PERSIST);

	if (ret == 0 && options.timeout < ADV_FOREVER)
		ret = fail(EINVAL, "a timeout cannot be negative, but for ADV_FOREVER");
	if (ret == 0)
		ret = address_resolve(address, false, &addresses);
	if (ret)
		return ret;

	const struct call call = call_begin(ep);
	const struct conn *conn =
		dial_connect(&ep->connector, address, addresses, incarnation, &options);

	if (conn)
		*peer = conn->peer.handle;
	return (int)call_end(&call, conn ? 0 : negative_errno());
}

EXPORT int adv_connect(struct adv_ep *ep, const char *address, const struct adv_peer_opts *opts,
		       adv_peer *peer)
{
	return connect_to(ep, address, 0, opts, peer);
}

EXPORT int adv_connect_blob(struct adv_ep *ep, const void *blob, size_t len,
			    const struct adv_peer_opts *opts, adv_peer *peer)
{
	struct address_blob decoded;
	const int cancellation = cancellation_disable();
	int ret = read_blob(blob, len, &decoded);

	if (ret == 0 && decoded.host && decoded.host != host_in_blobs())
		ret = fail(EHOSTUNREACH,
			   "the blob names %s on another host, or in another network namespace: "
			   "that endpoint must listen on an address that others can reach",
			   decoded.address);
	cancellation_restore(cancellation);
	return ret ? ret : connect_to(ep, decoded.address, decoded.incarnation, opts, peer);
}

EXPORT int adv_disconnect(struct adv_ep *ep, adv_peer peer, int64_t linger)
{
	const struct call call = call_begin(ep);
	struct peer *found = NULL;

	if (peer == ADV_ALL_PEERS)
		connector_disconnect_all(&ep->connector, linger);
	else if ((found = peer_find(&ep->core.peers, peer)))
		ending_disconnect(conn_of(found), linger);
	else if (errno != ENOTCONN) /* one that has come and gone is disconnected already */
		return (int)call_end(&call, negative_errno());
	connector_service(&ep->connector);
	return (int)call_end(&call, 0);
}

/* ---- Describing ---- */

static int query(struct peer *peer, struct adv_peer_info *info)
{
	if (!peer)
		return negative_errno();
	if (!info || info->size < offsetof(struct adv_peer_info, incarnation))
		return fail(EINVAL, "set the info's size to sizeof the struct");

	struct adv_peer_info whole = dump_info(conn_of(peer));

	whole.size = info->size;
	memset(info, 0, whole.size);
	memcpy(info, &whole, min_u64(whole.size, sizeof(whole)));
	return 0;
}

EXPORT int adv_peer_query(struct adv_ep *ep, adv_peer peer, struct adv_peer_info *info)
{
	const struct call call = call_begin(ep);

	return (int)call_end(&call, query(peer_find(&ep->core.peers, peer), info));
}

EXPORT int adv_peer_list(struct adv_ep *ep, adv_peer *peers, size_t max)
{
	if (max > 0 && !peers)
		return fail(EINVAL, "the place for %zu peers is NULL", max);

	const struct call call = call_begin_quick(ep);
	size_t count = 0;

	for (uint32_t i = 0; i < ep->core.peers.used; i++) {
		struct peer *peer = peer_at(&ep->core.peers, i);

		if (peer && conn_of(peer)->is_known && peer->state < PEER_ENDING && count++ < max)
			peers[count - 1] = peer->handle;
	}
	return (int)call_end(&call, (int64_t)count);
}

EXPORT int adv_peer_dump(struct adv_ep *ep, adv_peer peer, char *text, size_t len)
{
	const struct call call = call_begin(ep);
	struct peer *found = peer_find(&ep->core.peers, peer);
	struct text page = { .room = text ? len : 0 };

	page.letters = text;
	if (found)
		dump_conn(conn_of(found), &page);
	return (int)call_end(&call, found ? (int64_t)page.length : negative_errno());
}
