#include "maintain/cleanup/mark.h"

#include "base/env.h"
#include "log/read.h"
#include "segment/read.h"
#include "state/operation.h"
#include "state/payloads.h"

enum { PROGRESS_RECORDS = 256 };

rt_marker rt_marker_start(rt_repo *repo, rt_inventory *inventory, bool to_write) {
    rt_marker marker = {.repo = repo, .inventory = inventory, .to_write = to_write};
    for (size_t i = 0; i < inventory->files.count; i++) {
        marker.unknown_payloads += inventory->files.items[i].kind == RT_STORED_PAYLOAD;
    }
    return marker;
}

void rt_marker_release(rt_marker *marker) {
    rt_map_release(&marker->tables);
    rt_map_release(&marker->list_ids);
    rt_free(marker->lists.items);
    rt_free(marker->objects.items);
    rt_buf_release(&marker->location);
    *marker = (rt_marker){0};
}

ramet_status rt_own_key(const rt_bases *bases, rt_id base, rt_bytes path, rt_buf *scratch,
                        const char **key, ramet_error *err) {
    scratch->len = 0;
    ramet_status status = rt_bases_locate(bases, base, path, scratch, err);
    const char *location = rt_buf_text(scratch);
    if (status == RAMET_OK) status = rt_buf_status(scratch, err);
    if (status != RAMET_OK) return status;
    const char *root = bases->storage->uri;
    size_t len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    *key = strncmp(location, root, len) == 0 && location[len] == '/' ? location + len + 1 : NULL;
    return RAMET_OK;
}

static ramet_status find_file(rt_marker *marker, rt_id base, rt_bytes path, rt_stored_file **out,
                              ramet_error *err) {
    const char *key = NULL;
    ramet_status status = rt_own_key(marker->bases, base, path, &marker->location, &key, err);
    *out = key ? rt_inventory_find(marker->inventory, key) : NULL;
    return status;
}

static void mark(rt_marker *marker, rt_stored_file *file) {
    if (marker->visit) marker->visit(marker->context, file);
    if (file->use >= marker->use) return;
    marker->unknown_payloads -= file->kind == RT_STORED_PAYLOAD && file->use == RT_USE_UNKNOWN;
    file->use = marker->use;
    file->table = marker->table;
    file->branch = marker->branch;
}

static ramet_status mark_path(rt_marker *marker, rt_id base, rt_bytes path, ramet_error *err) {
    rt_stored_file *file;
    ramet_status status = find_file(marker, base, path, &file, err);
    if (file) mark(marker, file);
    return status;
}

static ramet_status mark_file(void *context, const rt_file_ref *ref, ramet_error *err) {
    return mark_path(context, ref->base, rt_str(rt_file_path_of(ref->kind, ref->id).text), err);
}

static ramet_status mark_object(void *context, const rt_descriptor *object, uint64_t row,
                                ramet_error *err) {
    (void)row;
    return mark_path(context, object->base, object->path, err);
}

static ramet_status collect_object(void *context, const rt_descriptor *object, uint64_t row,
                                   ramet_error *err) {
    (void)row;
    rt_marker *marker = context;
    rt_stored_file *file;
    ramet_status status = find_file(marker, object->base, object->path, &file, err);
    return !file || rt_vec_push(&marker->objects, file) ? status : rt_no_memory(err);
}

/* Sets `number` to the list's index plus one. */
static ramet_status read_list(rt_marker *marker, const rt_sidecar *sidecar, uint64_t *number,
                              ramet_error *err) {
    rt_marked_list list = {.first = marker->objects.count};
    ramet_status status = rt_progress("mark", marker->lists.count, 0, err);
    if (status == RAMET_OK) {
        status = rt_payloads_objects(marker->bases, sidecar, collect_object, marker, err);
    }
    if (status != RAMET_OK) return rt_expired_if_gone(status, err);
    list.count = marker->objects.count - list.first;
    if (!rt_vec_push(&marker->lists, list)) return rt_no_memory(err);
    *number = marker->lists.count;
    return RAMET_OK;
}

static ramet_status mark_list(rt_marker *marker, const rt_sidecar *sidecar, ramet_error *err) {
    bool expired = marker->use == RT_USE_EXPIRED;
    if (expired && marker->unknown_payloads == 0) return RAMET_OK;
    const rt_id *id = &sidecar->file.id;
    uint64_t *number = rt_map_insert(&marker->list_ids, (rt_bytes){id->bytes, sizeof *id}, NULL);
    if (!number) return rt_no_memory(err);
    ramet_status status = *number ? RAMET_OK : read_list(marker, sidecar, number, err);
    /* An earlier cleanup may have been interrupted after it removed this one. */
    if (status != RAMET_OK) return expired && status == RAMET_EXPIRED ? RAMET_OK : status;
    rt_marked_list *list = &marker->lists.items[*number - 1];
    if (list->use >= marker->use && !marker->visit) return RAMET_OK;
    list->use = RT_MAX(list->use, marker->use);
    for (size_t i = 0; i < list->count; i++) mark(marker, marker->objects.items[list->first + i]);
    return RAMET_OK;
}

