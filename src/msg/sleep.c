/* Going to sleep with no lost wake-up: in a blocking call, or on the program's own event loop. */
#include "msg/endpoint.h"
#include "util/fd.h"

#include <poll.h>
#include <sys/timerfd.h>

#define SPIN (50 * MICROSECOND) /* about what falling asleep and being woken costs */
#define BLIND_NAP MILLISECOND

enum { SPINS_PER_CLOCK = 16 };

/* A thread asleep on a locked endpoint, where another thread may take what it is waiting for. */
struct sleeper {
	struct list_node node;
	int fd;
	int64_t until;
};

static void woken(struct watch *watch)
{
	struct adv_ep *ep = container_of(watch, struct adv_ep, wake);

	eventfd_clear(watch->fd);
	if (atomic_load(&ep->woken))
		ep->events.raised++; /* it may be meant for another thread */
}

static void alarm_rang(struct watch *watch)
{
	eventfd_clear(watch->fd);
	container_of(watch, struct adv_ep, alarm)->alarm_due = NEVER;
}

static int open_program_fd(struct adv_ep *ep)
{
	struct epoll_event readable = { .events = EPOLLIN };

	ep->fd = fd_own(epoll_create1(EPOLL_CLOEXEC));
	if (ep->fd >= 0)
		ep->bell = eventfd_open();
	if (ep->bell < 0 || epoll_ctl(ep->fd, EPOLL_CTL_ADD, ep->bell, &readable) ||
	    epoll_ctl(ep->fd, EPOLL_CTL_ADD, ep->reactor.fd, &readable))
		return negative_errno();
	return 0;
}

int sleep_set_up(struct adv_ep *ep)
{
	int ret = reactor_open(&ep->reactor);

	ep->alarm_due = NEVER;
	if (ret == 0)
		ret = open_program_fd(ep);
	if (ret == 0) {
		ep->wake.fd = eventfd_open();
		ret = ep->wake.fd < 0 ? negative_errno()
				      : reactor_watch(&ep->reactor, &ep->wake, EPOLLIN, woken);
	}
	if (ret == 0) {
		ep->alarm.fd = timerfd_open();
		ret = ep->alarm.fd < 0
			      ? negative_errno()
			      : reactor_watch(&ep->reactor, &ep->alarm, EPOLLIN, alarm_rang);
	}
	return ret ? fail(-ret, "cannot create the endpoint's descriptors: %m") : 0;
}

/* Whether a sleeper that relies on the descriptors, and on waking by `until`, would miss work. */
static bool would_miss_work(const struct adv_ep *ep, int64_t until)
{
	for (uint32_t i = 0; i < ep->nics.count; i++)
		if (!ep->nics.nics[i].armed ||
		    ep->nics.nics[i].next_completion < ep->nics.nics[i].completion_count)
			return true;
	return ep->events.raised != ep->raised_when_told || !list_empty(&ep->attention) ||
	       timers_next(&ep->timers) < until || (until == NEVER && !list_empty(&ep->active));
}

static void ring_bell(struct adv_ep *ep)
{
	eventfd_signal(ep->bell);
	ep->bell_rung = true;
	ep->armed = false;
}

NOINLINE void sleep_tell_sleepers(struct adv_ep *ep)
{
	if (ep->armed && would_miss_work(ep, ep->alarm_due))
		ring_bell(ep);
	list_for_each(struct sleeper, sleeper, &ep->sleepers, node)
		if (sleeper->fd >= 0 && would_miss_work(ep, sleeper->until))
			eventfd_signal(sleeper->fd);
	ep->raised_when_told = ep->events.raised;
}

