#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char text[ERROR_TEXT_MAX];
static _Thread_local const char *current = "no error", *topic;

void error_describe(int code, const char *format, ...)
{
	char draft[ERROR_TEXT_MAX]; /* an argument may be the previous sentence */
	va_list args;

	errno = code;
	va_start(args, format);
	vsnprintf(draft, sizeof(draft), format, args);
	va_end(args);
	memcpy(text, draft, strlen(draft) + 1);
	current = text;
	topic = format;
	errno = code;
}

NOINLINE void error_point_at(const char *sentence)
{
	current = topic = sentence;
}

const char *error_sentence(void)
{
	return current;
}

const void *error_topic(void)
{
	return topic;
}
