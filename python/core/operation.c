/* An operation's life: start, wait or cancel, and result. */
#include "core.h"

struct operation *op_new(struct endpoint *endpoint, enum op_kind kind)
{
	struct operation *op = (struct operation *)PyType_GenericAlloc(operation_type, 0);

	if (op) {
		op->endpoint = (struct endpoint *)Py_NewRef(&endpoint->base);
		op->kind = kind;
	}
	return op;
}

void op_move(struct operation *op, struct list *list)
{
	const bool was_listed = op->list;

	if (was_listed)
		list_remove(op->list, &op->node);
	op->list = list;
	if (list) {
		list_append(list, &op->node);
		Py_INCREF(&op->base);
	}
	if (was_listed)
		Py_DECREF(&op->base);
}

void op_end(struct operation *op, int status, const char *sentence)
{
	free(op->sentence);
	op->sentence = status && sentence ? strdup(sentence) : NULL;
	op->status = status;
	op_move(op, &op->endpoint->ended);
}

void op_release(struct operation *op)
{
	PyMem_Free(op->ranges);
	op->ranges = NULL;
	buffers_release(&op->buffers);
}

void op_finish(struct operation *op)
{
	op->finished = true;
	progress_wake(op);
	if (op->waiter && PyList_Append(op->endpoint->ready, op->waiter))
		PyErr_WriteUnraisable(op->waiter);
	Py_CLEAR(op->waiter);
	if (op->kind != OP_RECV_INTO || op->status) /* else receive_undo() may need them */
		op_release(op);
}

static void dealloc(PyObject *object)
{
	struct operation *op = (struct operation *)object;

	op_release(op);
	free(op->sentence);
	Py_XDECREF(op->data);
	Py_XDECREF(op->waiter);
	Py_DECREF(&op->endpoint->base);
	object_free(object);
}

static bool start(struct operation *op)
{
	if (op->started)
		return endpoint_is_ours(op->endpoint);
	if (!endpoint_is_open(op->endpoint))
		return false;
	op->started = true;
	if (op_is_receive(op))
		receive_start(op);
	else if (op->kind == OP_CONNECT)
		connect_start(op);
	else if (op->kind == OP_WATCH)
		watch_start(op);
	else
		post(op);
	progress_advance(op->endpoint);
	return true;
}

/* On return it has finished. The library needs no help from the peer for that. */
static void stop(struct operation *op)
{
	struct endpoint *endpoint = op->endpoint;
	const bool was_started = op->started;

	if (op->finished)
		return;
	op->started = op->stopping = true;
	if (op->partner)
		receive_detach(op);
	else if (!was_started || op->list == &endpoint->connects || op->list == &endpoint->watches)
		op_end(op, -ECANCELED, OP_CANCELLED);
	else if (op->id && endpoint->ep)
		adv_cancel(endpoint->ep, op->id);
	progress_wait(op, ADV_FOREVER, false);
}

static void expire(struct operation *op)
{
	if (op->finished)
		return;
	stop(op);
	if (op->status != -ECANCELED)
		return;
	op->status = -ETIMEDOUT;
	free(op->sentence);
	op->sentence = strdup(op_is_receive(op)	     ? "no message arrived before the timeout"
			      : op->kind == OP_WATCH ? "no peer event came before the timeout"
			      : op->kind == OP_SEND
				      ? "the peer did not take the message before the timeout"
				      : "the peer did not answer before the timeout");
}

/* Nobody will take the result, so what it has gained goes back. */
static void abandon(struct operation *op)
{
	stop(op);
	if (!op->reported && op->finished && op->endpoint->ep) {
		op->reported = true;
		if (op->kind == OP_CONNECT && op->peer)
			adv_disconnect(op->endpoint->ep, op->peer, 0);
		else if (op_is_receive(op) && op->status == 0)
			receive_undo(op);
		progress_advance(op->endpoint);
	}
	op_release(op);
}

static PyObject *result(struct operation *op)
{
	op->reported = true;
	op_release(op);
	if (op->status)
		return error_raise(op->status, op->sentence ? op->sentence : strerror(-op->status));
	switch (op->kind) {
	case OP_RECV:
		return Py_BuildValue("KKO", op->sender, op->tag, op->data);
	case OP_RECV_INTO:
		return Py_BuildValue("KKK", op->sender, op->tag, op->size);
	case OP_FETCH_ADD:
	case OP_COMPARE_SWAP:
		return PyLong_FromUnsignedLongLong(op->old);
	case OP_ATOMIC:
		return Py_NewRef(op->data);
	case OP_CONNECT:
		return PyLong_FromUnsignedLongLong(op->peer);
	case OP_WATCH:
		return peer_event_take(op->endpoint);
	default:
		Py_RETURN_NONE;
	}
}

static PyObject *method_start(PyObject *self, PyObject *Py_UNUSED(none))
{
	struct operation *op = (struct operation *)self;

	return start(op) ? PyBool_FromLong(op->finished) : NULL;
}

/* One call, so that no KeyboardInterrupt can come between the start and the wait. */
static PyObject *method_run(PyObject *self, PyObject *seconds)
{
	struct operation *op = (struct operation *)self;
	int64_t timeout;

	if (!to_duration(seconds, &timeout) || !start(op))
		return NULL;

	int outcome = progress_wait(op, timeout, true);

	if (outcome < 0) {
		PyObject *type, *value, *traceback;

		PyErr_Fetch(&type, &value, &traceback);
		if (op->endpoint->forks == forks)
			abandon(op);
		PyErr_Restore(type, value, traceback);
		return NULL;
	}
	expire(op);
	return result(op);
}

static PyObject *apply(PyObject *self, void (*action)(struct operation *))
{
	struct operation *op = (struct operation *)self;

	if (!endpoint_is_ours(op->endpoint))
		return NULL;
	action(op);
	Py_RETURN_NONE;
}

static PyObject *method_cancel(PyObject *self, PyObject *Py_UNUSED(none))
{
	return apply(self, stop);
}

static PyObject *method_expire(PyObject *self, PyObject *Py_UNUSED(none))
{
	return apply(self, expire);
}

static PyObject *method_abandon(PyObject *self, PyObject *Py_UNUSED(none))
{
	return apply(self, abandon);
}

static PyObject *method_done(PyObject *self, PyObject *Py_UNUSED(none))
{
	return PyBool_FromLong(((struct operation *)self)->finished);
}

static PyObject *method_notify(PyObject *self, PyObject *waiter)
{
	struct operation *op = (struct operation *)self;

	if (op->finished || op->waiter)
		Py_RETURN_FALSE;
	op->waiter = Py_NewRef(waiter);
	Py_RETURN_TRUE;
}

static PyMethodDef methods[] = {
	{ "start", method_start, METH_NOARGS, NULL },
	{ "run", method_run, METH_O, NULL },
	{ "cancel", method_cancel, METH_NOARGS, NULL },
	{ "expire", method_expire, METH_NOARGS, NULL },
	{ "abandon", method_abandon, METH_NOARGS, NULL },
	{ "done", method_done, METH_NOARGS, NULL },
	{ "notify", method_notify, METH_O, NULL },
	{ 0 },
};

PyType_Spec operation_spec = {
	.name = "adverb._core.Operation",
	.basicsize = sizeof(struct operation),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_tp_dealloc, dealloc }, { Py_tp_methods, methods }, { 0 } },
};
