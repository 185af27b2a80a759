/* Arrow structs in and out of capsules, and a stream over a Python iterator. */
#include "arrow.h"

#include "arguments.h"
#include "methods.h"

#include <errno.h>
#include <string.h>

static const char SCHEMA[] = "arrow_schema";
static const char ARRAY[] = "arrow_array";
static const char STREAM[] = "arrow_array_stream";

static void release_struct(const char *name, void *pointer) {
    if (name == SCHEMA) {
        struct ArrowSchema *schema = pointer;
        if (schema->release != NULL) schema->release(schema);
    } else if (name == ARRAY) {
        struct ArrowArray *array = pointer;
        if (array->release != NULL) array->release(array);
    } else {
        /* Releasing a stream can wait for other threads. */
        struct ArrowArrayStream *stream = pointer;
        PyThreadState *thread = PyEval_SaveThread();
        if (stream->release != NULL) stream->release(stream);
        PyEval_RestoreThread(thread);
    }
}

static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    void *pointer = PyCapsule_GetPointer(capsule, name);
    release_struct(name, pointer);
    PyMem_Free(pointer);
}

static PyObject *move_to_capsule(const char *name, void *source, size_t bytes) {
    void *copy = PyMem_Malloc(bytes);
    PyObject *capsule = copy == NULL
                            ? PyErr_NoMemory()
                            : PyCapsule_New(memcpy(copy, source, bytes), name, destroy_capsule);
    if (capsule == NULL) {
        release_struct(name, source);
        PyMem_Free(copy);
    }
    memset(source, 0, bytes);
    return capsule;
}

PyObject *rt_py_schema_capsule(struct ArrowSchema *schema) {
    return move_to_capsule(SCHEMA, schema, sizeof *schema);
}

PyObject *rt_py_array_capsule(struct ArrowArray *array) {
    return move_to_capsule(ARRAY, array, sizeof *array);
}

PyObject *rt_py_stream_capsule(struct ArrowArrayStream *stream) {
    return move_to_capsule(STREAM, stream, sizeof *stream);
}

/* Arrow's metadata is a count of pairs, then strings that each start with their length. */
static int32_t next_length(const char **at) {
    int32_t length = 0;
    memcpy(&length, *at, sizeof length);
    *at += sizeof length;
    return length;
}

static bool next_text_is(const char **at, const char *text) {
    size_t len = (size_t)next_length(at);
    *at += len;
    return len == strlen(text) && memcmp(*at - len, text, len) == 0;
}

static PyObject *next_text(const char **at) {
    int32_t len = next_length(at);
    *at += len;
    return PyUnicode_DecodeUTF8(*at - len, len, "surrogateescape");
}

bool rt_py_is_extension(const struct ArrowSchema *type, const char *name) {
    const char *at = type != NULL ? type->metadata : NULL;
    for (int32_t pairs = at != NULL ? next_length(&at) : 0; pairs > 0; pairs--) {
        bool is_name = next_text_is(&at, "ARROW:extension:name");
        if (next_text_is(&at, name) && is_name) return true;
    }
    return false;
}

PyObject *rt_py_metadata_pairs(PyObject *Py_UNUSED(module), PyObject *capsule) {
    struct ArrowSchema *schema = NULL;
    if (!rt_py_schema(capsule, (void *)&schema)) return NULL;
    const char *at = schema->metadata;
    int32_t pairs = at != NULL ? next_length(&at) : 0;
    PyObject *list = PyList_New(pairs);
    for (int32_t i = 0; list != NULL && i < pairs; i++) {
        PyObject *key = next_text(&at);
        PyObject *pair = key != NULL ? Py_BuildValue("NN", key, next_text(&at)) : NULL;
        if (pair == NULL || PyList_SetItem(list, i, pair) < 0) Py_CLEAR(list);
    }
    return list;
}

static void move_schema(struct ArrowSchema *source, struct ArrowSchema *out) {
    *out = *source;
    source->release = NULL;
}

