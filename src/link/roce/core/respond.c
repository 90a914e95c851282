/* The responder: keeps requests in order, hands them to the device, and answers. */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"

#include <stdlib.h>

#define MESSAGE_MAX (UINT32_C(1) << 31)

struct packet respond_packet(const struct roce_connection *connection, enum operation operation,
			     uint32_t psn)
{
	struct packet packet = connection_packet(connection, operation, psn);

	packet.syndrome = SYNDROME_ACK;
	packet.msn = connection->sequence->messages;
	return packet;
}

static void send_response(struct roce_connection *connection, const struct packet *packet)
{
	batch_add(&connection->core->batch, packet);
	core_commit(connection->core, &connection->ip);
}

void respond_settle(struct roce_connection *connection)
{
	list_unmark(&connection->core->owing, &connection->owing);
	connection->unacknowledged = 0;
}

void respond_acknowledge(struct roce_connection *connection)
{
	const struct packet packet = respond_packet(
		connection, OP_ACKNOWLEDGE, load_acquire(&connection->sequence->expected) - 1);

	respond_settle(connection);
	send_response(connection, &packet);
}

static void owe(struct roce_connection *connection)
{
	connection->owed_at = connection->core->now;
	if (read_is_answering(connection)) /* its packets acknowledge what came before */
		return;
	if (connection->sq)
		list_mark(&connection->core->owing, &connection->owing);
	else
		respond_acknowledge(connection);
}

void respond_refuse(struct roce_connection *connection, uint32_t psn, uint8_t syndrome)
{
	struct packet packet = respond_packet(connection, OP_ACKNOWLEDGE, psn);

	packet.syndrome = syndrome;
	store_relaxed(&connection->sequence->refused, true);
	respond_settle(connection);
	send_response(connection, &packet);
}

static void pass_on_ack(struct roce_connection *connection, uint32_t psn, enum ack_code ack)
{
	store_relaxed(&connection->sequence->last_ahead, psn);
	if (ack != ACK_NONE)
		respond_refuse(connection, psn, syndrome_for(ack));
}

struct qp *respond_find_qp(const struct roce_connection *connection, const struct packet *packet,
			   enum ack_code *ack)
{
	const struct destination to = { .transport = connection->sq ? connection->sq->transport
								    : IBV_QPT_XRC_SEND,
					.qpn = packet->qpn,
					.srq_number = packet->srq_number,
					.is_remote = true };

	return responder_find(connection->core->shard, to, ack);
}

static void remember(struct sequence *sequence, struct fetch_record record)
{
	sequence->fetches[sequence->fetch_count++ % FETCHES_REMEMBERED] = record;
}

static bool recall(const struct sequence *sequence, uint32_t psn, uint32_t packets,
		   struct fetch_record *record)
{
	for (size_t i = 0; i < FETCHES_REMEMBERED; i++) {
		*record = sequence->fetches[i];
		if (range_fits(psn - record->psn, packets, record->packets))
			return true;
	}
	return false;
}

static void send_result(struct roce_connection *connection, const struct packet *packet,
			uint32_t psn, uint64_t result)
{
	struct packet answer = respond_packet(connection,
					      operation_is_answered_as_empty_read(packet->operation)
						      ? OP_READ_RESPONSE_ONLY
						      : OP_ATOMIC_ACKNOWLEDGE,
					      psn);

	answer.operands[0] = result;
	send_response(connection, &answer);
}

static enum ack_code serve_atomic(struct roce_connection *connection, struct qp *qp,
				  const struct packet *packet, uint32_t psn)
{
	const struct request request = { .opcode = operation_opcode(packet->operation),
					 .length = ATOMIC_SIZE,
					 .total = ATOMIC_SIZE,
					 .rkey = packet->key,
					 .address = packet->address };
	uint64_t operands[2] = { packet->operands[0], packet->operands[1] };

	if (request.opcode == IBV_WR_ATOMIC_WRITE) {
		if (packet->length != ATOMIC_SIZE || packet->total != ATOMIC_SIZE)
			return responder_reject(qp);
		memcpy(operands, packet->payload, ATOMIC_SIZE);
	}

	enum ack_code ack = responder_place(qp, &request, operands);

	if (ack != ACK_OK)
		return ack;
	responder_commit(qp, &request);
	if (request.opcode != IBV_WR_ATOMIC_WRITE)
		remember(connection->sequence, (struct fetch_record){ psn, 1, true, operands[0] });
	send_result(connection, packet, psn, operands[0]);
	return ACK_OK;
}

