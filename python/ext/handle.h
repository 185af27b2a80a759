/* An object of the library that any thread may close at any time. */
#ifndef RT_PY_HANDLE_H
#define RT_PY_HANDLE_H

#include "module.h"

typedef struct rt_py_handle {
    PyObject ob_base;
    void *object;
    void (*close)(void *object);
    size_t users; /* Calls in flight. The last one to leave a closed handle frees `object`. */
    bool closed;
    const char *closed_message;
    struct rt_py_handle *parent; /* A strong reference. Closing a parent closes its children. */
    struct rt_py_handle *first_child, *previous, *next;
} rt_py_handle;

/* Makes a handle type. `name` and `methods` must be static. */
PyTypeObject *rt_py_handle_type(const char *name, PyMethodDef *methods);
/* Takes `object`, also on failure. `parent` may be NULL. */
PyObject *rt_py_handle_new(PyTypeObject *type, void *object, void (*close)(void *object),
                           const char *closed_message, PyObject *parent);
bool rt_py_handle_acquire(rt_py_handle *handle);
void rt_py_handle_release(rt_py_handle *handle);
PyObject *rt_py_handle_close(PyObject *self, PyObject *unused);

#endif
