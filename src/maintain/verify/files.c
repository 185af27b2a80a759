/* Checks data files and sidecars, and marks the rows that their damage spoils. */
#include "arrow/digest.h"
#include "maintain/verify/job.h"
#include "maintain/verify/lanes.h"
#include "segment/read.h"
#include "segment/span.h"

static ramet_status add_mark(rt_verify *job, rt_id file, rt_mark mark, ramet_error *err) {
    rt_lock_take(&job->lock);
    uint64_t *first = rt_map_insert(&job->marks_of, (rt_bytes){file.bytes, sizeof file}, NULL);
    mark.next = first ? *first : 0;
    bool stored = first && rt_vec_push(&job->marks, mark);
    if (stored) *first = job->marks.count;
    rt_lock_drop(&job->lock);
    return stored ? RAMET_OK : rt_no_memory(err);
}

/* Turns a failure that tells of damage in a file into a mark. A file under a base that is no longer
 * the store it was gives RAMET_INVALID. */
static ramet_status blame_file(rt_verify *job, const rt_bases *bases, const rt_file_ref *ref,
                               rt_mark rows, ramet_status status, ramet_error *err) {
    if (!rt_is_damage(status) && status != RAMET_INVALID) return status;
    rt_file_path path = rt_file_path_of(ref->kind, ref->id);
    status = rt_verify_object_problem(job, bases, ref->base, rt_str(path.text), &rows.problem, err);
    return status == RAMET_OK ? add_mark(job, ref->id, rows, err) : status;
}

static rt_mark all_rows(const rt_segment *segment, const rt_file_ref *ref) {
    rt_mark rows = {.column = RT_ALL_COLUMNS, .count = segment->rows};
    for (const rt_segment_file *file = segment->files; file < segment->files + segment->file_count;
         file++) {
        if (!file->rows || !rt_id_equal(file->file.id, ref->id)) continue;
        rows.first = file->first;
        rows.count = file->rows;
    }
    for (size_t i = 0; i < segment->sidecar_count; i++) {
        const rt_column_sidecar *sidecar = &segment->sidecars[i];
        if (sidecar->written && rt_id_equal(sidecar->sidecar.file.id, ref->id)) {
            rows.column = sidecar->column;
        }
    }
    return rows;
}

/* Summed over a column's payloads, this compares a blob list with the rows in any order. */
static uint64_t entry_hash(const rt_descriptor *blob, uint64_t row) {
    rt_digest name = rt_verify_payload_name(blob);
    return rt_hash64(&name, sizeof name, row);
}

/* One column of a data file. */
typedef struct {
    rt_verify *job;
    const rt_listed_file *file;
    rt_format_reader *reader;
    size_t place;
    uint32_t first; /* The chunk that is being checked starts at this row. */
    uint64_t sum;
} column_check;

/* A later file may have replaced a range of the column. */
static bool supplies(const column_check *column, uint32_t row) {
    const rt_listed_file *file = column->file;
    return rt_segment_relies_on(file->blobs[column->place], file->ref->id,
                                file->data->column_ids[column->place], row, 1);
}

typedef struct {
    column_check *column;
    RT_VEC(rt_listed_payload) list;
} chunk_payloads;

