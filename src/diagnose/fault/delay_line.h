/*
 * Delays, reorders and repeats packets as injected faults say. The RoCEv2 link passes its packets
 * through a delay line, and the shm link its datagrams.
 */
#pragma once

#include "diagnose/fault/rules.h"
#include "util/list.h"
#include "util/reactor.h"

/* Set the first two members, and zero the rest. Use it under the lock of the reactor's owner. */
struct delay_line {
	struct reactor *reactor;
	void (*deliver)(struct delay_line *line, const void *packet);
	struct watch alarm;
	struct list held; /* the earliest first */
	uint32_t count;
	struct held_packet *laggard; /* it waits to be overtaken */
};

/* Delivers the packet, or copies of it, now or later. One that cannot be held is lost. */
void delay_line_pass(struct delay_line *line, const struct fate *fate, const void *packet,
		     size_t size);
/* What is still held is delivered at once, or dropped. */
void delay_line_close(struct delay_line *line, bool deliver);
/* Whether any of this process's lines holds a packet. It needs no lock. */
bool delay_lines_hold_some(void);
