/*
 * In a dense stream of short sends the cost is per packet, so they are gathered into bundles.
 *
 * A bundle is posted when it is full, or by the next call that polls or sends anything else to
 * that peer. If the program makes no such call, a thread posts it within about two milliseconds:
 * a plain send never depends on the program coming back.
 */
#pragma once

#include "msg/wire/packet.h"
#include "util/biased_lock.h"
#include "util/list.h"

#include <infiniband/verbs.h>

struct conn;

enum { BUNDLE_MESSAGES = 32 };

/* A connection's. While it is open its packet is the last in the outbox, and counts as posted. */
struct bundle {
	uint32_t room;		  /* messages; 0 unless open */
	uint32_t count, capacity; /* messages so far; bytes */
	uint32_t message_max;	  /* bytes; it depends on the path */
	uint8_t *end, *limit;
	uint8_t *packet; /* NULL unless open */
	bool posted;	 /* by the thread; the program's next call does the accounts */
	int post_error;
	uint32_t serial;
	struct list_node in_bundler;
	struct ibv_qp *qp;
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	/* For telling a dense stream from other traffic. */

	bool streaming;
	uint32_t marked_messages, marked_turns;
	int64_t marked_at;
};

/* An endpoint's. Its lock covers the open bundles, and nothing else is shared with the thread. */
struct bundler {
	struct list open;
	struct biased_lock lock;
	_Atomic uint32_t oldest; /* the serial of the oldest unposted bundle, or 0 */
	_Atomic uint32_t last_serial;
	bool started, asleep, stopping;
	int wake_fd;
	pthread_t thread;
};

/* Once the connection has its path. */
void bundle_set_limit(struct conn *conn);
/* Opens a bundle if this send is part of a dense stream and nothing stands in its way. */
bool bundle_open(struct conn *conn, uint32_t length);
/* Posts the open bundle, and settles its account with the outbox. */
void bundle_close(struct conn *conn);
void bundles_close_all(struct bundler *bundler);
void bundler_stop(struct bundler *bundler);

/* Adds a message to an open bundle, unless it does not fit. */
static inline bool bundle_add(struct bundler *bundler, struct bundle *bundle, uint64_t tag,
			      const void *bytes, uint32_t length)
{
	struct lock_seat *seat = biased_lock_acquire(&bundler->lock);
	uint8_t *entry = bundle->end, *end = entry + bundle_entry_size(length);
	bool fits = end <= bundle->limit;

	if (likely(fits)) {
		put_le64(entry, tag);
		put_le64(entry + 8, length);
		copy_bytes(entry + BUNDLE_ENTRY_HEADER, bytes, length);
		bundle->end = end;
		bundle->count++;
		bundle->room--;
	}
	biased_lock_release(&bundler->lock, seat);
	return fits;
}
