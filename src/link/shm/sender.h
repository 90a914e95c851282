/*
 * A sender is the requester's end of a channel, and carries all of one shard's send queues to one
 * other shard. transmit.c fills its ring, and progress.c polls it.
 */
#pragma once

#include "link/shm/peer.h"
#include "link/shm/stream.h"

/* What a slot in flight stands for. */
struct in_flight {
	struct send_queue *sq; /* NULL once halted */
	uint32_t data_end;
	uint16_t fetch_length; /* bytes that a read will find just before data_end */
	bool ends_wqe;
};

enum sender_state { SENDER_GREETING, SENDER_OPEN, SENDER_ENDED };

/* Positions count slots and wrap: reaped <= head. Those in the data area count bytes. */
struct shm_sender {
	struct shm_channel *channel;
	uint32_t head, reaped;
	uint32_t easy_until; /* slots below this position are free, with no further check */
	uint32_t awaited;    /* acknowledgements are read only while this is past `reaped` */
	uint32_t data_head, data_tail;
	uint32_t refusals_seen;
	bool resume; /* try the waiting send queues at the next poll */
	struct list waiting;
	struct list_mark busy;
	struct shm_peer peer;

	enum sender_state state;
	bool use_process_vm;
	bool is_watched; /* the peer can see whether our threads are stopped */
	bool has_sent;
	struct write_stream stream;
	bool jammed; /* datagrams have waited too long for room, and are dropped until there is some
		      */
	struct timer jam_timer;
	struct shm_doorbell *doorbell;
	uint64_t bell;
	int channel_fd;
	int64_t answer_due; /* to the hello */
	uint32_t sq_count;
	struct list_node in_link;

	/* For housekeeping. */
	uint32_t head_last_seen, reaped_last_seen;
	int64_t overdue_at, patience;

	struct in_flight in_flight[RING_SLOTS];
};

static inline bool sender_awaits(const struct shm_sender *sender)
{
	return serial_before(sender->reaped, sender->awaited);
}

static inline void sender_await(struct shm_sender *sender, uint32_t position)
{
	sender->awaited = position;
	store_relaxed(&sender->channel->awaited, position);
}

static inline bool sender_has_news(const struct shm_sender *sender)
{
	const struct shm_channel *channel = sender->channel;

	return (sender_awaits(sender) && load_relaxed(&channel->consumed) != sender->reaped) ||
	       load_relaxed(&channel->refusals) != sender->refusals_seen || sender->resume;
}

void sender_set_easy_limit(struct shm_sender *sender);
/* Points a send queue that has nothing in flight at the owner of `block`. */
int sender_switch(struct send_queue *sq, struct qpn_block block);

/* Completes what has been acknowledged and resumes waiting send queues. May free the sender. */
bool sender_progress(struct shm_sender *sender);
/*
 * Stops polling a sender that has gone quiet, and wakes a peer that is slow to answer. May free the
 * sender.
 */
void sender_housekeeping(struct shm_sender *sender);
/* Fails the work in flight, and frees the sender once no send queue uses it. */
void sender_end(struct shm_sender *sender);
