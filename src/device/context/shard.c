#include "device/context/shard.h"

#include "device/context/context.h"
#include "util/fd.h"
#include "util/random.h"
#include "util/sparse.h"

#include <stdlib.h>
#include <string.h>

struct shard *shard_enter(const struct shard_ref *ref)
{
	int cancel_state;

	if (shard_leader(ref)->context->inherited) {
		context_refuse_inherited();
		return NULL;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const struct shard_hold hold = shard_lock(ref);

	hold.leader->seat = hold.seat;
	hold.leader->cancel_state = cancel_state;
	return hold.leader;
}

void shard_leave(struct shard *leader)
{
	int cancel_state = leader->cancel_state;

	shard_unlock((struct shard_hold){ leader, leader->seat });
	pthread_setcancelstate(cancel_state, &cancel_state);
}

int shard_leave_with(struct shard *leader, int result)
{
	shard_leave(leader);
	return verbs_status(result);
}

static int set_up(struct shard *shard, const struct shard *first)
{
	if (reactor_open(&shard->reactor) == 0)
		shard->engine.wake_fd = eventfd_open();
	if (shard->engine.wake_fd < 0)
		return fail(errno, "cannot create the engine's descriptors: %m");

	const struct link_host host = { shard, &shard->reactor, &shard->timers,
					shard->engine.wake_fd, shard->context->device->index };
	int ret = link_open(&host, first ? first->link : NULL, &shard->link);

	if (ret)
		return ret;
	shard->rights = link_rights(shard->link);
	shard->block = link_qpn_block(shard->link);
	shard->last_qp_index = (uint32_t)(random_u64() % shard->block.count);
	shard->qps = sparse_alloc(shard->block.count * sizeof(struct qp *));
	return shard->qps ? 0 : fail(ENOMEM, "no memory for a context's tables");
}

struct shard *shard_create(struct context *context, const struct shard *first)
{
	struct shard *shard = aligned_alloc(alignof(struct shard), sizeof(*shard));

	if (!shard)
		return fail_null(ENOMEM, "no memory for a context");
	memset(shard, 0, sizeof(*shard));
	shard->ref.leader = shard;
	shard->context = context;
	shard->engine.wake_fd = -1;
	biased_lock_init(&shard->lock);

	const int ret = set_up(shard, first);

	if (ret == 0)
		return shard;
	shard_destroy(shard);
	errno = -ret;
	return NULL;
}

static void free_shard(struct shard *shard)
{
	sparse_free(shard->qps, shard->block.count * sizeof(struct qp *));
	free(shard);
}

void shard_destroy(struct shard *shard)
{
	if (shard->link)
		link_close(shard->link);
	fd_close(&shard->engine.wake_fd);
	reactor_close(&shard->reactor);
	biased_lock_destroy(&shard->lock);
	free_shard(shard);
}

void shard_abandon(struct shard *shard)
{
	link_abandon(shard->link);
	free_shard(shard);
}

NOINLINE void shard_start_timer(struct shard *shard, struct timer *timer, int64_t due,
				void (*fire)(struct timer *timer))
{
	timer_start(&shard->timers, timer, due, fire);
	if (shard->timers.earliest == timer)
		engine_nudge(shard);
}
