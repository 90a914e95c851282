/*
 * Which instruments are on in this process: tracing, checks, faults and capture. The device's fast
 * paths test one word, and leave the rest to cold code. An instrument that is on stays on.
 */
#pragma once

#include "util/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>

enum instrument {
	INSTRUMENT_TRACE = 1 << 0,
	INSTRUMENT_CHECK = 1 << 1,
	INSTRUMENT_CAPTURE = 1 << 2,
	INSTRUMENT_FAULTS = 1 << 3,
	INSTRUMENT_VALGRIND = 1 << 4,
};

extern _Atomic unsigned instruments;

static inline bool instruments_are_on(void)
{
	return unlikely(atomic_load_explicit(&instruments, memory_order_relaxed));
}

/* Whether any of the instruments in `which` is on. */
static inline bool instrument_is_on(unsigned which)
{
	return unlikely(atomic_load_explicit(&instruments, memory_order_relaxed) & which);
}

static inline void instrument_turn_on(enum instrument which)
{
	atomic_fetch_or(&instruments, which);
}
