/* The set-up protocol on plain loopback sockets, for tests that play one end of a connection. */
#pragma once

#include "msg/wire/record.h"
#include "rig/rig.h"
#include "rig/tcp.h"

void write_record(int fd, const struct record *record);
struct record read_record(int fd);
/* Reads up to the goodbye and the hang-up, and closes the socket. */
void expect_goodbye(int fd, enum farewell reason);

/* Has `client` dial a socket of ours, and returns it with the hello read. */
int take_call(struct node *client, const struct adv_peer_opts *opts, struct record *hello);
/* What an endpoint with these options would say first. That endpoint has closed. */
struct record genuine_hello(const struct adv_ep_opts *opts);
/* Returns the socket, with the record written. */
int call_with(struct node *server, const struct record *record);

/* The explanation of `event` has these words. */
void expect_words(struct node *node, const struct adv_event *event, const char *words);
