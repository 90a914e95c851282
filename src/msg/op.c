#include "msg/op.h"

#include "msg/endpoint.h"
#include "msg/mem.h"

#include <sys/mman.h>

/* An id is a generation above the index plus one, so it stays positive when narrowed to int. */
#define NEXT_GENERATION (INT64_C(1) << 32)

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

COLD static struct op *take_untouched(struct adv_ep *ep, struct conn *conn)
{
	struct op_pool *pool = &ep->ops;

	if (pool->touched == pool->capacity) {
		pool->any_starved = true;
		if (conn)
			list_mark(&pool->starved, &conn->starved);
		else
			pool->ready_owed = true;
		return fail_null(EAGAIN, "all %u operations (max_ops) are pending", pool->capacity);
	}

	struct op *op = &pool->ops[pool->touched++];

	op->ep = ep;
	op->event.body.type = ADV_EV_DONE;
	op->event.body.op = pool->touched;
	return op;
}

void op_bind(struct op *op, struct conn *conn)
{
	op->conn = conn;
	op->event.body.peer = conn ? conn->handle : ADV_ANY_PEER;
	if (conn)
		list_append(&conn->ops, &op->in_conn);
}

static void renew(struct op *op, enum op_kind kind, bool plain, void *user)
{
	op->kind = (uint8_t)kind;
	op->awaited = false;
	op->plain = plain;
	op->event.body.op = (adv_op)(((uint64_t)op_id(op) + NEXT_GENERATION) & INT64_MAX);
	op->event.body.user = user;
}

static struct op *take_free(struct op_pool *pool)
{
	struct op *op = container_of(pool->free, struct op, in_queue);

	pool->free = op->in_queue.next;
	return op;
}

struct op *op_new_plain(struct adv_ep *ep, void *bytes, size_t length, void *user)
{
	struct op *op = take_free(&ep->ops);

	renew(op, OP_RECEIVE, true, user);
	op->plain_buffer = (struct iovec){ bytes, length };
	return op;
}

static void clear_results(struct op *op)
{
	op->event.body.flags = 0;
	op->event.body.len = op->event.body.full_len = 0;
}

void op_promote(struct op *op)
{
	if (!op->plain)
		return;
	op->plain = false;
	op->flags = 0;
	op->conn = NULL;
	clear_results(op);
	buffer_init(&op->buffer, &op->plain_buffer, 1);
}

COLD static void feed_the_starved(struct adv_ep *ep)
{
	struct op_pool *pool = &ep->ops;

	if (pool->ready_owed)
		event_raise(&ep->events, &pool->ready);
	list_for_each(struct conn, conn, &pool->starved, starved.node) {
		list_unmark(&pool->starved, &conn->starved);
		event_raise(&ep->events, &conn->ready);
	}
	pool->any_starved = pool->ready_owed = false;
}

void op_free(struct adv_ep *ep, struct op *op)
{
	op->state = OP_FREE;
	op->in_queue.next = ep->ops.free;
	ep->ops.free = &op->in_queue;
	if (unlikely(ep->ops.any_starved))
		feed_the_starved(ep);
}

/* Deregistering here is what keeps the peer out of the buffer after the event. */
static void release_resources(struct op *op, int status)
{
	struct conn *conn = op->conn;

	timer_stop(&op->ep->timers, &op->deadline);
	if (op->mem)
		op->mem->users--;
	op->mem = NULL;
	if (conn) {
		list_remove(&conn->ops, &op->in_conn);
		conn->bulk.grants_out -= op->awaits_written;
		bulk_remove(conn, op);
		list_unmark(&conn->outgoing, &op->outgoing);
		conn->flushes -= op->kind == OP_FLUSH;
		conn_attend_if_hungry(conn);
		buffer_deregister(&op->buffer, conn->nic, status != 0);
		if (unlikely(conn->bulk.sink.op == op)) {
			stage_close(&conn->bulk.sink, conn->nic);
			conn_attend(conn);
		}
	}
	op->awaits_written = op->has_served = false;
	buffer_free(&op->buffer);
}

void op_finish(struct adv_ep *ep, struct op *op, int status)
{
	release_resources(op, status);
	op->state = OP_DONE;
	op->event.body.status = status;
	if (likely(!op->awaited))
		event_raise(&ep->events, &op->event);
	else
		ep->events.raised++;
}

int op_read_options(struct adv_ep *ep, const struct adv_op_opts *given, uint32_t allowed_flags,
		    struct adv_op_opts *options)
{
	int ret = options_read(given, options, sizeof(*options), allowed_flags);

	if (ret == 0 && options->mem && options->mem->ep != ep)
		return fail(EINVAL, "the memory in the options is another endpoint's");
	if (ret == 0 && options->deadline < ADV_FOREVER)
		return fail(EINVAL, "a deadline is a time from adv_now(), and cannot be negative");
	return ret;
}

static void deadline_passed(struct timer *timer)
{
	op_stop(container_of(timer, struct op, deadline), -ETIMEDOUT, true);
}

int op_create(struct adv_ep *ep, enum op_kind kind, struct conn *conn, const struct iovec *iov,
	      size_t count, void *user, const struct adv_op_opts *options, struct op **out)
{
	if (options->mem && !mem_holds(options->mem, iov, count))
		return fail(EINVAL, "a buffer lies outside the memory named in the options");

	struct op *op = ep->ops.free ? take_free(&ep->ops) : take_untouched(ep, conn);

	if (!op)
		return -EAGAIN;
	if (buffer_init(&op->buffer, iov, count)) {
		op_free(ep, op);
		return -ENOMEM;
	}
	renew(op, kind, false, user);
	clear_results(op);
	op_bind(op, conn);
	op->flags = options->flags;
	op->ignore = options->ignore;
	op->event.body.tag = 0;

	op->mem = options->mem;
	if (op->mem)
		op->mem->users++;
	if (options->deadline > 0)
		timer_start(&ep->timers, &op->deadline, options->deadline, deadline_passed);
	if (kind >= OP_SEND)
		list_mark(&conn->outgoing, &op->outgoing);
	*out = op;
	return 0;
}

static const struct op *slot_of(const struct adv_ep *ep, adv_op id)
{
	uint32_t index = (uint32_t)id - 1;

	return id > 0 && index < ep->ops.touched ? &ep->ops.ops[index] : NULL;
}

struct op *op_find(struct adv_ep *ep, adv_op id)
{
	const struct op *op = slot_of(ep, id);

	return op && op_id(op) == id && op->state != OP_FREE ? (struct op *)op : NULL;
}

bool op_was_issued(const struct adv_ep *ep, adv_op id)
{
	const struct op *op = slot_of(ep, id);

	/* The generation is 31 bits that wrap. */
	return op && (((uint64_t)op_id(op) - (uint64_t)id) & INT64_MAX) < INT64_MAX / 2;
}
