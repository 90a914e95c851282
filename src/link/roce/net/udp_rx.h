/* Reads packets and their IP addressing from a socket on the RoCEv2 port, for the link and QP1. */
#pragma once

#include "link/interface/ip_info.h"
#include "util/number.h"

enum { UDP_RX_DELIVERIES = 4, DELIVERY_MAX = 64 * KIB };

/* Packets that came together. All but the last have `packet_size` bytes. */
struct delivery {
	struct ip_info ip;
	uint32_t size, packet_size;
	const uint8_t *bytes;
};

struct udp_rx {
	bool is_flowing; /* the last read found something */
	struct delivery deliveries[UDP_RX_DELIVERIES];
	uint8_t buffers[UDP_RX_DELIVERIES][DELIVERY_MAX];
};

/* A socket that shares `port` with this user's others, not yet bound; or a negative errno. */
int udp_rx_open(int family);
/* Never blocks. Returns how many deliveries it has filled in. */
uint32_t udp_rx_read(struct udp_rx *udp_rx, int socket, uint16_t port);
