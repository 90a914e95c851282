/* The reliable requester: what goes out next, as far as the window allows. */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"

enum { TURN_PACKETS = 120, ACKS_PER_WINDOW = 4 };

enum outcome { SENT, IDLE, NO_ROOM };

void send_set_span(struct roce_connection *connection, uint32_t oldest, uint32_t next)
{
	struct sending *sending = &connection->sending;

	connection->path->in_flight +=
		((next - oldest) - (sending->next - sending->oldest)) * connection->mtu;
	sending->oldest = oldest;
	sending->next = next;
}

void send_go_back(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;
	struct path *path = connection->path;

	send_set_span(connection, sending->oldest, sending->oldest);
	sending->cursor = connection->sq->done;
	sending->fetches = 0;
	if (!sending->groping) /* the silence may be a long round trip, which is worth learning */
		sending->timed_since = 0;
	list_mark(&connection->core->stirred, &path->stirred); /* others may use the room */
}

/* Tells the device how far work has ever been started. */
static void show_progress(const struct roce_connection *connection, bool amid_wqe)
{
	struct send_queue *sq = connection->sq;

	if (serial_before(connection->sending.cursor, sq->next))
		return;
	sq->next = connection->sending.cursor;
	sq->offset = amid_wqe;
}

void send_complete(struct roce_connection *connection)
{
	struct send_queue *sq = connection->sq;

	if (connection->sending.cursor == sq->done) {
		connection->sending.cursor++;
		show_progress(connection, false);
	}
	requester_complete(sq);
}

/*
 * A responder may send a whole response at once, so a long read is asked for in parts. They are
 * fixed: a responder repeats only what lies within one earlier request.
 */
uint32_t send_request_end(const struct roce_connection *connection, const struct wqe *wqe,
			  uint32_t psn)
{
	const uint32_t packets = packets_for(wqe->length, connection->mtu);
	const uint32_t part = read_part_packets(connection->mtu);

	if (wqe->opcode != IBV_WR_RDMA_READ)
		return wqe->psn + packets;
	return wqe->psn + min_u32(round_up_u32(psn - wqe->psn + 1, part), packets);
}

static bool emit(struct roce_connection *connection, const struct wqe *wqe, uint32_t psn,
		 bool wants_ack)
{
	struct roce_core *core = connection->core;
	struct packet packet = connection_packet(connection, 0, psn);
	const uint32_t index = psn - wqe->psn, mtu = connection->mtu;

	packet.wants_ack = wants_ack;
	if (wqe->opcode == IBV_WR_RDMA_READ)
		packet.total = min_u32(wqe->length - index * mtu,
				       (send_request_end(connection, wqe, psn) - psn) * mtu);
	if (!segment_add(core, connection->sq, wqe, &packet, index, mtu))
		return false;
	core_commit(core, &connection->ip);
	if (serial_before(psn, connection->sending.newest)) {
		core->counters.retransmits++;
		connection->retransmits++;
	}
	return true;
}

uint32_t send_oldest_size(const struct roce_connection *connection)
{
	const struct wqe *wqe = sq_wqe(connection->sq, connection->sq->done);
	const uint32_t offset = (connection->sending.oldest - wqe->psn) * connection->mtu;
	const uint32_t left = wqe->length - offset;
	struct packet packet = connection_packet(
		connection, operation_for(wqe->opcode, offset == 0, left <= connection->mtu), 0);

	packet.length = opcode_fetches(wqe->opcode) ? 0 : min_u32(left, connection->mtu);
	return packet_size(&packet);
}

void send_probe(struct roce_connection *connection)
{
	const struct sending *sending = &connection->sending;
	const struct wqe *wqe = sq_wqe(connection->sq, sending->cursor);

	if (sending->cursor == sending->numbered || wqe->psn == sending->next)
		wqe = sq_wqe(connection->sq, sending->cursor - 1);
	emit(connection, wqe, sending->next - 1, true);
}

/* Completions are in order, so the error waits for the work before it. */
static enum outcome fail_in_turn(const struct roce_connection *connection)
{
	if (connection->sending.cursor == connection->sq->done)
		requester_fail(connection->sq, IBV_WC_LOC_PROT_ERR);
	return IDLE;
}

