/* Writing what is left of segments. Each file is copied by itself, with the columns and types that
 * it has, so the editions that shared an old file share the new one. */
#include "arrow/select.h"
#include "base/env.h"
#include "erase/plan.h"
#include "format/format.h"
#include "segment/read.h"

/* A dictionary may have entries that only rows elsewhere use. Those of an ordered one are a
 * property of the column, and stay. */
static ramet_status drop_unused_entries(const rt_column *column, rt_column **out,
                                        ramet_error *err) {
    const rt_type *type = column->type;
    rt_column *copy = NULL;
    bool changed = false;
    ramet_status status = RAMET_OK;
    if (type->id == RT_DICTIONARY) {
        status = rt_dictionary_compact(column, &copy, err);
        changed = copy && copy->children[0]->length < column->children[0]->length;
    } else if (type->has_dictionary) {
        status = rt_column_like(column, type, &copy, err);
        if (copy) copy->offsets = rt_buffer_slice(&column->offsets, 0, column->offsets.len);
        for (size_t i = 0; copy && i < type->child_count && status == RAMET_OK; i++) {
            status = drop_unused_entries(column->children[i], &copy->children[i], err);
            changed |= copy->children[i] != column->children[i];
        }
    }
    if (status == RAMET_OK) *out = rt_ref(changed ? copy : column);
    rt_unref(copy);
    return status;
}

ramet_status rt_plan_scrub(rt_erase_plan *plan, const rt_bases *bases, bool targeted,
                           const rt_column *stored, rt_column **out, ramet_error *err) {
    rt_column *compact = targeted ? NULL : rt_ref(stored);
    ramet_status status = targeted ? drop_unused_entries(stored, &compact, err) : RAMET_OK;
    if (status == RAMET_OK) status = rt_objects_redirect(&plan->objects, bases, compact, out, err);
    rt_unref(compact);
    return status;
}

rt_column_sidecar *rt_plan_made(rt_erase_plan *plan, const rt_sidecar *old,
                                const rt_remnant *remnant, bool *added) {
    const struct {
        rt_id file, remnant;
        uint64_t first_row;
    } name = {old->file.id, remnant->id, old->first_row};
    return rt_plan_entry(plan, &plan->made, (rt_bytes){(const uint8_t *)&name, sizeof name},
                         sizeof(rt_column_sidecar), added);
}

typedef struct {
    rt_erase_plan *plan;
    const rt_edition *edition;
    const rt_remnant *remnant;
    const rt_segment_file *file;
    rt_format_reader *reader;
    rt_format_writer *writer;
    rt_row_list rows; /* Of the group, that stay. */
} copying;

