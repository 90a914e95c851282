#include "msg/core/held.h"

#include "msg/core/core.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <malloc.h>
#include <stdlib.h>

enum {
	/* Sizes go up in steps of 64 bytes to here, and then by eighths of a power of two. */
	FINE_STEP = 64,
	FINE_BITS = 10,
	STEP_BITS = 3,
	SPARE_LIMIT = 4 * MIB,
};

#define TRIM_PERIOD (250 * MILLISECOND)

/* ---- Memory ---- */

static unsigned size_class(uint64_t size)
{
	if (size <= 1 << FINE_BITS)
		return (unsigned)((size - 1) / FINE_STEP);

	const unsigned top = 63 - (unsigned)__builtin_clzll(size - 1);

	return (1 << FINE_BITS) / FINE_STEP + ((top - FINE_BITS - 1) << STEP_BITS) +
	       (unsigned)((size - 1) >> (top - STEP_BITS));
}

static uint64_t class_size(unsigned class)
{
	const unsigned fine = (1 << FINE_BITS) / FINE_STEP, steps = 1 << STEP_BITS;

	if (class < fine)
		return (class + 1) * (uint64_t)FINE_STEP;
	return (uint64_t)(steps + (class - fine) % steps + 1)
	       << (FINE_BITS - STEP_BITS + (class - fine) / steps);
}

/* What it counts towards max_held: all the memory that it takes. */
static uint64_t charge(const struct message *message)
{
	return class_size(message->size_class);
}

static struct message *allocate(struct held_store *store, uint64_t length)
{
	const unsigned class = size_class(sizeof(struct message) + length);
	struct list *spares = &store->spares[class];
	struct message *message = list_entry(spares->last, struct message, in_peer);

	if (message) {
		list_remove(spares, &message->in_peer);
		store->spare_bytes -= class_size(class);
	} else if ((message = malloc(class_size(class)))) {
		*message = (struct message){ .size_class = (uint8_t) class };
	}
	return message;
}

static void recycle(struct held_store *store, struct message *message)
{
	if (store->spare_bytes >= SPARE_LIMIT) {
		free(message);
		return;
	}
	store->spare_bytes += charge(message);
	list_append(&store->spares[message->size_class], &message->in_peer);
}

static void free_spares(struct held_store *store)
{
	for (size_t class = 0; class < HELD_SIZE_CLASSES; class ++) {
		list_for_each(struct message, message, &store->spares[class], in_peer)
			free(message);
		store->spares[class] = (struct list){ 0 };
	}
	store->spare_bytes = 0;
}

/* No message is held. */
static void free_tables(struct held_store *store)
{
	free(store->by_handle);
	free(store->free_handles);
	store->by_handle = NULL;
	store->free_handles = NULL;
	store->handles_used = store->handle_capacity = 0;
	buckets_free(&store->by_send);
}

static void trim(struct timer *timer)
{
	struct core *core = container_of(timer, struct core, held.trim);
	struct held_store *store = &core->held;
	const uint64_t now = store->bytes + store->withheld_bytes;
	const uint64_t load = max_u64(store->recent_peak, now);

	store->peak = max_u64(store->peak, load);
	if (store->peak - load > MIB) {
		free_spares(store);
		if (store->count == 0) {
			free_tables(store);
			waiting_table_free(&core->waiting);
		}
		malloc_trim(0); /* free() alone returns only the top of the heap */
		store->peak = load;
	}
	if (store->recent_peak > now + MIB)
		loop_start_lazy_timer(core->loop, timer, TRIM_PERIOD, trim);
	store->recent_peak = now;
}

void held_store_init(struct held_store *store, uint64_t limit)
{
	store->limit = limit;
	buckets_init(&store->by_send);
}

void held_store_free(struct held_store *store)
{
	free_spares(store);
	free_tables(store);
}

bool held_is_clogged(const struct core *core, size_t peer_size)
{
	const uint32_t former = core->peers.former_count;

	return former >= core->peers.capacity &&
	       former * peer_size + core->held.withheld_bytes > core->held.limit;
}

/* ---- Handles ---- */

COLD static bool grow_handles(struct held_store *store)
{
	const uint32_t capacity = 2 * store->handle_capacity + 64;
	struct message **by_handle =
		reallocarray(store->by_handle, capacity, sizeof(struct message *));

	if (!by_handle)
		return false;
	store->by_handle = by_handle;

	uint32_t *free_handles = reallocarray(store->free_handles, capacity, sizeof(uint32_t));

	if (!free_handles)
		return false;
	store->free_handles = free_handles;
	store->handle_capacity = capacity;
	return true;
}

/* The free indexes are the first handles_used - count of their array. */
static adv_msg give_handle(struct held_store *store, struct message *message)
{
	const uint32_t index = store->count < store->handles_used
				       ? store->free_handles[store->handles_used - store->count - 1]
				       : store->handles_used++;

	store->count++;
	store->by_handle[index] = message;
	store->generation = store->generation % (UINT32_MAX - 1) + 1;
	return (uint64_t)store->generation << 32 | index;
}

static void take_handle(struct held_store *store, const struct message *message)
{
	const uint32_t index = (uint32_t)message->event.body.msg;

	store->by_handle[index] = NULL;
	store->free_handles[store->handles_used - store->count--] = index;
}

struct message *held_find(const struct held_store *store, adv_msg handle, bool offered_only)
{
	struct message *message =
		(uint32_t)handle < store->handles_used ? store->by_handle[(uint32_t)handle] : NULL;

	if (message && message->event.body.msg == handle && (message->is_offered || !offered_only))
		return message;
	return fail_null(EINVAL, "message %#llx has been received or freed, or never existed",
			 (unsigned long long)handle);
}

/* ---- Holding ---- */

