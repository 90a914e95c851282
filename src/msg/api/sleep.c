#include "msg/api/sleep.h"

#include "msg/api/turn.h"
#include "util/fd.h"
#include "util/ordering.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/timerfd.h>

#define SPIN (50 * MICROSECOND) /* about what falling asleep and being woken costs */
#define SPIN_BEFORE_YIELD (10 * MICROSECOND)
#define LONE_YIELD_MAX (1500) /* nanoseconds: a longer one has let another thread run */
#define USEFUL_YIELD_MAX MILLISECOND
#define SHORTEST_YIELD_BAN (250 * MICROSECOND)
#define LONGEST_YIELD_BAN (100 * MILLISECOND)
#define BLIND_NAP MILLISECOND

enum { SPINS_PER_CLOCK = 32 };

/* ---- Descriptors ---- */

static void woken(struct watch *watch)
{
	struct adv_ep *ep = container_of(watch, struct adv_ep, sleep.wake);

	eventfd_clear(watch->fd);
	if (atomic_load(&ep->sleep.wakes))
		ep->core.events.raised++; /* it may be meant for another thread */
}

static void alarm_rang(struct watch *watch)
{
	eventfd_clear(watch->fd);
	container_of(watch, struct sleep, alarm)->alarm_due = NEVER;
}

