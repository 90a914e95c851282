/*
 * The port's counters in /sys, which a script reads before and after a program runs. To outlast
 * processes they are kept in a file. Their first reader makes it, so a run that reads none leaves
 * nothing behind. A context adds what it has counted when a reader asks, when it closes, and at
 * exit.
 */
#pragma once

struct context;

/* Adds the counts of a context that has left the list of contexts. */
void port_counters_add_closing(struct context *context);
/* Adds the counts of all contexts in the list. */
void port_counters_add_open(void);
/*
 * Like port_counters_add_open(), for a thread that may hold a context's lock because it has called
 * exit() in a signal handler.
 */
void port_counters_add_at_exit(void);
