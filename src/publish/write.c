#include "publish/write.h"

#include "arrow/select.h"
#include "arrow/value.h"
#include "base/env.h"
#include "format/parquet/schema.h"
#include "segment/read.h"
#include "segment/write.h"

/* A Parquet file that joins small batches into groups. All zero is closed. */
typedef struct {
    rt_sink *sink;
    rt_format_writer *writer;
    RT_VEC(rt_column *) pending;
    size_t rows;
    size_t bytes;
} output;

static ramet_status output_open(output *file, rt_storage *storage, const char *key,
                                const rt_field *schema, const uint64_t *column_ids,
                                ramet_error *err) {
    ramet_status status = storage->ops->create(storage, key, &file->sink, err);
    if (status != RAMET_OK) return status;
    return rt_parquet_writer_open(schema, column_ids, file->sink, &file->writer, err);
}

static ramet_status write_group(output *file, ramet_error *err) {
    if (file->pending.count == 0) return RAMET_OK;
    rt_column *group = NULL;
    ramet_status status = rt_column_concat(file->pending.items, file->pending.count, &group, err);
    if (status == RAMET_OK && group->length != file->rows)
        status = rt_fail(err, RAMET_INVALID, "the rows do not fit a group");
    if (status == RAMET_OK) status = file->writer->write(file->writer, group, err);
    rt_unref(group);
    while (file->pending.count > 0) rt_unref(file->pending.items[--file->pending.count]);
    file->rows = file->bytes = 0;
    return status;
}

static ramet_status output_add(output *file, const rt_column *batch, ramet_error *err) {
    size_t bytes = rt_column_bytes(batch);
    bool is_full =
        file->rows + batch->length > RT_GROUP_ROWS || file->bytes + bytes > RT_GROUP_BYTES;
    ramet_status status = is_full ? write_group(file, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    file->rows += batch->length;
    file->bytes += bytes;
    return rt_vec_push(&file->pending, rt_ref(batch)) ? RAMET_OK : rt_no_memory(err);
}

/* Finishes the file if `status` is RAMET_OK, and otherwise removes it. */
static ramet_status output_close(output *file, ramet_status status, rt_fingerprint *out,
                                 ramet_error *err) {
    if (status == RAMET_OK) status = write_group(file, err);
    if (status == RAMET_OK) status = file->writer->finish(file->writer, out, err);
    if (status == RAMET_OK) status = file->sink->ops->finish(file->sink, err);
    rt_unref_array(file->pending.items, file->pending.count);
    rt_unref(file->writer);
    rt_unref(file->sink);
    return status;
}

static ramet_status read_published(const rt_outline *outline, rt_run_reader *reader, size_t place,
                                   const rt_row_list *rows, rt_column **out, ramet_error *err) {
    const rt_column_def *column = outline->columns.items[place];
    uint32_t count = (uint32_t)rows->count;
    rt_column *stored = NULL;
    ramet_status status = rows->items[count - 1] - rows->items[0] == count - 1
                              ? rt_run_read(reader, column, rows->items[0], count, &stored, err)
                              : rt_run_take(reader, column, rows->items, count, &stored, err);
    if (status != RAMET_OK) return status;
    status =
        rt_published_column(stored, rt_stored_field(column).type,
                            outline->batch.type->children[place].type, reader->bases, out, err);
    rt_unref(stored);
    if (status != RAMET_INVALID) return status;
    rt_error_prefix(err, "column \"%s\" has a value that Iceberg cannot hold", column->field.name);
    rt_error_append(err, "; change it, or name the other columns to publish them");
    return RAMET_UNSUPPORTED;
}

static ramet_status copy_rows(const rt_outline *outline, rt_run_reader *reader,
                              const rt_row_list *rows, output *file, ramet_error *err) {
    rt_column *batch = NULL;
    ramet_status status = rt_column_new(outline->batch.type, rows->count, &batch, err);
    for (size_t i = 0; i < outline->columns.count && status == RAMET_OK; i++)
        status = read_published(outline, reader, i, rows, &batch->children[i], err);
    if (status == RAMET_OK) status = output_add(file, batch, err);
    rt_unref(batch);
    return status;
}

static ramet_status copy_run(const rt_outline *outline, const rt_bases *bases, const rt_run *run,
                             output *file, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, run);
    reader.once = true;
    rt_row_list live = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = run->rows;
        status = rt_progress("publish", first, run->rows, err);
        if (status == RAMET_OK)
            status = rt_run_stretch(&reader, &outline->columns, first, &end, err);
        if (status == RAMET_OK && !rt_vec_reserve(&live, end - first)) status = rt_no_memory(err);
        if (status != RAMET_OK) break;
        live.count = rt_bitmap_list_clear(run->deleted, first, end, live.items);
        if (live.count > 0) status = copy_rows(outline, &reader, &live, file, err);
    }
    rt_free(live.items);
    rt_run_reader_release(&reader);
    return status;
}

