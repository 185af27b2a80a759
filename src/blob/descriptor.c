#include "blob/descriptor.h"

#include <pthread.h>

#include "base/assert.h"
#include "blob/bases.h"

/* Each holds one reference for good. */
static rt_type sixteen_bytes = {.object = {.refs = 1},
                                .id = RT_FIXED_BINARY,
                                .layout = RT_LAYOUT_FIXED,
                                .width = 16,
                                .size = 16};
static rt_field fields[RT_DESCRIPTOR_FIELDS];
static rt_type descriptor_type = {.object = {.refs = 1},
                                  .id = RT_STRUCT,
                                  .layout = RT_LAYOUT_STRUCT,
                                  .child_count = RT_DESCRIPTOR_FIELDS,
                                  .children = fields,
                                  .depth = 1,
                                  .field_count = RT_DESCRIPTOR_FIELDS};

static void init_fields(void) {
    const rt_field made[RT_DESCRIPTOR_FIELDS] = {
        {.name = "kind", .type = rt_type_of(RT_UINT8)},
        {.name = "base", .type = &sixteen_bytes},
        {.name = "path", .type = rt_type_of(RT_STRING)},
        {.name = "position", .type = rt_type_of(RT_UINT64)},
        {.name = "size", .type = rt_type_of(RT_UINT64)},
        {.name = "digest", .type = &sixteen_bytes},
        {.name = "data", .type = rt_type_of(RT_LARGE_BINARY)},
    };
    memcpy(fields, made, sizeof fields);
}

const rt_type *rt_descriptor_type(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_fields);
    return &descriptor_type;
}

static bool starts_with(rt_bytes bytes, const char *prefix) {
    return bytes.len >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static bool names_log(rt_bytes path) {
    return (starts_with(path, "refs/") || starts_with(path, "branches/")) &&
           memcmp(path.data + path.len - strlen(".log"), ".log", strlen(".log")) == 0;
}

ramet_status rt_descriptor_check(const rt_descriptor *blob, ramet_error *err) {
    if ((unsigned)blob->kind > RT_BLOB_EXTERNAL) {
        return rt_fail(err, RAMET_CORRUPT, "a blob descriptor has the unknown kind %u",
                       (unsigned)blob->kind);
    }
    if (blob->kind == RT_BLOB_INLINE) {
        if (blob->size == blob->data.len) return RAMET_OK;
        return rt_fail(err, RAMET_CORRUPT, "an inline payload of %" PRIu64 " bytes holds %zu",
                       blob->size, blob->data.len);
    }
    if (blob->size > INT64_MAX || blob->position > INT64_MAX - blob->size) {
        return rt_fail(err, RAMET_CORRUPT,
                       "a blob descriptor's range, %" PRIu64 " bytes at %" PRIu64 ", overflows",
                       blob->size, blob->position);
    }
    const char *fault = NULL;
    if (!rt_path_is_canonical(blob->path)) {
        fault = "escapes its base";
    } else if (rt_blob_is_managed(blob->kind) && names_log(blob->path)) {
        fault = "points into a log";
    }
    if (!fault) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "a blob descriptor's path, \"%.*s\", %s",
                   (int)RT_MIN(blob->path.len, 400), (const char *)blob->path.data, fault);
}

static uint8_t *cell(const rt_column *column, size_t field, size_t row) {
    const rt_column *child = column->children[field];
    return child->values.data + row * child->type->width;
}

ramet_status rt_descriptor_at(const rt_column *column, size_t row, rt_descriptor *out,
                              ramet_error *err) {
    rt_assert(rt_is_descriptor(column->type));
    rt_descriptor blob = {.kind = *cell(column, RT_DESCRIPTOR_KIND, row),
                          .size = rt_load64(cell(column, RT_DESCRIPTOR_SIZE, row))};
    if (blob.kind == RT_BLOB_INLINE) {
        blob.data = rt_column_item(column->children[RT_DESCRIPTOR_DATA], row);
    } else {
        blob.path = rt_column_item(column->children[RT_DESCRIPTOR_PATH], row);
        blob.position = rt_load64(cell(column, RT_DESCRIPTOR_POSITION, row));
        memcpy(&blob.base, cell(column, RT_DESCRIPTOR_BASE, row), sizeof blob.base);
        blob.sums = rt_column_item(column->children[RT_DESCRIPTOR_DATA], row);
        memcpy(&blob.digest, cell(column, RT_DESCRIPTOR_DIGEST, row), sizeof blob.digest);
    }
    ramet_status status = rt_descriptor_check(&blob, err);
    if (status == RAMET_OK) *out = blob;
    return status;
}

