/*
 * The shm link's traffic, for the capture. A process writes what it sends, with the answers, and
 * what it receives from processes that do not write to the same file.
 */
#pragma once

#include "device/watch/ledger.h"
#include "link/upcalls.h"

void capture_work(struct ledger *ledger, uint32_t position);
/* The answer to the work at flow->done. */
void capture_outcome(struct qp *qp, enum verdict verdict);
/* `operands` are an atomic's from before, and `data` is as responder_place() has left it. */
void capture_served(struct qp *qp, const struct request *request, enum verdict verdict,
		    const void *operands, const void *data);
