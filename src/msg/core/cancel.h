/* Ending an operation early, with no help from the peer. */
#pragma once

#include "msg/core/op.h"

/* Whether stopping it now would leave no trace. */
bool op_has_had_no_effect(const struct op *op);
/* Whatever its state; the event may have to wait for a device. */
void op_stop(struct op *op, int status, bool tell_peer);
