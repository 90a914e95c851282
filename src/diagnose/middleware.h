/*
 * Failures that libfabric and UCX bring about on purpose, or deal with themselves. A line about
 * one would alarm the reader of a run that passes, so only the trace shows them.
 */
#pragma once

#include <stdbool.h>

enum middleware { MIDDLEWARE_LIBFABRIC = 1 << 0, MIDDLEWARE_UCX = 1 << 1 };

/* Whether a failure that any of these expects goes without a line. Takes the loader's lock. */
bool middleware_excuses(unsigned which);
