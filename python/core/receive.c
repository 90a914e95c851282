/*
 * Receives that lose no message when their caller gives up.
 *
 * A large message of unknown size is brought in by a fetch, an operation of its own. If the
 * receive is cancelled, the fetch goes on, unclaimed, and the next matching receive takes it.
 * The message of a finished receive whose caller has gone becomes an unclaimed fetch too.
 */
#include "core.h"

static bool matches(const struct operation *receive, const struct operation *fetch)
{
	return (receive->peer == ADV_ANY_PEER || receive->peer == fetch->sender) &&
	       ((receive->message.tag ^ fetch->tag) & ~receive->message.ignore) == 0;
}

static void copy_envelope(struct operation *to, const struct operation *from)
{
	to->sender = from->sender;
	to->tag = from->tag;
	to->size = from->size;
}

/* NULL, and no exception, if there is no memory. `bytes` may be NULL. */
static PyObject *bytes_new(const void *bytes, uint64_t size)
{
	PyObject *data =
		size <= PY_SSIZE_T_MAX ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : NULL;

	PyErr_Clear();
	return data;
}

static struct operation *fetch_new(const struct operation *receive, PyObject *data)
{
	struct operation *fetch = data ? op_new(receive->endpoint, OP_FETCH) : NULL;

	if (!fetch) {
		PyErr_Clear();
		Py_XDECREF(data);
		return NULL;
	}
	copy_envelope(fetch, receive);
	fetch->data = data;
	return fetch;
}

static void fail_for_size(struct operation *receive, int status)
{
	const unsigned long long size = receive->size;
	char sentence[128];

	if (status == -ENOMEM)
		snprintf(sentence, sizeof(sentence), "no memory for a message of %llu bytes", size);
	else if (receive->kind == OP_RECV)
		snprintf(sentence, sizeof(sentence),
			 "a message of %llu bytes was over the max_size of %llu", size,
			 (unsigned long long)receive->message.max_size);
	else
		snprintf(sentence, sizeof(sentence),
			 "a message of %llu bytes did not fit a buffer of %zu", size,
			 receive->buffers.length);
	op_end(receive, status, sentence);
}

static void deliver(const struct operation *fetch, struct operation *receive)
{
	uint64_t room = receive->message.max_size;

	copy_envelope(receive, fetch);
	if (receive->kind == OP_RECV) {
		receive->data = Py_NewRef(fetch->data);
	} else {
		room = receive->buffers.length;
		buffers_write(&receive->buffers, PyBytes_AsString(fetch->data),
			      Py_MIN(room, fetch->size));
	}
	if (fetch->size > room)
		fail_for_size(receive, -EMSGSIZE);
	else
		op_end(receive, 0, NULL);
}

static void attach(struct operation *receive, struct operation *fetch)
{
	receive->partner = fetch;
	fetch->partner = receive;
	op_move(receive, &receive->endpoint->posted);
}

void receive_start(struct operation *receive)
{
	struct list *unclaimed = &receive->endpoint->fetches_unclaimed;

	list_for_each(struct operation, fetch, unclaimed, in_unclaimed.node) {
		if (!matches(receive, fetch))
			continue;
		list_unmark(unclaimed, &fetch->in_unclaimed);
		if (fetch->finished)
			deliver(fetch, receive);
		else
			attach(receive, fetch);
		Py_DECREF(&fetch->base);
		return;
	}
	post(receive);
}

static void leave_unclaimed(struct operation *fetch)
{
	struct endpoint *endpoint = fetch->endpoint;

	Py_INCREF(&fetch->base);
	list_mark(&endpoint->fetches_unclaimed, &fetch->in_unclaimed);
	/* All that it suits start again, and so keep their order. */
	list_for_each(struct operation, op, &endpoint->posted, node)
		if (endpoint->ep && op_is_receive(op) && op->id && matches(op, fetch) &&
		    adv_withdraw(endpoint->ep, op->id) == 0)
			op->withdrawn = true;
}

void receive_detach(struct operation *receive)
{
	struct operation *fetch = receive->partner;

	receive->partner = fetch->partner = NULL;
	op_end(receive, -ECANCELED, OP_CANCELLED);
	leave_unclaimed(fetch);
}

void receive_undo(struct operation *receive)
{
	const bool has_bytes = receive->kind == OP_RECV;
	struct operation *fetch = fetch_new(receive, has_bytes ? Py_NewRef(receive->data)
							       : bytes_new(NULL, receive->size));

	if (!fetch) {
		fail_for_size(receive, -ENOMEM);
		return;
	}
	if (!has_bytes)
		buffers_read(&receive->buffers, PyBytes_AsString(fetch->data), fetch->size);
	fetch->finished = true;
	leave_unclaimed(fetch);
	Py_DECREF(&fetch->base);
	op_end(receive, -ECANCELED, OP_CANCELLED);
}

static bool fetch_served(struct operation *receive)
{
	struct operation *fetch = fetch_new(receive, bytes_new(NULL, receive->size));

	if (!fetch)
		return false;
	fetch->msg = receive->msg;
	fetch->buffers.only_iov = (struct iovec){ PyBytes_AsString(fetch->data), fetch->size };
	fetch->buffers.length = fetch->size;
	attach(receive, fetch);
	if (receive->stopping)
		receive_detach(receive);
	post(fetch);
	Py_DECREF(&fetch->base);
	return true;
}

static void answer_served(struct operation *receive)
{
	const bool fits = receive->size <= receive->message.max_size;

	if (fits && (receive->served_data || receive->size == 0))
		receive->data = bytes_new(receive->served_data, receive->size);
	else if (fits && fetch_served(receive))
		return;
	adv_msg_free(receive->endpoint->ep, receive->msg);
	if (receive->data)
		op_end(receive, 0, NULL);
	else
		fail_for_size(receive, fits ? -ENOMEM : -EMSGSIZE);
}

static void start_again(struct operation *receive)
{
	receive->status = 0;
	receive_start(receive);
}

void receive_ended(struct operation *receive)
{
	const bool served = receive->served, withdrawn = receive->withdrawn;

	receive->served = receive->withdrawn = false;
	if (served && !receive->endpoint->ep)
		op_end(receive, -EBADF, ENDPOINT_CLOSED);
	else if (served)
		answer_served(receive);
	else if (withdrawn && !receive->stopping)
		start_again(receive);
	else
		op_finish(receive);
}

void fetch_ended(struct operation *fetch)
{
	struct endpoint *endpoint = fetch->endpoint;
	struct operation *receive = fetch->partner;

	fetch->finished = true;
	if (fetch->status && endpoint->ep) /* in case the post was refused */
		adv_msg_free(endpoint->ep, fetch->msg);
	if (fetch->status && fetch->in_unclaimed.listed) {
		list_unmark(&endpoint->fetches_unclaimed, &fetch->in_unclaimed);
		Py_DECREF(&fetch->base);
	}
	if (!receive)
		return;
	receive->partner = fetch->partner = NULL;
	Py_INCREF(&receive->base);
	/* A sender that gives up or dies must not fail a receive that others can satisfy. */
	if (fetch->status == -ENOMSG ||
	    (fetch->status == -ECONNRESET && receive->peer == ADV_ANY_PEER))
		start_again(receive);
	else if (fetch->status)
		op_end(receive, fetch->status, fetch->sentence);
	else
		deliver(fetch, receive);
	Py_DECREF(&receive->base);
}
