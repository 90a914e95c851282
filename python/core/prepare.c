/* Checks a call's arguments, and keeps them in an operation. The endpoint always comes first. */
#include "core.h"

static struct operation *begin(PyObject *arguments, enum op_kind kind)
{
	PyObject *endpoint = PyTuple_GetItem(arguments, 0);

	if (endpoint && Py_IS_TYPE(endpoint, endpoint_type))
		return op_new((struct endpoint *)endpoint, kind);
	PyErr_SetString(PyExc_TypeError, "the first argument must be an endpoint");
	return NULL;
}

static PyObject *end(struct operation *op, bool is_good)
{
	if (is_good)
		return &op->base;
	Py_XDECREF((PyObject *)op);
	return NULL;
}

/* The arguments after the endpoint. */
#define PARSE(format, ...) PyArg_ParseTuple(arguments, "O" format, &(PyObject *){ 0 }, __VA_ARGS__)
#define U64(field) to_u64, &op->field
#define REMOTE U64(peer), to_key, &op->remote.key

static PyObject *send(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_SEND);
	PyObject *data;

	return end(op,
		   op && PARSE("O&OO&p", U64(peer), &data, U64(message.tag), &op->message.sync) &&
			   buffers_hold(&op->buffers, data, false));
}

static bool take_tag(struct operation *op, PyObject *tag)
{
	if (tag != Py_None)
		return to_u64(tag, &op->message.tag);
	op->message.ignore = ADV_ANY_TAG;
	return true;
}

static PyObject *recv(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_RECV);
	PyObject *tag, *max_size;

	if (!op || !PARSE("O&OO&O", U64(peer), &tag, U64(message.ignore), &max_size))
		return end(op, false);
	op->message.max_size = UINT64_MAX;
	return end(op, take_tag(op, tag) &&
			       (max_size == Py_None || to_u64(max_size, &op->message.max_size)));
}

static PyObject *recv_into(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_RECV_INTO);
	PyObject *buffer, *tag;

	return end(op, op && PARSE("O&OOO&", U64(peer), &buffer, &tag, U64(message.ignore)) &&
			       take_tag(op, tag) && buffers_hold(&op->buffers, buffer, true));
}

static PyObject *transfer(PyObject *arguments, enum op_kind kind)
{
	struct operation *op = begin(arguments, kind);
	PyObject *buffer;

	return end(op, op && PARSE("O&O&O&O", REMOTE, U64(remote.offset), &buffer) &&
			       buffers_hold(&op->buffers, buffer, kind == OP_GET));
}

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	return transfer(arguments, OP_PUT);
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	return transfer(arguments, OP_GET);
}

static PyObject *batch(PyObject *arguments, enum op_kind kind)
{
	struct operation *op = begin(arguments, kind);
	PyObject *pairs;

	return end(op, op && PARSE("O&O&O", REMOTE, &pairs) &&
			       buffers_hold_ranges(&op->buffers, pairs, kind == OP_GET_BATCH,
						   &op->ranges));
}

static PyObject *put_batch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	return batch(arguments, OP_PUT_BATCH);
}

static PyObject *get_batch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	return batch(arguments, OP_GET_BATCH);
}

static PyObject *fetch_add(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_FETCH_ADD);

	return end(op, op && PARSE("O&O&O&O&", REMOTE, U64(remote.offset), to_word,
				   &op->remote.operand));
}

static PyObject *compare_swap(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_COMPARE_SWAP);

	return end(op, op && PARSE("O&O&O&O&O&", REMOTE, U64(remote.offset), to_word,
				   &op->remote.expect, to_word, &op->remote.operand));
}

/* `arrays` is the operand and the expected elements: two equal halves of one buffer. */
static PyObject *atomic(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_ATOMIC);
	struct adv_atomic_args *array = op ? &op->remote.array : NULL;
	PyObject *arrays;

	if (!op ||
	    !PARSE("O&O&O&HHO&S", REMOTE, U64(remote.offset), &array->op, &array->type, to_u32,
		   &array->count, &arrays) ||
	    !buffers_hold(&op->buffers, arrays, false))
		return end(op, false);

	const Py_ssize_t size = PyBytes_Size(arrays) / 2;

	op->data = PyBytes_FromStringAndSize(NULL, size);
	if (op->data) {
		array->operand = PyBytes_AsString(arrays);
		array->expect = PyBytes_AsString(arrays) + size;
		array->old = PyBytes_AsString(op->data);
	}
	return end(op, op->data);
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_FLUSH);

	return end(op, op && PARSE("O&", U64(peer)));
}

static PyObject *connect(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_CONNECT);
	const char *address;
	PyObject *timeout;
	int persist;

	if (!op || !PARSE("sOp", &address, &timeout, &persist))
		return end(op, false);
	op->dial.size = sizeof(op->dial);
	op->dial.flags = persist ? ADV_PEER_PERSIST : 0;
	if (!to_peer_timeout(timeout, &op->dial.timeout))
		return end(op, false);
	op->data = PyBytes_FromString(address);
	return end(op, op->data);
}

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct operation *op = begin(arguments, OP_WATCH);

	return end(op, op);
}

#define FUNCTION(name) \
	{ \
#name, name, METH_VARARGS, NULL \
	}

PyMethodDef prepare_functions[] = {
	FUNCTION(send),		FUNCTION(recv),
	FUNCTION(recv_into),	FUNCTION(put),
	FUNCTION(get),		FUNCTION(put_batch),
	FUNCTION(get_batch),	FUNCTION(fetch_add),
	FUNCTION(compare_swap), FUNCTION(atomic),
	FUNCTION(flush),	FUNCTION(connect),
	FUNCTION(watch),	{ 0 },
};