static ramet_status list_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                 ramet_error *err) {
    chunk_payloads *found = context;
    column_check *column = found->column;
    rt_listed_payload payload = {
        .bases = column->file->bases, .blob = *blob, .row = column->first + (uint32_t)row};
    if (!supplies(column, payload.row)) return RAMET_OK;
    column->sum += entry_hash(blob, payload.row);
    return rt_vec_push(&found->list, payload) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status check_descriptors(column_check *column, const rt_column *values,
                                      ramet_error *err) {
    const rt_listed_file *file = column->file;
    chunk_payloads found = {.column = column};
    ramet_status status = rt_descriptors_each(values, 0, values->length, list_payload, &found, err);
    rt_listed_payload *payloads = found.list.items;
    size_t count = found.list.count;
    if (status == RAMET_OK) status = rt_verify_payloads(column->job, NULL, payloads, count, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (payloads[i].problem == 0) continue;
        rt_mark mark = {payloads[i].problem - 1, file->data->column_ids[column->place],
                        payloads[i].row, 1, .payload = true};
        status = add_mark(column->job, file->ref->id, mark, err);
    }
    rt_free(payloads);
    return status;
}

static ramet_status check_chunk(column_check *column, size_t group, size_t rows, ramet_error *err) {
    rt_format_reader *reader = column->reader;
    const rt_listed_file *file = column->file;
    rt_digest stored = reader->digests[group * file->data->column_count + column->place];
    rt_column *values = NULL;
    rt_digest found;
    ramet_status status = reader->ops->read(
        reader, (rt_chunk){.group = group, .column = column->place}, 0, rows, &values, err);
    if (status == RAMET_OK) status = rt_column_digest(values, &found, err);
    if (status == RAMET_OK &&
        (!rt_digest_equal(found, stored) ||
         (file->blobs[column->place] && rt_descriptor_leaves(values->type) == 0))) {
        status = rt_fail(err, RAMET_CORRUPT, "%s is damaged: a chunk does not match its digest",
                         rt_file_path_of(file->ref->kind, file->ref->id).text);
    }
    if (status == RAMET_OK && file->blobs[column->place]) {
        status = check_descriptors(column, values, err);
    }
    rt_unref(values);
    return status;
}

typedef struct {
    const column_check *column;
    uint64_t first_row;
    uint32_t rows;
    uint64_t sum;
} list_sum;

static ramet_status add_entry(void *context, const rt_descriptor *blob, uint64_t row,
                              ramet_error *err) {
    (void)err;
    list_sum *list = context;
    row -= list->first_row;
    if (row < list->rows && supplies(list->column, (uint32_t)row))
        list->sum += entry_hash(blob, row);
    return RAMET_OK;
}

static ramet_status compare_list(const column_check *column, ramet_error *err) {
    const rt_listed_file *file = column->file;
    const rt_segment *segment = file->blobs[column->place];
    uint64_t id = file->data->column_ids[column->place];
    const rt_column_sidecar *list = rt_segment_sidecar(segment, id, RT_FILE_PAYLOADS);
    const rt_file_ref *blamed = file->ref;
    list_sum listed = {column, .rows = segment->rows};
    ramet_status status = RAMET_OK;
    if (list && list->written) {
        blamed = &list->sidecar.file;
        listed.first_row = list->sidecar.first_row;
        status = rt_payloads_each(file->bases, &list->sidecar, add_entry, &listed, err);
        /* The sidecar's own check marks any damage of its bytes. */
        if (rt_is_damage(status)) return RAMET_OK;
    }
    if (status == RAMET_OK && listed.sum != column->sum) {
        status = rt_fail(err, RAMET_CORRUPT, "the blob list of %s does not agree with its rows",
                         rt_file_path_of(file->ref->kind, file->ref->id).text);
    }
    rt_mark rows = {.column = id, .count = segment->rows};
    return blame_file(column->job, file->bases, blamed, rows, status, err);
}

typedef struct {
    rt_verify *job;
    const rt_listed_file *file;
    rt_format_reader *reader;
    atomic_bool marked;
} data_check;

static ramet_status check_column(void *context, size_t place, ramet_error *err) {
    data_check *data = context;
    const rt_listed_file *file = data->file;
    const uint64_t *starts = data->reader->group_starts;
    column_check column = {data->job, file, data->reader, .place = place};
    bool sound = true;
    ramet_status status = RAMET_OK;
    for (size_t group = 0; group < data->reader->group_count && status == RAMET_OK; group++) {
        column.first = file->data->first + (uint32_t)starts[group];
        rt_mark rows = {.column = file->data->column_ids[place],
                        .first = column.first,
                        .count = (uint32_t)(starts[group + 1] - starts[group])};
        status = check_chunk(&column, group, rows.count, err);
        sound = sound && status == RAMET_OK;
        status = blame_file(data->job, file->bases, file->ref, rows, status, err);
    }
    if (!sound) data->marked = true;
    return sound && file->blobs[place] ? compare_list(&column, err) : status;
}

static ramet_status check_data(rt_verify *job, const rt_listed_file *listed, ramet_error *err) {
    const rt_file_ref *ref = listed->ref;
    ramet_format format = ref->kind == RT_FILE_ARROW ? RAMET_FORMAT_ARROW : RAMET_FORMAT_PARQUET;
    size_t columns = listed->data->column_count;
    data_check data = {.job = job, .file = listed};
    rt_file *file = NULL;
    uint64_t size = 0;
    ramet_status status = rt_file_ref_open(listed->bases, ref, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &size, err);
    if (status == RAMET_OK) {
        status = rt_format_reader_open(format, file, &ref->fingerprint, &data.reader, err);
    }
    if (status == RAMET_OK &&
        (size != ref->fingerprint.size || data.reader->schema.type->child_count != columns ||
         data.reader->group_starts[data.reader->group_count] !=
             rt_segment_file_end(listed->segment, listed->data) - listed->data->first)) {
        status = rt_fail(err, RAMET_CORRUPT, "%s does not have the size that the log gives it",
                         file->name);
    }
    if (status == RAMET_OK)
        status = rt_in_lanes(NULL, RT_POOL_CPU, columns, check_column, &data, err);
    /* Marks on some chunks say more than one on the whole file would. */
    if (status == RAMET_OK && !data.marked) status = data.reader->ops->check(data.reader, err);
    rt_unref(data.reader);
    rt_unref(file);
    return status;
}

static ramet_status check_file(void *context, size_t index, ramet_error *err) {
    rt_verify *job = context;
    if (index < job->trusted_files) return RAMET_OK;
    const rt_listed_file *file = &job->files.items[index];
    ramet_status status =
        file->data ? check_data(job, file, err)
                   : rt_sidecar_check(file->bases, &(rt_sidecar){.file = *file->ref}, err);
    return blame_file(job, file->bases, file->ref, all_rows(file->segment, file->ref), status, err);
}

/* Each key must lead to its row; that of a deleted row may lead to a later one instead. */
static ramet_status compare_keys(const rt_listed_segment *listed, const rt_keys *keys,
                                 uint32_t first, ramet_error *err) {
    size_t count = keys->ends.count;
    uint32_t *which = rt_malloc_array(count, 2 * sizeof *which);
    if (!which) return rt_no_memory(err);
    uint32_t *found = which + count;
    for (uint32_t i = 0; i < count; i++) which[i] = i;
    ramet_status status = rt_run_find_many(listed->bases, listed->schema, listed->run, keys, which,
                                           count, found, err);
    for (uint32_t i = 0, row = first; i < count && status == RAMET_OK; i++, row++) {
        if (found[i] == row || (found[i] > row && found[i] < listed->run->rows &&
                                rt_bitmap_has(listed->run->deleted, row))) {
            continue;
        }
        status = rt_fail(err, RAMET_CORRUPT, "the key index does not lead to row %" PRIu32, row);
    }
    rt_free(which);
    return status;
}

static ramet_status stop_if_marked(void *context, const rt_file_ref *file, ramet_error *err) {
    (void)err;
    const rt_verify *job = context;
    return rt_map_find(&job->marks_of, (rt_bytes){file->id.bytes, sizeof file->id}) ? RAMET_CORRUPT
                                                                                    : RAMET_OK;
}

static bool is_marked(rt_verify *job, const rt_segment *segment) {
    rt_lock_take(&job->lock);
    bool marked = rt_segment_each_file(segment, stop_if_marked, job, NULL) != RAMET_OK;
    rt_lock_drop(&job->lock);
    return marked;
}

/* This reads as a lookup does, through the caches, which is sound once the bytes are checked. */
static ramet_status check_keys(void *context, size_t index, ramet_error *err) {
    rt_verify *job = context;
    const rt_listed_segment *listed = &job->segments.items[index];
    const rt_segment *segment = listed->run->segment;
    if (index < job->trusted_segments || rt_run_is_spanned(listed->run) || is_marked(job, segment))
        return RAMET_OK;
    rt_run_reader reader = rt_run_reader_of(listed->bases, listed->run);
    reader.once = true;
    rt_keys keys = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end = 0; first < segment->rows && status == RAMET_OK; first = end) {
        status = rt_run_keys(&reader, listed->schema, first, &end, &keys, err);
        if (status == RAMET_OK) status = compare_keys(listed, &keys, first, err);
    }
    rt_keys_release(&keys);
    rt_run_reader_release(&reader);
    const rt_file_ref *blamed =
        segment->keys.has_sidecar ? &segment->keys.sidecar.file : &segment->files[0].file;
    return blame_file(job, listed->bases, blamed, all_rows(segment, blamed), status, err);
}

