#include "msg/api/progress_thread.h"

#include "msg/api/turn.h"
#include "util/fd.h"
#include "util/ordering.h"
#include "util/thread.h"

/* How long the program may go without a turn. Each look costs a busy core, so they get rarer. */
#define FIRST_LEASE MILLISECOND
#define LONGEST_LEASE (4 * MILLISECOND)
/* A program that has armed its descriptor will most likely wake for the work itself. */
#define ARMED_LEASE (32 * MILLISECOND)
#define SPIN (50 * MICROSECOND)

static bool must_stop(struct adv_ep *ep)
{
	return load_acquire(&ep->thread.must_stop);
}

static void nap(const struct progress_thread *thread, int64_t span)
{
	const struct sleeper timed = { .bell = thread->sleeper.bell, .until = clock_after(span) };

	sleeper_block(&timed, -1);
}

static void sleep_on_reactor(struct call *call)
{
	struct adv_ep *ep = call->ep;
	struct sleeper *sleeper = &ep->thread.sleeper;

	sleeper->until = NEVER;
	sleep_add(ep, sleeper);
	call_suspend(call);
	sleeper_block(sleeper, ep->loop.reactor.fd);
	call_resume(call);
	sleep_remove(ep, sleeper);
}

/* Until the program takes a turn again. */
static void serve(struct call *call, uint32_t program_turns)
{
	struct adv_ep *ep = call->ep;
	int64_t busy_at = 0;

	ep->loop.check_descriptors = true;
	ep->thread.is_serving = true;
	while (load_relaxed(&ep->program_turns) == program_turns && ep->loop.tune.progress &&
	       !must_stop(ep)) {
		if (turn_take_unattended(ep))
			busy_at = clock_now();
		else if (clock_now() - busy_at > SPIN && turn_arm(ep))
			sleep_on_reactor(call);
		call_suspend(call);
		call_resume(call);
	}
	ep->thread.is_serving = false;
}

static void park(struct call *call)
{
	struct progress_thread *thread = &call->ep->thread;

	thread->is_parked = true;
	call_suspend(call);
	nap(thread, ADV_FOREVER);
	call_resume(call);
	thread->is_parked = false;
}

/* The program has taken no turn for so long. Returns whether that has now been dealt with. */
static bool step_in(struct adv_ep *ep, uint32_t program_turns, int64_t silence)
{
	struct call call = call_begin_quick(ep);
	const bool is_needless = !ep->loop.tune.progress || ep->sleep.dozers > 0;
	const int64_t patience = is_needless ? LONGEST_LEASE : ep->sleep.is_armed ? ARMED_LEASE : 0;

	if (silence > patience && is_needless)
		park(&call);
	else if (silence > patience)
		serve(&call, program_turns);
	call_end(&call, 0);
	return silence > patience;
}

static void *run(void *argument)
{
	struct adv_ep *ep = argument;
	uint32_t seen = load_relaxed(&ep->program_turns);
	int64_t lease = FIRST_LEASE, silence = 0;

	for (;;) {
		eventfd_clear(ep->thread.sleeper.bell);
		if (must_stop(ep))
			return NULL;
		nap(&ep->thread, lease);

		const uint32_t turns = load_relaxed(&ep->program_turns);

		silence = turns == seen ? silence + lease : 0;
		lease = min_i64(2 * lease, LONGEST_LEASE);
		if (silence > 0 && !must_stop(ep) && step_in(ep, turns, silence)) {
			lease = FIRST_LEASE;
			silence = 0;
		}
		seen = load_relaxed(&ep->program_turns);
	}
}

void progress_thread_unpark(struct adv_ep *ep)
{
	struct progress_thread *thread = &ep->thread;

	if (unlikely(thread->is_parked) && ep->loop.tune.progress) {
		thread->is_parked = false;
		eventfd_signal(thread->sleeper.bell);
	}
}

int progress_thread_retune(struct adv_ep *ep)
{
	struct progress_thread *thread = &ep->thread;

	if (thread->is_started || !ep->loop.tune.progress) {
		ep->loop.armed = false; /* so that one which serves looks at the setting */
		progress_thread_unpark(ep);
		return 0;
	}
	thread->sleeper.bell = eventfd_open();

	const int error = thread->sleeper.bell < 0
				  ? errno
				  : thread_start(&thread->id, "adverb-progress", run, ep);

	thread->is_started = !error;
	if (!error)
		return 0;
	fd_close(&thread->sleeper.bell);
	return fail(error, "cannot start the progress thread: %m");
}

void progress_thread_stop(struct adv_ep *ep)
{
	struct progress_thread *thread = &ep->thread;

	if (!thread->is_started)
		return;
	store_release(&thread->must_stop, true);
	eventfd_signal(thread->sleeper.bell);
	pthread_join(thread->id, NULL);
	fd_close(&thread->sleeper.bell);
	thread->is_started = thread->is_parked = false;
}
