/*
 * Unix sockets with abstract names, by which processes on one host find each other. Such a name
 * leaves nothing behind when its process dies.
 */
#pragma once

#include "util/compiler.h"

#include <sys/socket.h>
#include <sys/un.h>

struct name {
	union {
		struct sockaddr any;
		struct sockaddr_un local;
	};
	socklen_t length;
};

/* One that is too long is cut. */
PRINTF_LIKE(1, 2) struct name local_name(const char *format, ...);

/* These return an owned, non-blocking socket, or a negative errno. */
int local_open(int type);
/* -EADDRINUSE and -ECONNREFUSED come with no sentence. */
int local_bind(const struct name *name, int type);
int local_connect(const struct name *name);

/* Refuses a socket whose other end is another user's. */
int local_check_user(int socket, pid_t *pid);
