#include "diagnose/words.h"

#include "util/error.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\n\v\f\r"

const char *const log_level_words[] = { "off", "error", "trace", NULL };

const char *variable_value(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static bool is_blank(const char *text)
{
	return text[strspn(text, SPACES)] == '\0';
}

int word_choose(const char *text, const char *const *words)
{
	const char *start = text + strspn(text, SPACES);
	char choices[ERROR_TEXT_MAX] = "";
	size_t used = 0;

	for (int i = 0; words[i]; i++) {
		size_t length = strlen(words[i]);

		if (strncasecmp(start, words[i], length) == 0 && is_blank(start + length))
			return i;
		if (used < sizeof(choices))
			used += (size_t)snprintf(choices + used, sizeof(choices) - used, "%s%s",
						 i ? ", " : "", words[i]);
	}
	return fail(EINVAL, "'%.40s' is not one of %s", text, choices);
}

int word_number(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
	const char *start = text + strspn(text, SPACES);
	char *end;

	errno = 0;

	uint64_t value = strtoull(start, &end, strncasecmp(start, "0x", 2) == 0 ? 16 : 10);

	if (!isdigit((unsigned char)*start) || errno || !is_blank(end) || value < least ||
	    value > most)
		return fail(EINVAL, "'%.40s' is not a whole number from %" PRIu64 " to %" PRIu64,
			    text, least, most);
	*number = value;
	return 0;
}
