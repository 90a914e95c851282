#include "msg/rendezvous.h"

#include "msg/endpoint.h"
#include "msg/receive.h"

enum {
	PAGE = 4096,
	LEAST_ALWAYS_HALVED = 128 * KIB,
	/* A long write takes half the datagrams of a read, which repays the grant. */
	LEAST_WRITTEN_OVER_UDP = 256 * KIB,
};

int rendezvous_request(struct op *send)
{
	struct conn *conn = send->conn;
	struct buffer *buffer = &send->buffer;
	struct large_request request = { .send_id = (uint64_t)op_id(send),
					 .source.length = buffer->length,
					 .readable = buffer->count == 1 };
	int ret = bounce_or_register(send, buffer->length,
				     request.readable ? IBV_ACCESS_REMOTE_READ : 0);

	if (ret)
		return ret;
	request.readable &= !buffer->is_bounced;
	if (request.readable) {
		request.source.address = (uintptr_t)buffer->pieces[0].base;
		request.source.key = buffer->pieces[0].mr->rkey;
	}

	uint8_t *body = outbox_add(conn, PACKET_REQUEST, 0, send->event.body.tag, REQUEST_BODY);

	if (!body)
		return negative_errno();
	large_request_encode(body, &request);
	conn->ep->counters.rendezvous_sent++;
	return 0;
}

static void list_pieces(struct op *receive, struct grant *grant)
{
	const struct conn *conn = receive->conn;
	const uint64_t end = receive->event.body.len;
	const struct piece *piece = buffer_find(&receive->buffer, receive->granted_to);

	for (; grant->count < conn->fragments && receive->granted_to < end; piece++) {
		uint64_t skip = receive->granted_to - piece->start;
		uint64_t length = min_u64(piece->length - skip, end - receive->granted_to);

		grant->extents[grant->count++] =
			(struct extent){ (uintptr_t)piece->base + skip, length, piece->mr->rkey };
		receive->granted_to += length;
	}
}

static int list_sink(struct op *receive, struct grant *grant)
{
	struct stage *sink = &receive->conn->bulk.sink;

	if (stage_begin(sink, receive, receive->granted_to,
			receive->event.body.len - receive->granted_to,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE))
		return negative_errno();
	grant->count = 1;
	grant->extents[0] =
		(struct extent){ (uintptr_t)sink->mr->addr, sink->length, sink->mr->rkey };
	receive->granted_to += sink->length;
	return 0;
}

/* A bounced receive may have to wait its turn. */
static int grant_next(struct op *receive)
{
	struct conn *conn = receive->conn;
	struct grant grant;

	grant.count = 0;
	grant.receive_id = (uint64_t)op_id(receive);
	grant.offset = receive->granted_to;
	if (likely(!receive->buffer.is_bounced)) {
		list_pieces(receive, &grant);
	} else if (conn->bulk.sink.op && conn->bulk.sink.op != receive) {
		conn->bulk.sink_is_wanted = true;
		return 0;
	} else if (list_sink(receive, &grant)) {
		return negative_errno();
	}

	uint8_t *body =
		outbox_add(conn, PACKET_GRANT, 0, receive->peer_op, grant_size(grant.count));

	if (!body)
		return negative_errno();
	grant_encode(body, &grant);
	receive->awaits_written = true;
	conn->bulk.grants_out++;
	outbox_push(conn);
	return 0;
}

static void advance(struct op *receive)
{
	struct conn *conn = receive->conn;

	if (!receive->awaits_written && receive->granted_to < receive->event.body.len) {
		int ret = grant_next(receive);

		if (ret)
			op_stop(receive, ret, true);
	} else if (!receive->awaits_written && !receive->transfer.in_bulk.listed) {
		op_finish(conn->ep, receive, receive_status(receive));
		outbox_reply(conn, PACKET_FINISHED, 0, receive->peer_op);
	}
}

void rendezvous_pass_sink_on(struct conn *conn)
{
	if (conn->bulk.sink.op)
		return;
	conn->bulk.sink_is_wanted = false;
	list_for_each(struct op, op, &conn->ops, in_conn)
		if (op->kind == OP_RECEIVE && op->state == OP_STARTED && op->buffer.is_bounced &&
		    !conn->bulk.sink_is_wanted)
			advance(op);
}

/* Through shared memory each end's processor does the copying, so two halves take half the time.
 */