static enum ack_code serve_flush(struct roce_connection *connection, struct qp *qp,
				 const struct packet *packet, uint32_t psn)
{
	const struct request request = { .opcode = OPCODE_FLUSH,
					 .immediate = packet->immediate,
					 .rkey = packet->key,
					 .flush_length = packet->total,
					 .address = packet->address };
	const enum ack_code ack = responder_place(qp, &request, NULL);

	if (ack == ACK_OK) {
		responder_commit(qp, &request);
		send_result(connection, packet, psn, 0);
	}
	return ack;
}

/* Whether a packet of a send or a write fits the message so far, and the path MTU. */
static bool describe_fragment(const struct roce_connection *connection, const struct packet *packet,
			      struct request *request)
{
	const struct sequence *sequence = connection->sequence;
	const bool first = operation_is_first(packet->operation);
	const bool last = operation_is_last(packet->operation);

	*request = (struct request){ .opcode = operation_opcode(packet->operation),
				     .solicited = packet->solicited,
				     .offset = sequence->offset,
				     .length = packet->length,
				     .total = first ? packet->total : sequence->total,
				     .immediate = packet->immediate,
				     .rkey = first ? packet->key : sequence->key,
				     .address = first ? packet->address : sequence->address };

	const bool is_write = opcode_is_write(request->opcode);
	const uint64_t end = (uint64_t)request->offset + request->length;

	if (!is_write) /* only its last packet tells a send's length */
		request->total = (uint32_t)end + !last;
	if (first ? request->offset != 0 : request->offset == 0 || is_write != sequence->is_write)
		return false;
	if (last)
		return request->length <= connection->mtu && end == request->total &&
		       end <= MESSAGE_MAX;
	return request->length == connection->mtu && end < request->total &&
	       request->total <= MESSAGE_MAX;
}

static enum ack_code serve_fragment(struct roce_connection *connection, struct qp *qp,
				    const struct packet *packet)
{
	struct sequence *sequence = connection->sequence;
	struct request request;

	if (!describe_fragment(connection, packet, &request)) {
		connection->core->counters.dropped_malformed++;
		return responder_reject(qp);
	}

	enum ack_code ack = responder_place(qp, &request, (void *)packet->payload);

	if (ack != ACK_OK)
		return ack;
	responder_commit(qp, &request);
	sequence->offset =
		operation_is_last(packet->operation) ? 0 : request.offset + request.length;
	sequence->is_write = opcode_is_write(request.opcode);
	sequence->total = request.total;
	sequence->key = request.rkey;
	sequence->address = request.address;
	return ACK_OK;
}

static bool is_fragment(const struct packet *packet)
{
	const uint8_t opcode = operation_opcode(packet->operation);

	return opcode_is_send(opcode) || opcode_is_write(opcode);
}

static enum ack_code serve_fetch(struct roce_connection *connection, struct qp *qp,
				 const struct packet *packet, uint32_t psn, uint32_t *packets)
{
	if (connection->sequence->offset != 0 || packet->total > MESSAGE_MAX)
		return responder_reject(qp);
	respond_settle(connection);
	if (packet->operation == OP_FLUSH)
		return serve_flush(connection, qp, packet, psn);
	if (packet->operation != OP_READ_REQUEST)
		return serve_atomic(connection, qp, packet, psn);
	*packets = packets_for(packet->total, connection->mtu);
	remember(connection->sequence, (struct fetch_record){ .psn = psn, .packets = *packets });
	return read_serve(connection, qp, packet, psn, false);
}

static void take_expected(struct roce_connection *connection, const struct packet *packet,
			  enum packet_status status, uint32_t psn)
{
	struct sequence *sequence = connection->sequence;
	const bool ends_message = operation_is_last(packet->operation);
	uint32_t packets = 1;
	enum ack_code ack;
	struct qp *qp = respond_find_qp(connection, packet, &ack);

	sequence->messages += ends_message;
	if (qp && status != PACKET_GOOD)
		ack = responder_reject(qp);
	else if (qp)
		ack = is_fragment(packet) ? serve_fragment(connection, qp, packet)
					  : serve_fetch(connection, qp, packet, psn, &packets);
	if (ack != ACK_OK) {
		sequence->messages -= ends_message;
		reorder_clear(&connection->requests); /* the requester will send them again */
		pass_on_ack(connection, psn, ack);
		return;
	}
	connection->core->carried = true;
	reorder_note_in_order(&connection->requests);
	store_relaxed(&sequence->refused, false);
	store_release(&sequence->expected, psn + packets);
	if (!is_fragment(packet))
		return;
	connection->unacknowledged++;
	if (packet->wants_ack || ends_message)
		owe(connection);
}

