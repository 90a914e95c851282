/*
 * Stands in for NETLINK_RDMA sockets, for the hooks of socket() and of the sending calls. Each is a
 * true netlink socket of the protocol NETLINK_USERSOCK, where no kernel listens and processes may
 * write to each other. So a request comes back refused and we send the answer. Everything else,
 * from bind() to poll(), is the kernel's own.
 */
#pragma once

#include "util/compiler.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/uio.h>

int netlink_open(int type);

/* Whether a sending call's result may be the refusal of a request to us. */
static inline bool netlink_may_want(ssize_t sent)
{
	return unlikely(sent < 0) && errno == ECONNREFUSED;
}

/* Returns as sendmsg() does. On another kind of socket the refusal stands. */
ssize_t netlink_answer(int fd, const struct iovec *pieces, size_t count);

static inline ssize_t netlink_after_send(ssize_t sent, int fd, const void *bytes, size_t length)
{
	return netlink_may_want(sent)
		       ? netlink_answer(fd, &(struct iovec){ (void *)bytes, length }, 1)
		       : sent;
}
