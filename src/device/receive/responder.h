/* The receiving side's rules: what a request does to the QP that has accepted it. */
#pragma once

#include "device/qp/qp.h"
#include "link/interface/upcalls.h"

/* Completes the receive of a whole message. Returns the completion, or NULL after an overrun. */
struct ibv_wc *responder_complete(struct qp *qp, const struct request *request);
void responder_flush(struct qp *qp);
