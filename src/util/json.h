/*
 * Writes JSON, for the libraries' answers to `adverb status`. They land in other people's
 * processes, so they bring no JSON library along.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
	FILE *file;
	bool follows_value;
};

/* `key` is NULL in an array. `bracket` is one of {, [, ] and }. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
void json_count(struct json *json, const char *key, uint64_t value);
void json_flag(struct json *json, const char *key, bool value);
/* NULL and "" become null, and bytes beyond ASCII question marks. */
void json_text(struct json *json, const char *key, const char *value);
