/* Reading the option structs of adverb.h, and the tuning that changes only speed and pace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Copies a struct that starts with its size into one of `known` bytes, zeroing what it lacks.
 * `given` may be NULL. Its second member is flags, which must be among `allowed_flags`.
 */
int options_read(const void *given, void *into, size_t known, uint32_t allowed_flags);

enum sharing { SHARING_NONE, SHARING_XRC };
enum registration { REGISTRATION_AUTO, REGISTRATION_EACH, REGISTRATION_CACHE, REGISTRATION_BOUNCE };
enum { TUNE_PATH_MAX = 256 };

struct tune {
	uint64_t eager;	    /* the largest small send; 0 until the devices have chosen */
	uint64_t depth;	    /* messages in flight on one connection */
	uint64_t window;    /* bytes retained for one connection */
	uint64_t slots;	    /* receive slots on each device */
	uint64_t split;	    /* from this size, both ends copy half of a message */
	uint64_t fragments; /* pieces of a receive buffer in one grant */
	uint64_t bundle;    /* tiny sends less than this many nanoseconds apart are bundled */
	uint64_t cache;	    /* bytes that each device keeps registered */
	unsigned registration, sharing; /* as in the enums */
	char domain[TUNE_PATH_MAX];	/* the XRC domain's file; empty for the usual one */
	bool checksum;
	int64_t peer_timeout; /* these three are in nanoseconds */
	int64_t backoff;      /* the longest pause between two attempts */
	int64_t keepalive;    /* of silence on the socket, before it is probed */
};

/* The defaults, then $ADVERB_TUNE, then `text`, which may be NULL. */
int tune_read(struct tune *tune, const char *text);
/* Takes only the settings that a running endpoint can change, and all or none. */
int tune_change(struct tune *tune, const char *text);
