/* Arguments that several methods share: lists of keys and names, and option structs. */
#ifndef RT_PY_ARGUMENTS_H
#define RT_PY_ARGUMENTS_H

#include "call.h"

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

#endif
