/* Checking the packets that arrive, and sending each where it belongs. */
#pragma once

#include "msg/verbs/nic.h"

/* The counts wrap. */
struct inbox {
	uint32_t received;	   /* numbered packets */
	uint32_t messages, credit; /* arrived, and those whose credit is free to go back */
	uint32_t unacknowledged, acknowledge_at;
	uint32_t credit_limit;
	bool ack_due;
};

struct conn;

/* Sets how often to acknowledge, by how many credits are not being withheld. */
void inbox_set_pace(struct conn *conn);
/* A receive completion, successful or not. */
void inbox_take(struct adv_ep *ep, struct nic *nic, const struct ibv_wc *wc);
