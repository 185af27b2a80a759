/* Publications. The package writes their manifests and metadata. */
#include "arguments.h"
#include "methods.h"

static void close_publication(void *object) { ramet_publication_close(object); }

/* From (location, keep, columns), to the handle and its plan. */
PyObject *rt_py_table_publish(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *columns = NULL;
    ramet_publish_options options = {.size = sizeof options};
    ramet_publication *begun = NULL;
    bool ok =
        PyArg_ParseTuple(args, "zO&O", &options.location, rt_py_uint64, &options.keep, &columns) &&
        rt_py_to_names(&call, columns, &options.columns, &options.column_count) &&
        rt_py_enter(&call, self) &&
        rt_py_leave(&call,
                    ramet_table_publish(call.object, &options, &begun, &call.report, &call.err));
    PyObject *handle = begun ? rt_py_handle_new(rt_py.publication_type, begun, close_publication,
                                                "the publication is closed", self)
                             : NULL;
    PyObject *plan = rt_py_finish_report(&call, ok && handle != NULL);
    PyObject *result = plan != NULL ? PyTuple_Pack(2, handle, plan) : NULL;
    Py_XDECREF(plan);
    Py_XDECREF(handle);
    return result;
}

PyObject *rt_py_store_unpublish(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *table = NULL;
    const char *location = NULL;
    bool ok = PyArg_ParseTuple(args, "zz", &table, &location) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_unpublish(call.object, table, location, &call.report,
                                                       &call.err));
    return rt_py_finish_report(&call, ok);
}

static PyObject *add(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *data = NULL;
    Py_ssize_t len = 0;
    bool ok =
        PyArg_ParseTuple(args, "sy#", &name, &data, &len) && rt_py_enter(&call, self) &&
        rt_py_leave(&call, ramet_publication_add(call.object, name, data, (size_t)len, &call.err));
    return rt_py_finish_none(&call, ok);
}

static PyObject *commit(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *metadata = NULL;
    bool ok = PyArg_ParseTuple(args, "s", &metadata) && rt_py_enter(&call, self) &&
              rt_py_leave(&call,
                          ramet_publication_commit(call.object, metadata, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

static PyObject *trim(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_publication_trim(call.object, &call.err));
    return rt_py_finish_none(&call, ok);
}

PyMethodDef rt_py_publication_methods[] = {
    {"add", add, METH_VARARGS, NULL},
    {"commit", commit, METH_VARARGS, NULL},
    {"trim", trim, METH_NOARGS, NULL},
    {"close", rt_py_handle_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
