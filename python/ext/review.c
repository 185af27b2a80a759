/* Diffs of a table, and the merge base that they may start from. */
#include "arguments.h"
#include "from_python.h"
#include "methods.h"

PyObject *rt_py_table_diff(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *ref = NULL;
    PyObject *columns = NULL;
    int from_base = 0;
    int old = 0;
    ramet_read_options read = {.size = sizeof read};
    struct ArrowArrayStream out;
    bool ok = PyArg_ParseTuple(args, "sOpp", &ref, &columns, &from_base, &old) &&
              rt_py_to_names(&call, columns, &read.columns, &read.column_count);
    const ramet_diff_options diff = {sizeof diff, from_base, old};
    ok = ok && rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_table_diff_with(call.object, ref, &diff, &read, &out, &call.err));
    return rt_py_finish_stream(&call, ok, &out);
}

PyObject *rt_py_table_diff_stat(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *ref = NULL;
    int from_base = 0;
    bool ok = PyArg_ParseTuple(args, "sp", &ref, &from_base);
    const ramet_diff_options diff = {.size = sizeof diff, .from_base = from_base};
    ok =
        ok && rt_py_enter(&call, self) &&
        rt_py_leave(&call, ramet_table_diff_stat(call.object, ref, &diff, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

PyObject *rt_py_store_merge_base(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *ref = NULL;
    bool ok = PyArg_ParseTuple(args, "s", &ref) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_merge_base(call.object, ref, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}
