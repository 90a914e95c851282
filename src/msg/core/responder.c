#include "msg/core/responder.h"

#include "msg/core/atomic.h"
#include "msg/core/guard.h"
#include "msg/core/output.h"
#include "msg/core/pieces.h"
#include "util/error.h"

#include <stdlib.h>

/* A pipe that needs no flush takes so short an answer without waiting for the end of the turn. */
enum { ANSWERED_AT_ONCE = 256 };

/* What is left of one range of a get. */
struct range {
	uint64_t op, region, offset, length;
};

/* A ring of the ranges that the peer waits for, oldest first. */
struct responder {
	uint32_t first, count;
	struct range ranges[GET_RANGES_OUT_MAX];
};

void responder_take_put(struct peer *peer, const struct packet *packet, const uint8_t *start,
			const uint8_t *bytes)
{
	const uint64_t offset = get_le64(start + WORD_SIZE), length = packet->length - PUT_START;
	struct adv_mem *region = region_allowing(&peer->core->regions, get_le64(start),
						 ADV_REMOTE_WRITE, offset, length);

	if (unlikely(!region || !guard_write(region, offset, bytes, length)))
		output_reply(peer, PACKET_DONE, PACKET_REFUSED, packet->tag);
	else if (packet->flags & PACKET_LAST)
		output_reply(peer, PACKET_DONE, 0, packet->tag);
}

const char *responder_take_atomic(struct peer *peer, const struct packet *packet,
				  const uint8_t *body)
{
	uint8_t operand[ADV_ATOMIC_MAX_BYTES], expect[ADV_ATOMIC_MAX_BYTES],
		old[ADV_ATOMIC_MAX_BYTES];
	struct atomic_request request;
	const char *fault = atomic_request_decode(body, packet->length, &request);

	if (fault)
		return fault;

	const uint32_t bytes = atomic_bytes(&request);
	struct adv_mem *region = region_allowing(&peer->core->regions, request.region,
						 ADV_REMOTE_ATOMIC, request.offset, bytes);

	if (!region || (uintptr_t)(region->base + request.offset) % atomic_width(&request) ||
	    !guard_is_writable(region, request.offset, bytes)) {
		output_reply(peer, PACKET_DONE, PACKET_REFUSED, packet->tag);
		return NULL;
	}

	uint8_t *answer = output_begin_reply(peer, bytes);

	if (!answer)
		return NULL;
	if (atomic_arrays(&request) > 0)
		atomic_copy_for_wire(operand, body + ATOMIC_START, &request);
	if (atomic_arrays(&request) > 1)
		atomic_copy_for_wire(expect, body + ATOMIC_START + bytes, &request);
	atomic_apply(&request, region->base + request.offset, operand, expect, old);
	atomic_copy_for_wire(answer, old, &request);
	output_end_reply(peer, &(struct packet){ packet->tag, bytes, PACKET_DONE, 0 });
	return NULL;
}

COLD static struct responder *make_responder(struct peer *peer)
{
	peer->responder = malloc(sizeof(*peer->responder));
	if (peer->responder)
		peer->responder->first = peer->responder->count = 0;
	else
		peer_fail(peer, fail(ENOMEM, "no memory to serve the peer's gets"));
	return peer->responder;
}

/* Sends the range's next piece. Returns false if the pipe is full. */
static bool answer_next(struct peer *peer, struct range *range)
{
	struct packet packet = { range->op, piece_size(peer->pipe, range->length), PACKET_DATA, 0 };
	uint8_t *body = output_try(peer, packet.length);

	if (!body)
		return false;

	struct adv_mem *region = region_allowing(&peer->core->regions, range->region,
						 ADV_REMOTE_READ, range->offset, range->length);

	if (unlikely(!region || !guard_read(region, range->offset, body, packet.length))) {
		output_reply(peer, PACKET_DATA, PACKET_LAST | PACKET_REFUSED, range->op);
		range->length = 0;
		return true;
	}
	range->offset += packet.length;
	range->length -= packet.length;
	packet.flags = range->length == 0 ? PACKET_LAST : 0;
	output_end(peer, &packet);
	return true;
}

const char *responder_take_get(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	struct responder *responder = peer->responder ? peer->responder : make_responder(peer);

	for (uint32_t at = GET_START; responder && at < packet->length; at += GET_RANGE) {
		struct range range = { packet->tag, get_le64(body), get_le64(body + at),
				       get_le64(body + at + WORD_SIZE) };

		if (range.length == 0 || responder->count == GET_RANGES_OUT_MAX)
			return "a get asks for an empty range, or for too many";
		if (responder->count == 0 && range.length <= ANSWERED_AT_ONCE && peer->send &&
		    peer->state < PEER_ENDING && answer_next(peer, &range))
			continue;
		responder->ranges[(responder->first + responder->count++) % GET_RANGES_OUT_MAX] =
			range;
		peer_schedule(peer);
	}
	return NULL;
}

void responder_pump(struct peer *peer)
{
	struct responder *responder = peer->responder;

	for (uint64_t pumped = 0; responder->count > 0;) {
		struct range *range = &responder->ranges[responder->first];

		if (pumped >= PUMPED_PER_TURN) {
			peer_schedule(peer);
			return;
		}
		pumped += piece_size(peer->pipe, range->length) + CACHE_LINE;
		if (!answer_next(peer, range))
			return;
		if (range->length == 0) {
			responder->first = (responder->first + 1) % GET_RANGES_OUT_MAX;
			responder->count--;
		}
	}
	responder->first = 0; /* so that a light load touches one page */
}

void responder_free(struct peer *peer)
{
	free(peer->responder);
	peer->responder = NULL;
}
