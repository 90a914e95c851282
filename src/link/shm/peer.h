/*
 * The other end of one channel, as senders and receivers both see it: its socket, its board, and
 * whether it lives.
 */
#pragma once

#include "link/shm/shm.h"
#include "util/barrier.h"

struct shm_peer;

/* What a sender and a receiver do differently. */
struct peer_role {
	/* The peer's greeting has been checked; `ring_fd` is the channel or the doorbell. */
	bool (*greeted)(struct shm_peer *peer, const struct notice *greeting, int ring_fd);
	/* The peer has died, hung up or broken the protocol. This must call peer_close(). */
	void (*lost)(struct shm_peer *peer);
};

/* Why greetings failed, if not because the peer had gone. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_OTHER_LAYOUT,
	OBSTACLE_WE_LACK_DESCRIPTORS,
	OBSTACLE_IT_LACKS_DESCRIPTORS,
};

struct shm_peer {
	const struct shm_board *board; /* NULL until it has greeted us */
	uint32_t always_fence;	       /* one of us has no heavy barriers */
	uint32_t woken_sleep;
	struct qpn_block block;
	struct shm_link *link;
	struct list borrowed, lent; /* its segments that we map; ours that it maps */

	const struct peer_role *role;
	struct watch socket, process;
	int wake_fd;
	pid_t pid; /* 0 unless we both know it by this number */
	enum obstacle obstacle;
	uint64_t guard, witness;

	struct notice greeting; /* ours, until the socket has taken it */
	int greeting_ring_fd;
	struct timer greeting_retry;
};

/* Takes the socket, even on failure. Refuses another user's. */
int peer_open(struct shm_peer *peer, struct shm_link *link, int socket,
	      const struct peer_role *role);
void peer_close(struct shm_peer *peer);
/* Sends a hello or a welcome, now or soon. `ring_fd` must stay open until it is answered. */
bool peer_greet(struct shm_peer *peer, struct notice greeting, int ring_fd);
/* Never blocks; false if the notice was not sent. `fd` may be -1. */
bool peer_notify(struct shm_peer *peer, struct notice notice, int fd);
bool peer_hung_up(const struct shm_peer *peer);
/* Wakes the peer's engine, once for each of its sleeps. */
void peer_wake(struct shm_peer *peer, uint32_t sleep);

/* Call after publishing to the peer. Returns the number of its sleep, or 0 if it is polling. */
static inline uint32_t peer_sleep(const struct shm_peer *peer)
{
	light_barrier(); /* pairs with the heavy barrier in shm_link_set_poll_state() */
	if (likely((load_relaxed(&peer->board->poll_state) | peer->always_fence) == SHOWN_POLLED))
		return 0;
	full_barrier();

	uint32_t poll_state = load_relaxed(&peer->board->poll_state);

	return poll_state >= SHOWN_ASLEEP ? poll_state : 0;
}
