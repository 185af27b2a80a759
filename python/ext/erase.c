/* Erasing rows from all of history. */
#include "arguments.h"
#include "methods.h"

PyObject *rt_py_store_erase(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *table = NULL;
    const char *message = NULL;
    PyObject *chosen = NULL;
    int dry_run = 0;
    int break_clones = 0;
    ramet_selection selection;
    bool ok = PyArg_ParseTuple(args, "sOzpp;message must be a string", &table, &chosen, &message,
                               &dry_run, &break_clones) &&
              rt_py_to_selection(&call, chosen, true, &selection);
    const ramet_erase_options options = {sizeof options, message, dry_run, break_clones};
    ok = ok && rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_store_erase(call.object, table, &selection, &options,
                                              &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}
