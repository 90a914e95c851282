#include "device/engine.h"

#include "device/context.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/thread.h"
#include "util/trap.h"

#include <poll.h>

#define FIRST_TICK MILLISECOND
#define LONGEST_TICK (4 * MILLISECOND)
#define LINGER (20 * MICROSECOND) /* after serving a peer, more is likely to follow */

enum {
	POLLS_FOR_LEASE = 2,
	/* A program with an armed CQ may block at any moment, unless it is plainly spinning. */
	EMPTY_POLLS_FOR_LEASE_WHILE_ARMED = 64,
	POLLS_FOR_FULL_LEASE = 8192,
	SWEEPS_BEFORE_NUDGING = 4,
	BUSY_TURNS_PER_DISPATCH = 64,
};

static bool leased(struct engine *engine)
{
	return load_relaxed(&engine->attention) != ATTENTION_ASLEEP;
}

static void set_attention(struct context *context, enum attention attention)
{
	store_relaxed(&context->engine.attention, attention);
	context->engine.lease_polls = 0;
	link_set_attention(context->link, attention);
}

NOINLINE void engine_nudge(struct context *context)
{
	if (!leased(&context->engine))
		eventfd_signal(context->engine.wake_fd);
}

NOINLINE void engine_note_poll(struct context *context, int completions)
{
	struct engine *engine = &context->engine;

	if (leased(engine)) {
		if (++engine->lease_polls == POLLS_FOR_FULL_LEASE)
			set_attention(context, ATTENTION_POLLED);
		return;
	}
	if (!engine->started || (engine->armed_cqs > 0 && completions > 0) ||
	    ++engine->lease_polls <
		    (engine->armed_cqs > 0 ? EMPTY_POLLS_FOR_LEASE_WHILE_ARMED : POLLS_FOR_LEASE))
		return;
	set_attention(context, ATTENTION_WATCHED);
	engine->lease_seen = true;
	if (!engine->ticking) {
		engine->ticking = true;
		eventfd_signal(engine->wake_fd);
	}
}

void engine_take_over(struct context *context)
{
	context->engine.lease_polls = 0;
	if (!leased(&context->engine))
		return;
	set_attention(context, ATTENTION_ASLEEP);

	int sweeps = 0;

	while (sweeps < SWEEPS_BEFORE_NUDGING && link_sweep(context->link))
		sweeps++;
	if (sweeps == SWEEPS_BEFORE_NUDGING || context->timers.earliest)
		engine_nudge(context);
}

/* The engine thread's own. */
struct vigil {
	uint32_t polls_seen;
	int64_t tick;
	int64_t linger_until;
	int64_t trap_renewed;
	int64_t sleep; /* for how long next: 0 not at all, NEVER until woken */
	bool sockets_ready;
	bool stop;
};

static bool program_has_polled(struct engine *engine, struct vigil *vigil)
{
	uint32_t polls = load_relaxed(&engine->polls);
	bool moved = polls != vigil->polls_seen;

	vigil->polls_seen = polls;
	return moved;
}

/* Returns whether to go on at once. */
static bool serve(struct context *context, struct vigil *vigil, int64_t now)
{
	uint32_t events_raised = context->engine.events_raised;
	bool moved = timers_run(&context->timers, now);

	moved |= link_progress(context->link);
	if (!moved && now >= vigil->linger_until) {
		link_set_attention(context->link, ATTENTION_ASLEEP);
		moved = link_sweep(context->link);
	}
	if (context->engine.events_raised != events_raised)
		vigil->linger_until = 0; /* the thread that was woken may need this core */
	else if (moved && context->engine.armed_cqs == 0)
		vigil->linger_until = clock_now() + LINGER;
	return moved || now < vigil->linger_until;
}

static void take_turn(struct context *context, struct vigil *vigil)
{
	struct engine *engine = &context->engine;
	struct lock_seat *seat = biased_lock_acquire(&context->lock);
	int64_t now = clock_now();

	if (vigil->sockets_ready)
		reactor_dispatch(&context->reactor);
	if (!program_has_polled(engine, vigil) && leased(engine))
		set_attention(context, ATTENTION_ASLEEP);
	if (leased(engine)) {
		timers_run(&context->timers, now);
		link_sweep(context->link);
		vigil->sleep = vigil->tick;
	} else if (serve(context, vigil, now)) {
		vigil->sleep = 0;
	} else {
		int64_t due = timers_next(&context->timers);

		/* Ticking on for a while spares a program that polls in bursts a wake-up each. */
		engine->ticking = engine->lease_seen;
		engine->lease_seen = false;
		vigil->tick = FIRST_TICK;
		vigil->sleep = min_i64(due == NEVER ? NEVER : due - now,
				       engine->ticking ? vigil->tick : NEVER);
	}
	vigil->sockets_ready = false;
	vigil->stop = engine->stopping;
	biased_lock_release(&context->lock, seat);
}

/* The program may have put a signal handler of its own in front of the trap. */
static void renew_trap(struct vigil *vigil)
{
	const int64_t now = clock_coarse();

	if (now != vigil->trap_renewed)
		trap_install();
	vigil->trap_renewed = now;
}

/* Returns once there is reason to take the lock, which disturbs a polling program. */
static void rest(struct context *context, struct vigil *vigil)
{
	struct engine *engine = &context->engine;
	struct pollfd fds[] = { { .fd = engine->wake_fd, .events = POLLIN },
				{ .fd = context->reactor.fd, .events = POLLIN } };

	for (;;) {
		struct timespec timeout = clock_timespec(vigil->sleep);
		const int ready =
			ppoll(fds, ARRAY_SIZE(fds), vigil->sleep == NEVER ? NULL : &timeout, NULL);

		renew_trap(vigil);
		if (ready || !leased(engine) || !program_has_polled(engine, vigil))
			break;
		vigil->sleep = vigil->tick = min_i64(2 * vigil->tick, LONGEST_TICK);
	}
	if (fds[0].revents)
		eventfd_clear(engine->wake_fd);
	vigil->sockets_ready = fds[1].revents != 0;
}

static void *run(void *argument)
{
	struct context *context = argument;
	struct vigil vigil = { .tick = FIRST_TICK };

	for (unsigned turns = 1;; turns++) {
		take_turn(context, &vigil);
		if (vigil.stop)
			return NULL;
		if (vigil.sleep != 0 || turns % BUSY_TURNS_PER_DISPATCH == 0)
			rest(context, &vigil);
	}
}

int engine_start(struct context *context)
{
	struct engine *engine = &context->engine;

	if (engine->started)
		return 0;
	trap_install();

	int ret = thread_start(&engine->thread, "adverb-engine", run, context);

	if (ret)
		return fail(ENOMEM, "cannot start the device's engine thread: %s", strerror(ret));

	engine->started = true;
	return 0;
}

void engine_stop(struct context *context)
{
	struct engine *engine = &context->engine;
	struct lock_seat *seat = biased_lock_acquire(&context->lock);
	bool started = engine->started;

	engine->stopping = true;
	biased_lock_release(&context->lock, seat);
	if (!started)
		return;
	eventfd_signal(engine->wake_fd);
	pthread_join(engine->thread, NULL);
}
