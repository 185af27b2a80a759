/* Table: the type, and its methods that read. */
#include "arguments.h"
#include "arrow.h"
#include "from_python.h"
#include "methods.h"
#include "to_python.h"

static void close_table(void *object) { ramet_table_close(object); }

PyObject *rt_py_table_new(ramet_table *table, PyObject *store) {
    return rt_py_handle_new(rt_py.table_type, table, close_table,
                            "the table's store is closed, or its transaction is over", store);
}

/* Gives (Store, Table). */
static PyObject *table_freeze(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_table *table = NULL;
    ramet_store *store = NULL;
    if (!rt_py_enter(&call, self) ||
        !rt_py_leave(&call, ramet_table_freeze(call.object, &table, &store, &call.err))) {
        return rt_py_finish(&call, NULL);
    }
    PyObject *parent = rt_py_store_new(store);
    return rt_py_finish(&call, Py_BuildValue("NN", parent, rt_py_table_new(table, parent)));
}

static PyObject *table_schema(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    struct ArrowSchema schema;
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_schema(call.object, &schema, &call.err));
    return rt_py_finish(&call, ok ? rt_py_schema_capsule(&schema) : NULL);
}

static PyObject *table_info(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_info(call.object, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

/* Also gives the schema, if converting the row takes it. */
static ramet_status get_row(ramet_table *table, const ramet_value *key,
                            const ramet_read_options *options, ramet_row **row,
                            struct ArrowSchema *schema, ramet_error *err) {
    ramet_status status = ramet_table_get(table, key, options, row, err);
    if (status != RAMET_OK || *row == NULL || !rt_py_needs_schema(ramet_row_value(*row))) {
        return status;
    }
    return ramet_table_schema(table, schema, err);
}

static PyObject *table_get(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_value key;
    ramet_read_options options = {.size = sizeof options};
    ramet_row *row = NULL;
    struct ArrowSchema schema = {0};
    PyObject *result = NULL;
    if (rt_py_expect_arguments(count, 2) && rt_py_to_value(&call, args[0], &key) &&
        rt_py_to_names(&call, args[1], &options.columns, &options.column_count) &&
        rt_py_enter(&call, self) &&
        rt_py_leave(&call, get_row(call.object, &key, &options, &row, &schema, &call.err))) {
        result = row ? rt_py_from_value(ramet_row_value(row), &schema) : Py_NewRef(Py_None);
    }
    if (schema.release != NULL) schema.release(&schema);
    ramet_row_close(row);
    return rt_py_finish(&call, result);
}

static PyObject *table_scan(PyObject *self, PyObject *read) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_read_options options;
    struct ArrowArrayStream out;
    bool ok = rt_py_to_read_options(&call, read, &options) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_scan(call.object, &options, &out, &call.err));
    return rt_py_finish_stream(&call, ok, &out);
}

static PyObject *table_count(PyObject *self, PyObject *read) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_read_options options;
    uint64_t rows = 0;
    bool ok = rt_py_to_read_options(&call, read, &options) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_count(call.object, &options, &rows, &call.err));
    return rt_py_finish(&call, ok ? PyLong_FromUnsignedLongLong(rows) : NULL);
}

/* What the lookups have in common: (subject, columns[, missing]) in, and a stream out. */
typedef struct {
    rt_py_call call;
    PyObject *subject;
    ramet_read_options options;
    struct ArrowArrayStream out;
} lookup;

static bool lookup_init(lookup *self, PyObject *args) {
    PyObject *columns = NULL;
    int missing = RAMET_MISSING_ERROR;
    rt_py_init(&self->call);
    if (!PyArg_ParseTuple(args, "OO|i", &self->subject, &columns, &missing)) return false;
    self->options = (ramet_read_options){.size = sizeof self->options, .missing = missing};
    return rt_py_to_names(&self->call, columns, &self->options.columns,
                          &self->options.column_count);
}

static PyObject *table_get_many(PyObject *self, PyObject *args) {
    lookup read;
    rt_py_call *call = &read.call;
    const ramet_value *keys = NULL;
    size_t count = 0;
    bool ok = lookup_init(&read, args) &&
              rt_py_to_values(call, read.subject, "keys", &keys, &count) &&
              rt_py_enter(call, self) &&
              rt_py_leave(call, ramet_table_get_many(call->object, keys, count, &read.options,
                                                     &read.out, &call->err));
    return rt_py_finish_stream(call, ok, &read.out);
}

static PyObject *table_take(PyObject *self, PyObject *args) {
    lookup read;
    rt_py_call *call = &read.call;
    const int64_t *positions = NULL;
    size_t count = 0;
    bool ok = lookup_init(&read, args) &&
              rt_py_to_positions(call, read.subject, &positions, &count) &&
              rt_py_enter(call, self) &&
              rt_py_leave(call, ramet_table_take(call->object, positions, count, &read.options,
                                                 &read.out, &call->err));
    return rt_py_finish_stream(call, ok, &read.out);
}

