/* Writing rows. Input is checked and staged first, without a lock; a plan then settles its keys. */
#include "api/handles.h"
#include "table/edit.h"
#include "table/intake.h"
#include "table/payloads.h"
#include "table/ticket.h"

/* A write whose input is being staged. It must not be moved. */
typedef struct {
    ramet_table *handle;
    rt_id id;
    bool stale; /* It was staged without asking for the newest head. */
    rt_put_plan plan;
    rt_snapshot *snapshot;
    const rt_table *table;
    uint64_t
        staged_at; /* The position of `snapshot`, or of an older one that a ticket was made at. */
    rt_staging staging;
    rt_table_writer to;
    rt_intake intake;
} writing;

typedef enum {
    STAGE_FILES,  /* Everything goes in files. */
    STAGE_ANY,    /* A small write goes in the log. */
    STAGE_HASTILY /* The same, on the head that the handle knows. */
} staging_style;

static ramet_status begin(writing *job, ramet_table *handle, ramet_write_mode mode,
                          staging_style style, ramet_error *err) {
    ramet_store *store = handle->store;
    /* A transaction holds all that it logs in memory, and copies it to commit. */
    size_t logged = store->transaction ? store->transaction->draft.encoded.len : 0;
    bool may_log = style != STAGE_FILES &&
                   logged <= RT_MIN(store->branch->repo->memory_bytes / 4, (uint64_t)1 << 30);
    *job = (writing){
        .handle = handle, .id = rt_store_commit_id(store), .stale = style == STAGE_HASTILY};
    if (mode != RAMET_INSERT && mode != RAMET_UPSERT)
        return rt_fail(err, RAMET_INVALID, "unknown write mode");
    ramet_status status = rt_store_check_writable(store, false, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, !job->stale, &job->snapshot, err);
    if (status == RAMET_OK) status = rt_capabilities_check(job->snapshot->needs, true, err);
    if (status == RAMET_OK) status = rt_snapshot_get(job->snapshot, handle->id, &job->table, err);
    if (status != RAMET_OK) return status;
    job->staged_at = job->snapshot->point.position;
    job->staging = rt_staging_start(job->snapshot->bases);
    job->intake =
        (rt_intake){&job->to.destination, mode, rt_commit_stamp(job->id), may_log, {0}, 0, false};
    return rt_table_writer_start(&job->to, job->table, &job->staging,
                                 may_log ? RT_SMALL_BYTES / 2 : 0,
                                 store->branch->repo->memory_bytes, err);
}

