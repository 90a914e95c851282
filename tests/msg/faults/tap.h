/* Spoils what an endpoint sends, on any transport, to see what its peer makes of it. */
#pragma once

#include "msg/wire/frame.h"
#include "rig/node.h"

/* Sees each packet for node->peer as the core hands it to the pipe. Needs progress=off. */
void tap_packets(struct node *node, void (*spoil)(struct packet *packet, uint8_t *body));
/* Sees each run of frames as it goes to a verbs device or a TCP socket. Call spy_start() first. */
void tap_frames(void (*spoil)(uint8_t *frames, size_t length));
