#include "msg/message.h"

#include "msg/endpoint.h"

#include <stdlib.h>

enum {
	LEAST_CHARGE = 128, /* so that empty messages are bounded too */
	SPARE_LIMIT = 4 * MIB,
};

#define NEXT_GENERATION (UINT64_C(1) << 32)

static uint64_t charge(const struct message *message)
{
	return message->arrival.bytes && message->arrival.length > LEAST_CHARGE
		       ? message->arrival.length
		       : LEAST_CHARGE;
}

static unsigned size_class(uint64_t length)
{
	return (unsigned)__builtin_ctz(power_of_two_at_least((uint32_t)length));
}

static uint8_t *take_bytes(struct message_store *store, uint64_t length)
{
	unsigned class = size_class(length);
	void **spare = store->spare_bytes[class];

	if (!spare)
		return malloc((size_t)1 << class);
	store->spare_bytes[class] = *spare;
	store->spare_total -= UINT64_C(1) << class;
	return (uint8_t *)spare;
}

static void give_back_bytes(struct message_store *store, struct message *message)
{
	void **bytes = (void *)message->arrival.bytes;

	if (!bytes || message->arrival.bytes == message->own_bytes)
		return;
	if (store->spare_total >= SPARE_LIMIT) {
		free(bytes);
		return;
	}

	unsigned class = size_class(message->arrival.length);

	*bytes = store->spare_bytes[class];
	store->spare_bytes[class] = bytes;
	store->spare_total += UINT64_C(1) << class;
}

COLD static bool grow(struct message_store *store)
{
	if (store->count == store->capacity) {
		uint32_t capacity = 2 * store->capacity + 64;
		struct message **grown =
			reallocarray(store->messages, capacity, sizeof(struct message *));

		if (!grown)
			return false;
		store->messages = grown;
		store->capacity = capacity;
	}

	struct message *message = calloc(1, sizeof(*message));

	if (!message)
		return false;
	message->event.body = (struct adv_event){ .type = ADV_EV_MESSAGE, .msg = store->count };
	store->messages[store->count++] = message;
	list_append(&store->free, &message->in_all);
	return true;
}

static struct message *copy_out(struct message_store *store, const struct arrival *arrival)
{
	if (list_empty(&store->free) && !grow(store))
		return NULL;

	struct message *message = container_of(store->free.last, struct message, in_all);
	uint8_t *bytes = NULL;

	if (arrival->bytes) {
		bytes = arrival->length <= MESSAGE_OWN_BYTES ? message->own_bytes
							     : take_bytes(store, arrival->length);
		if (!bytes)
			return NULL;
		copy_bytes(bytes, arrival->bytes, arrival->length);
	}
	list_remove(&store->free, &message->in_all);
	message->arrival = *arrival;
	message->arrival.bytes = bytes;
	return message;
}

void message_store_free(struct message_store *store)
{
	for (uint32_t i = 0; i < store->count; i++) {
		if (store->messages[i]->state != MESSAGE_FREE)
			give_back_bytes(store, store->messages[i]);
		free(store->messages[i]);
	}
	free(store->messages);
	for (size_t class = 0; class < MESSAGE_SIZE_CLASSES; class ++)
		while (store->spare_bytes[class])
			free(take_bytes(store, UINT64_C(1) << class));
}

