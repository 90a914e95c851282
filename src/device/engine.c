#include "device/engine.h"

#include "device/shard.h"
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

static void set_attention(struct shard *shard, enum attention attention)
{
	store_relaxed(&shard->engine.attention, attention);
	shard->engine.lease_polls = 0;
	link_set_attention(shard->link, attention);
}

NOINLINE void engine_nudge(struct shard *shard)
{
	if (!leased(&shard->engine))
		eventfd_signal(shard->engine.wake_fd);
}

NOINLINE void engine_note_poll(struct shard *shard, int completions)
{
	struct engine *engine = &shard->engine;
	const bool is_armed = shard_leader(&shard->ref)->armed_cqs > 0;

	if (leased(engine)) {
		if (++engine->lease_polls == POLLS_FOR_FULL_LEASE)
			set_attention(shard, ATTENTION_POLLED);
		return;
	}
	if (!engine->started || (is_armed && completions > 0) ||
	    ++engine->lease_polls <
		    (is_armed ? EMPTY_POLLS_FOR_LEASE_WHILE_ARMED : POLLS_FOR_LEASE))
		return;
	set_attention(shard, ATTENTION_WATCHED);
	engine->lease_seen = true;
	if (!engine->ticking) {
		engine->ticking = true;
		eventfd_signal(engine->wake_fd);
	}
}

void engine_take_over(struct shard *shard)
{
	shard->engine.lease_polls = 0;
	if (!leased(&shard->engine))
		return;
	set_attention(shard, ATTENTION_ASLEEP);

	int sweeps = 0;

	while (sweeps < SWEEPS_BEFORE_NUDGING && link_sweep(shard->link))
		sweeps++;
	if (sweeps == SWEEPS_BEFORE_NUDGING || shard->timers.earliest)
		engine_nudge(shard);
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
static bool serve(struct shard *shard, struct vigil *vigil, int64_t now)
{
	uint32_t events_raised = shard_leader(&shard->ref)->events_raised;
	bool moved = timers_run(&shard->timers, now);

	moved |= link_progress(shard->link);
	if (!moved && now >= vigil->linger_until) {
		link_set_attention(shard->link, ATTENTION_ASLEEP);
		moved = link_sweep(shard->link);
	}
	if (shard_leader(&shard->ref)->events_raised != events_raised)
		vigil->linger_until = 0; /* the thread that was woken may need this core */
	else if (moved && shard_leader(&shard->ref)->armed_cqs == 0)
		vigil->linger_until = clock_now() + LINGER;
	return moved || now < vigil->linger_until;
}

static void take_turn(struct shard *shard, struct vigil *vigil)
{
	struct engine *engine = &shard->engine;
	const struct shard_hold hold = shard_lock(&shard->ref);
	int64_t now = clock_now();

	if (vigil->sockets_ready)
		reactor_dispatch(&shard->reactor);
	if (!program_has_polled(engine, vigil) && leased(engine))
		set_attention(shard, ATTENTION_ASLEEP);
	if (leased(engine)) {
		timers_run(&shard->timers, now);
		link_sweep(shard->link);
		vigil->sleep = vigil->tick;
	} else if (serve(shard, vigil, now)) {
		vigil->sleep = 0;
	} else {
		int64_t due = timers_next(&shard->timers);

		/* Ticking on for a while spares a program that polls in bursts a wake-up each. */
		engine->ticking = engine->lease_seen;
		engine->lease_seen = false;
		vigil->tick = FIRST_TICK;
		vigil->sleep = min_i64(due == NEVER ? NEVER : due - now,
				       engine->ticking ? vigil->tick : NEVER);
	}
	vigil->sockets_ready = false;
	vigil->stop = engine->stopping;
	shard_unlock(hold);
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
static void rest(struct shard *shard, struct vigil *vigil)
{
	struct engine *engine = &shard->engine;
	struct pollfd fds[] = { { .fd = engine->wake_fd, .events = POLLIN },
				{ .fd = shard->reactor.fd, .events = POLLIN } };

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
	struct shard *shard = argument;
	struct vigil vigil = { .tick = FIRST_TICK };

	for (unsigned turns = 1;; turns++) {
		take_turn(shard, &vigil);
		if (vigil.stop)
			return NULL;
		if (vigil.sleep != 0 || turns % BUSY_TURNS_PER_DISPATCH == 0)
			rest(shard, &vigil);
	}
}

int engine_start(struct shard *shard)
{
	struct engine *engine = &shard->engine;

	if (engine->started)
		return 0;
	trap_install();

	int ret = thread_start(&engine->thread, "adverb-engine", run, shard);

	if (ret)
		return fail(ENOMEM, "cannot start the device's engine thread: %s", strerror(ret));

	engine->started = true;
	return 0;
}

void engine_stop(struct shard *shard)
{
	struct engine *engine = &shard->engine;
	const struct shard_hold hold = shard_lock(&shard->ref);
	bool started = engine->started;

	engine->stopping = true;
	shard_unlock(hold);
	if (!started)
		return;
	eventfd_signal(engine->wake_fd);
	pthread_join(engine->thread, NULL);
}
