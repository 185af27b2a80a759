#include "blob/write.h"

#include <sys/stat.h>

#include "arrow/value.h"
#include "base/text.h"
#include "blob/writer.h"

static void destroy_writer(void *object) {
    rt_blob_writer *writer = object;
    rt_unref(writer->pack);
    rt_dedup_forget_origins(writer);
    rt_free(writer->stored.items);
    rt_map_release(&writer->by_digest);
    rt_map_release(&writer->moved);
    rt_map_release(&writer->adopted);
    rt_buf_release(&writer->buffer);
    rt_arena_release(&writer->paths);
}

ramet_status rt_blob_writer_open(rt_staging *staging, uint64_t log_bytes, rt_blob_find_fn find,
                                 void *find_context, rt_blob_writer **out, ramet_error *err) {
    rt_blob_writer *writer = rt_object_new(sizeof *writer, destroy_writer);
    if (!writer) return rt_no_memory(err);
    writer->staging = staging;
    writer->log_bytes = log_bytes;
    writer->find = find;
    writer->find_context = find_context;
    *out = writer;
    return RAMET_OK;
}

/* One call that makes a descriptor column. */
typedef struct batch {
    rt_blob_writer *writer;
    const rt_blob_policy *policy;
    const rt_field *field;
    const ramet_value *const *values;
    const rt_column *column;
    /* Leaves `present` alone for a null. */
    ramet_status (*describe)(const struct batch *rows, size_t row, rt_descriptor *out,
                             bool *present, ramet_error *err);
} batch;

static bool is_text(const batch *rows) { return rt_is_string(rows->field->type->id); }

/* Unless `origin` has `data`, the bytes last only for this call. */
static ramet_status put_bytes(const batch *rows, rt_bytes bytes, rt_origin origin,
                              rt_descriptor *out, ramet_error *err) {
    rt_blob_writer *writer = rows->writer;
    size_t valid = is_text(rows) ? rt_utf8_prefix(bytes) : bytes.len;
    if (valid < bytes.len) return rt_blob_not_text(valid, err);
    if (bytes.len > rows->policy->inline_bytes) {
        if (bytes.len > RT_MIN(writer->log_bytes, rt_blob_packed_limit(rows->policy))) {
            return rt_place_bytes(writer, rows->policy, bytes, origin, out, err);
        }
        writer->log_bytes -= bytes.len;
    }
    if (!origin.data) bytes.data = (const uint8_t *)rt_arena_copy(&writer->scratch, bytes);
    if (!bytes.data) return rt_no_memory(err);
    *out = (rt_descriptor){.kind = RT_BLOB_INLINE, .size = bytes.len, .data = bytes};
    return RAMET_OK;
}

static ramet_status put_source(const batch *rows, rt_source *source, rt_origin origin,
                               rt_descriptor *out, ramet_error *err) {
    uint64_t held = RT_MAX(rows->policy->inline_bytes, rt_blob_packed_limit(rows->policy));
    source->buffer = &rows->writer->buffer;
    source->text = is_text(rows);
    if (source->extent.size <= held) {
        ramet_status status = rt_source_fill(source, RT_MIN(held, INT64_MAX) + 1, err);
        if (status != RAMET_OK) return status;
    }
    if (source->ended) return put_bytes(rows, rt_buf_bytes(source->buffer), origin, out, err);
    return rt_place_stream(rows->writer, rows->policy, source, out, err);
}

