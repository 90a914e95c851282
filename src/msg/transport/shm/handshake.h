/*
 * How two ends come to share rings. The dialler makes the memfd and a socket pair. It sends the
 * memfd, one end of the pair and the connection's secret to the acceptor's datagram socket. The
 * acceptor maps the rings, and answers with one byte.
 */
#pragma once

#include "msg/transport/shm/pipe.h"

/* Opens the endpoint's datagram socket. */
int handshake_listen(struct shm *shm, uint64_t incarnation);
void handshake_start(struct pipe *base);
