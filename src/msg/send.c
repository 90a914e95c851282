/* Sending and flushing. */
#include "msg/send.h"

#include "msg/endpoint.h"
#include "msg/rendezvous.h"

enum { SEND_FLAGS = ADV_MORE | ADV_QUEUE | ADV_SYNC | ADV_FENCE };

static struct op *outgoing_at(struct list_node *node)
{
	return list_entry(node, struct op, outgoing.node);
}

static bool follows_one_sided(const struct op *op)
{
	for (const struct op *earlier = outgoing_at(op->outgoing.node.prev); earlier;
	     earlier = outgoing_at(earlier->outgoing.node.prev))
		if (op_is_one_sided(earlier))
			return true;
	return false;
}

static bool can_start(const struct conn *conn, const struct op *op)
{
	if (op->flags & ADV_FENCE && follows_one_sided(op))
		return false;
	if (op->buffer.length <= conn->small_max)
		return outbox_has_room(conn, (uint32_t)op->buffer.length + PACKET_ID);
	return conn->nic && outbox_has_room(conn, REQUEST_BODY);
}

static int start_small(struct conn *conn, struct op *op)
{
	bool sync = op->flags & ADV_SYNC;
	uint32_t prefix = sync ? PACKET_ID : 0;
	uint8_t *body = outbox_add(conn, sync ? PACKET_SYNC : PACKET_EAGER, 0, op->event.body.tag,
				   prefix + (uint32_t)op->buffer.length);

	if (!body)
		return negative_errno();
	buffer_gather(&op->buffer, body + prefix);
	if (sync) {
		put_le64(body, (uint64_t)op_id(op));
		list_unmark(&conn->outgoing, &op->outgoing); /* a flush needs only its arrival */
	} else {
		op->event.body.len = op->buffer.length;
		op_finish(conn->ep, op, 0);
	}
	return 0;
}

static void start(struct conn *conn, struct op *op)
{
	list_remove(&conn->queued, &op->in_queue);
	op->state = OP_STARTED;

	int ret = op->buffer.length <= conn->small_max ? start_small(conn, op)
						       : rendezvous_request(op);

	if (ret == 0) {
		conn->ep->counters.messages_sent++;
		return;
	}
	op->event.body.flags = ADV_NO_EFFECT;
	op_finish(conn->ep, op, ret);
}

/* Once nothing earlier is pending, a flush waits for the packets to be acknowledged. */
static bool flush_is_over(struct conn *conn, struct op *flush)
{
	struct outbox *outbox = &conn->outbox;

	if (flush->state == OP_QUEUED) {
		flush->state = OP_STARTED;
		flush->until_sequence = outbox->next_sequence; /* the ping itself need not arrive */
		if (outbox->acknowledged != outbox->next_sequence)
			outbox_reply(conn, PACKET_PING, PACKET_ACK_NOW, 0);
	}
	return !serial_before(outbox->acknowledged, flush->until_sequence);
}

void sends_advance(struct conn *conn)
{
	struct op *op;

	while (conn->state < CONN_CLOSING &&
	       (op = list_first(&conn->queued, struct op, in_queue)) && can_start(conn, op))
		start(conn, op);
	while ((op = outgoing_at(conn->outgoing.first)) && op->kind == OP_FLUSH &&
	       flush_is_over(conn, op))
		op_finish(conn->ep, op, 0);
	conn->hungry |= !list_empty(&conn->queued) || conn->flushes > 0;
}

static void push_unless_more(struct conn *conn, uint32_t flags)
{
	if (flags & ADV_MORE)
		conn_attend(conn);
	else
		outbox_push(conn);
}

static int send_small(struct conn *conn, uint64_t tag, const struct iovec *iov, size_t count,
		      uint32_t length, uint32_t flags)
{
	if (!list_empty(&conn->queued) || !outbox_has_room(conn, length)) {
		conn->ready_owed = conn->hungry = true;
		error_point_at("the peer has no room for another message: poll for ADV_EV_READY");
		return -EAGAIN;
	}

	uint8_t *body = outbox_add(conn, PACKET_EAGER, 0, tag, length);

	if (!body)
		return negative_errno();
	iovec_gather(iov, count, body);
	conn->ep->counters.messages_sent++;
	push_unless_more(conn, flags);
	return 0;
}

