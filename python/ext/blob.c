/* Payload reads, which go straight into the bytes object or buffer that the caller gets. */
#include "arguments.h"
#include "from_python.h"
#include "methods.h"

static void close_blob(void *object) { ramet_blob_close(object); }

static PyObject *new_bytes(uint64_t size) {
    if (size > PY_SSIZE_T_MAX) return PyErr_NoMemory();
    return PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
}

/* A blob's path, and an index for each list on it. */
typedef struct {
    const char *path;
    int64_t *indexes;
    size_t count;
} blob_place;

/* `index` is None, an integer, or a tuple or list of them. */
static bool to_place(rt_py_call *call, PyObject *column, PyObject *index, blob_place *out) {
    bool listed = PyTuple_Check(index) || PyList_Check(index);
    *out = (blob_place){.count = listed ? (size_t)PySequence_Size(index) : index != Py_None};
    if (out->count > 0) out->indexes = rt_py_alloc(call, out->count, sizeof *out->indexes);
    if (out->count > 0 && out->indexes == NULL) return false;
    for (size_t i = 0; i < out->count; i++) {
        PyObject *item =
            listed ? rt_py_keep(call, PySequence_GetItem(index, (Py_ssize_t)i)) : index;
        if (item == NULL) return false;
        if (!PyIndex_Check(item)) {
            PyErr_Format(PyExc_TypeError, "index must be an integer or a tuple of them, not %R",
                         index);
            return false;
        }
        out->indexes[i] = PyLong_AsLongLong(item);
        if (PyErr_Occurred()) return false;
    }
    return rt_py_to_text(call, column, &out->path);
}

static bool open_blobs(rt_py_call *call, PyObject *table, const ramet_value *keys, size_t count,
                       PyObject *column, PyObject *index, ramet_blob **out) {
    blob_place at;
    return to_place(call, column, index, &at) && rt_py_enter(call, table) &&
           rt_py_leave(call, ramet_table_open_blobs_at(call->object, keys, count, at.path,
                                                       at.indexes, at.count, out, &call->err));
}

/* Gives a list of bytes and None, and closes the blobs. */
static PyObject *read_and_close(rt_py_call *call, ramet_blob **blobs, size_t count) {
    void **targets = (void **)rt_py_alloc(call, count, sizeof *targets);
    PyObject *list = targets != NULL ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; list != NULL && i < count; i++) {
        PyObject *item = blobs[i] ? new_bytes(ramet_blob_size(blobs[i])) : Py_NewRef(Py_None);
        targets[i] = blobs[i] && item ? PyBytes_AsString(item) : NULL;
        if (item == NULL || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    rt_py_enter(call, NULL);
    ramet_status status = list ? ramet_blob_read_many(blobs, targets, count, &call->err) : RAMET_OK;
    for (size_t i = 0; i < count; i++) ramet_blob_close(blobs[i]);
    if (!rt_py_leave(call, status)) Py_CLEAR(list);
    return list;
}

PyObject *rt_py_table_get_blob(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_value key;
    ramet_blob *blob = NULL;
    bool ok = rt_py_expect_arguments(count, 3) && rt_py_to_value(&call, args[0], &key) &&
              open_blobs(&call, self, &key, 1, args[1], args[2], &blob);
    PyObject *list = ok ? rt_py_keep(&call, read_and_close(&call, &blob, 1)) : NULL;
    return rt_py_finish(&call, list != NULL ? PySequence_GetItem(list, 0) : NULL);
}

PyObject *rt_py_table_get_blobs(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *key_list = NULL;
    PyObject *column = NULL;
    PyObject *index = NULL;
    const ramet_value *keys = NULL;
    size_t count = 0;
    bool ok = PyArg_ParseTuple(args, "OOO", &key_list, &column, &index) &&
              rt_py_to_values(&call, key_list, "keys", &keys, &count);
    ramet_blob **blobs = ok ? (ramet_blob **)rt_py_alloc(&call, count, sizeof(ramet_blob *)) : NULL;
    ok = blobs != NULL && open_blobs(&call, self, keys, count, column, index, blobs);
    return rt_py_finish(&call, ok ? read_and_close(&call, blobs, count) : NULL);
}

/* Gives (Blob, size), or None for a null. */
PyObject *rt_py_table_open_blob(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    PyObject *key_object = NULL;
    PyObject *column = NULL;
    PyObject *index = NULL;
    ramet_value key;
    ramet_blob *blob = NULL;
    bool ok = PyArg_ParseTuple(args, "OOO", &key_object, &column, &index) &&
              rt_py_to_value(&call, key_object, &key) &&
              open_blobs(&call, self, &key, 1, column, index, &blob);
    if (!ok || blob == NULL) return rt_py_finish_none(&call, ok);
    unsigned long long size = ramet_blob_size(blob);
    PyObject *handle =
        rt_py_handle_new(rt_py.blob_type, blob, close_blob, "the payload is closed", NULL);
    return rt_py_finish(&call, Py_BuildValue("NK", handle, size));
}

PyObject *rt_py_table_count_blobs(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_value key;
    blob_place at;
    int64_t length = -1;
    bool ok = rt_py_expect_arguments(count, 3) && rt_py_to_value(&call, args[0], &key) &&
              to_place(&call, args[1], args[2], &at) && rt_py_enter(&call, self) &&
              rt_py_leave(&call, ramet_table_count_blobs(call.object, &key, at.path, at.indexes,
                                                         at.count, &length, &call.err));
    if (!ok || length < 0) return rt_py_finish_none(&call, ok);
    return rt_py_finish(&call, PyLong_FromLongLong(length));
}

static bool read_range(rt_py_call *call, PyObject *self, uint64_t offset, void *dst, size_t len) {
    return rt_py_enter(call, self) &&
           rt_py_leave(call, ramet_blob_read(call->object, offset, dst, len, &call->err));
}

static PyObject *blob_read(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    uint64_t offset = 0;
    uint64_t len = 0;
    bool ok = PyArg_ParseTuple(args, "O&O&", rt_py_uint64, &offset, rt_py_uint64, &len);
    PyObject *bytes = ok ? new_bytes(len) : NULL;
    if (bytes && !read_range(&call, self, offset, PyBytes_AsString(bytes), len)) Py_CLEAR(bytes);
    return rt_py_finish(&call, bytes);
}

static PyObject *blob_read_into(PyObject *self, PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    uint64_t offset = 0;
    PyObject *target = NULL;
    bool ok = PyArg_ParseTuple(args, "O&O", rt_py_uint64, &offset, &target);
    Py_buffer *buffer = ok ? rt_py_keep_buffer(&call, target, PyBUF_WRITABLE) : NULL;
    ok = buffer != NULL && read_range(&call, self, offset, buffer->buf, (size_t)buffer->len);
    return rt_py_finish_none(&call, ok);
}

PyMethodDef rt_py_blob_methods[] = {
    {"read", blob_read, METH_VARARGS, NULL},
    {"read_into", blob_read_into, METH_VARARGS, NULL},
    {"close", rt_py_handle_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
