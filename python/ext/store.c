/* Store: a branch, a fixed version or a transaction. */
#include "arguments.h"
#include "methods.h"

#include <string.h>

static void close_store(void *object) { ramet_store_close(object); }

PyObject *rt_py_store_new(ramet_store *store) {
    return rt_py_handle_new(rt_py.store_type, store, close_store,
                            "the store is closed, or its transaction is over", NULL);
}

static PyObject *finish_store(rt_py_call *call, bool ok, ramet_store *store) {
    return rt_py_finish(call, ok ? rt_py_store_new(store) : NULL);
}

/* Gives (uri, branch). */
static PyObject *store_location(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_handle *handle = (rt_py_handle *)self;
    if (!rt_py_handle_acquire(handle)) return NULL;
    PyObject *result =
        Py_BuildValue("Ns", PyUnicode_DecodeFSDefault(ramet_store_uri(handle->object)),
                      ramet_store_branch_name(handle->object));
    rt_py_handle_release(handle);
    return result;
}

/* Runs one of the calls that take nothing and give text, by its name. */
static PyObject *store_report(PyObject *self, PyObject *args) {
    static const struct {
        const char *name;
        ramet_status (*run)(ramet_store *store, char **report, ramet_error *err);
    } calls[] = {
        {"ref", ramet_store_ref},         {"stats", ramet_store_stats},
        {"tables", ramet_store_tables},   {"branches", ramet_store_branches},
        {"tags", ramet_store_tags},       {"pins", ramet_store_pins},
        {"flush", ramet_store_flush},     {"compact", ramet_store_compact},
        {"repack", ramet_store_repack},   {"verify", ramet_store_verify},
        {"du", ramet_store_du},           {"erasures", ramet_store_erasures},
        {"remotes", ramet_store_remotes}, {"repack_full", ramet_store_repack_full},
    };
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++) {
        if (strcmp(name, calls[i].name) != 0) continue;
        rt_py_call call;
        rt_py_init(&call);
        bool ok = rt_py_enter(&call, self) &&
                  rt_py_leave(&call, calls[i].run(call.object, &call.report, &call.err));
        return rt_py_finish_report(&call, ok);
    }
    return PyErr_Format(PyExc_ValueError, "there is no report called %s", name);
}

static PyObject *remove_name(PyObject *self, PyObject *args,
                             ramet_status (*run)(ramet_store *store, const char *name,
                                                 ramet_error *err)) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    bool ok = PyArg_ParseTuple(args, "s", &name) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, run(call.object, name, &call.err));
    return rt_py_finish_none(&call, ok);
}

static PyObject *open_view(PyObject *self, PyObject *args,
                           ramet_status (*run)(ramet_store *store, const char *name,
                                               ramet_store **out, ramet_error *err)) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    ramet_store *view = NULL;
    bool ok = PyArg_ParseTuple(args, "z", &name) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, run(call.object, name, &view, &call.err));
    return finish_store(&call, ok, view);
}

static PyObject *commit_name(PyObject *self, PyObject *args,
                             ramet_status (*run)(ramet_store *store, const char *name,
                                                 const ramet_write_options *options,
                                                 ramet_commit *commit, ramet_error *err)) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sO&", &name, rt_py_write_options, &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, run(call.object, name, &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

static PyObject *store_delete_branch(PyObject *self, PyObject *args) {
    return remove_name(self, args, ramet_store_delete_branch);
}

static PyObject *store_delete_tag(PyObject *self, PyObject *args) {
    return remove_name(self, args, ramet_store_delete_tag);
}

static PyObject *store_unpin(PyObject *self, PyObject *args) {
    return remove_name(self, args, ramet_store_unpin);
}

static PyObject *store_remove_remote(PyObject *self, PyObject *args) {
    return remove_name(self, args, ramet_store_remove_remote);
}

static PyObject *store_at(PyObject *self, PyObject *args) {
    return open_view(self, args, ramet_store_at);
}

static PyObject *store_branch(PyObject *self, PyObject *args) {
    return open_view(self, args, ramet_store_branch);
}

static PyObject *store_restore(PyObject *self, PyObject *args) {
    return commit_name(self, args, ramet_store_restore);
}

