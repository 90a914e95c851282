#include "util/listener.h"

#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"

#include <sys/socket.h>

#define PAUSE (20 * MILLISECOND)

static void accept_one(struct watch *watch);

static void resume(struct timer *timer)
{
	struct listener *listener = container_of(timer, struct listener, pause);

	if (reactor_watch(listener->reactor, &listener->socket, EPOLLIN, accept_one))
		timer_start(listener->timers, timer, clock_after(PAUSE), resume);
}

static void accept_one(struct watch *watch)
{
	struct listener *listener = container_of(watch, struct listener, socket);
	const int socket = fd_own(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (socket >= 0) {
		listener->accepted(listener, socket);
	} else if (errno != EAGAIN) {
		reactor_forget(listener->reactor, watch);
		timer_start(listener->timers, &listener->pause, clock_after(PAUSE), resume);
	}
}

int listener_start(struct listener *listener)
{
	if (listen(listener->socket.fd, SOMAXCONN))
		return negative_errno();
	return reactor_watch(listener->reactor, &listener->socket, EPOLLIN, accept_one);
}

void listener_close(struct listener *listener)
{
	timer_stop(listener->timers, &listener->pause);
	reactor_discard(listener->reactor, &listener->socket);
}
