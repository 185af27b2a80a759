/* ramet_value to Python objects, as pyarrow's as_py() would give them. */
#include "to_python.h"

#include "arrow.h"

#include <math.h>
#include <string.h>

enum { UUID_BYTES = 16, NAME_SLOTS = 256 };

/* Field names recur in every row, so they are made and hashed once. The GIL guards the slots. */
static PyObject *field_name(const char *name) {
    static struct {
        PyObject *object;
        const char *text;
    } slots[NAME_SLOTS];
    size_t hash = 0;
    for (const char *at = name; *at != '\0'; at++) hash = hash * 31 + (unsigned char)*at;
    size_t slot = hash % NAME_SLOTS;
    if (slots[slot].object == NULL || strcmp(slots[slot].text, name) != 0) {
        PyObject *object = PyUnicode_FromString(name);
        const char *text = object != NULL ? PyUnicode_AsUTF8AndSize(object, NULL) : NULL;
        if (text == NULL) {
            Py_XDECREF(object);
            return NULL;
        }
        Py_XDECREF(slots[slot].object);
        slots[slot].object = object;
        slots[slot].text = text;
    }
    return Py_NewRef(slots[slot].object);
}

bool rt_py_needs_schema(const ramet_value *value) {
    if (value->kind == RAMET_VALUE_BINARY) return value->as.bytes.len == UUID_BYTES;
    if (value->kind < RAMET_VALUE_LIST || value->kind > RAMET_VALUE_MAP) return false;
    for (size_t i = 0; i < value->as.list.count; i++) {
        if (rt_py_needs_schema(&value->as.list.items[i])) return true;
    }
    return false;
}

static const struct ArrowSchema *child_at(const struct ArrowSchema *type, int64_t index) {
    return type != NULL && index < type->n_children ? type->children[index] : NULL;
}

static const struct ArrowSchema *child_named(const struct ArrowSchema *type, const char *name) {
    for (int64_t i = 0; type != NULL && i < type->n_children; i++) {
        if (strcmp(type->children[i]->name, name) == 0) return type->children[i];
    }
    return NULL;
}

