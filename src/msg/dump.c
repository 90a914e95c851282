#include "msg/dump.h"

#include "msg/endpoint.h"
#include "msg/line.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { LIST_MAX = 1 << 24 };

struct page {
	char *text;
	size_t room, length; /* the length may pass the room */
};

PRINTF_LIKE(2, 3) static void write_on(struct page *page, const char *format, ...)
{
	const size_t left = page->length < page->room ? page->room - page->length : 0;
	va_list arguments;

	va_start(arguments, format);
	page->length +=
		(size_t)vsnprintf(left ? page->text + page->length : NULL, left, format, arguments);
	va_end(arguments);
}

/* They live in pools, so a list that is changing leads to no freed memory; but it may loop. */
size_t dump_length(const struct list *list)
{
	size_t length = 0;

	for (const struct list_node *node = list->first; node && length < LIST_MAX;
	     node = node->next)
		length++;
	return length;
}

static void write_lane(struct page *page, const struct lane *lane)
{
	static const char *const states[] = { "empty", "offered", "joined", "up", "draining" };

	write_on(page, "%s lane: %s, QP %#x, epoch %u, %u of %u posted\n",
		 lane->kind == LANE_BULK ? "bulk" : "control", states[lane->state], lane->qpn,
		 lane->epoch, lane->posted - lane->completed, lane->depth);
}

static void write_path(struct page *page, const struct conn *conn)
{
	static const char *const kinds[] = { "none", "UDP", "RoCEv2", "adapters", "shared memory" };

	write_on(page, "path: %s on %s, port %u %s, GID %s at index %u, MTU %u\n",
		 kinds[conn->path.kind], nic_name(conn->nic), conn->nic->port,
		 conn->nic->port_is_up ? "up" : "down", gid_text(&conn->path.gid).text,
		 conn->path.gid_index, mtu_bytes(conn->path.mtu));
	if (conn_shares(conn))
		write_on(page, "shared link: XRC domain %016" PRIx64 ", SRQ %#x\n",
			 conn->branch.peer_domain, conn->branch.peer_srq);
	write_lane(page, &conn->lanes[LANE_CONTROL]);
	write_lane(page, &conn->lanes[LANE_BULK]);
}

const char *dump_state(const struct conn *conn)
{
	static const char *const states[] = { "opening", "up",	  "stalled", "closing",
					      "ending",	 "ended", "ended" };

	return states[conn->state];
}

static void write_conn(struct page *page, const struct conn *conn)
{
	const struct outbox *outbox = &conn->outbox;
	const struct inbox *inbox = &conn->inbox;

	write_on(page, "peer %u: %s, incarnation %016" PRIx64 "\n", ADV_PEER_INDEX(conn->handle),
		 conn->address, conn->incarnation);
	write_on(page, "state: %s, %s socket, checksums %s\n", dump_state(conn),
		 conn->line ? "with a" : "no", conn->checksum ? "on" : "off");
	if (conn->reason[0])
		write_on(page, "last failure: %s\n", conn->reason);
	if (conn->nic)
		write_path(page, conn);
	write_on(page, "packets: %u sent, %u unacknowledged, %u unposted, %u received\n",
		 outbox->next_sequence, outbox->next_sequence - outbox->acknowledged,
		 outbox->unposted, inbox->received);
	write_on(page, "credits: %u of %u usable, %u withheld from the peer\n",
		 outbox_free_credits(conn), conn->depth, inbox->messages - inbox->credit);
	write_on(page, "operations: %zu outgoing, %zu queued sends, %zu transfers, %u receives\n",
		 dump_length(&conn->outgoing), dump_length(&conn->queued),
		 dump_length(&conn->bulk.transfers), conn->receives.exact.count);
	write_on(page, "messages: %zu held, %zu unmatched\n", dump_length(&conn->messages),
		 dump_length(&conn->waiting));
}

size_t dump_conn(const struct conn *conn, char *text, size_t room)
{
	struct page page = { .room = text ? room : 0 };

	page.text = text;
	write_conn(&page, conn);
	return page.length;
}

EXPORT int adv_peer_dump(struct adv_ep *ep, adv_peer peer, char *text, size_t len)
{
	endpoint_enter(ep);

	struct conn *conn = conn_find(ep, peer);

	if (!conn)
		return (int)endpoint_leave(ep, negative_errno());
	conn_close_bundle(conn);
	return (int)endpoint_leave(ep, (int64_t)dump_conn(conn, text, len));
}
