/* One call into the library. The pattern is init, convert the arguments, enter, call, leave, and
 * always finish. */
#ifndef RT_PY_CALL_H
#define RT_PY_CALL_H

#include "handle.h"

typedef struct rt_py_call {
    void *object; /* The library's side of the handle that was entered. */
    char *report; /* Freed by finish; given to the exception on failure. */
    ramet_commit commit;
    ramet_error err;

    rt_py_handle *handle;
    PyThreadState *thread;
    struct rt_py_call *outer;
    PyObject *exception; /* The first one that a callback raised. */
    int64_t next_progress_ns;

    /* Keeps what converted values borrow, since another thread may change their containers. */
    struct rt_py_held *held;
    struct rt_py_chunk *chunks;
    char *free_space;
    size_t free_bytes;
    _Alignas(max_align_t) char first_chunk[2048];
} rt_py_call;

void rt_py_init(rt_py_call *call);
/* Gives up the GIL. `handle` may be NULL. */
bool rt_py_enter(rt_py_call *call, PyObject *handle);
/* Takes the GIL back, and raises unless `status` is RAMET_OK. */
bool rt_py_leave(rt_py_call *call, ramet_status status);
/* Frees what the call holds, and passes `result` on. */
PyObject *rt_py_finish(rt_py_call *call, PyObject *result);
/* Finish with None, the report's text, or (version, rows, id). */
PyObject *rt_py_finish_none(rt_py_call *call, bool ok);
PyObject *rt_py_finish_report(rt_py_call *call, bool ok);
PyObject *rt_py_finish_commit(rt_py_call *call, bool ok);

/* Memory, references and buffers that last until finish. */
void *rt_py_alloc(rt_py_call *call, size_t count, size_t item_bytes);
/* Takes a new reference, which may be NULL after a failure, and returns it borrowed. */
PyObject *rt_py_keep(rt_py_call *call, PyObject *object);
Py_buffer *rt_py_keep_buffer(rt_py_call *call, PyObject *object, int flags);

/* Clears the current exception, and gives it. */
PyObject *rt_py_take_exception(void);
/* Moves the current exception, raised in a callback, to `call`; NULL is this thread's call. */
void rt_py_catch(rt_py_call *call);
/* Raises ramet.InvalidError, with PyUnicode_FromFormat's formats. Returns false. */
bool rt_py_invalid(const char *format, ...);

#endif