static PyObject *store_drop_table(PyObject *self, PyObject *args) {
    return commit_name(self, args, ramet_store_drop_table);
}

static PyObject *store_version(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    uint64_t version = 0;
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_version(call.object, &version, &call.err));
    return rt_py_finish(&call, ok ? PyLong_FromUnsignedLongLong(version) : NULL);
}

static PyObject *store_begin(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_write_options options;
    ramet_store *transaction = NULL;
    bool ok = PyArg_ParseTuple(args, "O&", rt_py_write_options, &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_begin(call.object, &options, &transaction, &call.err));
    return finish_store(&call, ok, transaction);
}

static PyObject *store_commit(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_commit(call.object, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

static PyObject *store_log(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    uint64_t limit = 0;
    bool ok = PyArg_ParseTuple(args, "O&", rt_py_uint64, &limit) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_log(call.object, limit, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

static PyObject *store_fork(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *ref = NULL;
    ramet_store *branch = NULL;
    bool ok = PyArg_ParseTuple(args, "sz", &name, &ref) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_fork(call.object, name, ref, &branch, &call.err));
    return finish_store(&call, ok, branch);
}

static PyObject *store_tag(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *ref = NULL;
    const char *message = NULL;
    bool ok = PyArg_ParseTuple(args, "szz", &name, &ref, &message) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_tag_with(call.object, name, ref, message, &call.err));
    return rt_py_finish_none(&call, ok);
}

static PyObject *store_merge(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *ref = NULL;
    int policy = 0;
    int dry_run = 0;
    ramet_write_options options;
    bool ok =
        PyArg_ParseTuple(args, "sipO&", &ref, &policy, &dry_run, rt_py_write_options, &options);
    const ramet_merge_options merge = {sizeof merge, policy, dry_run};
    ok = ok && rt_py_enter(&call, self) &&
         rt_py_leave(&call, ramet_store_merge_with(call.object, ref, &merge, &options, &call.commit,
                                                   &call.report, &call.err));
    return rt_py_finish_commit(&call, ok);
}

/* From (older_than_us, grace_us, dry_run), where a negative time stands for the default. */
static int cleanup_options(PyObject *tuple, void *out) {
    ramet_cleanup_options *options = out;
    int dry_run = 0;
    *options = (ramet_cleanup_options){.size = sizeof *options};
    int ok = PyArg_ParseTuple(tuple, "LLp", &options->older_than_us, &options->grace_us, &dry_run);
    options->set_older_than = options->older_than_us >= 0;
    options->set_grace = options->grace_us >= 0;
    options->dry_run = dry_run;
    return ok;
}

static PyObject *store_cleanup(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_cleanup_options options;
    bool ok =
        PyArg_ParseTuple(args, "O&", cleanup_options, &options) && rt_py_enter(&call, self) &&
        rt_py_leave(&call, ramet_store_cleanup(call.object, &options, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

static PyObject *store_set_retention(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    long long older_than_us = 0;
    bool ok = PyArg_ParseTuple(args, "L", &older_than_us) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_set_retention(call.object, older_than_us, &call.err));
    return rt_py_finish(&call, ok ? Py_NewRef(Py_None) : NULL);
}

static PyObject *store_retention(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_call call;
    rt_py_init(&call);
    int64_t older_than_us = 0;
    bool ok = rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_retention(call.object, &older_than_us, &call.err));
    return rt_py_finish(&call, ok ? PyLong_FromLongLong(older_than_us) : NULL);
}

static PyObject *store_clone(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *dest = NULL;
    int deep = 0;
    int track = 0;
    int lazy = 0;
    bool ok = PyArg_ParseTuple(args, "yppp", &dest, &deep, &track, &lazy);
    const ramet_clone_options options = {sizeof options, deep, track, lazy};
    ok = ok && rt_py_enter(&call, self) &&
         rt_py_leave(&call,
                     ramet_store_clone_with(call.object, dest, &options, &call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

bool rt_py_to_table_options(rt_py_call *call, PyObject *tuple, ramet_table_options *out) {
    PyObject *key = NULL;
    PyObject *columns = NULL;
    int format = 0;
    if (!PyArg_ParseTuple(tuple, "OO!i", &key, &PyTuple_Type, &columns, &format)) return false;
    size_t count = (size_t)PyTuple_Size(columns);
    ramet_blob_column *blobs = rt_py_alloc(call, count, sizeof *blobs);
    bool ok = blobs != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        ok = rt_py_blob_column(PyTuple_GetItem(columns, (Py_ssize_t)i), &blobs[i]);
    }
    *out = (ramet_table_options){
        .size = sizeof *out, .blobs = blobs, .blob_count = count, .format = format};
    return ok && rt_py_to_names(call, key, &out->key, &out->key_count);
}

static PyObject *store_create_table(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    struct ArrowSchema *schema = NULL;
    PyObject *layout = NULL;
    ramet_table_options table;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "sO&OO&", &name, rt_py_schema, &schema, &layout,
                               rt_py_write_options, &options) &&
              rt_py_to_table_options(&call, layout, &table) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_create_table(call.object, name, schema, &table,
                                                          &options, &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

static PyObject *store_rename_table(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    const char *new_name = NULL;
    ramet_write_options options;
    bool ok = PyArg_ParseTuple(args, "ssO&", &name, &new_name, rt_py_write_options, &options) &&
              rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_store_rename_table(call.object, name, new_name, &options,
                                                          &call.commit, &call.err));
    return rt_py_finish_commit(&call, ok);
}

static PyObject *store_table(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *name = NULL;
    ramet_table *table = NULL;
    bool ok = PyArg_ParseTuple(args, "s", &name) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_open(call.object, name, &table, &call.err));
    return rt_py_finish(&call, ok ? rt_py_table_new(table, self) : NULL);
}

PyMethodDef rt_py_store_methods[] = {
    {"location", store_location, METH_NOARGS, NULL},
    {"report", store_report, METH_VARARGS, NULL},
    {"delete_branch", store_delete_branch, METH_VARARGS, NULL},
    {"delete_tag", store_delete_tag, METH_VARARGS, NULL},
    {"unpin", store_unpin, METH_VARARGS, NULL},
    {"at", store_at, METH_VARARGS, NULL},
    {"branch", store_branch, METH_VARARGS, NULL},
    {"restore", store_restore, METH_VARARGS, NULL},
    {"drop_table", store_drop_table, METH_VARARGS, NULL},
    {"version", store_version, METH_NOARGS, NULL},
    {"begin", store_begin, METH_VARARGS, NULL},
    {"commit", store_commit, METH_NOARGS, NULL},
    {"log", store_log, METH_VARARGS, NULL},
    {"fork", store_fork, METH_VARARGS, NULL},
    {"tag", store_tag, METH_VARARGS, NULL},
    {"merge", store_merge, METH_VARARGS, NULL},
    {"merge_base", rt_py_store_merge_base, METH_VARARGS, NULL},
    {"get_external", rt_py_store_get_external, METH_VARARGS, NULL},
    {"put_external", rt_py_store_put_external, METH_VARARGS, NULL},
    {"unpublish", rt_py_store_unpublish, METH_VARARGS, NULL},
    {"add_remote", rt_py_store_add_remote, METH_VARARGS, NULL},
    {"remove_remote", store_remove_remote, METH_VARARGS, NULL},
    {"fetch", rt_py_store_fetch, METH_VARARGS, NULL},
    {"pull", rt_py_store_pull, METH_VARARGS, NULL},
    {"push", rt_py_store_push, METH_VARARGS, NULL},
    {"cleanup", store_cleanup, METH_VARARGS, NULL},
    {"erase", rt_py_store_erase, METH_VARARGS, NULL},
    {"set_retention", store_set_retention, METH_VARARGS, NULL},
    {"retention", store_retention, METH_NOARGS, NULL},
    {"clone", store_clone, METH_VARARGS, NULL},
    {"create_table", store_create_table, METH_VARARGS, NULL},
    {"import_source", rt_py_store_import, METH_VARARGS, NULL},
    {"rename_table", store_rename_table, METH_VARARGS, NULL},
    {"table", store_table, METH_VARARGS, NULL},
    {"close", rt_py_handle_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
