/* XRC domains, and nodes that receive in one. */
#pragma once

#include "traffic.h"

enum { PRIVATE_DOMAIN = -1 };

/* A file with no name, for a shared domain. */
int domain_file(void);
/* NULL with errno set if the device refuses. */
struct ibv_xrcd *domain_try_open(struct ibv_context *context, int file, int flags);

struct ibv_srq *xrc_srq_create(const struct node *node, struct ibv_xrcd *xrcd);
struct ibv_qp *target_create(struct ibv_xrcd *xrcd);
struct ibv_qp *target_try_open(struct ibv_xrcd *xrcd, uint32_t number);

/* A node with an XRC SRQ, whose QP is a handle on a target QP. */
struct receiver {
	struct node node;
	struct ibv_xrcd *xrcd;
};

/* Opens target QP `number`, or creates one if that is 0. */
void receiver_open(struct receiver *receiver, int file, uint32_t number, size_t size);
void receiver_close(struct receiver *receiver);

/* A sender and a receiver in this process, connected. */
void xrc_pair_open(struct node *sender, struct receiver *receiver, int file, size_t size);
void xrc_pair_close(struct node *sender, struct receiver *receiver);
