/* Describes a connection, for adv_peer_query(), adv_peer_dump() and `adverb status`. */
#pragma once

#include "msg/connect/conn.h"

struct conn_figures {
	struct pipe_figures pipe;
	uint64_t credits, sends_queued, outgoing, receives_posted, held, unmatched;
};

struct adv_peer_info dump_info(const struct conn *conn);
const char *dump_state(const struct conn *conn);
/* Adds the description, and returns the figures in it. */
struct conn_figures dump_conn(const struct conn *conn, struct text *text);
