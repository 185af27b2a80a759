/* Python's values as Arrow data of a given type, by the rules of a write. */
#include "arguments.h"
#include "arrow.h"
#include "from_python.h"
#include "methods.h"

/* For calls that are too short to give up the GIL. */
static bool succeeded(rt_py_call *call, ramet_status status) {
    return status == RAMET_OK || (rt_py_enter(call, NULL) && rt_py_leave(call, status));
}

/* Takes `item`. Each has a call of its own, since values take several times their size. */
static bool add_value(ramet_builder *builder, PyObject *item) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_value value;
    const ramet_value row = {RAMET_VALUE_LIST, .as.list = {&value, 1}};
    bool ok = rt_py_to_value(&call, item, &value) &&
              succeeded(&call, ramet_builder_add(builder, &row, &call.err));
    rt_py_finish(&call, NULL);
    Py_DECREF(item);
    return ok;
}

/* From a schema of one column, and an iterable of its values. */
PyObject *rt_py_build_batch(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    struct ArrowSchema *schema = NULL;
    PyObject *values = NULL;
    ramet_builder *builder = NULL;
    bool ok = PyArg_ParseTuple(args, "O&O", rt_py_schema, &schema, &values) &&
              succeeded(&call, ramet_builder_open(schema, &builder, &call.err));
    PyObject *items = ok ? rt_py_keep(&call, PyObject_GetIter(values)) : NULL;
    PyObject *item = items != NULL ? PyIter_Next(items) : NULL;
    while (item != NULL && add_value(builder, item)) item = PyIter_Next(items);
    struct ArrowArray batch;
    ok = !PyErr_Occurred() && succeeded(&call, ramet_builder_batch(builder, &batch, &call.err));
    ramet_builder_close(builder);
    return rt_py_finish(&call, ok ? rt_py_array_capsule(&batch) : NULL);
}
