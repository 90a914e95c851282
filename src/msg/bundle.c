#include "msg/bundle.h"

#include "msg/endpoint.h"
#include "util/fd.h"
#include "util/thread.h"

#include <poll.h>

enum {
	MESSAGE_MAX = 2 * KIB,
	/* Each send that spans packets ends a GSO batch, so longer messages are worth gathering. */
	MESSAGE_MAX_OVER_UDP = 12 * KIB,
	BYTES_PER_GAP_OVER_UDP = 128,
	LONGEST_IN_A_BUNDLE = 4, /* or one fewer, with their headers */
	WORTHWHILE_MESSAGES = 4,
	LEAST_SAMPLE = 16, /* sends, before their pace is judged */
	TICK_MS = 1,
	QUIET_TICKS_BEFORE_SLEEP = 8,
};

static void note_oldest(struct bundler *bundler)
{
	uint32_t serial = 0;

	list_for_each(struct bundle, bundle, &bundler->open, in_bundler) {
		if (!bundle->posted) {
			serial = bundle->serial;
			break;
		}
	}
	atomic_store_explicit(&bundler->oldest, serial, memory_order_relaxed);
}

/* Under the lock, in either thread. */
static void post(struct bundle *bundle)
{
	struct ibv_send_wr *refused;

	if (bundle->posted)
		return;
	bundle->posted = true;
	bundle->limit = bundle->packet; /* nothing more fits */
	bundle->sge.length = (uint32_t)(bundle->end - bundle->packet);
	packet_set_length(bundle->packet, bundle->sge.length - PACKET_HEADER);
	bundle->post_error = ibv_post_send(bundle->qp, &bundle->wr, &refused);
}

/* Returns how long to wait next, as for poll(), or 0 to stop. */
static int post_forgotten(struct bundler *bundler, bool may_sleep)
{
	struct lock_seat *seat = biased_lock_acquire(&bundler->lock);
	int wait = may_sleep ? -1 : TICK_MS;

	list_for_each(struct bundle, bundle, &bundler->open, in_bundler)
		post(bundle);
	note_oldest(bundler);
	bundler->asleep = may_sleep;
	if (bundler->stopping)
		wait = 0;
	biased_lock_release(&bundler->lock, seat);
	return wait;
}

/* It takes the lock only when it must, since that disturbs the stream. */
static void *watch(void *argument)
{
	struct bundler *bundler = argument;
	uint32_t oldest_seen = 0, serial_seen = 0, quiet_ticks = 0;

	for (int wait = TICK_MS; wait != 0;) {
		bool woken = poll(&(struct pollfd){ .fd = bundler->wake_fd, .events = POLLIN }, 1,
				  wait) > 0;
		uint32_t oldest = atomic_load_explicit(&bundler->oldest, memory_order_relaxed);
		uint32_t serial = atomic_load_explicit(&bundler->last_serial, memory_order_relaxed);

		if (woken)
			eventfd_clear(bundler->wake_fd);
		quiet_ticks = serial == serial_seen ? quiet_ticks + 1 : 0;
		if (woken || (oldest != 0 && oldest == oldest_seen) ||
		    quiet_ticks >= QUIET_TICKS_BEFORE_SLEEP)
			wait = post_forgotten(bundler, quiet_ticks >= QUIET_TICKS_BEFORE_SLEEP);
		oldest_seen = oldest;
		serial_seen = serial;
	}
	return NULL;
}

COLD static bool start(struct bundler *bundler)
{
	bundler->wake_fd = eventfd_open();
	if (bundler->wake_fd < 0)
		return false;
	biased_lock_init(&bundler->lock);
	bundler->started = thread_start(&bundler->thread, "adverb-bundler", watch, bundler) == 0;
	if (!bundler->started) {
		biased_lock_destroy(&bundler->lock);
		fd_close(&bundler->wake_fd);
	}
	return bundler->started;
}

void bundler_stop(struct bundler *bundler)
{
	if (!bundler->started)
		return;

	struct lock_seat *seat = biased_lock_acquire(&bundler->lock);

	bundler->stopping = true;
	biased_lock_release(&bundler->lock, seat);
	eventfd_signal(bundler->wake_fd);
	pthread_join(bundler->thread, NULL);
	biased_lock_destroy(&bundler->lock);
	fd_close(&bundler->wake_fd);
}

void bundle_set_limit(struct conn *conn)
{
	conn->bundle.message_max = conn->path.kind == PATH_UDP ? MESSAGE_MAX_OVER_UDP : MESSAGE_MAX;
}

