/* Opening and closing an endpoint, and its calls that do not wait for a peer. */
#include "core.h"

#include "util/compiler.h"

unsigned forks;

bool endpoint_is_ours(const struct endpoint *self)
{
	return self->forks == forks ||
	       error_raise(-EBADF, "the endpoint belongs to the process from before the fork");
}

bool endpoint_is_open(const struct endpoint *self)
{
	return endpoint_is_ours(self) && (self->ep || error_raise(-EBADF, ENDPOINT_CLOSED));
}

PyThreadState *endpoint_leave_python(struct endpoint *self)
{
	pthread_rwlock_rdlock(&self->users); /* never waits: the writer has cleared `ep` first */
	return PyEval_SaveThread();
}

void endpoint_enter_python(struct endpoint *self, PyThreadState *thread)
{
	pthread_rwlock_unlock(&self->users);
	PyEval_RestoreThread(thread);
}

static void dealloc(PyObject *object)
{
	struct endpoint *self = (struct endpoint *)object;

	if (self->ep && self->forks == forks)
		adv_close(self->ep, 0);
	peer_events_free(&self->peer_events);
	Py_XDECREF(self->ready);
	object_free(object);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
	struct adv_ep_opts options = { .size = sizeof(options) };
	const char *listen;
	int share_port;

	if (!PyArg_ParseTuple(arguments, "zO&O&O&O&zzp", &listen, to_u32, &options.max_ops, to_u32,
			      &options.max_peers, to_u64, &options.max_held, to_peer_timeout,
			      &options.peer_timeout, &options.device, &options.tune, &share_port))
		return NULL;
	options.flags = ADV_EP_LOCKED | (share_port ? ADV_EP_SHARE_PORT : 0);

	struct endpoint *self = (struct endpoint *)PyType_GenericAlloc(type, 0);

	if (!self)
		return NULL;
	self->forks = forks;
	pthread_rwlock_init(&self->users, NULL);
	self->ready = PyList_New(0);
	if (self->ready) {
		PyThreadState *thread = PyEval_SaveThread();
		int ret = adv_open(listen, &options, &self->ep);

		PyEval_RestoreThread(thread);
		if (ret == 0)
			return &self->base;
		error_raise(ret, adv_last_error());
	}
	Py_DECREF(&self->base);
	return NULL;
}

/* The library has let go of every buffer. */
static void end_everything(struct endpoint *self)
{
	struct list *lists[] = { &self->posted, &self->connects, &self->watches };
	struct operation *op;

	progress_advance(self);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		while ((op = list_first(lists[i], struct operation, node))) {
			op->partner = NULL;
			op->withdrawn = false;
			op_end(op, -EBADF, ENDPOINT_CLOSED);
		}
	}
	progress_advance(self);
	while ((op = list_first(&self->fetches_unclaimed, struct operation, in_unclaimed.node))) {
		list_unmark(&self->fetches_unclaimed, &op->in_unclaimed);
		Py_DECREF(&op->base);
	}
	regions_forget(self);
}

/* At exit, a daemon thread that waits is left asleep: woken, it would print an error. */
static PyObject *close_endpoint(PyObject *object, PyObject *arguments)
{
	struct endpoint *self = (struct endpoint *)object;
	int64_t linger;
	int at_exit;

	if (!PyArg_ParseTuple(arguments, "O&p", to_duration, &linger, &at_exit))
		return NULL;

	struct adv_ep *ep = self->ep;

	if (!ep || self->forks != forks)
		Py_RETURN_NONE;
	self->ep = NULL;
	if (self->polling)
		adv_wake(ep);

	PyThreadState *thread = PyEval_SaveThread();

	pthread_rwlock_wrlock(&self->users);
	pthread_rwlock_unlock(&self->users);

	int ret = adv_close(ep, linger);
	char sentence[1024];

	snprintf(sentence, sizeof(sentence), "%s", ret ? adv_last_error() : "");
	PyEval_RestoreThread(thread);
	if (!at_exit)
		end_everything(self);
	return ret ? error_raise(ret, sentence) : Py_NewRef(Py_None);
}

static PyObject *checked(int ret)
{
	return ret < 0 ? error_raise(ret, adv_last_error()) : Py_NewRef(Py_None);
}

static PyObject *address(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct endpoint *self = (struct endpoint *)object;
	char text[ADV_ADDR_MAX];

	if (!endpoint_is_open(self))
		return NULL;

	int ret = adv_address(self->ep, text, sizeof(text));

	return ret < 0 ? checked(ret) : text_new(text);
}

static PyObject *tune(PyObject *object, PyObject *arguments)
{
	struct endpoint *self = (struct endpoint *)object;
	const char *settings;

	if (!PyArg_ParseTuple(arguments, "s", &settings) || !endpoint_is_open(self))
		return NULL;
	return checked(adv_tune(self->ep, settings));
}

