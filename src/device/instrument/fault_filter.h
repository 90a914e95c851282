/*
 * Shared memory has no packets to lose, so work passes a filter that does to it what the
 * faults of its packets would: it is held up for each loss, fails when the QP's retries would run
 * out, or on UC and UD vanishes.
 */
#pragma once

#include "device/qp/qp.h"

/* How far the link may go, at most to `wanted`. The rest comes by requester_run() in its time. */
uint32_t fault_filter_limit(struct qp *qp, uint32_t wanted);
