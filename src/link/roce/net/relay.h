/*
 * Passes packets on to the shard that they are for. The RoCEv2 link reads another's packets when
 * shards share a slot, or when the kernel has merged packets for several.
 */
#pragma once

#include "link/common/names.h"
#include "link/roce/net/udp_rx.h"

/* The socket that this block's packets are passed to, or a negative errno. */
int relay_open(const char *fabric, struct qpn_block block);
/* Returns whether the block's owner had room for the packets. */
bool relay_send(int socket, const char *fabric, struct qpn_block block,
		const struct delivery *delivery);
/* Like udp_rx_read(). */
uint32_t relay_read(struct udp_rx *udp_rx, int socket);
