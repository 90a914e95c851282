/* Giving messages to receives, whichever of the two comes first. */
#pragma once

#include "msg/core/core.h"

#include <errno.h>

/* Each goes to the oldest matching receive, or is held. `imm` is NULL without ADV_IMM. */
void receive_eager(struct peer *peer, uint64_t tag, const uint64_t *imm, const uint8_t *bytes,
		   uint32_t length);
void receive_arrival(struct peer *peer, const struct arrival *arrival);

/* There is a free operation, and no waiting message matches. */
adv_op receive_post_plain(struct core *core, struct peer *peer, uint64_t tag, uint64_t ignore,
			  void *bytes, size_t length, void *user);
/* In these two, `waiting` is the oldest held message that matches, or NULL. */
adv_op receive_post(struct core *core, const struct post *post, uint64_t tag,
		    const struct iovec *iov, size_t count, struct message *waiting);
adv_op serve_post(struct core *core, const struct post *post, uint64_t tag,
		  struct message *waiting);
/* Answers an offered message without receiving it. */
void receive_nothing(struct message *message);

/* The status of a receive whose `len` and `full_len` are set. */
static inline int receive_status(const struct op *op)
{
	return likely(op->event.body.len == op->event.body.full_len) ? 0 : -EMSGSIZE;
}
