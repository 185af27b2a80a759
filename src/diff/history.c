#include "diff/history.h"

#include "base/env.h"
#include "diff/report.h"
#include "log/read.h"
#include "read/scan.h"
#include "state/operation.h"

enum { RECORDS_PER_PROGRESS = 1024 };
enum { CHANGE, VERSION, TIME, AUTHOR, MESSAGE, NOTE_COUNT };

/* A row, in a table that holds only its run. `table` is NULL if there is no row. */
typedef struct {
    rt_table *table;
    rt_pick pick;
} held_row;

typedef struct {
    held_row row;
    const ramet_value *change;
    rt_buffer commit; /* As a snapshot has it. */
} event;

typedef struct {
    rt_repo *repo;
    const rt_bases *bases;
    uint64_t table;
    rt_buf key;
    rt_id branch;
    rt_snapshot *state;
    uint64_t version; /* These three are of the last state that was looked at. */
    uint64_t epoch;
    uint64_t changes;
    held_row row;
    RT_VEC(event) events;
    rt_schema *schema; /* The newest, widened to hold every event. */
} replay;

static ramet_status hold_row(const replay *job, const rt_table *table, held_row *out,
                             ramet_error *err) {
    rt_pick pick;
    ramet_status status = rt_table_locate(job->bases, table, rt_buf_bytes(&job->key), &pick, err);
    if (status != RAMET_OK || !rt_pick_found(pick)) return status;
    out->pick = (rt_pick){0, pick.row};
    status = rt_table_new(table->schema, 0, &out->table, err);
    if (status != RAMET_OK) return status;
    return rt_run_list_share(&out->table->runs, &table->runs.items[pick.part], 1, err);
}

static ramet_status rows_differ(const replay *job, const held_row *now, bool *differ,
                                ramet_error *err) {
    const held_row *old = &job->row;
    *differ = !old->table != !now->table;
    if (!old->table || !now->table) return RAMET_OK;
    rt_schema *schema = NULL;
    rt_side from = {0};
    rt_side to = {0};
    ramet_status status = rt_schema_cover(now->table->schema, old->table->schema, &schema, err);
    if (status == RAMET_OK) status = rt_side_open(&from, job->bases, old->table, schema, err);
    if (status == RAMET_OK) status = rt_side_open(&to, job->bases, now->table, schema, err);
    if (status == RAMET_OK) {
        status = rt_rows_compare((rt_side_rows){&from, &old->pick}, (rt_side_rows){&to, &now->pick},
                                 1, false, differ, err);
    }
    rt_side_release(&from);
    rt_side_release(&to);
    rt_unref(schema);
    return status;
}

static ramet_status add_event(replay *job, const held_row *now, ramet_error *err) {
    const held_row *shown = now->table ? now : &job->row;
    const rt_buffer *commit = &job->state->commit;
    if (!rt_vec_push(&job->events, (event){{rt_ref(shown->table), shown->pick},
                                           rt_report_label(job->row.table, now->table),
                                           rt_buffer_slice(commit, 0, commit->len)})) {
        return rt_no_memory(err);
    }
    rt_schema *narrower = job->schema;
    ramet_status status = rt_schema_cover(narrower, shown->table->schema, &job->schema, err);
    if (status == RAMET_OK) rt_unref(narrower);
    return status;
}

/* Notes what the state's commit did to the row. */
static ramet_status look(replay *job, ramet_error *err) {
    const rt_table *table = rt_snapshot_table(job->state, job->table);
    bool untouched = job->state->version == job->version ||
                     (table && table->epoch == job->epoch && table->changes == job->changes);
    job->version = job->state->version;
    job->epoch = table ? table->epoch : 0;
    job->changes = table ? table->changes : 0;
    if (untouched) return RAMET_OK;
    held_row now = {0};
    bool differ = false;
    ramet_status status = table ? hold_row(job, table, &now, err) : RAMET_OK;
    if (status == RAMET_OK) status = rows_differ(job, &now, &differ, err);
    if (status == RAMET_OK && differ) status = add_event(job, &now, err);
    rt_unref(job->row.table);
    job->row = now;
    return status;
}

