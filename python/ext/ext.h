/* The extension ramet._native: ramet.h for Python, on the stable ABI.
 *
 * Its methods take positional arguments only; the package adds names, defaults and documentation.
 * A function that returns false or NULL has set a Python exception. Every call into the library
 * that can block runs without the GIL, because the library's threads may be waiting for it. */
#ifndef RT_PY_EXT_H
#define RT_PY_EXT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ramet.h"

#define RT_PY_FASTCALL(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c: objects that live as long as the process ---- */

typedef struct {
    PyTypeObject *store_type, *table_type, *stream_type, *blob_type;
    /* From ramet._hooks, which documents them. */
    PyObject *make_error, *report_progress, *lower, *is_packed, *make_temporal, *find_zone;
    PyObject *make_decimal, *make_uuid;
    PyObject *datetime, *date, *timedelta, *epoch, *epoch_utc, *epoch_date;
    /* Attribute names, interned so that Python's lookup cache finds them. */
    PyObject *days, *seconds, *microseconds, *tzinfo, *astimezone;
} rt_py_globals;

extern rt_py_globals rt_py;

/* ---- handle.c: an object of the library that any thread may close at any time ---- */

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

/* ---- call.c: one call into the library ----
 * The pattern is init, convert the arguments, enter, call, leave, and always finish. */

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

/* Moves the current exception, raised in a callback, to `call`; NULL is this thread's call. */
void rt_py_catch(rt_py_call *call);
/* Raises ramet.InvalidError, with PyUnicode_FromFormat's formats. Returns false. */
bool rt_py_invalid(const char *format, ...);

/* ---- from_python.c ---- */

bool rt_py_to_value(rt_py_call *call, PyObject *object, ramet_value *out);
/* A string without a zero byte. */
bool rt_py_to_text(rt_py_call *call, PyObject *object, const char **out);

/* ---- arguments.c ---- */

bool rt_py_expect_arguments(Py_ssize_t given, Py_ssize_t expected);
/* Any sequence or array. `what` names it in errors. */
bool rt_py_to_values(rt_py_call *call, PyObject *object, const char *what, const ramet_value **out,
                     size_t *count);
bool rt_py_to_positions(rt_py_call *call, PyObject *object, const int64_t **out, size_t *count);
/* A name or a sequence of names, as a list that ends with NULL. None leaves the outputs alone. */
bool rt_py_to_names(rt_py_call *call, PyObject *object, const char *const **out, size_t *count);
/* (columns, where, params[, limit, offset, part, parts]) */
bool rt_py_to_read_options(rt_py_call *call, PyObject *tuple, ramet_read_options *out);
/* Converters for "O&", which borrow from the argument. */
int rt_py_uint64(PyObject *object, void *out);
int rt_py_write_options(PyObject *tuple, void *out); /* (message, author, expected_version) */
int rt_py_blob_column(PyObject *tuple, void *out);   /* (column, inline, packed, dedup) */
int rt_py_schema(PyObject *capsule, void *out);      /* To a struct ArrowSchema pointer. */

/* ---- to_python.c ---- */

/* Whether the row may hold a UUID, which only its schema can tell from plain bytes. */
bool rt_py_needs_schema(const ramet_value *value);
/* `type` may be NULL. */
PyObject *rt_py_from_value(const ramet_value *value, const struct ArrowSchema *type);

/* ---- arrow.c: the Arrow PyCapsule interface ---- */

/* Whether `type`, which may be NULL, is the extension type of that name. */
bool rt_py_is_extension(const struct ArrowSchema *type, const char *name);
/* These move their struct. */
PyObject *rt_py_schema_capsule(struct ArrowSchema *schema);
PyObject *rt_py_array_capsule(struct ArrowArray *array);
PyObject *rt_py_stream_capsule(struct ArrowArrayStream *stream);
/* The (key, value) pairs of a schema's metadata, in order. */
PyObject *rt_py_metadata_pairs(PyObject *module, PyObject *capsule);
/* From a pair of capsules. `schema` may be NULL. */
bool rt_py_take_array(PyObject *pair, struct ArrowSchema *schema, struct ArrowArray *array);
/* From a stream's capsule, or (schema, iterator of pairs of capsules). It must be the last step
 * before rt_py_enter_with(). */
bool rt_py_take_stream(rt_py_call *call, PyObject *source, struct ArrowArrayStream *out);
/* Enters, or else releases `stream`. */
bool rt_py_enter_with(rt_py_call *call, PyObject *handle, struct ArrowArrayStream *stream);

/* ---- The handle types ---- */

extern PyMethodDef rt_py_store_methods[], rt_py_table_methods[], rt_py_stream_methods[],
    rt_py_blob_methods[];

PyObject *rt_py_store_open(PyObject *module, PyObject *args);
/* These take their first argument. */
PyObject *rt_py_store_new(ramet_store *store);
PyObject *rt_py_table_new(ramet_table *table, PyObject *store);
/* Finishes with a Stream that takes `stream`. */
PyObject *rt_py_finish_stream(rt_py_call *call, bool ok, struct ArrowArrayStream *stream);

/* Methods of Table, from blob.c, table_write.c and table_alter.c. */
PyObject *rt_py_table_get_blob(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *rt_py_table_get_blobs(PyObject *self, PyObject *args);
PyObject *rt_py_table_open_blob(PyObject *self, PyObject *args);
PyObject *rt_py_table_write_rows(PyObject *self, PyObject *args);
PyObject *rt_py_table_write(PyObject *self, PyObject *args);
PyObject *rt_py_table_update(PyObject *self, PyObject *args);
PyObject *rt_py_table_delete(PyObject *self, PyObject *args);
PyObject *rt_py_table_stage(PyObject *self, PyObject *source);
PyObject *rt_py_table_commit_staged(PyObject *self, PyObject *args);
PyObject *rt_py_table_add_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_drop_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_rename_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_widen_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_fill_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_set_index(PyObject *self, PyObject *args);

#endif
