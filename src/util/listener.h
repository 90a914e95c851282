/*
 * Accepts connections on a listening socket, from a reactor. The shm link and the connection
 * manager use it. While the process is out of descriptors, callers wait in the socket's backlog
 * and the listener tries again from a timer, so nothing spins.
 */
#pragma once

#include "util/reactor.h"
#include "util/timer.h"

struct listener {
	/* The owner sets these, and zeroes the rest. */
	struct watch socket; /* only `fd`: bound, non-blocking and owned (see fd.h) */
	struct reactor *reactor;
	struct timers *timers;
	/* Takes the new socket, which is non-blocking and owned. */
	void (*accepted)(struct listener *listener, int socket);

	struct timer pause;
};

/* Returns 0 or a negative errno, with no sentence. */
int listener_start(struct listener *listener);
/* Closes the socket, whether or not the listener was started. */
void listener_close(struct listener *listener);
