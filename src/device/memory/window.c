#include "device/memory/window.h"

#include "device/explain/cause.h"
#include "device/memory/mr.h"
#include "device/send/post.h"

enum {
	WINDOW_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_ZERO_BASED,
	WRITING_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	PROGRAMS_BYTE = 0xff,
	/* In a bind's WQE: `rkey` is the new key, `target` the MR's, and `remote_address` the
	   start. */
	OPERAND_LENGTH = 0,
	OPERAND_ACCESS = 1,
};

struct ibv_mw *window_alloc(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct context *context = context_of(pd->context);
	uint32_t key;

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return fail_null(EINVAL, "a memory window is of type 1 or 2, not %d", type);
	if (!context_enter(context))
		return NULL;

	struct key_slot *slot = key_take_slot(context, OBJECT_WINDOW, &key);

	if (slot) {
		/* The handle keeps the part of the key that no bind changes. */
		slot->window = (struct ibv_mw){
			.context = pd->context, .pd = pd, .rkey = key, .handle = key, .type = type
		};
		pd_of(pd)->users++;
	}
	context_leave(context);
	return slot ? &slot->window : NULL;
}

static void unbind(struct key_slot *slot)
{
	if (slot->bound_to)
		slot->bound_to->bound_windows--;
	slot->bound_to = NULL;
}

/*
 * Work holds only its own shard's lock, and must not take another. If other shards may be using the
 * window, the next poll that returns a completion waits for them: see windows_fence().
 */
static void unbind_by_wqe(const struct qp *qp, struct key_slot *slot)
{
	struct context *context = qp->context;
	const uint32_t bound_qpn = load_relaxed(&key_region(context, slot)->bound_qpn);
	const uint32_t key = key_withdraw(context, slot);

	if (key != 0)
		link_fence_key(qp->shard->link, key);
	if (slot->bound_to && context->shard_count > 1 && !block_holds(qp->shard->block, bound_qpn))
		context->windows_withdrawn++;
	unbind(slot);
}

COLD void windows_fence(struct context *context)
{
	context_enter(context);
	for_each_shard(shard, context)
		link_fence_all(shard->link);
	context->windows_fenced = context->windows_withdrawn;
	context_leave(context);
}

int window_dealloc(struct ibv_mw *window)
{
	struct context *context = context_of(window->context);
	struct key_slot *slot = container_of(window, struct key_slot, window);

	if (!context_enter(context))
		return EIO;
	if (!slot->is_window)
		return context_leave_with(context,
					  fail(EINVAL, "the window is deallocated already"));
	key_revoke(context, slot);
	unbind(slot);
	pd_of(window->pd)->users--;
	key_give_back_slot(context, slot);
	return context_leave_with(context, 0);
}

int window_post_bind(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *refused, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags | SEND_FROM_BIND_CALL,
		.bind_mw = { window, ibv_inc_rkey(window->rkey), bind->bind_info },
	};

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return verbs_status(fail(EINVAL, "a window of type 1 cannot be zero-based"));

	int ret = context_of(qp->context)->inherited ? -context_refuse_inherited()
						     : qp_post_send_in_turn(qp, &wr, &refused);

	if (ret == 0)
		window->rkey = wr.bind_mw.rkey;
	return ret;
}

int window_encode_bind(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	const struct ibv_mw *window = wr->bind_mw.mw;
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (!window || window->context != qp->ibv.context ||
	    (info->mr && info->mr->context != qp->ibv.context))
		return fail(EINVAL, "a bind needs a window and an MR of the QP's context");
	if ((window->type == IBV_MW_TYPE_1) != !!(wr->send_flags & SEND_FROM_BIND_CALL))
		return fail(EINVAL, "a window of type 1 is bound by ibv_bind_mw, one of type 2 by "
				    "a work request");
	wqe->rkey =
		(window->handle & ~(uint32_t)PROGRAMS_BYTE) | (wr->bind_mw.rkey & PROGRAMS_BYTE);
	wqe->target = info->mr ? info->mr->lkey : 0;
	wqe->remote_address = info->addr;
	wqe->operands[OPERAND_LENGTH] = info->length;
	wqe->operands[OPERAND_ACCESS] = info->mw_access_flags & WINDOW_ACCESS;
	return 0;
}

