/* Stream: batches that the library makes, read one by one so that a failure keeps its status. */
#include "arrow.h"
#include "methods.h"

#include <stdio.h>
#include <stdlib.h>

static void close_stream(void *object) {
    struct ArrowArrayStream *stream = object;
    if (stream->release != NULL) stream->release(stream);
    free(stream);
}

PyObject *rt_py_finish_stream(rt_py_call *call, bool ok, struct ArrowArrayStream *stream) {
    if (!ok) return rt_py_finish(call, NULL);
    struct ArrowArrayStream *copy = malloc(sizeof *copy);
    if (copy == NULL) {
        stream->release(stream);
        return rt_py_finish(call, PyErr_NoMemory());
    }
    *copy = *stream;
    return rt_py_finish(call, rt_py_handle_new(rt_py.stream_type, copy, close_stream,
                                               "the stream is closed", NULL));
}

static bool is_idle(PyObject *self) {
    return ((rt_py_handle *)self)->users == 0 ||
           rt_py_invalid("another thread is reading this stream");
}

/* Reads the schema, and the next batch unless `batch` is NULL. */
static ramet_status read_stream(struct ArrowArrayStream *stream, struct ArrowSchema *schema,
                                struct ArrowArray *batch, ramet_error *err) {
    int code = stream->get_schema(stream, schema);
    if (code == 0 && batch != NULL) {
        code = stream->get_next(stream, batch);
        if (code != 0) schema->release(schema);
    }
    if (code == 0) return RAMET_OK;
    const char *message = stream->get_last_error(stream);
    (void)snprintf(err->message, sizeof err->message, "%s", message ? message : "a read failed");
    return ramet_stream_status(stream);
}

static bool read_into(PyObject *self, struct ArrowSchema *schema, struct ArrowArray *batch) {
    rt_py_call call;
    rt_py_init(&call);
    bool ok = is_idle(self) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, read_stream(call.object, schema, batch, &call.err));
    rt_py_finish(&call, NULL);
    return ok;
}

static PyObject *stream_schema(PyObject *self, PyObject *Py_UNUSED(unused)) {
    struct ArrowSchema schema;
    return read_into(self, &schema, NULL) ? rt_py_schema_capsule(&schema) : NULL;
}

static PyObject *stream_next(PyObject *self, PyObject *Py_UNUSED(unused)) {
    struct ArrowSchema schema;
    struct ArrowArray batch;
    if (!read_into(self, &schema, &batch)) return NULL;
    if (batch.release == NULL) {
        schema.release(&schema);
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("NN", rt_py_schema_capsule(&schema), rt_py_array_capsule(&batch));
}

/* Other libraries read and release a stream with the GIL held. That can wait for threads which need
 * the GIL for a storage plug-in or credentials, so a detached stream first lets go of it. */
static int step_without_gil(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
    struct ArrowArrayStream *inner = stream->private_data;
    bool may_hold = Py_IsInitialized() && PyGILState_GetThisThreadState() != NULL;
    PyGILState_STATE gil = may_hold ? PyGILState_Ensure() : PyGILState_UNLOCKED;
    PyThreadState *thread = may_hold ? PyEval_SaveThread() : NULL;
    int code = 0;
    if (batch != NULL) {
        code = inner->get_next(inner, batch);
    } else {
        close_stream(inner);
        stream->release = NULL;
    }
    if (may_hold) {
        PyEval_RestoreThread(thread);
        PyGILState_Release(gil);
    }
    return code;
}

static void detached_release(struct ArrowArrayStream *stream) { step_without_gil(stream, NULL); }

static int detached_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_schema(inner, out);
}

static const char *detached_error(struct ArrowArrayStream *stream) {
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_last_error(inner);
}

void rt_py_unwrap_stream(struct ArrowArrayStream *stream) {
    if (stream->release != detached_release) return;
    struct ArrowArrayStream *inner = stream->private_data;
    *stream = *inner;
    free(inner);
}

static PyObject *stream_detach(PyObject *self, PyObject *Py_UNUSED(unused)) {
    rt_py_handle *handle = (rt_py_handle *)self;
    if (!is_idle(self) || !rt_py_handle_acquire(handle)) return NULL;
    struct ArrowArrayStream detached = {detached_schema, step_without_gil, detached_error,
                                        detached_release, handle->object};
    handle->object = NULL;
    handle->closed = true;
    PyObject *capsule = rt_py_stream_capsule(&detached);
    rt_py_handle_release(handle);
    return capsule;
}

PyMethodDef rt_py_stream_methods[] = {
    {"__arrow_c_schema__", stream_schema, METH_NOARGS, NULL},
    {"next", stream_next, METH_NOARGS, NULL},
    {"detach", stream_detach, METH_NOARGS, NULL},
    {"close", rt_py_handle_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