bool rt_py_take_array(PyObject *pair, struct ArrowSchema *schema, struct ArrowArray *array) {
    struct ArrowSchema *type = NULL;
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(pair, "O&O", rt_py_schema, &type, &capsule)) return false;
    struct ArrowArray *source = PyCapsule_GetPointer(capsule, ARRAY);
    if (source == NULL) return false;
    if (source->release == NULL) return rt_py_invalid("the Arrow array was already consumed");
    if (schema != NULL) move_schema(type, schema);
    *array = *source;
    source->release = NULL;
    return true;
}

/* Going through Python for each batch keeps an exception whole, where another library's stream
 * would reduce it to text. The stream does not outlive the call, which keeps these alive. */
typedef struct {
    rt_py_call *call;
    PyObject *schema;
    PyObject *batches;
} iterator_stream;

/* Ends a callback that holds `result`, and gives up the GIL. */
static int end_callback(const iterator_stream *self, PyObject *result, PyGILState_STATE gil) {
    bool failed = PyErr_Occurred() != NULL;
    if (failed) rt_py_catch(self->call);
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return failed ? EIO : 0;
}

static int iterator_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    const iterator_stream *self = stream->private_data;
    PyGILState_STATE gil = PyGILState_Ensure();
    struct ArrowSchema *schema = NULL;
    PyObject *capsule = PyObject_CallMethod(self->schema, "__arrow_c_schema__", NULL);
    if (capsule != NULL && rt_py_schema(capsule, (void *)&schema)) move_schema(schema, out);
    return end_callback(self, capsule, gil);
}

static int iterator_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    const iterator_stream *self = stream->private_data;
    PyGILState_STATE gil = PyGILState_Ensure();
    out->release = NULL;
    PyObject *pair = PyIter_Next(self->batches);
    if (pair != NULL) rt_py_take_array(pair, NULL, out);
    return end_callback(self, pair, gil);
}

static const char *iterator_error(struct ArrowArrayStream *Py_UNUSED(stream)) {
    return "the iterator raised an exception";
}

static void iterator_release(struct ArrowArrayStream *stream) { stream->release = NULL; }

static bool take_iterator(rt_py_call *call, PyObject *source, struct ArrowArrayStream *out) {
    iterator_stream *self = rt_py_alloc(call, 1, sizeof *self);
    PyObject *batches = NULL;
    if (self == NULL || !PyArg_ParseTuple(source, "OO", &self->schema, &batches)) return false;
    self->call = call;
    self->batches = rt_py_keep(call, PyObject_GetIter(batches));
    *out = (struct ArrowArrayStream){iterator_schema, iterator_next, iterator_error,
                                     iterator_release, self};
    return self->batches != NULL;
}

static int next_of_chain(void *context, struct ArrowArrayStream *out) {
    const iterator_stream *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *source = PyIter_Next(self->batches);
    if (source != NULL && rt_py_keep(self->call, source) != NULL) {
        take_iterator(self->call, source, out);
    }
    return end_callback(self, NULL, gil);
}

/* From an iterator of what take_iterator() takes. */
static bool take_chain(rt_py_call *call, PyObject *sources, struct ArrowArrayStream *out) {
    iterator_stream *self = rt_py_alloc(call, 1, sizeof *self);
    if (self == NULL) return false;
    *self = (iterator_stream){.call = call, .batches = sources};
    return rt_py_enter(call, NULL) &&
           rt_py_leave(call, ramet_stream_chain(next_of_chain, self, out, &call->err));
}

bool rt_py_take_stream(rt_py_call *call, PyObject *source, struct ArrowArrayStream *out) {
    if (PyIter_Check(source)) return take_chain(call, source, out);
    if (PyTuple_Check(source)) return take_iterator(call, source, out);
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(source, STREAM);
    if (stream == NULL) return false;
    if (stream->release == NULL) return rt_py_invalid("the Arrow stream was already consumed");
    *out = *stream;
    stream->release = NULL;
    rt_py_unwrap_stream(out);
    return true;
}

bool rt_py_enter_with(rt_py_call *call, PyObject *handle, struct ArrowArrayStream *stream) {
    if (rt_py_enter(call, handle)) return true;
    /* The release may run Python code, which must not find an exception set. */
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    release_struct(STREAM, stream);
    PyErr_Restore(type, value, traceback);
    return false;
}
