/* RC QPs on the built-in device that carry one word, for the measuring programs. */
#pragma once

#include <adverb/device.h>

struct side {
	const struct adv_verbs *verbs;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint64_t word; /* sent from and received into */
};

/* Calls that fail end the process. */
struct ibv_context *open_built_in_device(void);
void side_open(struct side *side, struct ibv_context *context, unsigned completions);
struct ibv_qp *side_create_qp(const struct side *side, unsigned sends, unsigned receives);
void side_connect_qp(const struct side *side, struct ibv_qp *qp, uint32_t remote_number);

void post_receive(const struct side *side, struct ibv_qp *qp);
void post_send(const struct side *side, struct ibv_qp *qp, bool signalled);
/* Polls until at least `count` completions of this kind have come. */
void await_completions(const struct side *side, enum ibv_wc_opcode opcode, unsigned count);
