#include "rc.h"

#include <err.h>
#include <stdlib.h>

enum { PORT = 1, POLL_BATCH = 4 };

static void check(bool ok, const char *call)
{
	if (!ok)
		errx(EXIT_FAILURE, "%s: %s", call, adv_device_last_error());
}

struct ibv_context *open_built_in_device(void)
{
	const struct adv_verbs *verbs = adv_device_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);

	check(devices && devices[0], "get_device_list");

	struct ibv_context *context = verbs->open_device(devices[0]);

	check(context, "open_device");
	verbs->free_device_list(devices);
	return context;
}

void side_open(struct side *side, struct ibv_context *context, unsigned completions)
{
	const struct adv_verbs *verbs = side->verbs = adv_device_verbs();

	side->pd = verbs->alloc_pd(context);
	check(side->pd, "alloc_pd");
	side->cq = verbs->create_cq(context, (int)completions, NULL, NULL, 0);
	check(side->cq, "create_cq");
	side->mr = verbs->reg_mr_iova2(side->pd, &side->word, sizeof(side->word),
				       (uintptr_t)&side->word, IBV_ACCESS_LOCAL_WRITE);
	check(side->mr, "reg_mr");
}

struct ibv_qp *side_create_qp(const struct side *side, unsigned sends, unsigned receives)
{
	struct ibv_qp_init_attr init = {
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.cap = { sends, receives, 1, 1, sizeof(side->word) },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = side->verbs->create_qp(side->pd, &init);

	check(qp, "create_qp");
	return qp;
}

void side_connect_qp(const struct side *side, struct ibv_qp *qp, uint32_t remote_number)
{
	static const int steps[][2] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.ah_attr.port_num = PORT,
		.dest_qp_num = remote_number,
		.path_mtu = IBV_MTU_1024,
		.min_rnr_timer = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		attr.qp_state = (enum ibv_qp_state)steps[i][0];
		check(side->verbs->modify_qp(qp, &attr, IBV_QP_STATE | steps[i][1]) == 0,
		      "modify_qp");
	}
}

static struct ibv_sge word_of(const struct side *side)
{
	return (struct ibv_sge){ (uintptr_t)&side->word, sizeof(side->word), side->mr->lkey };
}

void post_receive(const struct side *side, struct ibv_qp *qp)
{
	struct ibv_sge piece = word_of(side);
	struct ibv_recv_wr request = { .sg_list = &piece, .num_sge = 1 }, *refused;

	check(ibv_post_recv(qp, &request, &refused) == 0, "post_recv");
}

void post_send(const struct side *side, struct ibv_qp *qp, bool signalled)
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

void await_completions(const struct side *side, enum ibv_wc_opcode opcode, unsigned count)
{
	struct ibv_wc completions[POLL_BATCH];

	for (unsigned arrived = 0; arrived < count;) {
		int polled = ibv_poll_cq(side->cq, POLL_BATCH, completions);

		check(polled >= 0, "poll_cq");
		for (int i = 0; i < polled; i++) {
			if (completions[i].status != IBV_WC_SUCCESS)
				errx(EXIT_FAILURE, "completion with status %d",
				     completions[i].status);
			arrived += completions[i].opcode == opcode;
		}
	}
}
