/* The extension ramet._native: ramet.h for Python, on the stable ABI.
 *
 * Its methods take positional arguments only; the package adds names, defaults and documentation.
 * A function that returns false or NULL has set a Python exception. Every call into the library
 * that can block runs without the GIL, because the library's threads may be waiting for it. */
#ifndef RT_PY_MODULE_H
#define RT_PY_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ramet.h"

#define RT_PY_FASTCALL(function) ((PyCFunction)(void (*)(void))(function))

/* Objects that live as long as the process. */
typedef struct {
    PyTypeObject *store_type, *table_type, *stream_type, *blob_type, *source_type,
        *publication_type;
    /* From ramet._hooks, which documents them. */
    PyObject *make_error, *report_progress, *lower, *is_packed, *make_temporal, *find_zone;
    PyObject *make_decimal, *make_uuid, *storage_failure;
    PyObject *datetime, *date, *timedelta, *epoch, *epoch_utc, *epoch_date;
    /* Attribute names, interned so that Python's lookup cache finds them. */
    PyObject *days, *seconds, *microseconds, *tzinfo, *astimezone;
} rt_py_globals;

extern rt_py_globals rt_py;

#endif
