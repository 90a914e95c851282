#include "msg/receive.h"

#include "msg/endpoint.h"
#include "msg/line.h"
#include "msg/rendezvous.h"

int receive_status(const struct op *op)
{
	return likely(op->event.body.len == op->event.body.full_len) ? 0 : -EMSGSIZE;
}

static void note_match(struct op *op, const struct conn *conn, uint64_t tag, uint64_t length)
{
	op->event.body.peer = conn->handle;
	op->event.body.tag = tag;
	op->event.body.len = min_u64(length, op->buffer.length);
	op->event.body.full_len = length;
}

static void fill(struct adv_ep *ep, struct op *op, const uint8_t *bytes)
{
	buffer_scatter(&op->buffer, bytes, op->event.body.len);
	op_finish(ep, op, receive_status(op));
}

/* The receive is in no match table. */
static void deliver(struct op *op, struct conn *conn, const struct arrival *arrival)
{
	op_promote(op);
	if (arrival->type == PACKET_REQUEST && !op->conn)
		op_bind(op, conn);
	note_match(op, conn, arrival->tag, arrival->length);
	if (arrival->type == PACKET_REQUEST) {
		rendezvous_accept(op, &arrival->request);
		return;
	}
	fill(conn->ep, op, arrival->bytes);
	if (arrival->type == PACKET_SYNC)
		outbox_reply(conn, PACKET_FINISHED, 0, arrival->request.send_id);
}

static struct op *claim_receive(struct conn *conn, uint64_t tag)
{
	struct adv_ep *ep = conn->ep;
	struct op *op = op_tables_find(&conn->receives, &ep->receives, tag);

	ep->counters.messages_received++;
	if (likely(op)) {
		op_table_remove(op);
		conn->inbox.credit++;
	}
	return op;
}

NOINLINE static void receive_by_queue(struct conn *conn, struct op *op, uint64_t tag,
				      const uint8_t *bytes, uint32_t length)
{
	const struct arrival arrival = {
		.type = PACKET_EAGER, .tag = tag, .length = length, .bytes = bytes
	};

	if (op)
		deliver(op, conn, &arrival);
	else
		message_hold(conn, &arrival);
}

void receive_eager(struct conn *conn, uint64_t tag, const uint8_t *bytes, uint32_t length)
{
	struct adv_ep *ep = conn->ep;
	struct op *op = claim_receive(conn, tag);

	if (unlikely(!op || !op->plain || op->awaited || length > op->plain_buffer.iov_len ||
		     ep->outlet == ep->outlet_end || !list_empty(&ep->events.events))) {
		receive_by_queue(conn, op, tag, bytes, length);
		return;
	}

	struct adv_event *event = ep->outlet++;

	event->type = ADV_EV_DONE;
	event->flags = 0;
	event->status = 0;
	event->op = op_id(op);
	event->user = op->event.body.user;
	event->peer = conn->handle;
	event->tag = tag;
	event->len = event->full_len = length;
	event->data = NULL;
	op_free(ep, op);
	copy_bytes(op->plain_buffer.iov_base, bytes, length);
}

void receive_arrival(struct conn *conn, const struct arrival *arrival)
{
	struct op *op = claim_receive(conn, arrival->tag);

	if (op)
		deliver(op, conn, arrival);
	else
		message_hold(conn, arrival);
}

static void deliver_held(struct op *op, struct message *message)
{
	if (message->lost) {
		op->event.body.peer = message->conn->handle;
		op->event.body.tag = message->arrival.tag;
		op_finish(op->ep, op, message->lost);
	} else {
		deliver(op, message->conn, &message->arrival);
	}
	message_release(message);
}

/* What a receive or a serve asks for, and the oldest waiting message that fits. */
struct wish {
	struct adv_op_opts options;
	struct conn *conn;
	struct message *message;
};

static int make_wish(struct adv_ep *ep, adv_peer from, uint64_t tag,
		     const struct adv_op_opts *given, uint32_t allowed_flags, struct wish *wish)
{
	int ret = op_read_options(ep, given, allowed_flags, &wish->options);

	if (ret)
		return ret;
	wish->conn = from == ADV_ANY_PEER ? NULL : conn_find(ep, from);
	if (from != ADV_ANY_PEER && !wish->conn)
		return negative_errno();
	wish->message = message_table_find(&ep->waiting, wish->conn, tag, wish->options.ignore);
	if (!wish->conn)
		return 0;
	/* While its QPs drain, messages that were sent in time may still come in. */
	if (!wish->message && (wish->conn->state >= CONN_ENDED || wish->conn->discards))
		return conn_refuse_post(wish->conn);
	if (wish->conn->dial.lazy)
		dial_begin(wish->conn);
	return 0;
}

