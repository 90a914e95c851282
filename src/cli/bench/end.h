/* One end of a measurement, and its memory. */
#pragma once

#include "cli/bench/plan.h"
#include "cli/bench/pool.h"

/* The leader connects, starts each round and holds the clock. */
enum role { LEADER, FOLLOWER };

/* Holds message number `i` of a round at bytes + i * stride. */
struct box {
	uint8_t *bytes;	     /* NULL if no data goes this way */
	struct adv_mem *mem; /* NULL if it needs no registration */
	struct pool pool;    /* how fresh data divides `bytes` */
};

/* Every operation moves bytes from one end's outbox to the other's inbox. */
struct end {
	struct session *session;
	struct plan plan;
	enum role role;
	struct box outbox, inbox;
	struct adv_key remote;	  /* of the box that our puts or gets reach */
	size_t stride;		  /* 0 unless verifying: one buffer serves every message */
	struct adv_range *ranges; /* room for one batch */
	uint64_t pieces;	  /* how many a batch chooses from */
	uint64_t round_max;	  /* messages that the boxes can take */
	uint64_t moved;		  /* messages in earlier rounds */
};

/* Allocates the boxes and exchanges keys. */
void end_open(struct end *end, struct session *session, const struct plan *plan, enum role role);
/* Closes the session too. */
void end_close(struct end *end);

/* Before and after a round of `count` messages. Unless verifying, they touch no memory. */
void end_fill_outbox(const struct end *end, uint64_t count);
void end_check_inbox(struct end *end, uint64_t count);
