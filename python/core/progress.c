/* Waiting without the GIL. One thread polls for all; the others sleep until it has their result. */
#include "core.h"

#include "util/clock.h"

#include <semaphore.h>

/* A signal that comes while the library spins, or goes to another thread, ends no sleep. */
#define SIGNAL_CHECK (100 * ADV_MS)

enum { EVENTS_PER_POLL = 64 };

struct waiter {
	struct list_node node;
	const struct operation *op;
	bool polls;
	sem_t wake; /* unless it polls */
};

static void note(struct endpoint *self, const struct adv_event *event)
{
	struct operation *op = event->user;

	switch (event->type) {
	case ADV_EV_MESSAGE: /* its serve's DONE follows */
		op->served = true;
		op->sender = event->peer;
		op->tag = event->tag;
		op->size = event->len;
		op->msg = event->msg;
		op->served_data = event->data;
		break;
	case ADV_EV_DONE:
		if (op->kind == OP_RECV_INTO) {
			op->sender = event->peer;
			op->tag = event->tag;
			op->size = event->len;
		}
		op->old = event->old;
		op->id = 0;
		op_end(op, event->status, event->status ? adv_explain(self->ep, event) : NULL);
		break;
	case ADV_EV_READY:
		break;
	default:
		peer_event_note(self, event);
	}
}

static int poll_events(struct endpoint *self, int64_t timeout)
{
	struct adv_event events[EVENTS_PER_POLL];
	struct adv_ep *ep = self->ep;

	self->polling = true;
	self->armed = false;

	PyThreadState *thread = endpoint_leave_python(self);
	int count = adv_poll(ep, events, EVENTS_PER_POLL, timeout);

	endpoint_enter_python(self, thread);
	self->polling = false;
	for (int i = 0; self->ep && i < count; i++)
		note(self, &events[i]);
	return Py_MAX(count, 0);
}

void progress_advance(struct endpoint *self)
{
	struct operation *op;

	while ((op = list_first(&self->ended, struct operation, node))) {
		Py_INCREF(&op->base);
		op_move(op, NULL);
		if (op_is_receive(op))
			receive_ended(op);
		else if (op->kind == OP_FETCH)
			fetch_ended(op);
		else
			op_finish(op);
		Py_DECREF(&op->base);
	}
}

static void wake(struct endpoint *self, struct waiter *waiter)
{
	if (!waiter->polls)
		sem_post(&waiter->wake);
	else if (self->ep)
		adv_wake(self->ep);
}

void progress_wake(const struct operation *op)
{
	list_for_each(struct waiter, waiter, &op->endpoint->waiters, node)
		if (waiter->op == op)
			wake(op->endpoint, waiter);
}

static void hand_over_polling(struct endpoint *self)
{
	if (!self->polling && !list_empty(&self->waiters) && self->forks == forks)
		wake(self, list_first(&self->waiters, struct waiter, node));
}

bool progress_poll(struct endpoint *self)
{
	const bool had_events = self->ep && !self->polling && poll_events(self, 0) > 0;

	hand_over_polling(self);
	return had_events;
}

static void sleep_once(const struct operation *op, int64_t timeout)
{
	struct endpoint *self = op->endpoint;
	struct waiter waiter = { .op = op, .polls = self->ep && !self->polling };

	list_append(&self->waiters, &waiter.node);
	if (waiter.polls) {
		poll_events(self, timeout);
	} else {
		const struct timespec until = clock_timespec(adv_now() + timeout);

		sem_init(&waiter.wake, 0, 0);

		PyThreadState *thread = PyEval_SaveThread();

		sem_clockwait(&waiter.wake, CLOCK_MONOTONIC, &until);
		PyEval_RestoreThread(thread);
	}
	list_remove(&self->waiters, &waiter.node);
	progress_advance(self);
}

int progress_wait(struct operation *op, int64_t timeout, bool interruptible)
{
	struct endpoint *self = op->endpoint;
	int64_t deadline = NEVER, left = timeout < 0 ? SIGNAL_CHECK : timeout;
	bool raised = false;

	progress_advance(self);
	if (!op->finished && timeout >= 0)
		deadline = adv_now() + timeout;
	while (!op->finished && left >= 0 && !raised) {
		sleep_once(op, Py_MIN(left, SIGNAL_CHECK));
		raised = interruptible && (PyErr_CheckSignals() || !endpoint_is_ours(self));
		if (!op->finished && timeout >= 0)
			left = deadline - adv_now();
	}
	hand_over_polling(self);
	return raised ? -1 : op->finished;
}
