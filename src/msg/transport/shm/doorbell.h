/* A pipe's Unix socket, which wakes the peer and passes it memfds to map. */
#pragma once

#include "msg/transport/shm/pipe.h"

/* The handler of the socket's watch, once the pipe is up. */
void doorbell_rang(struct watch *watch);

extern const struct mapping_ops shm_mapping_ops;