static PyObject *table_history(PyObject *self, PyObject *args) {
    lookup read;
    rt_py_call *call = &read.call;
    ramet_value key;
    bool ok = lookup_init(&read, args) && rt_py_to_value(call, read.subject, &key) &&
              rt_py_enter(call, self) &&
              rt_py_leave(call, ramet_table_history(call->object, &key, &read.options, &read.out,
                                                    &call->err));
    return rt_py_finish_stream(call, ok, &read.out);
}

/* `vectors` holds `vector_count` queries of packed floats, or nothing. Weights are packed doubles.
 */
static PyObject *table_search(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_search_options search = {.size = sizeof search};
    const char *vectors = NULL;
    Py_ssize_t bytes = 0;
    int metric = 0;
    PyObject *text_columns = NULL;
    const char *text_weights = NULL;
    Py_ssize_t weight_bytes = 0;
    double weights[2];
    PyObject *read = NULL;
    ramet_read_options options;
    struct ArrowArrayStream out;
    bool ok =
        PyArg_ParseTuple(args, "y#O&zizz(Oz#)(dd)IIdO", &vectors, &bytes, rt_py_uint64,
                         &search.vector_count, &search.vector_column, &metric, &search.text,
                         &search.query, &text_columns, &text_weights, &weight_bytes, &weights[0],
                         &weights[1], &search.k, &search.offset, &search.recall, &read) &&
        rt_py_to_names(&call, text_columns, &search.text_columns, &search.text_column_count);
    search.weights = weights;
    if ((size_t)weight_bytes == search.text_column_count * sizeof(double))
        search.text_weights = (const double *)text_weights;
    search.metric = (ramet_metric)metric;
    if (search.vector_count > 0) {
        search.vectors = (const float *)vectors;
        search.dimensions = (size_t)bytes / sizeof(float) / search.vector_count;
    }
    ok = ok && rt_py_to_read_options(&call, read, &options) && rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_table_search(call.object, &search, &options, &out, &call.err));
    return rt_py_finish_stream(&call, ok, &out);
}

PyMethodDef rt_py_table_methods[] = {
    {"freeze", table_freeze, METH_NOARGS, NULL},
    {"__arrow_c_schema__", table_schema, METH_NOARGS, NULL},
    {"info", table_info, METH_NOARGS, NULL},
    {"get", RT_PY_FASTCALL(table_get), METH_FASTCALL, NULL},
    {"scan", table_scan, METH_O, NULL},
    {"count", table_count, METH_O, NULL},
    {"get_many", table_get_many, METH_VARARGS, NULL},
    {"take", table_take, METH_VARARGS, NULL},
    {"diff", rt_py_table_diff, METH_VARARGS, NULL},
    {"diff_stat", rt_py_table_diff_stat, METH_VARARGS, NULL},
    {"publish", rt_py_table_publish, METH_VARARGS, NULL},
    {"history", table_history, METH_VARARGS, NULL},
    {"search", table_search, METH_VARARGS, NULL},
    {"get_blob", RT_PY_FASTCALL(rt_py_table_get_blob), METH_FASTCALL, NULL},
    {"get_blobs", rt_py_table_get_blobs, METH_VARARGS, NULL},
    {"count_blobs", RT_PY_FASTCALL(rt_py_table_count_blobs), METH_FASTCALL, NULL},
    {"open_blob", rt_py_table_open_blob, METH_VARARGS, NULL},
    {"write_rows", rt_py_table_write_rows, METH_VARARGS, NULL},
    {"write", rt_py_table_write, METH_VARARGS, NULL},
    {"update", rt_py_table_update, METH_VARARGS, NULL},
    {"delete", rt_py_table_delete, METH_VARARGS, NULL},
    {"sync", rt_py_table_sync, METH_VARARGS, NULL},
    {"export", rt_py_table_export, METH_VARARGS, NULL},
    {"stage", rt_py_table_stage, METH_O, NULL},
    {"commit_staged", rt_py_table_commit_staged, METH_VARARGS, NULL},
    {"add_column", rt_py_table_add_column, METH_VARARGS, NULL},
    {"drop_column", rt_py_table_drop_column, METH_VARARGS, NULL},
    {"rename_column", rt_py_table_rename_column, METH_VARARGS, NULL},
    {"widen_column", rt_py_table_widen_column, METH_VARARGS, NULL},
    {"fill_column", rt_py_table_fill_column, METH_VARARGS, NULL},
    {"derive", rt_py_table_derive, METH_VARARGS, NULL},
    {"commit_derived", rt_py_table_commit_derived, METH_VARARGS, NULL},
    {"set_index", rt_py_table_set_index, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
