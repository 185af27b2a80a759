/* Python objects to ramet_value. Common types convert here; ramet._hooks.lower reduces the rest.
 * A value borrows from its object, which the call keeps alive. */
#include "from_python.h"

#include "arguments.h"

#include <string.h>

enum { MAX_DEPTH = 100 };

static bool convert(rt_py_call *call, PyObject *object, int depth, ramet_value *out);

static bool from_bytes(rt_py_call *call, PyObject *object, ramet_value_kind kind,
                       ramet_value *out) {
    Py_ssize_t len = 0;
    const char *data = NULL;
    if (PyUnicode_Check(object)) {
        data = PyUnicode_AsUTF8AndSize(object, &len);
    } else if (PyBytes_AsStringAndSize(object, (char **)&data, &len) < 0) {
        return false;
    }
    out->kind = kind;
    out->as.bytes.data = data;
    out->as.bytes.len = (size_t)len;
    return data != NULL && rt_py_keep(call, Py_NewRef(object)) != NULL;
}

bool rt_py_to_text(rt_py_call *call, PyObject *object, const char **out) {
    if (!PyUnicode_Check(object)) return rt_py_invalid("expected a string, not %.100R", object);
    ramet_value text;
    if (!from_bytes(call, object, RAMET_VALUE_STRING, &text)) return false;
    if (strlen(text.as.bytes.data) != text.as.bytes.len) {
        return rt_py_invalid("%.100R contains a zero byte", object);
    }
    *out = text.as.bytes.data;
    return true;
}

static bool from_int(rt_py_call *call, PyObject *object, ramet_value *out) {
    int overflow = 0;
    out->kind = RAMET_VALUE_INT;
    out->as.integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return true;
    out->kind = RAMET_VALUE_UINT;
    out->as.natural = PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    PyObject *digits = rt_py_keep(call, PyNumber_ToBase(object, 10));
    return digits != NULL && from_bytes(call, digits, RAMET_VALUE_DECIMAL, out);
}

static ramet_value *new_items(rt_py_call *call, ramet_value_kind kind, Py_ssize_t count,
                              ramet_value *out) {
    ramet_value *items = rt_py_alloc(call, (size_t)count, sizeof *items);
    out->kind = kind;
    out->as.list.items = items;
    out->as.list.count = (size_t)count;
    return items;
}

/* Holds `item` meanwhile, because converting it can run code that changes its container. */
static bool convert_item(rt_py_call *call, PyObject *item, int depth, ramet_value *out) {
    if (item == NULL) return false;
    Py_INCREF(item);
    bool ok = convert(call, item, depth + 1, out);
    Py_DECREF(item);
    return ok;
}

static bool from_sequence(rt_py_call *call, PyObject *object, int depth, ramet_value *out) {
    bool is_list = PyList_Check(object);
    Py_ssize_t count = is_list ? PyList_Size(object) : PyTuple_Size(object);
    ramet_value *items = new_items(call, RAMET_VALUE_LIST, count, out);
    if (items == NULL) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = is_list ? PyList_GetItem(object, i) : PyTuple_GetItem(object, i);
        if (!convert_item(call, item, depth, &items[i])) return false;
    }
    return true;
}

/* A dict is a struct if all its keys can name fields, and otherwise a map. */
static bool has_field_names(PyObject *dict) {
    PyObject *key = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, NULL);) {
        if (!PyUnicode_CheckExact(key) && !PyUnicode_Check(key)) return false;
    }
    return true;
}

static bool from_dict(rt_py_call *call, PyObject *dict, int depth, ramet_value *out) {
    bool is_struct = has_field_names(dict);
    Py_ssize_t count = PyDict_Size(dict);
    ramet_value *items = is_struct ? new_items(call, RAMET_VALUE_STRUCT, count, out)
                                   : new_items(call, RAMET_VALUE_MAP, 2 * count, out);
    bool ok = items != NULL;
    Py_ssize_t position = 0;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *key = NULL;
        PyObject *value = NULL;
        if (!PyDict_Next(dict, &position, &key, &value)) {
            return rt_py_invalid("a dict changed while it was being read");
        }
        Py_INCREF(key);
        if (is_struct) {
            ok = convert_item(call, value, depth, &items[i]) &&
                 rt_py_to_text(call, key, &items[i].name);
        } else {
            ok = convert_item(call, value, depth, &items[2 * i + 1]) &&
                 convert_item(call, key, depth, &items[2 * i]);
        }
        Py_DECREF(key);
    }
    return ok;
}

static bool int_attribute(PyObject *object, PyObject *name, int64_t *out) {
    PyObject *attribute = PyObject_GetAttr(object, name);
    if (attribute == NULL) return false;
    *out = PyLong_AsLongLong(attribute);
    Py_DECREF(attribute);
    return !PyErr_Occurred();
}