/* Over UDP, sending takes long enough that no stream of long messages could meet a fixed pace. */
static uint64_t longest_gap(const struct conn *conn, uint32_t length)
{
	const uint32_t more = conn->path.kind == PATH_UDP ? length / BYTES_PER_GAP_OVER_UDP : 0;

	return conn->ep->tune.bundle * (1 + more);
}

/* Whether the sends since the last look came quickly, and in runs rather than one per poll. */
static bool is_dense(struct conn *conn, uint32_t length)
{
	struct bundle *bundle = &conn->bundle;
	const struct adv_ep *ep = conn->ep;
	uint32_t messages = conn->outbox.messages - bundle->marked_messages;
	bool in_runs = messages / WORTHWHILE_MESSAGES >= ep->sending_turns - bundle->marked_turns;
	bool sampled = messages >= LEAST_SAMPLE;

	if (!sampled && !bundle->streaming)
		return false;

	int64_t now = in_runs || !sampled ? clock_now() : 0; /* a ping-pong is spared the clock */

	bundle->streaming =
		now != 0 && (uint64_t)(now - bundle->marked_at) <
				    max_u32(messages, LEAST_SAMPLE) * longest_gap(conn, length);
	if (sampled) {
		bundle->marked_messages = conn->outbox.messages;
		bundle->marked_turns = ep->sending_turns;
		bundle->marked_at = now;
	}
	return bundle->streaming;
}

NOINLINE bool bundle_open(struct conn *conn, uint32_t length)
{
	struct bundler *bundler = &conn->ep->bundler;
	struct bundle *bundle = &conn->bundle;
	uint32_t room = min_u32(outbox_free_credits(conn), BUNDLE_MESSAGES);
	const uint32_t entry = (uint32_t)bundle_entry_size(length);
	const uint32_t capacity =
		min_u32(max_u32(BUNDLE_MESSAGES * entry, ADV_SMALL),
			min_u32(conn->small_max, LONGEST_IN_A_BUNDLE * bundle->message_max));

	if (room == 0 || capacity < 2 * entry || !outbox_is_clear(conn) ||
	    !outbox_has_room(conn, capacity) || !is_dense(conn, length) ||
	    (!bundler->started && !start(bundler)))
		return false;

	uint8_t *packet = outbox_reserve(conn, capacity, &bundle->wr, &bundle->sge);

	if (!packet)
		return false;

	struct lock_seat *seat = biased_lock_acquire(&bundler->lock);

	bundle->room = room;
	bundle->capacity = capacity;
	bundle->count = 0;
	bundle->packet = packet;
	bundle->end = packet + PACKET_HEADER;
	bundle->limit = bundle->end + capacity;
	bundle->posted = false;
	bundle->qp = conn->lanes[LANE_CONTROL].qp;
	bundle->serial =
		atomic_load_explicit(&bundler->last_serial, memory_order_relaxed) % UINT32_MAX + 1;
	atomic_store_explicit(&bundler->last_serial, bundle->serial, memory_order_relaxed);
	list_append(&bundler->open, &bundle->in_bundler);
	note_oldest(bundler);
	if (bundler->asleep)
		eventfd_signal(bundler->wake_fd);
	bundler->asleep = false;
	biased_lock_release(&bundler->lock, seat);
	/* The peer has read these lines in place, and must give them up. */
	for (size_t at = CACHE_LINE; at < PACKET_HEADER + capacity; at += CACHE_LINE)
		prefetch_for_write(packet + at);
	return true;
}

NOINLINE void bundle_close(struct conn *conn)
{
	struct bundler *bundler = &conn->ep->bundler;
	struct bundle *bundle = &conn->bundle;
	struct lock_seat *seat = biased_lock_acquire(&bundler->lock);

	post(bundle);
	list_remove(&bundler->open, &bundle->in_bundler);
	note_oldest(bundler);
	biased_lock_release(&bundler->lock, seat);

	bundle->packet = NULL;
	bundle->room = 0;

	conn->ep->counters.messages_sent += bundle->count;
	conn->ep->counters.bundles_sent++;
	outbox_settle(conn, bundle->capacity, bundle->sge.length - PACKET_HEADER, bundle->count);
	if (bundle->post_error)
		lane_fail(&conn->lanes[LANE_CONTROL], strerror(bundle->post_error));
}

NOINLINE void bundles_close_all(struct bundler *bundler)
{
	while (!list_empty(&bundler->open))
		bundle_close(list_first(&bundler->open, struct conn, bundle.in_bundler));
}
