/* The module adverb._core. ../adverb/_core.pyi describes it. */
#include "core.h"

PyTypeObject *endpoint_type, *operation_type, *region_type;

static void count_fork(void)
{
	forks++;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpec(spec);
	return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "adverb._core",
					  .m_size = -1, .m_methods = prepare_functions };

	if (pthread_atfork(NULL, NULL, count_fork))
		return PyErr_NoMemory();

	PyObject *module = PyModule_Create(&definition);

	if (module && add_type(module, &endpoint_spec, &endpoint_type) &&
	    add_type(module, &operation_spec, &operation_type) &&
	    add_type(module, &region_spec, &region_type) &&
	    PyModule_AddStringConstant(module, "VERSION", ADVERB_VERSION) == 0)
		return module;
	Py_XDECREF(module);
	return NULL;
}