static bool is_unchanged(const char *path, const struct stat *before) {
    struct stat now;
    return stat(path, &now) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

static ramet_status put_file(const batch *rows, const rt_reference *file, rt_descriptor *out,
                             ramet_error *err) {
    rt_source source = {0};
    struct stat before = {0};
    (void)stat(file->location, &before); /* Opening says what is wrong. */
    ramet_status status = rt_local_file(file->location, &source.extent.file, err);
    if (status != RAMET_OK) return status;
    status = rt_extent_narrow(&source.extent, file->position, file->size, NULL, err);
    if (status == RAMET_OK) {
        rt_origin origin = {.path = file->location, .position = file->position};
        status = put_source(rows, &source, origin, out, err);
    }
    if ((status == RAMET_OK || status == RAMET_CORRUPT) && !is_unchanged(file->location, &before)) {
        status = rt_fail(err, RAMET_IO, "%s changed or vanished while it was being read",
                         file->location);
    }
    rt_unref(source.extent.file);
    return status;
}

static bool has_bytes(const ramet_value *value) {
    return value->kind == RAMET_VALUE_BINARY || value->kind == RAMET_VALUE_STRING;
}

static rt_bytes bytes_of(const ramet_value *value) {
    return value->as.bytes.len ? (rt_bytes){value->as.bytes.data, value->as.bytes.len} : rt_str("");
}

static ramet_status put_memory(const batch *rows, const ramet_value *value, rt_descriptor *out,
                               ramet_error *err) {
    rt_bytes bytes = bytes_of(value);
    rt_origin origin = {.data = bytes.data, .call = rows->writer->call};
    return put_bytes(rows, bytes, origin, out, err);
}

static ramet_status get_path(const batch *rows, const ramet_value *value, const char **out,
                             ramet_error *err) {
    rt_bytes path = bytes_of(value);
    if (memchr(path.data, 0, path.len))
        return rt_fail(err, RAMET_INVALID, "a path has a zero byte");
    *out = rt_arena_copy(&rows->writer->scratch, path);
    return *out ? RAMET_OK : rt_no_memory(err);
}

enum { DATA, FILE_PATH, URI, ADOPT, POSITION, SIZE, PART_COUNT };

/* Sorts the items of a struct into `parts`, and leaves out its nulls. */
static ramet_status get_parts(const ramet_value *value, const ramet_value **parts,
                              ramet_error *err) {
    static const char *const names[PART_COUNT] = {"data",  "file",     "uri",
                                                  "adopt", "position", "size"};
    for (size_t i = 0; i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        const char *name = item->name ? item->name : "";
        size_t part = 0;
        while (part < PART_COUNT && strcmp(name, names[part]) != 0) part++;
        if (part == PART_COUNT) {
            return rt_fail(err, RAMET_INVALID,
                           "a blob value has the field \"%s\"; it may have data, file, uri, "
                           "position, size and adopt",
                           name);
        }
        if (item->kind == RAMET_VALUE_NULL) continue;
        bool is_count = item->kind == RAMET_VALUE_UINT ||
                        (item->kind == RAMET_VALUE_INT && item->as.integer >= 0);
        if (part < POSITION ? !has_bytes(item) : !is_count) {
            return rt_fail(err, RAMET_INVALID, "the field \"%s\" of a blob value must be %s", name,
                           part < POSITION ? "bytes or text" : "an integer that is not negative");
        }
        parts[part] = item;
    }
    if (!!parts[DATA] + !!parts[FILE_PATH] + !!parts[URI] != 1) {
        return rt_fail(err, RAMET_INVALID, "a blob value needs exactly one of data, file and uri");
    }
    if (parts[ADOPT] && !parts[FILE_PATH]) {
        return rt_fail(err, RAMET_INVALID, "a blob value with adopt needs a file");
    }
    return RAMET_OK;
}

static ramet_status put_struct(const batch *rows, const ramet_value *value, rt_descriptor *out,
                               ramet_error *err) {
    const ramet_value *parts[PART_COUNT] = {0};
    ramet_status status = get_parts(value, parts, err);
    if (status != RAMET_OK) return status;
    if (parts[DATA]) return put_memory(rows, parts[DATA], out, err);
    rt_reference reference = {.position = parts[POSITION] ? parts[POSITION]->as.natural : 0,
                              .size = parts[SIZE] ? parts[SIZE]->as.natural : RAMET_TO_END};
    const char *folder = NULL;
    status = get_path(rows, parts[parts[URI] ? URI : FILE_PATH], &reference.location, err);
    if (status == RAMET_OK && parts[ADOPT]) status = get_path(rows, parts[ADOPT], &folder, err);
    if (status != RAMET_OK) return status;
    if (parts[URI]) return rt_refer_external(rows->writer, &reference, out, err);
    if (folder) return rt_refer_adopted(rows->writer, &reference, folder, is_text(rows), out, err);
    return put_file(rows, &reference, out, err);
}

static ramet_status put_value(const batch *rows, const ramet_value *value, rt_descriptor *out,
                              bool *present, ramet_error *err) {
    if (!value || value->kind == RAMET_VALUE_NULL) {
        return rows->field->nullable ? RAMET_OK
                                     : rt_fail(err, RAMET_INVALID, "a null is not allowed");
    }
    *present = true;
    rows->writer->buffer.len = 0;
    if (has_bytes(value)) return put_memory(rows, value, out, err);
    if (value->kind == RAMET_VALUE_STRUCT) return put_struct(rows, value, out, err);
    if (value->kind == RAMET_VALUE_FILE) {
        rt_reference file = {.size = RAMET_TO_END};
        ramet_status status = get_path(rows, value, &file.location, err);
        return status == RAMET_OK ? put_file(rows, &file, out, err) : status;
    }
    if (value->kind == RAMET_VALUE_READER && value->as.reader.read) {
        rt_source source = {.read = value->as.reader.read, .context = value->as.reader.context};
        return put_source(rows, &source, (rt_origin){0}, out, err);
    }
    if (value->kind == RAMET_VALUE_EXTERNAL) {
        rt_reference reference = {value->as.external.uri, value->as.external.position,
                                  value->as.external.size};
        return rt_refer_external(rows->writer, &reference, out, err);
    }
    return rt_fail(err, RAMET_INVALID,
                   "a blob column takes bytes, text, a file or an external reference");
}

static ramet_status describe_value(const batch *rows, size_t row, rt_descriptor *out, bool *present,
                                   ramet_error *err) {
    return put_value(rows, rows->values[row], out, present, err);
}

static ramet_status describe_row(const batch *rows, size_t row, rt_descriptor *out, bool *present,
                                 ramet_error *err) {
    ramet_value value;
    ramet_status status = rt_column_value(rows->column, row, &rows->writer->scratch, &value, err);
    return status == RAMET_OK ? put_value(rows, &value, out, present, err) : status;
}

static ramet_status describe_settled(const batch *rows, size_t row, rt_descriptor *out,
                                     bool *present, ramet_error *err) {
    if (!rt_column_valid(rows->column, row)) return RAMET_OK;
    *present = true;
    ramet_status status = rt_descriptor_at(rows->column, row, out, err);
    if (status != RAMET_OK || out->data.len <= rows->policy->inline_bytes) return status;
    rt_origin origin = {.data = out->data.data, .call = rows->writer->call};
    return rt_place_bytes(rows->writer, rows->policy, out->data, origin, out, err);
}

static ramet_status put_batch(const batch *rows, size_t count, rt_column **out, size_t *bad_row,
                              ramet_error *err) {
    rt_blob_writer *writer = rows->writer;
    writer->call++;
    rt_descriptor *blobs = rt_arena_alloc(&writer->scratch, count, sizeof *blobs);
    const rt_descriptor **pointers = rt_arena_alloc(&writer->scratch, count, sizeof *pointers);
    ramet_status status = blobs && pointers ? RAMET_OK : rt_no_memory(err);
    for (size_t row = 0; status == RAMET_OK && row < count; row++) {
        bool present = false;
        status = rows->describe(rows, row, &blobs[row], &present, err);
        if (present) pointers[row] = &blobs[row];
        if (status != RAMET_OK && bad_row) *bad_row = row;
    }
    if (status == RAMET_OK) status = rt_descriptor_column(pointers, count, out, err);
    rt_arena_release(&writer->scratch);
    return status;
}

ramet_status rt_blob_put_values(rt_blob_writer *writer, const rt_field *field,
                                const rt_blob_policy *policy, const ramet_value *const *values,
                                size_t count, rt_column **out, size_t *bad_row, ramet_error *err) {
    batch rows = {writer, policy, field, .values = values, .describe = describe_value};
    return put_batch(&rows, count, out, bad_row, err);
}

ramet_status rt_blob_put_column(rt_blob_writer *writer, const rt_field *field,
                                const rt_blob_policy *policy, const rt_column *input,
                                rt_column **out, size_t *bad_row, ramet_error *err) {
    batch rows = {writer, policy, field, .column = input, .describe = describe_row};
    return put_batch(&rows, input->length, out, bad_row, err);
}

ramet_status rt_blob_settle(rt_blob_writer *writer, const rt_blob_policy *policy,
                            const rt_column *descriptors, rt_column **out, ramet_error *err) {
    const rt_column *data = descriptors->children[RT_DESCRIPTOR_DATA];
    for (size_t row = 0; row < descriptors->length; row++) {
        if (rt_column_item(data, row).len > policy->inline_bytes &&
            rt_column_valid(descriptors, row)) {
            batch rows = {writer, policy, .column = descriptors, .describe = describe_settled};
            return put_batch(&rows, descriptors->length, out, NULL, err);
        }
    }
    *out = rt_ref(descriptors);
    return RAMET_OK;
}
