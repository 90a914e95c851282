/* The shared-memory transport: a pair of rings for each connection on one host. */
#pragma once

#include "msg/transport/transport.h"

/* NULL, with the failure described. */
struct transport *shm_open_transport(struct loop *loop, uint64_t incarnation);
/* The transport's progress(), for the endpoint to call directly. */
bool shm_progress(struct transport *transport);
