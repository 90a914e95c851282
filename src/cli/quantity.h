/* Formats sizes and rates for the subcommands' output. */
#pragma once

#include <stdio.h>

struct quantity {
	char text[48];
};

/* With three digits or so and a decimal prefix: "12.3 MB/s". */
static inline struct quantity quantity_of(double value, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P" };
	struct quantity quantity;
	size_t power = 0;

	for (; value >= 999.5 && power + 1 < sizeof(prefixes) / sizeof(*prefixes); power++)
		value /= 1000;
	snprintf(quantity.text, sizeof(quantity.text), "%.3g %s%s", value, prefixes[power], unit);
	return quantity;
}
