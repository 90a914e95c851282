#include "buffers.h"

/* A struct's format names its fields between colons. */
static bool format_has_objects(const char *format)
{
	bool in_name = false;

	for (; format && *format; format++) {
		if (*format == 'O' && !in_name)
			return true;
		in_name ^= *format == ':';
	}
	return false;
}

static bool dtype_has_objects(PyObject *object)
{
	PyObject *dtype = PyObject_GetAttrString(object, "dtype");
	PyObject *answer = dtype ? PyObject_GetAttrString(dtype, "hasobject") : NULL;
	bool has_objects = answer == Py_True;

	PyErr_Clear();
	Py_XDECREF(answer);
	Py_XDECREF(dtype);
	return has_objects;
}

static bool take_view(struct buffers *buffers, PyObject *object, bool writable)
{
	Py_buffer *view = &buffers->views[buffers->view_count];
	bool has_objects;

	if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) == 0) {
		has_objects = format_has_objects(view->format);
	} else { /* NumPy has no format for dates, or for added types such as bfloat16 */
		PyErr_Clear();
		has_objects = dtype_has_objects(object);
		if (PyObject_GetBuffer(object, view, PyBUF_STRIDED_RO))
			return false;
	}
	buffers->view_count++;
	if (has_objects)
		PyErr_SetString(PyExc_TypeError, "the buffer holds Python objects, not plain data");
	else if (writable && view->readonly)
		PyErr_SetString(PyExc_BufferError, "the buffer is read-only");
	return !PyErr_Occurred();
}

static bool make_room(struct buffers *buffers, size_t more)
{
	if (more > ADV_IOV_MAX - buffers->count) {
		PyErr_Format(PyExc_BufferError,
			     "the data is in more than %d pieces that are not contiguous",
			     ADV_IOV_MAX);
		return false;
	}
	if (buffers->count + more <= buffers->capacity)
		return true;

	size_t capacity = 2 * buffers->count + more;
	struct iovec *iov = PyMem_Malloc(capacity * sizeof(*iov));

	if (!iov)
		return PyErr_NoMemory();
	memcpy(iov, buffers->iov, buffers->count * sizeof(*iov));
	if (buffers->iov != &buffers->only_iov)
		PyMem_Free(buffers->iov);
	buffers->iov = iov;
	buffers->capacity = capacity;
	return true;
}

static bool add_pieces(struct buffers *buffers, const Py_buffer *view)
{
	Py_ssize_t piece = view->strides ? view->itemsize : view->len;
	int outer = view->strides ? view->ndim : 0; /* dimensions that are not within a piece */

	if (view->len == 0)
		return true;
	while (outer > 0 && (view->strides[outer - 1] == piece || view->shape[outer - 1] == 1))
		piece *= view->shape[--outer];

	Py_ssize_t pieces = view->len / piece;

	if (!make_room(buffers, (size_t)pieces))
		return false;
	for (Py_ssize_t i = 0; i < pieces; i++) {
		char *base = view->buf;

		for (Py_ssize_t rest = i, axis = outer - 1; axis >= 0; rest /= view->shape[axis--])
			base += rest % view->shape[axis] * view->strides[axis];
		buffers->iov[buffers->count++] = (struct iovec){ base, (size_t)piece };
	}
	buffers->length += (size_t)view->len;
	return true;
}

static bool add(struct buffers *buffers, PyObject *object, bool writable)
{
	return take_view(buffers, object, writable) &&
	       add_pieces(buffers, &buffers->views[buffers->view_count - 1]);
}

static bool prepare(struct buffers *buffers, Py_ssize_t views)
{
	buffers->iov = &buffers->only_iov;
	buffers->capacity = 1;
	buffers->views =
		views > 1 ? PyMem_Calloc((size_t)views, sizeof(Py_buffer)) : &buffers->only_view;
	return buffers->views || PyErr_NoMemory();
}

bool buffers_hold(struct buffers *buffers, PyObject *object, bool writable)
{
	if (!PyList_Check(object) && !PyTuple_Check(object))
		return prepare(buffers, 1) && add(buffers, object, writable);

	PyObject *parts = PySequence_Tuple(object);
	bool held = parts && prepare(buffers, PyTuple_Size(parts));

	for (Py_ssize_t i = 0; held && i < PyTuple_Size(parts); i++)
		held = add(buffers, PyTuple_GetItem(parts, i), writable);
	Py_XDECREF(parts);
	return held;
}

/* Adds the buffer of an (offset, buffer) pair, and a range for each of its pieces. */
static bool add_range(struct buffers *buffers, PyObject *item, bool writable,
		      struct adv_range **ranges)
{
	const size_t first = buffers->count, capacity = buffers->capacity;
	PyObject *pair = PySequence_Tuple(item), *object;
	uint64_t offset;
	bool added = pair &&
		     PyArg_ParseTuple(pair, "O&O;a range is an offset and a buffer", to_u64,
				      &offset, &object) &&
		     add(buffers, object, writable);

	Py_XDECREF(pair);
	if (!added)
		return false;
	if (!*ranges || buffers->capacity != capacity) {
		void *grown = PyMem_Realloc(*ranges, buffers->capacity * sizeof(**ranges));

		if (!grown)
			return PyErr_NoMemory();
		*ranges = grown;
	}
	for (size_t i = first; i < buffers->count; i++) {
		const struct iovec *piece = &buffers->iov[i];

		(*ranges)[i] = (struct adv_range){ offset, piece->iov_base, piece->iov_len };
		offset += piece->iov_len;
	}
	return true;
}

bool buffers_hold_ranges(struct buffers *buffers, PyObject *pairs, bool writable,
			 struct adv_range **ranges)
{
	PyObject *items = PySequence_Tuple(pairs);
	bool held = items && prepare(buffers, PyTuple_Size(items));

	for (Py_ssize_t i = 0; held && i < PyTuple_Size(items); i++)
		held = add_range(buffers, PyTuple_GetItem(items, i), writable, ranges);
	Py_XDECREF(items);
	return held;
}

void buffers_release(struct buffers *buffers)
{
	Py_buffer *views = buffers->views;
	size_t count = buffers->view_count;

	/* Emptied first, since the code that a release runs may come here again. */
	if (buffers->iov != &buffers->only_iov)
		PyMem_Free(buffers->iov);
	buffers->views = NULL;
	buffers->iov = NULL;
	buffers->view_count = buffers->count = 0;
	for (size_t i = 0; i < count; i++)
		PyBuffer_Release(&views[i]);
	if (views != &buffers->only_view)
		PyMem_Free(views);
}

void buffers_read(const struct buffers *buffers, char *to, size_t length)
{
	for (const struct iovec *piece = buffers->iov; length > 0; piece++) {
		size_t part = Py_MIN(length, piece->iov_len);

		to = mempcpy(to, piece->iov_base, part);
		length -= part;
	}
}

void buffers_write(const struct buffers *buffers, const char *from, size_t length)
{
	for (const struct iovec *piece = buffers->iov; length > 0; piece++) {
		size_t part = Py_MIN(length, piece->iov_len);

		memcpy(piece->iov_base, from, part);
		from += part;
		length -= part;
	}
}
