/* The calls of adverb.h that name peers. */
#include "msg/address.h"
#include "msg/endpoint.h"
#include "msg/line.h"

#include <stdio.h>

/* Takes `addresses`. An `incarnation` of 0 means whoever answers. */
static int add_peer(struct adv_ep *ep, const char *address, struct addrinfo *addresses,
		    uint64_t incarnation, const struct adv_peer_opts *options, adv_peer *peer)
{
	struct conn *conn = incarnation ? symmetric_conn(ep, incarnation) : NULL;

	if (conn) {
		freeaddrinfo(addresses);
	} else {
		conn = conn_new(ep);
		if (!conn) {
			int ret = negative_errno();

			freeaddrinfo(addresses);
			return ret;
		}
		conn->incarnation = incarnation;
		if (incarnation)
			conn_make_symmetric(conn);
		conn->dial = (struct dial){ .addresses = addresses,
					    .lazy = true,
					    .persistent = options->flags & ADV_PEER_PERSIST };
		snprintf(conn->address, sizeof(conn->address), "%s", address);
	}
	conn->known = true;
	if (options->timeout)
		conn->timeout = options->timeout;
	if (conn->dial.lazy && !(options->flags & ADV_PEER_LAZY))
		dial_begin(conn);
	*peer = conn->handle;
	return 0;
}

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
	endpoint_enter(ep);
	return (int)endpoint_leave(ep,
				   add_peer(ep, address, addresses, incarnation, &options, peer));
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

	if (!blob || !blob_decode(blob, len, &decoded))
		return fail(EINVAL, "those %zu bytes are not from adv_address_blob()", len);
	return connect_to(ep, decoded.address, decoded.incarnation, opts, peer);
}

EXPORT int adv_disconnect(struct adv_ep *ep, adv_peer peer, int64_t linger)
{
	endpoint_enter(ep);
	if (peer == ADV_ALL_PEERS) {
		endpoint_disconnect_all(ep, linger);
		return (int)endpoint_leave(ep, 0);
	}

	struct conn *conn = conn_find(ep, peer);

	if (!conn) /* one that has come and gone is disconnected already */
		return (int)endpoint_leave(ep, errno == ENOTCONN ? 0 : negative_errno());
	conn_disconnect(conn, linger);
	return (int)endpoint_leave(ep, 0);
}

static int query(struct adv_ep *ep, adv_peer peer, struct adv_peer_info *info)
{
	const struct conn *conn = conn_find(ep, peer);

	if (!conn)
		return negative_errno();
	if (!info || info->size < offsetof(struct adv_peer_info, incarnation))
		return fail(EINVAL, "set the info's size to sizeof the struct");

	struct adv_peer_info whole = { .size = info->size,
				       .state = conn->latest_event,
				       .incarnation = conn->incarnation,
				       .small_max = conn->small_max };

	memcpy(whole.address, conn->address, sizeof(whole.address));
	if (conn->nic)
		snprintf(whole.device, sizeof(whole.device), "%s", nic_name(conn->nic));
	memset(info, 0, whole.size);
	memcpy(info, &whole, min_u64(whole.size, sizeof(whole)));
	return 0;
}

EXPORT int adv_peer_query(struct adv_ep *ep, adv_peer peer, struct adv_peer_info *info)
{
	endpoint_enter(ep);
	return (int)endpoint_leave(ep, query(ep, peer, info));
}

EXPORT int adv_peer_list(struct adv_ep *ep, adv_peer *peers, size_t max)
{
	size_t count = 0;

	if (max > 0 && !peers)
		return fail(EINVAL, "the place for %zu peers is NULL", max);
	endpoint_enter(ep);
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		const struct conn *conn = ep->conns[i].conn;

		if (conn && conn->known && conn->state < CONN_ENDING && count++ < max)
			peers[count - 1] = conn->handle;
	}
	return (int)endpoint_leave(ep, (int64_t)count);
}
