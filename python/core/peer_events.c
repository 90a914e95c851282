/* Peers that come and go: the queue of their events, and the operations that wait for one. */
#include "core.h"

/* Until the program first asks for an event, only so many are kept. */
enum { UNWANTED_MAX = 4096 };

struct peer_event {
	struct list_node node;
	struct adv_event body;
	char sentence[];
};

static bool append(struct list *events, const struct adv_event *body, const char *sentence)
{
	const size_t size = strlen(sentence) + 1;
	struct peer_event *event = malloc(sizeof(*event) + size);

	if (!event)
		return false;
	event->body = *body;
	memcpy(event->sentence, sentence, size);
	list_append(events, &event->node);
	return true;
}

static struct peer_event *take_oldest(struct endpoint *self)
{
	struct peer_event *event = list_first(&self->peer_events, struct peer_event, node);

	if (event) {
		list_remove(&self->peer_events, &event->node);
		self->peer_event_count--;
	}
	return event;
}

void peer_events_free(struct list *events)
{
	list_for_each(struct peer_event, event, events, node)
		free(event);
	*events = (struct list){ 0 };
}

/* Returns whether the event has ended the connect. */
static bool settle(struct operation *op, const struct adv_event *event, const char *sentence)
{
	if (op->peer != event->peer || event->type == ADV_EV_PEER_STALLED)
		return false;
	if (event->type != ADV_EV_PEER_UP && event->status == 0)
		op_end(op, -ECONNABORTED, "the connection was ended before it was up");
	else
		op_end(op, event->status, sentence);
	return true;
}

void peer_event_note(struct endpoint *self, const struct adv_event *event)
{
	const char *sentence = event->status ? adv_explain(self->ep, event) : "";

	list_for_each(struct operation, op, &self->connects, node)
		if (settle(op, event, sentence))
			break;
	if (self->dialling)
		append(&self->early_events, event, sentence);
	self->peer_event_count += append(&self->peer_events, event, sentence);
	if (!self->peer_events_wanted && self->peer_event_count > UNWANTED_MAX)
		free(take_oldest(self));
	list_for_each(struct operation, op, &self->watches, node)
		op_end(op, 0, NULL);
}

void connect_start(struct operation *op)
{
	struct endpoint *self = op->endpoint;
	struct adv_ep *ep = self->ep;
	const char *address = PyBytes_AsString(op->data);
	adv_peer peer = 0;

	op_move(op, &self->connects);
	self->dialling++;

	PyThreadState *thread = endpoint_leave_python(self); /* a name may take long to resolve */
	int ret = adv_connect(ep, address, &op->dial, &peer);

	endpoint_enter_python(self, thread);
	op->peer = peer;
	if (op->list == &self->connects && ret < 0)
		op_end(op, ret, adv_last_error());
	else if (op->stopping && ret == 0 && self->ep)
		adv_disconnect(ep, peer, 0);
	list_for_each(struct peer_event, event, &self->early_events, node)
		if (op->list != &self->connects || settle(op, &event->body, event->sentence))
			break;
	if (--self->dialling == 0)
		peer_events_free(&self->early_events);
}

void watch_start(struct operation *op)
{
	struct endpoint *self = op->endpoint;

	self->peer_events_wanted = true;
	op_move(op, list_empty(&self->peer_events) ? &self->watches : &self->ended);
}

PyObject *peer_event_take(struct endpoint *self)
{
	struct peer_event *event = take_oldest(self);

	if (!event)
		Py_RETURN_NONE;

	const struct adv_event *body = &event->body;
	PyObject *tuple = Py_BuildValue("iKNK", body->type, body->peer,
					body->status ? error_new(body->status, event->sentence)
						     : Py_NewRef(Py_None),
					body->type == ADV_EV_PEER_RESTARTED ? body->next : 0);

	free(event);
	return tuple;
}
