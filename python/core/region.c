/* Registered memory. The endpoint keeps a region until it is released. */
#include "core.h"

#include <sys/mman.h>

struct region {
	PyObject base;
	struct endpoint *endpoint;
	struct list_mark in_endpoint;
	struct adv_mem *mem; /* NULL from when a release begins */
	struct adv_key key;
	struct buffers borrowed;
	/* A second mapping of allocated memory, since arrays over it may outlast the library's. */
	void *alias;
	size_t length;
};

static void forget(struct region *region)
{
	if (!region->in_endpoint.listed)
		return;
	region->mem = NULL;
	list_unmark(&region->endpoint->regions, &region->in_endpoint);
	buffers_release(&region->borrowed);
	Py_DECREF(&region->base);
}

void regions_forget(struct endpoint *self)
{
	while (!list_empty(&self->regions))
		forget(list_first(&self->regions, struct region, in_endpoint.node));
}

static void dealloc(PyObject *object)
{
	struct region *region = (struct region *)object;

	buffers_release(&region->borrowed);
	if (region->alias)
		munmap(region->alias, region->length);
	Py_DECREF(&region->endpoint->base);
	object_free(object);
}

static struct region *region_new(PyObject *endpoint)
{
	struct region *region = (struct region *)PyType_GenericAlloc(region_type, 0);

	if (region)
		region->endpoint = (struct endpoint *)Py_NewRef(endpoint);
	return region;
}

/* Without the GIL. */
static int allocate(struct adv_ep *ep, struct region *region, uint32_t access, struct adv_mem **mem,
		    const char **sentence)
{
	void *memory;
	int ret = adv_mem_alloc(ep, region->length, access, &memory, mem);

	if (ret)
		return ret;
	memory = mremap(memory, 0, region->length, MREMAP_MAYMOVE);
	if (memory == MAP_FAILED) {
		ret = -errno;
		*sentence = "cannot map the allocated memory for Python";
		adv_mem_release(*mem);
		return ret;
	}
	madvise(memory, region->length, MADV_DOFORK); /* a child has the arrays too */
	region->alias = memory;
	return 0;
}

/* Registers the borrowed buffer, or allocates if there is none. Takes over the reference. */
static PyObject *activate(struct region *region, uint32_t access)
{
	struct endpoint *endpoint = region->endpoint;
	struct adv_ep *ep = endpoint->ep;
	const char *sentence = NULL;
	struct adv_mem *mem;

	if (!endpoint_is_open(endpoint)) {
		Py_DECREF(&region->base);
		return NULL;
	}
	/* Listed first, so that a close in another thread lets go of the buffer only afterwards. */
	Py_INCREF(&region->base);
	list_mark(&endpoint->regions, &region->in_endpoint);

	void *borrowed = region->borrowed.only_iov.iov_base;
	PyThreadState *thread = endpoint_leave_python(endpoint);
	int ret = borrowed ? adv_mem_register(ep, borrowed, region->length, access, &mem)
			   : allocate(ep, region, access, &mem, &sentence);

	if (ret == 0)
		adv_mem_key(mem, &region->key);
	endpoint_enter_python(endpoint, thread);
	if (ret == 0) {
		region->mem = mem;
		return &region->base;
	}
	error_raise(ret, sentence ? sentence : adv_last_error());
	forget(region);
	Py_DECREF(&region->base);
	return NULL;
}

PyObject *region_register(PyObject *self, PyObject *arguments)
{
	PyObject *object;
	uint32_t access;

	if (!PyArg_ParseTuple(arguments, "OO&", &object, to_u32, &access))
		return NULL;

	struct region *region = region_new(self);

	if (!region)
		return NULL;
	if (buffers_hold(&region->borrowed, object, access & ~ADV_REMOTE_READ)) {
		region->length = region->borrowed.length;
		if (region->borrowed.count == 1)
			return activate(region, access);
		PyErr_Format(PyExc_BufferError, "the buffer to register is %s",
			     region->length ? "not contiguous, in C order" : "empty");
	}
	Py_DECREF(&region->base);
	return NULL;
}

PyObject *region_allocate(PyObject *self, PyObject *arguments)
{
	Py_ssize_t length;
	uint32_t access;

	if (!PyArg_ParseTuple(arguments, "nO&", &length, to_u32, &access))
		return NULL;
	if (length <= 0)
		return PyErr_Format(PyExc_ValueError, "cannot allocate %zd bytes", length);

	struct region *region = region_new(self);

	if (!region)
		return NULL;
	region->length = (size_t)length;
	return activate(region, access);
}

static PyObject *release(PyObject *self, PyObject *Py_UNUSED(none))
{
	struct region *region = (struct region *)self;
	struct endpoint *endpoint = region->endpoint;
	struct adv_mem *mem = region->mem;

	if (!mem || !endpoint->ep || endpoint->forks != forks)
		Py_RETURN_NONE;
	region->mem = NULL;

	PyThreadState *thread = endpoint_leave_python(endpoint);
	int ret = adv_mem_release(mem);

	endpoint_enter_python(endpoint, thread);
	if (ret) {
		region->mem = mem;
		return error_raise(ret, adv_last_error());
	}
	forget(region);
	Py_RETURN_NONE;
}

static PyObject *key(PyObject *self, PyObject *Py_UNUSED(none))
{
	const struct region *region = (struct region *)self;

	return PyBytes_FromStringAndSize((const char *)&region->key, sizeof(region->key));
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	const struct region *region = (struct region *)self;

	return PyBuffer_FillInfo(view, self, region->alias,
				 region->alias ? (Py_ssize_t)region->length : 0, false, flags);
}

static PyMethodDef methods[] = {
	{ "key", key, METH_NOARGS, NULL },
	{ "release", release, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec region_spec = {
	.name = "adverb._core.Region",
	.basicsize = sizeof(struct region),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_tp_dealloc, dealloc },
				  { Py_tp_methods, methods },
				  { Py_bf_getbuffer, get_buffer },
				  { 0 } },
};
