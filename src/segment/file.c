#include "segment/file.h"

#include "arrow/select.h"
#include "blob/store.h"

static ramet_status start_entry(rt_indexer *indexer, rt_indexer_entry entry,
                                ramet_status (*builder_new)(rt_index_builder **, ramet_error *),
                                ramet_error *err) {
    if (!rt_vec_push(&indexer->entries, entry)) return rt_no_memory(err);
    rt_index_builder **builder = &indexer->entries.items[indexer->entries.count - 1].builder;
    ramet_status status = builder_new(builder, err);
    if (status == RAMET_OK) (*builder)->of_record = entry.name.kind == RT_FILE_INDEX;
    return status;
}

ramet_status rt_indexer_start(rt_indexer *indexer, const rt_column_def *column, size_t place,
                              const rt_segment *segment, ramet_error *err) {
    rt_indexer_entry entry = {column, place, {RT_FILE_PAYLOADS, 0}, NULL, {0}};
    ramet_status status = RAMET_OK;
    if (column->blob && !(segment && rt_segment_sidecar(segment, column->id, RT_FILE_PAYLOADS)))
        status = start_entry(indexer, entry, rt_payloads_builder_new, err);
    for (size_t i = 0; i < rt_indexes_count(column->indexes) && status == RAMET_OK; i++) {
        const rt_index *index = &column->indexes->items[i];
        if (!rt_segment_lacks_index(segment, column->id, index)) continue;
        entry.name = rt_index_sidecar(index);
        entry.path = index->path;
        status = start_entry(indexer, entry, rt_index_served(index)->builder_new, err);
        if (status == RAMET_OK)
            indexer->entries.items[indexer->entries.count - 1].builder->parameters =
                index->parameters;
    }
    return status;
}

ramet_status rt_indexer_add(rt_indexer *indexer, rt_column *const *values, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < indexer->entries.count && status == RAMET_OK; i++) {
        const rt_indexer_entry *entry = &indexer->entries.items[i];
        rt_field_path path;
        rt_column *field = NULL;
        /* The schema has checked that the path leads somewhere. */
        (void)rt_field_path_decode(values[entry->place]->type, entry->path, &path);
        status = rt_column_follow(values[entry->place], &path, &field, err);
        if (status == RAMET_OK) status = entry->builder->add(entry->builder, field, err);
        rt_unref(field);
    }
    return status;
}

ramet_status rt_indexer_finish(rt_indexer *indexer, rt_staging *staging, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < indexer->entries.count && status == RAMET_OK; i++) {
        rt_indexer_entry *entry = &indexer->entries.items[i];
        rt_column_sidecar made = {
            .column = entry->column->id, .kind = entry->name.kind, .variant = entry->name.variant};
        status = entry->builder->finish(entry->builder, staging, &made.sidecar, &made.written, err);
        rt_unref(entry->builder);
        entry->builder = NULL;
        if (status == RAMET_OK && !rt_vec_push(&indexer->sidecars, made))
            status = rt_no_memory(err);
    }
    return status;
}

void rt_indexer_release(rt_indexer *indexer) {
    for (size_t i = 0; i < indexer->entries.count; i++) rt_unref(indexer->entries.items[i].builder);
    rt_free(indexer->entries.items);
    rt_free(indexer->sidecars.items);
    *indexer = (rt_indexer){0};
}

ramet_status rt_file_writer_open(rt_file_writer *writer, const rt_destination *destination,
                                 const rt_columns *columns, ramet_error *err) {
    const rt_schema *schema = destination->schema;
    uint64_t *ids = rt_malloc_array(columns->count, sizeof *ids);
    *writer = (rt_file_writer){.destination = destination,
                               .columns = columns,
                               .file = {.column_count = columns->count, .column_ids = ids}};
    if (!ids) return rt_no_memory(err);
    ramet_status status = rt_columns_field(columns, schema, true, &writer->schema, err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        const rt_column_def *column = columns->items[i];
        ids[i] = column->id;
        status = rt_indexer_start(&writer->indexer, column, i, NULL, err);
    }
    if (status != RAMET_OK) return status;
    rt_file_kind kind = schema->format == RAMET_FORMAT_ARROW ? RT_FILE_ARROW : RT_FILE_PARQUET;
    status = rt_staging_create(destination->staging, kind, &writer->file.file, &writer->sink, err);
    if (status != RAMET_OK) return status;
    return rt_format_writer_open(schema->format, &writer->schema, ids, writer->sink,
                                 &writer->writer, err);
}

