/* Sends and receives notices, with their descriptors, on a Unix socket. peer.c and xrc.c use it. */
#pragma once

#include "link/shm/layout.h"
#include "util/fd_passing.h"

enum { NOTICE_FDS_MAX = 4 };

_Static_assert((int)GREETING_FDS <= (int)NOTICE_FDS_MAX, "one notice carries a greeting");

/* Never blocks. Returns 0 or a negative errno, with no sentence. */
int notice_send(int socket, struct notice notice, const int *fds, size_t fd_count);
/*
 * Never blocks. Returns 0 or a negative errno: -EPROTO for another layout, -ECONNRESET at the end.
 * On success the caller owns the descriptors; those that did not come are -1.
 */
int notice_receive(int socket, struct notice *notice, int fds[NOTICE_FDS_MAX]);
