#include "device/cq/cq.h"

#include "device/context/open.h"
#include "device/explain/explain.h"
#include "device/qp/state.h"
#include "diagnose/log.h"

#include <stdlib.h>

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
	if (context_of(ibv_context)->inherited && !context_reopen(context_of(ibv_context)))
		return NULL;

	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return fail_null(ENOMEM, "no memory for a CQ");
	cq->ibv = (struct ibv_cq){
		.context = ibv_context, .channel = channel, .cq_context = cq_context, .cqe = cqe
	};
	cq->context = context_of(ibv_context);
	cq->ref.leader = cq->context->shards[0];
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

	struct shard *leader = shard_leader(&cq->ref);

	timer_stop(&leader->timers, &cq->moderation_timer);
	timer_stop(&leader->timers, &cq->overrun_timer);
	leader->armed_cqs -= cq->arming != CQ_UNARMED;
	if (cq->domain)
		cq->domain->users--;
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

static void move_timer(struct timer *timer, struct shard *from, struct shard *to)
{
	if (!timer->running)
		return;
	timer_stop(&from->timers, timer);
	shard_start_timer(to, timer, timer->due, timer->fire);
}

void cq_move(struct cq *cq, struct shard *leader)
{
	struct shard *from = shard_leader(&cq->ref);

	store_release(&cq->ref.leader, leader);
	if (from != leader) {
		move_timer(&cq->moderation_timer, from, leader);
		move_timer(&cq->overrun_timer, from, leader);
		from->armed_cqs -= cq->arming != CQ_UNARMED;
		leader->armed_cqs += cq->arming != CQ_UNARMED;
	}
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
	/* The QPs are failed from a timer, since one of them is in the middle of a completion. */
	if (!cq->overrun_timer.running)
		shard_start_timer(shard_leader(&cq->ref), &cq->overrun_timer, clock_now(),
				  fail_users);
}

void cq_forget_qp(struct cq *cq, uint32_t qpn)
{
	uint32_t kept = 0;

	for (uint32_t age = 0; age < cq->count; age++)
		if (cq_entry_at(cq, age)->wc.qp_num != qpn)
			*cq_entry_at(cq, kept++) = *cq_entry_at(cq, age);
	cq->count = kept;
}
