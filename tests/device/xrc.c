#include "xrc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int domain_file(void)
{
	char path[] = "/tmp/adverb-domain-XXXXXX";
	int file = mkostemp(path, O_CLOEXEC);

	require(file >= 0, "%s: %m", path);
	unlink(path);
	return file;
}

struct ibv_xrcd *domain_try_open(struct ibv_context *context, int file, int flags)
{
	struct ibv_xrcd_init_attr init = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file,
					   flags };

	return ibv_open_xrcd(context, &init);
}

struct ibv_srq *xrc_srq_create(const struct node *node, struct ibv_xrcd *xrcd)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = node->pd,
		.xrcd = xrcd,
		.cq = node->cq,
	};

	return made(ibv_create_srq_ex(node->context, &init));
}

struct ibv_qp *target_create(struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = xrcd };

	return made(ibv_create_qp_ex(xrcd->context, &init));
}

struct ibv_qp *target_try_open(struct ibv_xrcd *xrcd, uint32_t number)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE |
			     IBV_QP_OPEN_ATTR_CONTEXT,
		.qp_num = number,
		.xrcd = xrcd,
		.qp_context = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(xrcd->context, &attr);
}

void receiver_open(struct receiver *receiver, int file, uint32_t number, size_t size)
{
	struct node *node = &receiver->node;

	node_open(node, size);
	assert_ok(verbs->destroy_qp(node->qp));
	receiver->xrcd = made(domain_try_open(node->context, file, O_CREAT));
	node->type = IBV_QPT_XRC_RECV;
	node->srq = xrc_srq_create(node, receiver->xrcd);
	node->qp = number ? made(target_try_open(receiver->xrcd, number))
			  : target_create(receiver->xrcd);
}

void receiver_close(struct receiver *receiver)
{
	struct node *node = &receiver->node;

	node_close_beside(node);
	node->qp = NULL;
	node->srq = NULL;
	node->mr = NULL;
	assert_ok(ibv_close_xrcd(receiver->xrcd));
	node_close(node);
}

void xrc_pair_open(struct node *sender, struct receiver *receiver, int file, size_t size)
{
	node_open_as(sender, IBV_QPT_XRC_SEND, size);
	receiver_open(receiver, file, 0, size);
	nodes_connect(sender, &receiver->node, connection_defaults());
}

void xrc_pair_close(struct node *sender, struct receiver *receiver)
{
	node_close(sender);
	receiver_close(receiver);
}