static ramet_status mark_run(rt_marker *marker, const rt_run *run, ramet_error *err) {
    const rt_segment *segment = run->segment;
    if (!segment) return rt_run_each_object(marker->bases, run, mark_object, marker, err);
    ramet_status status = rt_segment_each_file(segment, mark_file, marker, err);
    for (size_t i = 0; i < segment->sidecar_count && status == RAMET_OK; i++) {
        const rt_column_sidecar *list = &segment->sidecars[i];
        if (list->kind != RT_FILE_PAYLOADS || !list->written) continue;
        status = mark_list(marker, &list->sidecar, err);
    }
    return status;
}

static ramet_status number_table(rt_marker *marker, const rt_table *table, ramet_error *err) {
    marker->table = 0;
    if (!table) return RAMET_OK;
    uint64_t *number = rt_map_insert(&marker->tables, rt_str(table->schema->name), NULL);
    if (!number) return rt_no_memory(err);
    if (!*number) *number = marker->tables.entries.count;
    marker->table = *number;
    return RAMET_OK;
}

static ramet_status mark_runs(rt_marker *marker, const rt_snapshot *state, const rt_table *table,
                              const rt_run_list *runs, ramet_error *err) {
    marker->bases = state->bases;
    ramet_status status = number_table(marker, table, err);
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        status = mark_run(marker, runs->items[i], err);
    }
    return status;
}

ramet_status rt_mark_state(rt_marker *marker, const rt_snapshot *state, ramet_error *err) {
    ramet_status status = rt_capabilities_check(state->needs, marker->to_write, err);
    for (size_t i = 0; i < state->tables.count && status == RAMET_OK; i++) {
        const rt_table *table = rt_tables_at(&state->tables, i);
        status = mark_runs(marker, state, table, &table->runs, err);
    }
    return status;
}

typedef struct {
    rt_marker *marker;
    rt_snapshot *state;
    rt_id branch;
    RT_VEC(rt_op) ops;
} walk;

/* Applies a record's operations, and keeps them. */
static ramet_status apply_ops(walk *job, const rt_log_record *record, ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status == RAMET_OK)
        status = rt_capabilities_check(header.needs, job->marker->to_write, err);
    while (status == RAMET_OK && in.len > 0) {
        if (!rt_vec_push(&job->ops, (rt_op){0})) return rt_no_memory(err);
        rt_op *op = &job->ops.items[job->ops.count - 1];
        status = rt_op_decode(&in, job->state, op, err);
        if (status == RAMET_OK) status = rt_op_apply(op, job->state, err);
    }
    return status == RAMET_CONFLICT ? RAMET_CORRUPT : status;
}

/* A record may bind a base after the runs that use it, so it is applied whole first. */
static ramet_status mark_record(void *context, const rt_log_record *record,
                                const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    walk *job = context;
    ramet_status status = apply_ops(job, record, err);
    for (size_t i = 0; i < job->ops.count; i++) {
        rt_op *op = &job->ops.items[i];
        if (status == RAMET_OK && op->runs.count > 0) {
            const rt_table *table = rt_snapshot_table(job->state, op->table);
            status = mark_runs(job->marker, job->state, table, &op->runs, err);
        }
        rt_op_release(op);
    }
    job->ops.count = 0;
    if (status == RAMET_OK) status = rt_snapshot_advance(job->state, job->branch, record, err);
    job->state->cursor = *after;
    if (status != RAMET_OK || after->position % PROGRESS_RECORDS) return status;
    return rt_progress("mark", job->marker->lists.count, 0, err);
}

ramet_status rt_mark_records(rt_marker *marker, rt_snapshot **state, rt_id branch, uint64_t last,
                             bool *ended, ramet_error *err) {
    rt_log_cursor cursor = rt_snapshot_cursor(*state, branch);
    if (cursor.position >= last) return RAMET_OK;
    walk job = {.marker = marker, .branch = branch};
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(marker->repo->catalog, branch, &log, err);
    if (status == RAMET_OK) status = rt_snapshot_copy(*state, &job.state, err);
    if (status == RAMET_OK) {
        rt_unref(*state);
        *state = job.state;
        status = rt_log_read(log, &cursor, last, mark_record, &job, ended, err);
    }
    rt_free(job.ops.items);
    rt_unref(log);
    return status;
}

ramet_status rt_mark_parts(rt_marker *marker, const rt_checkpoint *checkpoint, ramet_error *err) {
    marker->bases = marker->repo->bases;
    marker->table = 0;
    return rt_checkpoint_each_part(marker->repo, checkpoint, mark_file, marker, err);
}