static double half_to_double(uint16_t bits) {
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    double magnitude = fraction * 0x1p-24;
    if (exponent == 31) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    } else if (exponent > 0) {
        magnitude = (fraction + 1024) * 0x1p-25 * (1 << exponent);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

static PyObject *number_at(const void *data, char format, size_t i) {
    switch (format) {
    case 'c': return PyLong_FromLong(((const int8_t *)data)[i]);
    case 'C': return PyLong_FromLong(((const uint8_t *)data)[i]);
    case 's': return PyLong_FromLong(((const int16_t *)data)[i]);
    case 'S': return PyLong_FromLong(((const uint16_t *)data)[i]);
    case 'i': return PyLong_FromLong(((const int32_t *)data)[i]);
    case 'I': return PyLong_FromLong(((const uint32_t *)data)[i]);
    case 'l': return PyLong_FromLongLong(((const int64_t *)data)[i]);
    case 'L': return PyLong_FromUnsignedLongLong(((const uint64_t *)data)[i]);
    case 'e': return PyFloat_FromDouble(half_to_double(((const uint16_t *)data)[i]));
    case 'f': return PyFloat_FromDouble(((const float *)data)[i]);
    default: return PyFloat_FromDouble(((const double *)data)[i]);
    }
}

static PyObject *list_item(const ramet_value *list, const struct ArrowSchema *item_type, size_t i) {
    if (list->kind == RAMET_VALUE_NUMBERS) {
        return number_at(list->as.numbers.data, list->as.numbers.format, i);
    }
    const ramet_value *items = list->as.list.items;
    if (list->kind == RAMET_VALUE_LIST) return rt_py_from_value(&items[i], item_type);
    PyObject *key = rt_py_from_value(&items[2 * i], child_at(item_type, 0));
    if (key == NULL) return NULL;
    return Py_BuildValue("NN", key, rt_py_from_value(&items[2 * i + 1], child_at(item_type, 1)));
}

static PyObject *from_list(const ramet_value *value, const struct ArrowSchema *type, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list != NULL && i < count; i++) {
        PyObject *item = list_item(value, child_at(type, 0), i);
        if (item == NULL || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *from_struct(const ramet_value *value, const struct ArrowSchema *type) {
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict != NULL && i < value->as.list.count; i++) {
        const ramet_value *field = &value->as.list.items[i];
        PyObject *item = rt_py_from_value(field, child_named(type, field->name));
        PyObject *name = item != NULL ? field_name(field->name) : NULL;
        if (name == NULL || PyDict_SetItem(dict, name, item) < 0) Py_CLEAR(dict);
        Py_XDECREF(name);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *new_timedelta(int64_t count, ramet_time_unit unit) {
    static const int64_t per_second[] = {1, 1000, 1000000};
    long long seconds = count / per_second[unit];
    long long micros = count % per_second[unit] * (1000000 / per_second[unit]);
    return PyObject_CallFunction(rt_py.timedelta, "LLL", seconds / 86400, seconds % 86400, micros);
}

/* Takes `delta`. */
static PyObject *after(PyObject *start, PyObject *delta) {
    PyObject *sum = delta != NULL ? PyNumber_Add(start, delta) : NULL;
    Py_XDECREF(delta);
    return sum;
}

static PyObject *new_datetime(int64_t count, ramet_time_unit unit, const char *zone) {
    PyObject *start = zone == NULL ? rt_py.epoch : rt_py.epoch_utc;
    PyObject *moment = after(start, new_timedelta(count, unit));
    if (moment == NULL || zone == NULL || strcmp(zone, "UTC") == 0) return moment;
    PyObject *tzinfo = PyObject_CallFunction(rt_py.find_zone, "s", zone);
    PyObject *local =
        tzinfo ? PyObject_CallMethodObjArgs(moment, rt_py.astimezone, tzinfo, NULL) : NULL;
    Py_XDECREF(tzinfo);
    Py_DECREF(moment);
    return local;
}

/* Times of day, nanoseconds and whatever overflows the datetime module are left to Python. */
static PyObject *from_temporal(const ramet_value *value) {
    bool is_date = value->kind == RAMET_VALUE_DATE;
    long long count = is_date ? value->as.integer : value->as.time.count;
    ramet_time_unit unit = is_date ? RAMET_SECOND : value->as.time.unit;
    const char *zone = value->kind == RAMET_VALUE_TIMESTAMP ? value->as.time.zone : NULL;
    if (value->kind != RAMET_VALUE_TIME && unit != RAMET_NANOSECOND) {
        PyObject *result = NULL;
        if (is_date) {
            result = after(rt_py.epoch_date, PyObject_CallFunction(rt_py.timedelta, "L", count));
        } else if (value->kind == RAMET_VALUE_DURATION) {
            result = new_timedelta(count, unit);
        } else {
            result = new_datetime(count, unit, zone);
        }
        if (result != NULL || !PyErr_ExceptionMatches(PyExc_OverflowError)) return result;
        PyErr_Clear();
    }
    return PyObject_CallFunction(rt_py.make_temporal, "iLiz", value->kind, count, unit, zone);
}

PyObject *rt_py_from_value(const ramet_value *value, const struct ArrowSchema *type) {
    const char *data = value->as.bytes.data;
    Py_ssize_t len = (Py_ssize_t)value->as.bytes.len;
    switch (value->kind) {
    case RAMET_VALUE_BOOL: return PyBool_FromLong(value->as.boolean);
    case RAMET_VALUE_INT: return PyLong_FromLongLong(value->as.integer);
    case RAMET_VALUE_UINT: return PyLong_FromUnsignedLongLong(value->as.natural);
    case RAMET_VALUE_FLOAT: return PyFloat_FromDouble(value->as.real);
    case RAMET_VALUE_STRING: return PyUnicode_DecodeUTF8(data, len, NULL);
    case RAMET_VALUE_BINARY:
        return rt_py_is_extension(type, "arrow.uuid")
                   ? PyObject_CallFunction(rt_py.make_uuid, "y#", data, len)
                   : PyBytes_FromStringAndSize(data, len);
    case RAMET_VALUE_DECIMAL: return PyObject_CallFunction(rt_py.make_decimal, "s#", data, len);
    case RAMET_VALUE_DATE:
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION: return from_temporal(value);
    case RAMET_VALUE_LIST: return from_list(value, type, value->as.list.count);
    case RAMET_VALUE_MAP: return from_list(value, type, value->as.list.count / 2);
    case RAMET_VALUE_NUMBERS: return from_list(value, type, value->as.numbers.count);
    case RAMET_VALUE_STRUCT: return from_struct(value, type);
    default: return Py_NewRef(Py_None);
    }
}
