/* Python's objects as values. */
#ifndef RT_PY_FROM_PYTHON_H
#define RT_PY_FROM_PYTHON_H

#include "call.h"

bool rt_py_to_value(rt_py_call *call, PyObject *object, ramet_value *out);
/* A string without a zero byte. */
bool rt_py_to_text(rt_py_call *call, PyObject *object, const char **out);

#endif
