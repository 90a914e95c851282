/*
 * Latency of 8-byte RC sends on the built-in device, with other QPs on the same CQ. Each of those
 * is connected, has carried a message both ways and has a receive posted.
 */
#include "pair.h"
#include "util/clock.h"

#include <adverb/device.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	IDLE_MAX = 10000,
	PORT = 1,
	SIGNAL_EVERY = 16,
	SEND_DEPTH = 2 * SIGNAL_EVERY,
	RECEIVE_DEPTH = 2,
	POLL_BATCH = 4,
	WARM_UP_ROUNDS = 100000,
	ROUNDS = 500000,
};

struct side {
	struct pair pair;
	const struct adv_verbs *verbs;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint64_t word; /* sent from and received into */
};

static void check(bool ok, const char *call)
{
	if (!ok)
		errx(EXIT_FAILURE, "%s: %s", call, adv_device_last_error());
}

static void open_side(struct side *side, unsigned qp_count)
{
	const struct adv_verbs *verbs = side->verbs = adv_device_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);

	check(devices && devices[0], "get_device_list");

	struct ibv_context *context = verbs->open_device(devices[0]);

	check(context, "open_device");
	verbs->free_device_list(devices);
	side->pd = verbs->alloc_pd(context);
	check(side->pd, "alloc_pd");
	side->cq = verbs->create_cq(context, (int)qp_count * RECEIVE_DEPTH + SEND_DEPTH, NULL, NULL,
				    0);
	check(side->cq, "create_cq");
	side->mr = verbs->reg_mr_iova2(side->pd, &side->word, sizeof(side->word),
				       (uintptr_t)&side->word, IBV_ACCESS_LOCAL_WRITE);
	check(side->mr, "reg_mr");
}

static struct ibv_sge word_of(const struct side *side)
{
	return (struct ibv_sge){ (uintptr_t)&side->word, sizeof(side->word), side->mr->lkey };
}

static void post_receive(const struct side *side, struct ibv_qp *qp)
{
	struct ibv_sge piece = word_of(side);
	struct ibv_recv_wr request = { .sg_list = &piece, .num_sge = 1 }, *refused;

	check(ibv_post_recv(qp, &request, &refused) == 0, "post_recv");
}

static void post_send(const struct side *side, struct ibv_qp *qp, bool signalled)
{
	struct ibv_sge piece = word_of(side);
	struct ibv_send_wr *refused;
	struct ibv_send_wr request = {
		.sg_list = &piece,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE | (signalled ? IBV_SEND_SIGNALED : 0),
	};

	check(ibv_post_send(qp, &request, &refused) == 0, "post_send");
}

static void await_message(const struct side *side)
{
	struct ibv_wc completions[POLL_BATCH];

	for (bool arrived = false; !arrived;) {
		int count = ibv_poll_cq(side->cq, POLL_BATCH, completions);

		check(count >= 0, "poll_cq");
		for (int i = 0; i < count; i++) {
			if (completions[i].status != IBV_WC_SUCCESS)
				errx(EXIT_FAILURE, "completion with status %d",
				     completions[i].status);
			arrived |= completions[i].opcode == IBV_WC_RECV;
		}
	}
}

static struct ibv_qp *connect_qp(const struct side *side)
{
	static const int steps[][2] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_init_attr init = {
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.cap = { SEND_DEPTH, RECEIVE_DEPTH, 1, 1, sizeof(side->word) },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.ah_attr.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.min_rnr_timer = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	struct ibv_qp *qp = side->verbs->create_qp(side->pd, &init);

	check(qp, "create_qp");
	pair_exchange(&side->pair, &qp->qp_num, &attr.dest_qp_num, sizeof(qp->qp_num));
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		attr.qp_state = (enum ibv_qp_state)steps[i][0];
		check(side->verbs->modify_qp(qp, &attr, IBV_QP_STATE | steps[i][1]) == 0,
		      "modify_qp");
	}
	for (unsigned i = 0; i < RECEIVE_DEPTH; i++)
		post_receive(side, qp);
	pair_meet(&side->pair);
	return qp;
}

static void ping_pong(const struct side *side, struct ibv_qp *qp, unsigned rounds)
{
	for (unsigned i = 1; i <= rounds; i++) {
		if (side->pair.leads)
			post_send(side, qp, i % SIGNAL_EVERY == 0);
		await_message(side);
		if (!side->pair.leads)
			post_send(side, qp, i % SIGNAL_EVERY == 0);
		post_receive(side, qp);
	}
}

int main(int argc, char **argv)
{
	static struct side side;

	if (argc != 4)
		errx(EXIT_FAILURE, "usage: idle_qps CPU CPU IDLE_QPS");

	unsigned idle_count = number_argument(argv[3], IDLE_MAX);

	side.pair = pair_start(argv + 1);
	open_side(&side, idle_count + 1);
	for (unsigned i = 0; i < idle_count; i++)
		ping_pong(&side, connect_qp(&side), 1);

	struct ibv_qp *busy = connect_qp(&side);

	ping_pong(&side, busy, WARM_UP_ROUNDS);

	int64_t start = clock_now();

	ping_pong(&side, busy, ROUNDS);

	double microseconds = (double)(clock_now() - start) / MICROSECOND;

	pair_finish(&side.pair);
	printf("{\"latency_us\": %f}\n", microseconds / ROUNDS / 2);
	return EXIT_SUCCESS;
}