static ramet_status replay_record(void *context, const rt_log_record *record,
                                  const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    replay *job = context;
    ramet_status status = rt_record_apply(job->state, job->branch, record, after, err);
    if (status == RAMET_OK) status = look(job, err);
    if (status != RAMET_OK || after->position % RECORDS_PER_PROGRESS) return status;
    return rt_progress("history", after->position, 0, err);
}

static ramet_status replay_to(replay *job, rt_point end, ramet_error *err) {
    rt_log_cursor cursor = rt_snapshot_cursor(job->state, end.branch);
    if (cursor.position >= end.position) return RAMET_OK;
    job->branch = end.branch;
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(job->repo->catalog, end.branch, &log, err);
    if (status == RAMET_OK) {
        status = rt_log_read(log, &cursor, end.position, replay_record, job, NULL, err);
    }
    rt_unref(log);
    return status;
}

typedef RT_VEC(rt_point) point_list;

/* Lists where the lineage leaves each branch, newest first, and then its oldest retained state. */
static ramet_status list_lineage(rt_repo *repo, rt_point point, point_list *points,
                                 ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    for (bool oldest = false; status == RAMET_OK;) {
        if (!rt_vec_push(points, point)) status = rt_no_memory(err);
        const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
        if (oldest || !info || point.position <= RT_MAX(info->horizon, info->fork.position)) break;
        oldest = info->horizon > info->fork.position;
        point = oldest ? (rt_point){info->id, info->horizon} : info->fork;
    }
    rt_unref(refs);
    return status;
}

static ramet_status start_at(replay *job, rt_point point, ramet_error *err) {
    if (point.position == 0) return rt_snapshot_empty(job->repo->bases, &job->state, err);
    rt_snapshot *loaded = NULL;
    ramet_status status = rt_repo_load_point(job->repo, point, &loaded, err);
    if (status == RAMET_OK) status = rt_snapshot_copy(loaded, &job->state, err);
    rt_unref(loaded);
    return status == RAMET_OK ? look(job, err) : status;
}

static ramet_status find_events(replay *job, rt_point newest, ramet_error *err) {
    point_list points = {0};
    ramet_status status = list_lineage(job->repo, newest, &points, err);
    if (status == RAMET_OK) status = start_at(job, points.items[--points.count], err);
    while (status == RAMET_OK && points.count > 0) {
        status = replay_to(job, points.items[--points.count], err);
    }
    rt_free(points.items);
    return status;
}

static ramet_value optional_text(rt_bytes text) {
    return (ramet_value){text.len ? RAMET_VALUE_STRING : RAMET_VALUE_NULL,
                         .as.bytes = {text.data, text.len}};
}

static ramet_status add_notes(const event *change, const rt_column *row, const rt_type *type,
                              rt_column **out, ramet_error *err) {
    rt_in in = {change->commit.data, change->commit.len, false};
    (void)rt_get_id(&in);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status != RAMET_OK) return status;
    ramet_value author = optional_text(header.author);
    ramet_value message = optional_text(header.message);
    const ramet_value *notes[NOTE_COUNT] = {
        [CHANGE] = change->change,
        [VERSION] = &(ramet_value){RAMET_VALUE_UINT, .as.natural = header.version},
        [TIME] = &(ramet_value){RAMET_VALUE_TIMESTAMP,
                                .as.time = {header.time_us, RAMET_MICROSECOND, "UTC"}},
        [AUTHOR] = &author,
        [MESSAGE] = &message};
    return rt_report_batch(type, row, notes, out, err);
}