static bool from_timedelta(PyObject *delta, ramet_value_kind kind, const char *zone,
                           ramet_value *out) {
    int64_t days = 0;
    int64_t seconds = 0;
    int64_t micros = 0;
    if (delta == NULL || !int_attribute(delta, rt_py.days, &days) ||
        !int_attribute(delta, rt_py.seconds, &seconds) ||
        !int_attribute(delta, rt_py.microseconds, &micros)) {
        return false;
    }
    seconds += days * 86400;
    out->kind = kind;
    out->as.time.zone = zone;
    out->as.time.unit = RAMET_MICROSECOND;
    if (!__builtin_mul_overflow(seconds, 1000000, &out->as.time.count) &&
        !__builtin_add_overflow(out->as.time.count, micros, &out->as.time.count)) {
        return true;
    }
    out->as.time.unit = RAMET_MILLISECOND;
    out->as.time.count = seconds * 1000 + micros / 1000;
    return micros % 1000 == 0 || rt_py_invalid("%R is too long to count in microseconds", delta);
}

static bool from_datetime(rt_py_call *call, PyObject *object, ramet_value *out) {
    PyObject *zone = rt_py_keep(call, PyObject_GetAttr(object, rt_py.tzinfo));
    if (zone == NULL) return false;
    bool naive = zone == Py_None;
    PyObject *delta = PyNumber_Subtract(object, naive ? rt_py.epoch : rt_py.epoch_utc);
    return from_timedelta(rt_py_keep(call, delta), RAMET_VALUE_TIMESTAMP, naive ? NULL : "UTC",
                          out);
}

static bool from_date(rt_py_call *call, PyObject *object, ramet_value *out) {
    PyObject *delta = rt_py_keep(call, PyNumber_Subtract(object, rt_py.epoch_date));
    out->kind = RAMET_VALUE_DATE;
    return delta != NULL && int_attribute(delta, rt_py.days, &out->as.integer);
}

/* Arrow's letter for a buffer's items, or 0 unless they are numbers in the machine's order. */
static char number_format(const Py_buffer *buffer) {
    const char *format = buffer->format;
    if (format == NULL || format[0] == '\0' || format[1] != '\0') return 0;
    int width = __builtin_ctzll((unsigned long long)buffer->itemsize | 16);
    if (width > 3) return 0;
    if (strchr("bhilq", format[0]) != NULL) return "csil"[width];
    if (strchr("BHILQ", format[0]) != NULL) return "CSIL"[width];
    if (strchr("efd", format[0]) != NULL) return "\0efg"[width];
    return 0;
}

/* An array of several dimensions becomes lists of lists. */
static bool from_numbers(rt_py_call *call, const Py_buffer *buffer, char format, int axis,
                         const char *data, ramet_value *out) {
    Py_ssize_t count = buffer->shape[axis];
    if (axis == buffer->ndim - 1) {
        out->kind = RAMET_VALUE_NUMBERS;
        out->as.numbers.data = data;
        out->as.numbers.count = (size_t)count;
        out->as.numbers.format = format;
        return true;
    }
    ramet_value *items = new_items(call, RAMET_VALUE_LIST, count, out);
    bool ok = items != NULL;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        items[i].name = NULL;
        ok = from_numbers(call, buffer, format, axis + 1, data + i * buffer->strides[axis],
                          &items[i]);
    }
    return ok;
}

