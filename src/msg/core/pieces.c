#include "msg/core/pieces.h"

#include "msg/core/output.h"
#include "msg/core/rendezvous.h"
#include "msg/core/rma.h"
#include "msg/transport/upcalls.h"

#include <errno.h>

enum {
	/* An operation sends this much, and then lets the next one have a turn. */
	TURN_BYTES = 256 * KIB,
	/* A get asks for ranges of this size at most, and has so many bytes on their way. What a
	 * cancelled one has asked for still comes. */
	RANGE_MAX = 256 * KIB,
	GET_WINDOW = 8 * MIB,
};

static struct list *turns_of(const struct op *op)
{
	return op->kind == OP_GET ? &op->peer->requesting : &op->peer->streaming;
}

void pieces_start(struct op *op, uint64_t offset, uint64_t length)
{
	struct stream *stream = &op->stream;

	stream->out = stream->in = (struct span_left){ offset, offset + length };
	stream->extent = 0;
	stream->extent_start = 0;
	list_mark(turns_of(op), &stream->turn);
	peer_schedule(op->peer);
}

void pieces_stop(struct op *op)
{
	struct stream *stream = &op->stream;
	struct pipe *pipe = op->peer->pipe;

	list_unmark(turns_of(op), &stream->turn);
	if (unlikely(stream->has_lent) && pipe)
		pipe->ops->recall(pipe, op, stream->lent_mark);
	stream->has_lent = false;
}

uint32_t piece_size(const struct pipe *pipe, uint64_t left)
{
	return (uint32_t)min_u64(left, pipe->piece);
}

/* What is left of the range that the next byte belongs to. */
static struct extent next_range(struct op *op)
{
	struct stream *stream = &op->stream;

	while (stream->out.at - stream->extent_start >= op->extents[stream->extent].length)
		stream->extent_start += op->extents[stream->extent++].length;

	const struct extent *extent = &op->extents[stream->extent];
	const uint64_t skip = stream->out.at - stream->extent_start;

	return (struct extent){ extent->address + skip, extent->length - skip, 0 };
}

static bool try_lending(struct pipe *pipe, struct op *send, const struct packet *packet)
{
	const uint8_t *bytes = buffer_span(&send->buffer, send->stream.out.at, packet->length);

	if (!bytes || !backlog_is_empty(&send->peer->backlog) ||
	    !pipe->ops->lend(pipe, packet, bytes, send, &send->stream.lent_mark))
		return false;
	send->stream.has_lent = true;
	return true;
}

/* These return how many bytes they have sent; 0 if there was no room. */
static uint32_t send_data(struct peer *peer, struct op *send)
{
	const struct span_left *out = &send->stream.out;
	const struct packet packet = { send->large.peer_op,
				       piece_size(peer->pipe, out->end - out->at), PACKET_DATA, 0 };

	if (peer->pipe->ops->lend && try_lending(peer->pipe, send, &packet))
		return packet.length;

	uint8_t *body = output_try(peer, packet.length);

	if (!body)
		return 0;
	buffer_gather(&send->buffer, out->at, body, packet.length);
	output_end(peer, &packet);
	return packet.length;
}

static uint32_t send_put(struct peer *peer, struct op *put)
{
	const struct span_left *out = &put->stream.out;
	const struct extent range = next_range(put);
	const uint32_t length = piece_size(peer->pipe, range.length);
	uint8_t *body = output_try(peer, PUT_START + length);

	if (!body)
		return 0;
	put_le64(body, put->key.region);
	put_le64(body + WORD_SIZE, range.address);
	buffer_gather(&put->buffer, out->at, body + PUT_START, length);
	output_end(peer, &(struct packet){ (uint64_t)op_id(put), PUT_START + length, PACKET_PUT,
					   out->at + length == out->end ? PACKET_LAST : 0 });
	return length;
}

/* A get with one range has its length where a put has its bytes. */
bool pieces_send_as_one(struct op *op)
{
	struct peer *peer = op->peer;
	const uint64_t length = op->buffer.length;
	const bool is_put = op->kind == OP_PUT;

	if (op->buffer.count != 1 || length > peer->pipe->piece ||
	    (!is_put && peer->ranges_out >= GET_RANGES_OUT_MAX) || !list_empty(turns_of(op)))
		return false;

	const struct packet packet = { (uint64_t)op_id(op),
				       PUT_START + (is_put ? (uint32_t)length : WORD_SIZE),
				       is_put ? PACKET_PUT : PACKET_GET, is_put ? PACKET_LAST : 0 };
	uint8_t *body = output_try(peer, packet.length);

	if (!body)
		return false;
	put_le64(body, op->key.region);
	put_le64(body + WORD_SIZE, op->extents->address);
	if (is_put) {
		copy_bytes(body + PUT_START, op->buffer.pieces->base, length);
	} else {
		put_le64(body + PUT_START, length);
		op->stream.out = (struct span_left){ length, length };
		op->stream.in = (struct span_left){ 0, length };
		peer->ranges_out++;
	}
	peer->pipe->ops->commit(peer->pipe, &packet);
	return true;
}

