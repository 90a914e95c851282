/* Cuts a list such as "a=1, b" into its items, in place. words.h then reads each one. */
#pragma once

/* Cuts the spaces from both ends. */
char *item_trim(char *text);
/* Cuts the next non-empty, trimmed item from a comma-separated list; NULL at the end. */
char *item_next(char **list);
/* Cuts the next key=value from such a list, and returns the key. A bare key has the value "". */
const char *item_next_setting(char **list, const char **value);
