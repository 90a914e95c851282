/* Plain loopback sockets that stand where an endpoint would. The test closes them. */
#pragma once

#include "rig/node.h"

struct tcp_port {
	int fd;
	char address[32];
};

/* Holds a free port, on which nobody listens. */
struct tcp_port tcp_reserve(void);
struct tcp_port tcp_listen(void);
int tcp_dial(struct node *node);
void tcp_write(int fd, const void *bytes, size_t length);

enum cut { CUT_BY_RESET, CUT_BY_HANG_UP };
enum cut_end { CUT_AT_SERVER, CUT_AT_CLIENT };

/* Resets a connected socket, and leaves it open. */
bool tcp_reset(int fd);
/* Breaks this process's TCP connections with `server` under the library; returns how many. */
unsigned tcp_cut(struct node *server, enum cut_end end, enum cut how);

/* These keep the nodes polled while they wait. */
int tcp_accept(struct tcp_port port);
/* Returns fewer than `length` bytes only if the other end has hung up. */
size_t tcp_read(int fd, void *bytes, size_t length);
void tcp_await_hang_up(int fd);
