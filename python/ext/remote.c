/* Remotes of a store. */
#include "arguments.h"
#include "methods.h"

PyObject *rt_py_store_add_remote(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *uri = NULL;
    bool ok = PyArg_ParseTuple(args, "sy", &name, &uri) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_add_remote(call.object, name, uri, &call.err));
    return rt_py_finish_none(&call, ok);
}

typedef ramet_status transfer_fn(ramet_store *store, const ramet_remote_options *remote,
                                 const ramet_write_options *options, char **report,
                                 ramet_error *err);

static ramet_status fetch(ramet_store *store, const ramet_remote_options *remote,
                          const ramet_write_options *options, char **report, ramet_error *err) {
    (void)options;
    return ramet_store_fetch(store, remote, report, err);
}

/* From (remote, policy, all, write). */
static PyObject *transfer(PyObject *self, PyObject *args, transfer_fn *run) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    int policy = 0;
    int all = 0;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sipO&", &name, &policy, &all, rt_py_write_options, &options);
    const ramet_remote_options remote = {sizeof remote, name, policy, all};
    ok = ok && rt_py_enter(&call, self) &&
         rt_py_leave(&call, run(call.object, &remote, &options, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

PyObject *rt_py_store_fetch(PyObject *self, PyObject *args) { return transfer(self, args, fetch); }

PyObject *rt_py_store_pull(PyObject *self, PyObject *args) {
    return transfer(self, args, ramet_store_pull);
}

PyObject *rt_py_store_push(PyObject *self, PyObject *args) {
    return transfer(self, args, ramet_store_push);
}
