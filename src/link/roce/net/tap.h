/* Captures outgoing packets and injects faults into them. udp_tx.c offers it every batch first. */
#pragma once

#include "diagnose/fault/delay_line.h"
#include "link/roce/core/batch.h"

/* Each stream is counted apart, so the timing of acknowledgements changes no request's fate. */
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
/* Returns false if the tap has left the bursts for the caller to send. */
bool tap_take(struct tap *tap, const struct batch *batch);
