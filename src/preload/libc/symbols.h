/*
 * Finds functions in the loaded objects for the hooks, without dlsym(), which is itself hooked.
 * Neither call locks, allocates, touches dlerror() or calls anything, so both work in a signal
 * handler, inside an allocator, and before any constructor or sanitizer has run.
 */
#pragma once

#include <stddef.h>

/* For code that a sanitizer's runtime reaches before it has set itself up. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

/* The definition that this library's own hides, or NULL. */
void *symbol_next(const char *name);
/* This library's definition, or NULL. */
void *symbol_own(const char *name);

/* What follows `prefix` in `text`, or NULL. It avoids strncmp(), which sanitizers intercept. */
BEFORE_SANITIZERS static inline const char *skip_prefix(const char *text, const char *prefix)
{
	for (; *prefix; text++, prefix++) {
		if (*text != *prefix)
			return NULL;
	}
	return text;
}
