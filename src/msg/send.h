#pragma once

struct conn;

/* Starts the queued sends that can start, in order, and ends the flushes that can end. */
void sends_advance(struct conn *conn);
