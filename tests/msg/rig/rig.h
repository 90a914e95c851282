/* All that a messaging test needs. Tests register themselves; runner.c has main(). */
#pragma once

#include "rig/buffer.h"
#include "rig/message.h"
#include "rig/node.h"
#include "support/pattern.h"
#include "support/prng.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct msg_test {
	const char *name;
	const char *file;
	int line;
	void (*body)(void);
};

void msg_test_add(struct msg_test test);

/*
 * Once the body returns, the test fails if an operation's event went unclaimed, or if closing the
 * endpoints leaves a descriptor, thread or shared mapping behind.
 */
#define MSG_TEST(name) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) \
	{ \
		msg_test_add((struct msg_test){ #name, __FILE__, __LINE__, name }); \
	} \
	static void name(void)

/* A test of two connected endpoints with default options; `b` has dialled `a`. */
#define PAIR_TEST(name) \
	static void name##_body(struct node *a, struct node *b); \
	MSG_TEST(name) \
	{ \
		struct node *first = node_open(NULL); \
		name##_body(first, node_join(first, NULL)); \
	} \
	static void name##_body(struct node *a, struct node *b)

/* Runs `undo` once when the current test ends, pass or fail, before its endpoints close. */
void at_test_end(void (*undo)(void));

/* Ends the test as skipped, and prints why, unless `condition` holds. */
void skip_unless(bool condition, const char *why);

/* Changes the environment until the current test ends. NULL removes the variable. */
void set_variable(const char *name, const char *value);

#define for_each(item, array) \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + ARRAY_SIZE(array); \
	     (item)++)
