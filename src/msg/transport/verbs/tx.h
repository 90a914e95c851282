/* Posting a pipe's frames on its control lane. Frames that lie together share one send. */
#pragma once

#include "msg/transport/verbs/pipe.h"

/* These are as in struct pipe_ops. */
uint8_t *tx_reserve(struct pipe *base, uint32_t length);
void tx_commit(struct pipe *base, const struct packet *packet);
void tx_flush(struct pipe *base);
/* Has something posted soon whose completion shows that all before it has arrived. */
void tx_probe(struct verbs_pipe *pipe);