NOINLINE void message_hold(struct conn *conn, const struct arrival *arrival)
{
	struct adv_ep *ep = conn->ep;
	struct message_store *store = &ep->held;
	struct message *message = copy_out(store, arrival);

	if (!message) {
		conn->inbox.received--; /* the goodbye must not claim it */
		conn->deaf = true;
		conn_fail(conn, fail(ENOMEM, "no memory to hold a message"));
		return;
	}

	struct adv_event *body = &message->event.body;

	body->msg += NEXT_GENERATION;
	body->peer = conn->handle;
	body->tag = arrival->tag;
	body->len = arrival->length;
	body->data = message->arrival.bytes;
	message->state = MESSAGE_WAITING;
	message->lost = 0;
	message->conn = conn;
	list_append(&conn->messages, &message->in_conn);
	message_table_add(&ep->waiting, message);
	if (range_fits(store->held, charge(message), store->limit)) {
		store->held += charge(message);
		conn->inbox.credit++;
	} else {
		store->withheld_bytes += charge(message);
		list_mark(&store->withheld, &message->withheld);
		inbox_set_pace(conn);
	}

	struct op *serve = op_tables_find(&conn->serves, &ep->serves, arrival->tag);

	if (serve)
		message_offer(message, serve);
	else if (conn->discards)
		message_release(message);
}

bool message_offer(struct message *message, struct op *serve)
{
	struct adv_ep *ep = serve->ep;

	message_table_remove(&ep->waiting, message);
	message->state = MESSAGE_OFFERED;
	message->event.body.op = op_id(serve);
	message->event.body.user = serve->event.body.user;
	event_raise(&ep->events, &message->event);
	serve->has_served = true;
	if (!(serve->flags & ADV_ONCE))
		return true;
	op_table_remove(serve);
	op_finish(ep, serve, 0);
	return false;
}

static void return_credit(struct message_store *store, struct message *message)
{
	list_unmark(&store->withheld, &message->withheld);
	store->withheld_bytes -= charge(message);
	store->held += charge(message);
	message->conn->inbox.credit++;
	inbox_set_pace(message->conn);
	conn_acknowledge_soon(message->conn);
}

void message_release(struct message *message)
{
	struct conn *conn = message->conn;
	struct adv_ep *ep = conn->ep;
	struct message_store *store = &ep->held;

	if (message->withheld.listed)
		return_credit(store, message);
	store->held -= charge(message);
	if (message->state == MESSAGE_WAITING)
		message_table_remove(&ep->waiting, message);
	event_withdraw(&ep->events, &message->event);
	list_remove(&conn->messages, &message->in_conn);
	give_back_bytes(store, message);
	message->state = MESSAGE_FREE;
	list_append(&store->free, &message->in_all);

	list_for_each(struct message, oldest, &store->withheld, withheld.node) {
		if (!range_fits(store->held, charge(oldest), store->limit))
			break;
		return_credit(store, oldest);
	}
	if (conn->state == CONN_FORGOTTEN && list_empty(&conn->messages))
		list_mark(&ep->departed, &conn->departed);
}

struct message *message_find(struct adv_ep *ep, adv_msg handle)
{
	struct message *message =
		(uint32_t)handle < ep->held.count ? ep->held.messages[(uint32_t)handle] : NULL;

	if (message && message->event.body.msg == handle && message->state == MESSAGE_OFFERED)
		return message;
	return fail_null(EINVAL, "message %#llx has been received or freed, or never existed",
			 (unsigned long long)handle);
}

/* One that the program has been told of stays until the program answers. */
static void lose(struct message *message, int status)
{
	if (message->state == MESSAGE_WAITING)
		message_release(message);
	else if (message->arrival.type == PACKET_REQUEST && !message->lost)
		message->lost = status;
}

bool messages_withdraw(struct conn *conn, uint64_t send_id)
{
	list_for_each(struct message, message, &conn->messages, in_conn) {
		if (message->arrival.type != PACKET_EAGER &&
		    message->arrival.request.send_id == send_id) {
			lose(message, -ENOMSG);
			return true;
		}
	}
	return false;
}

void messages_discard_waiting(struct conn *conn)
{
	list_for_each(struct message, message, &conn->waiting, by_peer)
		message_release(message);
}

uint64_t messages_orphan(struct conn *conn)
{
	uint64_t waiting = 0;

	list_for_each(struct message, message, &conn->messages, in_conn) {
		if (message->arrival.type == PACKET_REQUEST)
			lose(message, -ECONNRESET);
		else
			waiting += message->state == MESSAGE_WAITING;
	}
	return waiting;
}
