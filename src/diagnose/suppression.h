/*
 * The kinds of finding that `--check` has, and the parser of `--suppress`. The launcher checks the
 * list, and the device obeys it.
 */
#pragma once

#include <stdint.h>

#define SUPPRESS_VARIABLE "ADVERB_SUPPRESS"

#define FINDING_KINDS(X) \
	X(BUFFER_REUSE, "buffer-reuse") \
	X(FENCE, "fence") \
	X(UNMAPPED, "unmapped") \
	X(LOCKED_MEMORY, "locked-memory") \
	X(CQ_SIZE, "cq-size") \
	X(UNACKED_EVENT, "unacked-event") \
	X(LEAK, "leak") \
	X(GRH, "grh") \
	X(IP_VERSION, "ip-version") \
	X(QKEY, "qkey") \
	X(ATOMIC_LENGTH, "atomic-length") \
	X(SEND_OPS, "send-ops") \
	X(WC_FLAGS, "wc-flags") \
	X(GID, "gid") \
	X(PATH_MTU, "path-mtu") \
	X(READ_DEPTH, "read-depth")

enum finding_kind {
#define ENUMERATOR(name, word) FINDING_##name,
	FINDING_KINDS(ENUMERATOR)
#undef ENUMERATOR
		FINDING_KIND_COUNT
};

enum { SUPPRESSIONS_TEXT_MAX = 4096 };

const char *finding_kind_word(enum finding_kind kind);
/* Reads "KIND[:PROGRAM],...". Gives a bit for each kind that is off in the program of that name. */
int suppressions_parse(const char *list, const char *program, uint64_t *kinds);