static bool refuse_bind(const char *why)
{
	error_describe(EINVAL, "%s", why);
	return false;
}

static bool bind_locked(struct qp *qp, const struct wqe *wqe)
{
	struct context *context = qp->context;
	struct key_slot *slot = &context->keys[wqe->rkey >> KEY_TAG_BITS];
	const struct keyed_range range = { wqe->remote_address, wqe->operands[OPERAND_LENGTH],
					   wqe->target };
	struct key_attr key_attr = { .key = wqe->rkey,
				     .pd = qp->sq.pd,
				     .access = (uint32_t)wqe->operands[OPERAND_ACCESS],
				     .iova = range.iova,
				     .length = range.length };
	uint32_t needed = ACCESS_BY_LKEY | IBV_ACCESS_MW_BIND |
			  (key_attr.access & WRITING_ACCESS ? IBV_ACCESS_LOCAL_WRITE : 0);

	if (!slot->is_window || (slot->window.handle ^ wqe->rkey) > PROGRAMS_BYTE)
		return refuse_bind("is for a window that has been deallocated");
	if (slot->window.pd->handle != qp->sq.pd)
		return refuse_bind("is for a window in another PD than the QP");
	if (slot->window.type == IBV_MW_TYPE_2) {
		if (slot->bound_to)
			return refuse_bind("is for a bound window of type 2: invalidate it first");
		if (range.length == 0)
			return refuse_bind("gives a window of type 2 no bytes");
		key_attr.bound_qpn = qp->sq.qpn;
	}
	if (range.length > 0 &&
	    !region_resolve(qp->sq.rights, qp->sq.pd, needed, range, &key_attr.base)) {
		const struct refusal refusal =
			cause_in_key(qp->sq.rights, 0, qp->sq.pd, needed, range);

		return refuse_bind(cause_phrase(&refusal).text);
	}
	unbind_by_wqe(qp, slot);
	if (range.length == 0) /* which is how type 1 is unbound */
		return true;
	slot->bound_to = key_find(context, range.key);
	slot->bound_to->bound_windows++;
	key_publish(context, &key_attr);
	return true;
}

bool window_bind(struct qp *qp, const struct wqe *wqe)
{
	pthread_mutex_lock(&qp->context->window_mutex);

	const bool is_bound = bind_locked(qp, wqe);

	pthread_mutex_unlock(&qp->context->window_mutex);
	return is_bound;
}

const struct key_slot *window_region(struct context *context, const struct key_slot *window)
{
	pthread_mutex_lock(&context->window_mutex);

	const struct key_slot *region = window->bound_to;

	pthread_mutex_unlock(&context->window_mutex);
	return region;
}

bool window_may_invalidate(const struct qp *qp, uint32_t key, bool by_peer)
{
	const struct key_slot *slot = key_find(qp->context, key);
	const struct region *region = region_of(qp->sq.rights, key);

	return slot && slot->is_window && slot->window.type == IBV_MW_TYPE_2 &&
	       load_relaxed(&region->pd) == qp->sq.pd &&
	       (!by_peer || load_relaxed(&region->bound_qpn) == qp->sq.qpn);
}

COLD void window_invalidate(const struct qp *qp, uint32_t key)
{
	pthread_mutex_lock(&qp->context->window_mutex);

	struct key_slot *slot = key_find(qp->context, key);

	if (slot) /* or else another shard's work has come first */
		unbind_by_wqe(qp, slot);
	pthread_mutex_unlock(&qp->context->window_mutex);
}
