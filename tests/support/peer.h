/*
 * A second process for a test, and a line to it. Each side holds a `struct peer` for the other.
 * Every wait fails the test after TEST_PATIENCE, or at once if the other side has gone.
 *
 * Start peers before any thread where possible: the sanitizers cope badly otherwise.
 */
#pragma once

#include "support/harness.h"

#include <sys/types.h>

struct peer {
	pid_t pid;
	int fd; /* readable when the other side has sent something or gone */
};

/*
 * Forks a child that runs `body`, exits, and dies with its parent. Assertions work there: a
 * failed one ends the child, which fails the parent's next wait or peer_join().
 */
struct peer peer_start(void (*body)(struct peer *parent, void *argument), void *argument);

void peer_send(struct peer *peer, const void *bytes, size_t length);
void peer_receive(struct peer *peer, void *bytes, size_t length);
/* Both sides call it; for a few kilobytes at most. */
void peer_exchange(struct peer *peer, const void *mine, void *theirs, size_t length);

void peer_signal(struct peer *peer);
void peer_await(struct peer *peer);
/* Returns once both sides have called it. */
void peer_meet(struct peer *peer);
/* Whether a receive or await would return at once; for a side that must keep polling. */
bool peer_has_spoken(struct peer *peer);

/* The rest are for the parent. peer_stop() returns once every thread of the child has stopped. */
void peer_stop(struct peer *peer);
void peer_continue(struct peer *peer);
/* SIGKILL, then reaps. Fails if the child had ended otherwise. */
void peer_kill(struct peer *peer);
/* Waits for `body` to return, then reaps. Fails unless the child succeeded. */
void peer_join(struct peer *peer);
