/*
 * The order of sends and receives in each test, apart from the library that carries them, so that
 * bench/ucx.c can do exactly the same work. The file that includes this defines the three calls.
 */
#pragma once

#include "cli/bench/mixed.h"
#include "cli/bench/pool.h"

enum {
	WINDOW = 32, /* operations pending at the source, as in ucx_perftest */
	RECEIVES_POSTED =
		POOL_BUFFERS_MAX, /* small sends complete at once, and run ahead of WINDOW */
};

struct traffic {
	bool leads;
	size_t size;
	unsigned pending;

	/* Unless data is fresh: where the next message is, and the step to the one after. */
	const uint8_t *out;
	uint8_t *in;
	size_t stride;

	/* If it is: */
	struct pool *to_send, *to_receive;
	uint64_t received;
	bool is_damaged;
};

/* Each operation ends in a call of traffic_complete() with its `pooled`, at once or in a poll. */
static inline void traffic_send(struct traffic *traffic, const void *bytes, size_t size,
				void *pooled);
static inline void traffic_receive(struct traffic *traffic, void *bytes, size_t size, void *pooled);
static inline void traffic_poll(struct traffic *traffic);

/* `pooled` is the buffer if it is a pool's, else NULL. `length` matters only for a receive. */
static inline void traffic_complete(struct traffic *traffic, void *pooled, size_t length)
{
	traffic->pending--;
	if (!pooled)
		return;
	if (pool_owns(traffic->to_receive, pooled)) {
		traffic->is_damaged |= !fresh_read(pooled, length);
		traffic->received++;
		pool_give(traffic->to_receive, pooled);
	} else {
		pool_give(traffic->to_send, pooled);
	}
}

static inline void settle_to(struct traffic *traffic, unsigned pending)
{
	while (traffic->pending > pending)
		traffic_poll(traffic);
}

static inline void *await_buffer(struct traffic *traffic, struct pool *pool)
{
	while (pool->count == 0)
		traffic_poll(traffic);
	return pool_take(pool);
}

static inline void send_next(struct traffic *traffic, size_t size, uint64_t number)
{
	traffic->pending++;
	if (traffic->to_send) {
		void *pooled = await_buffer(traffic, traffic->to_send);

		fresh_write(pooled, size, number);
		traffic_send(traffic, pooled, size, pooled);
	} else {
		traffic_send(traffic, traffic->out, size, NULL);
		traffic->out += traffic->stride;
	}
}

static inline void receive_next(struct traffic *traffic, size_t size)
{
	traffic->pending++;
	if (traffic->to_receive) {
		void *pooled = await_buffer(traffic, traffic->to_receive);

		traffic_receive(traffic, pooled, size, pooled);
	} else {
		traffic_receive(traffic, traffic->in, size, NULL);
		traffic->in += traffic->stride;
	}
}

static inline void traffic_ping_pong(struct traffic *traffic, uint64_t count)
{
	const uint64_t answers = count - !traffic->leads;

	if (!traffic->leads) {
		receive_next(traffic, traffic->size);
		settle_to(traffic, 0);
	}
	for (uint64_t i = 0; i < count; i++) {
		send_next(traffic, traffic->size, i);
		if (likely(i < answers))
			receive_next(traffic, traffic->size);
		settle_to(traffic, 0);
	}
}

static inline void traffic_stream(struct traffic *traffic, uint64_t count)
{
	if (traffic->leads) {
		for (uint64_t i = 0; i < count; i++) {
			settle_to(traffic, WINDOW - 1);
			send_next(traffic, traffic->size, i);
		}
	} else {
		for (uint64_t i = 0; i < count; i++) {
			settle_to(traffic, RECEIVES_POSTED - 1);
			receive_next(traffic, traffic->size);
		}
	}
	settle_to(traffic, 0);
}

/* Data must be fresh. */
static inline void traffic_mixed(struct traffic *traffic, uint64_t count)
{
	traffic->received = 0;
	for (uint64_t i = 0, posted = 0; i < count; i++) {
		if (traffic->leads) {
			while (i - traffic->received >= MIXED_WINDOW)
				traffic_poll(traffic);
			receive_next(traffic, MIXED_REPLY_MAX);
			send_next(traffic, MIXED_REQUEST, i);
			continue;
		}
		for (; posted < count && posted - i < MIXED_WINDOW; posted++)
			receive_next(traffic, MIXED_REQUEST);
		while (traffic->received <= i)
			traffic_poll(traffic);
		send_next(traffic, mixed_reply_size(i), i);
	}
	settle_to(traffic, 0);
}
