/*
 * RDMA reads and writes that the requester carries out alone, after checking the responder's
 * tables. transmit.c tries them before the ring.
 */
#pragma once

#include "link/shm/transmit.h"

enum direct_result {
	DIRECT_COPIED,
	DIRECT_DECLINED, /* not allowed, no longer allowed, or not possible this way */
	DIRECT_BAD_LOCAL,
};

/* The first way that works for this read or write; WAY_RING if none does. */
enum way direct_way(struct shm_sender *sender, const struct send_queue *sq, const struct wqe *wqe);
/* Copies `length` bytes from sq->offset on, by sq->shm.way. */
enum direct_result direct_copy(struct shm_sender *sender, const struct send_queue *sq,
			       const struct wqe *wqe, uint32_t length);
