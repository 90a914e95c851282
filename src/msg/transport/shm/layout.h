/*
 * The sealed memfd of one connection, which only its two ends map. Either may be hostile, so each
 * reads a field once, checks the copy, and keeps its own positions in private memory.
 */
#pragma once

#include "util/number.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
	RING_SLOTS = 512,
	RING_BYTES = 512 * KIB,
	SLOT_BYTES = 48,
	/* Processors fetch lines in pairs, so words of different writers are this far apart. */
	LINE_PAIR = 128,
	LAYOUT_PAGE = 4096,
};

/* A packet's header, with its body if that is short. A longer body is next in the ring's bytes. */
struct slot {
	/* Stored last: the stamp in the low half, then the length (20 bits), type (8) and flags. */
	_Atomic uint64_t header;
	_Atomic uint64_t tag;
	uint8_t bytes[SLOT_BYTES];
};

/* What a ring's writer must do after it has published a slot. */
enum attention {
	ATTENTION_FENCED,  /* the reader polls, but may soon sleep: fence, and look again */
	ATTENTION_ASLEEP,  /* ring its doorbell, and leave FENCED */
	ATTENTION_POLLING, /* nothing: the reader uses a heavy barrier before it sleeps */
};

struct ring_control {
	/* The reader's position: slots in the low half, bytes in the high. */
	alignas(LINE_PAIR) _Atomic uint64_t taken;
	alignas(LINE_PAIR) _Atomic uint32_t attention;
	/* The writer sleeps until `taken` moves. */
	alignas(LINE_PAIR) _Atomic uint32_t wants_room;
	/* Of the writer's regions that the reader has mapped: see struct mapping_ops. */
	alignas(LINE_PAIR) _Atomic uint32_t revocations;
	_Atomic uint32_t copying;
};

struct ring {
	alignas(LAYOUT_PAGE) struct slot slots[RING_SLOTS];
	uint8_t bytes[RING_BYTES];
};

/* The dialler writes the first ring. */
struct shared_rings {
	struct ring_control controls[2];
	struct ring rings[2];
};
