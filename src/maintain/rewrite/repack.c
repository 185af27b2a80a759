#include "maintain/rewrite/repack.h"

#include "base/env.h"
#include "blob/read.h"
#include "maintain/cleanup/mark.h"
#include "maintain/rewrite/compact.h"
#include "segment/read.h"
#include "state/payloads.h"

enum { TINY_PACK_BYTES = 1 << 20, WINDOW_BYTES = 16 << 20, ATTEMPTS = 16 };

typedef struct {
    uint64_t size;
    uint64_t live;
    bool chosen;
} pack;

/* The repacking of one table, as one snapshot has it. */
typedef struct {
    const rt_bases *bases;
    const rt_table *table;
    rt_map pack_keys; /* Their indices. */
    RT_VEC(pack) packs;
    rt_map payloads; /* Those that were weighed, and later moved, since rows may share them. */
    rt_buf scratch;
    const rt_run *run; /* The one being looked at... */
    bool affected;     /* ...and whether the column refers to a chosen pack. */
    rt_table_writer to;
    rt_run_list inputs;
    rt_run_list outputs;
    size_t replaced;
} repacking;

/* Sets `out` to NULL unless the payload is in a pack of this store. */
static ramet_status find_pack(repacking *job, const rt_descriptor *blob, pack **out,
                              ramet_error *err) {
    const char *key = NULL;
    ramet_status status = RAMET_OK;
    *out = NULL;
    if (blob->kind == RT_BLOB_PACKED) {
        status = rt_own_key(job->bases, blob->base, blob->path, &job->scratch, &key, err);
    }
    if (!key) return status;
    bool added;
    uint64_t *index = rt_map_insert(&job->pack_keys, rt_str(key), &added);
    if (!index || (added && !rt_vec_push(&job->packs, (pack){0}))) return rt_no_memory(err);
    if (added) *index = job->packs.count - 1;
    *out = &job->packs.items[*index];
    if (!added) return RAMET_OK;
    rt_file *file = NULL;
    status = rt_bases_open(job->bases, blob->base, blob->path, false, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &(*out)->size, err);
    rt_unref(file);
    return status;
}

/* Sets `first` unless the payload was met before. */
static ramet_status meet(repacking *job, const pack *holder, const rt_descriptor *blob, bool *first,
                         ramet_error *err) {
    const uint64_t place[] = {(uint64_t)(holder - job->packs.items), blob->position, blob->size};
    rt_bytes key = {(const uint8_t *)place, sizeof place};
    return rt_map_insert(&job->payloads, key, first) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status weigh_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                  ramet_error *err) {
    repacking *job = context;
    if (row >= job->run->rows) {
        return rt_fail(err, RAMET_CORRUPT, "a blob list names a row that its segment lacks");
    }
    pack *holder;
    ramet_status status = find_pack(job, blob, &holder, err);
    if (status != RAMET_OK || !holder || rt_bitmap_has(job->run->deleted, (uint32_t)row)) {
        return status;
    }
    bool first = false;
    status = meet(job, holder, blob, &first, err);
    if (first) holder->live += blob->size;
    return status;
}

/* Visits the payloads of one column of `job->run`. */
static ramet_status each_payload(repacking *job, const rt_column_def *column, rt_payload_fn visit,
                                 ramet_error *err) {
    const rt_segment *segment = job->run->segment;
    const rt_column_sidecar *list =
        segment ? rt_segment_sidecar(segment, column->id, RT_FILE_PAYLOADS) : NULL;
    if (!list || !list->written) return RAMET_OK;
    return rt_payloads_each(job->bases, &list->sidecar, visit, job, err);
}

static ramet_status weigh_packs(repacking *job, ramet_error *err) {
    const rt_run_list *runs = &job->table->runs;
    const rt_schema *schema = job->table->schema;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        job->run = runs->items[i];
        status = rt_progress("weigh", i, runs->count, err);
        for (size_t j = 0; j < schema->count && status == RAMET_OK; j++) {
            status = each_payload(job, &schema->columns[j], weigh_payload, err);
        }
    }
    rt_map_release(&job->payloads);
    return status;
}

