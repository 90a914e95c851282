/*
 * Memory windows. The API creates them; the requester and the responder bind and invalidate them.
 */
#pragma once

#include "device/qp/qp.h"

struct ibv_mw *window_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int window_dealloc(struct ibv_mw *window);
/* ibv_bind_mw(), for type 1. */
int window_post_bind(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind);

/*
 * Call these under the lock. A bind is checked in part when it is posted, and in full when its turn
 * comes.
 */
int window_encode_bind(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
/* Describes a failure with a phrase that is to follow the words "window bind". */
bool window_bind(struct qp *qp, const struct wqe *wqe);
/* Only a bound window of type 2 can be invalidated; by a peer, only through its own QP. */
bool window_may_invalidate(const struct qp *qp, uint32_t key, bool by_peer);
void window_invalidate(const struct qp *qp, uint32_t key);
/* The MR that the window is bound to, or NULL. */
const struct key_slot *window_region(struct context *context, const struct key_slot *window);

/* Waits until no shard uses a window that a work request has withdrawn. Hold no lock. */
void windows_fence(struct context *context);
