/* What the TCP transport asks of the kernel's TCP, beyond sending and receiving. */
#pragma once

#include "msg/base/tune.h"

/* Whether the kernel lets this user have the tune's congestion control. Describes why not. */
int socket_check_congestion(const struct tune *tune);
/* Readies a connected socket to carry frames. */
void socket_prepare(int socket, const struct tune *tune);
/*
 * Whether the peer's host has stopped answering what we send. A peer that only keeps its window
 * shut still answers, which is why TCP_USER_TIMEOUT will not do.
 */
bool socket_is_unanswered(int socket, const struct tune *tune);
