/*
 * The shm link's traffic, for the capture. A process writes what it sends, with the answers, and
 * what it receives from processes that do not write to the same file.
 */
#pragma once

#include "device/instrument/qp_trace.h"
#include "link/interface/upcalls.h"

void capture_wqe(struct qp_trace *trace, uint32_t position);
/* The answer to the WQE at sq->done. */
void capture_outcome(struct qp *qp, enum ack_code ack);
/* `operands` are an atomic's from before, and `data` is as responder_place() has left it. */
void capture_served(struct qp *qp, const struct request *request, enum ack_code ack,
		    const void *operands, const void *data);
