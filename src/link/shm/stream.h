/*
 * Tells transmit.c when small writes should take the ring. A lone small write is quickest by one
 * system call, which needs nothing of the responder. A stream of them is several times quicker
 * through the ring, as long as the responder keeps up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct write_stream {
	uint32_t length;	   /* small writes in a row, each right after the last */
	int64_t last_end;	   /* of the latest */
	int64_t seen_running;	   /* when the responder was last found not to be stopped */
	int64_t bar, barred_until; /* each slow spell bars the ring for longer */
};

/* Notes a small write that could go by process_vm. Returns whether it should take the ring. */
bool stream_takes_ring(struct write_stream *stream, pid_t responder);
void stream_note_direct_copy(struct write_stream *stream);
/* The responder has been slow to take from the ring: it may have no core to run on. */
void stream_note_delay(struct write_stream *stream, int64_t now);
