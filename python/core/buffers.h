/* Holds Python buffers in place, and describes their bytes, in C order, as an iovec array. */
#pragma once

#include "python.h"

/* All zeroes is an empty one. It must not be moved. */
struct buffers {
	Py_buffer *views;
	size_t view_count;
	struct iovec *iov;
	size_t count, capacity;
	size_t length;
	Py_buffer only_view; /* one contiguous buffer needs no allocation */
	struct iovec only_iov;
};

/* These return false with an exception set; the caller releases in either case. */

/* `object` is a buffer, or a list or tuple of them. */
bool buffers_hold(struct buffers *buffers, PyObject *object, bool writable);
/* `pairs` yields (offset, buffer). `*ranges` gets `count` entries, for PyMem_Free(). */
bool buffers_hold_ranges(struct buffers *buffers, PyObject *pairs, bool writable,
			 struct adv_range **ranges);
/* May run Python code. */
void buffers_release(struct buffers *buffers);

/* `length` is at most that of the buffers. */
void buffers_read(const struct buffers *buffers, char *to, size_t length);
void buffers_write(const struct buffers *buffers, const char *from, size_t length);
