#include "util/words.h"

#include "util/clock.h"
#include "util/compiler.h"
#include "util/error.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\n\v\f\r"

const char *variable_value(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

int word_blame(const char *name)
{
	return fail(EINVAL, "%s: %s", name, error_sentence());
}

int variable_switch(const char *name, bool *on)
{
	const char *value = variable_value(name);

	return value && word_switch(value, on) ? word_blame(name) : 0;
}

int variable_number(const char *name, uint64_t least, uint64_t most, uint64_t *number)
{
	const char *value = variable_value(name);

	return value && word_number(value, least, most, number) ? word_blame(name) : 0;
}

static bool is_blank(const char *text)
{
	return text[strspn(text, SPACES)] == '\0';
}

/* Not tolower(), which follows the program's locale. */
static int folded(char letter)
{
	if (letter == '-')
		return '_';
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool word_is(const char *text, const char *word)
{
	for (text += strspn(text, SPACES); *word; text++, word++)
		if (folded(*text) != folded(*word))
			return false;
	return is_blank(text);
}

int word_choose(const char *text, const char *const *words)
{
	char choices[ERROR_TEXT_MAX] = "";
	size_t used = 0;

	for (int i = 0; words[i]; i++) {
		if (word_is(text, words[i]))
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

int word_switch(const char *text, bool *on)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (word_is(text, words[i])) {
			*on = i % 2;
			return 0;
		}
	}
	return fail(EINVAL, "'%.40s' is neither on nor off", text);
}

struct decimal {
	uint64_t whole;
	double fraction;
};

struct unit {
	const char *name;
	uint64_t size;
};

/* Returns what follows it, or NULL. Not strtod(), which takes the program's decimal sign. */
static const char *take_decimal(const char *text, struct decimal *number)
{
	double place = 1;
	char *end;

	text += strspn(text, SPACES);
	if (!isdigit((unsigned char)text[*text == '.']))
		return NULL;
	errno = 0;
	*number = (struct decimal){ .whole = strtoull(text, &end, 10) };
	if (errno == ERANGE)
		return NULL;
	if (*end == '.')
		for (end++; isdigit((unsigned char)*end); end++)
			number->fraction += (*end - '0') * (place /= 10);
	return end + strspn(end, SPACES);
}

/* Rounds to the nearest. False if the result is over `most`. */
static bool multiply(struct decimal number, uint64_t unit, uint64_t most, uint64_t *result)
{
	const uint64_t rest = ((uint64_t)(2 * number.fraction * (double)unit) + 1) / 2;

	if (rest > most || number.whole > (most - rest) / unit)
		return false;
	*result = number.whole * unit + rest;
	return true;
}

/* Reads a number with an optional k, M, G or T. With an i, such as Ki, the base is 1024. */
static bool take_amount(const char *text, uint64_t base, const char *suffix, uint64_t *amount)
{
	static const char prefixes[] = "kmgt";
	struct decimal number;
	uint64_t unit = 1;

	if (!(text = take_decimal(text, &number)))
		return false;

	const char *prefix = *text ? strchr(prefixes, folded(*text)) : NULL;

	if (prefix) {
		const bool is_binary = folded(text[1]) == 'i';

		for (const char *each = prefixes; each <= prefix; each++)
			unit *= is_binary ? 1024 : base;
		text += 1 + is_binary;
	}
	return (prefix || number.fraction == 0) && (is_blank(text) || word_is(text, suffix)) &&
	       multiply(number, unit, UINT64_MAX, amount);
}

int word_size(const char *text, uint64_t *size)
{
	return take_amount(text, 1024, "b", size)
		       ? 0
		       : fail(EINVAL, "'%.40s' is not a size such as 8, 4k or 1.5MiB", text);
}

int word_count(const char *text, uint64_t *count)
{
	return take_amount(text, 1000, "", count)
		       ? 0
		       : fail(EINVAL, "'%.40s' is not a count such as 500 or 1k", text);
}

static bool is_zero(struct decimal number)
{
	return number.whole == 0 && number.fraction == 0;
}

int word_duration(const char *text, int64_t *duration)
{
	static const struct unit units[] = { { "ns", 1 },
					     { "us", MICROSECOND },
					     { "µs", MICROSECOND },
					     { "ms", MILLISECOND },
					     { "s", SECOND },
					     { "min", 60 * SECOND },
					     { "h", 3600 * SECOND },
					     { "", 1 } };
	struct decimal number;
	const char *unit = take_decimal(text, &number);
	uint64_t nanoseconds;

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++) {
		if (!word_is(unit, units[i].name) || (!*unit && !is_zero(number)))
			continue;
		if (!multiply(number, units[i].size, SECOND * 3600 * 24 * 365, &nanoseconds))
			return fail(EINVAL, "'%.40s' is longer than a year", text);
		*duration = (int64_t)nanoseconds;
		return 0;
	}
	return fail(EINVAL,
		    "'%.40s' is not a time such as 500ms: the units are ns, us, ms, s, min, h",
		    text);
}

int word_share(const char *text, double *share)
{
	struct decimal number;
	const char *unit = take_decimal(text, &number);

	if (!unit || (double)number.whole + number.fraction > 100 ||
	    !(word_is(unit, "%") || (is_zero(number) && !*unit)))
		return fail(EINVAL,
			    "'%.40s' is not a share from 0%% to 100%%, such as 2%% or 0.5%%", text);
	*share = ((double)number.whole + number.fraction) / 100;
	return 0;
}
