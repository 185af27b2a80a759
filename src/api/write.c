/* Writing rows. Input is checked and staged first, without a lock; a plan then settles its keys. */
#include "api/handles.h"
#include "arrow/lookahead.h"
#include "arrow/value.h"
#include "maintain/cleanup/staged.h"
#include "segment/span.h"
#include "state/payloads.h"
#include "write/assign.h"
#include "write/complete.h"
#include "write/intake.h"
#include "write/ticket.h"

enum { TICKET_TRIES = 16 }; /* Each cleanup that comes between has them checked again. */

/* A write whose input is being staged. It must not be moved. */
typedef struct {
    ramet_table *handle;
    rt_id id;
    bool stale; /* It was staged without asking for the newest head. */
    rt_put_plan plan;
    const ramet_selection *scope; /* Set for a sync. */
    rt_redeemed tickets;
    rt_snapshot *snapshot;
    const rt_table *table;
    uint64_t staged_at; /* The position of `snapshot`, or an older one from a ticket. */
    rt_staging staging;
    rt_table_writer to;
    rt_intake intake;
    rt_evolution evolution;
} writing;

typedef enum {
    STAGE_FILES, /* Everything goes in files. */
    STAGE_ANY    /* A small write goes in the log. */
} staging_style;

static ramet_status begin(writing *job, ramet_table *handle, ramet_write_mode mode,
                          staging_style style, bool stale, ramet_error *err) {
    ramet_store *store = handle->store;
    bool may_log = style != STAGE_FILES && rt_store_may_log(store);
    *job = (writing){.handle = handle, .id = rt_store_commit_id(store), .stale = stale};
    if ((unsigned)mode > RAMET_INSERT_NEW) return rt_fail(err, RAMET_INVALID, "unknown write mode");
    ramet_status status = rt_store_check_writable(store, false, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, !job->stale, &job->snapshot, err);
    if (status == RAMET_OK) status = rt_capabilities_check(job->snapshot->needs, true, err);
    if (status == RAMET_OK) status = rt_snapshot_get(job->snapshot, handle->id, &job->table, err);
    if (status != RAMET_OK) return status;
    job->staged_at = job->snapshot->point.position;
    job->staging = rt_staging_start(job->snapshot->bases);
    job->intake = (rt_intake){.destination = &job->to.destination,
                              .mode = mode,
                              .stamp = rt_commit_stamp(job->id),
                              .may_log = may_log};
    job->evolution.to = &job->to;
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
    rt_unref(job->evolution.schema);
    rt_unref(job->snapshot);
}

static bool has_same_schema(const writing *job, const rt_snapshot *snapshot) {
    const rt_table *table = rt_snapshot_table(snapshot, job->handle->id);
    return table && job->table && table->schema->revision == job->table->schema->revision;
}

/* Names that were looked up in a stale schema may mean other columns by now. */
static ramet_status check_schema(const writing *job, const rt_draft *draft, ramet_error *err) {
    const rt_table *now = rt_snapshot_table(draft->snapshot, job->handle->id);
    if (job->stale ? has_same_schema(job, draft->snapshot)
                   : !now || rt_schema_accepts(now->schema, job->table->schema)) {
        return RAMET_OK;
    }
    return rt_fail(err, RAMET_CONFLICT, "the table's schema changed during the write; write again");
}

static ramet_status plan_put(void *context, rt_draft *draft, ramet_error *err) {
    writing *job = context;
    ramet_status status = check_schema(job, draft, err);
    if (status == RAMET_OK)
        status = rt_evolution_apply(&job->evolution, job->table->schema, draft, err);
    if (status != RAMET_OK) return status;
    draft->tickets = job->tickets;
    if (job->scope) return rt_plan_sync(&job->plan, job->scope, draft, err);
    bool skips = job->plan.mode == RAMET_INSERT_NEW;
    return (skips ? rt_plan_insert_new : rt_plan_rows)(&job->plan, draft, err);
}

