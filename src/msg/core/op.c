#include "msg/core/op.h"

#include "msg/core/cancel.h"
#include "msg/core/core.h"
#include "msg/core/pieces.h"
#include "msg/core/pins.h"
#include "util/error.h"

#include <stdlib.h>
#include <sys/mman.h>

/* An id is a generation above the index plus one, so it stays positive when narrowed to int. */
#define NEXT_GENERATION (INT64_C(1) << 32)

/* Or all first lines would fall in a few sets of the cache. */
_Static_assert(sizeof(struct op) / CACHE_LINE % 2 == 1 || sizeof(void *) < 8,
	       "an odd number of cache lines");

int op_pool_init(struct op_pool *pool, uint32_t capacity)
{
	void *ops = mmap(NULL, capacity * sizeof(struct op), PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (ops == MAP_FAILED)
		return fail(ENOMEM, "no memory for %u operations", capacity);
	madvise(ops, capacity * sizeof(struct op), MADV_NOHUGEPAGE);
	*pool = (struct op_pool){ .ops = ops,
				  .capacity = capacity,
				  .ready.body.type = ADV_EV_READY };
	return 0;
}

void op_pool_free(struct op_pool *pool)
{
	for (uint32_t i = 0; i < pool->touched; i++) /* receives from anyone */
		buffer_free(&pool->ops[i].buffer);
	if (pool->ops)
		munmap(pool->ops, pool->capacity * sizeof(struct op));
}

COLD static struct op *take_untouched(struct core *core, struct peer *peer)
{
	struct op_pool *pool = &core->ops;

	if (pool->touched == pool->capacity) {
		pool->any_starved = true;
		if (peer)
			list_mark(&pool->starved, &peer->starved);
		else
			pool->ready_owed = true;
		return fail_null(EAGAIN, "all %u operations (max_ops) are pending", pool->capacity);
	}

	struct op *op = &pool->ops[pool->touched++];

	op->core = core;
	op->extents = &op->own_extent;
	op->event.body.type = ADV_EV_DONE;
	op->event.body.op = pool->touched;
	return op;
}

static struct op *take_free(struct op_pool *pool)
{
	struct op *op = container_of(pool->free, struct op, in_queue);

	pool->free = op->in_queue.next;
	return op;
}

void op_bind(struct op *op, struct peer *peer)
{
	op->peer = peer;
	op->event.body.peer = peer ? peer->handle : ADV_ANY_PEER;
	if (peer)
		list_append(&peer->ops, &op->in_peer);
}

static void renew(struct core *core, struct op *op, enum op_kind kind, bool is_plain, void *user)
{
	op->kind = (uint8_t)kind;
	op->is_kept = false;
	op->is_plain = is_plain;
	op->order = core->next_order++;
	op->event.body.op = (adv_op)(((uint64_t)op_id(op) + NEXT_GENERATION) & INT64_MAX);
	op->event.body.user = user;
}

struct op *op_new_plain(struct core *core, struct peer *peer, void *bytes, size_t length,
			void *user)
{
	struct op *op = take_free(&core->ops);

	renew(core, op, OP_RECEIVE, true, user);
	op_bind(op, peer);
	op->plain_buffer = (struct iovec){ bytes, length };
	return op;
}

static void clear_results(struct op *op)
{
	op->event.body.flags = 0;
	op->event.body.len = op->event.body.full_len = op->event.body.imm = 0;
}

void op_promote(struct op *op)
{
	if (!op->is_plain)
		return;
	op->is_plain = false;
	op->flags = 0;
	clear_results(op);
	buffer_init(&op->buffer, 1);
	buffer_append(&op->buffer, op->plain_buffer.iov_base, op->plain_buffer.iov_len);
}

COLD static void feed_the_starved(struct core *core)
{
	struct op_pool *pool = &core->ops;

	if (pool->ready_owed)
		event_raise(&core->events, &pool->ready);
	list_for_each(struct peer, peer, &pool->starved, starved.node) {
		list_unmark(&pool->starved, &peer->starved);
		event_raise(&core->events, &peer->ready);
	}
	pool->any_starved = pool->ready_owed = false;
}

void op_free(struct core *core, struct op *op)
{
	op->state = OP_FREE;
	op->in_queue.next = core->ops.free;
	core->ops.free = &op->in_queue;
	if (unlikely(core->ops.any_starved))
		feed_the_starved(core);
}

static void free_extents(struct op *op)
{
	if (unlikely(op->extents != &op->own_extent))
		free(op->extents);
	op->extents = &op->own_extent;
}

bool op_make_extents(struct op *op, size_t count)
{
	struct extent *extents = count > 1 ? malloc(count * sizeof(*extents)) : &op->own_extent;

	if (!extents) {
		error_describe(ENOMEM, "no memory for a list of %zu ranges", count);
		return false;
	}
	free_extents(op);
	op->extents = extents;
	return true;
}

static void leave_peer(struct op *op, struct peer *peer)
{
	list_remove(&peer->ops, &op->in_peer);
	list_unmark(&peer->outgoing, &op->outgoing);
	list_unmark(&peer->one_sided, &op->one_sided);
	list_unmark(&peer->unconfirmed, &op->unconfirmed);
	peer->flushes -= op->kind == OP_FLUSH;
	pieces_stop(op);
	if (unlikely(peer_waits_to_send(peer))) /* a fence or a flush may have waited for it */
		peer_schedule(peer);
}

void op_finish(struct op *op, int status)
{
	struct core *core = op->core;
	struct peer *peer = op->peer;

	timer_stop(&core->loop->timers, &op->deadline);
	if (op->mem)
		op->mem->users--;
	op->mem = NULL;
	if (peer)
		leave_peer(op, peer);
	if (unlikely(op->pinned_on)) /* this keeps the peer out of the buffer after the event */
		pins_release(op, status != 0);
	if (unlikely(status))
		(peer ? peer->counters : core->retired)[counter_of_failure(status)]++;
	free_extents(op);
	buffer_free(&op->buffer);
	op->has_served = false;
	op->state = OP_DONE;
	op->event.body.status = status;
	if (likely(!op->is_kept)) {
		event_raise(&core->events, &op->event);
	} else {
		core->events.raised++;
		core->loop->enough |= op->has_waiter;
	}
}

static void deadline_passed(struct timer *timer)
{
	op_stop(container_of(timer, struct op, deadline), -ETIMEDOUT, true);
}

struct op *op_create(struct core *core, enum op_kind kind, const struct post *post, size_t pieces)
{
	const struct adv_op_opts *options = &post->options;
	struct op *op = core->ops.free ? take_free(&core->ops) : take_untouched(core, post->peer);

	if (unlikely(!op))
		return NULL;
	if (unlikely(buffer_init(&op->buffer, pieces))) {
		op_free(core, op);
		return NULL;
	}
	renew(core, op, kind, false, post->user);
	clear_results(op);
	op_bind(op, post->peer);
	op->flags = options->flags;
	op->is_kept = options->flags & ADV_WAITED;
	op->ignore = options->ignore;
	op->event.body.tag = 0;
	op->mem = options->mem;
	if (op->mem)
		op->mem->users++;
	if (options->deadline > 0)
		timer_start(&core->loop->timers, &op->deadline, options->deadline, deadline_passed);
	if (kind >= OP_SEND)
		list_mark(&post->peer->outgoing, &op->outgoing);
	return op;
}

struct op *op_create_from(struct core *core, enum op_kind kind, const struct post *post,
			  const struct iovec *iov, size_t count)
{
	struct op *op = op_create(core, kind, post, count);

	for (size_t i = 0; op && i < count; i++)
		buffer_append(&op->buffer, iov[i].iov_base, iov[i].iov_len);
	return op;
}

static struct op *slot_of(const struct core *core, adv_op id)
{
	const uint32_t index = (uint32_t)id - 1;

	return id > 0 && index < core->ops.touched ? &core->ops.ops[index] : NULL;
}

struct op *op_find(const struct core *core, adv_op id)
{
	struct op *op = slot_of(core, id);

	return op && op_id(op) == id && op->state != OP_FREE ? op : NULL;
}

struct op *op_find_for_peer(const struct peer *peer, uint64_t id, const char **fault)
{
	struct op *op = slot_of(peer->core, (adv_op)id);

	if (likely(op && op_id(op) == (adv_op)id && op->state == OP_STARTED && op->peer == peer))
		return op;
	/* The generation is 31 bits that wrap. */
	if (!op || (((uint64_t)op_id(op) - id) & INT64_MAX) >= INT64_MAX / 2)
		*fault = "a reply names an operation that never existed";
	else if (op_id(op) == (adv_op)id && op->state > OP_FREE && op->state < OP_STOPPING)
		*fault = "a reply names an operation that does not expect it";
	return NULL;
}
