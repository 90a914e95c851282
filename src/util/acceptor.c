#include "util/acceptor.h"

#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"

#include <sys/socket.h>

#define PAUSE (20 * MILLISECOND)

enum { ACCEPTS_PER_TURN = 16 };

static void accept_callers(struct watch *watch);

static void resume(struct timer *timer)
{
	struct acceptor *acceptor = container_of(timer, struct acceptor, pause);

	if (reactor_watch(acceptor->reactor, &acceptor->socket, EPOLLIN, accept_callers))
		timer_start(acceptor->timers, timer, clock_after(PAUSE), resume);
}

int acceptor_take(const struct acceptor *acceptor)
{
	return fd_own(accept4(acceptor->socket.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static void accept_callers(struct watch *watch)
{
	struct acceptor *acceptor = container_of(watch, struct acceptor, socket);

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		const int socket = acceptor_take(acceptor);

		if (socket >= 0) {
			acceptor->accepted(acceptor, socket);
			continue;
		}
		if ((errno == EMFILE || errno == ENFILE) && acceptor->is_starved &&
		    acceptor->is_starved(acceptor))
			continue;
		if (errno != EAGAIN && errno != ECONNABORTED) {
			reactor_forget(acceptor->reactor, watch);
			timer_start(acceptor->timers, &acceptor->pause, clock_after(PAUSE), resume);
		}
		return;
	}
}

int acceptor_start(struct acceptor *acceptor)
{
	if (listen(acceptor->socket.fd, SOMAXCONN))
		return negative_errno();
	return reactor_watch(acceptor->reactor, &acceptor->socket, EPOLLIN, accept_callers);
}

void acceptor_close(struct acceptor *acceptor)
{
	timer_stop(acceptor->timers, &acceptor->pause);
	reactor_discard(acceptor->reactor, &acceptor->socket);
}
