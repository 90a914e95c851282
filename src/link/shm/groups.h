/*
 * Multicast on one host, for datagram.c. A shard binds one socket name for each group that it is a
 * member of, and one for each that it sends to. The names end in its block of QP numbers. A sender
 * finds the members by trying every block, and tries again whenever a new member sends to its name.
 */
#pragma once

#include "link/shm/shm.h"

/*
 * The member with the lowest block above `after`; false if there is none. With `after` 0, the
 * members are first brought up to date.
 */
bool groups_next_member(struct shm_link *link, const union ibv_gid *gid, uint32_t after,
			struct qpn_block *member);
void groups_free(struct shm_link *link);
