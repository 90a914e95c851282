/* The reliable requester: what responses mean, and what silence does. */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"

#include <errno.h>
#include <stdlib.h>

/* The peer is a process that may be waiting for a core, so only a long silence means a loss. */
#define LEAST_SILENCE_FOR_LOSS (20 * MILLISECOND)
#define LEAST_TIMEOUT (INT64_C(4096) << 14)
#define LONGEST_PROBE_GAP SECOND

enum { MOST_DOUBLINGS = 16, PROBES_PER_TIMEOUT = 8, LEAST_ALLOWANCE = 2, ALLOWANCE_PER_PACKET = 8 };

static void expire(struct timer *timer);

/* A later deadline moves the timer only when it fires, which is cheaper than at each packet. */
static void arm(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;
	const int64_t due = min_i64(sending->probe_at, sending->timeout_at);

	if (!sending->timer.running || due < sending->timer.due)
		timer_start(&connection->core->timers, &sending->timer, due, expire);
}

static int64_t timeout_of(const struct roce_connection *connection)
{
	return max_i64(requester_timeout(connection->sq), LEAST_TIMEOUT);
}

static void restart_timeout(struct roce_connection *connection)
{
	const int64_t timeout = timeout_of(connection);

	connection->sending.timeout_at = timeout == NEVER ? NEVER : connection->core->now + timeout;
}

/* The gap doubles, but not so far that a few losses in a row would use up the QP's retries. */
static int64_t probe_gap(const struct roce_connection *connection)
{
	const int64_t patience = path_patience(connection->path);
	const int64_t longest = max_i64(patience, timeout_of(connection) / PROBES_PER_TIMEOUT);

	return min_i64(patience << connection->sending.probes, min_i64(longest, LONGEST_PROBE_GAP));
}

void recover_watch(struct roce_connection *connection, bool idle)
{
	struct sending *sending = &connection->sending;
	const int64_t now = connection->core->now;

	if (idle) {
		sending->silent_since = now;
		sending->probes = 0;
	}
	if (idle || sending->timeout_at == 0)
		restart_timeout(connection);
	sending->probe_at = now + probe_gap(connection);
	arm(connection);
}

static uint32_t allowance_for(uint32_t progress)
{
	return ALLOWANCE_PER_PACKET * min_u32(progress, FULL_ALLOWANCE);
}

/*
 * What was sent beyond the gap is still on its way, and may draw more NAKs. If each of them sent a
 * whole window again, reordering would start a storm. So resending is paid for by progress.
 */
static void go_back(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;
	const uint32_t progress = sending->oldest - sending->last_gap;

	sending->allowance = sending->groping ? 1 : LEAST_ALLOWANCE + allowance_for(progress);
	sending->last_gap = sending->oldest;
	send_go_back(connection);
	send_when_possible(connection);
}