ramet_status rt_file_writer_batch(rt_file_writer *writer, rt_column *const *values, rt_column **out,
                                  ramet_error *err) {
    rt_column *batch;
    ramet_status status = rt_column_new(writer->schema.type, values[0]->length, &batch, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < writer->columns->count && status == RAMET_OK; i++) {
        const rt_column_def *column = writer->columns->items[i];
        if (column->blob) {
            status = rt_blob_store_settle(writer->destination->blobs, column->leaves, values[i],
                                          &batch->children[i], err);
        } else {
            batch->children[i] = rt_ref(values[i]);
        }
    }
    if (status == RAMET_OK) *out = rt_ref(batch);
    rt_unref(batch);
    return status;
}

/* Writes the pending batches as one group, or as several if offsets or dictionaries overflow. */
static ramet_status write_pending(rt_file_writer *writer, ramet_error *err) {
    rt_column **parts = writer->pending.items;
    ramet_status status = RAMET_OK;
    for (size_t done = 0; done < writer->pending.count && status == RAMET_OK;) {
        rt_column *group = NULL;
        status = rt_column_concat(parts + done, writer->pending.count - done, &group, err);
        if (status != RAMET_OK) break;
        for (size_t rows = 0; rows < group->length; done++) rows += parts[done]->length;
        status = writer->writer->write(writer->writer, group, err);
        rt_unref(group);
    }
    while (writer->pending.count > 0) rt_unref(parts[--writer->pending.count]);
    writer->pending_rows = writer->pending_bytes = 0;
    return status;
}

/* About the bytes of some rows. It is a sum over the rows, of what each holds, so it does not
 * depend on how they came in batches. */
static size_t weight(const rt_column *column, size_t first, size_t end) {
    const rt_type *type = column->type;
    size_t bytes = (end - first) * type->width;
    if (first == end || type->layout == RT_LAYOUT_FIXED) return bytes;
    if (type->layout == RT_LAYOUT_BITS || type->layout == RT_LAYOUT_NULL) return end - first;
    if (type->layout == RT_LAYOUT_BYTES) {
        return bytes + rt_column_offset(column, end) - rt_column_offset(column, first);
    }
    if (type->layout == RT_LAYOUT_DICTIONARY) {
        for (size_t row = first; row < end; row++) {
            if (!rt_column_valid(column, row)) continue;
            size_t entry = rt_column_index(column, row);
            bytes += weight(column->children[0], entry, entry + 1);
        }
        return bytes;
    }
    for (size_t i = 0; i < type->child_count; i++) {
        bytes += weight(column->children[i], rt_column_start(column, first),
                        rt_column_start(column, end));
    }
    return bytes;
}

/* Round sizes keep the stretches of a key index within one chunk. */
enum { STEP_ROWS = 1024 };

/* A group ends with the row that fills it, or at a round size if another step of such rows would
 * overfill it. So the same rows give the same groups, and digests, in batches of any size. */
static bool ends_group(size_t rows, size_t bytes) {
    if (rows == RT_GROUP_ROWS || bytes >= RT_GROUP_BYTES) return true;
    return rows > 0 && rows % STEP_ROWS == 0 && bytes + bytes / rows * STEP_ROWS > RT_GROUP_BYTES;
}

