/* An endpoint's settings, from $ADVERB_TUNE and the option `tune`. docs/settings.md lists them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sharing { SHARING_NONE, SHARING_XRC };
enum registration { REGISTRATION_AUTO, REGISTRATION_EACH, REGISTRATION_CACHE, REGISTRATION_BOUNCE };
enum users { USERS_SAME, USERS_ANY };
enum { TUNE_TEXT_MAX = 200, TUNE_PATH_MAX = 256 };

/* Times are in nanoseconds. */
struct tune {
	uint64_t eager;	    /* the largest small send; 0 for what suits each transport */
	uint64_t depth;	    /* messages in flight on one connection */
	uint64_t window;    /* bytes of small messages in flight on one connection */
	bool window_grows;  /* neither of those two was given */
	uint64_t slots;	    /* receive slots on each verbs device */
	uint64_t split;	    /* from this size, both ends of the software device copy half */
	uint64_t fragments; /* the most pieces of one buffer that are registered for RDMA */
	uint64_t bundle;    /* small sends that come closer than this share packets */
	uint64_t cache;	    /* bytes that each verbs device keeps registered */
	uint64_t traffic_class, service_level;
	uint64_t pkey;			       /* 0 for the first in the port's table */
	unsigned registration, sharing, users; /* as in the enums */
	bool checksum, progress;
	int64_t peer_timeout;
	int64_t backoff;   /* the longest pause between two attempts */
	int64_t keepalive; /* of silence on the socket, before it is probed */
	/* These are empty unless given. */
	char domain[TUNE_PATH_MAX];	/* the XRC domain's file */
	char advertise[TUNE_TEXT_MAX];	/* the address that peers are told */
	char congestion[TUNE_TEXT_MAX]; /* TCP's congestion control */
};

/* The defaults, then $ADVERB_TUNE, then `text`, which may be NULL. */
int tune_read(struct tune *tune, const char *text);
/* Takes only the settings that a running endpoint can change, and all or none. */
int tune_change(struct tune *tune, const char *text);