static ramet_status put(writing *job, const ramet_write_options *options, ramet_commit *commit,
                        ramet_error *err) {
    ramet_store *store = job->handle->store;
    const rt_intake *intake = &job->intake;
    const char *operation = job->scope                     ? "sync"
                            : intake->mode == RAMET_UPSERT ? "upsert"
                                                           : "insert";
    if (intake->mode == RAMET_UPSERT && intake->rows > 0 && !intake->given_keys) {
        return rt_fail(err, RAMET_INVALID,
                       "table \"%s\" has no key to %s by; insert the rows, or give their _id",
                       job->table->schema->name, operation);
    }
    ramet_status status = rt_runs_span(&job->staging, job->table->schema, &job->intake.runs, err);
    if (status != RAMET_OK) return status == RAMET_IN_DOUBT ? RAMET_IO : status;
    job->plan = (rt_put_plan){job->handle->id,
                              store->branch->repo->memory_bytes,
                              intake->mode,
                              intake->runs.items,
                              intake->runs.count,
                              intake->given_keys,
                              rt_store_may_log(store),
                              0};
    bool quick = !job->scope && intake->rows <= RT_SMALL_ROWS &&
                 (intake->runs.count == 0 || intake->runs.items[0]->logged);
    rt_write write = {.operation = operation,
                      .options = options,
                      .id = job->id,
                      .mode = quick ? RT_PLAN_LOCKED : RT_PLAN_AHEAD,
                      .plan = plan_put,
                      .context = job,
                      .staging = &job->staging,
                      .staged_at = job->staged_at};
    return rt_store_write(store, write, commit, err);
}

/* Whether a failure may be due only to the head having been stale. If there is no head to compare,
 * as when the branch was deleted, the next attempt says why. */
static bool was_misled(const writing *job) {
    rt_snapshot *head = NULL;
    bool misled = rt_store_snapshot(job->handle->store, true, &head, NULL) != RAMET_OK ||
                  !has_same_schema(job, head);
    rt_unref(head);
    return misled;
}

/* What a caller asked for. Each kind of write uses some of it. */
typedef struct {
    ramet_table *table;
    ramet_write_mode mode;
    const ramet_write_options *options;
    ramet_commit *commit;
    const ramet_value *values;
    size_t count;
    rt_lookahead *stream;
    const ramet_selection *selection;
    const ramet_value *expressions;
} request;

typedef ramet_status (*attempt_fn)(writing *job, const request *asked, bool stale,
                                   ramet_error *err);

static bool is_remote(const ramet_table *table) {
    return table->store->branch->repo->storage->remote;
}

/* On S3, asking for the newest head first would double a small commit's requests. So a write that
 * is `repeatable` is first tried on the head that the handle knows. */
static ramet_status write_with(attempt_fn attempt, const request *asked, bool repeatable,
                               ramet_error *err) {
    for (bool stale = repeatable && is_remote(asked->table);; stale = false) {
        writing job;
        ramet_status status = attempt(&job, asked, stale, err);
        bool refused =
            status == RAMET_INVALID || status == RAMET_NOT_FOUND || status == RAMET_CONFLICT;
        /* A stale head may also offer payloads to share that a cleanup has removed. */
        bool again = stale && (status == RAMET_EXPIRED || (refused && was_misled(&job)));
        /* Writers that add the same column at once are not at odds. */
        again = again || (repeatable && job.evolution.schema && status == RAMET_CONFLICT &&
                          was_misled(&job));
        release(&job);
        if (!again) return status;
    }
}

static ramet_status import_rows(struct ArrowArrayStream *rows, rt_stream **out, ramet_error *err) {
    if (!rows || !rows->release)
        return rt_fail(err, RAMET_INVALID, "the stream of rows is missing");
    ramet_status status = rt_stream_import(rows, out, err);
    if (status == RAMET_OK) rt_stream_let_drift(*out);
    return status;
}

static bool evolves(const ramet_write_options *options) {
    ramet_write_options given;
    return options && rt_options(options, &given, NULL) == RAMET_OK && given.evolve;
}

static ramet_status attempt_stream(writing *job, const request *asked, bool stale,
                                   ramet_error *err) {
    ramet_status status = begin(job, asked->table, asked->mode, STAGE_ANY, stale, err);
    if (evolves(asked->options)) job->intake.evolution = &job->evolution;
    if (status == RAMET_OK)
        status = rt_intake_stream(&job->intake, rt_lookahead_start(asked->stream), err);
    job->scope = asked->selection;
    status = end_staging(job, status, err);
    return status == RAMET_OK ? put(job, asked->options, asked->commit, err) : status;
}

static ramet_status write_stream(ramet_table *table, ramet_write_mode mode,
                                 struct ArrowArrayStream *rows, const ramet_selection *scope,
                                 const ramet_write_options *options, ramet_commit *commit,
                                 ramet_error *err) {
    rt_lookahead stream = {0};
    ramet_status status = import_rows(rows, &stream.source, err);
    if (status == RAMET_OK && (is_remote(table) || evolves(options)))
        status = rt_lookahead_fill(&stream, RT_SMALL_ROWS, RT_SMALL_BYTES, err);
    request asked = {table, mode, options, commit, .stream = &stream, .selection = scope};
    if (status == RAMET_OK)
        status = write_with(attempt_stream, &asked, stream.whole && stream.count > 0, err);
    rt_lookahead_release(&stream);
    return status;
}

