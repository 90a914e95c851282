/* The inside of the shared-memory transport, for the files of this folder. */
#pragma once

#include "msg/transport/shm/ring.h"
#include "msg/transport/shm/shm.h"
#include "msg/transport/upcalls.h"

struct shm {
	struct transport transport;
	struct list polled; /* pipes whose rings each turn looks at; the rest are parked */
	uint32_t polled_count;
	uint32_t arms;		/* so far */
	bool has_heavy_barrier; /* this process can make one, and is reached by others' */
	bool may_map;
	uint64_t host;
	struct watch arrivals; /* a datagram socket, to which diallers pass their rings */
	struct list expecting; /* accepted pipes whose rings have not come */
};

struct shm_pipe {
	struct pipe pipe;
	struct ring_writer out;
	/* The reader's attention that needs no fence; impossible where it could not reach us. */
	uint32_t unfenced;
	struct ring_reader in;
	uint32_t written_when_read; /* out.at.slots, at the latest read */
	struct list_mark polled;
	bool wants_room, is_broken, is_up;
	bool is_unfenced;	   /* we have said ATTENTION_POLLING */
	uint32_t tells_awake;	   /* times that we have told our position since the last arming */
	uint32_t arms_seen;	   /* at the latest of those */
	uint32_t activity_seen;	   /* at the last housekeeping */
	uint32_t idle_periods;	   /* housekeepings that found none, in a row */
	uint32_t given_back_at;	   /* out.at.slots, when our ring's pages were last given back */
	struct timer housekeeping; /* a lazy timer; while dialling, it tries again instead */

	struct shm *shm;
	struct shared_rings *shared;
	struct watch doorbell; /* our end of a Unix socket pair */
	int passed;	       /* a descriptor that came through it, or -1 */
	bool is_trusted;       /* the peer is this user, or root */

	/* Only for set-up. */
	bool dialled;
	uint64_t secret, peer_incarnation;
	struct list_mark expecting;
	int unsent[2]; /* the memfd, and the peer's end of the socket pair */
};

static inline struct shm_pipe *shm_pipe_of(struct pipe *pipe)
{
	return container_of(pipe, struct shm_pipe, pipe);
}