static bool must_wait(const struct roce_connection *connection, const struct wqe *wqe)
{
	const struct sending *sending = &connection->sending;
	const bool follows_wqe = sending->cursor != connection->sq->done;

	if (sending->next - sending->oldest >= sending->allowance)
		return true;
	if (wqe_is_local(wqe))
		return follows_wqe;
	if (opcode_fetches(wqe->opcode) &&
	    sending->fetches >= max_u32(connection->sq->read_depth, 1))
		return true;
	if (sending->cursor != sending->numbered)
		return false;
	/* Different processes serve an XRC target, and one must not run ahead of another. */
	return (wqe->flags & IBV_SEND_FENCE && sending->fetches > 0) ||
	       (connection->service == SERVICE_XRC && follows_wqe &&
		wqe->target / QPN_BLOCK_MIN != sending->srq_block);
}

static void note_sent(struct roce_connection *connection, const struct wqe *wqe, uint32_t packets,
		      bool is_answered)
{
	struct sending *sending = &connection->sending;
	const uint32_t next = sending->next + packets;
	const bool ends_wqe = next == wqe->psn + packets_for(wqe->length, connection->mtu);

	if (is_answered && !sending->timed_since) {
		sending->timed_psn = next - 1;
		sending->timed_since = connection->core->now;
		sending->timed_twice = false;
	}
	send_set_span(connection, sending->oldest, next);
	if (serial_before(sending->newest, next))
		sending->newest = next;
	sending->fetches += opcode_fetches(wqe->opcode);
	sending->cursor += ends_wqe;
	show_progress(connection, !ends_wqe);
}

static enum outcome step(struct roce_connection *connection, bool ends_turn)
{
	struct sending *sending = &connection->sending;
	struct send_queue *sq = connection->sq;
	struct wqe *wqe = sq_wqe(sq, sending->cursor);

	if (sending->halted || !serial_before(sending->cursor, sq->limit) ||
	    must_wait(connection, wqe))
		return IDLE;
	if (wqe_is_local(wqe)) {
		sending->numbered = ++sending->cursor;
		show_progress(connection, false);
		requester_execute(sq);
		return SENT;
	}
	if (sending->cursor == sending->numbered) {
		if (!wqe_may_start(sq, wqe, connection->mtu))
			return fail_in_turn(connection);
		wqe->psn = sending->next;
		sending->srq_block = wqe->target / QPN_BLOCK_MIN;
		sending->numbered++;
	}

	const uint32_t psn = sending->next, end = send_request_end(connection, wqe, psn);
	const uint32_t packets = wqe->opcode == IBV_WR_RDMA_READ ? end - psn : 1;
	const struct path *path = connection->path;

	if (!path_has_room(path, packets * connection->mtu))
		return NO_ROOM;

	const bool wants_ack = psn + packets == end || ends_turn ||
			       psn + packets - sending->oldest >= sending->allowance ||
			       psn % (path->window / connection->mtu / ACKS_PER_WINDOW + 1) == 0 ||
			       path->in_flight + 2 * connection->mtu > path->window;

	if (!emit(connection, wqe, psn, wants_ack))
		return fail_in_turn(connection);
	note_sent(connection, wqe, packets, wants_ack);
	return SENT;
}

/* Returns whether the path has room for others. */
static bool take_turn(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;
	struct list *ready = &connection->path->ready;
	const uint32_t start = sending->next;
	const bool idle = sending->oldest == sending->newest;
	enum outcome outcome = SENT;

	for (uint32_t left = TURN_PACKETS; left > 0 && outcome == SENT; left--)
		outcome = step(connection, left == 1);
	if (outcome == NO_ROOM && sending->next == start)
		return false; /* it stays first */
	list_unmark(ready, &sending->ready);
	if (outcome != IDLE)
		list_mark(ready, &sending->ready);
	if (sending->next != start && !sending->halted) {
		recover_watch(connection, idle);
		if (connection->owing.listed)
			respond_acknowledge(connection);
		connection->answers = true;
	}
	return outcome != NO_ROOM;
}

void send_on_path(struct path *path)
{
	if (!path_has_room_for_burst(path))
		return;
	while (!list_empty(&path->ready) &&
	       take_turn(list_first(&path->ready, struct roce_connection, sending.ready.node)))
		continue;
}

void send_when_possible(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;

	if (!sending->halted && serial_before(sending->cursor, connection->sq->limit))
		list_mark(&connection->path->ready, &sending->ready);
}

void send_resume(struct roce_connection *connection)
{
	struct sending *sending = &connection->sending;
	const struct send_queue *sq = connection->sq;

	if (!sending->started) {
		sending->oldest = sending->next = sending->newest = sending->last_gap = sq->psn;
		sending->allowance = FULL_ALLOWANCE;
		sending->cursor = sending->numbered = sq->done;
	}
	if (sending->halted) {
		sending->silent_since = connection->core->now;
		sending->timeout_at = 0;
	}
	sending->started = true;
	sending->halted = false;
}
