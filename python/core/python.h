/* Python's stable ABI, and the conversions that every part of the extension needs. */
#pragma once

#define Py_LIMITED_API 0x030b0000 /* the first with the buffer protocol */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <adverb.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A new exception of the class that adverb._errors has for a negative errno. */
PyObject *error_new(int status, const char *sentence);
/* Raises that exception, and returns NULL. */
PyObject *error_raise(int status, const char *sentence);
/* Text that a peer may have chosen, and so need not be UTF-8. */
PyObject *text_new(const char *text);

/* Converters for "O&". Unlike "K" and "I", they refuse a number that does not fit. */
int to_u32(PyObject *number, void *out);
int to_u64(PyObject *number, void *out);
/* A uint64_t; a negative number gives its two's complement. */
int to_word(PyObject *number, void *out);
/* Seconds or None, to an int64_t of nanoseconds or ADV_FOREVER. */
int to_duration(PyObject *seconds, void *out);
/* The same for an option of the library: None gives 0, its default. */
int to_peer_timeout(PyObject *seconds, void *out);
int to_key(PyObject *bytes, void *out);

/* The last step of a tp_dealloc. */
void object_free(PyObject *object);
