/* Dialling: each of the host's addresses in turn, and again later to persist or to resume. */
#pragma once

#include "msg/connect/conn.h"

/*
 * A connection to these addresses, which it takes, or the symmetric one that exists. An
 * `incarnation` of 0 means whoever answers. NULL, with the failure described.
 */
struct conn *dial_connect(struct connector *connector, const char *address,
			  struct addrinfo *addresses, uint64_t incarnation,
			  const struct adv_peer_opts *options);
/* For a lazy connection. A failure comes as an event. */
void dial_begin(struct conn *conn);
void dial_again(struct conn *conn);
/* The record that answers our hello. */
void dial_take_answer(struct conn *conn, const struct record *answer);
/* Makes the connection to the peer's new run, and turns the old one's DOWN into RESTARTED. */
void dial_new_run(struct conn *conn);
