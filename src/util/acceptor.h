/*
 * Accepts connections on a listening socket, from a reactor. Messaging, the shm link and the
 * connection manager use it. While the process is out of descriptors, callers wait in the socket's
 * backlog and the acceptor tries again from a timer, so nothing spins.
 */
#pragma once

#include "util/reactor.h"
#include "util/timer.h"

struct acceptor {
	/* The owner sets these, and zeroes the rest. */
	struct watch socket; /* only `fd`: bound, non-blocking and owned (see fd.h) */
	struct reactor *reactor;
	struct timers *timers;
	/* Takes the new socket, which is non-blocking and owned. It must not close the acceptor. */
	void (*accepted)(struct acceptor *acceptor, int socket);
	/* Optional: no descriptor is left. Returns true if it has dealt with a caller even so. */
	bool (*is_starved)(struct acceptor *acceptor);

	struct timer pause;
};

/* Returns 0 or a negative errno, with no sentence. */
int acceptor_start(struct acceptor *acceptor);
/* The next caller's socket, or -1 with errno set. */
int acceptor_take(const struct acceptor *acceptor);
/* Closes the socket, whether or not the acceptor was started. */
void acceptor_close(struct acceptor *acceptor);
