#include "util/reactor.h"

#include "util/fd.h"

#include <errno.h>
#include <stddef.h>

int reactor_open(struct reactor *reactor)
{
	reactor->batch_size = 0;
	reactor->fd = fd_own(epoll_create1(EPOLL_CLOEXEC));
	return reactor->fd < 0 ? -errno : 0;
}

int reactor_watch(struct reactor *reactor, struct watch *watch, uint32_t events,
		  void (*ready)(struct watch *watch))
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(reactor->fd, watch->ready ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd, &event))
		return -errno;
	watch->ready = ready;
	return 0;
}

void reactor_forget(struct reactor *reactor, struct watch *watch)
{
	if (!watch->ready)
		return;
	epoll_ctl(reactor->fd, EPOLL_CTL_DEL, watch->fd, NULL);
	watch->ready = NULL;
	for (int i = 0; i < reactor->batch_size; i++)
		if (reactor->batch[i].data.ptr == watch)
			reactor->batch[i].data.ptr = NULL;
}

void reactor_discard(struct reactor *reactor, struct watch *watch)
{
	reactor_forget(reactor, watch);
	fd_close(&watch->fd);
}

int reactor_dispatch(struct reactor *reactor)
{
	int count = epoll_wait(reactor->fd, reactor->batch, REACTOR_BATCH, 0);

	if (count <= 0)
		return 0;
	reactor->batch_size = count;
	for (int i = 0; i < count; i++) {
		struct watch *watch = reactor->batch[i].data.ptr;

		if (watch)
			watch->ready(watch);
	}
	reactor->batch_size = 0;
	return count;
}

void reactor_close(struct reactor *reactor)
{
	fd_close(&reactor->fd);
}
