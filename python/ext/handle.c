/* Handles. The GIL guards every field, so each function changes them before it gives the GIL up. */
#include "handle.h"

#include "call.h"

static void free_object_if_idle(rt_py_handle *handle) {
    void *object = handle->object;
    if (!handle->closed || handle->users > 0 || object == NULL) return;
    void (*close_object)(void *) = handle->close;
    handle->object = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    close_object(object);
    PyEval_RestoreThread(thread);
}

static void unlink_from_parent(rt_py_handle *handle) {
    if (handle->previous != NULL) {
        handle->previous->next = handle->next;
    } else if (handle->parent != NULL && handle->parent->first_child == handle) {
        handle->parent->first_child = handle->next;
    }
    if (handle->next != NULL) handle->next->previous = handle->previous;
    handle->previous = handle->next = NULL;
}

static void close_handle(rt_py_handle *handle) {
    handle->closed = true;
    unlink_from_parent(handle);
    while (handle->first_child != NULL) {
        PyObject *child = Py_NewRef((PyObject *)handle->first_child);
        close_handle((rt_py_handle *)child);
        Py_DECREF(child);
    }
    free_object_if_idle(handle);
}

static void handle_dealloc(PyObject *self) {
    rt_py_handle *handle = (rt_py_handle *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    close_handle(handle);
    Py_XDECREF((PyObject *)handle->parent);
    PyObject_Free(self);
    Py_DECREF(type);
}

PyTypeObject *rt_py_handle_type(const char *name, PyMethodDef *methods) {
    PyType_Slot slots[] = {{Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, methods}, {0, NULL}};
    PyType_Spec spec = {
        .name = name,
        .basicsize = sizeof(rt_py_handle),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    return (PyTypeObject *)PyType_FromSpec(&spec);
}

PyObject *rt_py_handle_new(PyTypeObject *type, void *object, void (*close)(void *object),
                           const char *closed_message, PyObject *parent) {
    rt_py_handle *handle = (rt_py_handle *)PyType_GenericAlloc(type, 0);
    if (handle == NULL) {
        free_object_if_idle(&(rt_py_handle){.object = object, .close = close, .closed = true});
        return NULL;
    }
    handle->object = object;
    handle->close = close;
    handle->closed_message = closed_message;
    if (parent != NULL) {
        handle->parent = (rt_py_handle *)Py_NewRef(parent);
        handle->next = handle->parent->first_child;
        if (handle->next != NULL) handle->next->previous = handle;
        handle->parent->first_child = handle;
        /* Another thread may have closed the parent during the call that made `object`. */
        if (handle->parent->closed) close_handle(handle);
    }
    return (PyObject *)handle;
}

bool rt_py_handle_acquire(rt_py_handle *handle) {
    if (handle->closed) return rt_py_invalid("%s", handle->closed_message);
    handle->users++;
    return true;
}

void rt_py_handle_release(rt_py_handle *handle) {
    handle->users--;
    free_object_if_idle(handle);
}

PyObject *rt_py_handle_close(PyObject *self, PyObject *Py_UNUSED(unused)) {
    close_handle((rt_py_handle *)self);
    return Py_NewRef(Py_None);
}