static void take_duplicate(struct roce_connection *connection, const struct packet *packet,
			   uint32_t psn)
{
	const bool is_read = packet->operation == OP_READ_REQUEST;
	struct fetch_record record;
	enum ack_code ack;
	struct qp *qp;

	connection->core->counters.duplicates++;
	connection->answers = false; /* the requester is waiting */
	reorder_note_duplicate(&connection->requests, psn);
	if (is_fragment(packet))
		owe(connection);
	else if (operation_is_answered_as_empty_read(packet->operation))
		send_result(connection, packet, psn, 0);
	else if (!recall(connection->sequence, psn,
			 is_read ? packets_for(packet->total, connection->mtu) : 1, &record) ||
		 record.is_atomic == is_read)
		return;
	else if (!is_read)
		send_result(connection, packet, psn, record.result);
	else if ((qp = respond_find_qp(connection, packet, &ack)))
		read_serve(connection, qp, packet, psn, true);
}

/* One NAK for a gap, and another whenever the requester has gone back without filling it. */
static void report_gap(struct roce_connection *connection, uint32_t ahead, int64_t since)
{
	struct sequence *sequence = connection->sequence;
	const uint32_t expected = load_acquire(&sequence->expected);

	if (!load_relaxed(&sequence->refused))
		reorder_note_gap(&connection->requests, expected, ahead, since);
	else if (load_relaxed(&sequence->last_ahead) == ahead)
		reorder_note_probe(&connection->requests);
	if (!load_relaxed(&sequence->refused) ||
	    !serial_before(load_relaxed(&sequence->last_ahead), ahead))
		respond_refuse(connection, expected, SYNDROME_SEQUENCE);
	store_relaxed(&sequence->last_ahead, ahead);
}

void respond_overdue(struct reorder *requests, uint32_t psn, int64_t since)
{
	struct roce_connection *connection =
		container_of(requests, struct roce_connection, requests);

	if (responder_open_sq(connection->core->shard, connection->sq->qpn))
		report_gap(connection, psn, since);
}

static void take_early(struct roce_connection *connection, const struct packet *packet,
		       uint32_t psn)
{
	if (reorder_hold(&connection->requests, packet, psn))
		return;
	connection->core->counters.dropped_out_of_sequence++;
	if (!read_is_answering(connection))
		report_gap(connection, psn, connection->core->now);
}

/* A gap costs the message that it is in. */
static void take_unreliable(struct roce_connection *connection, const struct packet *packet,
			    bool in_order)
{
	struct sequence *sequence = connection->sequence;
	const bool first = operation_is_first(packet->operation);
	enum ack_code ack;

	store_relaxed(&sequence->expected, packet->psn + 1);
	if (first || !in_order)
		sequence->offset = 0;
	if (!first && sequence->offset == 0) {
		connection->core->counters.dropped_out_of_sequence++;
		return;
	}

	struct qp *qp = respond_find_qp(connection, packet, &ack);

	if (qp && serve_fragment(connection, qp, packet) == ACK_OK)
		connection->core->carried = true;
	else
		sequence->offset = 0;
}

static bool must_wait(const struct roce_connection *connection, uint32_t psn)
{
	if (unlikely(read_is_answering(connection)))
		return !serial_before(psn, connection->answer.end);
	return serial_before(load_acquire(&connection->sequence->expected), psn);
}

void respond_to_held(struct roce_connection *connection)
{
	struct reorder *requests = &connection->requests;

	while (requests->count > 0) {
		struct held_packet *held = reorder_take_first(requests);
		const uint32_t psn = held->packet.psn;

		if (must_wait(connection, psn)) {
			reorder_put_back(requests, held);
			return;
		}
		if (psn == load_acquire(&connection->sequence->expected))
			take_expected(connection, &held->packet, PACKET_GOOD, psn);
		else
			take_duplicate(connection, &held->packet, psn);
		free(held);
	}
}

void respond_to(struct roce_connection *connection, const struct packet *packet,
		enum packet_status status)
{
	const uint32_t expected = load_acquire(&connection->sequence->expected);
	const uint32_t psn = psn_widen(packet->psn, expected);

	if (connection->service == SERVICE_UC) {
		take_unreliable(connection, packet, psn == expected);
		return;
	}
	if (must_wait(connection, psn)) {
		if (status == PACKET_GOOD)
			take_early(connection, packet, psn);
		return;
	}
	if (psn == expected)
		take_expected(connection, packet, status, psn);
	else if (status == PACKET_GOOD)
		take_duplicate(connection, packet, psn);
	if (unlikely(connection->requests.count > 0))
		respond_to_held(connection);
}