static int add_to_program_fd(const struct sleep *sleep, int fd)
{
	return epoll_ctl(sleep->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

int sleep_open(struct adv_ep *ep)
{
	struct sleep *sleep = &ep->sleep;
	struct reactor *reactor = &ep->loop.reactor;

	sleep->fd = sleep->bell = sleep->wake.fd = sleep->alarm.fd = -1;
	sleep->alarm_due = NEVER;
	if (reactor_open(reactor) || (sleep->fd = fd_own(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
	    (sleep->bell = eventfd_open()) < 0 || add_to_program_fd(sleep, sleep->bell) ||
	    (sleep->wake.fd = eventfd_open()) < 0 ||
	    reactor_watch(reactor, &sleep->wake, EPOLLIN, woken) ||
	    (sleep->alarm.fd = timerfd_open()) < 0 ||
	    reactor_watch(reactor, &sleep->alarm, EPOLLIN, alarm_rang))
		return fail(errno, "cannot create the endpoint's descriptors: %m");
	return 0;
}

void sleep_close(struct adv_ep *ep)
{
	struct sleep *sleep = &ep->sleep;

	list_for_each(struct sleeper, sleeper, &sleep->spare_sleepers, listed.node) {
		fd_close(&sleeper->bell);
		free(sleeper);
	}
	reactor_discard(&ep->loop.reactor, &sleep->wake);
	reactor_discard(&ep->loop.reactor, &sleep->alarm);
	reactor_close(&ep->loop.reactor);
	fd_close(&sleep->fd);
	fd_close(&sleep->bell);
}

/* ---- Telling sleepers ---- */

static void note_sleepers(struct adv_ep *ep)
{
	ep->has_sleepers = ep->sleep.is_armed || !list_empty(&ep->sleep.sleepers);
}

static void ring_bell(struct sleep *sleep)
{
	eventfd_signal(sleep->bell);
	sleep->bell_has_rung = true;
	sleep->is_armed = false;
}

NOINLINE void sleep_tell_sleepers(struct adv_ep *ep)
{
	struct sleep *sleep = &ep->sleep;
	const bool has_work = !ep->loop.armed || turn_has_peers_to_serve(ep);
	const bool has_events = ep->core.events.raised != sleep->raised_when_told;
	const int64_t due = turn_due(ep);

	/* While the progress thread serves, the program need only hear of events. */
	if (sleep->is_armed &&
	    (has_events || (!ep->thread.is_serving && (has_work || due < sleep->alarm_due))))
		ring_bell(sleep);
	list_for_each(struct sleeper, sleeper, &sleep->sleepers, listed.node) {
		if (has_work || due < sleeper->until || (has_events && sleeper->wants_events)) {
			list_unmark(&sleep->sleepers, &sleeper->listed);
			eventfd_signal(sleeper->bell);
		}
	}
	sleep->raised_when_told = ep->core.events.raised;
	note_sleepers(ep);
}

void sleep_add(struct adv_ep *ep, struct sleeper *sleeper)
{
	sleep_tell_sleepers(ep); /* of what has happened so far, which the newcomer knows */
	sleeper->until = min_i64(sleeper->until, turn_due(ep));
	if (sleeper->bell >= 0)
		list_mark(&ep->sleep.sleepers, &sleeper->listed);
	note_sleepers(ep);
}

void sleep_remove(struct adv_ep *ep, struct sleeper *sleeper)
{
	if (sleeper->bell >= 0 && !sleeper->listed.listed)
		eventfd_clear(sleeper->bell);
	list_unmark(&ep->sleep.sleepers, &sleeper->listed);
	note_sleepers(ep);
	ep->loop.check_descriptors = true;
}

int sleeper_block(const struct sleeper *sleeper, int fd)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLIN },
				{ .fd = sleeper->bell, .events = POLLIN } };
	const bool is_timed = sleeper->until != NEVER;
	const struct timespec timeout = clock_timespec(is_timed ? sleeper->until - clock_now() : 0);

	return ppoll(fds, ARRAY_SIZE(fds), is_timed ? &timeout : NULL, NULL) < 0 && errno == EINTR
		       ? -EINTR
		       : 0;
}

/* ---- Blocking calls ---- */

struct doze {
	struct call *call;
	struct wait *wait;
	struct sleeper *sleeper;
	struct sleeper alone; /* for a call that no other can disturb, or that has got no bell */
	/* The place for this call's events, which no other thread's turn may fill. */
	struct adv_event *out, *out_end;
};

static struct sleeper *take_spare_sleeper(struct sleep *sleep)
{
	struct sleeper *sleeper = list_first(&sleep->spare_sleepers, struct sleeper, listed.node);

	if (sleeper) {
		list_unmark(&sleep->spare_sleepers, &sleeper->listed);
		return sleeper;
	}
	sleeper = malloc(sizeof(*sleeper));
	if (sleeper)
		*sleeper = (struct sleeper){ .bell = eventfd_open(), .wants_events = true };
	if (sleeper && sleeper->bell >= 0)
		return sleeper;
	free(sleeper);
	return NULL;
}

static void let_go(struct doze *doze)
{
	struct core *core = &doze->call->ep->core;

	doze->out = core->out;
	doze->out_end = core->out_end;
	core->out = core->out_end = NULL;
	call_suspend(doze->call);
}

static void take_again(struct doze *doze)
{
	call_resume(doze->call);
	doze->call->ep->core.out = doze->out;
	doze->call->ep->core.out_end = doze->out_end;
}

static void wake_up(struct doze *doze)
{
	struct adv_ep *ep = doze->call->ep;

	take_again(doze);
	sleep_remove(ep, doze->sleeper);
	if (doze->sleeper != &doze->alone)
		list_mark(&ep->sleep.spare_sleepers, &doze->sleeper->listed);
	if (--ep->sleep.dozers == 0)
		progress_thread_unpark(ep);
}

static void was_cancelled(void *argument)
{
	struct doze *doze = argument;
	struct adv_ep *ep = doze->call->ep;

	doze->out = doze->out_end = NULL;
	wake_up(doze);
	if (doze->wait->abandon)
		doze->wait->abandon(ep, doze->wait);
	call_suspend(doze->call);
}

NOINLINE static int fall_asleep(struct doze *doze, int64_t until)
{
	struct adv_ep *ep = doze->call->ep;
	int ret;

	doze->alone = (struct sleeper){ .bell = -1 };
	doze->sleeper = ep->is_locked ? take_spare_sleeper(&ep->sleep) : NULL;
	if (!doze->sleeper)
		doze->sleeper = &doze->alone;
	/* A sleeper with no bell must look for itself. */
	doze->sleeper->until = ep->is_locked && doze->sleeper->bell < 0
				       ? min_i64(until, clock_after(BLIND_NAP))
				       : until;
	sleep_add(ep, doze->sleeper);
	ep->sleep.dozers++;
	let_go(doze);
	pthread_cleanup_push(was_cancelled, doze);
	ret = sleeper_block(doze->sleeper, ep->loop.reactor.fd);
	pthread_cleanup_pop(false);
	wake_up(doze);
	return ret;
}

/* Lets others have the lock; and the core too, since the peer may be waiting for just that. */
static void give_way(struct doze *doze, int64_t now, int64_t quiet_for)
{
	struct sleep *sleep = &doze->call->ep->sleep;
	const bool yields =
		now >= sleep->yield_from && (sleep->is_crowded || quiet_for >= SPIN_BEFORE_YIELD);

	let_go(doze);
	if (yields)
		sched_yield();
	take_again(doze);
	if (!yields)
		return;

	const int64_t took = clock_now() - now;

	/*
	 * A thread that computes keeps the core for a whole slice, where a sleeper would preempt
	 * it. One long yield may be chance, so the pause in yielding grows only if they come often.
	 */
	if (took > USEFUL_YIELD_MAX) {
		sleep->yield_ban =
			min_i64(4 * sleep->yield_ban + SHORTEST_YIELD_BAN, LONGEST_YIELD_BAN);
		sleep->yield_from = now + took + sleep->yield_ban;
	} else {
		sleep->yield_ban -= sleep->yield_ban / 16;
	}
	sleep->is_crowded = took > LONE_YIELD_MAX && took <= USEFUL_YIELD_MAX;
}

HOT_PATH NOINLINE int sleep_until_over(struct call *call, struct wait *wait)
{
	struct adv_ep *ep = call->ep;
	struct doze doze = { .call = call, .wait = wait };
	int64_t quiet_since = NEVER, until = wait->timeout < 0 ? NEVER : 0;

	for (unsigned spins = 1; !wait->is_over(ep, wait); spins++) {
		const bool moved = turn_take(ep);
		/* A turn on a socket takes as long as many on a ring. */
		const bool is_slow =
			ep->sleep.is_crowded || ep->connector.transports.busy_count > 0;

		if (moved)
			quiet_since = NEVER;
		if (spins % (is_slow && !moved ? 2 : SPINS_PER_CLOCK) != 0 ||
		    wait->is_over(ep, wait))
			continue;

		const int64_t now = clock_now();

		if (until == 0)
			until = wait->timeout > NEVER - now ? NEVER : now + wait->timeout;
		if (now >= until)
			return -ETIMEDOUT;
		quiet_since = min_i64(quiet_since, now);
		if (now - quiet_since < SPIN)
			give_way(&doze, now, now - quiet_since);
		else if (turn_arm(ep) && !wait->is_over(ep, wait) && fall_asleep(&doze, until))
			return -EINTR;
	}
	return 0;
}

bool sleep_take_wake(struct adv_ep *ep)
{
	_Atomic uint32_t *wakes = &ep->sleep.wakes;

	if (likely(!load_relaxed(wakes)))
		return false;
	if (ep->is_locked)
		atomic_fetch_sub(wakes, 1);
	else
		atomic_exchange(wakes, 0);
	return true;
}

EXPORT void adv_wake(struct adv_ep *ep)
{
	atomic_fetch_add(&ep->sleep.wakes, 1);
	eventfd_signal(ep->sleep.wake.fd);
}

/* ---- The program's own event loop ---- */

EXPORT int adv_fd(struct adv_ep *ep)
{
	return ep->sleep.fd;
}

NOINLINE void sleep_disarm(struct adv_ep *ep)
{
	ep->sleep.is_armed = false;
	ep->loop.check_descriptors = true;
	note_sleepers(ep);
}

static int set_alarm(struct sleep *sleep, int64_t due)
{
	/* A time of 0 would stop it. */
	const struct itimerspec alarm = { .it_value = clock_timespec(max_i64(due, 1)) };

	if (due >= sleep->alarm_due) /* one that rings too early costs only a poll */
		return 0;
	if (timerfd_settime(sleep->alarm.fd, TFD_TIMER_ABSTIME, &alarm, NULL))
		return fail(errno, "cannot set the endpoint's timer: %m");
	sleep->alarm_due = due;
	return 0;
}

static int arm(struct adv_ep *ep)
{
	struct sleep *sleep = &ep->sleep;
	const struct list *events = &ep->core.events.events;

	sleep_disarm(ep);
	ep->thread.is_serving = false;
	if (!sleep->fd_has_reactor && add_to_program_fd(sleep, ep->loop.reactor.fd))
		return fail(errno, "cannot watch the endpoint's descriptors: %m");
	sleep->fd_has_reactor = true;
	if (!list_empty(events) || turn_take(ep) || !turn_arm(ep) || !list_empty(events)) {
		error_point_at("there is work to do: poll again before arming");
		return -EAGAIN;
	}
	if (set_alarm(sleep, turn_due(ep)))
		return negative_errno();
	if (sleep->bell_has_rung)
		eventfd_clear(sleep->bell);
	sleep->bell_has_rung = false;
	sleep_tell_sleepers(ep);
	sleep->is_armed = true;
	if (sleep_take_wake(ep))
		ring_bell(sleep);
	note_sleepers(ep);
	return 0;
}

EXPORT int adv_arm(struct adv_ep *ep)
{
	const struct call call = call_begin_quick(ep);

	return (int)call_end(&call, arm(ep));
}
