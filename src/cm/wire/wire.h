/*
 * Carries CM messages between hosts over RoCEv2's QP1, for the exchange. Any process that has QP1
 * open may read a message, and relays what is not its own. A request goes to the local listener of
 * its listening id. Anything else goes to the process whose share of connection numbers holds the
 * receiver's. If there is no such process, the reader answers.
 */
#pragma once

#include "cm/host/local_conn.h"
#include "cm/wire/hosts.h"
#include "cm/wire/reaper.h"

struct wire {
	struct management *management; /* NULL until something needs it */
	struct local_listener local_listener;
	struct hosts hosts;
	struct list listeners;
	struct reaper reaper;
};

struct wire_listener {
	struct local_listener local_listener;
	struct service service;
	struct list_node in_wire;
};

/* The manager's thread must be running, for these two. They open QP1 if need be. */
int wire_listen(struct wire_listener *listener, const struct service *service);
int wire_dial(const struct host_addresses *addresses, struct cm_peer **peer);
/* Does nothing to a listener that is not listening. */
void wire_stop_listening(struct wire_listener *listener);
/* This process's listener for a request that came to `local`, or NULL. */
struct wire_listener *wire_find_listener(uint64_t service_id, const union ibv_gid *local);

/* Whether another host has yet to confirm a disconnect. */
bool wire_is_disconnecting(void);
/* Call after the connections have been freed. */
void wire_close(void);

/* The exchange's hooks. */
void wire_register(struct cm_connection *connection, enum cm_state state);
void wire_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE]);
