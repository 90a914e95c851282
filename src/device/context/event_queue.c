#include "device/context/event_queue.h"

#include "diagnose/finding.h"
#include "diagnose/instruments.h"
#include "diagnose/log.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/number.h"

#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define PATIENCE (2 * SECOND)

int event_queue_open(struct event_queue *queue)
{
	pthread_condattr_t monotonic;

	*queue = (struct event_queue){ .fd = fd_own(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) };
	if (queue->fd < 0)
		return fail(errno, "cannot create an event descriptor: %m");
	pthread_mutex_init(&queue->mutex, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&queue->acknowledged, &monotonic);
	pthread_condattr_destroy(&monotonic);
	return 0;
}

void event_queue_close(struct event_queue *queue)
{
	fd_close(&queue->fd);
	pthread_cond_destroy(&queue->acknowledged);
	pthread_mutex_destroy(&queue->mutex);
}

NOINLINE void event_raise(struct event_queue *queue, struct event_source *source, unsigned kind)
{
	pthread_mutex_lock(&queue->mutex);

	bool pending = source->kinds & 1U << kind;

	source->kinds |= 1U << kind;
	source->repeats += pending && kind == 0;
	list_mark(&queue->sources, &source->queued);
	pthread_mutex_unlock(&queue->mutex);
	if (!pending || kind == 0)
		eventfd_signal(queue->fd);
}

static int pop(struct event_queue *queue, void **object)
{
	struct event_source *source = list_first(&queue->sources, struct event_source, queued.node);

	if (!source)
		return -ENOENT;

	int kind = __builtin_ctz(source->kinds);

	if (kind == 0 && source->repeats > 0)
		source->repeats--;
	else
		source->kinds &= source->kinds - 1;
	if (!source->kinds)
		list_unmark(&queue->sources, &source->queued);
	source->unacknowledged++;
	*object = source->object;
	return kind;
}

int event_take(struct event_queue *queue, void **object)
{
	int kind = -ENOENT;

	while (kind == -ENOENT) { /* the token of a withdrawn event */
		uint64_t token;

		if (read(queue->fd, &token, sizeof(token)) < 0)
			return fail(errno, "no event has been read: %m");
		pthread_mutex_lock(&queue->mutex);
		kind = pop(queue, object);
		pthread_mutex_unlock(&queue->mutex);
	}
	return kind;
}

void event_acknowledge(struct event_queue *queue, struct event_source *source, unsigned count)
{
	pthread_mutex_lock(&queue->mutex);
	source->unacknowledged -= min_u32(count, source->unacknowledged);
	pthread_cond_broadcast(&queue->acknowledged);
	pthread_mutex_unlock(&queue->mutex);
}

void event_withdraw(struct event_queue *queue, struct event_source *source)
{
	uint64_t token;
	const struct iovec into = { &token, sizeof(token) };

	pthread_mutex_lock(&queue->mutex);
	/* A waiter may hold a token already, and the descriptor's blocking mode is the program's.
	 */
	for (uint32_t n = (uint32_t)__builtin_popcount(source->kinds) + source->repeats; n > 0; n--)
		if (preadv2(queue->fd, &into, 1, -1, RWF_NOWAIT) < 0)
			break;
	source->kinds = source->repeats = 0;
	list_unmark(&queue->sources, &source->queued);
	pthread_mutex_unlock(&queue->mutex);
}

static void unlock_mutex(void *mutex)
{
	pthread_mutex_unlock(mutex);
}

uint32_t event_count_unacknowledged(struct event_queue *queue, const struct event_source *source)
{
	pthread_mutex_lock(&queue->mutex);

	const uint32_t count = source->unacknowledged;

	pthread_mutex_unlock(&queue->mutex);
	return count;
}

/* Returns how many are left. */
static uint32_t await_until(struct event_queue *queue, struct event_source *source, int64_t time)
{
	const struct timespec deadline = clock_timespec(time);

	pthread_mutex_lock(&queue->mutex);
	pthread_cleanup_push(unlock_mutex, &queue->mutex);
	while (source->unacknowledged > 0 &&
	       pthread_cond_timedwait(&queue->acknowledged, &queue->mutex, &deadline) == 0)
		continue;
	pthread_cleanup_pop(1);
	return event_count_unacknowledged(queue, source);
}

bool event_await_acknowledgements(struct event_queue *queue, struct event_source *source,
				  const char *destroyer, const char *cure)
{
	const uint32_t left = await_until(queue, source, clock_after(PATIENCE));

	if (left == 0)
		return true;
	if (instrument_is_on(INSTRUMENT_CHECK) &&
	    finding(FINDING_UNACKED_EVENT,
		    "%s would wait for ever for %u event(s) never acknowledged with %s", destroyer,
		    left, cure))
		return false;
	log_error("%s waits for %u event(s) to be acknowledged with %s", destroyer, left, cure);
	return await_until(queue, source, NEVER) == 0;
}