static uint64_t bytes_to_read(const struct op *receive, const struct large_request *request)
{
	struct conn *conn = receive->conn;
	uint64_t length = receive->event.body.len;

	if (!request->readable || (conn->path.kind == PATH_UDP && length >= LEAST_WRITTEN_OVER_UDP))
		return 0;
	if (conn->path.kind != PATH_SHARED_MEMORY || length < conn->ep->tune.split)
		return length;
	if (length < LEAST_ALWAYS_HALVED && conn->bulk.grants_out > 0) {
		/* In a stream, taking turns shares the work as well, with half the system calls. */
		conn->bulk.reads_whole = !conn->bulk.reads_whole;
		return conn->bulk.reads_whole ? length : 0;
	}
	return length < 2 * (uint64_t)PAGE ? length / 2 : length / 2 / PAGE * PAGE;
}

void rendezvous_accept(struct op *receive, const struct large_request *request)
{
	struct conn *conn = receive->conn;
	uint64_t length = receive->event.body.len;
	struct extent read = { request->source.address, bytes_to_read(receive, request),
			       request->source.key };
	unsigned access = IBV_ACCESS_LOCAL_WRITE;

	receive->state = OP_STARTED;
	receive->peer_op = request->send_id;
	if (read.length <
	    length) /* the sender says when it has written, so order does not matter */
		access |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING;

	int ret = bounce_or_register(receive, length, access);

	if (unlikely(receive->buffer.is_bounced) && request->readable)
		read.length = length;
	receive->granted_to = read.length;
	/* The grant goes first, so that the sender writes while we read. */
	if (ret == 0 && read.length < length)
		ret = grant_next(receive);
	if (ret == 0 && read.length > 0)
		ret = bulk_add(conn, receive, true, 0, &read, 1);
	if (ret)
		op_stop(receive, ret, true);
	else if (receive->state == OP_STARTED)
		advance(receive);
}

void rendezvous_transfer_done(struct op *op)
{
	if (op->kind == OP_SEND)
		outbox_reply(op->conn, PACKET_WRITTEN, 0, op->peer_op);
	else
		advance(op);
}

static const char *take_grant(struct op *send, const struct packet *packet, const uint8_t *body)
{
	struct conn *conn = send->conn;
	struct grant grant;
	const char *fault = grant_decode(body, packet->length, &grant);

	if (fault)
		return fault;
	if ((send->buffer.registered == 0 && !send->buffer.is_bounced) ||
	    send->transfer.in_bulk.listed)
		return "a grant came for a send that expects none";
	if (grant.count > conn->fragments ||
	    !range_fits(grant.offset, grant.length, send->buffer.length))
		return "a grant goes beyond the message or the agreed number of pieces";
	send->peer_op = grant.receive_id;

	int ret = bulk_add(conn, send, false, grant.offset, grant.extents, grant.count);

	if (ret)
		op_stop(send, ret, true);
	return NULL;
}

static const char *take_finished(struct op *send, const struct packet *packet)
{
	if (packet->flags & PACKET_ABANDONED) {
		op_stop(send, -ENOMSG, false);
		return NULL;
	}
	if (send->transfer.in_bulk.listed)
		return "it finished a message that is still being written";
	send->event.body.len = send->buffer.length;
	op_finish(send->ep, send, 0);
	return NULL;
}

static const char *take_written(struct op *receive)
{
	if (!receive->awaits_written)
		return "it wrote what was never granted";
	receive->awaits_written = false;
	receive->conn->bulk.grants_out--;
	if (unlikely(receive->buffer.is_bounced))
		stage_empty(&receive->conn->bulk.sink);
	advance(receive);
	return NULL;
}

/* It may have finished here already, and then there is nothing to find. */
static void take_cancel(struct conn *conn, uint64_t send_id)
{
	if (messages_withdraw(conn, send_id))
		return;
	list_for_each(struct op, op, &conn->ops, in_conn) {
		if (op->kind == OP_RECEIVE && op->state == OP_STARTED && op->peer_op == send_id) {
			op_stop(op, -ENOMSG, false);
			return;
		}
	}
}

const char *rendezvous_take_reply(struct conn *conn, const struct packet *packet,
				  const uint8_t *body)
{
	if (packet->type == PACKET_CANCEL) {
		take_cancel(conn, packet->tag);
		return NULL;
	}
	if (!op_was_issued(conn->ep, (adv_op)packet->tag))
		return "a reply names an operation that never existed";

	struct op *op = op_find(conn->ep, (adv_op)packet->tag);

	if (!op || op->state >= OP_STOPPING) /* the reply has crossed our cancel */
		return NULL;
	if (op->state != OP_STARTED || op->conn != conn ||
	    op->kind != (packet->type == PACKET_WRITTEN ? OP_RECEIVE : OP_SEND))
		return "a reply names an operation that does not expect it";
	if (packet->type == PACKET_WRITTEN)
		return take_written(op);
	return packet->type == PACKET_GRANT ? take_grant(op, packet, body)
					    : take_finished(op, packet);
}
