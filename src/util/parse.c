#include "util/parse.h"

#include "util/compiler.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_spaces(text);
	return strncasecmp(text, word, length) == 0 && !*skip_spaces(text + length);
}

bool parse_size(const char *text, uint64_t *size)
{
	static const char units[] = "kmgt";
	unsigned shift = 0;
	char *end;

	text = skip_spaces(text);
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	uint64_t value = strtoull(text, &end, 10);

	if (errno)
		return false;
	text = skip_spaces(end);

	const char *unit = *text ? strchr(units, tolower((unsigned char)*text)) : NULL;

	if (unit) {
		shift = 10 * (unsigned)(unit - units + 1);
		text++;
	}
	if (!is_word(text, "") && !is_word(text, "b") && !(unit && is_word(text, "ib")))
		return false;
	if (value > UINT64_MAX >> shift)
		return false;
	*size = value << shift;
	return true;
}

bool parse_switch(const char *text, bool *on)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (is_word(text, words[i])) {
			*on = i % 2;
			return true;
		}
	}
	return false;
}

char *parse_trim(char *text)
{
	text += skip_spaces(text) - text;
	for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

char *parse_next_item(char **list)
{
	while (*list) {
		char *item = parse_trim(strsep(list, ","));

		if (*item)
			return item;
	}
	return NULL;
}