static adv_op receive(struct adv_ep *ep, adv_peer from, uint64_t tag, const struct iovec *iov,
		      size_t count, void *user, const struct adv_op_opts *given)
{
	struct wish wish;
	uint64_t length;
	struct op *op;
	int ret = iovec_measure(iov, count, &length);

	if (ret == 0)
		ret = make_wish(ep, from, tag, given, 0, &wish);
	if (ret == 0)
		ret = op_create(ep, OP_RECEIVE, wish.conn, iov, count, user, &wish.options, &op);
	if (ret)
		return ret;
	op->event.body.tag = tag;
	if (wish.message)
		deliver_held(op, wish.message);
	else
		op_table_add(wish.conn ? &wish.conn->receives : &ep->receives, op,
			     ep->next_order++);
	return op_id(op);
}

NOINLINE EXPORT adv_op adv_recvv(struct adv_ep *ep, adv_peer from, uint64_t tag,
				 const struct iovec *iov, size_t n, void *user,
				 const struct adv_op_opts *opts)
{
	endpoint_enter(ep);
	return endpoint_leave(ep, receive(ep, from, tag, iov, n, user, opts));
}

NOINLINE static adv_op receive_one(struct adv_ep *ep, adv_peer from, uint64_t tag, void *bytes,
				   size_t length, void *user, const struct adv_op_opts *given)
{
	return adv_recvv(ep, from, tag, &(struct iovec){ bytes, length }, 1, user, given);
}

HOT_PATH EXPORT adv_op adv_recv(struct adv_ep *ep, adv_peer from, uint64_t tag, void *buf,
				size_t len, void *user, const struct adv_op_opts *opts)
{
	if (unlikely(!endpoint_is_plain(ep)))
		return receive_one(ep, from, tag, buf, len, user, opts);

	struct conn *conn = conn_at(ep, ADV_PEER_INDEX(from));

	if (unlikely(opts || !buf || !ep->ops.free ||
		     (from != ADV_ANY_PEER &&
		      (!conn || conn->handle != from || conn->state != CONN_UP)) ||
		     message_table_may_have(&ep->waiting, tag)))
		return receive_one(ep, from, tag, buf, len, user, opts);

	struct op *op = op_new_plain(ep, buf, len, user);

	op->event.body.peer = from;
	op->event.body.tag = tag;
	op_table_add(from == ADV_ANY_PEER ? &ep->receives : &conn->receives, op, ep->next_order++);
	return op_id(op);
}

static adv_op serve(struct adv_ep *ep, adv_peer from, uint64_t tag, void *user,
		    const struct adv_op_opts *given)
{
	struct wish wish;
	struct op *op;
	int ret = make_wish(ep, from, tag, given, ADV_ONCE, &wish);

	if (ret == 0)
		ret = op_create(ep, OP_SERVE, wish.conn, NULL, 0, user, &wish.options, &op);
	if (ret)
		return ret;
	op->event.body.tag = tag;
	op_table_add(wish.conn ? &wish.conn->serves : &ep->serves, op, ep->next_order++);
	while (wish.message && message_offer(wish.message, op))
		wish.message = message_table_find(&ep->waiting, wish.conn, tag, op->ignore);
	if (wish.conn && wish.conn->state >= CONN_ENDED) /* it has had all there will be */
		op_stop(op, -ECONNRESET, false);
	return op_id(op);
}

EXPORT adv_op adv_serve(struct adv_ep *ep, adv_peer from, uint64_t tag, void *user,
			const struct adv_op_opts *opts)
{
	endpoint_enter(ep);
	return endpoint_leave(ep, serve(ep, from, tag, user, opts));
}

static adv_op receive_offered(struct adv_ep *ep, adv_msg handle, const struct iovec *iov,
			      size_t count, void *user, const struct adv_op_opts *given)
{
	struct message *message = message_find(ep, handle);
	struct adv_op_opts options;
	uint64_t length;
	struct op *op;

	if (!message)
		return negative_errno();

	int ret = op_read_options(ep, given, 0, &options);

	if (ret == 0)
		ret = iovec_measure(iov, count, &length);
	if (ret == 0)
		ret = op_create(ep, OP_RECEIVE, message->conn, iov, count, user, &options, &op);
	if (ret)
		return ret;
	deliver_held(op, message);
	return op_id(op);
}

EXPORT adv_op adv_msg_recv(struct adv_ep *ep, adv_msg msg, const struct iovec *iov, size_t n,
			   void *user, const struct adv_op_opts *opts)
{
	endpoint_enter(ep);
	return endpoint_leave(ep, receive_offered(ep, msg, iov, n, user, opts));
}

EXPORT int adv_msg_free(struct adv_ep *ep, adv_msg msg)
{
	endpoint_enter(ep);

	struct message *message = message_find(ep, msg);

	if (!message)
		return (int)endpoint_leave(ep, negative_errno());
	if (message->arrival.type != PACKET_EAGER && !message->lost)
		outbox_reply(message->conn, PACKET_FINISHED, 0, message->arrival.request.send_id);
	message_release(message);
	return (int)endpoint_leave(ep, 0);
}
