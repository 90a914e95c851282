#include "msg/transport/shm/polling.h"

#include "util/barrier.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	PACKETS_PER_TURN = 128,
	/* With more rings than this to look at, an idle one is parked at once. */
	POLLED_FREELY = 16,
	/* A reader that takes a whole ring without sleeping spares its writer the fence. */
	TELLS_BEFORE_UNFENCED = 4,
};

#define BUSY_PERIOD (20 * MILLISECOND)
#define IDLE_PERIOD (200 * MILLISECOND)

static struct loop *loop_of(const struct shm_pipe *pipe)
{
	return pipe->pipe.transport->loop;
}

COLD static void break_off(struct shm_pipe *pipe, const char *fault)
{
	pipe->is_broken = true;
	pipe_violated(pipe->pipe.peer, fault);
}

/* The fence puts our latest store before the look at the peer's attention. */
NOINLINE static void wake_if_asleep(struct shm_pipe *pipe)
{
	_Atomic uint32_t *attention = &pipe->out.control->attention;

	full_barrier();
	/* Not through libc, where it is a cancellation point. A full socket is readable anyway. */
	if (load_relaxed(attention) == ATTENTION_ASLEEP &&
	    atomic_exchange(attention, ATTENTION_FENCED) == ATTENTION_ASLEEP)
		syscall(SYS_sendto, pipe->doorbell.fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0);
}

/* ---- Writing ---- */

static bool learn_room(struct shm_pipe *pipe)
{
	if (likely(ring_learn_room(&pipe->out)))
		return true;
	break_off(pipe, "its position in the shared ring is impossible");
	return false;
}

/* A pipe at rest has no known room, so its next packet comes this way too. */
NOINLINE static uint8_t *reserve_afresh(struct shm_pipe *pipe, uint32_t length)
{
	uint8_t *body = learn_room(pipe) ? ring_reserve(&pipe->out, length) : NULL;

	polling_resume(pipe);
	if (!body) {
		pipe->wants_room = true;
		loop_of(pipe)->armed = false;
	}
	return body;
}

uint8_t *shm_reserve(struct pipe *base, uint32_t length)
{
	struct shm_pipe *pipe = shm_pipe_of(base);
	uint8_t *body = ring_reserve(&pipe->out, length);

	return likely(body) ? body : reserve_afresh(pipe, length);
}

void shm_commit(struct pipe *base, const struct packet *packet)
{
	struct shm_pipe *pipe = shm_pipe_of(base);

	ring_publish(&pipe->out, packet);
	light_barrier(); /* the reader's heavy barrier does the rest */
	if (unlikely(load_relaxed(&pipe->out.control->attention) != pipe->unfenced))
		wake_if_asleep(pipe);
}

HOT_PATH bool shm_send(struct pipe *base, uint64_t tag, const void *bytes, uint32_t length)
{
	uint8_t *body = shm_reserve(base, length);

	if (unlikely(!body))
		return false;
	copy_bytes(body, bytes, length);
	shm_commit(base, &(struct packet){ tag, length, PACKET_EAGER, 0 });
	return true;
}

/* ---- Reading ---- */

static void consider_unfencing(struct shm_pipe *pipe)
{
	const struct shm *shm = pipe->shm;

	pipe->tells_awake = pipe->arms_seen == shm->arms ? pipe->tells_awake + 1 : 0;
	pipe->arms_seen = shm->arms;
	if (pipe->tells_awake >= TELLS_BEFORE_UNFENCED && shm->has_heavy_barrier) {
		pipe->is_unfenced = true;
		store_relaxed(&pipe->in.control->attention, ATTENTION_POLLING);
	}
}

NOINLINE static void tell_position(struct shm_pipe *pipe)
{
	_Atomic uint32_t *wants_room = &pipe->in.control->wants_room;

	loop_of(pipe)->counters.bytes_ring += pipe->in.at.bytes - pipe->in.told.bytes;
	ring_tell(&pipe->in);
	full_barrier(); /* the writer says that it wants room, and then looks at the position */
	if (unlikely(load_relaxed(wants_room))) {
		store_relaxed(wants_room, 0);
		wake_if_asleep(pipe);
	}
}

