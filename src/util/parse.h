/* Reading what people type. Letter case and surrounding spaces never matter. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A whole number of bytes with an optional binary unit: 4096, 4k, 4K, 4KB, 4KiB, 1M, 5G. */
bool parse_size(const char *text, uint64_t *size);
/* on, yes, true or 1; off, no, false or 0. */
bool parse_switch(const char *text, bool *on);

/* Cuts the spaces from both ends, in place. */
char *parse_trim(char *text);
/* Cuts the next non-empty, trimmed item from a comma-separated list; NULL at the end. */
char *parse_next_item(char **list);