/* An index that spans segments is checked once for all of them. */
static ramet_status check_spans(rt_verify *job, ramet_error *err) {
    const rt_listed_segment **listed = rt_calloc(job->segments.count, sizeof *listed);
    const rt_schema **schemas = rt_calloc(job->segments.count, sizeof *schemas);
    rt_run **runs = rt_calloc(job->segments.count, sizeof *runs);
    rt_key_groups groups = {0};
    size_t count = 0;
    ramet_status status = listed && schemas && runs ? RAMET_OK : rt_no_memory(err);
    for (size_t i = job->trusted_segments; i < job->segments.count && status == RAMET_OK; i++) {
        listed[count] = &job->segments.items[i];
        schemas[count] = listed[count]->schema;
        runs[count] = (rt_run *)listed[count]->run;
        count += !is_marked(job, runs[count]->segment);
    }
    if (status == RAMET_OK) status = rt_key_groups_spanned(runs, count, &groups, err);
    for (size_t i = 0; i < groups.list.count && status == RAMET_OK; i++) {
        const rt_key_group *group = &groups.list.items[i];
        const rt_listed_segment *one = listed[group->members->place];
        const rt_file_ref *file = &group->keys.sidecar.file;
        status = blame_file(job, one->bases, file, all_rows(one->run->segment, file),
                            rt_span_check(one->bases, group, schemas, err), err);
    }
    rt_key_groups_release(&groups);
    rt_free(runs);
    rt_free(schemas);
    rt_free(listed);
    return status;
}

ramet_status rt_verify_listed(rt_verify *job, ramet_error *err) {
    rt_pool pool = rt_storage_pool(job->repo->storage);
    job->counts.files = job->files.count;
    for (size_t i = 0; i < job->files.count; i++) {
        job->counts.bytes += job->files.items[i].ref->fingerprint.size;
    }
    ramet_status status = rt_in_lanes("files", pool, job->files.count, check_file, job, err);
    if (status == RAMET_OK) {
        status = rt_verify_payloads(job, "payloads", job->logged.items, job->logged.count, err);
    }
    if (status == RAMET_OK) status = check_spans(job, err);
    if (status != RAMET_OK) return status;
    return rt_in_lanes("keys", pool, job->segments.count, check_keys, job, err);
}