/* Counts rows from `first` on as pending, up to the end of the group or of the batch. */
static size_t admit_rows(rt_file_writer *writer, const rt_column *batch, size_t first) {
    size_t end = first;
    while (end < batch->length && !ends_group(writer->pending_rows, writer->pending_bytes)) {
        size_t count = RT_MIN(STEP_ROWS - writer->pending_rows % STEP_ROWS, batch->length - end);
        size_t bytes = weight(batch, end, end + count);
        while (count > 1 && writer->pending_bytes + bytes >= RT_GROUP_BYTES) {
            count /= 2;
            bytes = weight(batch, end, end + count);
        }
        end += count;
        writer->pending_rows += count;
        writer->pending_bytes += bytes;
        writer->bytes += bytes;
    }
    writer->rows += end - first;
    return end - first;
}

ramet_status rt_file_writer_add(rt_file_writer *writer, const rt_column *batch, size_t first,
                                rt_column **taken, ramet_error *err) {
    rt_column *piece = NULL;
    ramet_status status =
        rt_column_slice(batch, first, admit_rows(writer, batch, first), &piece, err);
    if (status != RAMET_OK) return status;
    if (!rt_vec_reserve(&writer->pending, writer->pending.count + 1)) status = rt_no_memory(err);
    if (status == RAMET_OK) writer->pending.items[writer->pending.count++] = rt_ref(piece);
    if (status == RAMET_OK && ends_group(writer->pending_rows, writer->pending_bytes)) {
        status = write_pending(writer, err);
    }
    if (status == RAMET_OK) status = rt_indexer_add(&writer->indexer, piece->children, err);
    if (status == RAMET_OK) *taken = rt_ref(piece);
    rt_unref(piece);
    return status;
}

size_t rt_file_writer_memory(const rt_file_writer *writer) {
    size_t bytes = 0;
    for (size_t i = 0; i < writer->indexer.entries.count; i++) {
        bytes += writer->indexer.entries.items[i].builder->memory;
    }
    return bytes;
}

ramet_status rt_file_writer_finish(rt_file_writer *writer, ramet_error *err) {
    ramet_status status = write_pending(writer, err);
    if (status == RAMET_OK) {
        status = rt_indexer_finish(&writer->indexer, writer->destination->staging, err);
    }
    if (status == RAMET_OK) {
        status = writer->writer->finish(writer->writer, &writer->file.file.fingerprint, err);
    }
    return status == RAMET_OK ? writer->sink->ops->finish(writer->sink, err) : status;
}

void rt_file_writer_release(rt_file_writer *writer) {
    rt_unref_array(writer->pending.items, writer->pending.count);
    rt_indexer_release(&writer->indexer);
    rt_unref(writer->writer);
    rt_unref(writer->sink);
    rt_free((void *)writer->file.column_ids);
    rt_field_release(&writer->schema);
    *writer = (rt_file_writer){0};
}

ramet_status rt_held_rows_add(rt_held_rows *held, rt_column *const *values, size_t width,
                              ramet_error *err) {
    if (!rt_vec_reserve(&held->values, held->values.count + width)) return rt_no_memory(err);
    for (size_t i = 0; i < width; i++) {
        held->values.items[held->values.count++] = rt_ref(values[i]);
        held->bytes += rt_column_bytes(values[i]);
    }
    held->rows += values[0]->length;
    return RAMET_OK;
}

ramet_status rt_held_rows_join(rt_held_rows *held, size_t width, bool *joined, ramet_error *err) {
    size_t batches = held->values.count / width;
    *joined = true;
    if (batches == 1) return RAMET_OK;
    rt_column **parts = rt_malloc_array(batches, sizeof *parts);
    rt_column **whole = rt_calloc(width, sizeof *whole);
    ramet_status status = parts && whole ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < width && status == RAMET_OK && *joined; i++) {
        for (size_t j = 0; j < batches; j++) parts[j] = held->values.items[j * width + i];
        status = rt_column_concat(parts, batches, &whole[i], err);
        *joined = status == RAMET_OK && whole[i]->length == held->rows;
    }
    if (status == RAMET_OK && *joined) {
        rt_held_rows_release(held);
        status = rt_held_rows_add(held, whole, width, err);
    }
    rt_unref_array(whole, width);
    rt_free(parts);
    return status;
}

void rt_held_rows_release(rt_held_rows *held) {
    rt_unref_array(held->values.items, held->values.count);
    *held = (rt_held_rows){0};
}
