/* A file's null counts and bounds, from its footer, as Iceberg's manifests hold them. */
#include <math.h>

#include "arrow/scalar.h"
#include "base/json.h"
#include "base/text.h"
#include "publish/outline.h"

/* A type uses one of these, and leaves the others zero. */
typedef struct {
    __int128 whole;
    double real;
    rt_bytes bytes;
} bound;

static bool is_less(const bound *a, const bound *b) {
    return a->whole < b->whole || a->real < b->real || rt_bytes_compare(a->bytes, b->bytes) < 0;
}

static bool bound_of(const rt_type *type, const ramet_value *value, bound *out) {
    *out = (bound){0};
    uint8_t stored[sizeof out->whole];
    if (value->kind == RAMET_VALUE_STRING || value->kind == RAMET_VALUE_BINARY) {
        out->bytes = (rt_bytes){value->as.bytes.data, value->as.bytes.len};
    } else if (value->kind == RAMET_VALUE_FLOAT) {
        out->real = value->as.real;
    } else if (value->kind == RAMET_VALUE_BOOL) {
        out->whole = value->as.boolean;
    } else if (value->kind == RAMET_VALUE_NULL || type->width > sizeof stored ||
               rt_scalar_store(type, value, stored) != RT_FITS) {
        return false;
    } else if (type->id == RT_DECIMAL128) {
        memcpy(&out->whole, stored, sizeof stored);
    } else {
        out->whole = rt_int_at(stored, type->width, 0);
    }
    return true;
}

/* Iceberg's "single-value serialization". It orders -0 before 0. */
static void serialise(const rt_type *type, const bound *value, bool upper, rt_buf *out) {
    double real = value->real == 0 ? copysign(0, upper ? 1 : -1) : value->real;
    if (type->id == RT_FLOAT32) {
        rt_put(out, &(float){(float)real}, sizeof(float));
    } else if (type->id == RT_FLOAT64) {
        rt_put(out, &real, sizeof real);
    } else if (type->id == RT_DECIMAL128) {
        int len = 1;
        while (value->whole >> (8 * len - 1) != (value->whole < 0 ? -1 : 0)) len++;
        while (len-- > 0) rt_put_u8(out, (uint8_t)(value->whole >> (8 * len)));
    } else if (type->layout == RT_LAYOUT_BYTES || type->id == RT_FIXED_BINARY) {
        rt_put(out, value->bytes.data, value->bytes.len);
    } else {
        rt_put(out, &value->whole, type->id == RT_BOOL ? 1 : type->width);
    }
}

static void put_bound(const rt_type *type, const bound *value, bool upper, rt_buf *json) {
    rt_buf bytes = {0};
    serialise(type, value, upper, &bytes);
    char *text = bytes.failed ? NULL : rt_malloc(2 * bytes.len + 1);
    if (text) rt_hex_encode(bytes.data, bytes.len, text);
    rt_json_string(json, upper ? "upper" : "lower", text);
    json->failed = json->failed || !text;
    rt_free(text);
    rt_buf_release(&bytes);
}

static ramet_status put_column(const rt_type *type, rt_format_reader *file, size_t column,
                               rt_buf *json, ramet_error *err) {
    rt_arena arena = {0};
    bound least = {0};
    bound most = {0};
    uint64_t nulls = 0;
    bool any = false;
    /* Java orders UUIDs by signed halves. */
    bool known = type->child_count == 0 && type->extension != RT_EXTENSION_UUID;
    ramet_status status = RAMET_OK;
    for (size_t group = 0; group < file->group_count; group++) {
        rt_zone *zone = NULL;
        status = file->ops->zones(file, (rt_chunk){.group = group, .column = column}, false, &arena,
                                  &zone, &(size_t){0}, err);
        if (status != RAMET_OK) break;
        nulls += (uint64_t)zone->null_count;
        if ((size_t)zone->null_count == zone->count) continue;
        bound low;
        bound high;
        known = known && bound_of(type, &zone->min, &low) && bound_of(type, &zone->max, &high);
        if (known && (!any || is_less(&low, &least))) least = low;
        if (known && (!any || is_less(&most, &high))) most = high;
        any = true;
    }
    rt_json_uint(json, "nulls", nulls);
    if (known && any) {
        put_bound(type, &least, false, json);
        put_bound(type, &most, true, json);
    }
    /* A chunk with a NaN has no bounds. */
    if (known && rt_is_float(type->id)) rt_json_uint(json, "nans", 0);
    rt_arena_release(&arena);
    return status;
}

ramet_status rt_outline_statistics(const rt_outline *outline, rt_format_reader *file,
                                   rt_bytes column_ids, rt_buf *json, ramet_error *err) {
    size_t *in_file = rt_calloc(outline->columns.count, sizeof *in_file); /* The place plus 1. */
    if (!in_file) return rt_no_memory(err);
    for (size_t i = 0; i < file->schema.type->child_count; i++) {
        const uint64_t *place = rt_outline_place(outline, rt_load64(column_ids.data + 8 * i));
        if (place) in_file[*place] = i + 1;
    }
    ramet_status status = RAMET_OK;
    rt_json_open(json, NULL, '[');
    for (size_t i = 0; i < outline->columns.count && status == RAMET_OK; i++) {
        const rt_type *type = outline->batch.type->children[i].type;
        if (!in_file[i] && type->child_count > 0) continue;
        rt_json_open(json, NULL, '{');
        rt_json_int(json, "id", rt_field_id_of(rt_field_hash_of_column(outline->aliases[i])));
        if (type->child_count > 0) rt_json_bool(json, "nested", true);
        if (in_file[i]) {
            status = put_column(type, file, in_file[i] - 1, json, err);
        } else {
            rt_json_uint(json, "nulls", file->group_starts[file->group_count]);
        }
        rt_json_close(json, '}');
    }
    rt_json_close(json, ']');
    rt_free(in_file);
    return status == RAMET_OK ? rt_buf_status(json, err) : status;
}