ramet_status rt_write_copy(const rt_outline *outline, const rt_bases *bases, rt_run *const *runs,
                           size_t count, const char *key, rt_fingerprint *out, ramet_error *err) {
    output file = {0};
    ramet_status status =
        output_open(&file, bases->storage, key, &outline->batch, outline->aliases, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = copy_run(outline, bases, runs[i], &file, err);
    return output_close(&file, status, out, err);
}

/* The path is a dictionary, since pyiceberg reads it as one, which not every encoding allows. */
static ramet_status deletes_schema(rt_field *out, ramet_error *err) {
    static const char *const IDS[] = {"2147483546", "2147483545"};
    rt_field fields[] = {{"file_path", NULL, false, {0}},
                         {"pos", rt_type_of(RT_INT64), false, {0}}};
    const rt_field text = {"", rt_type_of(RT_STRING), true, {0}};
    rt_buf metadata[RT_COUNT(fields)] = {0};
    rt_field schema = {0};
    ramet_status status = rt_type_new(
        &(rt_type){.id = RT_DICTIONARY, .index = RT_INT32, .child_count = 1, .children = &text},
        &fields[0].type, err);
    for (size_t i = 0; i < RT_COUNT(fields) && status == RAMET_OK; i++) {
        rt_metadata_add(&metadata[i], rt_str(RT_PQ_FIELD_ID_KEY), rt_str(IDS[i]));
        fields[i].metadata = rt_buf_bytes(&metadata[i]);
        status = rt_buf_status(&metadata[i], err);
    }
    if (status == RAMET_OK) status = rt_struct_type(fields, RT_COUNT(fields), &schema.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&schema, out, err);
    rt_unref(schema.type);
    rt_unref(fields[0].type);
    for (size_t i = 0; i < RT_COUNT(fields); i++) rt_buf_release(&metadata[i]);
    return status;
}

static ramet_status add_deletes(const rt_type *type, const rt_column *path, const uint32_t *rows,
                                size_t count, output *file, ramet_error *err) {
    rt_column *batch = NULL;
    ramet_status status = rt_column_new(type, count, &batch, err);
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        const rt_type *own = type->children[i].type;
        status = rt_column_new(own, count, &batch->children[i], err);
        if (status == RAMET_OK)
            status = rt_buffer_zeroed(count * own->width, &batch->children[i]->values, err);
    }
    if (status == RAMET_OK) {
        batch->children[0]->children[0] = rt_ref(path);
        for (size_t i = 0; i < count; i++)
            rt_store64(batch->children[1]->values.data + i * sizeof(int64_t), rows[i]);
        status = output_add(file, batch, err);
    }
    rt_unref(batch);
    return status;
}

ramet_status rt_write_deletes(rt_storage *storage, const char *data_file,
                              const rt_row_list *positions, const char *key, rt_fingerprint *out,
                              ramet_error *err) {
    const ramet_value name = {.kind = RAMET_VALUE_STRING,
                              .as.bytes = {data_file, strlen(data_file)}};
    rt_field schema = {0};
    rt_column *path = NULL;
    output file = {0};
    ramet_status status = deletes_schema(&schema, err);
    if (status == RAMET_OK) {
        status = rt_column_from_values(schema.type->children[0].type->children,
                                       &(const ramet_value *){&name}, 1, &path, NULL, err);
    }
    if (status == RAMET_OK) status = output_open(&file, storage, key, &schema, NULL, err);
    for (size_t first = 0; first < positions->count && status == RAMET_OK; first += RT_GROUP_ROWS) {
        status = add_deletes(schema.type, path, positions->items + first,
                             RT_MIN(positions->count - first, (size_t)RT_GROUP_ROWS), &file, err);
    }
    status = output_close(&file, status, out, err);
    rt_unref(path);
    rt_field_release(&schema);
    return status;
}

ramet_status rt_write_whole(rt_storage *storage, rt_bytes content, const char *key,
                            rt_fingerprint *out, ramet_error *err) {
    if (content.len > UINT32_MAX) return rt_fail(err, RAMET_INVALID, "%s would be over 4 GiB", key);
    rt_sink *sink = NULL;
    ramet_status status = storage->ops->create(storage, key, &sink, err);
    if (status == RAMET_OK) status = sink->ops->write(sink, content.data, content.len, err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_unref(sink);
    *out =
        (rt_fingerprint){content.len, (uint32_t)content.len, rt_hash128(content.data, content.len)};
    return status;
}
