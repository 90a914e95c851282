/* Reading packets, with the facts of their IP headers, from a socket on the RoCEv2 port. */
#pragma once

#include "link/ends.h"
#include "util/number.h"

enum { INTAKE_DELIVERIES = 4, DELIVERY_MAX = 64 * KIB };

/* Packets that came together. All but the last have `packet_size` bytes. */
struct delivery {
	struct ends ends;
	uint32_t size, packet_size;
	const uint8_t *bytes;
};

struct intake {
	bool is_flowing; /* the last read found something */
	struct delivery deliveries[INTAKE_DELIVERIES];
	uint8_t buffers[INTAKE_DELIVERIES][DELIVERY_MAX];
};

/* A socket that shares `port` with this user's others, not yet bound; or a negative errno. */
int intake_open(int family);
/* Never blocks. Returns how many deliveries it has filled in. */
uint32_t intake_read(struct intake *intake, int socket, uint16_t port);
