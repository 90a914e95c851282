#include "util/words.h"

#include "util/error.h"
#include "util/parse.h"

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

	if (value && !parse_switch(value, on))
		return fail(EINVAL, "%s: '%.40s' is neither on nor off", name, value);
	return 0;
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

/* Returns what follows it, or NULL. Not strtod(), which takes the program's decimal sign. */
static const char *take_decimal(const char *text, double *value)
{
	double scale = 1;
	bool has_digits = false, in_fraction = false;

	*value = 0;
	for (text += strspn(text, SPACES);; text++) {
		if (*text == '.' && !in_fraction) {
			in_fraction = true;
		} else if (isdigit((unsigned char)*text)) {
			*value = *value * 10 + (*text - '0');
			scale *= in_fraction ? 10 : 1;
			has_digits = true;
		} else {
			*value /= scale;
			return has_digits ? text : NULL;
		}
	}
}

int word_duration(const char *text, int64_t *duration)
{
	static const struct {
		const char *name;
		double size;
	} units[] = { { "ns", 1 },  { "us", 1e3 },   { "µs", 1e3 },   { "ms", 1e6 },
		      { "s", 1e9 }, { "min", 60e9 }, { "h", 3600e9 }, { "", 0 } };
	const double year = 365 * 24 * 3600e9;
	double value;
	const char *unit = take_decimal(text, &value);

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++) {
		if (!word_is(unit, units[i].name) || (units[i].size == 0 && value != 0))
			continue;
		if (!(value * units[i].size <= year))
			return fail(EINVAL, "'%.40s' is longer than a year", text);
		*duration = (int64_t)(value * units[i].size);
		return 0;
	}
	return fail(EINVAL,
		    "'%.40s' is not a time such as 500ms: the units are ns, us, ms, s, min, h",
		    text);
}

int word_share(const char *text, double *share)
{
	double percent;
	const char *unit = take_decimal(text, &percent);

	if (!unit || !(percent <= 100) || !(word_is(unit, "%") || (percent == 0 && is_blank(unit))))
		return fail(EINVAL,
			    "'%.40s' is not a share from 0%% to 100%%, such as 2%% or 0.5%%", text);
	*share = percent / 100;
	return 0;
}
