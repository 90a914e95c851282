/* Completion channels, and the arming and moderation that decide when a CQ raises an event. */
#include "device/cq/cq.h"

#include <stdlib.h>

static struct event_queue *events_of(struct ibv_comp_channel *channel)
{
	return &container_of(channel, struct channel, ibv)->events;
}

struct ibv_comp_channel *channel_create(struct ibv_context *ibv_context)
{
	struct context *context = context_of(ibv_context);
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return fail_null(ENOMEM, "no memory for a completion channel");
	if (event_queue_open(&channel->events))
		goto free_channel;
	if (!context_enter(context))
		goto close_events;
	channel->ibv =
		(struct ibv_comp_channel){ .context = ibv_context, .fd = channel->events.fd };
	context_add(context, OBJECT_CHANNEL, &channel->object);
	context_leave(context);
	return &channel->ibv;

close_events:
	event_queue_close(&channel->events);
free_channel:
	free(channel);
	return NULL;
}

int channel_destroy(struct ibv_comp_channel *ibv_channel)
{
	struct context *context = context_of(ibv_channel->context);
	struct channel *channel = container_of(ibv_channel, struct channel, ibv);

	if (!context_enter(context))
		return EIO;
	if (channel->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the channel still serves %u CQs", channel->users));
	context_remove(context, OBJECT_CHANNEL, &channel->object);
	event_queue_close(&channel->events);
	free(channel);
	return context_leave_with(context, 0);
}

int channel_get_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	void *object = NULL;
	int ret = context_of(channel->context)->inherited ? context_refuse_inherited()
							  : event_take(events_of(channel), &object);

	if (!object) {
		errno = -ret;
		return -1;
	}
	*cq = object;
	*cq_context = (*cq)->cq_context;
	return 0;
}

void cq_acknowledge(struct ibv_cq *ibv_cq, unsigned count)
{
	struct cq *cq = cq_of(ibv_cq);

	if (ibv_cq->channel && !cq->context->inherited)
		event_acknowledge(events_of(ibv_cq->channel), &cq->completion_events, count);
}

uint32_t cq_count_unacknowledged(struct cq *cq)
{
	return cq->ibv.channel ? event_count_unacknowledged(events_of(cq->ibv.channel),
							    &cq->completion_events)
			       : 0;
}

static void raise_event(struct cq *cq)
{
	struct shard *leader = shard_leader(&cq->ref);

	timer_stop(&leader->timers, &cq->moderation_timer);
	cq->arming = CQ_UNARMED;
	cq->held = 0;
	leader->armed_cqs--;
	leader->events_raised++;
	event_raise(events_of(cq->ibv.channel), &cq->completion_events, 0);
}

static void period_over(struct timer *timer)
{
	raise_event(container_of(timer, struct cq, moderation_timer));
}

NOINLINE void cq_notify(struct cq *cq, bool solicited)
{
	if (cq->arming == CQ_ARMED_SOLICITED && !solicited)
		return;
	if (cq->moderation_period == 0 || ++cq->held == cq->moderation_count)
		raise_event(cq);
	else if (!cq->moderation_timer.running)
		shard_start_timer(shard_leader(&cq->ref), &cq->moderation_timer,
				  clock_after(cq->moderation_period), period_over);
}

int cq_arm(struct ibv_cq *ibv_cq, int solicited_only)
{
	struct cq *cq = cq_of(ibv_cq);
	struct shard *leader = shard_enter(&cq->ref);

	if (!leader)
		return EIO;
	if (!ibv_cq->channel) /* there is nobody to tell */
		return shard_leave_with(leader, 0);
	leader->armed_cqs += cq->arming == CQ_UNARMED;
	if (cq->arming != CQ_ARMED)
		cq->arming = solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED;
	for_each_merged(shard, leader)
		engine_take_over(shard);
	shard_leave(leader);
	cq_stop_polling(cq->context, leader);
	return 0;
}

int cq_modify(struct ibv_cq *ibv_cq, struct ibv_modify_cq_attr *attr)
{
	struct cq *cq = cq_of(ibv_cq);

	if (attr->attr_mask != IBV_CQ_ATTR_MODERATE)
		return verbs_status(fail(EINVAL, "only IBV_CQ_ATTR_MODERATE can be modified"));
	if (!context_enter(cq->context))
		return EIO;
	cq->moderation_count = attr->moderate.cq_count;
	cq->moderation_period = attr->moderate.cq_period * MICROSECOND;
	if (cq->held > 0)
		raise_event(cq);
	return context_leave_with(cq->context, 0);
}
