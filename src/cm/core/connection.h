/* What exchange.c and receive.c share. No other file includes this. */
#pragma once

#include "cm/core/exchange.h"

enum {
	MRA_EXTRA_TIMEOUT = 4, /* an MRA asks for 16 times the usual wait */
	EXTENSION_XRC = 1,
};

extern const struct cm_message cm_no_content;

/* Takes one step of the state table. May free a connection that has no owner. */
bool connection_apply(struct cm_connection *connection, enum cm_input input,
		      const struct cm_message *given);
void connection_send_last(struct cm_connection *connection);
void connection_start_timer(struct cm_connection *connection);
void connection_leave_peer(struct cm_connection *connection);
void connection_discard(struct cm_connection *connection);

static inline bool connection_is_distant(const struct cm_connection *connection)
{
	return connection->peer && connection->peer->distant;
}

static inline struct cm_connection *peer_established_with(const struct cm_peer *peer, uint32_t qpn)
{
	return index_find(&peer->established, qpn, struct cm_connection, theirs.qpn);
}
