/* The methods of Table that change its columns and indexes. */
#include "arguments.h"
#include "arrow.h"
#include "from_python.h"
#include "methods.h"

#include <stdio.h>

PyObject *rt_py_table_add_column(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    struct ArrowSchema *field = NULL;
    PyObject *fallback = NULL;
    ramet_value value;
    ramet_blob_column blob = {0};
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "O&OO&|O&", rt_py_schema, &field, &fallback,
                               rt_py_write_options, &options, rt_py_blob_column, &blob) &&
              rt_py_to_value(&call, fallback, &value) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_add_column(call.object, field,
                                                        fallback != Py_None ? &value : NULL,
                                                        blob.column ? &blob : NULL, &options,
                                                        &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_drop_column(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sO&", &name, rt_py_write_options, &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_drop_column(call.object, name, &options, &call.commit,
                                                         &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_rename_column(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *new_name = NULL;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "ssO&", &name, &new_name, rt_py_write_options, &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_rename_column(call.object, name, new_name, &options,
                                                           &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_widen_column(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    struct ArrowSchema *type = NULL;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sO&O&", &name, rt_py_schema, &type, rt_py_write_options,
                               &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_widen_column(call.object, name, type, &options,
                                                          &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

typedef struct {
    rt_py_call *call;
    PyObject *compute; /* From the capsules of a batch to those of an array. */
} filler;

static ramet_status fill_batch(void *context, struct ArrowSchema *schema, struct ArrowArray *batch,
                               struct ArrowSchema *out_type, struct ArrowArray *out_values,
                               ramet_error *err) {
    const filler *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *pair = PyObject_CallFunction(self->compute, "NN", rt_py_schema_capsule(schema),
                                           rt_py_array_capsule(batch));
    bool ok = pair != NULL && rt_py_take_array(pair, out_type, out_values);
    if (!ok) rt_py_catch(self->call);
    Py_XDECREF(pair);
    PyGILState_Release(gil);
    if (ok) return RAMET_OK;
    if (err != NULL) (void)snprintf(err->message, sizeof err->message, "the function raised");
    return RAMET_CANCELLED;
}

PyObject *rt_py_table_fill_column(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    filler fill = {.call = &call};
    PyObject *names = NULL;
    const char *const *inputs = NULL;
    size_t count = 0;
    ramet_write_options options;
    bool ok =
        PyArg_ParseTuple(args, "sOOO&", &name, &fill.compute, &names, rt_py_write_options,
                         &options) &&
        rt_py_to_names(&call, names, &inputs, &count) && rt_py_enter(&call, self) &&
        rt_py_leave(&call, ramet_table_fill_column(call.object, name, inputs, count, fill_batch,
                                                   &fill, &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

/* Creates the index if it is wanted, and otherwise drops it. */
PyObject *rt_py_table_set_index(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_index_options index = {.size = sizeof index};
    int wanted = 0;
    ramet_write_options options;
    bool ok =
        PyArg_ParseTuple(args, "siizpO&", &index.column, &index.kind, &index.metric,
                         &index.language, &wanted, rt_py_write_options, &options) &&
        rt_py_enter(&call, self) &&
        rt_py_leave(&call, (wanted ? ramet_table_create_index_with : ramet_table_drop_index_with)(
                               call.object, &index, &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

/* From (version, batch_rows, commit_interval_us, adopt, declare_only). */
static int derive_options(PyObject *tuple, void *out) {
    ramet_derive_options *options = out;
    uint64_t batch_rows = 0;
    int adopt = 0;
    int declare_only = 0;
    *options = (ramet_derive_options){.size = sizeof *options, .set_commit_interval = true};
    int ok = PyArg_ParseTuple(tuple, "zO&Lpp", &options->version, rt_py_uint64, &batch_rows,
                              &options->commit_interval_us, &adopt, &declare_only);
    options->batch_rows = batch_rows;
    options->adopt = adopt;
    options->declare_only = declare_only;
    return ok;
}

PyObject *rt_py_table_derive(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    filler fill = {.call = &call};
    PyObject *tuple = NULL;
    ramet_read_options read;
    ramet_derive_options derive;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sOOO&O&", &name, &fill.compute, &tuple, derive_options,
                               &derive, rt_py_write_options, &options) &&
              rt_py_to_read_options(&call, tuple, &read);
    if (!ok) return rt_py_finish(&call, NULL);
    derive.inputs = read.columns;
    derive.input_count = read.column_count;
    derive.where = read.where;
    derive.params = read.params;
    derive.param_count = read.param_count;
    ok = rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_table_derive(call.object, name, fill_batch, &fill, &derive,
                                               &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_commit_derived(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    rt_py_handle *seen = NULL;
    PyObject *list = NULL;
    const ramet_value *tickets = NULL;
    size_t count = 0;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sO!OO&", &name, Py_TYPE(self), &seen, &list,
                               rt_py_write_options, &options) &&
              rt_py_to_values(&call, list, "tickets", &tickets, &count) &&
              rt_py_handle_acquire(seen);
    if (!ok) return rt_py_finish(&call, NULL);
    ok = rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_table_commit_derived(call.object, name, seen->object, tickets,
                                                       count, &options, &call.commit, &call.err));
    rt_py_handle_release(seen);
    return rt_py_finish_commit(&call, ok);
}
