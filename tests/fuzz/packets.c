/* The RoCEv2 decoder and transport. The input is a script for a peer, a program and the clock. */
#include "fuzz/script.h"
#include "link/roce/core/icrc.h"
#include "roce/rig/host.h"

enum { STEPS_MAX = 128, MEMORY_SIZE = 64 * KIB, MTU = 256, FIRST_PSN = QPN_MASK - 2 };
enum move { RAW_BYTES, SEALED_BYTES, PACKET, POST, WAIT, MOVE_COUNT };

static const enum ibv_qp_type transports[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_SEND };
static struct shard host;

static void check_sent(struct batch *batch)
{
	for (const struct burst *burst = batch->bursts; burst < batch->bursts + batch->count;
	     burst++) {
		for (uint32_t at = 0; at < burst->size; at += burst->packet_size) {
			struct packet packet;

			check(packet_decode(batch->bytes + burst->start + at,
					    min_u32(burst->packet_size, burst->size - at),
					    &packet) == PACKET_GOOD);
		}
	}
}

static uint32_t choose_length(void)
{
	const uint32_t packets = choose(5);

	return packets * MTU + choose(MTU);
}

/* It gets memory of just its size, so that reading past its end is noticed. */
static void hear(const uint8_t *bytes, uint32_t size, bool seal)
{
	struct ip_info ip = { .source = host_address(1, false), .destination = host.address };
	uint8_t *copy = malloc(max_u32(size, 1));

	check(copy);
	memcpy(copy, bytes, size);
	if (seal && size >= BTH_SIZE + ICRC_SIZE)
		icrc_seal(&ip, copy, size);
	core_receive(&host.core, &ip, copy, size);
	free(copy);
}

static void hear_bytes(bool seal)
{
	uint8_t bytes[UINT8_MAX];
	const uint32_t size = choose(sizeof(bytes));

	read_script(bytes, size);
	hear(bytes, size, seal);
}

/* Near enough to what the QP expects to get past the first checks. */
static void hear_packet(const struct qp *qp)
{
	static uint8_t bytes[2 * PACKET_MAX];
	const struct roce_connection *connection = qp->sq.roce;
	struct packet packet = { .service = connection->service, .qpn = qp->sq.qpn };

	if (choose(16) == 1) {
		packet.service = SERVICE_UD;
		packet.qpn = host_qpn(0, HOST_QPS);
	}
	if (choose(16) == 1)
		packet.service = SERVICE_CNP;
	packet.operation = choose(OP_COUNT);
	if (operation_is_response(packet.operation))
		packet.psn = connection->sending.oldest;
	else
		packet.psn = packet.service == SERVICE_XRC ? qp->target.sequence.expected
							   : connection->sequence->expected;
	packet.psn += choose(32);
	packet.psn -= choose(32);
	packet.wants_ack = choose(2);
	packet.syndrome = choose(256);
	packet.key = host.key + (choose(16) == 1);
	packet.address = HOST_IOVA + (uint64_t)choose(256) * 72;
	packet.total = choose_length();
	packet.total <<= choose(24);
	packet.length = choose_length();
	packet_encode(&packet, bytes);
	hear(bytes, packet_size(&packet), true);
}

static void post(struct qp *qp)
{
	const bool is_reliable = qp->sq.transport != IBV_QPT_UC;
	struct wqe wqe = { 0 };

	wqe.opcode = choose(is_reliable ? IBV_WR_ATOMIC_FETCH_AND_ADD + 1 : IBV_WR_RDMA_READ);
	wqe.length = opcode_is_atomic(wqe.opcode) ? ATOMIC_SIZE : choose_length();
	if (!qp->failed && qp->posted - qp->sq.done < QUEUE_DEPTH)
		qp_post(qp, &wqe, HOST_IOVA, wqe.length / 2);
}

static void step(enum move move, struct qp *qp)
{
	if (move == PACKET) {
		hear_packet(qp);
	} else if (move == POST) {
		post(qp);
	} else if (move == WAIT) {
		host.core.now += MICROSECOND << choose(20);
		timers_run(&host.core.timers, host.core.now);
	} else {
		hear_bytes(move == SEALED_BYTES);
	}
	(choose(2) ? core_send_all : core_send_urgent)(&host.core);
	host_audit(&host);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t memory[MEMORY_SIZE], receive[3 * MTU];

	script = (struct script){ data, size };
	harness_leave();
	host_open(&host, (struct host_options){ .segments = true,
						.window_limit = 8 * MTU,
						.memory = memory,
						.memory_size = sizeof(memory),
						.send = check_sent });
	host.core.now = SECOND;
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
		struct qp *qp =
			host_connect(&host, (struct qp_options){ .transport = transports[i],
								 .peer = host_address(1, false),
								 .peer_qpn = host_qpn(1, 0),
								 .mtu = MTU,
								 .psn = FIRST_PSN,
								 .expected_psn = FIRST_PSN,
								 .read_depth = 2 });

		qp->sq.roce->path->reorder_window = choose(2) * MILLISECOND;
		qp->receives = 4;
		qp->receive = receive;
		qp->receive_size = sizeof(receive);
	}
	for (int i = 0; i < STEPS_MAX && script.left > 0; i++) {
		const enum move move = choose(MOVE_COUNT);

		step(move, &host.qps[choose(ARRAY_SIZE(transports))]);
	}
	host_close(&host);
	return 0;
}
