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

struct amount {
	uint64_t whole;
	double fraction;
	unsigned power; /* 1 for k, 2 for M... */
	bool is_binary; /* Ki, Mi... */
};

/* Returns what follows it, or NULL. Not strtod(), which takes the program's decimal sign. */
static const char *take_amount(const char *text, struct amount *amount)
{
	static const char prefixes[] = "kKmMgGtT";
	double place = 1;
	char *end;

	text = skip_spaces(text);
	if (!isdigit((unsigned char)text[*text == '.']))
		return NULL;
	errno = 0;
	*amount = (struct amount){ .whole = strtoull(text, &end, 10) };
	if (*text != '.' && errno)
		return NULL;
	if (*end == '.')
		for (end++; isdigit((unsigned char)*end); end++)
			amount->fraction += (*end - '0') * (place /= 10);
	text = skip_spaces(end);

	const char *prefix = *text ? strchr(prefixes, *text) : NULL;

	if (!prefix)
		return amount->fraction == 0 ? text : NULL;
	amount->power = 1 + (unsigned)(prefix - prefixes) / 2;
	amount->is_binary = text[1] == 'i' || text[1] == 'I';
	return text + 1 + amount->is_binary;
}

static bool multiply_out(const struct amount *amount, uint64_t base, uint64_t *result)
{
	uint64_t unit = 1;

	for (unsigned i = 0; i < amount->power; i++)
		unit *= base;

	const uint64_t halves = (uint64_t)(2 * amount->fraction * (double)unit);
	const uint64_t rest = (halves + 1) / 2;

	if (amount->whole > (UINT64_MAX - rest) / unit)
		return false;
	*result = amount->whole * unit + rest;
	return true;
}

bool parse_size(const char *text, uint64_t *size)
{
	struct amount amount;

	text = take_amount(text, &amount);
	return text && (is_word(text, "") || is_word(text, "b")) &&
	       multiply_out(&amount, 1024, size);
}

bool parse_count(const char *text, uint64_t *count)
{
	struct amount amount;

	text = take_amount(text, &amount);
	return text && is_word(text, "") &&
	       multiply_out(&amount, amount.is_binary ? 1024 : 1000, count);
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

const char *parse_next_setting(char **list, const char **value)
{
	char *item = parse_next_item(list);

	if (!item)
		return NULL;

	const char *key = parse_trim(strsep(&item, "="));

	*value = item ? parse_trim(item) : "";
	return key;
}
