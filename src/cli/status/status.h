/* The parts of `adverb status`. A status is the object that --json prints. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/* Of one process, or with 0 of all. Exits if there is no such process. */
json_t *status_sample(pid_t pid);
/* Adds the rates, and leaves "waiting" only where nothing has moved since `earlier`. */
void status_compare(json_t *status, const json_t *earlier);
/* `pid` is the one that was sampled. */
void status_print(const json_t *status, pid_t pid);
void status_print_prometheus(const json_t *status);

static inline long long count_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* NULL if it is null. */
static inline const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline const char *text_or(const json_t *object, const char *key, const char *otherwise)
{
	return text_in(object, key) ? text_in(object, key) : otherwise;
}

#define for_each_in(item, object, key) \
	for (size_t item##_index = 0; \
	     ((item) = json_array_get(json_object_get(object, key), item##_index)); \
	     item##_index++)
