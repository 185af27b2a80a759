/* Whole objects outside a store. */
#include "methods.h"

#include <errno.h>

static int make_bytes(void *context, const void *src, size_t len) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes = *(PyObject **)context = PyBytes_FromStringAndSize(src, (Py_ssize_t)len);
    if (bytes == NULL) PyErr_Clear();
    PyGILState_Release(gil);
    return bytes == NULL ? ENOMEM : 0;
}

PyObject *rt_py_store_get_external(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *location = NULL;
    PyObject *bytes = NULL;
    bool ok = PyArg_ParseTuple(args, "y", &location) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_get_external(call.object, location, make_bytes,
                                                          (void *)&bytes, &call.err));
    if (!ok) Py_CLEAR(bytes);
    return rt_py_finish(&call, bytes);
}

PyObject *rt_py_store_put_external(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *location = NULL;
    PyObject *data = NULL;
    bool ok = PyArg_ParseTuple(args, "yO", &location, &data);
    const Py_buffer *bytes = ok ? rt_py_keep_buffer(&call, data, PyBUF_SIMPLE) : NULL;
    ok = bytes != NULL && rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_store_put_external(call.object, location, bytes->buf,
                                                     (size_t)bytes->len, &call.err));
    return rt_py_finish_none(&call, ok);
}
