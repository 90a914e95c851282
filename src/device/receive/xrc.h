/*
 * XRC's receiving side, for the XRC verbs and the responder. A target QP's state is in its domain's
 * shared store. A struct qp stands for a target in one of two ways: as a program's handle, or as a
 * proxy that takes the target's requests for one SRQ.
 */
#pragma once

#include "device/qp/qp.h"
#include "link/interface/upcalls.h"
#include "link/interface/xrc.h"

struct xrcd {
	struct ibv_xrcd ibv;
	struct object object;
	struct xrc_store *store;
	uint32_t users;
};

static inline struct xrcd *xrcd_of(struct ibv_xrcd *xrcd)
{
	return container_of(xrcd, struct xrcd, ibv);
}

struct ibv_xrcd *xrcd_open(struct ibv_context *ibv_context, struct ibv_xrcd_init_attr *attr);
int xrcd_close(struct ibv_xrcd *ibv_xrcd);

/* Call the rest under the lock. A `qpn` of 0 makes a new target for the handle. */
int xrc_attach_handle(struct qp *handle, uint32_t qpn);
void xrc_detach_handle(struct qp *handle);
/* Copy the target's state and attributes from the store, and to it. */
void xrc_load(struct qp *qp);
void xrc_save(const struct qp *handle);
/* Call when the target moves to RTR. */
void xrc_set_route(const struct qp *handle, const struct route *route,
		   const struct ibv_qp_attr *attr);

struct qp *xrc_find_proxy(struct shard *shard, struct destination to, enum ack_code *ack);
/* Fails a proxy's target, and tells every handle on it of `event`, if there is one. */
void xrc_fail_target(struct qp *proxy, const enum ibv_event_type *event);
/* Call when a proxy has taken a request. */
void xrc_establish(struct qp *proxy);
void xrc_free_proxies(struct srq *srq);