static uint64_t send_key(const struct message *message)
{
	return key_of_pair(message->arrival.request.send_id, message->event.body.peer);
}

static uint64_t send_key_of_node(const struct buckets *buckets, const struct list_node *node)
{
	(void)buckets;
	return send_key(container_of(node, struct message, by_send));
}

static uint64_t credited_bytes(const struct arrival *arrival)
{
	return arrival->bytes ? arrival->length : 0;
}

static struct message *copy_out(struct peer *peer, const struct arrival *arrival)
{
	struct held_store *store = &peer->core->held;
	struct message *message = store->count < store->handle_capacity || grow_handles(store)
					  ? allocate(store, credited_bytes(arrival))
					  : NULL;

	if (!message)
		return NULL;
	message->peer = peer;
	message->arrival = *arrival;
	message->is_offered = false;
	message->lost = 0;
	if (arrival->bytes) {
		copy_bytes(message->bytes, arrival->bytes, arrival->length);
		message->arrival.bytes = message->bytes;
	}
	message->event.body = (struct adv_event){ .type = ADV_EV_MESSAGE,
						  .flags = arrival->has_imm ? ADV_HAS_IMM : 0,
						  .peer = peer->handle,
						  .tag = arrival->tag,
						  .len = arrival->length,
						  .data = message->arrival.bytes,
						  .msg = give_handle(store, message) };
	return message;
}

static void account_for(struct held_store *store, struct message *message)
{
	if (range_fits(store->bytes, charge(message), store->limit)) {
		store->bytes += charge(message);
	} else {
		store->withheld_bytes += charge(message);
		list_mark(&store->withheld, &message->withheld);
		if (!credit_withhold(message->peer, credited_bytes(&message->arrival)))
			pipe_violated(message->peer, "it sent a message without credit");
	}
	store->recent_peak = max_u64(store->recent_peak, store->bytes + store->withheld_bytes);
}

NOINLINE void held_add(struct peer *peer, const struct arrival *arrival)
{
	struct core *core = peer->core;
	struct message *message = copy_out(peer, arrival);

	if (!message) {
		peer->credit.received.messages--; /* the goodbye must not claim it */
		peer->is_deaf = true;
		peer_fail(peer, fail(ENOMEM, "no memory to hold a message"));
		return;
	}
	list_append(&peer->messages, &message->in_peer);
	if (arrival->wants_answer)
		buckets_add(&core->held.by_send, send_key(message), &message->by_send,
			    send_key_of_node);
	waiting_add(&core->waiting, message);
	account_for(&core->held, message);

	struct op *serve = posted_find(&core->serves, peer->handle, arrival->tag);

	if (serve)
		held_offer(message, serve);
	else if (peer->discards)
		held_release(message);
}

void held_claim(struct message *message)
{
	waiting_remove(&message->peer->core->waiting, message);
	message->is_offered = true;
}

bool held_offer(struct message *message, struct op *serve)
{
	struct core *core = serve->core;

	held_claim(message);
	message->event.body.op = op_id(serve);
	message->event.body.user = serve->event.body.user;
	event_raise(&core->events, &message->event);
	serve->has_served = true;
	if (!(serve->flags & ADV_ONCE))
		return true;
	posted_remove(&core->serves, serve);
	op_finish(serve, 0);
	return false;
}

static void return_credit(struct held_store *store, struct message *message)
{
	list_unmark(&store->withheld, &message->withheld);
	store->withheld_bytes -= charge(message);
	store->bytes += charge(message);
	credit_release(message->peer, credited_bytes(&message->arrival));
}

void held_release(struct message *message)
{
	struct peer *peer = message->peer;
	struct core *core = peer->core;
	struct held_store *store = &core->held;

	if (message->withheld.listed)
		return_credit(store, message);
	store->bytes -= charge(message);
	if (!message->is_offered)
		waiting_remove(&core->waiting, message);
	if (message->arrival.wants_answer)
		buckets_remove(&store->by_send, send_key(message), &message->by_send);
	event_withdraw(&core->events, &message->event);
	list_remove(&peer->messages, &message->in_peer);
	take_handle(store, message);
	recycle(store, message);

	list_for_each(struct message, oldest, &store->withheld, withheld.node) {
		if (!range_fits(store->bytes, charge(oldest), store->limit))
			break;
		return_credit(store, oldest);
	}
	if (unlikely(store->recent_peak > MIB) && !store->trim.running)
		loop_start_lazy_timer(core->loop, &store->trim, TRIM_PERIOD, trim);
	if (unlikely(peer->state == PEER_FORGOTTEN) && list_empty(&peer->messages))
		peer_change(peer);
}

/* A message that the program has been told of stays until the program answers. */
static void lose(struct message *message, int status)
{
	if (!message->is_offered)
		held_release(message);
	else if (!message->arrival.bytes && !message->lost)
		message->lost = status;
}

bool held_withdraw(struct peer *peer, uint64_t send_id)
{
	const struct list *bucket =
		bucket_of(&peer->core->held.by_send, key_of_pair(send_id, peer->handle));

	list_for_each(struct message, message, bucket, by_send) {
		if (message->peer == peer && message->arrival.request.send_id == send_id) {
			lose(message, -ENOMSG);
			return true;
		}
	}
	return false;
}

void held_discard_waiting(struct peer *peer)
{
	list_for_each(struct message, message, &peer->messages, in_peer)
		if (!message->is_offered)
			held_release(message);
}

uint64_t held_orphan(struct peer *peer)
{
	uint64_t waiting = 0;

	list_for_each(struct message, message, &peer->messages, in_peer) {
		if (message->arrival.bytes)
			waiting += !message->is_offered;
		else
			lose(message, -ECONNRESET);
	}
	return waiting;
}
