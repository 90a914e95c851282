#include "msg/core/rendezvous.h"

#include "msg/core/cancel.h"
#include "msg/core/output.h"
#include "msg/core/pieces.h"
#include "msg/core/pins.h"
#include "msg/core/receive.h"
#include "util/error.h"

/* ---- The sender ---- */

int rendezvous_request(struct op *send)
{
	struct peer *peer = send->peer;
	const struct buffer *buffer = &send->buffer;
	struct packet packet = { send->event.body.tag, REQUEST_BODY, PACKET_REQUEST,
				 send->flags & ADV_IMM ? PACKET_IMM : 0 };
	struct large_request request = { (uint64_t)op_id(send),
					 { .length = buffer->length },
					 send->imm };

	if (buffer->count == 1 && pins_rdma_of(peer) &&
	    pins_acquire(send, buffer->length, PIN_REMOTE_READ)) {
		packet.flags |= PACKET_READABLE;
		request.source.address = (uintptr_t)buffer->pieces[0].base;
		request.source.key = buffer->pieces[0].pin.remote_key;
	}

	uint8_t *body = output_begin(peer, REQUEST_BODY);

	if (!body)
		return negative_errno();
	large_request_encode(body, &request);
	output_end(peer, &packet);
	amount_add(&peer->credit.sent, 0);
	peer->counters[COUNT_RENDEZVOUS_SENT]++;
	return 0;
}

static bool try_writing(struct op *send, const struct accept *accept)
{
	if (accept->count == 0 || !pins_rdma_of(send->peer) ||
	    (!send->pinned_on && !pins_acquire(send, send->buffer.length, 0)) ||
	    !op_make_extents(send, accept->count))
		return false;
	memcpy(send->extents, accept->extents, accept->count * sizeof(*send->extents));
	pins_start_transfer(
		send, (struct transfer){ .offset = accept->offset, .length = accept->length });
	return true;
}

static bool is_sending(const struct op *send)
{
	return send->has_transfer || send->stream.turn.listed;
}

static const char *take_accept(struct op *send, const struct packet *packet, const uint8_t *body)
{
	struct accept accept;
	const char *fault = accept_decode(body, packet->length, &accept);

	if (fault)
		return fault;
	if (send->buffer.length <= send->peer->small_max || is_sending(send))
		return "an acceptance came for a send that expects none";
	if (!range_fits(accept.offset, accept.length, send->buffer.length))
		return "an acceptance goes beyond the message";
	send->large.peer_op = accept.receive_id;
	if (send->peer->state < PEER_ENDING && !try_writing(send, &accept))
		pieces_start(send, accept.offset, accept.length);
	return NULL;
}

static const char *take_finished(struct op *send, const struct packet *packet)
{
	if (packet->flags & PACKET_REFUSED) {
		op_stop(send, -ENOMSG, false);
		return NULL;
	}
	if (is_sending(send))
		return "it finished a message that is still being sent";
	send->event.body.len = send->buffer.length;
	if (send->buffer.length > send->peer->small_max)
		send->peer->counters[COUNT_BYTES_SENT] += send->buffer.length;
	op_finish(send, 0);
	return NULL;
}

/* ---- The receiver ---- */

static uint64_t receiving_key(const struct op *receive)
{
	return key_of_pair(receive->large.peer_op, receive->peer->handle);
}

static uint64_t receiving_key_of_node(const struct buckets *buckets, const struct list_node *node)
{
	(void)buckets;
	return receiving_key(container_of(node, struct op, in_queue));
}

static void list_extents(const struct op *receive, struct accept *accept)
{
	const uint64_t end = accept->offset + accept->length;
	const struct piece *piece = buffer_find(&receive->buffer, accept->offset);

	for (uint64_t at = accept->offset; at < end; piece++) {
		const uint64_t skip = at - piece->start;
		const uint64_t length = min_u64(piece->length - skip, end - at);

		accept->extents[accept->count++] = (struct extent){ (uintptr_t)piece->base + skip,
								    length, piece->pin.remote_key };
		at += length;
	}
}

static void set_granted(struct op *receive, bool is_granted)
{
	receive->peer->grants_out += (uint32_t)is_granted - receive->large.is_granted;
	receive->large.is_granted = is_granted;
}

static void send_accept(struct op *receive, uint64_t offset, uint64_t length, bool grants)
{
	struct accept accept;

	accept.receive_id = (uint64_t)op_id(receive);
	accept.offset = offset;
	accept.length = length;
	accept.count = 0;
	if (grants)
		list_extents(receive, &accept);
	set_granted(receive, grants);
	receive->stream.in = (struct span_left){ offset, offset + length };

	const struct packet packet = { receive->large.peer_op, accept_size(accept.count),
				       PACKET_ACCEPT, 0 };
	uint8_t *body = output_begin_reply(receive->peer, packet.length);

	if (!body)
		return;
	accept_encode(body, &accept);
	output_end_reply(receive->peer, &packet);
}

