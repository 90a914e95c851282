#include "device/cq.h"

#include "device/check/check.h"
#include "device/explain/explain.h"
#include "diagnose/log.h"

#include <sched.h>
#include <stdlib.h>

enum {
	/* Several round trips. After that the peer may be waiting for this very core. */
	EMPTY_POLLS_BEFORE_YIELD = 1024,
	EMPTY_POLLS_BETWEEN_YIELDS = 128,
};

static struct cq_entry *allocate_entries(int cqe)
{
	if (cqe < 1 || cqe > MAX_CQE)
		return fail_null(EINVAL, "a CQ holds 1 to %d entries, not %d", MAX_CQE, cqe);

	struct cq_entry *entries = malloc((size_t)cqe * sizeof(*entries));

	return entries ? entries : fail_null(ENOMEM, "no memory for a CQ of %d entries", cqe);
}

struct cq *cq_make(struct ibv_context *ibv_context, int cqe, void *cq_context,
		   struct ibv_comp_channel *channel, int vector)
{
	if (vector < 0 || vector >= ibv_context->num_comp_vectors)
		return fail_null(EINVAL, "completion vector %d is not below %d", vector,
				 ibv_context->num_comp_vectors);
	if (channel && channel->context != ibv_context)
		return fail_null(EINVAL, "the completion channel is another context's");

	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return fail_null(ENOMEM, "no memory for a CQ");
	cq->ibv = (struct ibv_cq){
		.context = ibv_context, .channel = channel, .cq_context = cq_context, .cqe = cqe
	};
	cq->context = context_of(ibv_context);
	cq->capacity = (uint32_t)cqe;
	cq->completion_events.object = cq->async_events.object = &cq->ibv;
	cq->entries = allocate_entries(cqe);
	pthread_mutex_init(&cq->reader.mutex, NULL);
	if (cq->entries &&
	    context_adopt(cq->context, OBJECT_CQ, MAX_CQ, &cq->object,
			  channel ? &container_of(channel, struct channel, ibv)->users : NULL) == 0)
		return cq;
	free(cq->entries);
	free(cq);
	return NULL;
}

struct ibv_cq *cq_create(struct ibv_context *ibv_context, int cqe, void *cq_context,
			 struct ibv_comp_channel *channel, int vector)
{
	struct cq *cq = cq_make(ibv_context, cqe, cq_context, channel, vector);

	return cq ? &cq->ibv : NULL;
}

static int resize(struct cq *cq, int cqe)
{
	if (cqe > 0 && (uint32_t)cqe < cq->count)
		return fail(EINVAL, "the CQ holds %u completions, more than %d", cq->count, cqe);

	struct cq_entry *entries = allocate_entries(cqe);

	if (!entries)
		return negative_errno();
	for (uint32_t age = 0; age < cq->count; age++)
		entries[age] = *cq_entry_at(cq, age);
	free(cq->entries);
	cq->entries = entries;
	cq->first = 0;
	cq->capacity = (uint32_t)cqe;
	cq->ibv.cqe = cqe;
	return 0;
}

int cq_resize(struct ibv_cq *ibv_cq, int cqe)
{
	struct cq *cq = cq_of(ibv_cq);
	bool entered = cqe < ibv_cq->cqe ? context_enter_caught_up(cq->context)
					 : context_enter(cq->context);

	return entered ? context_leave_with(cq->context, resize(cq, cqe)) : EIO;
}

