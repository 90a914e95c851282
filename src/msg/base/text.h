/* Text that is built in parts, in the caller's room, with the rules of snprintf(). */
#pragma once

#include "util/compiler.h"

struct text {
	char *letters;
	size_t room;
	size_t length; /* of the whole; it may pass the room */
};

PRINTF_LIKE(2, 3) void text_add(struct text *text, const char *format, ...);
