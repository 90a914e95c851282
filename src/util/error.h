/*
 * The sentence that describes this thread's last failure; each library has its own. The function
 * that first finds an error describes it with fail(), and the public calls hand the sentence out.
 */
#pragma once

#include "util/compiler.h"

#include <errno.h>

enum { ERROR_TEXT_MAX = 1536 }; /* room for the name of every call */

/* Also sets errno. In `format`, %m stands for the text of `code`. */
COLD PRINTF_LIKE(2, 3) void error_describe(int code, const char *format, ...);
/* Keeps only the pointer, for failures that are routine on a fast path. */
void error_point_at(const char *sentence);
const char *error_sentence(void);
/* The same for sentences that differ only in their figures. It is only to be compared. */
const void *error_topic(void);

static inline int negative_errno(void)
{
	int code = 0 - errno;

	return code < 0 ? code : -EIO;
}

/* Describe a failure and yield the negated code, or NULL. */
#define fail(code, ...) (error_describe(code, __VA_ARGS__), negative_errno())
#define fail_null(code, ...) (error_describe(code, __VA_ARGS__), NULL)