/*
 * A packet that follows one of ours will most likely be answered. The peer polls the slot for that
 * answer, so taking the line from it now overlaps with the program's work.
 */
static void expect_answer(struct shm_pipe *pipe)
{
	if (pipe->written_when_read == pipe->out.at.slots)
		return;
	pipe->written_when_read = pipe->out.at.slots;
	prefetch_for_write(&pipe->out.ring->slots[pipe->out.at.slots % RING_SLOTS]);
}

static bool read_packets(struct shm_pipe *pipe, const bool *enough)
{
	unsigned count = 0;

	while (count < PACKETS_PER_TURN && likely(!pipe->is_broken)) {
		struct packet packet;
		const uint8_t *body;
		const enum ring_read found = ring_read(&pipe->in, &packet, &body);

		if (found == RING_EMPTY)
			break;
		count++;
		if (unlikely(found == RING_DAMAGED)) {
			break_off(pipe, "a slot of the shared ring is damaged");
			break;
		}
		if (count == 1 && packet.length <= SLOT_BYTES)
			expect_answer(pipe);
		pipe_received(pipe->pipe.peer, &packet, body);
		if (unlikely(ring_should_tell(&pipe->in))) {
			tell_position(pipe);
			if (unlikely(!pipe->is_unfenced))
				consider_unfencing(pipe);
			if (packet.length > SLOT_BYTES)
				break; /* a long transfer must leave us time to write, too */
		}
		if (*enough)
			break;
	}
	return count > 0;
}

NOINLINE static bool look_for_room(struct shm_pipe *pipe)
{
	const struct ring_position before = pipe->out.limit;

	if (pipe->is_broken || !learn_room(pipe) || pipe->out.limit.slots == before.slots)
		return false;
	pipe->wants_room = false;
	pipe_has_room(pipe->pipe.peer);
	return true;
}

bool shm_progress(struct transport *transport)
{
	struct shm *shm = container_of(transport, struct shm, transport);
	const bool *enough = &transport->loop->enough;
	bool moved = false;

	list_for_each(struct shm_pipe, pipe, &shm->polled, polled.node) {
		moved |= read_packets(pipe, enough);
		if (unlikely(pipe->wants_room))
			moved |= look_for_room(pipe);
		if (*enough) {
			if (pipe->polled.node.next) { /* the others go first next time */
				list_remove(&shm->polled, &pipe->polled.node);
				list_append(&shm->polled, &pipe->polled.node);
			}
			break;
		}
	}
	return moved;
}

/* Bounded, since a hostile writer need never stop. */
void shm_drain(struct pipe *base)
{
	struct shm_pipe *pipe = shm_pipe_of(base);
	const uint32_t start = pipe->in.at.slots;
	const bool never = false;

	while (pipe->is_up && pipe->in.at.slots - start < RING_SLOTS && read_packets(pipe, &never))
		continue;
}

/* ---- Sleeping, and parking idle rings ---- */

/* Returns whether the writer may not be fencing, so that only a heavy barrier will do. */
static bool ask_for_doorbell(struct shm_pipe *pipe)
{
	const bool was_unfenced = pipe->is_unfenced;

	pipe->is_unfenced = false;
	store_relaxed(&pipe->in.control->attention, ATTENTION_ASLEEP);
	if (pipe->wants_room)
		store_relaxed(&pipe->out.control->wants_room, 1);
	return was_unfenced;
}

/* Puts the requests for a doorbell before the last look at the rings. */
static void fence(bool heavy)
{
	if (heavy)
		heavy_barrier_host();
	else
		full_barrier();
}

