/* Moving packets through rings, and knowing which rings to look at. */
#pragma once

#include "msg/transport/shm/pipe.h"

/* Once both ends have mapped the rings. */
void polling_start(struct shm_pipe *pipe);
void polling_stop(struct shm_pipe *pipe);
/* The doorbell has rung, or the pipe is about to be used. */
void polling_resume(struct shm_pipe *pipe);

/* These are as in struct pipe_ops and struct transport_ops. */
uint8_t *shm_reserve(struct pipe *base, uint32_t length);
void shm_commit(struct pipe *base, const struct packet *packet);
bool shm_send(struct pipe *base, uint64_t tag, const void *bytes, uint32_t length);
void shm_drain(struct pipe *base);
bool shm_arm(struct transport *transport);