static adv_op send_any(struct adv_ep *ep, adv_peer to, uint64_t tag, const struct iovec *iov,
		       size_t count, void *user, const struct adv_op_opts *given)
{
	struct adv_op_opts options;
	uint64_t length;
	struct op *op;
	int ret = op_read_options(ep, given, SEND_FLAGS, &options);

	if (ret == 0)
		ret = iovec_measure(iov, count, &length);
	if (ret)
		return ret;

	struct conn *conn = conn_for_posting(ep, to);

	if (!conn)
		return negative_errno();
	if (length <= conn->small_max && !(options.flags & (ADV_SYNC | ADV_FENCE)) &&
	    (!(options.flags & ADV_QUEUE) ||
	     (list_empty(&conn->queued) && outbox_has_room(conn, (uint32_t)length))))
		return send_small(conn, tag, iov, count, (uint32_t)length, options.flags);

	ret = op_create(ep, OP_SEND, conn, iov, count, user, &options, &op);
	if (ret)
		return ret;
	op->event.body.tag = tag;
	op->state = OP_QUEUED;
	list_append(&conn->queued, &op->in_queue);
	conn->outbox.express = 0;
	sends_advance(conn);
	push_unless_more(conn, options.flags);
	return op_id(op);
}

NOINLINE EXPORT adv_op adv_sendv(struct adv_ep *ep, adv_peer to, uint64_t tag,
				 const struct iovec *iov, size_t n, void *user,
				 const struct adv_op_opts *opts)
{
	endpoint_enter(ep);
	return endpoint_leave(ep, send_any(ep, to, tag, iov, n, user, opts));
}

/* The way of a plain send that could not simply follow the one before. */
NOINLINE static adv_op send_afresh(struct conn *conn, uint64_t tag, const void *bytes,
				   size_t length, void *user)
{
	conn_close_bundle(conn);
	if (length <= conn->bundle.message_max && bundle_open(conn, (uint32_t)length) &&
	    bundle_add(&conn->ep->bundler, &conn->bundle, tag, bytes, (uint32_t)length))
		return 0;
	return adv_sendv(conn->ep, conn->handle, tag, &(struct iovec){ (void *)bytes, length }, 1,
			 user, NULL);
}

HOT_PATH NOINLINE static adv_op send_alone(struct conn *conn, uint64_t tag, const void *bytes,
					   size_t length, void *user)
{
	if (unlikely(length > conn->small_max ||
		     (conn->bundle.streaming && length <= conn->bundle.message_max) ||
		     !outbox_try_express(conn, tag, bytes, (uint32_t)length)))
		return send_afresh(conn, tag, bytes, length, user);
	conn->ep->counters.messages_sent++;
	return 0;
}

HOT_PATH EXPORT adv_op adv_send(struct adv_ep *ep, adv_peer to, uint64_t tag, const void *buf,
				size_t len, void *user, const struct adv_op_opts *opts)
{
	struct conn *conn = likely(!opts && buf && endpoint_is_plain(ep))
				    ? conn_at(ep, ADV_PEER_INDEX(to))
				    : NULL;

	if (unlikely(!conn || conn->handle != to))
		return adv_sendv(ep, to, tag, &(struct iovec){ (void *)buf, len }, 1, user, opts);
	if (conn->bundle.room > 0 && len <= conn->bundle.message_max &&
	    bundle_add(&ep->bundler, &conn->bundle, tag, buf, (uint32_t)len))
		return 0;
	return send_alone(conn, tag, buf, len, user);
}

static adv_op flush(struct adv_ep *ep, adv_peer peer, void *user, const struct adv_op_opts *given)
{
	struct adv_op_opts options;
	struct op *op;
	int ret = op_read_options(ep, given, 0, &options);

	if (ret)
		return ret;

	struct conn *conn = conn_for_posting(ep, peer);

	ret = conn ? op_create(ep, OP_FLUSH, conn, NULL, 0, user, &options, &op) : negative_errno();
	if (ret)
		return ret;
	op->state = OP_QUEUED;
	conn->flushes++;
	sends_advance(conn);
	outbox_push(conn);
	return op_id(op);
}

EXPORT adv_op adv_flush(struct adv_ep *ep, adv_peer peer, void *user,
			const struct adv_op_opts *opts)
{
	endpoint_enter(ep);
	return endpoint_leave(ep, flush(ep, peer, user, opts));
}
