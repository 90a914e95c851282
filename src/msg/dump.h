/* A connection's inner state, as text. These may be given a copy of one that is in use. */
#pragma once

#include "msg/conn.h"

/* Returns the whole length, as snprintf() does. */
size_t dump_conn(const struct conn *conn, char *text, size_t room);
const char *dump_state(const struct conn *conn);
/* Of a list of operations or messages. */
size_t dump_length(const struct list *list);