static ramet_status list_rows(copying *job, size_t group, ramet_error *err) {
    const rt_family *family = job->edition->family;
    uint32_t start = job->file->first + (uint32_t)job->reader->group_starts[group];
    uint32_t end = job->file->first + (uint32_t)job->reader->group_starts[group + 1];
    uint32_t row = RT_MAX(start, job->remnant->first);
    job->rows.count = 0;
    for (size_t next = rt_family_erased_before(family, row); row < RT_MIN(end, job->remnant->end);
         row++) {
        bool erased = next < family->erased.count && family->erased.items[next] == row;
        next += erased;
        if (!erased && !rt_vec_push(&job->rows, row - start)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static ramet_status copy_group(copying *job, size_t group, ramet_error *err) {
    rt_format_reader *reader = job->reader;
    size_t rows = reader->group_starts[group + 1] - reader->group_starts[group];
    rt_column *batch = NULL;
    ramet_status status = list_rows(job, group, err);
    if (status != RAMET_OK || job->rows.count == 0) return status;
    status = rt_column_new(reader->schema.type, job->rows.count, &batch, err);
    for (size_t i = 0; i < reader->schema.type->child_count && status == RAMET_OK; i++) {
        rt_column *all = NULL;
        rt_column *left = NULL;
        status =
            reader->ops->read(reader, (rt_chunk){.group = group, .column = i}, 0, rows, &all, err);
        if (status == RAMET_OK)
            status = rt_column_take(all, job->rows.items, job->rows.count, &left, err);
        if (status == RAMET_OK) {
            status =
                rt_plan_scrub(job->plan, job->edition->bases, true, left, &batch->children[i], err);
        }
        rt_unref(left);
        rt_unref(all);
    }
    if (status == RAMET_OK) status = job->writer->write(job->writer, batch, err);
    rt_unref(batch);
    return status == RAMET_OK ? rt_progress("rewrite", group + 1, reader->group_count, err)
                              : status;
}

static ramet_format format_of(const rt_file_ref *file) {
    return file->kind == RT_FILE_ARROW ? RAMET_FORMAT_ARROW : RAMET_FORMAT_PARQUET;
}

static ramet_status open_old(copying *job, ramet_error *err) {
    const rt_file_ref *old = &job->file->file;
    rt_file *file = NULL;
    ramet_status status = rt_file_ref_open(job->edition->bases, old, &file, err);
    if (status == RAMET_OK)
        status = rt_format_reader_open(format_of(old), file, &old->fingerprint, &job->reader, err);
    rt_unref(file);
    if (status != RAMET_OK) return status;
    uint32_t rows = rt_segment_file_end(job->edition->segment, job->file) - job->file->first;
    if (job->reader->schema.type->child_count == job->file->column_count &&
        job->reader->group_starts[job->reader->group_count] == rows)
        return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "%s does not hold the rows that the log says it does",
                   rt_file_path_of(old->kind, old->id).text);
}

static ramet_status has_unused_entries(rt_format_reader *reader, size_t column, bool *out,
                                       ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t group = 0; group < reader->group_count && !*out && status == RAMET_OK; group++) {
        size_t rows = reader->group_starts[group + 1] - reader->group_starts[group];
        rt_column *stored = NULL;
        rt_column *compact = NULL;
        status = reader->ops->read(reader, (rt_chunk){.group = group, .column = column}, 0, rows,
                                   &stored, err);
        if (status == RAMET_OK) status = drop_unused_entries(stored, &compact, err);
        if (status == RAMET_OK)
            status = rt_progress("dictionaries", group, reader->group_count, err);
        *out = compact != stored;
        rt_unref(compact);
        rt_unref(stored);
    }
    return status;
}

/* Only Arrow files keep such entries. */
ramet_status rt_edition_check_dictionaries(const rt_edition *edition, const rt_segment_file *file,
                                           ramet_error *err) {
    if (file->file.kind != RT_FILE_ARROW) return RAMET_OK;
    copying job = {.edition = edition, .file = file};
    ramet_status status = open_old(&job, err);
    for (size_t i = 0; status == RAMET_OK && i < file->column_count; i++) {
        bool unused = false;
        if (job.reader->schema.type->children[i].type->has_dictionary)
            status = has_unused_entries(job.reader, i, &unused, err);
        if (unused && !rt_vec_push(&edition->family->scrubbed, file->column_ids[i]))
            status = rt_no_memory(err);
    }
    rt_unref(job.reader);
    return status;
}

static ramet_status copy_file(copying job, rt_file_ref *out, ramet_error *err) {
    rt_file_kind kind = job.file->file.kind;
    rt_sink *sink = NULL;
    ramet_status status = open_old(&job, err);
    if (status == RAMET_OK) status = rt_staging_create(&job.plan->staging, kind, out, &sink, err);
    if (status == RAMET_OK) {
        status = rt_format_writer_open(format_of(out), &job.reader->schema, job.file->column_ids,
                                       sink, &job.writer, err);
    }
    for (size_t i = 0; status == RAMET_OK && i < job.reader->group_count; i++)
        status = copy_group(&job, i, err);
    if (status == RAMET_OK) status = job.writer->finish(job.writer, &out->fingerprint, err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_unref(job.writer);
    rt_unref(sink);
    rt_unref(job.reader);
    rt_free(job.rows.items);
    return status;
}

/* How many of a remnant's rows precede an old row. */
static uint32_t rows_before(const rt_family *family, const rt_remnant *remnant, uint32_t row) {
    row = RT_MIN(RT_MAX(row, remnant->first), remnant->end);
    return row - remnant->first -
           (rt_family_erased_before(family, row) - rt_family_erased_before(family, remnant->first));
}

/* Adds what a remnant has of an old file to `segment`, which has room for it. */
static ramet_status add_file(copying job, rt_segment *segment, ramet_error *err) {
    const rt_edition *edition = job.edition;
    rt_segment_file file = *job.file;
    uint32_t end = rt_segment_file_end(edition->segment, job.file);
    file.first = rows_before(edition->family, job.remnant, file.first);
    file.rows = rows_before(edition->family, job.remnant, end) - file.first;
    if (file.rows == 0) return RAMET_OK;
    if (file.rows == segment->rows) file.rows = 0;
    ramet_status status = RAMET_OK;
    if (rt_family_changes_file(edition->family, edition->segment, job.file)) {
        bool added = false;
        rt_column_sidecar *made =
            rt_plan_made(job.plan, &(rt_sidecar){.file = file.file}, job.remnant, &added);
        if (!made) return rt_no_memory(err);
        if (added) status = copy_file(job, &made->sidecar.file, err);
        file.file = made->sidecar.file;
    }
    ((rt_segment_file *)segment->files)[segment->file_count++] = file;
    return status;
}

static ramet_status ignore_repeat(void *context, uint32_t row, uint32_t later_row,
                                  ramet_error *err) {
    (void)context, (void)row, (void)later_row, (void)err;
    return RAMET_OK;
}

static ramet_status index_keys(rt_erase_plan *plan, const rt_edition *edition,
                               const rt_segment *segment, rt_key_index *out, ramet_error *err) {
    const rt_columns key = rt_schema_key(edition->schema);
    const rt_run run = {.segment = segment, .rows = segment->rows};
    rt_run_reader reader = rt_run_reader_of(edition->bases, &run);
    reader.once = true;
    rt_key_builder *builder = NULL;
    ramet_status status = rt_key_builder_new(key.count, &builder, err);
    for (uint32_t first = 0, end; first < run.rows && status == RAMET_OK; first = end) {
        rt_column *columns[RT_MAX_KEY_COLUMNS] = {NULL};
        end = run.rows;
        status = rt_run_stretch(&reader, &key, first, &end, err);
        for (size_t i = 0; i < key.count && status == RAMET_OK; i++)
            status = rt_run_read(&reader, key.items[i], first, end - first, &columns[i], err);
        if (status == RAMET_OK) status = rt_key_builder_add(builder, columns, err);
        if (status == RAMET_OK) status = rt_progress("index", end, run.rows, err);
        for (size_t i = 0; i < key.count; i++) rt_unref(columns[i]);
    }
    if (status == RAMET_OK)
        status = rt_key_builder_finish(builder, &plan->staging, ignore_repeat, NULL, out, err);
    rt_unref(builder);
    rt_run_reader_release(&reader);
    return status;
}

/* Makes it with its files and its key index, and no other sidecar. */
static ramet_status make_remnant(rt_erase_plan *plan, rt_edition *edition, rt_remnant *remnant,
                                 ramet_error *err) {
    const rt_segment *old = edition->segment;
    rt_segment_file *files = rt_malloc_array(old->file_count, sizeof *files);
    rt_segment segment = {.id = remnant->id,
                          .rows = rows_before(edition->family, remnant, old->rows),
                          .files = files,
                          .keys = old->keys};
    ramet_status status = files && rt_vec_reserve(&edition->made, edition->made.count + 1)
                              ? RAMET_OK
                              : rt_no_memory(err);
    for (size_t i = 0; i < old->file_count && status == RAMET_OK; i++)
        status = add_file((copying){plan, edition, remnant, .file = &old->files[i]}, &segment, err);
    if (segment.rows < old->rows ||
        (old->keys.has_sidecar && rt_plan_is_tainted(plan, &old->keys.sidecar))) {
        if (status == RAMET_OK && !remnant->keyed)
            status = index_keys(plan, edition, &segment, &remnant->keys, err);
        remnant->keyed = true;
        segment.keys = remnant->keys;
    }
    rt_segment *made = NULL;
    if (status == RAMET_OK) status = rt_segment_new(&segment, &made, err);
    if (made) edition->made.items[edition->made.count++] = made;
    rt_free(files);
    return status;
}

ramet_status rt_plan_write_segments(rt_erase_plan *plan, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < plan->editions.entries.count && status == RAMET_OK; i++) {
        rt_edition *edition = rt_pointer_at(&plan->editions, i);
        const rt_family *family = edition->family;
        for (size_t j = 0; edition->changes && j < family->remnants.count && status == RAMET_OK;
             j++)
            status = make_remnant(plan, edition, &family->remnants.items[j], err);
    }
    return status;
}
