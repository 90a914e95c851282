#include "device/context/placement.h"

#include "device/memory/mr.h"
#include "diagnose/log.h"

static struct shard *add_shard(struct context *context)
{
	struct shard *shard = shard_create(context, context->shards[0]);

	if (shard && engine_start(shard) == 0) {
		keys_copy_to(context, shard);
		context_add_shard(context, shard);
		return shard;
	}
	log_trace("a new QP shares a lock with older ones: %s", error_sentence());
	if (shard)
		shard_destroy(shard);
	return NULL;
}

static uint32_t load_of(struct shard *leader)
{
	uint32_t qps = 0;

	for_each_merged(shard, leader)
		qps += shard->qp_count;
	return qps;
}

static struct shard *least_loaded(struct context *context)
{
	struct shard *best = context->shards[0], *added = NULL;

	for_each_shard(shard, context)
		if (shard_leader(&shard->ref) == shard && load_of(shard) < load_of(best))
			best = shard;
	if (load_of(best) > 0 && context->shard_count < link_shard_limit(best->link))
		added = add_shard(context);
	return added ? added : best;
}

static void redirect(struct shard_ref *ref, const struct shard *from, struct shard *to)
{
	if (shard_leader(ref) == from)
		store_release(&ref->leader, to);
}

static bool comes_first(const struct shard *one, const struct shard *other)
{
	for_each_shard(shard, one->context)
		if (shard == one || shard == other)
			return shard == one;
	return true;
}

/* The earlier of the two leaders leads both, which keeps the order of the locks. */
static struct shard *merge(struct shard *one, struct shard *other)
{
	struct shard *leader = comes_first(one, other) ? one : other;
	struct shard *led = leader == one ? other : one, *last = leader;
	struct object_set *sets = leader->context->sets;

	if (leader == led)
		return leader;
	while (last->next_merged)
		last = last->next_merged;
	last->next_merged = led;
	for_each_merged(shard, led)
		redirect(&shard->ref, led, leader);
	list_for_each(struct cq, cq, &sets[OBJECT_CQ].objects, object.node) {
		if (shard_leader(&cq->ref) == led)
			cq_move(cq, leader);
	}
	list_for_each(struct srq, srq, &sets[OBJECT_SRQ].objects, object.node)
		redirect(&srq->ref, led, leader);
	return leader;
}

/* `chosen` is NULL while nothing has bound the QP to a shard. */
static struct shard *bind_to(struct shard *chosen, const struct shard_ref *ref, bool is_in_use)
{
	if (!is_in_use)
		return chosen;
	return chosen ? merge(chosen, shard_leader(ref)) : shard_leader(ref);
}

static struct shard *with_room(struct shard *leader)
{
	for_each_merged(shard, leader)
		if (shard->qp_count < shard->block.count)
			return shard;
	/* The first block is as large as the context's limit. */
	return merge(leader->context->shards[0], leader);
}

struct shard *placement_for_qp(const struct qp *qp)
{
	struct srq *srq = qp->ibv.srq ? srq_of(qp->ibv.srq) : NULL;
	struct td *td = pd_thread_domain(pd_of(qp->ibv.pd));
	struct shard *leader = bind_to(NULL, &qp->receive_cq->ref, qp->receive_cq->users > 0);

	leader = bind_to(leader, &qp->send_cq->ref, qp->send_cq->users > 0);
	if (srq)
		leader = bind_to(leader, &srq->ref, srq->users > 0);
	if (td && td->qp_count > 0 && !leader)
		leader = shard_leader(&td->shard->ref);

	struct shard *shard = with_room(leader ? leader : least_loaded(qp->context));

	leader = shard_leader(&shard->ref);
	cq_move(qp->receive_cq, leader);
	cq_move(qp->send_cq, leader);
	if (srq)
		store_release(&srq->ref.leader, leader);
	if (td)
		td->shard = shard;
	return shard;
}

void placement_for_xrc(struct cq *cq)
{
	cq_move(cq, bind_to(cq->context->shards[0], &cq->ref, cq->users > 0));
}
