#include "msg/api/turn.h"

#include "msg/transport/shm/shm.h"
#include "util/ordering.h"

enum {
	/* Looking at descriptors is a system call, so it waits for a tick or for quiet. */
	IDLE_TURNS_PER_CHECK = 256,
	/* A turn that has found something hurries back, and only so often looks at the clock. */
	BUSY_TURNS_PER_CLOCK = 8,
};

#define LONGEST_TICK (10 * MILLISECOND) /* by which the coarse clock can lag */

NOINLINE static bool read_busy_transports(struct adv_ep *ep)
{
	const struct transports *transports = &ep->connector.transports;
	const int cancellation = cancellation_disable();
	bool moved = false;

	for (uint32_t i = 0; i < transports->busy_count; i++) {
		ep->loop.enough = false; /* one transport's flood must not starve the next */
		moved |= transports->busy[i]->ops->progress(transports->busy[i]);
	}
	cancellation_restore(cancellation);
	return moved;
}

NOINLINE static void serve_peers(struct adv_ep *ep, bool unattended)
{
	const bool calls_kernel = ep->connector.transports.busy_count > 0;
	int cancellation = calls_kernel ? cancellation_disable() : 0;

	core_service(&ep->core, unattended);
	if (calls_kernel)
		cancellation_restore(cancellation);
	if (likely(list_empty(&ep->core.changed)))
		return;
	cancellation = cancellation_disable();
	connector_service(&ep->connector);
	cancellation_restore(cancellation);
}

NOINLINE static bool check_descriptors(struct adv_ep *ep, int64_t tick, bool unattended)
{
	struct loop *loop = &ep->loop;
	const int cancellation = cancellation_disable();

	ep->tick = tick;
	ep->idle_turns = 0;
	loop->check_descriptors = false;
	if (!unattended)
		ep->polled_at = tick;

	bool moved = reactor_dispatch(&loop->reactor) > 0;

	if (moved) { /* the handlers only note what is to be read */
		if (ep->connector.transports.shm && !loop->enough)
			shm_progress(ep->connector.transports.shm);
		if (!loop->enough)
			read_busy_transports(ep);
	}
	if (loop->lazy_timers.earliest && timers_next(&loop->lazy_timers) - LONGEST_TICK <= tick &&
	    timers_run(&loop->lazy_timers, clock_now()))
		loop->armed = false;
	cancellation_restore(cancellation);
	return moved;
}

NOINLINE static bool run_timers(struct adv_ep *ep)
{
	const int64_t now = clock_now();

	if (now < timers_next(&ep->loop.timers))
		return false;

	const int cancellation = cancellation_disable();

	timers_run(&ep->loop.timers, now);
	cancellation_restore(cancellation);
	return true;
}

static bool look_at_clock(struct adv_ep *ep, bool unattended)
{
	const struct loop *loop = &ep->loop;
	const int64_t tick = clock_coarse();
	bool moved = false;

	if (unlikely(tick != ep->tick || loop->check_descriptors ||
		     ++ep->idle_turns >= IDLE_TURNS_PER_CHECK))
		moved = check_descriptors(ep, tick, unattended);
	if (loop->timers.earliest && unlikely(timers_next(&loop->timers) - LONGEST_TICK <= tick))
		moved |= run_timers(ep);
	return moved;
}

static ALWAYS_INLINE bool take(struct adv_ep *ep, bool unattended)
{
	const struct transports *transports = &ep->connector.transports;
	const bool had_work = unlikely(!list_empty(&ep->core.pending));
	bool moved = false;

	ep->core.turns++;
	ep->loop.enough = false;
	if (had_work) /* what was gathered leaves before we look for answers */
		serve_peers(ep, unattended);
	if (transports->shm)
		moved = shm_progress(transports->shm);
	if (transports->busy_count > 0)
		moved |= read_busy_transports(ep);
	if (moved)
		ep->idle_turns = 0;
	if (!moved || ++ep->busy_turns % BUSY_TURNS_PER_CLOCK == 0)
		moved |= look_at_clock(ep, unattended);
	if (unlikely(turn_has_peers_to_serve(ep))) {
		serve_peers(ep, unattended);
		moved = true;
	}
	if (moved || had_work)
		ep->loop.armed = false;
	return moved || had_work;
}

bool turn_take(struct adv_ep *ep)
{
	store_relaxed(&ep->program_turns, ep->core.turns + 1);
	return take(ep, false);
}

void turn_take_thoroughly(struct adv_ep *ep)
{
	ep->loop.check_descriptors = true;
	ep->busy_turns = BUSY_TURNS_PER_CLOCK - 1;
	turn_take(ep);
}

bool turn_take_unattended(struct adv_ep *ep)
{
	return take(ep, true);
}

NOINLINE bool turn_arm(struct adv_ep *ep)
{
	const struct transports *transports = &ep->connector.transports;
	const bool calls_kernel = transports->busy_count > 0;
	const int cancellation = calls_kernel ? cancellation_disable() : 0;
	bool is_idle = !transports->shm || transports->shm->ops->arm(transports->shm);

	ep->loop.enough = false;
	ep->loop.armed = true;
	for (uint32_t i = 0; is_idle && i < transports->busy_count; i++)
		is_idle = transports->busy[i]->ops->arm(transports->busy[i]);
	if (calls_kernel)
		cancellation_restore(cancellation);
	ep->loop.armed &= is_idle && !turn_has_peers_to_serve(ep);
	return ep->loop.armed;
}