ramet_status ramet_table_write(ramet_table *table, ramet_write_mode mode,
                               struct ArrowArrayStream *rows, const ramet_write_options *options,
                               ramet_commit *commit, ramet_error *err) {
    return write_stream(table, mode, rows, NULL, options, commit, err);
}

static ramet_status copy_scope(const ramet_selection *scope, ramet_selection *out,
                               ramet_error *err) {
    ramet_status status = rt_options(scope, out, err);
    if (status != RAMET_OK || !out->where || !out->keys) return status;
    return rt_fail(err, RAMET_INVALID, "a sync is limited by a filter or by keys, not both");
}

ramet_status ramet_table_sync(ramet_table *table, struct ArrowArrayStream *rows,
                              const ramet_selection *scope, const ramet_write_options *options,
                              ramet_commit *commit, ramet_error *err) {
    ramet_selection given;
    ramet_status status = copy_scope(scope, &given, err);
    if (status == RAMET_OK)
        return write_stream(table, RAMET_UPSERT, rows, &given, options, commit, err);
    if (rows && rows->release) rows->release(rows);
    return status;
}

static ramet_status attempt_rows(writing *job, const request *asked, bool stale, ramet_error *err) {
    ramet_status status = begin(job, asked->table, asked->mode, STAGE_ANY, stale, err);
    if (evolves(asked->options)) job->intake.evolution = &job->evolution;
    if (status == RAMET_OK)
        status = rt_intake_values(&job->intake, asked->values, asked->count, err);
    job->scope = asked->selection;
    status = end_staging(job, status, err);
    return status == RAMET_OK ? put(job, asked->options, asked->commit, err) : status;
}

ramet_status ramet_table_write_rows(ramet_table *table, ramet_write_mode mode,
                                    const ramet_value *rows, size_t count,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    request asked = {table, mode, options, commit, .values = rows, .count = count};
    bool small = count > 0 && count <= RT_SMALL_ROWS;
    return write_with(attempt_rows, &asked, small && !rt_values_hold_reader(rows, count), err);
}

ramet_status ramet_table_sync_rows(ramet_table *table, const ramet_value *rows, size_t count,
                                   const ramet_selection *scope, const ramet_write_options *options,
                                   ramet_commit *commit, ramet_error *err) {
    ramet_selection given;
    ramet_status status = copy_scope(scope, &given, err);
    request asked = {table,          RAMET_UPSERT,       options, commit, .values = rows,
                     .count = count, .selection = &given};
    return status == RAMET_OK ? write_with(attempt_rows, &asked, false, err) : status;
}