/* A tiny pack is worth copying only to join it with another. Gives whether any is chosen. */
static bool choose_packs(repacking *job, bool full) {
    size_t candidates = 0;
    bool any_dead = false;
    for (size_t i = 0; i < job->packs.count; i++) {
        pack *one = &job->packs.items[i];
        bool dead = one->live < (full ? one->size : one->size - one->size / 2);
        one->chosen = dead || one->size < TINY_PACK_BYTES;
        candidates += one->chosen;
        any_dead = any_dead || dead;
    }
    return any_dead || candidates > 1;
}

static ramet_status notice_chosen(void *context, const rt_descriptor *blob, uint64_t row,
                                  ramet_error *err) {
    (void)row;
    repacking *job = context;
    pack *holder = NULL;
    ramet_status status = job->affected ? RAMET_OK : find_pack(job, blob, &holder, err);
    if (holder && holder->chosen) job->affected = true;
    return status;
}

/* Payloads that are to move, in the order of their rows. They are read together. */
typedef struct {
    RT_VEC(rt_descriptor *) blobs;
    RT_VEC(rt_blob_request) requests; /* For those that have not moved before. */
    uint64_t bytes;
} window;

static ramet_status move_window(repacking *job, window *due, ramet_error *err) {
    if (due->blobs.count == 0) return RAMET_OK;
    uint8_t *room = rt_malloc(due->bytes);
    if (!room) return rt_no_memory(err);
    rt_blob_request *requests = due->requests.items;
    for (size_t i = 0, at = 0; i < due->requests.count; at += requests[i++].blob.size)
        requests[i].dst = room + at;
    ramet_status status =
        due->requests.count ? rt_blob_read_many(requests, due->requests.count, err) : RAMET_OK;
    for (size_t i = 0; i < due->requests.count && status == RAMET_OK; i++) {
        rt_descriptor *blob = &requests[i].blob;
        blob->data = (rt_bytes){requests[i].dst, blob->size};
        status = rt_blob_move(job->to.destination.blobs, blob, &(rt_descriptor){0}, err);
    }
    /* Each has moved by now, so this only asks where to. */
    for (size_t i = 0; i < due->blobs.count && status == RAMET_OK; i++) {
        rt_descriptor old = *due->blobs.items[i];
        status = rt_blob_move(job->to.destination.blobs, &old, due->blobs.items[i], err);
    }
    rt_free(room);
    due->blobs.count = due->requests.count = due->bytes = 0;
    return status;
}

/* A deleted row gets an empty payload, which keeps no pack alive. */
static ramet_status move_payload(repacking *job, window *due, uint32_t row, rt_descriptor *blob,
                                 ramet_error *err) {
    pack *holder;
    ramet_status status = find_pack(job, blob, &holder, err);
    if (status != RAMET_OK || !holder || !holder->chosen) return status;
    if (rt_bitmap_has(job->run->deleted, row)) {
        *blob = (rt_descriptor){.kind = RT_BLOB_INLINE};
        return RAMET_OK;
    }
    bool first = false;
    blob->data = (rt_bytes){0};
    status = rt_progress("repack", row, job->run->rows, err);
    if (status == RAMET_OK) status = meet(job, holder, blob, &first, err);
    if (status != RAMET_OK) return status;
    /* One that is larger than a window is streamed instead. */
    bool fetched = first && blob->size <= WINDOW_BYTES;
    if (!rt_vec_push(&due->blobs, blob) ||
        (fetched && !rt_vec_push(&due->requests, (rt_blob_request){job->bases, *blob, NULL}))) {
        return rt_no_memory(err);
    }
    if (fetched) due->bytes += blob->size;
    return due->bytes < WINDOW_BYTES ? RAMET_OK : move_window(job, due, err);
}

