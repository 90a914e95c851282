/*
 * A CQ must have room for every work request that may be flushed at once. So a connection has a
 * narrow quota of them, and only a few busy ones at a time are lent the whole of their queues.
 */
#pragma once

#include "msg/wire/record.h"
#include "util/list.h"

struct conn;

struct quota {
	uint32_t reserved; /* entries of the CQ */
	struct list_mark wide;
	uint32_t posted_mark; /* narrow: when it became so. Wide: at the last look */
};

struct quota_pool {
	struct list wide;
	uint32_t wide_count;
	bool is_short; /* a connection has asked in vain */
};

/* What a connection of this depth takes when it is wide. */
uint32_t quota_widest(uint32_t depth);
/* The work requests that a lane's QP must hold, besides its marker. */
uint32_t quota_capacity(const struct conn *conn, enum lane_kind kind);

int quota_open(struct conn *conn);
void quota_close(struct conn *conn);
/* Widens a narrow connection if it has posted, or is about to post, enough to deserve it. */
void quota_consider(struct conn *conn, uint32_t waiting);
/* Takes back what idle connections hold. */
void quota_reclaim(struct adv_ep *ep);
