/*
 * The extension's three types: an endpoint, its operations and its regions.
 *
 * The GIL guards every field. Whatever releases the GIL or runs Python code (a finalizer, a
 * signal handler, the collector when a container is made) may come back to a closed endpoint and
 * to changed lists. So events are first only noted in their operations, which runs no Python
 * code, and the operations are then taken one by one from the list `ended`.
 */
#pragma once

#include "buffers.h"
#include "util/list.h"

#include <pthread.h>

struct endpoint {
	PyObject base;
	struct adv_ep *ep;	/* NULL once closing has begun */
	pthread_rwlock_t users; /* read-locked by calls made without the GIL; closing waits */
	unsigned forks;		/* how many lie behind the process that opened it */

	/* Each of these lists has a reference to its operations. */
	struct list posted;	       /* with the library, or waiting for a fetch; oldest first */
	struct list connects;	       /* waiting for UP or DOWN */
	struct list watches;	       /* waiting for any peer event */
	struct list ended;	       /* due for their next step */
	struct list fetches_unclaimed; /* by `in_unclaimed`; oldest first */

	struct list regions;
	struct list waiters; /* threads without the GIL, of which at most one polls */
	bool polling;
	bool armed;	 /* adv_arm() has succeeded since the last poll */
	PyObject *ready; /* a list of the `waiter` of each finished operation that has one */

	struct list peer_events;
	size_t peer_event_count;
	bool peer_events_wanted;
	unsigned dialling;	  /* threads within adv_connect() */
	struct list early_events; /* copies of the peer events that came meanwhile */
};

enum op_kind {
	OP_SEND,
	OP_RECV,
	OP_RECV_INTO,
	OP_FETCH, /* the extension's own: brings one message into a bytes object */
	OP_PUT,
	OP_GET,
	OP_PUT_BATCH,
	OP_GET_BATCH,
	OP_FETCH_ADD,
	OP_COMPARE_SWAP,
	OP_ATOMIC,
	OP_FLUSH,
	OP_CONNECT,
	OP_WATCH,
};

struct operation {
	PyObject base;
	struct endpoint *endpoint;
	enum op_kind kind;
	struct list *list; /* the one that `node` is on, or NULL */
	struct list_node node;
	adv_op id; /* while the library has it */
	bool started, finished;
	bool stopping;	/* it has been cancelled */
	bool withdrawn; /* a receive that is to start again, since a fetch suits it */
	bool reported;	/* its result has been taken, or given up */
	PyObject *waiter;

	/* What was asked. */
	adv_peer peer;
	struct buffers buffers;
	union {
		struct {
			uint64_t tag, ignore, max_size;
			int sync;
		} message;
		struct {
			struct adv_key key;
			uint64_t offset, operand, expect;
			struct adv_atomic_args array;
		} remote;
		struct adv_peer_opts dial;
	};
	struct adv_range *ranges;

	/* What came of it. */
	int status;
	char *sentence;
	adv_peer sender;
	uint64_t tag, size, old;
	PyObject *data; /* bytes: a message, or an atomic's old elements; a connect's address */
	bool served;	/* `msg` is still to be answered */
	adv_msg msg;
	const void *served_data;

	struct operation *partner; /* a receive's fetch, and that fetch's receive */
	struct list_mark in_unclaimed;
};

extern PyType_Spec endpoint_spec, operation_spec, region_spec;
extern PyTypeObject *endpoint_type, *operation_type, *region_type;

/* endpoint.c */
extern unsigned forks;
#define ENDPOINT_CLOSED "the endpoint is closed"
/* These raise if the endpoint cannot be used. The first allows a closed one. */
bool endpoint_is_ours(const struct endpoint *self);
bool endpoint_is_open(const struct endpoint *self);
/* Around a call of the library that may take long. The endpoint is open at the first. */
PyThreadState *endpoint_leave_python(struct endpoint *self);
void endpoint_enter_python(struct endpoint *self, PyThreadState *thread);

/* prepare.c: the module's functions, each of which makes an operation that has not started. */
extern PyMethodDef prepare_functions[];

/* operation.c. Only op_finish() and op_release() run Python code. */
#define OP_CANCELLED "the operation was cancelled"
struct operation *op_new(struct endpoint *endpoint, enum op_kind kind);
/* `list` may be NULL. The caller needs a reference of its own for that. */
void op_move(struct operation *op, struct list *list);
/* Gives it its outcome, and moves it to `ended`. */
void op_end(struct operation *op, int status, const char *sentence);
void op_finish(struct operation *op);
void op_release(struct operation *op);

/* post.c: hands an operation to the library. It ends up on `ended`, now or later. */
void post(struct operation *op);

/* receive.c */
static inline bool op_is_receive(const struct operation *op)
{
	return op->kind == OP_RECV || op->kind == OP_RECV_INTO;
}
void receive_start(struct operation *receive);
void receive_ended(struct operation *receive);
void fetch_ended(struct operation *fetch);
/* Leaves the receive's fetch to another receive. */
void receive_detach(struct operation *receive);
/* The same for the message of a finished receive whose result nobody will take. */
void receive_undo(struct operation *receive);

/* progress.c */
/* Polls once and never waits, unless another thread polls. Returns whether there were events. */
bool progress_poll(struct endpoint *self);
/* Takes each operation on `ended` to its next step. */
void progress_advance(struct endpoint *self);
/* 1 when it has finished, 0 after `timeout`, -1 if a signal handler has raised. */
int progress_wait(struct operation *op, int64_t timeout, bool interruptible);
void progress_wake(const struct operation *op);

/* peer_events.c */
void peer_event_note(struct endpoint *self, const struct adv_event *event);
void connect_start(struct operation *op);
void watch_start(struct operation *op);
/* The oldest as (type, peer, error, next), or None. */
PyObject *peer_event_take(struct endpoint *self);
void peer_events_free(struct list *events);

/* region.c */
PyObject *region_register(PyObject *self, PyObject *arguments);
PyObject *region_allocate(PyObject *self, PyObject *arguments);
/* After adv_close(). */
void regions_forget(struct endpoint *self);