typedef struct {
    repacking *job;
    uint32_t first; /* The row at which the column starts. */
} moving;

static ramet_status move_payloads(void *context, const rt_leaf_items *leaf, rt_column **out,
                                  ramet_error *err) {
    const moving *rows = context;
    repacking *job = rows->job;
    const rt_column *old = leaf->values;
    rt_descriptor *blobs = rt_malloc_array(old->length, sizeof *blobs);
    const rt_descriptor **present = rt_calloc(old->length, sizeof *present);
    window due = {0};
    ramet_status status = blobs && present ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < old->length && status == RAMET_OK; i++) {
        if (!rt_column_valid(old, i)) continue;
        present[i] = &blobs[i];
        status = rt_descriptor_at(old, i, &blobs[i], err);
        if (status == RAMET_OK)
            status = move_payload(job, &due, rows->first + (uint32_t)rt_leaf_row(leaf, i),
                                  &blobs[i], err);
    }
    if (status == RAMET_OK) status = move_window(job, &due, err);
    if (status == RAMET_OK) status = rt_descriptor_column(present, old->length, out, err);
    rt_free(due.blobs.items);
    rt_free(due.requests.items);
    rt_free(present);
    rt_free(blobs);
    return status;
}

static ramet_status rewrite_stretch(repacking *job, rt_run_reader *reader,
                                    const rt_columns *columns, uint32_t first, uint32_t end,
                                    rt_run_writer *writer, ramet_error *err) {
    rt_column **values = rt_calloc(columns->count, sizeof *values);
    ramet_status status = values ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        rt_column *old = NULL;
        status = rt_run_read(reader, columns->items[i], first, end - first, &old, err);
        if (status == RAMET_OK)
            status =
                rt_blob_map(old, old->type, move_payloads, &(moving){job, first}, &values[i], err);
        rt_unref(old);
    }
    if (status == RAMET_OK) status = writer->add(writer, values, err);
    rt_unref_array(values, columns->count);
    return status;
}

static ramet_status rewrite_columns(repacking *job, const rt_columns *columns, ramet_error *err) {
    const rt_run *run = job->run;
    rt_run_reader reader = rt_run_reader_of(job->bases, run);
    reader.once = true;
    rt_run_writer *writer = NULL;
    ramet_status status = rt_run_extender_new(&job->to.destination, run, columns, 0, &writer, err);
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = run->rows;
        status = rt_run_stretch(&reader, columns, first, &end, err);
        if (status != RAMET_OK) break;
        status = rewrite_stretch(job, &reader, columns, first, end, writer, err);
    }
    if (status == RAMET_OK) status = writer->finish(writer, &job->outputs, err);
    if (status == RAMET_OK) status = rt_run_list_add(&job->inputs, rt_ref(run), err);
    rt_unref(writer);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status rewrite_run(repacking *job, const rt_run *run, ramet_error *err) {
    const rt_schema *schema = job->table->schema;
    rt_columns columns = {0};
    ramet_status status = RAMET_OK;
    job->run = run;
    for (size_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        job->affected = false;
        status = each_payload(job, &schema->columns[i], notice_chosen, err);
        if (job->affected && !rt_vec_push(&columns, &schema->columns[i])) {
            status = rt_no_memory(err);
        }
    }
    if (status == RAMET_OK && columns.count > 0) status = rewrite_columns(job, &columns, err);
    rt_free(columns.items);
    return status;
}

/* Passes over the runs that others have rewritten meanwhile, so that they cannot starve the rest.
 */
static ramet_status plan_replacements(void *context, rt_draft *draft, ramet_error *err) {
    repacking *job = context;
    ramet_status status = RAMET_OK;
    job->replaced = 0;
    for (size_t i = 0; i < job->inputs.count && status == RAMET_OK; i++) {
        const rt_table *now = rt_snapshot_table(draft->snapshot, job->table->schema->table_id);
        if (!now || rt_table_run_of(now, job->inputs.items[i]->serial, 0) == now->runs.count) {
            continue;
        }
        status = rt_draft_replace(draft, job->table, &job->inputs.items[i], 1,
                                  &job->outputs.items[i], 1, err);
        job->replaced++;
    }
    return status;
}

