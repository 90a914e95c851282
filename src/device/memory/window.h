/* Memory windows. */
#pragma once

#include "device/qp/qp.h"

struct ibv_mw *window_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int window_dealloc(struct ibv_mw *window);
/* ibv_bind_mw(), for type 1. */
int window_post_bind(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind);

/* These are called under the lock. A bind is checked in part at posting, and in full in its turn.
 */
int window_encode_bind(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
/* The sentence of a failure follows the words "window bind". */
bool window_bind(struct qp *qp, const struct wqe *wqe);
/* Only a bound window of type 2 can be invalidated; by a peer, only through its own QP. */
bool window_may_invalidate(const struct qp *qp, uint32_t key, bool by_peer);
void window_invalidate(const struct qp *qp, uint32_t key);
/* The MR that it is bound to, or NULL. */
const struct key_slot *window_region(struct context *context, const struct key_slot *window);

/* With no lock held: waits until no shard uses a window that work has withdrawn. */
void windows_fence(struct context *context);
