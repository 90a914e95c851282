/*
 * A reaper disconnects the remote peers of a process that has died, as the kernel would. Every
 * connection manager that has the UDP port runs one, and so does a launcher that stays. One reaper
 * leads. The others connect to it and get the registry from it. The leader sees any of them end,
 * and if the leader ends, another takes its place.
 */
#pragma once

#include "cm/wire/registry.h"

struct reaper {
	/* The caller sets these. `moved` may be NULL: it says that there is a new, empty registry.
	 */
	const struct link_settings *settings;
	struct reactor *reactor;
	struct timers *timers;
	void (*moved)(void);

	uint64_t token; /* this process, as an owner in the registry; 0 while closed */
	int presence;	/* a socket named after the token */
	struct registry registry;
	struct watch socket; /* the leader's listener, or the others' local connection to it */
	bool leads;
	struct list followers;
	struct timer rejoin, sweep;
	uint32_t passes_left, next_slot;
	struct management *sender; /* while there are DREQs to send */
};

/* Never fails. If descriptors or memory are short, the peers of dead processes are not told. */
void reaper_open(struct reaper *reaper);
/* Does nothing to a reaper that is not open. */
void reaper_close(struct reaper *reaper);
/* Tells the peers of all that have died, before it returns. */
void reaper_sweep_now(struct reaper *reaper);