/* The rows are those of `stream`, or else `values`. */
static ramet_status stage(ramet_table *table, rt_stream *stream, const ramet_value *values,
                          size_t count, void **ticket, size_t *ticket_len, ramet_error *err) {
    writing job;
    rt_buf bytes = {0};
    ramet_status status = begin(&job, table, RAMET_UPSERT, STAGE_FILES, false, err);
    job.intake.may_pad = true;
    if (status == RAMET_OK) {
        status = stream ? rt_intake_stream(&job.intake, stream, err)
                        : rt_intake_values(&job.intake, values, count, err);
    }
    status = end_staging(&job, status, err);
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

ramet_status ramet_table_stage(ramet_table *table, struct ArrowArrayStream *rows, void **ticket,
                               size_t *ticket_len, ramet_error *err) {
    rt_stream *stream = NULL;
    ramet_status status = import_rows(rows, &stream, err);
    if (status == RAMET_OK) status = stage(table, stream, NULL, 0, ticket, ticket_len, err);
    rt_unref(stream);
    return status;
}

ramet_status ramet_table_stage_rows(ramet_table *table, const ramet_value *rows, size_t count,
                                    void **ticket, size_t *ticket_len, ramet_error *err) {
    return stage(table, NULL, rows, count, ticket, ticket_len, err);
}

static ramet_status redeem(writing *job, const request *asked, ramet_error *err) {
    rt_branch *branch = asked->table->store->branch;
    ramet_status status = begin(job, asked->table, asked->mode, STAGE_FILES, false, err);
    if (status == RAMET_OK) {
        status = rt_tickets_redeem(asked->values, asked->count, branch->id, job->table,
                                   &job->intake, &job->staging, &job->staged_at, err);
    }
    if (status == RAMET_OK) {
        job->tickets = (rt_redeemed){true, job->staged_at, job->snapshot->barrier};
        status = rt_staged_check(branch->repo, job->snapshot, job->staged_at, job->staging.bases,
                                 &job->intake.runs, err);
    }
    return end_staging(job, status, err);
}

static bool barrier_has_moved(const writing *job) {
    rt_snapshot *head = NULL;
    bool moved = job->tickets.any &&
                 rt_store_snapshot(job->handle->store, true, &head, NULL) == RAMET_OK &&
                 head->barrier != job->tickets.barrier;
    rt_unref(head);
    return moved;
}

ramet_status ramet_table_commit_staged(ramet_table *table, ramet_write_mode mode,
                                       const ramet_value *tickets, size_t count,
                                       const ramet_write_options *options, ramet_commit *commit,
                                       ramet_error *err) {
    const request asked = {table, mode, .values = tickets, .count = count};
    for (int tries = 1;; tries++) {
        writing job;
        ramet_status status = redeem(&job, &asked, err);
        if (status == RAMET_OK) status = put(&job, options, commit, err);
        bool again = status == RAMET_CONFLICT && tries < TICKET_TRIES && barrier_has_moved(&job);
        release(&job);
        if (!again) return status;
    }
}

typedef struct {
    rt_change_plan plan;
    const writing *staged; /* The values of an update. */
} changing;

static ramet_status plan_change(void *context, rt_draft *draft, ramet_error *err) {
    changing *job = context;
    ramet_status status = job->staged ? check_schema(job->staged, draft, err) : RAMET_OK;
    return status == RAMET_OK ? rt_plan_change(&job->plan, draft, err) : status;
}

static ramet_status change(ramet_table *table, rt_write write, changing job,
                           const ramet_selection *selection, ramet_commit *commit,
                           ramet_error *err) {
    ramet_selection given;
    ramet_status status = rt_options(selection, &given, err);
    if (status != RAMET_OK) return status;
    if (!given.where == !given.keys) {
        return rt_fail(err, RAMET_INVALID, "rows are selected by exactly one of a filter and keys");
    }
    job.plan.table = table->id;
    job.plan.memory_bytes = table->store->branch->repo->memory_bytes;
    job.plan.may_log = rt_store_may_log(table->store);
    job.plan.selection = &given;
    write.mode = given.keys && given.key_count <= RT_SMALL_ROWS ? RT_PLAN_LOCKED : RT_PLAN_AHEAD;
    write.plan = plan_change;
    write.context = &job;
    return rt_store_write(table->store, write, commit, err);
}

ramet_status ramet_table_delete(ramet_table *table, const ramet_selection *selection,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    rt_write write = {.operation = "delete", .options = options};
    return change(table, write, (changing){0}, selection, commit, err);
}

static ramet_status attempt_update(writing *job, const request *asked, bool stale,
                                   ramet_error *err) {
    rt_assignments set = {0};
    ramet_selection selection;
    /* No payload waits in the log here, where every updated row would get a copy of it. */
    ramet_status status = begin(job, asked->table, RAMET_UPSERT, STAGE_FILES, stale, err);
    if (status == RAMET_OK) status = rt_options(asked->selection, &selection, err);
    if (status == RAMET_OK && asked->expressions) {
        status =
            rt_assign_expressions(&set, job->table->schema, asked->expressions, &selection, err);
    }
    if (status == RAMET_OK && asked->values) {
        status = rt_assign_values(&set, &job->to.destination, asked->values, err);
    }
    status = end_staging(job, status, err);
    if (status == RAMET_OK) {
        rt_write write = {.operation = "update",
                          .options = asked->options,
                          .id = job->id,
                          .staging = &job->staging,
                          .staged_at = job->staged_at};
        changing update = {
            {.columns = &set.columns, .open_values = rt_assigned_values, .context = &set}, job};
        selection.size = sizeof selection;
        status = change(asked->table, write, update, &selection, asked->commit, err);
    }
    rt_assignments_release(&set);
    return status;
}

ramet_status ramet_table_update_set(ramet_table *table, const ramet_value *values,
                                    const ramet_value *expressions,
                                    const ramet_selection *selection,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    bool named = (!values || values->kind == RAMET_VALUE_STRUCT) &&
                 (!expressions || expressions->kind == RAMET_VALUE_STRUCT);
    if (!named ||
        !((values && values->as.list.count) || (expressions && expressions->as.list.count))) {
        return rt_fail(err, RAMET_INVALID, "an update sets at least one column, by name");
    }
    request asked = {table,
                     RAMET_UPSERT,
                     options,
                     commit,
                     .values = values,
                     .selection = selection,
                     .expressions = expressions};
    return write_with(attempt_update, &asked, !values || !rt_values_hold_reader(values, 1), err);
}

ramet_status ramet_table_update(ramet_table *table, const ramet_value *values,
                                const ramet_selection *selection,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    return ramet_table_update_set(table, values, NULL, selection, options, commit, err);
}
