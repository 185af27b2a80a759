/* The Arrow PyCapsule interface. */
#ifndef RT_PY_ARROW_H
#define RT_PY_ARROW_H

#include "call.h"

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

#endif
