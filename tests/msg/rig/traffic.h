/*
 * One end of a seeded two-way flood: messages of mixed sizes and flags, received in order and
 * checked, and puts that are read back. Both ends run one, in one process or in two.
 */
#pragma once

#include "rig/message.h"

enum { TRAFFIC_SLOTS = 12, TRAFFIC_LANES = 3 };
#define TRAFFIC_ENDLESS UINT64_MAX

struct traffic_plan {
	uint64_t messages; /* each way; puts and gets go on for as long */
	size_t largest;
	bool may_end;	/* operations may fail with -ECONNRESET */
	bool untrusted; /* anything may fail or be wrong, but each operation still ends once */
};

/* A buffer and the operation that has it. */
struct traffic_slot {
	enum { SLOT_SEND, SLOT_RECEIVE, SLOT_PUT, SLOT_GET, SLOT_KEY } job;
	adv_op op; /* 0 while idle */
	uint64_t number;
	size_t length;
	uint8_t *bytes;
};

struct traffic {
	struct node *node;
	adv_peer peer;
	struct traffic_plan plan;
	struct prng prng;
	struct traffic_slot sends[TRAFFIC_SLOTS], receives[TRAFFIC_SLOTS], lanes[TRAFFIC_LANES];
	struct traffic_slot key_receive;
	struct adv_key peer_key;
	bool has_key, awaits_ready, ended;
	int down_status;
	uint64_t sent, receives_posted, received, read_back, failed;
	unsigned pending;
};

/* On node->peer, whose other end must have the same `messages` and `largest`. */
struct traffic *traffic_start(struct node *node, struct traffic_plan plan);
/* Claims the connection's DONE, READY and DOWN events and posts more; false if nothing changed. */
bool traffic_step(struct traffic *traffic);
bool traffic_finished(const struct traffic *traffic);
/* Steps both and polls once, or sleeps if neither can go on. `second` may be NULL. */
void traffic_advance(struct traffic *first, struct traffic *second);
/* Advances both until they have finished. */
void traffic_run(struct traffic *first, struct traffic *second);
/* A whole flood between two nodes of this process. */
void traffic_flood(struct node *a, struct node *b, struct traffic_plan plan);
