/*
 * What a shard gives its link, and the types in which the link reports back. The device and both
 * links include this.
 */
#pragma once

#include "link/common/settings.h"
#include "link/interface/send_queue.h"
#include "util/reactor.h"
#include "util/timer.h"

#include <stddef.h>
#include <sys/types.h>

struct shard;

/* What the link borrows from its shard. */
struct link_host {
	struct shard *shard;
	struct reactor *reactor; /* run by the engine */
	struct timers *timers;
	int wake_fd; /* an eventfd that wakes the engine */
	int device;  /* its number, which faults go by */
};

/* Whether the program is polling this shard, which tells peers if they must wake its engine. */
enum poll_state {
	POLL_STATE_ASLEEP,  /* peers must wake the engine */
	POLL_STATE_WATCHED, /* the program polls; falling asleep is cheap, at a fence per message */
	POLL_STATE_POLLED,  /* the program polls; messages are cheap, falling asleep is not */
};

enum { LINK_COUNTERS_MAX = 24 };

/* What a link knows of a connected send queue's peer. */
struct link_view {
	const char *link, *copy_path, *reason;
	uint64_t retransmits;
	/*
	 * Set for a peer on this host, where known. The peer writes the tables, so check what is
	 * read.
	 */
	pid_t pid;
	const struct rights *rights;
	const struct qp_rights *qp;
};

struct counter {
	const char *name;
	uint64_t value;
};
