#pragma once

struct conn;

/* Starts the puts and gets that were posted before the peer and the device were known. */
void rma_start_waiting(struct conn *conn);
