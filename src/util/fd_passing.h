/*
 * Sends bytes with descriptors on a Unix socket, for processes that share memory or the UDP port.
 * Nothing here blocks.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum { PASSED_FDS_MAX = 128 };

/* Returns 0 or a negative errno, with no sentence. */
int fds_send(int socket, const void *bytes, size_t length, const int *fds, size_t fd_count);
/* Returns the length, or a negative errno with no sentence: -ECONNRESET at the end. The caller
 * owns the descriptors; those that did not come are -1. The kernel drops the last ones, with no
 * error, if the process has no room for them. */
int fds_receive(int socket, void *bytes, size_t length, int *fds, size_t fd_count, int flags);
