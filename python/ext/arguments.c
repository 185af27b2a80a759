#include "arguments.h"

#include "from_python.h"

#include <string.h>

bool rt_py_expect_arguments(Py_ssize_t given, Py_ssize_t expected) {
    if (given == expected) return true;
    PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, given);
    return false;
}

static bool unpack_integers(rt_py_call *call, const char *what, ramet_value *list) {
    static const char formats[] = "cCsSiIlL";
    const char *format = strchr(formats, list->as.numbers.format);
    size_t count = list->as.numbers.count;
    if (format == NULL && count > 0) return rt_py_invalid("%s cannot be an array of floats", what);
    ramet_value *items = rt_py_alloc(call, count, sizeof *items);
    if (items == NULL) return false;
    for (size_t i = 0; i < count; i++) {
        size_t width = (size_t)1 << ((format - formats) / 2);
        bool is_signed = (format - formats) % 2 == 0;
        uint64_t bits = 0;
        memcpy(&bits, (const char *)list->as.numbers.data + i * width, width);
        uint64_t sign = is_signed ? (uint64_t)1 << (8 * width - 1) : 0;
        bool is_huge = !is_signed && bits > INT64_MAX;
        items[i] = (ramet_value){.kind = is_huge ? RAMET_VALUE_UINT : RAMET_VALUE_INT,
                                 .as.natural = (bits ^ sign) - sign};
    }
    *list = (ramet_value){.kind = RAMET_VALUE_LIST, .as.list = {items, count}};
    return true;
}

static bool require_list(rt_py_call *call, PyObject *object, const char *what, ramet_value *value) {
    if (value->kind == RAMET_VALUE_NUMBERS) return unpack_integers(call, what, value);
    return value->kind == RAMET_VALUE_LIST ||
           rt_py_invalid("%s must be a list, not %.100R", what, object);
}

bool rt_py_to_values(rt_py_call *call, PyObject *object, const char *what, const ramet_value **out,
                     size_t *count) {
    ramet_value list;
    if (!rt_py_to_value(call, object, &list) || !require_list(call, object, what, &list)) {
        return false;
    }
    *out = list.as.list.items;
    *count = list.as.list.count;
    return true;
}

bool rt_py_to_positions(rt_py_call *call, PyObject *object, const int64_t **out, size_t *count) {
    const ramet_value *items = NULL;
    if (!rt_py_to_values(call, object, "positions", &items, count)) return false;
    int64_t *positions = rt_py_alloc(call, *count, sizeof *positions);
    if (positions == NULL) return false;
    for (size_t i = 0; i < *count; i++) {
        if (items[i].kind != RAMET_VALUE_INT) {
            return rt_py_invalid("item %zu of positions is not a 64-bit integer", i);
        }
        positions[i] = items[i].as.integer;
    }
    *out = positions;
    return true;
}

bool rt_py_to_names(rt_py_call *call, PyObject *object, const char *const **out, size_t *count) {
    if (object == Py_None) return true;
    PyObject *tuple = PyUnicode_Check(object) ? PyTuple_Pack(1, object) : PySequence_Tuple(object);
    if (rt_py_keep(call, tuple) == NULL) return false;
    Py_ssize_t size = PyTuple_Size(tuple);
    const char **names = (const char **)rt_py_alloc(call, (size_t)size + 1, sizeof *names);
    if (names == NULL) return false;
    for (Py_ssize_t i = 0; i < size; i++) {
        if (!rt_py_to_text(call, PyTuple_GetItem(tuple, i), &names[i])) return false;
    }
    names[size] = NULL;
    *out = names;
    *count = (size_t)size;
    return true;
}

int rt_py_uint64(PyObject *object, void *out) {
    PyObject *number = PyNumber_Index(object);
    if (number == NULL) return 0;
    *(uint64_t *)out = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (!PyErr_Occurred()) return 1;
    PyErr_Clear();
    return rt_py_invalid("expected a number from 0 to 2**64 - 1, not %.100R", object);
}

bool rt_py_to_read_options(rt_py_call *call, PyObject *tuple, ramet_read_options *out) {
    PyObject *columns = NULL;
    PyObject *params = NULL;
    PyObject *limit = Py_None;
    PyObject *compact = Py_None;
    *out = (ramet_read_options){.size = sizeof *out};
    if (!PyArg_ParseTuple(tuple, "OzO|OO&IIO", &columns, &out->where, &params, &limit, rt_py_uint64,
                          &out->offset, &out->part, &out->parts, &compact)) {
        return false;
    }
    out->set_limit = limit != Py_None;
    return (limit == Py_None || rt_py_uint64(limit, &out->limit)) &&
           rt_py_to_names(call, columns, &out->columns, &out->column_count) &&
           rt_py_to_names(call, compact, &out->compact, &out->compact_count) &&
           (params == Py_None ||
            rt_py_to_values(call, params, "params", &out->params, &out->param_count));
}

int rt_py_write_options(PyObject *tuple, void *out) {
    ramet_write_options *options = out;
    PyObject *expected = NULL;
    *options = (ramet_write_options){.size = sizeof *options};
    if (!PyArg_ParseTuple(tuple, "zzO;message and author must be strings", &options->message,
                          &options->author, &expected)) {
        return 0;
    }
    options->check_version = expected != Py_None;
    return expected == Py_None || rt_py_uint64(expected, &options->expected_version);
}

int rt_py_blob_column(PyObject *tuple, void *out) {
    ramet_blob_column *blob = out;
    int dedup = 0;
    *blob = (ramet_blob_column){.set_limits = true};
    int ok = PyArg_ParseTuple(tuple, "sO&O&p", &blob->column, rt_py_uint64, &blob->inline_bytes,
                              rt_py_uint64, &blob->packed_bytes, &dedup);
    blob->no_dedup = !dedup;
    return ok;
}

int rt_py_schema(PyObject *capsule, void *out) {
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, "arrow_schema");
    if (schema == NULL) return 0;
    *(struct ArrowSchema **)out = schema;
    return schema->release != NULL || rt_py_invalid("the Arrow schema was already consumed");
}