static PyObject *disconnect(PyObject *object, PyObject *arguments)
{
	struct endpoint *self = (struct endpoint *)object;
	adv_peer peer;
	int64_t linger;

	if (!PyArg_ParseTuple(arguments, "O&O&", to_u64, &peer, to_duration, &linger) ||
	    !endpoint_is_ours(self))
		return NULL;
	if (self->ep) { /* it fails only for a connection that is gone, which is what was asked */
		adv_disconnect(self->ep, peer, linger);
		list_for_each(struct operation, fetch, &self->fetches_unclaimed,
			      in_unclaimed.node) {
			if (fetch->sender == peer) {
				list_unmark(&self->fetches_unclaimed, &fetch->in_unclaimed);
				Py_DECREF(&fetch->base);
			}
		}
	}
	Py_RETURN_NONE;
}

/* The endpoint's for a peer of 0. */
static PyObject *counters(PyObject *object, PyObject *handle)
{
	struct endpoint *self = (struct endpoint *)object;
	PyObject *dict = PyDict_New();
	adv_peer peer;

	for (unsigned i = 0; dict && to_u64(handle, &peer) && endpoint_is_open(self); i++) {
		const char *name;
		uint64_t value;
		int ret = peer ? adv_peer_counter(self->ep, peer, i, &name, &value)
			       : adv_counter(self->ep, i, &name, &value);

		if (ret == -ENOENT)
			return dict;

		PyObject *number = ret ? checked(ret) : PyLong_FromUnsignedLongLong(value);

		ret = number ? PyDict_SetItemString(dict, name, number) : -1;
		Py_XDECREF(number);
		if (ret)
			break;
	}
	Py_XDECREF(dict);
	return NULL;
}

static PyObject *peer_info(PyObject *object, PyObject *handle)
{
	struct endpoint *self = (struct endpoint *)object;
	struct adv_peer_info info = { .size = sizeof(info) };
	adv_peer peer;

	if (!to_u64(handle, &peer) || !endpoint_is_open(self))
		return NULL;

	int ret = adv_peer_query(self->ep, peer, &info);

	if (ret)
		return checked(ret);
	return Py_BuildValue("IKKNNNNN", info.state, info.incarnation, info.small_max,
			     text_new(info.address), text_new(info.device),
			     text_new(info.transport), text_new(info.why),
			     text_new(info.seen_address));
}

/* An array of handles, as bytes. */
static PyObject *peers(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct endpoint *self = (struct endpoint *)object;

	if (!endpoint_is_open(self))
		return NULL;

	int room = adv_peer_list(self->ep, NULL, 0);
	adv_peer *handles = PyMem_Calloc((size_t)room, sizeof(*handles));

	if (!handles)
		return PyErr_NoMemory();

	int count = adv_peer_list(self->ep, handles, (size_t)room);
	PyObject *bytes = PyBytes_FromStringAndSize(
		(char *)handles, Py_MIN(count, room) * (Py_ssize_t)sizeof(*handles));

	PyMem_Free(handles);
	return bytes;
}

static PyObject *descriptor(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct endpoint *self = (struct endpoint *)object;

	return endpoint_is_open(self) ? PyLong_FromLong(adv_fd(self->ep)) : NULL;
}

static PyObject *poll_once(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct endpoint *self = (struct endpoint *)object;

	if (!endpoint_is_ours(self))
		return NULL;

	const bool had_events = progress_poll(self);

	progress_advance(self);
	return PyBool_FromLong(had_events);
}

static PyObject *arm(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct endpoint *self = (struct endpoint *)object;

	if (!endpoint_is_ours(self))
		return NULL;

	int ret = self->ep ? adv_arm(self->ep) : 0;

	self->armed = ret == 0;
	return ret == 0 || ret == -EAGAIN ? PyBool_FromLong(ret == 0) : checked(ret);
}

static PyObject *is_armed(PyObject *object, PyObject *Py_UNUSED(none))
{
	return PyBool_FromLong(((struct endpoint *)object)->armed);
}

static PyObject *ready(PyObject *object, PyObject *Py_UNUSED(none))
{
	return Py_NewRef(((struct endpoint *)object)->ready);
}

static PyMethodDef methods[] = {
	{ "close", close_endpoint, METH_VARARGS, NULL },
	{ "address", address, METH_NOARGS, NULL },
	{ "tune", tune, METH_VARARGS, NULL },
	{ "disconnect", disconnect, METH_VARARGS, NULL },
	{ "counters", counters, METH_O, NULL },
	{ "peer_info", peer_info, METH_O, NULL },
	{ "peers", peers, METH_NOARGS, NULL },
	{ "register", region_register, METH_VARARGS, NULL },
	{ "allocate", region_allocate, METH_VARARGS, NULL },
	{ "fileno", descriptor, METH_NOARGS, NULL },
	{ "poll", poll_once, METH_NOARGS, NULL },
	{ "arm", arm, METH_NOARGS, NULL },
	{ "is_armed", is_armed, METH_NOARGS, NULL },
	{ "ready", ready, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec endpoint_spec = {
	.name = "adverb._core.Endpoint",
	.basicsize = sizeof(struct endpoint),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = (PyType_Slot[]){ { Py_tp_new, create },
				  { Py_tp_dealloc, dealloc },
				  { Py_tp_methods, methods },
				  { 0 } },
};
