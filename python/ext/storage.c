/* A storage plug-in whose functions are the methods of Python objects; see ramet._plugins. */
#include "methods.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

/* A thread that takes the GIL while the interpreter shuts down is ended, and whoever waits for its
 * work would hang. So before that, calls under way finish and later ones are turned away. */
static atomic_int calls;
static atomic_bool stopped;

static void forget_calls(void) { calls = 0; }

typedef struct {
    PyGILState_STATE gil;
    ramet_status status;
    ramet_error *err;
    PyObject *pending[3]; /* A handle may be closed while an exception is on its way. */
} callback;

static bool enter(callback *c, ramet_error *err) {
    *c = (callback){.status = RAMET_OK, .err = err};
    calls++;
    if (!stopped) {
        c->gil = PyGILState_Ensure();
        PyErr_Fetch(&c->pending[0], &c->pending[1], &c->pending[2]);
        return true;
    }
    calls--;
    (void)snprintf(err->message, sizeof err->message, "Python is shutting down");
    return false;
}

/* Turns the exception into a status. One such as KeyboardInterrupt also reaches the caller. */
static void fail(callback *c) {
    c->status = RAMET_IN_DOUBT;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        rt_py_catch(NULL);
        return;
    }
    PyObject *value = rt_py_take_exception();
    PyObject *verdict = PyObject_CallFunctionObjArgs(rt_py.storage_failure, value, NULL);
    int status = 0;
    const char *message = NULL;
    if (verdict != NULL && PyArg_ParseTuple(verdict, "iy", &status, &message)) {
        c->status = (ramet_status)status;
        (void)snprintf(c->err->message, sizeof c->err->message, "%s", message);
    } else {
        rt_py_catch(NULL);
    }
    Py_XDECREF(verdict);
    Py_XDECREF(value);
}

/* Takes `result`. A false `ok` means that an exception is set. */
static ramet_status leave(callback *c, PyObject *result, bool ok) {
    if (!ok) fail(c);
    Py_XDECREF(result);
    PyErr_Restore(c->pending[0], c->pending[1], c->pending[2]);
    PyGILState_Release(c->gil);
    calls--;
    return c->status;
}

static ramet_status leave_with(callback *c, PyObject *result) {
    return leave(c, result, result != NULL);
}

static PyObject *text_list(const char *const *texts, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list != NULL && i < count; i++) {
        PyObject *text = PyUnicode_FromString(texts[i]);
        if (text == NULL || PyList_SetItem(list, (Py_ssize_t)i, text) < 0) Py_CLEAR(list);
    }
    return list;
}

static ramet_status open_place(void *opener, const char *uri, const char *const *options,
                               void **place, uint64_t *server, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    size_t count = 0;
    while (options[count] != NULL) count++;
    PyObject *result = PyObject_CallFunction(opener, "sN", uri, text_list(options, count));
    PyObject *opened = NULL;
    bool ok = result != NULL && PyArg_ParseTuple(result, "OK", &opened, server);
    if (ok) *place = Py_NewRef(opened);
    return leave(&c, result, ok);
}

static void close_place(void *place) {
    callback c;
    ramet_error err;
    if (enter(&c, &err)) leave(&c, place, true);
}

static ramet_status read_object(void *place, const char *key, uint64_t offset, uint64_t len,
                                ramet_write_fn write, void *to, uint64_t *size, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    PyObject *wanted = len == RAMET_TO_END ? Py_NewRef(Py_None) : PyLong_FromUnsignedLongLong(len);
    PyObject *result = PyObject_CallMethod(place, "read", "sKN", key, offset, wanted);
    Py_buffer bytes;
    bool ok = result != NULL && PyArg_ParseTuple(result, "y*K", &bytes, size);
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        if (write(to, bytes.buf, (size_t)bytes.len) != 0) c.status = RAMET_IO;
        PyEval_RestoreThread(thread);
        PyBuffer_Release(&bytes);
    }
    return leave(&c, result, ok);
}

/* Bytes are copied, since the other side may keep what it is given. */
static ramet_status put_object(void *place, const char *key, const void *body, size_t len,
                               bool if_absent, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    return leave_with(&c, PyObject_CallMethod(place, "put", "sy#O", key, body, (Py_ssize_t)len,
                                              if_absent ? Py_True : Py_False));
}

static ramet_status list_objects(void *place, const char *folder, const char *after,
                                 ramet_storage_visit_fn visit, void *context, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    PyObject *entries = PyObject_CallMethod(place, "list", "ss", folder, after);
    PyObject *entry = NULL;
    for (bool more = entries != NULL; more && (entry = PyIter_Next(entries)) != NULL;) {
        const char *key = NULL;
        unsigned long long size = 0;
        more = PyArg_ParseTuple(entry, "sK", &key, &size);
        if (more) {
            PyThreadState *thread = PyEval_SaveThread();
            more = visit(context, key, size);
            PyEval_RestoreThread(thread);
        }
        Py_DECREF(entry);
    }
    return leave(&c, entries, PyErr_Occurred() == NULL);
}

static ramet_status remove_objects(void *place, const char *const *keys, size_t count,
                                   ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    return leave_with(&c, PyObject_CallMethod(place, "remove", "N", text_list(keys, count)));
}

static ramet_status upload_begin(void *place, const char *key, void **upload, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    *upload = PyObject_CallMethod(place, "upload", "s", key);
    return leave(&c, NULL, *upload != NULL);
}

static ramet_status upload_write(void *upload, const void *src, size_t len, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    return leave_with(&c, PyObject_CallMethod(upload, "write", "y#", src, (Py_ssize_t)len));
}

static ramet_status upload_end(void *upload, bool keep, ramet_error *err) {
    callback c;
    if (!enter(&c, err)) return RAMET_IO;
    PyObject *result = keep ? PyObject_CallMethod(upload, "close", NULL) : Py_NewRef(Py_None);
    if (result == NULL) fail(&c);
    Py_XDECREF(result);
    return leave(&c, upload, true);
}

PyObject *rt_py_register_storage(PyObject *Py_UNUSED(module), PyObject *args) {
    static bool registered;
    rt_py_call call;
    rt_py_init(&call);
    const char *scheme = NULL;
    PyObject *opener = NULL;
    if (!PyArg_ParseTuple(args, "sO", &scheme, &opener)) return NULL;
    if (!registered) registered = pthread_atfork(NULL, NULL, forget_calls) == 0;
    ramet_storage_plugin plugin = {sizeof plugin, Py_NewRef(opener), open_place,   close_place,
                                   read_object,   put_object,        list_objects, remove_objects,
                                   upload_begin,  upload_write,      upload_end};
    bool ok = rt_py_enter(&call, NULL) &&
              rt_py_leave(&call, ramet_storage_register(scheme, &plugin, &call.err));
    return rt_py_finish_none(&call, ok);
}

PyObject *rt_py_stop_storage(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    stopped = true;
    while (calls > 0) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() < 0) return NULL;
    }
    return Py_NewRef(Py_None);
}

PyObject *rt_py_remove_memory(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    const char *uri = NULL;
    bool ok = PyArg_ParseTuple(args, "y", &uri) && rt_py_enter(&call, NULL) &&
              rt_py_leave(&call, ramet_memory_remove(uri, &call.err));
    return rt_py_finish_none(&call, ok);
}
