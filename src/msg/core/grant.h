/*
 * Direct access, at a region's owner. A peer asks for it once, and gets an RDMA key or a memfd to
 * map. The owner remembers the grant, to take it back when the region is released.
 */
#pragma once

#include "msg/core/core.h"

/* Answers ASK_ACCESS. */
void grant_answer(struct peer *peer, uint64_t region_name);
/* With `await_copies`, returns false if a peer may still be in the middle of one. */
bool grants_revoke(struct adv_mem *region, bool await_copies);
/* The peer's pipe is about to close. */
void grants_drop_all(struct peer *peer);