/* Returns false if the pipe is full. */
static bool take_turn(struct peer *peer, struct op *op, uint64_t *pumped)
{
	struct span_left *out = &op->stream.out;
	const uint64_t start = out->at;

	do {
		const uint32_t sent =
			op->kind == OP_SEND ? send_data(peer, op) : send_put(peer, op);

		if (sent == 0)
			return false;
		out->at += sent;
		*pumped += sent + CACHE_LINE;
	} while (out->at < out->end && out->at - start < TURN_BYTES);
	list_unmark(&peer->streaming, &op->stream.turn);
	if (out->at < out->end)
		list_mark(&peer->streaming, &op->stream.turn);
	return true;
}

static bool get_may_ask(const struct op *get)
{
	const struct stream *stream = &get->stream;

	return stream->out.at < stream->out.end && stream->out.at - stream->in.at < GET_WINDOW;
}

/* A request that finds the pipe full waits in the backlog; ranges_out bounds those. */
static void ask_for_ranges(struct peer *peer, struct op *get)
{
	uint8_t request[CONTROL_BODY_MAX];
	uint32_t size = GET_START;

	put_le64(request, get->key.region);
	for (; get_may_ask(get) && size + GET_RANGE <= sizeof(request) &&
	       peer->ranges_out < GET_RANGES_OUT_MAX;
	     size += GET_RANGE) {
		const struct extent range = next_range(get);
		const uint64_t length = min_u64(range.length, RANGE_MAX);

		put_le64(request + size, range.address);
		put_le64(request + size + WORD_SIZE, length);
		get->stream.out.at += length;
		peer->ranges_out++;
	}
	list_unmark(&peer->requesting, &get->stream.turn);
	if (get_may_ask(get))
		list_mark(&peer->requesting, &get->stream.turn);

	uint8_t *body = output_begin_reply(peer, size);

	if (!body)
		return;
	copy_bytes(body, request, size);
	output_end(peer, &(struct packet){ (uint64_t)op_id(get), size, PACKET_GET, 0 });
}

void pieces_pump(struct peer *peer)
{
	uint64_t pumped = 0;
	struct op *op;

	while ((op = list_first(&peer->requesting, struct op, stream.turn.node)) &&
	       peer->ranges_out < GET_RANGES_OUT_MAX)
		ask_for_ranges(peer, op);
	while ((op = list_first(&peer->streaming, struct op, stream.turn.node))) {
		if (pumped >= PUMPED_PER_TURN) {
			peer_schedule(peer);
			return;
		}
		if (!take_turn(peer, op, &pumped))
			return;
	}
}

static bool expects_data(const struct op *op, uint32_t length)
{
	const struct stream *stream = &op->stream;

	if (op->kind == OP_GET)
		return !op->has_transfer && length <= stream->out.at - stream->in.at;
	return op->kind == OP_RECEIVE && length <= stream->in.end - stream->in.at;
}

uint8_t *pipe_place(struct peer *peer, const struct packet *packet)
{
	const char *fault = NULL;
	const struct op *op = peer->is_deaf ? NULL : op_find_for_peer(peer, packet->tag, &fault);

	return op && expects_data(op, packet->length)
		       ? buffer_span(&op->buffer, op->stream.in.at, packet->length)
		       : NULL;
}

static void advance_get(struct op *get, const struct packet *packet)
{
	if (packet->flags & PACKET_REFUSED) {
		op_finish(get, -EACCES);
	} else if (get->stream.in.at == get->stream.in.end) {
		rma_succeed(get);
	} else if (packet->flags & PACKET_LAST && get_may_ask(get)) {
		list_mark(&get->peer->requesting, &get->stream.turn);
		peer_schedule(get->peer);
	}
}

const char *pieces_take_data(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	const char *fault = NULL;
	struct op *op = op_find_for_peer(peer, packet->tag, &fault);

	if (packet->flags & PACKET_LAST) {
		if (peer->ranges_out-- == 0)
			return "it answers a get that was never asked";
		if (!list_empty(&peer->requesting))
			peer_schedule(peer);
	}
	if (!op)
		return fault;
	if (!expects_data(op, packet->length))
		return "it sent data that was not asked for";
	if (body)
		buffer_scatter(&op->buffer, op->stream.in.at, body, packet->length);
	op->stream.in.at += packet->length;
	if (op->kind == OP_GET)
		advance_get(op, packet);
	else if (op->stream.in.at == op->stream.in.end)
		rendezvous_part_has_come(op);
	return NULL;
}
