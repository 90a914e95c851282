/*
 * Answers RDMA_NL_NLDEV in the kernel's place: what iproute2's `rdma` and librdmacm ask about
 * devices. socket.c passes each request here.
 */
#pragma once

#include "preload/netlink/message.h"

/* Adds the messages that answer reply->request. Returns 0 or an errno. */
int nldev_answer(struct reply *reply);