int cq_destroy(struct ibv_cq *ibv_cq)
{
	struct cq *cq = cq_of(ibv_cq);
	struct context *context = cq->context;
	struct channel *channel =
		ibv_cq->channel ? container_of(ibv_cq->channel, struct channel, ibv) : NULL;

	if (!context_enter(context))
		return EIO;
	if (cq->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the CQ still serves %u work queues", cq->users));
	timer_stop(&context->timers, &cq->moderation_timer);
	timer_stop(&context->timers, &cq->overrun_timer);
	context->engine.armed_cqs -= cq->arming != CQ_UNARMED;
	context_remove(context, OBJECT_CQ, &cq->object);
	event_withdraw(&context->async_events, &cq->async_events);
	if (channel)
		event_withdraw(&channel->events, &cq->completion_events);
	context_leave(context);

	const bool is_unused =
		event_await_acknowledgements(&context->async_events, &cq->async_events,
					     "ibv_destroy_cq", "ibv_ack_async_event") &&
		(!channel || event_await_acknowledgements(&channel->events, &cq->completion_events,
							  "ibv_destroy_cq", "ibv_ack_cq_events"));

	if (channel && context_enter(context)) {
		channel->users--;
		context_leave(context);
	}
	free(cq->entries);
	if (is_unused)
		free(cq);
	return 0;
}

static void fail_users(struct timer *timer)
{
	struct cq *cq = container_of(timer, struct cq, overrun_timer);

	list_for_each(struct qp, qp, &cq->context->sets[OBJECT_QP].objects, object.node) {
		if ((qp->send_cq != cq && qp->receive_cq != cq) || qp->state == IBV_QPS_RESET)
			continue;
		if (qp->state != IBV_QPS_ERR)
			explain_failure(qp, "it fails with its CQ %p (IBV_EVENT_QP_FATAL)",
					(void *)cq);
		qp_fail(qp, IBV_EVENT_QP_FATAL);
	}
}

COLD void cq_break(struct cq *cq, const char *what)
{
	if (!cq->overrun) {
		log_error("CQ %p of %u entries %s (IBV_EVENT_CQ_ERR)", (void *)cq, cq->capacity,
			  what);
		event_raise(&cq->context->async_events, &cq->async_events, IBV_EVENT_CQ_ERR);
	}
	cq->overrun = true;
	/* Not from here, in the middle of one of their completions. */
	if (!cq->overrun_timer.running)
		context_start_timer(cq->context, &cq->overrun_timer, clock_now(), fail_users);
}

void cq_forget_qp(struct cq *cq, uint32_t qpn)
{
	uint32_t kept = 0;

	for (uint32_t age = 0; age < cq->count; age++)
		if (cq_entry_at(cq, age)->wc.qp_num != qpn)
			*cq_entry_at(cq, kept++) = *cq_entry_at(cq, age);
	cq->count = kept;
}

static int take_completions(struct cq *cq, int wanted, struct ibv_wc *wc)
{
	uint32_t count = min_u32(cq->count, (uint32_t)wanted);

	for (uint32_t age = 0; age < count; age++) {
		const struct cq_entry *entry = cq_entry_at(cq, age);

		copy_bytes(&wc[age], &entry->wc, sizeof(entry->wc));
		if (entry->freed)
			*entry->freed = entry->free_to;
	}
	if (unlikely(cq->stamped))
		cq->last_stamp = cq_entry_at(cq, count - 1)->stamp;
	cq->count -= count;
	/* Starting over when empty keeps a large CQ in a few cache lines. */
	cq->first = cq->count == 0 ? 0 : (uint32_t)(cq_entry_at(cq, count) - cq->entries);
	return (int)count;
}

COLD static int report_overrun(const struct cq *cq)
{
	return fail(EIO, "the CQ of %u entries was overrun", cq->capacity);
}

static ALWAYS_INLINE int poll_once(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc,
				   bool checks)
{
	struct cq *cq = cq_of(ibv_cq);
	struct context *context = cq->context;
	struct engine *engine = &context->engine;
	bool moved = false;
	int count = 0;

	if (unlikely(wanted <= 0))
		return wanted == 0 ? 0 : fail(EINVAL, "%d entries cannot be polled", wanted);
	/* Before looking, not after: "empty" must not be a whole time slice old when it returns. */
	if (unlikely(load_relaxed(&context->yield_due))) {
		store_relaxed(&context->yield_due, false);
		sched_yield();
	}

	struct lock_seat *seat = biased_lock_acquire(&context->lock);

	store_relaxed(&engine->polls, load_relaxed(&engine->polls) + 1);
	if (unlikely(context->timers.earliest))
		timers_run(&context->timers, clock_now());
	if (cq->count < (uint32_t)wanted)
		moved = link_progress(context->link);
	if (cq->count > 0)
		count = take_completions(cq, wanted, wc);
	else if (unlikely(cq->overrun))
		count = report_overrun(cq);
	if (checks)
		check_completions(context, wc, count);
	if (unlikely(load_relaxed(&engine->attention) != ATTENTION_POLLED))
		engine_note_poll(context, count);
	if (count != 0 || moved) {
		context->empty_polls = 0;
	} else if (unlikely(++context->empty_polls >= EMPTY_POLLS_BEFORE_YIELD)) {
		context->empty_polls -= EMPTY_POLLS_BETWEEN_YIELDS;
		store_relaxed(&context->yield_due, true);
	}
	biased_lock_release(&context->lock, seat);
	return count;
}

HOT_PATH int cq_poll(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc)
{
	return poll_once(ibv_cq, wanted, wc, false);
}

int cq_poll_watched(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc)
{
	return poll_once(ibv_cq, wanted, wc, instrument_is_on(INSTRUMENT_CHECK));
}
