/* Values as Python's objects. */
#ifndef RT_PY_TO_PYTHON_H
#define RT_PY_TO_PYTHON_H

#include "module.h"

/* Whether the row may hold a UUID, which only its schema can tell from plain bytes. */
bool rt_py_needs_schema(const ramet_value *value);
/* `type` may be NULL. */
PyObject *rt_py_from_value(const ramet_value *value, const struct ArrowSchema *type);

#endif
