#include "arrow/tensor.h"

#include <stdlib.h>

static const char SPACES[] = " \t\r\n";

/* Reads the member of the parameters that is an array of sizes or indices. Gives their count. */
static size_t read_numbers(const char *json, const char *quoted_name, int64_t *numbers) {
    const char *at = json;
    do {
        at = strstr(at, quoted_name);
        if (!at) return 0;
        at += strlen(quoted_name);
        at += strspn(at, SPACES);
    } while (*at != ':');
    at += 1 + strspn(at + 1, SPACES);
    size_t count = 0;
    for (char *end = NULL; *at == (count ? ',' : '[') && count < RT_MAX_NESTING; count++) {
        numbers[count] = strtoll(at + 1, &end, 10);
        if (end == at + 1 || numbers[count] < 0) return 0;
        at = end + strspn(end, SPACES);
    }
    return *at == ']' ? count : 0;
}

static size_t read_order(const rt_type *type, int64_t *order) {
    size_t count = read_numbers(type->parameters, "\"permutation\"", order);
    for (size_t i = 0; i < count; i++) {
        if (order[i] != (int64_t)i) return count;
    }
    return 0;
}

bool rt_tensor_shape_of(const rt_type *type, rt_tensor_shape *out) {
    if (type->extension != RT_EXTENSION_TENSOR) return false;
    int64_t order[RT_MAX_NESTING];
    out->permuted = read_order(type, order) > 0;
    out->rank = read_numbers(type->parameters, "\"shape\"", out->sizes);
    int64_t size = 1;
    for (size_t i = 0; i < out->rank; i++) {
        if (__builtin_mul_overflow(size, out->sizes[i], &size)) return false;
    }
    return out->rank > 0 && size == type->size;
}

static bool tensors_differ(const rt_type *a, const rt_type *b) {
    rt_tensor_shape x;
    rt_tensor_shape y;
    if (!rt_tensor_shape_of(a, &x) || !rt_tensor_shape_of(b, &y)) return false;
    if (x.rank != y.rank || memcmp(x.sizes, y.sizes, x.rank * sizeof *x.sizes) != 0) return true;
    size_t count = read_order(a, x.sizes);
    return count != read_order(b, y.sizes) ||
           memcmp(x.sizes, y.sizes, count * sizeof *x.sizes) != 0;
}

ramet_status rt_tensors_check(const rt_type *given, const rt_type *wanted, ramet_error *err) {
    if (given->child_count == 0 || wanted->child_count == 0) return RAMET_OK;
    if (tensors_differ(given, wanted)) {
        return rt_fail(err, RAMET_INVALID, "expected tensors of %.200s, got ones of %.200s",
                       wanted->parameters, given->parameters);
    }
    /* The members of a map's entries match by position, whatever their names. */
    if (given->id == RT_MAP && wanted->id == RT_MAP) {
        return rt_tensors_check(given->children->type->children[1].type,
                                wanted->children->type->children[1].type, err);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < given->child_count && status == RAMET_OK; i++) {
        ptrdiff_t twin =
            wanted->id == RT_STRUCT ? rt_type_find_from(wanted, given->children[i].name, i) : 0;
        if (twin >= 0)
            status = rt_tensors_check(given->children[i].type, wanted->children[twin].type, err);
    }
    return status;
}
