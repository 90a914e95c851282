#include "python.h"

#include <math.h>

PyObject *text_new(const char *text)
{
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *error_new(int status, const char *sentence)
{
	/* First, since Python code may call the library, which reuses the sentence's memory. */
	PyObject *text = text_new(sentence);
	PyObject *errors = text ? PyImport_ImportModule("adverb._errors") : NULL;
	PyObject *error = errors ? PyObject_CallMethod(errors, "make", "iO", -status, text) : NULL;

	Py_XDECREF(errors);
	Py_XDECREF(text);
	return error;
}

PyObject *error_raise(int status, const char *sentence)
{
	PyObject *error = error_new(status, sentence);

	if (error) {
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
		Py_DECREF(error);
	}
	return NULL;
}

static int to_integer(PyObject *number, bool may_be_negative, uint64_t max, uint64_t *out)
{
	PyObject *integer = PyNumber_Index(number);
	int overflow;

	if (!integer)
		return 0;

	long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);

	*out = overflow > 0 ? PyLong_AsUnsignedLongLong(integer) : (uint64_t)value;

	bool fits = overflow > 0 ? !PyErr_Occurred() : !overflow && (value >= 0 || may_be_negative);

	if (!fits || *out > max) {
		fits = false;
		PyErr_Clear();
		PyErr_Format(PyExc_OverflowError, "%S is not between %lld and %llu", integer,
			     may_be_negative ? LLONG_MIN : 0, (unsigned long long)max);
	}
	Py_DECREF(integer);
	return fits;
}

int to_u32(PyObject *number, void *out)
{
	uint64_t value;

	if (!to_integer(number, false, UINT32_MAX, &value))
		return 0;
	*(uint32_t *)out = (uint32_t)value;
	return 1;
}

int to_u64(PyObject *number, void *out)
{
	return to_integer(number, false, UINT64_MAX, out);
}

int to_word(PyObject *number, void *out)
{
	return to_integer(number, true, UINT64_MAX, out);
}

int to_duration(PyObject *seconds, void *out)
{
	const double century = 100 * 365.25 * 24 * 3600;
	double value = seconds == Py_None ? INFINITY : PyFloat_AsDouble(seconds);

	if (isnan(value) || value < 0) {
		if (!PyErr_Occurred())
			PyErr_Format(PyExc_ValueError, "%R is not a number of seconds", seconds);
		return 0;
	}
	*(int64_t *)out = value > century ? ADV_FOREVER : (int64_t)(value * (double)ADV_SEC);
	return 1;
}

int to_peer_timeout(PyObject *seconds, void *out)
{
	int64_t *timeout = out;

	if (!to_duration(seconds, timeout))
		return 0;
	if (seconds == Py_None)
		*timeout = 0;
	else if (*timeout == 0)
		*timeout = 1;
	return 1;
}

int to_key(PyObject *bytes, void *out)
{
	Py_buffer view;

	if (PyObject_GetBuffer(bytes, &view, PyBUF_SIMPLE))
		return 0;

	bool fits = view.len == sizeof(struct adv_key);

	if (fits)
		memcpy(out, view.buf, sizeof(struct adv_key));
	else
		PyErr_Format(PyExc_ValueError, "a key has %zu bytes, not %zd",
			     sizeof(struct adv_key), view.len);
	PyBuffer_Release(&view);
	return fits;
}

void object_free(PyObject *object)
{
	PyTypeObject *type = Py_TYPE(object);

	PyObject_Free(object);
	Py_DECREF(type);
}
