/*
 * Outgoing packets, gathered into bursts that the kernel can cut up again (GSO). The core adds
 * packets, and net/udp_tx.c sends the bursts.
 */
#pragma once

#include "link/interface/ip_info.h"
#include "link/roce/core/packet.h"

enum {
	BATCH_BYTES = 128 * KIB,
	BATCH_BURSTS = 64,
	BURST_BYTES = 65000,
	BURST_PACKETS = 64, /* the limit of older kernels */
};

/* Packets for one process. All but the last have the size of the first. */
struct burst {
	struct ip_info ip;
	uint32_t block; /* of QP numbers */
	uint32_t start, size;
	uint32_t packet_size, packets;
};

struct batch {
	void (*send)(struct batch *batch); /* must take all the bursts */
	bool segments;			   /* whether a burst may hold several packets */
	uint32_t count, used;
	uint32_t added; /* the size of the packet that awaits batch_commit() */
	struct burst bursts[BATCH_BURSTS];
	uint8_t bytes[BATCH_BYTES];
};

/* Returns where the payload goes. Unless the packet is committed, the next replaces it. */
uint8_t *batch_add(struct batch *batch, const struct packet *packet);
void batch_commit(struct batch *batch, const struct ip_info *ip);
void batch_flush(struct batch *batch);
