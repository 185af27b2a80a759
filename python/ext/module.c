/* The module: its types, its hooks into the package, and the calls that need no store. */
#include "module.h"

#include "arguments.h"
#include "arrow.h"
#include "methods.h"

#include <errno.h>
#include <unistd.h>

rt_py_globals rt_py;

static PyObject *process_report(ramet_status (*run)(char **report, ramet_error *err)) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = rt_py_enter(&call, NULL) && rt_py_leave(&call, run(&call.report, &call.err));
    return rt_py_finish_report(&call, ok);
}

static PyObject *io_stats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return process_report(ramet_io_stats);
}

static PyObject *cache_stats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return process_report(ramet_cache_stats);
}

static PyObject *set_cache_size(PyObject *Py_UNUSED(module), PyObject *size) {
    uint64_t bytes = 0;
    if (!rt_py_uint64(size, &bytes)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ramet_set_cache_size(bytes);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *read_file(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *path = NULL;
    struct ArrowArrayStream out;
    bool ok = PyArg_ParseTuple(args, "y", &path) && rt_py_enter(&call, NULL) &&
              rt_py_leave(&call, ramet_file_read(path, &out, &call.err));
    return rt_py_finish_stream(&call, ok, &out);
}

static int write_descriptor(void *context, const void *src, size_t len) {
    for (size_t done = 0; done < len;) {
        ssize_t written = write(*(const int *)context, (const char *)src + done, len - done);
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) done += (size_t)written;
    }
    return 0;
}

static PyObject *write_file(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *source = NULL;
    int format = 0;
    int fd = -1;
    struct ArrowArrayStream rows;
    bool ok = PyArg_ParseTuple(args, "Oii", &source, &format, &fd) &&
              rt_py_take_stream(&call, source, &rows) && rt_py_enter_with(&call, NULL, &rows) &&
              rt_py_leave(&call, ramet_file_write(&rows, format, write_descriptor, &fd, &call.err));
    return rt_py_finish_none(&call, ok);
}

static bool load_hooks(void) {
    const struct {
        const char *name;
        PyObject **slot;
    } hooks[] = {
        {"make_error", &rt_py.make_error},
        {"report_progress", &rt_py.report_progress},
        {"lower", &rt_py.lower},
        {"is_packed", &rt_py.is_packed},
        {"make_temporal", &rt_py.make_temporal},
        {"find_zone", &rt_py.find_zone},
        {"make_decimal", &rt_py.make_decimal},
        {"make_uuid", &rt_py.make_uuid},
        {"storage_failure", &rt_py.storage_failure},
        {"datetime", &rt_py.datetime},
        {"date", &rt_py.date},
        {"timedelta", &rt_py.timedelta},
        {"EPOCH", &rt_py.epoch},
        {"EPOCH_UTC", &rt_py.epoch_utc},
        {"EPOCH_DATE", &rt_py.epoch_date},
    };
    PyObject *module = PyImport_ImportModule("ramet._hooks");
    bool ok = module != NULL;
    for (size_t i = 0; ok && i < sizeof hooks / sizeof hooks[0]; i++) {
        *hooks[i].slot = PyObject_GetAttrString(module, hooks[i].name);
        ok = *hooks[i].slot != NULL;
    }
    Py_XDECREF(module);
    return ok;
}

static bool intern(const char *name, PyObject **out) {
    *out = PyUnicode_InternFromString(name);
    return *out != NULL;
}

static bool intern_names(void) {
    return intern("days", &rt_py.days) && intern("seconds", &rt_py.seconds) &&
           intern("microseconds", &rt_py.microseconds) && intern("tzinfo", &rt_py.tzinfo) &&
           intern("astimezone", &rt_py.astimezone);
}

static bool add_type(PyObject *module, const char *name, PyMethodDef *methods, PyTypeObject **out) {
    *out = rt_py_handle_type(name, methods);
    return *out != NULL && PyModule_AddType(module, *out) == 0;
}

PyMODINIT_FUNC PyInit__native(void); // NOLINT(bugprone-reserved-identifier): Python sets the name.

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {
        {"open", rt_py_store_open, METH_VARARGS, NULL},
        {"register_storage", rt_py_register_storage, METH_VARARGS, NULL},
        {"stop_storage", rt_py_stop_storage, METH_NOARGS, NULL},
        {"remove_memory", rt_py_remove_memory, METH_VARARGS, NULL},
        {"open_source", rt_py_source_open, METH_VARARGS, NULL},
        {"io_stats", io_stats, METH_NOARGS, NULL},
        {"cache_stats", cache_stats, METH_NOARGS, NULL},
        {"set_cache_size", set_cache_size, METH_O, NULL},
        {"metadata_pairs", rt_py_metadata_pairs, METH_O, NULL},
        {"build_batch", rt_py_build_batch, METH_VARARGS, NULL},
        {"read_file", read_file, METH_VARARGS, NULL},
        {"write_file", write_file, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ramet._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    bool ok = module != NULL && load_hooks() && intern_names() &&
              add_type(module, "ramet._native.Store", rt_py_store_methods, &rt_py.store_type) &&
              add_type(module, "ramet._native.Table", rt_py_table_methods, &rt_py.table_type) &&
              add_type(module, "ramet._native.Stream", rt_py_stream_methods, &rt_py.stream_type) &&
              add_type(module, "ramet._native.Blob", rt_py_blob_methods, &rt_py.blob_type) &&
              add_type(module, "ramet._native.Source", rt_py_source_methods, &rt_py.source_type) &&
              add_type(module, "ramet._native.Publication", rt_py_publication_methods,
                       &rt_py.publication_type) &&
              PyModule_AddStringConstant(module, "VERSION", RAMET_VERSION) == 0;
    if (!ok) Py_CLEAR(module);
    return module;
}