static bool has_work(struct shm_pipe *pipe)
{
	return !pipe->is_broken && (!ring_header_is_old(&pipe->in, ring_next_header(&pipe->in)) ||
				    (pipe->wants_room && look_for_room(pipe)));
}

bool shm_arm(struct transport *transport)
{
	struct shm *shm = container_of(transport, struct shm, transport);
	bool heavy = false;

	shm->arms++;
	list_for_each(struct shm_pipe, pipe, &shm->polled, polled.node)
		heavy |= ask_for_doorbell(pipe);
	fence(heavy);
	list_for_each(struct shm_pipe, pipe, &shm->polled, polled.node)
		if (has_work(pipe))
			return false;
	return true;
}

static void leave_polled(struct shm_pipe *pipe)
{
	pipe->shm->polled_count -= pipe->polled.listed;
	list_unmark(&pipe->shm->polled, &pipe->polled);
}

static void try_parking(struct shm_pipe *pipe)
{
	if (!pipe->polled.listed || pipe->wants_room)
		return;
	fence(ask_for_doorbell(pipe));
	if (!has_work(pipe))
		leave_polled(pipe);
}

/* Only a ring's writer does this, and only when the reader has taken all. */
static bool give_pages_back(struct shm_pipe *pipe)
{
	struct ring_writer *out = &pipe->out;

	if (pipe->given_back_at != out->at.slots) {
		if (!learn_room(pipe) || out->limit.slots != out->at.slots + RING_SLOTS)
			return false;
		madvise(out->ring, sizeof(*out->ring), MADV_REMOVE);
		pipe->given_back_at = out->at.slots;
	}
	/* Polling has mapped a page of the peer's ring here. */
	madvise(pipe->in.ring, sizeof(*pipe->in.ring), MADV_DONTNEED);
	out->limit = out->at;
	return true;
}

static void keep_house(struct timer *timer)
{
	struct shm_pipe *pipe = container_of(timer, struct shm_pipe, housekeeping);
	const uint32_t activity = pipe->in.at.slots + pipe->out.at.slots;

	pipe->idle_periods = activity == pipe->activity_seen ? pipe->idle_periods + 1 : 0;
	pipe->activity_seen = activity;
	if (pipe->idle_periods > 0 && pipe->in.at.slots != pipe->in.told.slots)
		tell_position(pipe);
	if (pipe->idle_periods > (pipe->shm->polled_count > POLLED_FREELY ? 0 : 1))
		try_parking(pipe);
	if (pipe->idle_periods > 1 && !pipe->polled.listed && give_pages_back(pipe))
		return;
	loop_start_lazy_timer(loop_of(pipe), timer, pipe->idle_periods ? IDLE_PERIOD : BUSY_PERIOD,
			      keep_house);
}

void polling_resume(struct shm_pipe *pipe)
{
	if (likely(pipe->polled.listed))
		return;
	list_mark(&pipe->shm->polled, &pipe->polled);
	pipe->shm->polled_count++;
	pipe->idle_periods = 0;
	loop_start_lazy_timer(loop_of(pipe), &pipe->housekeeping, BUSY_PERIOD, keep_house);
}

void polling_start(struct shm_pipe *pipe)
{
	struct shared_rings *shared = pipe->shared;
	const size_t ours = pipe->dialled ? 0 : 1, theirs = 1 - ours;

	pipe->out = (struct ring_writer){ &shared->rings[ours], &shared->controls[ours],
					  .limit = { RING_SLOTS, RING_BYTES } };
	pipe->in = (struct ring_reader){ .ring = &shared->rings[theirs],
					 .control = &shared->controls[theirs] };
	pipe->unfenced = pipe->shm->has_heavy_barrier ? ATTENTION_POLLING : UINT32_MAX;
	pipe->is_up = true;
	polling_resume(pipe);
}

void polling_stop(struct shm_pipe *pipe)
{
	leave_polled(pipe);
	timer_stop(&loop_of(pipe)->lazy_timers, &pipe->housekeeping);
}