static ramet_status read_event(const replay *job, const event *change, const rt_columns *columns,
                               const rt_type *type, rt_column **out, ramet_error *err) {
    rt_side side;
    rt_stream *rows = NULL;
    rt_column *row = NULL;
    ramet_status status = rt_side_open(&side, job->bases, change->row.table, job->schema, err);
    if (status == RAMET_OK) {
        status = rt_report_gather(job->schema, columns, (rt_side_rows){&side, &change->row.pick}, 1,
                                  &rows, err);
    }
    if (status == RAMET_OK) status = rows->next(rows, &row, err);
    if (status == RAMET_OK) status = add_notes(change, row, type, out, err);
    rt_unref(row);
    rt_unref(rows);
    rt_side_release(&side);
    return status;
}

static ramet_status history_schema(const rt_columns *columns, rt_field *out, ramet_error *err) {
    const rt_type *time;
    ramet_status status = rt_type_new(
        &(rt_type){.id = RT_TIMESTAMP, .unit = RAMET_MICROSECOND, .zone = "UTC"}, &time, err);
    if (status != RAMET_OK) return status;
    const rt_field notes[NOTE_COUNT] = {[CHANGE] = rt_report_field(),
                                        [VERSION] = {"_version", rt_type_of(RT_INT64), false, {0}},
                                        [TIME] = {"_time", time, false, {0}},
                                        [AUTHOR] = {"_author", rt_type_of(RT_STRING), true, {0}},
                                        [MESSAGE] = {"_message", rt_type_of(RT_STRING), true, {0}}};
    status = rt_report_schema(columns, notes, NOTE_COUNT, out, err);
    rt_unref(time);
    return status;
}

/* Joins one-row batches, in place, into as few as will hold them. */
static ramet_status join_batches(rt_column **batches, size_t count, size_t *joined,
                                 ramet_error *err) {
    for (size_t first = 0; first < count; ++*joined) {
        rt_column *batch;
        ramet_status status = rt_column_concat(batches + first, count - first, &batch, err);
        if (status != RAMET_OK) return status;
        first += batch->length;
        rt_unref(batches[*joined]);
        batches[*joined] = batch;
    }
    return RAMET_OK;
}

static ramet_status report_events(const replay *job, const ramet_read_options *options,
                                  rt_stream **out, ramet_error *err) {
    size_t count = job->events.count;
    rt_column **batches = rt_calloc(count, sizeof *batches);
    if (!batches) return rt_no_memory(err);
    rt_columns columns = {0};
    rt_field schema = {0};
    rt_stream *stored = NULL;
    size_t joined = 0;
    ramet_status status =
        rt_columns_named(&columns, job->schema, options->columns, options->column_count, err);
    if (status == RAMET_OK) status = history_schema(&columns, &schema, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = read_event(job, &job->events.items[i], &columns, schema.type, &batches[i], err);
    }
    if (status == RAMET_OK) status = join_batches(batches, count, &joined, err);
    if (status == RAMET_OK) status = rt_stream_of(&schema, batches, joined, &stored, err);
    if (status == RAMET_OK) status = rt_stream_resolve(stored, job->bases, &columns, out, err);
    rt_field_release(&schema);
    rt_free(columns.items);
    rt_unref_array(batches, count);
    return status;
}

ramet_status rt_table_history(rt_repo *repo, const rt_snapshot *snapshot, const rt_table *table,
                              const ramet_value *key, const ramet_read_options *options,
                              rt_stream **out, ramet_error *err) {
    replay job = {.repo = repo,
                  .bases = snapshot->bases,
                  .table = table->schema->table_id,
                  .schema = rt_ref(table->schema)};
    ramet_status status = rt_schema_put_key(table->schema, key, &job.key, err);
    if (status == RAMET_OK) status = find_events(&job, snapshot->point, err);
    if (status == RAMET_OK) status = report_events(&job, options, out, err);
    for (size_t i = 0; i < job.events.count; i++) {
        rt_unref(job.events.items[i].row.table);
        rt_buffer_release(&job.events.items[i].commit);
    }
    rt_free(job.events.items);
    rt_unref(job.row.table);
    rt_unref(job.schema);
    rt_unref(job.state);
    rt_buf_release(&job.key);
    return status;
}
