/*
 * A channel is one RC connection of connected mode. output.c sends only on those that we have
 * dialled, and input.c receives on all.
 */
#pragma once

#include "ipoib/core/address.h"
#include "ipoib/sender.h"
#include "util/timer.h"

struct interface;
struct watch;

enum channel_state {
	CHANNEL_DIALLING,
	CHANNEL_ACCEPTING,
	CHANNEL_UP,
	CHANNEL_BARRED,	   /* dialling has failed, and is not tried again for a while */
	CHANNEL_LINGERING, /* its last sends are leaving */
	CHANNEL_DRAINING,  /* its QP is in the error state, and may have completions in the CQ */
};

struct channel {
	struct interface *interface;
	struct list_node node;
	struct list_mark unflushed;
	enum channel_state state;
	bool is_dialled;
	struct link_address peer;
	uint32_t id;  /* the connection manager's, or 0 */
	uint32_t mtu; /* of IP packets */
	unsigned attempts, crossings;
	unsigned neighbours; /* that use it */
	struct sender sender;
	struct pool receives; /* without the SRQ */
	struct timer timer;
	uint64_t completed_at_look;
	unsigned idle_looks; /* in a row, at sends that have not moved */
	bool was_seen_draining;
	bool has_sent; /* since the last sweep */
};

/* dial.c: set-up. */
int channels_listen(struct interface *interface);
/* The channel that we have dialled to the peer, made if need be. NULL without resources. */
struct channel *channel_to(struct interface *interface, const struct link_address *peer);

/* channel.c */
/* NULL without resources. */
struct channel *channel_new(struct interface *interface, const struct link_address *peer,
			    bool is_dialled);
struct channel *channel_find(struct interface *interface, const struct link_address *peer,
			     bool is_dialled);
void channel_release_id(struct channel *channel);
/* Whether `spare` more packets fit. */
bool channel_has_room(const struct channel *channel, uint32_t spare);
/* Whether the peer has taken nothing for so long that other traffic must not wait for it. */
bool channel_is_stuck(const struct channel *channel);
void channel_send(struct channel *channel, struct packet *packet);

/* Closes the channel; calling it again is harmless. The memory stays until channels_reap(). */
void channel_close(struct channel *channel);
/* Closes the channel without waiting for its sends. */
void channel_abort(struct channel *channel);
/* Like channel_abort(), because of an error. */
void channel_reset(struct channel *channel);
/* Frees the drained channels. Call right after the CQ has been found empty. */
void channels_reap(struct interface *interface);
/* Stops listening, and closes all channels. */
void channels_stop(struct interface *interface);
void channels_free(struct interface *interface);
