/*
 * Records the shm link's traffic for `--pcap`. The requester and the responder call it. A process
 * records what it sends, with the answers. It records what it receives only if the sender does not
 * write to the same file.
 */
#pragma once

#include "device/instrument/qp_trace.h"
#include "link/interface/upcalls.h"

void capture_wqe(struct qp_trace *trace, uint32_t position);
/* Records the answer to the WQE at sq->done. */
void capture_outcome(struct qp *qp, enum ack_code ack);
/*
 * Records a request that has been served. `operands` are an atomic's, saved beforehand, and `data`
 * is as responder_place() has left it.
 */
void capture_served(struct qp *qp, const struct request *request, enum ack_code ack,
		    const void *operands, const void *data);
