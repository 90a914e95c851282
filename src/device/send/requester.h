/*
 * The requester's rules: how work completes, and when it is tried again. Posting and state changes
 * call this header; the links call requester.c through link/interface/upcalls.h.
 */
#pragma once

#include "device/qp/qp.h"

/* Sends what the QP's state now allows. */
void requester_run(struct qp *qp);
void requester_drain(struct qp *qp);
void requester_flush(struct qp *qp);