static void leave_receiving(struct op *receive)
{
	buckets_remove(&receive->core->receiving, receiving_key(receive), &receive->in_queue);
}

static void advance(struct op *receive)
{
	struct peer *peer = receive->peer;

	if (receive->stream.in.at < receive->stream.in.end || receive->has_transfer)
		return;
	if (receive->large.unread > 0) {
		send_accept(receive, 0, receive->large.unread, false);
		receive->large.unread = 0;
		return;
	}
	peer->counters[COUNT_BYTES_RECEIVED] += receive->event.body.len;
	leave_receiving(receive);
	op_finish(receive, receive_status(receive));
	output_reply(peer, PACKET_FINISHED, 0, receive->large.peer_op);
}

/* Returns whether the buffer is pinned, and how much of it to read. */
static bool plan_rdma(struct op *receive, const struct arrival *arrival, uint64_t *to_read)
{
	struct peer *peer = receive->peer;
	const uint64_t length = receive->event.body.len;
	const struct rdma_ops *rdma =
		length > 0 && peer->state < PEER_ENDING ? pins_rdma_of(peer) : NULL;

	if (!rdma)
		return false;

	const uint64_t share =
		arrival->is_readable ? rdma->share_to_read(peer->pipe, length, peer->grants_out > 0)
				     : 0;

	if (!pins_acquire(receive, length,
			  PIN_LOCAL_WRITE | (share < length ? PIN_REMOTE_WRITE : 0)))
		return false;
	*to_read = share;
	return true;
}

NOINLINE void rendezvous_accept(struct op *receive, const struct arrival *arrival)
{
	const uint64_t length = receive->event.body.len;
	uint64_t to_read = 0;
	const bool is_pinned = plan_rdma(receive, arrival, &to_read);

	receive->state = OP_STARTED;
	receive->large = (struct large_message){ .peer_op = arrival->request.send_id };
	receive->stream.in = (struct span_left){ 0, 0 };
	buckets_add(&receive->core->receiving, receiving_key(receive), &receive->in_queue,
		    receiving_key_of_node);
	if (to_read < length)
		send_accept(receive, to_read, length - to_read, is_pinned);
	if (to_read > 0) {
		receive->own_extent = arrival->request.source;
		pins_start_transfer(receive,
				    (struct transfer){ .length = to_read, .is_read = true });
	}
	advance(receive);
}

void rendezvous_part_has_come(struct op *receive)
{
	set_granted(receive, false);
	advance(receive);
}

static const char *take_written(struct op *receive)
{
	if (!receive->large.is_granted)
		return "it wrote what was never granted";
	receive->stream.in.at = receive->stream.in.end;
	rendezvous_part_has_come(receive);
	return NULL;
}

/* The receive may have finished already, and then there is nothing to find. */
static void take_cancel(struct peer *peer, uint64_t send_id)
{
	if (held_withdraw(peer, send_id))
		return;
	list_for_each(struct op, receive,
		      bucket_of(&peer->core->receiving, key_of_pair(send_id, peer->handle)),
		      in_queue) {
		if (receive->peer == peer && receive->large.peer_op == send_id) {
			op_stop(receive, -ENOMSG, false);
			return;
		}
	}
}

/* ---- Both ---- */

void rendezvous_transfer_ended(struct op *op, bool succeeded)
{
	if (op->kind == OP_RECEIVE) {
		op->large.unread = succeeded ? 0 : op->transfer.length;
		advance(op);
	} else if (succeeded) {
		output_reply(op->peer, PACKET_WRITTEN, 0, op->large.peer_op);
	} else {
		pieces_start(op, op->transfer.offset, op->transfer.length);
	}
}

void rendezvous_stop(struct op *op, bool tell_peer)
{
	struct peer *peer = op->peer;

	if (op->kind == OP_SEND) {
		if (tell_peer)
			output_reply(peer, PACKET_CANCEL, 0, (uint64_t)op_id(op));
		return;
	}
	leave_receiving(op);
	if (tell_peer)
		output_reply(peer, PACKET_FINISHED, PACKET_REFUSED, op->large.peer_op);
	if (op->large.is_granted && peer->pipe)
		peer->pipe->transport->ops->rdma->fence(peer->pipe);
	set_granted(op, false);
}

const char *rendezvous_take_packet(struct peer *peer, const struct packet *packet,
				   const uint8_t *body)
{
	const char *fault = NULL;

	if (packet->type == PACKET_CANCEL) {
		take_cancel(peer, packet->tag);
		return NULL;
	}

	struct op *op = op_find_for_peer(peer, packet->tag, &fault);

	if (!op)
		return fault;
	if (op->kind != (packet->type == PACKET_WRITTEN ? OP_RECEIVE : OP_SEND))
		return "a reply names an operation that does not expect it";
	if (packet->type == PACKET_WRITTEN)
		return take_written(op);
	return packet->type == PACKET_ACCEPT ? take_accept(op, packet, body)
					     : take_finished(op, packet);
}
