/*
 * Words and numbers in options and variables. Letter case and surrounding spaces never matter, and
 * a hyphen is as good as an underscore. A failure is -EINVAL, described with the word at fault and
 * what would be valid.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* NULL if it is unset or empty. */
const char *variable_value(const char *name);
/* Puts the name of what was being read before this thread's last error. Returns -EINVAL. */
int word_blame(const char *name);
/* These leave the result alone if the variable is unset. */
int variable_switch(const char *name, bool *on);
int variable_number(const char *name, uint64_t least, uint64_t most, uint64_t *number);

bool word_is(const char *text, const char *word);
/* Returns the word's place in the list, which ends with NULL. */
int word_choose(const char *text, const char *const *words);
/* In decimal, or in hexadecimal after 0x. */
int word_number(const char *text, uint64_t least, uint64_t most, uint64_t *number);
/* on, yes, true or 1; off, no, false or 0. */
int word_switch(const char *text, bool *on);
/* Bytes, with an optional binary unit: 4096, 4k, 4Ki, 4KB, 4KiB, 1.5M. Rounds to the nearest. */
int word_size(const char *text, uint64_t *size);
/* A number of things, so 1k is 1000 and 1.5M is 1500000. 1Ki is 1024. */
int word_count(const char *text, uint64_t *count);
/* Such as 500ms or 1.5s, in nanoseconds; at most a year. */
int word_duration(const char *text, int64_t *duration);
/* Such as 2% or 0.5%, as a number from 0 to 1. */
int word_share(const char *text, double *share);
