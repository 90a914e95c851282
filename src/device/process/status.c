#include "device/process/status.h"

#include "device/context/query.h"
#include "device/explain/explain.h"
#include "device/process/contexts.h"
#include "device/process/control_thread.h"
#include "device/receive/xrc.h"
#include "diagnose/fault/rules.h"
#include "diagnose/status.h"
#include "diagnose/terms.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list sources;

static void forget_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	list_for_each(struct status_source, source, &sources, listed.node)
		list_unmark(&sources, &source->listed);
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

EXPORT int adv_status_add(struct status_source *source)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	contexts_prepare_for_fork();
	pthread_once(&once, prepare_for_fork);
	if (control_thread_hold())
		return negative_errno();
	pthread_mutex_lock(&mutex);
	list_mark(&sources, &source->listed);
	pthread_mutex_unlock(&mutex);
	return 0;
}

EXPORT void adv_status_remove(struct status_source *source)
{
	if (!source->listed.listed)
		return;
	pthread_mutex_lock(&mutex);
	list_unmark(&sources, &source->listed);
	pthread_mutex_unlock(&mutex);
	control_thread_release();
}

static void write_peer(struct json *json, const struct qp *qp)
{
	const bool is_connected = qp->state != IBV_QPS_RESET && qp->sq.peer_qpn;
	struct link_view view = { 0 };

	if (is_connected && !qp->target)
		link_view(&qp->sq, &view);
	json_count(json, "peer_qp", is_connected ? qp->sq.peer_qpn : 0);
	json_count(json, "peer_pid", (uint64_t)view.pid);
	json_text(json, "peer_address",
		  qp->attr.ah_attr.is_global ? gid_text(&qp->attr.ah_attr.grh.dgid).text : NULL);
	json_text(json, "link", view.link);
	json_text(json, "copy_path", view.copy_path);
	json_text(json, "copy_reason", view.reason);
	json_count(json, "retransmits", view.retransmits + qp->counts.retransmits);
}

static struct phrase diagnose(const struct qp *qp)
{
	if (qp->state < IBV_QPS_RTR)
		return phrase_of("the QP is not connected");
	if (qp->target || qp->state >= IBV_QPS_SQE)
		return (struct phrase){ "" };
	if (qp->sq.done != qp->posted)
		return explain_wait(qp);
	if (qp->posted != qp->freed && qp->posted - qp->freed == qp->cap.max_send_wr)
		return phrase_of("the send queue is full: %s",
				 qp->send_cq->count ? "its CQ has not been polled"
						    : "none of its work was signalled");
	if (qp->starved && receive_queue_depth(qp->receives) == 0)
		return phrase_of("a message has come, and no receive is posted");
	return (struct phrase){ "" };
}

static void write_qp(struct json *json, struct qp *qp)
{
	const struct receive_queue *receives = qp->receives;

	if (qp->target)
		xrc_load(qp);
	else if (qp->sq.done != qp->posted)
		link_collect(&qp->sq);
	json_open(json, NULL, '{');
	json_count(json, "number", qp->sq.qpn);
	json_text(json, "type", qp_type_name(qp->ibv.qp_type));
	json_text(json, "state", qp_state_name(qp->state));
	write_peer(json, qp);
	json_count(json, "sends_outstanding", qp->posted - qp->sq.done);
	json_count(json, "send_queue_used", qp->posted - qp->freed);
	json_count(json, "send_queue_size", qp->cap.max_send_wr);
	json_count(json, "receives_posted", receives ? receive_queue_depth(receives) : 0);
	json_count(json, "receive_queue_size", receives ? receives->max_wr : 0);
	json_flag(json, "shares_receives", qp->ibv.srq != NULL);
	json_count(json, "sends_completed", qp->sq.done);
	json_count(json, "receives_completed", qp->counts.receives);
	json_count(json, "timeouts", qp->counts.timeouts);
	json_count(json, "rnr_received", qp->counts.rnr_received);
	json_count(json, "rnr_sent", qp->counts.rnr_sent);
	json_open(json, "drops", '{');
	for (enum drop drop = 0; drop < DROPS; drop++)
		json_count(json, drop_counter_name(drop) + strlen("dropped_"),
			   qp->counts.drops[drop]);
	json_close(json, '}');
	json_text(json, "waiting", diagnose(qp).text);
	json_text(json, "failure", qp->failure);
	json_close(json, '}');
}

static void write_cq(struct json *json, struct cq *cq)
{
	json_open(json, NULL, '{');
	json_count(json, "size", cq->capacity);
	json_count(json, "completions", cq->count);
	json_flag(json, "has_channel", cq->ibv.channel != NULL);
	json_flag(json, "armed", cq->arming != CQ_UNARMED);
	json_flag(json, "overrun", cq->overrun);
	json_count(json, "events_unacknowledged", cq_count_unacknowledged(cq));
	json_close(json, '}');
}

static const char *state_of(const struct context *context)
{
	if (context->death)
		return context->death == ENXIO ? "unplugged" : "failed";
	return port_is_down(context->device->index) ? "port down" : "active";
}

static bool write_context(struct context *context, void *json)
{
	struct counter counters[COUNTERS_MAX];
	const size_t count = query_counters(context, counters);

	json_open(json, NULL, '{');
	json_text(json, "device", context->device->ibv.name);
	json_text(json, "state", state_of(context));
	json_text(json, "fabric", link_fabric(context_link(context)));
	json_count(json, "first_qp", context->shards[0]->block.first);
	json_count(json, "shards", context->shard_count);
	json_count(json, "regions", context->sets[OBJECT_MR].count);
	json_open(json, "counters", '{');
	for (size_t i = 0; i < count; i++)
		json_count(json, counters[i].name, counters[i].value);
	json_close(json, '}');
	json_open(json, "qps", '[');
	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node)
		write_qp(json, qp);
	json_close(json, ']');
	json_open(json, "cqs", '[');
	list_for_each(struct cq, cq, &context->sets[OBJECT_CQ].objects, object.node)
		write_cq(json, cq);
	json_close(json, ']');
	json_close(json, '}');
	for_each_shard(shard, context)
		engine_nudge(shard); /* collecting may have left it work */
	return true;
}

void status_write(struct json *json)
{
	static const char *const names[STATUS_SECTIONS] = { "endpoints", "interfaces" };

	json_open(json, NULL, '{');
	json_count(json, "time_ns", (uint64_t)clock_now());
	json_open(json, "contexts", '[');
	contexts_visit(write_context, json);
	json_close(json, ']');
	pthread_mutex_lock(&mutex);
	for (enum status_section section = 0; section < STATUS_SECTIONS; section++) {
		json_open(json, names[section], '[');
		list_for_each(struct status_source, source, &sources, listed.node) {
			if (source->section != section)
				continue;
			json_open(json, NULL, '{');
			source->write(source, json);
			json_close(json, '}');
		}
		json_close(json, ']');
	}
	pthread_mutex_unlock(&mutex);
	json_close(json, '}');
}
