/* One call into the library: its scratch memory, the GIL, progress and errors. */
#include "call.h"

#include <stdarg.h>
#include <string.h>
#include <time.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    /* Taking the GIL can cost a whole switch interval, so progress is reported sparingly. */
    PROGRESS_INTERVAL_NS = 50 * 1000 * 1000
};

struct rt_py_chunk {
    struct rt_py_chunk *next;
    _Alignas(max_align_t) char bytes[];
};

/* Either a reference or a buffer. */
struct rt_py_held {
    struct rt_py_held *next;
    PyObject *object;
    Py_buffer *buffer;
};

/* Calls nest when a callback uses Ramet. */
static _Thread_local rt_py_call *current_call;

void rt_py_init(rt_py_call *call) {
    call->report = NULL;
    call->commit.id[0] = '\0';
    call->err.message[0] = '\0';
    call->exception = NULL;
    call->next_progress_ns = 0;
    call->held = NULL;
    call->chunks = NULL;
    call->free_space = call->first_chunk;
    call->free_bytes = sizeof call->first_chunk;
}

void *rt_py_alloc(rt_py_call *call, size_t count, size_t item_bytes) {
    const size_t alignment = _Alignof(max_align_t);
    if (count > (size_t)PY_SSIZE_T_MAX / item_bytes) return PyErr_NoMemory();
    size_t bytes = (count * item_bytes + alignment - 1) & ~(alignment - 1);
    if (bytes > call->free_bytes) {
        size_t capacity = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        struct rt_py_chunk *chunk = PyMem_Malloc(sizeof *chunk + capacity);
        if (chunk == NULL) return PyErr_NoMemory();
        chunk->next = call->chunks;
        call->chunks = chunk;
        call->free_space = chunk->bytes;
        call->free_bytes = capacity;
    }
    void *memory = call->free_space;
    call->free_space += bytes;
    call->free_bytes -= bytes;
    return memory;
}

PyObject *rt_py_keep(rt_py_call *call, PyObject *object) {
    if (object == NULL) return NULL;
    struct rt_py_held *held = rt_py_alloc(call, 1, sizeof *held);
    if (held == NULL) {
        Py_DECREF(object);
        return NULL;
    }
    *held = (struct rt_py_held){.next = call->held, .object = object};
    call->held = held;
    return object;
}

Py_buffer *rt_py_keep_buffer(rt_py_call *call, PyObject *object, int flags) {
    struct rt_py_held *held = rt_py_alloc(call, 1, sizeof *held);
    Py_buffer *buffer = held != NULL ? rt_py_alloc(call, 1, sizeof *buffer) : NULL;
    if (buffer == NULL || PyObject_GetBuffer(object, buffer, flags) < 0) return NULL;
    *held = (struct rt_py_held){.next = call->held, .buffer = buffer};
    call->held = held;
    return buffer;
}

PyObject *rt_py_finish(rt_py_call *call, PyObject *result) {
    for (struct rt_py_held *held = call->held; held != NULL; held = held->next) {
        if (held->buffer != NULL) PyBuffer_Release(held->buffer);
        Py_XDECREF(held->object);
    }
    while (call->chunks != NULL) {
        struct rt_py_chunk *chunk = call->chunks;
        call->chunks = chunk->next;
        PyMem_Free(chunk);
    }
    if (call->report != NULL) ramet_free(call->report);
    return result;
}

PyObject *rt_py_finish_none(rt_py_call *call, bool ok) {
    return rt_py_finish(call, ok ? Py_NewRef(Py_None) : NULL);
}

/* A message may be cut inside a character, or quote a path that is not UTF-8. */
static PyObject *lenient_text(const char *text) {
    if (text == NULL) return Py_NewRef(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *rt_py_finish_report(rt_py_call *call, bool ok) {
    return rt_py_finish(call, ok ? lenient_text(call->report) : NULL);
}

PyObject *rt_py_finish_commit(rt_py_call *call, bool ok) {
    if (!ok) return rt_py_finish(call, NULL);
    unsigned long long version = call->commit.version;
    unsigned long long rows = call->commit.rows;
    return rt_py_finish(call, Py_BuildValue("KKs", version, rows, call->commit.id));
}

/* Takes `exception`. */
static void raise_object(PyObject *exception) {
    if (exception == NULL) return;
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception,
                  PyException_GetTraceback(exception));
}

bool rt_py_invalid(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    raise_object(PyObject_CallFunction(rt_py.make_error, "iN", RAMET_INVALID, message));
    return false;
}

PyObject *rt_py_take_exception(void) {
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

void rt_py_catch(rt_py_call *call) {
    if (call == NULL) call = current_call;
    if (call == NULL) {
        PyErr_WriteUnraisable(NULL);
        return;
    }
    PyObject *exception = rt_py_take_exception();
    if (call->exception == NULL) call->exception = Py_XNewRef(exception);
    Py_XDECREF(exception);
}

static int on_progress(void *context, const char *stage, uint64_t done, uint64_t total) {
    rt_py_call *call = context;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    bool last = total != 0 && done == total;
    if (now_ns < call->next_progress_ns && !last) return 0;

    PyGILState_STATE gil = PyGILState_Ensure();
    if (call->exception == NULL) {
        PyObject *result = NULL;
        if (PyErr_CheckSignals() == 0) {
            result = PyObject_CallFunction(rt_py.report_progress, "sKK", stage,
                                           (unsigned long long)done, (unsigned long long)total);
        }
        if (result == NULL) rt_py_catch(call);
        Py_XDECREF(result);
    }
    bool stop = call->exception != NULL;
    call->next_progress_ns = stop ? 0 : now_ns + PROGRESS_INTERVAL_NS;
    PyGILState_Release(gil);
    return stop;
}

static void set_current(rt_py_call *call) {
    current_call = call;
    ramet_set_progress(call != NULL ? on_progress : NULL, call);
}

bool rt_py_enter(rt_py_call *call, PyObject *handle) {
    call->handle = (rt_py_handle *)handle;
    if (handle != NULL) {
        if (!rt_py_handle_acquire(call->handle)) return false;
        call->object = call->handle->object;
    }
    call->outer = current_call;
    set_current(call);
    call->thread = PyEval_SaveThread();
    return true;
}

/* The call took effect although a callback raised, so it must not look as if it had failed. */
static void report_late_exception(PyObject *exception) {
    if (PyErr_GivenExceptionMatches(exception, PyExc_KeyboardInterrupt)) {
        Py_DECREF(exception);
        PyErr_SetInterrupt();
    } else {
        raise_object(exception);
        PyErr_WriteUnraisable(NULL);
    }
}

bool rt_py_leave(rt_py_call *call, ramet_status status) {
    PyEval_RestoreThread(call->thread);
    set_current(call->outer);
    if (call->handle != NULL) rt_py_handle_release(call->handle);
    PyObject *exception = call->exception;
    call->exception = NULL;
    if (status == RAMET_OK) {
        if (exception != NULL) report_late_exception(exception);
        return true;
    }
    raise_object(PyObject_CallFunction(
        rt_py.make_error, "iNsNN", status, lenient_text(call->err.message), call->commit.id,
        lenient_text(call->report), exception != NULL ? exception : Py_NewRef(Py_None)));
    return false;
}