/* Arms the CQs, then looks once more. Returns false if that found work. */
static bool prepare_to_sleep(struct adv_ep *ep)
{
	bool armed = true;

	for (uint32_t i = 0; i < ep->nics.count; i++) {
		struct nic *nic = &ep->nics.nics[i];

		/* Even if armed: it also tells the software device that we have stopped polling. */
		nic->armed = nic->is_gone || ibv_req_notify_cq(nic->cq, 0) == 0;
	}
	ep->check_descriptors = true;

	bool moved = progress(ep);

	for (uint32_t i = 0; i < ep->nics.count; i++)
		armed &= ep->nics.nics[i].armed;
	return !moved && armed;
}

static int doze(struct adv_ep *ep, int64_t until)
{
	struct sleeper sleeper = { .fd = -1, .until = min_i64(until, progress_due(ep)) };

	if (ep->locked) {
		sleep_tell_sleepers(ep);
		sleeper.fd = eventfd_open();
		if (sleeper.fd < 0) /* nobody can wake it, so it must look for itself */
			sleeper.until = min_i64(sleeper.until, clock_after(BLIND_NAP));
		list_append(&ep->sleepers, &sleeper.node);
		pthread_mutex_unlock(&ep->mutex);
	}

	struct pollfd fds[] = { { .fd = ep->reactor.fd, .events = POLLIN },
				{ .fd = sleeper.fd, .events = POLLIN } };
	struct timespec timeout = clock_timespec(sleeper.until - clock_now());
	int ready = ppoll(fds, ARRAY_SIZE(fds), sleeper.until == NEVER ? NULL : &timeout, NULL);
	int ret = ready < 0 && errno == EINTR ? -EINTR : 0;

	if (ep->locked) {
		pthread_mutex_lock(&ep->mutex);
		list_remove(&ep->sleepers, &sleeper.node);
		fd_close(&sleeper.fd);
	}
	ep->check_descriptors = true;
	return ret;
}

NOINLINE int sleep_until(struct adv_ep *ep, int64_t until,
			 bool (*over)(struct adv_ep *ep, void *argument), void *argument)
{
	int64_t quiet_since = NEVER;

	for (unsigned spins = 1; !over(ep, argument); spins++) {
		if (progress(ep))
			quiet_since = NEVER;
		if (spins % SPINS_PER_CLOCK != 0 || over(ep, argument))
			continue;

		int64_t now = clock_now();

		if (now >= until)
			return -ETIMEDOUT;
		quiet_since = min_i64(quiet_since, now);
		if (now - quiet_since < SPIN) {
			endpoint_leave(ep, 0);
			endpoint_enter(ep);
		} else if (prepare_to_sleep(ep) && !over(ep, argument) && doze(ep, until)) {
			return -EINTR;
		}
	}
	return 0;
}

EXPORT int adv_fd(struct adv_ep *ep)
{
	return ep->fd;
}

static int arm(struct adv_ep *ep)
{
	ep->armed = false;
	bundles_close_all(&ep->bundler);
	if (!list_empty(&ep->events.events) || !prepare_to_sleep(ep) ||
	    !list_empty(&ep->events.events)) {
		error_point_at("there is work to do: poll again before arming");
		return -EAGAIN;
	}

	int64_t due = progress_due(ep);

	if (due < ep->alarm_due) { /* one that rings too early costs only a poll */
		const struct itimerspec alarm = { .it_value = clock_timespec(due) };

		if (timerfd_settime(ep->alarm.fd, TFD_TIMER_ABSTIME, &alarm, NULL))
			return fail(errno, "cannot set the endpoint's timer: %m");
		ep->alarm_due = due;
	}
	if (ep->bell_rung)
		eventfd_clear(ep->bell);
	ep->bell_rung = false;
	sleep_tell_sleepers(ep);
	ep->armed = true;
	if (atomic_exchange(&ep->woken, false))
		ring_bell(ep);
	return 0;
}

EXPORT int adv_arm(struct adv_ep *ep)
{
	endpoint_enter(ep);
	return (int)endpoint_leave(ep, arm(ep));
}

EXPORT void adv_wake(struct adv_ep *ep)
{
	atomic_store(&ep->woken, true);
	eventfd_signal(ep->wake.fd);
}
