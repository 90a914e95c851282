/* Turning a caller's hello into a connection, or into a refusal. */
#pragma once

#include "msg/connect/conn.h"

/* The listener's take_hello(). */
void accept_hello(struct caller *caller, const struct hello *hello);
