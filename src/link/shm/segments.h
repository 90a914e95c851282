/*
 * A segment is registered memory that the device allocated as one memfd, which peers map on first
 * use. direct.c copies through such mappings. Mapping is asynchronous; until it is done, traffic
 * takes another path.
 */
#pragma once

#include "link/shm/peer.h"

/* Where those bytes of the peer's segment are mapped here, or NULL. */
uint8_t *segment_borrowed(struct shm_peer *peer, uint32_t key, uint64_t offset, uint64_t length,
			  bool to_write);
void segment_ask_for(struct shm_peer *peer, uint32_t key);

/* False if the notice makes no sense. `fd` stays the caller's. */
bool segments_notice(struct shm_peer *peer, const struct notice *notice, int fd);
void segments_forget_peer(struct shm_peer *peer);
