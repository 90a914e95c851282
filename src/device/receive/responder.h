/*
 * The responder's rules: what a request does to the QP that has accepted it. The links call
 * responder.c through link/interface/upcalls.h. This header is for the rest of the device.
 */
#pragma once

#include "device/qp/qp.h"
#include "link/interface/upcalls.h"

/* Completes the receive of a whole message. Returns the completion, or NULL after an overrun. */
struct ibv_wc *responder_complete(struct qp *qp, const struct request *request);
void responder_flush(struct qp *qp);
