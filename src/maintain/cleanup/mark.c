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
    for (size_t i = 0; i < RT_COUNT(marker->marked); i++) rt_unref(marker->marked[i]);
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

/* Gives its index in the inventory, or SIZE_MAX. */
static ramet_status find_file(rt_marker *marker, rt_id base, rt_bytes path, size_t *out,
                              ramet_error *err) {
    rt_inventory *inventory = marker->inventory;
    const char *key = NULL;
    *out = SIZE_MAX;
    ramet_status status = rt_own_key(marker->bases, base, path, &marker->location, &key, err);
    if (!key) return status;
    const rt_stored_file *file = rt_inventory_find(inventory, key);
    if (file) *out = (size_t)(file - inventory->files.items);
    if (file || !marker->measures || marker->use != RT_USE_RETAINED) return RAMET_OK;
    status = rt_inventory_add_late(inventory, marker->repo->storage, key, err);
    if (status == RAMET_OK) {
        *out = inventory->files.count - 1;
        marker->unknown_payloads += inventory->files.items[*out].kind == RT_STORED_PAYLOAD;
    }
    marker->missed = marker->missed || status == RAMET_NOT_FOUND;
    return status == RAMET_NOT_FOUND || status == RAMET_INVALID ? RAMET_OK : status;
}

static void mark(rt_marker *marker, size_t index) {
    rt_stored_file *file = &marker->inventory->files.items[index];
    if (file->use < marker->use) {
        marker->unknown_payloads -= file->kind == RT_STORED_PAYLOAD && file->use == RT_USE_UNKNOWN;
        file->use = marker->use;
        file->table = marker->table;
        file->branch = marker->branch;
    }
    if (marker->visit) marker->visit(marker->context, index, !marker->losing);
}

static ramet_status mark_path(rt_marker *marker, rt_id base, rt_bytes path, ramet_error *err) {
    size_t file;
    ramet_status status = find_file(marker, base, path, &file, err);
    if (file != SIZE_MAX) mark(marker, file);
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
    size_t file;
    ramet_status status = find_file(marker, object->base, object->path, &file, err);
    return file == SIZE_MAX || rt_vec_push(&marker->objects, file) ? status : rt_no_memory(err);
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

static bool same_files(const rt_run *a, const rt_run *b) {
    return a->segment == b->segment && a->logged == b->logged;
}

/* The runs of `table` between those that it starts and ends with as `other` does. Borrowed. */
static rt_run_list own_runs(const rt_table *table, const rt_table *other) {
    rt_run_list own = table->runs;
    rt_run_list rest = other ? other->runs : (rt_run_list){0};
    for (; own.count > 0 && rest.count > 0 && same_files(*own.items, *rest.items);
         own.count--, rest.count--) {
        own.items++;
        rest.items++;
    }
    while (own.count > 0 && rest.count > 0 &&
           same_files(own.items[own.count - 1], rest.items[rest.count - 1])) {
        own.count--;
        rest.count--;
    }
    return own;
}

/* Marks the runs of `state` that `other` lacks. The same run means other files under other bases.
 */
static ramet_status mark_beyond(rt_marker *marker, const rt_snapshot *state,
                                const rt_snapshot *other, ramet_error *err) {
    const rt_tables none = {0};
    rt_table_changes changes = {0};
    bool alike = other && other->bases == state->bases;
    ramet_status status =
        rt_tables_compare(alike ? &other->tables : &none, &state->tables, &changes, err);
    for (size_t i = 0; i < changes.count && changes.items[i].after && status == RAMET_OK; i++) {
        const rt_table_change *change = &changes.items[i];
        rt_run_list runs = own_runs(change->after, change->before);
        status = mark_runs(marker, state, change->after, &runs, err);
    }
    rt_free(changes.items);
    return status;
}

ramet_status rt_mark_state(rt_marker *marker, const rt_snapshot *state, ramet_error *err) {
    const rt_snapshot *previous = marker->marked[marker->use];
    ramet_status status = rt_capabilities_check(state->needs, marker->to_write, err);
    if (status == RAMET_OK) status = mark_beyond(marker, state, previous, err);
    if (status == RAMET_OK && marker->visit && previous) {
        marker->losing = true;
        status = mark_beyond(marker, previous, state, err);
        marker->losing = false;
    }
    if (status != RAMET_OK) return status;
    marker->marked[marker->use] = rt_ref(state);
    rt_unref(previous);
    return RAMET_OK;
}

typedef struct {
    rt_marker *marker;
    rt_snapshot *state;
    rt_id branch;
    int64_t last_time_us;
    RT_VEC(rt_op) ops;
} walk;

static ramet_status unshare(walk *job, ramet_error *err) {
    rt_snapshot *shared = job->state;
    if (shared->object.refs == 1) return RAMET_OK;
    ramet_status status = rt_snapshot_copy(shared, &job->state, err);
    if (status == RAMET_OK) rt_unref(shared);
    return status;
}

/* Applies a record's operations, and keeps them. */
static ramet_status apply_ops(walk *job, const rt_log_record *record, bool *stop,
                              ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    *stop = status == RAMET_OK && header.time_us > job->last_time_us;
    if (*stop) return RAMET_OK;
    if (status == RAMET_OK)
        status = rt_capabilities_check(header.needs, job->marker->to_write, err);
    if (status == RAMET_OK) status = unshare(job, err);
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
    walk *job = context;
    ramet_status status = apply_ops(job, record, stop, err);
    if (*stop) return status;
    for (size_t i = 0; i < job->ops.count; i++) {
        rt_op *op = &job->ops.items[i];
        if (status == RAMET_OK && op->runs.count > 0 && job->marker->use != RT_USE_UNKNOWN) {
            const rt_table *table = rt_snapshot_table(job->state, op->table);
            status = mark_runs(job->marker, job->state, table, &op->runs, err);
        }
        rt_op_release(op);
    }
    job->ops.count = 0;
    if (status == RAMET_OK) status = rt_snapshot_advance(job->state, job->branch, record, err);
    if (status != RAMET_OK) return status;
    job->state->cursor = *after;
    if (job->marker->passed) job->marker->passed(job->marker->context, job->state);
    if (after->position % PROGRESS_RECORDS) return RAMET_OK;
    return rt_progress("mark", job->marker->lists.count, 0, err);
}

ramet_status rt_mark_records(rt_marker *marker, rt_snapshot **state, rt_id branch, rt_target target,
                             bool *ended, ramet_error *err) {
    rt_log_cursor cursor = rt_snapshot_cursor(*state, branch);
    if (cursor.position >= target.position) return RAMET_OK;
    walk job = {marker, *state, branch, .last_time_us = target.time_us};
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(marker->repo->catalog, branch, &log, err);
    if (status == RAMET_OK)
        status = rt_log_read(log, &cursor, target.position, mark_record, &job, ended, err);
    *state = job.state;
    rt_free(job.ops.items);
    rt_unref(log);
    return status;
}

ramet_status rt_mark_parts(rt_marker *marker, const rt_checkpoint *checkpoint, ramet_error *err) {
    marker->bases = marker->repo->bases;
    marker->table = 0;
    return rt_checkpoint_each_part(marker->repo, checkpoint, mark_file, marker, err);
}
