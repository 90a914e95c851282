#include "device/context/engine.h"

#include "device/context/shard.h"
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
	return load_relaxed(&engine->poll_state) != POLL_STATE_ASLEEP;
}

static void set_poll_state(struct shard *shard, enum poll_state poll_state)
{
	store_relaxed(&shard->engine.poll_state, poll_state);
	shard->engine.lease_polls = 0;
	link_set_poll_state(shard->link, poll_state);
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
			set_poll_state(shard, POLL_STATE_POLLED);
		return;
	}
	if (!engine->started || (is_armed && completions > 0) ||
	    ++engine->lease_polls <
		    (is_armed ? EMPTY_POLLS_FOR_LEASE_WHILE_ARMED : POLLS_FOR_LEASE))
		return;
	set_poll_state(shard, POLL_STATE_WATCHED);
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
	set_poll_state(shard, POLL_STATE_ASLEEP);

	int sweeps = 0;

	while (sweeps < SWEEPS_BEFORE_NUDGING && link_sweep(shard->link))
		sweeps++;
	if (sweeps == SWEEPS_BEFORE_NUDGING || shard->timers.earliest)
		engine_nudge(shard);
}

/* State that only the engine thread uses. */
struct engine_state {
	uint32_t polls_seen;
	int64_t tick;
	int64_t linger_until;
	int64_t trap_renewed;
	int64_t sleep; /* for how long next: 0 not at all, NEVER until woken */
	bool sockets_ready;
	bool stop;
};

static bool program_has_polled(struct engine *engine, struct engine_state *state)
{
	uint32_t polls = load_relaxed(&engine->polls);
	bool moved = polls != state->polls_seen;

	state->polls_seen = polls;
	return moved;
}

/* Returns whether to go on at once. */
static bool serve(struct shard *shard, struct engine_state *state, int64_t now)
{
	uint32_t events_raised = shard_leader(&shard->ref)->events_raised;
	bool moved = timers_run(&shard->timers, now);

	moved |= link_progress(shard->link);
	if (!moved && now >= state->linger_until) {
		link_set_poll_state(shard->link, POLL_STATE_ASLEEP);
		moved = link_sweep(shard->link);
	}
	if (shard_leader(&shard->ref)->events_raised != events_raised)
		state->linger_until = 0; /* the thread that was woken may need this core */
	else if (moved && shard_leader(&shard->ref)->armed_cqs == 0)
		state->linger_until = clock_now() + LINGER;
	return moved || now < state->linger_until;
}

static void take_turn(struct shard *shard, struct engine_state *state)
{
	struct engine *engine = &shard->engine;
	const struct shard_hold hold = shard_lock(&shard->ref);
	int64_t now = clock_now();

	if (state->sockets_ready)
		reactor_dispatch(&shard->reactor);
	if (!program_has_polled(engine, state) && leased(engine))
		set_poll_state(shard, POLL_STATE_ASLEEP);
	if (leased(engine)) {
		timers_run(&shard->timers, now);
		link_sweep(shard->link);
		state->sleep = state->tick;
	} else if (serve(shard, state, now)) {
		state->sleep = 0;
	} else {
		int64_t due = timers_next(&shard->timers);

		/* Ticking on for a while spares a program that polls in bursts a wake-up each. */
		engine->ticking = engine->lease_seen;
		engine->lease_seen = false;
		state->tick = FIRST_TICK;
		state->sleep = min_i64(due == NEVER ? NEVER : due - now,
				       engine->ticking ? state->tick : NEVER);
	}
	state->sockets_ready = false;
	state->stop = engine->stopping;
	shard_unlock(hold);
}

/* The program may have put a signal handler of its own in front of the trap. */
static void renew_trap(struct engine_state *state)
{
	const int64_t now = clock_coarse();

	if (now != state->trap_renewed)
		trap_install();
	state->trap_renewed = now;
}

/* Returns once there is reason to take the lock, which disturbs a polling program. */
static void rest(struct shard *shard, struct engine_state *state)
{
	struct engine *engine = &shard->engine;
	struct pollfd fds[] = { { .fd = engine->wake_fd, .events = POLLIN },
				{ .fd = shard->reactor.fd, .events = POLLIN } };

	for (;;) {
		struct timespec timeout = clock_timespec(state->sleep);
		const int ready =
			ppoll(fds, ARRAY_SIZE(fds), state->sleep == NEVER ? NULL : &timeout, NULL);

		renew_trap(state);
		if (ready || !leased(engine) || !program_has_polled(engine, state))
			break;
		state->sleep = state->tick = min_i64(2 * state->tick, LONGEST_TICK);
	}
	if (fds[0].revents)
		eventfd_clear(engine->wake_fd);
	state->sockets_ready = fds[1].revents != 0;
}

static void *run(void *argument)
{
	struct shard *shard = argument;
	struct engine_state state = { .tick = FIRST_TICK };

	for (unsigned turns = 1;; turns++) {
		take_turn(shard, &state);
		if (state.stop)
			return NULL;
		if (state.sleep != 0 || turns % BUSY_TURNS_PER_DISPATCH == 0)
			rest(shard, &state);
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
