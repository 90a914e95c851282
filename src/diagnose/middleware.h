/*
 * Failures that libfabric and UCX bring about on purpose, or deal with themselves. Code that
 * explains a failure asks here first: a line about one of these would alarm the reader of a run
 * that passes, so only the trace shows it.
 */
#pragma once

#include <stdbool.h>

enum middleware { MIDDLEWARE_LIBFABRIC = 1 << 0, MIDDLEWARE_UCX = 1 << 1 };

/*
 * Whether any middleware in `which` is loaded, so the failure gets no line. Takes the loader's
 * lock.
 */
bool middleware_excuses(unsigned which);
