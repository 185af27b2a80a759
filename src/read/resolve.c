/* From descriptors to payloads: the last step of every read of a blob column in batches. */
#include "base/env.h"
#include "blob/read.h"
#include "read/scan.h"
#include "segment/read.h"

enum { BATCH_PAYLOAD_BYTES = 32 << 20 };

typedef struct {
    rt_stream stream;
    rt_stream *stored;
    const rt_bases *bases;
    rt_column *batch; /* The stored batch in hand, and how many of its rows have been given. */
    size_t done;
} resolver;

static void destroy_resolver(void *object) {
    resolver *self = object;
    rt_unref(self->batch);
    rt_unref(self->bases);
    rt_unref(self->stored);
    rt_field_release(&self->stream.schema);
}

/* A blob column is the only kind whose two types differ. */
static bool holds_blobs(const resolver *self, size_t column) {
    return !rt_type_equal(self->stream.schema.type->children[column].type,
                          self->stored->schema.type->children[column].type);
}

static ramet_status resolve_rows(const resolver *self, rt_column *result, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < result->type->child_count && status == RAMET_OK; i++) {
        const rt_field *field = &result->type->children[i];
        rt_column *rows = NULL;
        status = rt_column_slice(self->batch->children[i], self->done, result->length, &rows, err);
        if (status == RAMET_OK && holds_blobs(self, i)) {
            status = rt_blob_resolve(self->bases, rows, field->type, &result->children[i], err);
            if (status != RAMET_OK) rt_error_prefix(err, "column \"%s\"", field->name);
        } else {
            result->children[i] = rt_ref(rows);
        }
        rt_unref(rows);
    }
    return rt_expired_if_gone(status, err);
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    resolver *self = (resolver *)stream;
    ramet_status status = RAMET_OK;
    if (self->batch && self->done < self->batch->length) {
        status = rt_progress("payloads", self->done, self->batch->length, err);
    } else {
        rt_unref(self->batch);
        self->batch = NULL;
        self->done = 0;
        status = self->stored->next(self->stored, &self->batch, err);
    }
    *out = NULL;
    if (status != RAMET_OK || !self->batch) return status;
    size_t count = self->batch->length - self->done;
    for (size_t i = 0; i < stream->schema.type->child_count; i++) {
        if (!holds_blobs(self, i)) continue;
        size_t fitting =
            rt_blob_rows_within(self->batch->children[i], self->done, BATCH_PAYLOAD_BYTES);
        count = RT_MIN(count, fitting);
    }
    rt_column *result = NULL;
    status = rt_column_new(stream->schema.type, count, &result, err);
    if (status == RAMET_OK) status = resolve_rows(self, result, err);
    if (status == RAMET_OK) {
        self->done += count;
        *out = rt_ref(result);
    }
    rt_unref(result);
    return status;
}

static ramet_status declared_schema(const rt_field *stored, const rt_columns *columns,
                                    rt_field *out, ramet_error *err) {
    size_t count = stored->type->child_count;
    rt_field *fields = rt_memdup(stored->type->children, count * sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < columns->count; i++) {
        if (!columns->items[i]->blob) continue;
        fields[i].type = columns->items[i]->field.type;
        fields[i].metadata = columns->items[i]->field.metadata;
    }
    rt_field root = {.name = stored->name, .metadata = stored->metadata};
    ramet_status status = rt_struct_type(fields, count, &root.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&root, out, err);
    rt_unref(root.type);
    rt_free(fields);
    return status;
}

ramet_status rt_stream_resolve(rt_stream *stored, const rt_bases *bases, const rt_columns *columns,
                               rt_stream **out, ramet_error *err) {
    bool any = false;
    for (size_t i = 0; i < columns->count; i++) any = any || columns->items[i]->blob;
    if (!any) {
        *out = stored;
        return RAMET_OK;
    }
    resolver *self = rt_object_new(sizeof *self, destroy_resolver);
    if (!self) {
        rt_unref(stored);
        return rt_no_memory(err);
    }
    self->stream.next = next_batch;
    self->stored = stored;
    self->bases = rt_ref(bases);
    ramet_status status = declared_schema(&stored->schema, columns, &self->stream.schema, err);
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}
