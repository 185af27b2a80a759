/* Datasets: Source, and the calls that import and export. */
#include "arguments.h"
#include "methods.h"

static void close_source(void *source) { ramet_source_close(source); }

/* From (storage options, allowed folders, credentials). Its last step lends the credentials, which
 * the caller passes to the library and then ends. */
static bool to_storage(rt_py_call *call, PyObject *tuple, ramet_open_options *out) {
    PyObject *settings = NULL;
    PyObject *allowed = NULL;
    PyObject *credentials = NULL;
    size_t count = 0;
    return PyArg_ParseTuple(tuple, "OOO", &settings, &allowed, &credentials) &&
           rt_py_to_names(call, settings, &out->storage_options, &count) &&
           rt_py_to_names(call, allowed, &out->allow_external, &count) &&
           rt_py_lend_credentials(call, credentials, out);
}

static bool to_paths(rt_py_call *call, PyObject *tuple, const char ***out) {
    Py_ssize_t count = PyTuple_Size(tuple);
    *out = rt_py_alloc(call, (size_t)count + 1, sizeof **out);
    bool ok = *out != NULL;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &(*out)[i]);
    return ok;
}

static bool to_source_options(rt_py_call *call, PyObject *tuple, ramet_source_options *out) {
    PyObject *key = NULL;
    PyObject *blobs = NULL;
    PyObject *header = NULL;
    int follow_links = 0;
    int label_folders = 0;
    int evolve = 0;
    if (!PyArg_ParseTuple(tuple, "zOOzzzzzzzOppp", &out->format, &key, &blobs, &out->schema,
                          &out->delimiter, &out->quote, &out->escape, &out->decimal, &out->dates,
                          &out->encoding, &header, &follow_links, &label_folders, &evolve)) {
        return false;
    }
    out->set_header = header != Py_None;
    out->follow_links = follow_links;
    out->label_folders = label_folders;
    out->evolve = evolve;
    return (!out->set_header || rt_py_uint64(header, &out->header_line)) &&
           rt_py_to_names(call, key, &out->key, &out->key_count) &&
           rt_py_to_names(call, blobs, &out->blobs, &out->blob_count);
}

PyObject *rt_py_source_open(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *list = NULL;
    PyObject *given = NULL;
    PyObject *access = NULL;
    const char **paths = NULL;
    ramet_open_options storage = {.size = sizeof storage};
    ramet_source_options options = {.size = sizeof options, .storage = &storage};
    ramet_source *source = NULL;
    bool ok = PyArg_ParseTuple(args, "O!OO", &PyTuple_Type, &list, &given, &access) &&
              to_paths(&call, list, &paths) && to_source_options(&call, given, &options) &&
              to_storage(&call, access, &storage);
    size_t count = ok ? (size_t)PyTuple_Size(list) : 0;
    ok = ok && rt_py_enter(&call, NULL) &&
         rt_py_leave(&call, ramet_source_open(paths, count, &options, &source, &call.err));
    rt_py_end_credentials(&storage);
    return rt_py_finish(&call, ok ? rt_py_handle_new(rt_py.source_type, source, close_source,
                                                     "the source is closed", NULL)
                                  : NULL);
}

static bool is_idle(PyObject *source) {
    return ((rt_py_handle *)source)->users == 0 ||
           rt_py_invalid("another thread is using this source");
}

static PyObject *source_read(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    struct ArrowArrayStream out;
    bool ok = is_idle(self) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_source_read(call.object, &out, &call.err));
    return rt_py_finish_stream(&call, ok, &out);
}

static PyObject *source_notes(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = is_idle(self) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_source_notes(call.object, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

PyMethodDef rt_py_source_methods[] = {
    {"read", source_read, METH_NOARGS, NULL},
    {"notes", source_notes, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyObject *rt_py_store_import(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    rt_py_handle *source = NULL;
    int mode = 0;
    int evolve = 0;
    PyObject *layout = NULL;
    PyObject *chosen = NULL;
    ramet_selection scope;
    ramet_table_options table;
    ramet_write_options write;
    if (!PyArg_ParseTuple(args, "sO!iOOO&p", &name, rt_py.source_type, &source, &mode, &layout,
                          &chosen, rt_py_write_options, &write, &evolve) ||
        (layout != Py_None && !rt_py_to_table_options(&call, layout, &table)) ||
        (chosen != Py_None && !rt_py_to_selection(&call, chosen, false, &scope)) ||
        !is_idle(&source->ob_base) || !rt_py_handle_acquire(source)) {
        return rt_py_finish(&call, NULL);
    }
    write.evolve = evolve;
    ramet_import_options options = {.size = sizeof options,
                                    .mode = mode,
                                    .sync = chosen != Py_None,
                                    .scope = chosen != Py_None ? &scope : NULL,
                                    .only_new = layout != Py_None,
                                    .table = layout != Py_None ? &table : NULL};
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_import(call.object, name, source->object, &options,
                                                    &write, &call.commit, &call.err));
    rt_py_handle_release(source);
    return rt_py_finish_commit(&call, ok);
}

PyObject *rt_py_table_export(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *dest = NULL;
    PyObject *query = NULL;
    PyObject *access = NULL;
    int guard_formulas = 0;
    ramet_read_options read;
    ramet_open_options storage = {.size = sizeof storage};
    ramet_export_options options = {.size = sizeof options, .storage = &storage};
    bool ok =
        PyArg_ParseTuple(args, "yOzO&zpO", &dest, &query, &options.format, rt_py_uint64,
                         &options.shard_bytes, &options.name_column, &guard_formulas, &access) &&
        rt_py_to_read_options(&call, query, &read) && to_storage(&call, access, &storage);
    options.guard_formulas = guard_formulas;
    bool entered = ok && rt_py_enter(&call, self);
    if (!entered && storage.credentials) storage.credentials_release(storage.credentials_context);
    ok = entered && rt_py_leave(&call, ramet_table_export(call.object, dest, &read, &options,
                                                          &call.report, &call.err));
    rt_py_end_credentials(&storage);
    return rt_py_finish_report(&call, ok);
}
