/*
 * The log of the device and the connection manager: lines on standard error, if ADVERB_LOG asks for
 * them. Any thread may call these, under any lock. They keep errno, and in `format` %m stands for
 * its text. The arguments are evaluated only if the line is wanted.
 */
#pragma once

#include "util/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>

enum log_level { LOG_LEVEL_OFF, LOG_LEVEL_ERROR, LOG_LEVEL_TRACE };

extern const char *const log_level_words[];

extern _Atomic enum log_level log_current_level;

static inline bool log_wants(enum log_level level)
{
	return unlikely(atomic_load_explicit(&log_current_level, memory_order_relaxed) >= level);
}

/* Why something failed or was dropped. Each `format` gets a few lines, then one a second. */
#define log_error(...) (log_wants(LOG_LEVEL_ERROR) ? log_limited(__VA_ARGS__) : (void)0)
#define log_trace(...) (log_wants(LOG_LEVEL_TRACE) ? log_line(__VA_ARGS__) : (void)0)

/* These write at any level. */
COLD PRINTF_LIKE(1, 2) void log_line(const char *format, ...);
COLD PRINTF_LIKE(1, 2) void log_limited(const char *format, ...);
/* Lines with the same `topic`, which is only compared, share one allowance. */
COLD PRINTF_LIKE(2, 3) void log_limited_by(const void *topic, const char *format, ...);
