/* The methods of Table that write rows. */
#include "arguments.h"
#include "arrow.h"
#include "from_python.h"
#include "methods.h"

/* The shape of ramet_table_write_rows() and ramet_table_commit_staged(). */
typedef ramet_status (*write_values_fn)(ramet_table *table, ramet_write_mode mode,
                                        const ramet_value *values, size_t count,
                                        const ramet_write_options *options, ramet_commit *commit,
                                        ramet_error *err);

static int to_flag(PyObject *object, void *out) {
    int truth = PyObject_IsTrue(object);
    *(bool *)out = truth > 0;
    return truth >= 0;
}

static PyObject *write_values(PyObject *self, PyObject *args, const char *what,
                              write_values_fn write_them) {
    rt_py_call call;
    rt_py_init(&call);
    int mode = 0;
    PyObject *list = NULL;
    ramet_write_options options;
    const ramet_value *values = NULL;
    size_t count = 0;
    bool ok = PyArg_ParseTuple(args, "iOO&|O&", &mode, &list, rt_py_write_options, &options,
                               to_flag, &options.evolve) &&
              rt_py_to_values(&call, list, what, &values, &count) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, write_them(call.object, mode, values, count, &options,
                                            &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_write_rows(PyObject *self, PyObject *args) {
    return write_values(self, args, "rows", ramet_table_write_rows);
}

PyObject *rt_py_table_commit_staged(PyObject *self, PyObject *args) {
    return write_values(self, args, "tickets", ramet_table_commit_staged);
}

PyObject *rt_py_table_write(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    int mode = 0;
    PyObject *source = NULL;
    ramet_write_options options;
    struct ArrowArrayStream rows;
    bool ok = PyArg_ParseTuple(args, "iOO&|O&", &mode, &source, rt_py_write_options, &options,
                               to_flag, &options.evolve) &&
              rt_py_take_stream(&call, source, &rows) && rt_py_enter_with(&call, self, &rows) &&
              rt_py_leave(&call, ramet_table_write(call.object, mode, &rows, &options, &call.commit,
                                                   &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_stage(PyObject *self, PyObject *source) {
    rt_py_call call;
    rt_py_init(&call);
    void *ticket = NULL;
    size_t len = 0;
    bool ok;
    if (PyList_Check(source)) {
        const ramet_value *rows = NULL;
        size_t count = 0;
        ok = rt_py_to_values(&call, source, "rows", &rows, &count) && rt_py_enter(&call, self) &&
             rt_py_leave(
                 &call, ramet_table_stage_rows(call.object, rows, count, &ticket, &len, &call.err));
    } else {
        struct ArrowArrayStream rows;
        ok = rt_py_take_stream(&call, source, &rows) && rt_py_enter_with(&call, self, &rows) &&
             rt_py_leave(&call, ramet_table_stage(call.object, &rows, &ticket, &len, &call.err));
    }
    PyObject *result = ok ? PyBytes_FromStringAndSize(ticket, (Py_ssize_t)len) : NULL;
    ramet_free(ticket);
    return rt_py_finish(&call, result);
}

/* From (where, params, keys). */
bool rt_py_to_selection(rt_py_call *call, PyObject *tuple, bool required, ramet_selection *out) {
    PyObject *params = NULL;
    PyObject *keys = NULL;
    *out = (ramet_selection){.size = sizeof *out};
    if (!PyArg_ParseTuple(tuple, "zOO;where must be a string", &out->where, &params, &keys)) {
        return false;
    }
    if (required && (out->where == NULL) == (keys == Py_None)) {
        return rt_py_invalid("give exactly one of where= and keys=");
    }
    return (params == Py_None ||
            rt_py_to_values(call, params, "params", &out->params, &out->param_count)) &&
           (keys == Py_None || rt_py_to_values(call, keys, "keys", &out->keys, &out->key_count));
}

PyObject *rt_py_table_update(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *dict = NULL;
    PyObject *set = NULL;
    PyObject *chosen = NULL;
    ramet_value values;
    ramet_value expressions;
    ramet_selection selection;
    ramet_write_options options;
    bool ok =
        PyArg_ParseTuple(args, "OOOO&", &dict, &set, &chosen, rt_py_write_options, &options) &&
        rt_py_to_value(&call, dict, &values) && rt_py_to_value(&call, set, &expressions) &&
        rt_py_to_selection(&call, chosen, true, &selection) && rt_py_enter(&call, self) &&
        rt_py_leave(&call, ramet_table_update_set(call.object, dict == Py_None ? NULL : &values,
                                                  set == Py_None ? NULL : &expressions, &selection,
                                                  &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_delete(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *chosen = NULL;
    ramet_selection selection;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "OO&", &chosen, rt_py_write_options, &options) &&
              rt_py_to_selection(&call, chosen, true, &selection) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_delete(call.object, &selection, &options, &call.commit,
                                                    &call.err));
    return rt_py_finish_commit(&call, ok);
}

/* From a list of rows, or else a stream. */
PyObject *rt_py_table_sync(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *source = NULL;
    PyObject *chosen = NULL;
    ramet_selection scope;
    ramet_write_options options;
    int evolve = 0;
    bool ok =
        PyArg_ParseTuple(args, "OOO&p", &source, &chosen, rt_py_write_options, &options, &evolve) &&
        rt_py_to_selection(&call, chosen, false, &scope);
    options.evolve = evolve;
    if (ok && PyList_Check(source)) {
        const ramet_value *rows = NULL;
        size_t count = 0;
        ok = rt_py_to_values(&call, source, "rows", &rows, &count) && rt_py_enter(&call, self) &&
             rt_py_leave(&call, ramet_table_sync_rows(call.object, rows, count, &scope, &options,
                                                      &call.commit, &call.err));
    } else if (ok) {
        struct ArrowArrayStream rows;
        ok = rt_py_take_stream(&call, source, &rows) && rt_py_enter_with(&call, self, &rows) &&
             rt_py_leave(&call, ramet_table_sync(call.object, &rows, &scope, &options, &call.commit,
                                                 &call.err));
    }
    return rt_py_finish_commit(&call, ok);
}
