/*
 * What a pipe tells the layers above it. No upcall closes a pipe or flushes one: those wait until
 * the transport has returned. A reason is copied.
 */
#pragma once

#include "msg/transport/transport.h"

/* Answered by the core. */

/* `packet` is a private copy, but the peer may still be changing `body`. */
void pipe_received(struct peer *peer, const struct packet *packet, const uint8_t *body);
/*
 * Where the body of a DATA packet belongs, or NULL. Ask again before each write there. Once all of
 * it is in place, or has been dropped for want of one, pass pipe_received() a NULL body.
 */
uint8_t *pipe_place(struct peer *peer, const struct packet *packet);
void pipe_has_room(struct peer *peer);
/* If not `succeeded`, the core moves the bytes as pieces instead. */
void pipe_transfer_ended(struct transfer *transfer, bool succeeded);
/* The peer has broken the protocol, which ends the connection. */
void pipe_violated(struct peer *peer, const char *fault);

/* Answered by connect/. */

/* The pipe works, for the first time or again. No packet is passed up before the first call. */
void pipe_up(struct peer *peer);
/* The pipe's link has broken, and is being replaced. `cause` may be NULL. */
void pipe_stalled(struct peer *peer, const char *cause);
/* A new link is in place, and waits only for the peer to take a packet. */
void pipe_relinked(struct peer *peer);
/* The pipe will never work. The reason is this thread's last error. */
void pipe_failed(struct peer *peer, int status);
/* The pipe has been freed. */
void pipe_closed(struct peer *peer);
void pipe_send_record(struct peer *peer, const struct record *record);
/* From a pipe that reads the socket. `error` is 0 for a hang-up. */
void pipe_took_record(struct peer *peer, const struct record *record);
void pipe_lost_socket(struct peer *peer, int error);