/* Leaves the values unset. `bytes` is their total where their length varies. */
static ramet_status new_child(rt_column *column, size_t field, size_t bytes, ramet_error *err) {
    const rt_type *type = column->type->children[field].type;
    ramet_status status = rt_column_new(type, column->length, &column->children[field], err);
    if (status != RAMET_OK) return status;
    rt_column *child = column->children[field];
    if (type->layout != RT_LAYOUT_BYTES) {
        return rt_buffer_new(column->length * type->width, &child->values, err);
    }
    status = rt_buffer_zeroed((column->length + 1) * type->width, &child->offsets, err);
    return status == RAMET_OK ? rt_buffer_new(bytes, &child->values, err) : status;
}

static void set_item(rt_column *child, size_t row, rt_bytes item) {
    uint64_t end = rt_column_offset(child, row);
    rt_copy(child->values.data + end, item.data, item.len);
    end += item.len;
    memcpy(child->offsets.data + (row + 1) * child->type->width, &end, child->type->width);
}

static void set_row(rt_column *column, size_t row, const rt_descriptor *blob) {
    *cell(column, RT_DESCRIPTOR_KIND, row) = (uint8_t)blob->kind;
    memcpy(cell(column, RT_DESCRIPTOR_BASE, row), &blob->base, sizeof blob->base);
    set_item(column->children[RT_DESCRIPTOR_PATH], row, blob->path);
    rt_store64(cell(column, RT_DESCRIPTOR_POSITION, row), blob->position);
    rt_store64(cell(column, RT_DESCRIPTOR_SIZE, row), blob->size);
    memcpy(cell(column, RT_DESCRIPTOR_DIGEST, row), &blob->digest, sizeof blob->digest);
    set_item(column->children[RT_DESCRIPTOR_DATA], row, blob->data.len ? blob->data : blob->sums);
}

ramet_status rt_descriptor_column(const rt_descriptor *const *descriptors, size_t count,
                                  rt_column **out, ramet_error *err) {
    static const rt_descriptor none;
    size_t bytes[RT_DESCRIPTOR_FIELDS] = {0};
    size_t null_count = 0;
    for (size_t i = 0; i < count; i++) {
        const rt_descriptor *blob = descriptors[i] ? descriptors[i] : &none;
        null_count += blob == &none;
        bytes[RT_DESCRIPTOR_PATH] += blob->path.len;
        bytes[RT_DESCRIPTOR_DATA] += blob->data.len + blob->sums.len;
    }
    if (bytes[RT_DESCRIPTOR_PATH] > INT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "%zu payloads are too many for one batch", count);
    }
    rt_column *column = NULL;
    ramet_status status = rt_column_new(rt_descriptor_type(), count, &column, err);
    for (size_t i = 0; status == RAMET_OK && i < RT_DESCRIPTOR_FIELDS; i++) {
        status = new_child(column, i, bytes[i], err);
    }
    if (status == RAMET_OK && null_count) {
        status = rt_buffer_zeroed(rt_bit_bytes(count), &column->validity, err);
    }
    if (status != RAMET_OK) {
        rt_unref(column);
        return status;
    }
    column->null_count = null_count;
    for (size_t i = 0; i < count; i++) {
        set_row(column, i, descriptors[i] ? descriptors[i] : &none);
        if (null_count && descriptors[i]) rt_bit_set(column->validity.data, i);
    }
    *out = column;
    return RAMET_OK;
}
