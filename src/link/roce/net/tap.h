/* The way out for packets while they are captured, or faults are injected into them. */
#pragma once

#include "diagnose/fault/delay_line.h"
#include "link/roce/core/batch.h"

/* Each is counted apart, so that when acknowledgements happen to go changes no request's fate. */
enum tap_stream { TAP_REQUESTS, TAP_RESPONSES, TAP_DATAGRAMS, TAP_STREAMS };

struct tap {
	/* Sends one packet, whose ICRC is for an IPv4 ID of 0. */
	void (*send)(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes,
		     uint32_t size);
	struct packet_stream streams[TAP_STREAMS];
	struct delay_line line;
	uint64_t dropped;
};

void tap_init(struct tap *tap, struct reactor *reactor, int device,
	      void (*send)(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes,
			   uint32_t size));
/* Sends what is still held. */
void tap_close(struct tap *tap);
/* Returns false if it has left the bursts to the caller. */
bool tap_take(struct tap *tap, const struct batch *batch);
