/* Reading what people type. Letter case and surrounding spaces never matter. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes, with an optional binary unit: 4096, 4k, 4Ki, 4KB, 4KiB, 1.5M. Rounds to the nearest. */
bool parse_size(const char *text, uint64_t *size);
/* A number of things, so 1k is 1000 and 1.5M is 1500000. 1Ki is 1024. */
bool parse_count(const char *text, uint64_t *count);
/* on, yes, true or 1; off, no, false or 0. */
bool parse_switch(const char *text, bool *on);

/* Cuts the spaces from both ends, in place. */
char *parse_trim(char *text);
/* Cuts the next non-empty, trimmed item from a comma-separated list; NULL at the end. */
char *parse_next_item(char **list);
/* Cuts the next key=value from such a list, and returns the key. A bare key has the value "". */
const char *parse_next_setting(char **list, const char **value);
