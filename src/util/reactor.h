/*
 * An epoll set that calls a handler for each ready descriptor. Every event loop of ours has one,
 * and one thread uses it at a time.
 */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

enum { REACTOR_BATCH = 32 };

struct watch {
	int fd;
	void (*ready)(struct watch *watch); /* NULL while not watched */
};

struct reactor {
	int fd;
	int batch_size;
	struct epoll_event batch[REACTOR_BATCH];
};

/* These return 0 or a negative errno. */
int reactor_open(struct reactor *reactor);
int reactor_watch(struct reactor *reactor, struct watch *watch, uint32_t events,
		  void (*ready)(struct watch *watch));

/* The watch may be freed afterwards, even inside a handler. */
void reactor_forget(struct reactor *reactor, struct watch *watch);
/* Forgets the watch and closes its descriptor, which fd_own() has seen. */
void reactor_discard(struct reactor *reactor, struct watch *watch);
/* Never blocks. Returns how many descriptors were ready. */
int reactor_dispatch(struct reactor *reactor);
void reactor_close(struct reactor *reactor);
