/*
 * Words and numbers in options and variables. Letter case and surrounding spaces never matter.
 * A failure is -EINVAL, described with the word at fault and what would be valid.
 */
#pragma once

#include <stdint.h>

/* Each list ends with NULL. */
extern const char *const log_level_words[];

/* NULL if it is unset or empty. */
const char *variable_value(const char *name);

/* Returns the word's place in the list. */
int word_choose(const char *text, const char *const *words);
/* In decimal, or in hexadecimal after 0x. */
int word_number(const char *text, uint64_t least, uint64_t most, uint64_t *number);
