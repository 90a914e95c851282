#include "msg/base/text.h"

#include <stdarg.h>
#include <stdio.h>

void text_add(struct text *text, const char *format, ...)
{
	const size_t left = text->length < text->room ? text->room - text->length : 0;
	va_list arguments;

	va_start(arguments, format);
	text->length += (size_t)vsnprintf(left ? text->letters + text->length : NULL, left, format,
					  arguments);
	va_end(arguments);
}
