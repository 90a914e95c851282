/*
 * The responder's answers to reads. Nothing acknowledges them, so no window holds them back. Our
 * requesters ask in parts; a longer answer, as others ask for, goes in slices at a steady pace.
 */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"

enum { SLICE_BYTES = 60 * KIB, SLICE_PACKETS = 60, AETH_SIZE = 4 };

static struct request request_for(const struct packet *packet)
{
	return (struct request){ .opcode = IBV_WR_RDMA_READ,
				 .total = packet->total,
				 .rkey = packet->key,
				 .address = packet->address };
}

/* Sends up to `most` more packets. With `commits`, the device follows the read's progress. */
static enum ack_code send_slice(struct roce_connection *connection, struct qp *qp,
				struct read_answer *answer, uint32_t most, bool commits)
{
	struct request request = request_for(&answer->request);

	for (; most > 0 && answer->next != answer->end; most--, answer->next++) {
		const uint32_t index = answer->next - answer->first;
		struct packet packet = respond_packet(
			connection,
			operation_for_response(index == 0, answer->next + 1 == answer->end),
			answer->next);

		request.offset = index * connection->mtu;
		request.length = packet.length =
			min_u32(request.total - request.offset, connection->mtu);

		uint8_t *payload = batch_add(&connection->core->batch, &packet);
		enum ack_code ack = commits ? responder_place(qp, &request, payload)
					    : responder_read_again(qp, &request, payload);

		if (ack != ACK_OK)
			return ack;
		if (commits)
			responder_commit(qp, &request);
		core_commit(connection->core, &connection->ip);
	}
	return ACK_OK;
}

/* Has the device judge the whole request, and fail the QP if it must. No byte moves. */
static enum ack_code check_request(struct qp *qp, const struct packet *packet)
{
	const struct request request = request_for(packet);
	uint8_t nothing;

	return responder_place(qp, &request, &nothing);
}

void read_abandon(struct roce_connection *connection)
{
	if (!read_is_answering(connection))
		return;
	timer_stop(&connection->core->timers, &connection->answer_timer);
	reorder_pause(&connection->requests, false);
}

static void send_next_slice(struct timer *timer)
{
	struct roce_connection *connection =
		container_of(timer, struct roce_connection, answer_timer);
	struct read_answer *answer = &connection->answer;
	struct roce_core *core = connection->core;
	enum ack_code ack;
	struct qp *qp = respond_find_qp(connection, &answer->request, &ack);

	if (qp)
		ack = send_slice(connection, qp, answer,
				 min_u32(SLICE_BYTES / connection->mtu, SLICE_PACKETS), false);
	if (ack == ACK_OK && answer->next != answer->end) {
		timer_start(&core->timers, timer, core->now + path_next_slice(connection->path),
			    send_next_slice);
		return;
	}
	if (qp && ack != ACK_OK && !answer->is_repeat) { /* its key has gone meanwhile */
		check_request(qp, &answer->request);
		respond_refuse(connection, answer->next, syndrome_for(ack));
	}
	read_abandon(connection);
	respond_to_held(connection);
}

static bool is_too_wide(const struct roce_connection *connection, const struct packet *packet)
{
	const uint32_t size =
		BTH_SIZE + AETH_SIZE + min_u32(packet->total, connection->mtu) + ICRC_SIZE;

	return connection->path && path_refuses(connection->path, size, connection->core->now);
}

/* A repeat that cannot be served is dropped: its first answer may have come long ago. */
enum ack_code read_serve(struct roce_connection *connection, struct qp *qp,
			 const struct packet *packet, uint32_t psn, bool is_repeat)
{
	const uint32_t packets = packets_for(packet->total, connection->mtu);
	struct read_answer answer = { *packet, psn, psn, psn + packets, is_repeat };
	struct roce_core *core = connection->core;

	read_abandon(connection); /* the requester has gone back, and will ask for the rest */
	if (is_too_wide(connection, packet)) { /* only this end has been told */
		respond_refuse(connection, psn, SYNDROME_FAULT);
		return ACK_NONE;
	}
	if (!connection->path || packets <= read_part_packets(connection->mtu))
		return send_slice(connection, qp, &answer, packets, !is_repeat);

	const enum ack_code ack = is_repeat ? ACK_OK : check_request(qp, packet);

	if (ack != ACK_OK)
		return ack;
	if (is_repeat && serial_before(psn, connection->answer.next))
		path_slow_slices(connection->path);
	connection->answer = answer;
	respond_settle(connection); /* an acknowledgement would say that the rest is lost */
	reorder_pause(&connection->requests, true);
	timer_start(&core->timers, &connection->answer_timer, core->now, send_next_slice);
	return ACK_OK;
}
