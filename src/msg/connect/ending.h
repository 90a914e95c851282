/*
 * How a connection ends: say why, close the pipe, finish each operation once, report DOWN. This
 * file answers pipe_closed().
 */
#pragma once

#include "msg/connect/conn.h"

void ending_disconnect(struct conn *conn, int64_t linger);
/* The pipe has been drained. */
void ending_take_goodbye(struct conn *conn, const struct goodbye *goodbye);
void ending_take_refusal(struct conn *conn, enum farewell reason, const char *cause);
/* Takes the next step for a connection that is closing or later. It may free it. */
void ending_advance(struct conn *conn);

/* Frees the connections whose DOWN the program has taken, or leaves them to their messages. */
void ending_forget_departed(struct connector *connector);
/*
 * Adds why the connection ended, and returns true, if it has. The sentences of the latest ones
 * outlast them, since one thread may ask after another's poll has freed the connection.
 */
bool ending_sentence(const struct connector *connector, adv_peer handle, struct text *text);
void ending_free_sentences(struct connector *connector);
