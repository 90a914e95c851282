/*
 * Tells when watched addresses lose their pages, by whatever call, through a userfaultfd. A mapping
 * can have only one of those, so the whole process shares it, and the thread that reads it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct span {
	uint64_t start, end;
};

enum { UNMAPS_KEPT = 64 };

/* Returns 0, or an errno if the kernel refuses. */
int unmaps_hold(void);
void unmaps_release(void);

/* False for what cannot be watched reliably: anything but private, anonymous memory. */
bool unmaps_watch(struct span span);
/* Gives the changes since *cursor, and moves it on. Where some are unknown, one covers everything.
 */
unsigned unmaps_collect(uint64_t *cursor, struct span changes[UNMAPS_KEPT]);