static void count_packs(const repacking *job, rt_repack_counts *counts) {
    counts->segments += job->replaced;
    for (size_t i = 0; i < job->packs.count; i++) {
        const pack *one = &job->packs.items[i];
        if (!one->chosen) continue;
        counts->packs++;
        counts->bytes_moved += one->live;
        counts->bytes_released += one->size - RT_MIN(one->live, one->size);
    }
}

static ramet_status rewrite_table(repacking *job, rt_branch *branch, const rt_snapshot *head,
                                  rt_repack_counts *counts, ramet_error *err) {
    rt_staging staging = rt_staging_start(head->bases);
    ramet_status status =
        rt_table_writer_start(&job->to, job->table, &staging, 0, branch->repo->memory_bytes, err);
    for (size_t i = 0; i < job->table->runs.count && status == RAMET_OK; i++) {
        status = rewrite_run(job, job->table->runs.items[i], err);
    }
    status = rt_table_writer_end(&job->to, status, err);
    rt_write write = {.plan = plan_replacements,
                      .context = job,
                      .staging = &staging,
                      .staged_at = head->point.position};
    if (status == RAMET_OK) status = rt_branch_write(branch, &write, NULL, NULL, err);
    rt_staging_discard(&staging);
    if (status == RAMET_OK && job->replaced > 0) count_packs(job, counts);
    if (status != RAMET_OK || job->replaced == job->inputs.count) return status;
    return rt_fail(err, RAMET_CONFLICT, "other writers keep rewriting its rows; try again");
}

static ramet_status repack_table(rt_branch *branch, const rt_snapshot *head, const rt_table *table,
                                 bool full, rt_repack_counts *counts, ramet_error *err) {
    repacking job = {.bases = head->bases, .table = table};
    ramet_status status = weigh_packs(&job, err);
    if (status == RAMET_OK && choose_packs(&job, full)) {
        status = rewrite_table(&job, branch, head, counts, err);
    }
    rt_run_list_release(&job.inputs);
    rt_run_list_release(&job.outputs);
    rt_map_release(&job.pack_keys);
    rt_map_release(&job.payloads);
    rt_free(job.packs.items);
    rt_buf_release(&job.scratch);
    if (status != RAMET_OK) rt_error_prefix(err, "repacking table \"%s\"", table->schema->name);
    return status;
}

static bool lost_race(ramet_status status) {
    return status == RAMET_CONFLICT || status == RAMET_EXPIRED || status == RAMET_NOT_FOUND;
}

ramet_status rt_branch_repack(rt_branch *branch, bool full, rt_repack_counts *counts,
                              ramet_error *err) {
    uint64_t tried_at = UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        rt_rewrite_counts flushed = {0};
        rt_snapshot *head = NULL;
        ramet_status status = rt_branch_rewrite(branch, RT_POLICY_FLUSH, UINT64_MAX, &flushed, err);
        if (status == RAMET_OK) status = rt_branch_head(branch, true, &head, err);
        if (status != RAMET_OK) return status;
        for (size_t i = 0; i < head->tables.count && status == RAMET_OK; i++) {
            status = repack_table(branch, head, rt_tables_at(&head->tables, i), full, counts, err);
        }
        bool moved = head->point.position != tried_at;
        tried_at = head->point.position;
        rt_unref(head);
        if (!lost_race(status)) return status;
        /* With nobody else at work, a file that is gone is damage. */
        if (!moved && status != RAMET_CONFLICT) return RAMET_CORRUPT;
    }
    return rt_fail(err, RAMET_CONFLICT,
                   "other writers keep rewriting the rows that are to be repacked; try again");
}
