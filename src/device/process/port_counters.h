/*
 * The port's counters, which a script reads before and after a program runs. They outlast processes
 * in a file that their first reader makes, so a run that reads none leaves nothing behind. A
 * context adds what it has counted when a reader asks, when it closes, and at exit.
 */
#pragma once

struct context;

/* For a context that has left the list of contexts. */
void port_counters_add_closing(struct context *context);
/* For those in the list of contexts. */
void port_counters_add_open(void);
/* The same, for a thread that may hold a context's lock, having called exit() in a signal handler.
 */
void port_counters_add_at_exit(void);