static ramet_status end_staging(writing *job, ramet_status status, ramet_error *err) {
    status = rt_table_writer_end(&job->to, status, err);
    if (status != RAMET_OK && job->table)
        rt_error_prefix(err, "table \"%s\"", job->table->schema->name);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

static void release(writing *job) {
    rt_run_list_release(&job->intake.runs);
    rt_staging_discard(&job->staging);
    rt_unref(job->snapshot);
}

static bool has_same_schema(const writing *job, const rt_snapshot *snapshot) {
    const rt_table *table = rt_snapshot_table(snapshot, job->handle->id);
    return table && job->table && table->schema->revision == job->table->schema->revision;
}

/* Names that were looked up in a stale schema may mean other columns by now. */
static ramet_status plan_put(void *context, rt_draft *draft, ramet_error *err) {
    writing *job = context;
    const rt_table *now = rt_snapshot_table(draft->snapshot, job->handle->id);
    if (job->stale ? !has_same_schema(job, draft->snapshot)
                   : now && !rt_schema_accepts(now->schema, job->table->schema)) {
        return rt_fail(err, RAMET_CONFLICT,
                       "the table's schema changed during the write; write again");
    }
    return rt_plan_put(&job->plan, draft, err);
}

static ramet_status put(writing *job, const ramet_write_options *options, ramet_commit *commit,
                        ramet_error *err) {
    ramet_store *store = job->handle->store;
    const rt_intake *intake = &job->intake;
    job->plan = (rt_put_plan){job->handle->id,    store->branch->repo->memory_bytes,
                              intake->mode,       intake->runs.items,
                              intake->runs.count, intake->given_keys};
    bool quick =
        intake->rows <= RT_SMALL_ROWS && (intake->runs.count == 0 || intake->runs.items[0]->logged);
    rt_write write = {.operation = intake->mode == RAMET_INSERT ? "insert" : "upsert",
                      .options = options,
                      .id = job->id,
                      .mode = quick ? RT_PLAN_LOCKED : RT_PLAN_AHEAD,
                      .plan = plan_put,
                      .context = job,
                      .staging = &job->staging,
                      .staged_at = job->staged_at};
    return rt_store_write(store, write, commit, err);
}

static ramet_status stage_stream(writing *job, ramet_table *table, ramet_write_mode mode,
                                 staging_style style, struct ArrowArrayStream *rows,
                                 ramet_error *err) {
    *job = (writing){0};
    if (!rows || !rows->release)
        return rt_fail(err, RAMET_INVALID, "the stream of rows is missing");
    rt_stream *stream = NULL;
    ramet_status status = rt_stream_import(rows, &stream, err);
    if (status == RAMET_OK) status = begin(job, table, mode, style, err);
    if (status == RAMET_OK) status = rt_intake_stream(&job->intake, stream, err);
    status = end_staging(job, status, err);
    rt_unref(stream);
    return status;
}

ramet_status ramet_table_write(ramet_table *table, ramet_write_mode mode,
                               struct ArrowArrayStream *rows, const ramet_write_options *options,
                               ramet_commit *commit, ramet_error *err) {
    writing job;
    ramet_status status = stage_stream(&job, table, mode, STAGE_ANY, rows, err);
    if (status == RAMET_OK) status = put(&job, options, commit, err);
    release(&job);
    return status;
}

/* Whether the rows can be staged a second time: none holds a callback that has been read. */
static bool can_repeat(const ramet_value *rows, size_t count) {
    for (const ramet_value *row = rows; row < rows + count; row++) {
        for (size_t i = 0; row->kind == RAMET_VALUE_STRUCT && i < row->as.list.count; i++) {
            if (row->as.list.items[i].kind == RAMET_VALUE_READER) return false;
        }
    }
    return true;
}

/* Whether a failure may be due only to the head having been stale. */
static bool was_misled(const writing *job) {
    rt_snapshot *head = NULL;
    bool misled = rt_store_snapshot(job->handle->store, true, &head, NULL) == RAMET_OK &&
                  !has_same_schema(job, head);
    rt_unref(head);
    return misled;
}

ramet_status ramet_table_write_rows(ramet_table *table, ramet_write_mode mode,
                                    const ramet_value *rows, size_t count,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    /* On S3, asking for the newest head first would double a small commit's requests. */
    bool hasty = table->store->branch->repo->storage->remote && count > 0 &&
                 count <= RT_SMALL_ROWS && can_repeat(rows, count);
    for (;; hasty = false) {
        writing job;
        ramet_status status = begin(&job, table, mode, hasty ? STAGE_HASTILY : STAGE_ANY, err);
        if (status == RAMET_OK) status = rt_intake_values(&job.intake, rows, count, err);
        status = end_staging(&job, status, err);
        if (status == RAMET_OK) status = put(&job, options, commit, err);
        bool refused =
            status == RAMET_INVALID || status == RAMET_NOT_FOUND || status == RAMET_CONFLICT;
        /* A stale head may also offer payloads to share that a cleanup has removed. */
        bool again = hasty && (status == RAMET_EXPIRED || (refused && was_misled(&job)));
        release(&job);
        if (!again) return status;
    }
}

ramet_status ramet_table_stage(ramet_table *table, struct ArrowArrayStream *rows, void **ticket,
                               size_t *ticket_len, ramet_error *err) {
    writing job;
    rt_buf bytes = {0};
    ramet_status status = stage_stream(&job, table, RAMET_UPSERT, STAGE_FILES, rows, err);
    if (status == RAMET_OK) status = rt_store_check_writable(table->store, true, err);
    /* The ticket outlives a power cut, so the state that it shares payloads with must too. */
    if (status == RAMET_OK && job.staging.borrowed.entries.count > 0) {
        status = rt_repo_make_durable(table->store->branch->repo, job.snapshot, err);
    }
    if (status == RAMET_OK) {
        status = rt_ticket_encode(table->store->branch->id, job.snapshot, job.table, &job.intake,
                                  &job.staging, &bytes, err);
    }
    if (status == RAMET_OK) {
        rt_staging_release(&job.staging);
        *ticket = bytes.data;
        *ticket_len = bytes.len;
    } else {
        rt_buf_release(&bytes);
    }
    release(&job);
    return status;
}

ramet_status ramet_table_commit_staged(ramet_table *table, ramet_write_mode mode,
                                       const ramet_value *tickets, size_t count,
                                       const ramet_write_options *options, ramet_commit *commit,
                                       ramet_error *err) {
    writing job;
    ramet_status status = begin(&job, table, mode, STAGE_FILES, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const ramet_value *ticket = &tickets[i];
        rt_bytes bytes = {0};
        if (ticket->kind == RAMET_VALUE_BINARY)
            bytes = (rt_bytes){ticket->as.bytes.data, ticket->as.bytes.len};
        status = rt_ticket_redeem(bytes, table->store->branch->id, job.table, &job.intake,
                                  &job.staging, &job.staged_at, err);
        if (status != RAMET_OK) rt_error_prefix(err, "ticket %zu", i);
    }
    status = end_staging(&job, status, err);
    if (status == RAMET_OK) status = put(&job, options, commit, err);
    release(&job);
    return status;
}

static ramet_status change(ramet_table *table, rt_write write, rt_change_plan plan,
                           const ramet_selection *selection, ramet_commit *commit,
                           ramet_error *err) {
    ramet_selection given;
    ramet_status status = rt_options(selection, &given, err);
    if (status != RAMET_OK) return status;
    if (!given.where == !given.keys) {
        return rt_fail(err, RAMET_INVALID, "rows are selected by exactly one of a filter and keys");
    }
    plan.table = table->id;
    plan.memory_bytes = table->store->branch->repo->memory_bytes;
    plan.selection = &given;
    write.mode = given.keys && given.key_count <= RT_SMALL_ROWS ? RT_PLAN_LOCKED : RT_PLAN_AHEAD;
    write.plan = rt_plan_change;
    write.context = &plan;
    return rt_store_write(table->store, write, commit, err);
}

ramet_status ramet_table_delete(ramet_table *table, const ramet_selection *selection,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    rt_write write = {.operation = "delete", .options = options};
    return change(table, write, (rt_change_plan){0}, selection, commit, err);
}

static ramet_status stage_settings(writing *job, const ramet_value *values, rt_columns *columns,
                                   rt_column **stored, ramet_error *err) {
    for (size_t i = 0; i < values->as.list.count; i++) {
        const ramet_value *value = &values->as.list.items[i];
        const rt_column_def *column;
        ramet_status status =
            rt_schema_find(job->table->schema, value->name, RAMET_INVALID, &column, err);
        if (status == RAMET_OK && rt_columns_have(columns, column->id)) {
            status = rt_fail(err, RAMET_INVALID, "column \"%s\" is given twice", value->name);
        }
        if (status == RAMET_OK && !rt_vec_push(columns, column)) status = rt_no_memory(err);
        if (status == RAMET_OK)
            status = rt_store_values(&job->to.destination, column, &value, 1, 0, &stored[i], err);
        if (status != RAMET_OK) return status;
    }
    return RAMET_OK;
}

ramet_status ramet_table_update(ramet_table *table, const ramet_value *values,
                                const ramet_selection *selection,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    if (!values || values->kind != RAMET_VALUE_STRUCT || values->as.list.count == 0) {
        return rt_fail(err, RAMET_INVALID, "an update sets at least one column, by name");
    }
    rt_column **stored = rt_calloc(values->as.list.count, sizeof *stored);
    if (!stored) return rt_no_memory(err);
    rt_columns columns = {0};
    writing job;
    /* No payload waits in the log here, where every updated row would get a copy of it. */
    ramet_status status = begin(&job, table, RAMET_UPSERT, STAGE_FILES, err);
    if (status == RAMET_OK) status = stage_settings(&job, values, &columns, stored, err);
    status = end_staging(&job, status, err);
    if (status == RAMET_OK) {
        rt_write write = {.operation = "update",
                          .options = options,
                          .id = job.id,
                          .staging = &job.staging,
                          .staged_at = job.staged_at};
        status = change(table, write, (rt_change_plan){.columns = &columns, .values = stored},
                        selection, commit, err);
    }
    rt_free(columns.items);
    rt_unref_array(stored, values->as.list.count);
    release(&job);
    return status;
}
