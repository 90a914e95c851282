/*
 * Applies packet faults on the shm link, which has no packets to lose. The requester passes its
 * work through this filter. A WQE is held up for each loss, fails when the QP's retries would run
 * out, or on UC and UD vanishes.
 */
#pragma once

#include "device/qp/qp.h"

/*
 * Returns the position up to which the link may send, at most `wanted`. The filter calls
 * requester_run() when more may go.
 */
uint32_t fault_filter_limit(struct qp *qp, uint32_t wanted);
