/* The TCP transport: frames on the connection's own socket, sent again after a redial. */
#pragma once

#include "msg/transport/transport.h"

/* NULL, with the failure described. */
struct transport *tcp_open_transport(struct loop *loop);
