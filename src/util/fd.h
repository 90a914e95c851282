/*
 * Tracks the descriptors that a library owns; all code that opens one passes it through here. A
 * forked child closes them all, since a socket that stayed open there would hide the parent's death
 * from its peer.
 */
#pragma once

/* Takes the result of the call that made a descriptor; returns it, or -1 with errno set. */
int fd_own(int fd);
/* Closes an owned descriptor, if there is one, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
/* Installs the fork handlers now, for a caller that must order its own around them. */
void fd_prepare_for_fork(void);

/* These are owned and non-blocking, or -1 with errno set. The clock is CLOCK_MONOTONIC. */
int eventfd_open(void);
int timerfd_open(void);
/* Adds one to an eventfd. Async-signal-safe, and no cancellation point. */
void eventfd_signal(int fd);
/* Empties a non-blocking eventfd or timerfd. */
void eventfd_clear(int fd);