static void expire(struct timer *timer)
{
	struct roce_connection *connection =
		container_of(timer, struct roce_connection, sending.timer);
	struct sending *sending = &connection->sending;
	const int64_t now = connection->core->now, silence = now - sending->silent_since;

	if (sending->next == sending->oldest) /* sending starts it again */
		return;
	if (now < min_i64(sending->probe_at, sending->timeout_at)) {
		arm(connection);
		return;
	}
	/* Packets cannot be cut anew, and this host now refuses to send them: no retry can pass. */
	if (path_refuses(connection->path, send_oldest_size(connection), now)) {
		connection->path->bounce = EMSGSIZE;
		requester_fail(connection->sq, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	if (now >= sending->timeout_at) {
		if (!requester_timed_out(connection->sq))
			return;
		restart_timeout(connection);
	}
	if (sending->probes < MOST_DOUBLINGS)
		sending->probes++;
	sending->rewound = false;
	sending->timed_twice = true;
	reorder_note_probe(&connection->responses);
	if (sending->probes == 1 || silence < LEAST_SILENCE_FOR_LOSS) {
		send_probe(connection);
		recover_watch(connection, false);
		return;
	}
	if (!sending->groping)
		path_note_loss(connection->path, now);
	sending->groping = true;
	go_back(connection);
}

static void note_life(struct roce_connection *connection)
{
	connection->sending.groping = connection->sending.misunderstood = false;
	connection->sending.answered = true;
	connection->path->heard = true;
	connection->path->bounce = 0;
	requester_heard(connection->sq);
}

/* The packets before `end` are done with; they belong to the WQE at sq->done. */
static void retire(struct roce_connection *connection, const struct wqe *wqe, uint32_t end)
{
	struct sending *sending = &connection->sending;

	if (sending->timed_since && serial_before(sending->timed_psn, end)) {
		path_note_round_trip(connection->path, connection->core->now - sending->timed_since,
				     sending->timed_twice);
		sending->timed_since = 0;
	}
	sending->allowance =
		min_u32(sending->allowance + allowance_for(end - sending->oldest), FULL_ALLOWANCE);
	path_note_delivered(connection->path, (end - sending->oldest) * connection->mtu);
	send_set_span(connection, end, serial_before(sending->next, end) ? end : sending->next);
	sending->rewound = false;
	if (end == wqe->psn + packets_for(wqe->length, connection->mtu))
		send_complete(connection);
}

/* The responder has carried out all before `end`. Returns false if a response is missing. */
static bool retire_before(struct roce_connection *connection, uint32_t end)
{
	struct sending *sending = &connection->sending;
	const struct send_queue *sq = connection->sq;

	while (sending->oldest != end) {
		const struct wqe *wqe = sq_wqe(sq, sq->done);
		const uint32_t wqe_end = wqe->psn + packets_for(wqe->length, connection->mtu);

		if (opcode_fetches(wqe->opcode))
			return false;
		retire(connection, wqe, serial_before(end, wqe_end) ? end : wqe_end);
	}
	return true;
}

/* Asks again for a response that is missing, since the later one `ahead` has come. */
static void ask_again(struct roce_connection *connection, uint32_t ahead, int64_t since)
{
	struct sending *sending = &connection->sending;

	if (sending->rewound)
		return;
	reorder_note_gap(&connection->responses, sending->oldest, ahead, since);
	path_note_loss(connection->path, connection->core->now);
	go_back(connection);
	sending->rewound = true;
}

void recover_overdue(struct reorder *responses, uint32_t psn, int64_t since)
{
	ask_again(container_of(responses, struct roce_connection, responses), psn, since);
}

static enum ack_code ack_of(uint8_t syndrome)
{
	if ((syndrome & SYNDROME_KIND_MASK) == SYNDROME_RNR)
		return NAK_NO_RECEIVE + (syndrome & NAK_RNR_TIMER_MASK);
	switch (syndrome) {
	case SYNDROME_INVALID:
		return NAK_INVALID;
	case SYNDROME_NO_ACCESS:
		return NAK_NO_ACCESS;
	case SYNDROME_FAULT:
		return NAK_RESPONDER_FAULT;
	default:
		return ACK_NONE;
	}
}

static void take_refusal(struct roce_connection *connection, uint32_t psn, uint8_t syndrome)
{
	const enum ack_code ack = ack_of(syndrome);

	if (ack == ACK_NONE && syndrome != SYNDROME_SEQUENCE) {
		connection->core->counters.dropped_malformed++;
	} else if (!retire_before(connection, psn)) {
		connection->core->counters.dropped_out_of_sequence++;
		ask_again(connection, psn, connection->core->now);
	} else if (syndrome == SYNDROME_SEQUENCE) {
		connection->sending.probes = 0;
		path_note_loss(connection->path, connection->core->now);
		go_back(connection);
	} else {
		/* The responder drops all that follows a refusal, so the next try is one packet. */
		connection->sending.allowance = 1;
		note_life(connection);
		requester_refused(connection->sq, ack);
	}
}

static void take_fetched(struct roce_connection *connection, const struct packet *packet,
			 uint32_t psn)
{
	struct sending *sending = &connection->sending;
	struct send_queue *sq = connection->sq;
	const struct wqe *wqe = sq_wqe(sq, sq->done);
	const uint32_t offset = (psn - wqe->psn) * connection->mtu;
	const uint32_t length = min_u32(wqe->length - offset, connection->mtu);
	const bool is_result = packet->operation == OP_ATOMIC_ACKNOWLEDGE;

	reorder_note_in_order(&connection->responses);
	if (operation_is_answered_as_empty_read(operation_for(wqe->opcode, true, true)) &&
	    !is_result) {
		retire(connection, wqe, psn + 1);
	} else if (is_result ? !opcode_is_atomic(wqe->opcode)
			     : wqe->opcode != IBV_WR_RDMA_READ || packet->length != length) {
		connection->core->counters.dropped_malformed++;
	} else if (length > 0 &&
		   !sge_scatter(wqe_sges(sq, wqe), offset,
				is_result ? (const void *)packet->operands : packet->payload,
				length)) {
		requester_fail(sq, IBV_WC_LOC_PROT_ERR);
	} else {
		connection->core->counters.bytes_udp += length;
		if (serial_before(psn, sending->next) &&
		    psn + 1 == send_request_end(connection, wqe, psn))
			sending->fetches--;
		retire(connection, wqe, psn + 1);
	}
}

/* Returns false if the packet has come before a response that it must follow. */
static bool take_in_order(struct roce_connection *connection, const struct packet *packet,
			  uint32_t psn)
{
	struct sending *sending = &connection->sending;

	if (sending->halted || psn - sending->oldest >= sending->newest - sending->oldest) {
		connection->core->counters.duplicates++;
		sending->misunderstood = !sending->answered;
		if (packet->operation != OP_ACKNOWLEDGE)
			reorder_note_duplicate(&connection->responses, psn);
	} else if (packet->operation != OP_ACKNOWLEDGE) {
		if (!retire_before(connection, psn))
			return false;
		take_fetched(connection, packet, psn);
	} else if (packet->syndrome & SYNDROME_KIND_MASK) {
		take_refusal(connection, psn, packet->syndrome);
	} else {
		return retire_before(connection, psn + 1);
	}
	return true;
}

static void take_held(struct roce_connection *connection)
{
	while (connection->responses.count > 0) {
		struct held_packet *held = reorder_take_first(&connection->responses);

		if (!take_in_order(connection, &held->packet, held->packet.psn)) {
			reorder_put_back(&connection->responses, held);
			return;
		}
		free(held);
	}
}

void recover_take_response(struct roce_connection *connection, const struct packet *packet)
{
	struct sending *sending = &connection->sending;
	const uint32_t oldest = sending->oldest, psn = psn_widen(packet->psn, oldest);

	if (take_in_order(connection, packet, psn)) {
		take_held(connection);
	} else if (!reorder_hold(&connection->responses, packet, psn)) {
		connection->core->counters.dropped_out_of_sequence++;
		ask_again(connection, psn, connection->core->now);
	}
	if (sending->oldest == oldest || sending->halted)
		return;
	note_life(connection);
	if (sending->oldest != sending->newest)
		recover_watch(connection, true);
	send_when_possible(connection);
	list_mark(&connection->core->stirred, &connection->path->stirred);
}
