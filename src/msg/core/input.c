/* Checking the packets that arrive, and sending each where it belongs. */
#include "msg/core/atomic.h"
#include "msg/core/direct.h"
#include "msg/core/grant.h"
#include "msg/core/pieces.h"
#include "msg/core/receive.h"
#include "msg/core/rendezvous.h"
#include "msg/core/responder.h"
#include "msg/core/rma.h"
#include "msg/transport/upcalls.h"

#include <stdatomic.h>

/* The peer may be changing `body`, so what decides anything is read from the copy alone. */
static void copy_once(uint8_t *copy, const uint8_t *body, size_t length)
{
	copy_bytes(copy, body, length);
	atomic_signal_fence(memory_order_seq_cst);
}

/* A report counts the message as matched, held or withheld, so it comes afterwards. */
static void report_if_due(struct peer *peer)
{
	if (unlikely(credit_report_is_due(&peer->credit)))
		credit_report_at_leisure(peer);
}

/* These return NULL, or what the peer did wrong. */
static const char *take_eager(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	const uint32_t prefix = eager_prefix(packet->flags);
	struct arrival arrival = { .tag = packet->tag,
				   .length = packet->length - prefix,
				   .bytes = body + prefix,
				   .wants_answer = packet->flags & PACKET_SYNC,
				   .has_imm = packet->flags & PACKET_IMM };

	if (arrival.length > peer->small_max)
		return "a small message is over the agreed size";
	if (arrival.wants_answer)
		arrival.request.send_id = get_le64(body);
	if (arrival.has_imm)
		arrival.request.imm = get_le64(body + prefix - WORD_SIZE);
	amount_add(&peer->credit.received, arrival.length);
	receive_arrival(peer, &arrival);
	report_if_due(peer);
	return NULL;
}

static const char *take_request(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	struct arrival arrival = { .tag = packet->tag,
				   .wants_answer = true,
				   .is_readable = packet->flags & PACKET_READABLE,
				   .has_imm = packet->flags & PACKET_IMM };
	const char *fault = large_request_decode(body, &arrival.request);

	if (fault)
		return fault;
	arrival.length = arrival.request.source.length;
	amount_add(&peer->credit.received, 0);
	receive_arrival(peer, &arrival);
	report_if_due(peer);
	return NULL;
}

NOINLINE static const char *take_control(struct peer *peer, const struct packet *packet,
					 const uint8_t *shared_body)
{
	uint8_t body[CONTROL_BODY_MAX];

	copy_once(body, shared_body, packet->length);
	switch (packet->type) {
	case PACKET_REQUEST:
		return take_request(peer, packet, body);
	case PACKET_ACCEPT:
	case PACKET_WRITTEN:
	case PACKET_FINISHED:
	case PACKET_CANCEL:
		return rendezvous_take_packet(peer, packet, body);
	case PACKET_GET:
		return responder_take_get(peer, packet, body);
	case PACKET_ATOMIC:
		return responder_take_atomic(peer, packet, body);
	case PACKET_DONE:
		return rma_take_done(peer, packet, body);
	case PACKET_ASK_ACCESS:
		grant_answer(peer, packet->tag);
		return NULL;
	case PACKET_ACCESS:
	case PACKET_REVOKED:
		return direct_take_packet(peer, packet, body);
	default:
		return credit_take_packet(peer, packet, body);
	}
}

static const char *take_checked(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	uint8_t start[PUT_START];

	switch (packet->type) {
	case PACKET_EAGER:
		return take_eager(peer, packet, body);
	case PACKET_DATA:
		return pieces_take_data(peer, packet, body);
	case PACKET_PUT:
		copy_once(start, body, sizeof(start));
		responder_take_put(peer, packet, start, body + PUT_START);
		return NULL;
	default:
		return take_control(peer, packet, body);
	}
}

NOINLINE static void take_other(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	if (unlikely(peer->is_deaf))
		return;

	const char *fault = packet_check(packet);

	if (likely(!fault))
		fault = take_checked(peer, packet, body);
	if (unlikely(fault))
		pipe_violated(peer, fault);
}

static ALWAYS_INLINE void take_usual(struct peer *peer, uint64_t tag, const uint64_t *imm,
				     const uint8_t *bytes, uint32_t length)
{
	amount_add(&peer->credit.received, length);
	receive_eager(peer, tag, imm, bytes, length);
	report_if_due(peer);
}

HOT_PATH NOINLINE static void take_with_imm(struct peer *peer, uint64_t tag, const uint8_t *body,
					    uint32_t length)
{
	take_usual(peer, tag, &(uint64_t){ get_le64(body) }, body + WORD_SIZE, length - WORD_SIZE);
}

void pipe_received(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	const bool is_message = packet->type == PACKET_EAGER && !peer->is_deaf;

	if (likely(is_message && packet->flags == 0 && packet->length <= peer->small_max)) {
		take_usual(peer, packet->tag, NULL, body, packet->length);
	} else if (is_message && packet->flags == PACKET_IMM && packet->length >= WORD_SIZE &&
		   packet->length - WORD_SIZE <= peer->small_max) {
		take_with_imm(peer, packet->tag, body, packet->length);
	} else {
		const struct packet copy = *packet; /* so that the usual case stays in registers */

		take_other(peer, &copy, body);
	}
}
