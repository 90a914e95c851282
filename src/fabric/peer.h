/* An endpoint's connection for each entry of its address vector, and the way back from one. */
#pragma once

#include "fabric/provider.h"

#include <stdbool.h>

struct endpoint;

struct peer {
	/* Both are 0 until the connection is known. They differ only for the endpoint itself. */
	adv_peer to, from;
	adv_peer asked; /* a connection of its own, on which a bare address is asked for its name */
	bool is_self;	/* a bare address has turned out to be the endpoint's own */
	int error;	/* once it has ended: why, as a negative errno and a sentence */
	char *sentence;
};

struct peers {
	struct peer *by_addr;
	size_t count;
	struct source {
		adv_peer handle;
		fi_addr_t addr;
		uint64_t additions; /* when the look-up failed */
	} * by_index;		    /* ADV_PEER_INDEX() */
	size_t index_count;
	uint64_t additions;
};

/* Makes a handle for an entry of the address vector. Nothing is dialled before its first use. */
int peer_add(struct endpoint *ep, fi_addr_t addr);
void peer_remove(struct endpoint *ep, fi_addr_t addr);
void peers_free(struct peers *peers);

/* For a peer with no connection yet. -FI_EAGAIN while it is being found. */
COLD int peer_resolve(struct endpoint *ep, fi_addr_t addr);
/* FI_ADDR_NOTAVAIL if the sender is not in the address vector. */
fi_addr_t peer_source(struct endpoint *ep, adv_peer handle);
/* Takes an ADV_EV_PEER_* event. */
COLD void peer_changed(struct endpoint *ep, const struct adv_event *event);
/* Why the connection to `addr` has ended, or NULL. */
const char *peer_failure(const struct endpoint *ep, fi_addr_t addr);
