/*
 * Disconnects the remote peers of a process that has died, as the kernel would. Every connection
 * manager that has the UDP port is a reaper, and so is a launcher that stays. One of them leads:
 * the others are connected to it, and get the registry from it. It sees any of them end, and if it
 * ends itself, another takes its place.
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

/* It does what it can: short of descriptors or memory, peers are not told. */
void reaper_open(struct reaper *reaper);
/* Does nothing to one that is not open. */
void reaper_close(struct reaper *reaper);
/* Tells the peers of all that have died, before it returns. */
void reaper_sweep_now(struct reaper *reaper);
