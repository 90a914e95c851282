#include "fabric/completion/waiter.h"

#include "util/clock.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* About what it costs to fall asleep and be woken. */
#define SPIN (20 * MICROSECOND)

static int watch(const struct waiter *waiter, int fd)
{
	if (epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN }))
		return fail(errno, "cannot watch a descriptor: %m");
	return 0;
}

static void close_descriptors(const struct waiter *waiter)
{
	if (waiter->epoll_fd >= 0)
		close(waiter->epoll_fd);
	if (waiter->event_fd >= 0)
		close(waiter->event_fd);
}

static int open_descriptors(struct waiter *waiter)
{
	waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	waiter->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int ret = waiter->epoll_fd < 0 || waiter->event_fd < 0
			  ? fail(errno, "cannot make a wait object: %m")
			  : watch(waiter, waiter->event_fd);

	if (ret)
		close_descriptors(waiter);
	return ret;
}

int waiter_init(struct waiter *waiter, struct fid_domain *domain, enum fi_wait_obj wait_obj)
{
	int ret = 0;

	*waiter = (struct waiter){ .domain = container_of(domain, struct domain, fid),
				   .epoll_fd = -1,
				   .event_fd = -1 };
	if (wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_FD || wait_obj == FI_WAIT_YIELD)
		ret = open_descriptors(waiter);
	else if (wait_obj != FI_WAIT_NONE)
		ret = fail(FI_ENOSYS, "the only wait object is a descriptor");
	if (ret)
		return ret;

	DOMAIN_LOCK(waiter->domain);

	waiter->domain->children++;
	return 0;
}

int waiter_close(struct waiter *waiter)
{
	if (waiter->bindings > 0)
		return fail(FI_EBUSY, "an open endpoint is bound to the queue or counter");
	close_descriptors(waiter);
	free(waiter->endpoints);
	waiter->domain->children--;
	return 0;
}

int waiter_control(struct waiter *waiter, int command, void *argument)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = waiter->epoll_fd < 0 ? FI_WAIT_NONE : FI_WAIT_FD;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (waiter->epoll_fd < 0)
		return -FI_ENODATA;
	*(int *)argument = waiter->epoll_fd;
	return 0;
}

static size_t position(const struct waiter *waiter, const struct endpoint *ep)
{
	size_t i = 0;

	while (i < waiter->count && waiter->endpoints[i] != ep)
		i++;
	return i;
}

int waiter_attach(struct waiter *waiter, struct endpoint *ep)
{
	if (position(waiter, ep) < waiter->count)
		return 0;

	struct endpoint **endpoints =
		reallocarray(waiter->endpoints, waiter->count + 1, sizeof(void *));

	if (!endpoints)
		return fail(FI_ENOMEM, "no memory to bind an endpoint");
	waiter->endpoints = endpoints;
	if (waiter->epoll_fd >= 0) {
		int fd = (int)from_library(adv_fd(ep->adv));
		int ret = fd < 0 ? fd : watch(waiter, fd);

		if (ret)
			return ret;
	}
	waiter_changed(waiter); /* a sleeper has yet to arm this endpoint */
	endpoints[waiter->count++] = ep;
	return 0;
}

void waiter_detach(struct waiter *waiter, struct endpoint *ep)
{
	const size_t i = position(waiter, ep);

	if (i == waiter->count)
		return;
	if (waiter->epoll_fd >= 0)
		epoll_ctl(waiter->epoll_fd, EPOLL_CTL_DEL, adv_fd(ep->adv), NULL);
	ep->armed_waiters -= waiter->armed;
	waiter->endpoints[i] = waiter->endpoints[--waiter->count];
}

static void set_armed(struct waiter *waiter, bool armed)
{
	if (waiter->armed == armed)
		return;
	waiter->armed = armed;
	for (size_t i = 0; i < waiter->count; i++)
		waiter->endpoints[i]->armed_waiters += armed ? 1 : -1U;
}

void waiter_signal(struct waiter *waiter)
{
	set_armed(waiter, false);
	waiter->signalled = true;
	eventfd_write(waiter->event_fd, 1);
}

int waiter_arm(struct waiter *waiter)
{
	eventfd_t ignored;

	if (waiter->epoll_fd < 0)
		return fail(FI_EINVAL, "a queue or counter with FI_WAIT_NONE cannot be waited on");
	if (waiter->signalled) {
		/* Clearing the signal now would hide it from a thread that has yet to wake. */
		if (waiter->sleepers > 0)
			return -FI_EAGAIN;
		eventfd_read(waiter->event_fd, &ignored);
		waiter->signalled = false;
	}
	set_armed(waiter, true);
	waiter_progress(waiter);
	return waiter->armed ? 0 : -FI_EAGAIN;
}

/* Returns as `check` does. Sets `*sleeps` if the caller now counts as a sleeper. */
static ssize_t look(struct waiter *waiter, ssize_t (*check)(void *), void *argument, bool *sleeps)
{
	DOMAIN_LOCK(waiter->domain);

	waiter_progress(waiter);

	const ssize_t result = check(argument);

	*sleeps = *sleeps && result == -FI_EAGAIN && waiter_arm(waiter) == 0;
	waiter->sleepers += *sleeps;
	return result;
}

/* Returns false if a signal has ended the sleep. */
static bool sleep_until(struct waiter *waiter, int64_t deadline)
{
	const struct timespec span = clock_timespec(deadline - clock_now());
	const int ready = ppoll(&(struct pollfd){ .fd = waiter->epoll_fd, .events = POLLIN }, 1,
				deadline == NEVER ? NULL : &span, NULL);
	DOMAIN_LOCK(waiter->domain);

	waiter->sleepers--;
	return ready >= 0;
}

ssize_t waiter_wait(struct waiter *waiter, int timeout, ssize_t (*check)(void *), void *argument)
{
	const int64_t start = clock_now();
	const int64_t deadline = timeout < 0 ? NEVER : start + timeout * MILLISECOND;

	if (waiter->epoll_fd < 0)
		return logged(waiter_arm(waiter));
	for (int64_t now = start;; now = clock_now()) {
		const bool is_tired = now - start > SPIN;
		bool sleeps = is_tired && now < deadline;
		const ssize_t result = look(waiter, check, argument, &sleeps);

		if (result != -FI_EAGAIN)
			return result;
		if (now >= deadline)
			return -FI_ETIMEDOUT;
		if (sleeps && !sleep_until(waiter, deadline))
			return -FI_EINTR;
		if (!sleeps && is_tired)
			sched_yield();
	}
}
