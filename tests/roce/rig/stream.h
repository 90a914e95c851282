/* Random work in one direction of a connection, checked as it is carried out and as it completes.
 */
#pragma once

#include "roce/rig/network.h"

enum { STREAM_WORKS_MAX = 160, MESSAGE_SIZE_MAX = 320 * KIB };

struct errand {
	uint8_t opcode, flags;
	uint32_t length;
	__be32 immediate;
	uint64_t local, remote, pattern;
	uint64_t operands[2], result;
};

struct stream {
	struct qp *from, *to;
	uint32_t count, depth;
	uint32_t posted, executed, completed;
	uint32_t executed_bytes; /* of the errand that is being carried out */
	uint32_t bytes_left;	 /* once they are spent, messages are small */
	uint32_t receives_owed;
	int64_t longest_pause;	   /* between posts, and before a receive is replaced */
	uint64_t word, word_value; /* where its atomics go, and what they will have made of it */
	struct timer post_timer, receive_timer;
	struct errand errands[STREAM_WORKS_MAX];
};

/* Frees the hosts' memory for the streams of a new network. */
void streams_reset(void);
/* Starts one stream each way. */
void streams_start(struct stream streams[2], struct qp *qps[2]);
/* Once the network has fallen silent. */
void stream_check_end(const struct stream *stream);
