/*
 * The provider's own tags. Their top four bits are a kind, and the rest is a number. Untagged
 * messages have one such tag, so they never match tagged receives.
 */
#pragma once

#include <stdint.h>

enum control_kind {
	CONTROL_UNTAGGED = 8,
	CONTROL_ANSWER, /* numbered as the question; its `imm` is 0, or an error with a sentence */
	CONTROL_SELF,	/* from an endpoint to itself, with a random number */
	/* A standing receive takes these. */
	CONTROL_ASK_NAME = 12, /* the answer is a struct name */
	CONTROL_ASK_KEY,       /* `imm` is the key, and the answer a struct grant */
	CONTROL_WRITTEN,       /* the number is a write's length, and `imm` its remote CQ data */
	CONTROL_CHANGED,       /* the same for an atomic */
};

enum { CONTROL_SHIFT = 60 };

#define CONTROL_NUMBER_BITS (UINT64_MAX >> (64 - CONTROL_SHIFT))
#define CONTROL_SERVED_BITS (UINT64_MAX >> 2)
#define UNTAGGED ((uint64_t)CONTROL_UNTAGGED << CONTROL_SHIFT)

static inline uint64_t control_tag(enum control_kind kind, uint64_t number)
{
	return (uint64_t)kind << CONTROL_SHIFT | (number & CONTROL_NUMBER_BITS);
}
