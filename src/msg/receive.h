/* Giving messages to receives. */
#pragma once

#include "msg/message.h"

/* Each goes to the oldest matching receive, or is held. */
void receive_eager(struct conn *conn, uint64_t tag, const uint8_t *bytes, uint32_t length);
void receive_arrival(struct conn *conn, const struct arrival *arrival);

/* The status of a receive whose `len` and `full_len` are set. */
int receive_status(const struct op *op);