/* Converts an array or scalar of plain numbers where it lies. Gives 1, 0 if it is none, or -1. */
static int try_numbers(rt_py_call *call, PyObject *object, ramet_value *out) {
    if (!PyObject_CheckBuffer(object)) return 0;
    PyObject *packed = PyObject_CallFunctionObjArgs(rt_py.is_packed, Py_TYPE(object), NULL);
    if (rt_py_keep(call, packed) == NULL) return -1;
    if (packed != Py_True) return 0;
    Py_buffer *buffer = rt_py_keep_buffer(call, object, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    if (buffer == NULL) {
        PyErr_Clear();
        return 0;
    }
    char format = number_format(buffer);
    if (format == 0) return 0;
    if (buffer->ndim > 0) return from_numbers(call, buffer, format, 0, buffer->buf, out) ? 1 : -1;
    bool is_float = strchr("efg", format) != NULL;
    PyObject *number = is_float ? PyNumber_Float(object) : PyNumber_Index(object);
    return rt_py_keep(call, number) != NULL && convert(call, number, 0, out) ? 1 : -1;
}

static bool from_buffer(rt_py_call *call, PyObject *object, ramet_value *out) {
    Py_buffer *buffer = rt_py_keep_buffer(call, object, PyBUF_SIMPLE);
    if (buffer == NULL) return false;
    out->kind = RAMET_VALUE_BINARY;
    out->as.bytes.data = buffer->buf;
    out->as.bytes.len = (size_t)buffer->len;
    return true;
}

typedef struct {
    rt_py_call *call;
    PyObject *read;
} file_reader;

static int64_t read_from_file(void *context, void *dst, size_t len) {
    const size_t most_bytes = (size_t)1 << 20;
    const file_reader *reader = context;
    Py_ssize_t wanted = (Py_ssize_t)(len < most_bytes ? len : most_bytes);
    PyGILState_STATE gil = PyGILState_Ensure();
    int64_t result = -1;
    Py_buffer buffer;
    PyObject *chunk = PyObject_CallFunction(reader->read, "n", wanted);
    if (chunk != NULL && PyObject_GetBuffer(chunk, &buffer, PyBUF_SIMPLE) == 0) {
        if (buffer.len <= wanted) {
            memcpy(dst, buffer.buf, (size_t)buffer.len);
            result = buffer.len;
        } else {
            rt_py_invalid("a file's read(%zd) gave %zd bytes", wanted, buffer.len);
        }
        PyBuffer_Release(&buffer);
    }
    if (result < 0) rt_py_catch(reader->call);
    Py_XDECREF(chunk);
    PyGILState_Release(gil);
    return result;
}

static bool from_reader(rt_py_call *call, PyObject *read, ramet_value *out) {
    file_reader *reader = rt_py_alloc(call, 1, sizeof *reader);
    if (reader == NULL) return false;
    *reader = (file_reader){.call = call, .read = read};
    out->as.reader.read = read_from_file;
    out->as.reader.context = reader;
    return true;
}

static bool from_lowered(rt_py_call *call, PyObject *object, int depth, ramet_value *out) {
    PyObject *lowered = rt_py_keep(call, PyObject_CallFunctionObjArgs(rt_py.lower, object, NULL));
    int kind = 0;
    int unit = 0;
    PyObject *content = NULL;
    if (lowered == NULL || !PyArg_ParseTuple(lowered, "iO", &kind, &content)) return false;
    out->kind = (ramet_value_kind)kind;
    switch (kind) {
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_FILE: return from_bytes(call, content, out->kind, out);
    case RAMET_VALUE_BINARY: return from_buffer(call, content, out);
    case RAMET_VALUE_DATE: return PyArg_Parse(content, "L", &out->as.integer);
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION:
        if (!PyArg_ParseTuple(content, "Liz", &out->as.time.count, &unit, &out->as.time.zone)) {
            return false;
        }
        out->as.time.unit = (ramet_time_unit)unit;
        return true;
    case RAMET_VALUE_READER: return from_reader(call, content, out);
    case RAMET_VALUE_EXTERNAL:
        return PyArg_ParseTuple(content, "sO&O&", &out->as.external.uri, rt_py_uint64,
                                &out->as.external.position, rt_py_uint64, &out->as.external.size);
    default: return convert(call, content, depth + 1, out);
    }
}

static bool convert(rt_py_call *call, PyObject *object, int depth, ramet_value *out) {
    out->name = NULL;
    if (object == Py_None) {
        out->kind = RAMET_VALUE_NULL;
        return true;
    }
    if (PyBool_Check(object)) {
        out->kind = RAMET_VALUE_BOOL;
        out->as.boolean = object == Py_True;
        return true;
    }
    PyObject *type = (PyObject *)Py_TYPE(object);
    unsigned long flags = PyType_GetFlags(Py_TYPE(object));
    if (flags & Py_TPFLAGS_LONG_SUBCLASS) return from_int(call, object, out);
    if (flags & Py_TPFLAGS_UNICODE_SUBCLASS) {
        return from_bytes(call, object, RAMET_VALUE_STRING, out);
    }
    if (flags & Py_TPFLAGS_BYTES_SUBCLASS) return from_bytes(call, object, RAMET_VALUE_BINARY, out);
    if (depth > MAX_DEPTH) return rt_py_invalid("a value is nested too deeply, or contains itself");
    if (flags & Py_TPFLAGS_DICT_SUBCLASS) return from_dict(call, object, depth, out);
    if (flags & (Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS)) {
        return from_sequence(call, object, depth, out);
    }
    if (PyFloat_Check(object)) {
        out->kind = RAMET_VALUE_FLOAT;
        out->as.real = PyFloat_AsDouble(object);
        return true;
    }
    if (type == rt_py.datetime) return from_datetime(call, object, out);
    if (type == rt_py.date) return from_date(call, object, out);
    if (type == rt_py.timedelta) return from_timedelta(object, RAMET_VALUE_DURATION, NULL, out);
    int converted = try_numbers(call, object, out);
    return converted == 0 ? from_lowered(call, object, depth, out) : converted > 0;
}

bool rt_py_to_value(rt_py_call *call, PyObject *object, ramet_value *out) {
    return convert(call, object, 0, out);
}
