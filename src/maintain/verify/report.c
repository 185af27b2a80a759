/* From marks to the states and rows that they spoil, and from those to the report. */
#include "arrow/value.h"
#include "base/json.h"
#include "commit/ref_names.h"
#include "maintain/verify/job.h"
#include "segment/read.h"

enum { LISTED_KEYS = 10 };

/* Rows of a state that a problem spoils. */
typedef struct {
    const rt_table *table;
    const rt_run *run;
    const rt_mark *rows;
    bool harmful; /* A read of the state may meet it. */
} hit;

typedef struct search {
    rt_verify *job;
    const rt_snapshot *state;
    ramet_status (*visit)(struct search *self, const hit *found, ramet_error *err);
    void *context;
    const rt_table *table;
    const rt_run *run;
} search;

static ramet_status offer(search *self, const rt_mark *rows, bool read, ramet_error *err) {
    read = read && (rows->column == RT_ALL_COLUMNS ||
                    rt_schema_by_id(self->table->schema, rows->column) != NULL);
    bool hidden = rows->payload && rt_bitmap_has(self->run->deleted, rows->first);
    return self->visit(self, &(hit){self->table, self->run, rows, read && !hidden}, err);
}

static ramet_status search_file(void *context, const rt_file_ref *file, ramet_error *err) {
    search *self = context;
    const rt_verify *job = self->job;
    const uint64_t *first =
        rt_map_find(&job->marks_of, (rt_bytes){file->id.bytes, sizeof file->id});
    ramet_status status = RAMET_OK;
    for (size_t next = first ? *first : 0; next && status == RAMET_OK;) {
        rt_mark mark = job->marks.items[next - 1];
        const rt_mark *rows = &mark;
        next = rows->next;
        if (file->kind == RT_FILE_SPAN) mark.count = self->run->rows;
        if (rows->first + rows->count > self->run->rows) continue;
        bool outdated = file->kind <= RT_FILE_ARROW && rows->column != RT_ALL_COLUMNS &&
                        !rt_segment_relies_on(self->run->segment, file->id, rows->column,
                                              rows->first, rows->count);
        /* Nothing keeps the payloads of a column that a later file has replaced. */
        if (!outdated || !rows->payload) status = offer(self, rows, !outdated, err);
    }
    return status;
}

typedef struct {
    search *self;
    uint64_t column;
} logged_column;

static ramet_status search_logged(void *context, const rt_descriptor *blob, uint64_t row,
                                  ramet_error *err) {
    const logged_column *in = context;
    rt_digest name = rt_verify_payload_name(blob);
    const uint64_t *problem =
        rt_map_find(&in->self->job->payloads, (rt_bytes){(const uint8_t *)&name, sizeof name});
    if (!problem || !*problem) return RAMET_OK;
    return offer(in->self, &(rt_mark){*problem - 1, in->column, (uint32_t)row, 1, .payload = true},
                 true, err);
}

static ramet_status search_run(search *self, ramet_error *err) {
    const rt_log_rows *logged = self->run->logged;
    if (!logged) return rt_segment_each_file(self->run->segment, search_file, self, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < logged->count && status == RAMET_OK; i++) {
        if (!logged->columns[i].blob) continue;
        status = rt_descriptors_each(logged->columns[i].values, 0, self->run->rows, search_logged,
                                     &(logged_column){self, logged->columns[i].id}, err);
    }
    return status;
}

static ramet_status search_state(search *self, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t t = 0; t < self->state->tables.count; t++) {
        self->table = rt_tables_at(&self->state->tables, t);
        for (size_t r = 0; r < self->table->runs.count && status == RAMET_OK; r++) {
            self->run = self->table->runs.items[r];
            status = search_run(self, err);
        }
    }
    return status;
}

/* A problem is described by the newest state that it harms, on the oldest branch that has one. */
static ramet_status note_hit(search *self, const hit *found, ramet_error *err) {
    (void)err;
    rt_problem *problem = &self->job->problems.items[found->rows->problem];
    const rt_snapshot *known = problem->state;
    rt_point here = self->state->point;
    bool newer = known && rt_id_equal(known->point.branch, here.branch) &&
                 known->point.position < here.position;
    if (!known || (found->harmful && (newer || !problem->harmful))) {
        problem->state = rt_ref(self->state);
        problem->harmful = found->harmful;
        rt_unref(known);
    }
    if (found->harmful) *(bool *)self->context = false;
    return RAMET_OK;
}

ramet_status rt_verify_judge(rt_verify *job, const rt_snapshot *state, const rt_snapshot *previous,
                             ramet_error *err) {
    (void)previous;
    bool intact = true;
    ramet_status status = search_state(&(search){job, state, note_hit, .context = &intact}, err);
    rt_verdict *verdict = rt_verify_verdict(job, state->point.branch);
    if (status != RAMET_OK || !intact || !verdict) return status;
    rt_stop stop = {state->point.position, state->version};
    return rt_vec_push(&verdict->intact, stop) ? RAMET_OK : rt_no_memory(err);
}

typedef struct {
    const rt_run *run;
    uint32_t row;
} sample;

/* What one problem does to one column of one table. */
typedef struct {
    size_t problem;
    const rt_table *table;
    uint64_t column;
    uint64_t rows;
    size_t sample_count;
    sample samples[LISTED_KEYS]; /* The first of those rows, in scan order. */
} finding;

typedef struct {
    RT_VEC(finding) list;
    rt_map index;
    rt_map rows; /* Those that were counted for a payload. */
} findings;

/* Runs come in scan order, but the marks of a run do not. */
static bool add_sample(finding *entry, sample added) {
    size_t at = entry->sample_count;
    while (at > 0 && entry->samples[at - 1].run == added.run &&
           entry->samples[at - 1].row > added.row) {
        at--;
    }
    if (at == LISTED_KEYS) return false;
    entry->sample_count = RT_MIN(entry->sample_count + 1, LISTED_KEYS);
    memmove(entry->samples + at + 1, entry->samples + at,
            (entry->sample_count - at - 1) * sizeof added);
    entry->samples[at] = added;
    return true;
}

static ramet_status add_hit(search *self, const hit *found, ramet_error *err) {
    findings *all = self->context;
    const rt_mark *rows = found->rows;
    const rt_problem *problem = &self->job->problems.items[rows->problem];
    if (problem->state != self->state || found->harmful != problem->harmful) return RAMET_OK;
    const uint64_t name[] = {rows->problem, found->table->schema->table_id, rows->column};
    bool added;
    uint64_t *index =
        rt_map_insert(&all->index, (rt_bytes){(const uint8_t *)name, sizeof name}, &added);
    finding fresh = {rows->problem, found->table, .column = rows->column};
    if (!index || (added && !rt_vec_push(&all->list, fresh))) return rt_no_memory(err);
    if (added) *index = all->list.count - 1;
    finding *entry = &all->list.items[*index];
    if (rows->payload) { /* A row may have many in one object. */
        const uint64_t row[] = {*index, (uintptr_t)found->run, rows->first};
        if (!rt_map_insert(&all->rows, (rt_bytes){(const uint8_t *)row, sizeof row}, &added))
            return rt_no_memory(err);
        if (!added) return RAMET_OK;
    }
    bool sampling = true;
    for (uint32_t row = rows->first; found->harmful && row < rows->first + rows->count; row++) {
        if (rt_bitmap_has(found->run->deleted, row)) continue;
        entry->rows++;
        sampling = sampling && add_sample(entry, (sample){found->run, row});
    }
    return RAMET_OK;
}

static ramet_status find_all(rt_verify *job, findings *all, ramet_error *err) {
    rt_map searched = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->problems.count && status == RAMET_OK; i++) {
        const rt_problem *problem = &job->problems.items[i];
        uintptr_t state = (uintptr_t)problem->state;
        bool added;
        if (!rt_map_insert(&searched, (rt_bytes){(const uint8_t *)&state, sizeof state}, &added) ||
            (problem->in_history && !rt_vec_push(&all->list, (finding){.problem = i}))) {
            status = rt_no_memory(err);
        } else if (added && problem->state) {
            status = search_state(&(search){job, problem->state, add_hit, .context = all}, err);
        }
    }
    rt_map_release(&searched);
    return status;
}

/* Leaves out a key that is itself lost. */
static ramet_status put_key(const rt_bases *bases, const rt_schema *schema, sample at, rt_buf *json,
                            ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, at.run);
    rt_column *cells[RT_MAX_KEY_COLUMNS] = {NULL};
    ramet_value parts[RT_MAX_KEY_COLUMNS];
    rt_arena arena = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < schema->key_count && status == RAMET_OK; i++) {
        status = rt_run_take(&reader, schema->key[i], &at.row, 1, &cells[i], err);
        if (status == RAMET_OK) status = rt_column_value(cells[i], 0, &arena, &parts[i], err);
    }
    ramet_value key = {.kind = RAMET_VALUE_LIST, .as.list = {parts, schema->key_count}};
    if (status == RAMET_OK) rt_value_json(schema->key_count == 1 ? parts : &key, NULL, json);
    for (size_t i = 0; i < schema->key_count; i++) rt_unref(cells[i]);
    rt_arena_release(&arena);
    rt_run_reader_release(&reader);
    return rt_is_damage(status) || status == RAMET_INVALID ? RAMET_OK : status;
}

static ramet_status put_finding(const rt_verify *job, const finding *entry, rt_buf *json,
                                ramet_error *err) {
    const rt_problem *problem = &job->problems.items[entry->problem];
    const rt_schema *schema = entry->table ? entry->table->schema : NULL;
    const rt_column_def *column =
        schema && entry->column ? rt_schema_by_id(schema, entry->column) : NULL;
    const rt_branch_info *branch =
        schema ? rt_refs_branch_by_id(job->refs, problem->state->point.branch) : NULL;
    rt_json_open(json, NULL, '{');
    rt_json_string(json, "file", problem->file);
    rt_json_string(json, "message", problem->message);
    rt_json_string(json, "branch", branch ? branch->name : NULL);
    if (schema) {
        rt_json_uint(json, "version", problem->state->version);
    } else {
        rt_json_string(json, "version", NULL);
    }
    rt_json_string(json, "table", schema ? schema->name : NULL);
    rt_json_string(json, "column", column ? column->field.name : NULL);
    rt_json_uint(json, "rows", entry->rows);
    rt_json_open(json, "keys", '[');
    ramet_status status = RAMET_OK;
    for (size_t i = 0; schema && i < entry->sample_count && status == RAMET_OK; i++) {
        status = put_key(problem->state->bases, schema, entry->samples[i], json, err);
    }
    rt_json_close(json, ']');
    rt_json_close(json, '}');
    return status;
}

/* The newest intact state on the way to a branch's head. False if there is none. */
static bool newest_intact(rt_verify *job, const rt_branch_info *branch, rt_point *point,
                          uint64_t *version) {
    for (uint64_t last = UINT64_MAX; branch;
         branch = rt_refs_branch_by_id(job->refs, branch->fork.branch)) {
        const rt_verdict *verdict = rt_verify_verdict(job, branch->id);
        const rt_stop *best = NULL;
        for (size_t i = 0; verdict && i < verdict->intact.count; i++) {
            const rt_stop *stop = &verdict->intact.items[i];
            if (stop->position <= last && (!best || stop->position > best->position)) best = stop;
        }
        if (best) {
            *point = (rt_point){branch->id, best->position};
            *version = best->version;
            return true;
        }
        if (branch->fork.position >= last) break;
        last = branch->fork.position;
    }
    return false;
}

/* Also appends to `advice`, unless that is NULL, what a user of the branch should know first. */
static ramet_status put_branch(rt_verify *job, size_t index, bool damaged, rt_buf *json,
                               rt_buf *advice, ramet_error *err) {
    const rt_branch_info *branch = job->walked->branches[index];
    const rt_verdict *verdict = &job->verdicts.items[index];
    rt_point point = verdict->end;
    uint64_t version = verdict->version;
    bool found = !damaged || newest_intact(job, branch, &point, &version);
    char *ref = found ? rt_ref_format(point) : NULL;
    if (found && !ref) return rt_no_memory(err);
    bool head = found && verdict->whole && point.position >= verdict->end.position;
    rt_json_open(json, NULL, '{');
    rt_json_string(json, "name", branch->name);
    rt_json_bool(json, "head_intact", head);
    if (found) {
        rt_json_uint(json, "intact_version", version);
    } else {
        rt_json_string(json, "intact_version", NULL);
    }
    rt_json_string(json, "intact_ref", ref);
    rt_json_close(json, '}');
    if (advice && found) {
        rt_put_format(advice, "the newest intact version of branch \"%s\" is %" PRIu64 " (%s%s); ",
                      branch->name, version, head ? "its head, " : "ref ", ref);
    } else if (advice) {
        rt_put_format(advice, "branch \"%s\" has no intact version; ", branch->name);
    }
    rt_free(ref);
    return RAMET_OK;
}

ramet_status rt_verify_report(rt_verify *job, rt_id branch, char **report, ramet_error *err) {
    findings all = {0};
    rt_buf json = {0};
    rt_buf advice = {0};
    ramet_status status = find_all(job, &all, err);
    size_t count = all.list.count;
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "records", job->counts.records);
    rt_json_uint(&json, "checkpoints", job->counts.checkpoints);
    rt_json_uint(&json, "files", job->counts.files);
    rt_json_uint(&json, "payloads", job->counts.payloads);
    rt_json_uint(&json, "external", job->counts.external);
    rt_json_uint(&json, "unchecked", job->counts.unchecked);
    rt_json_uint(&json, "bytes", job->counts.bytes);
    rt_json_open(&json, "branches", '[');
    for (size_t i = 0; i < job->verdicts.count && status == RAMET_OK; i++) {
        const rt_branch_info *info = job->walked->branches[i];
        if (info->deleted_us) continue;
        rt_buf *own = rt_id_equal(info->id, branch) ? &advice : NULL;
        status = put_branch(job, i, count > 0, &json, own, err);
    }
    rt_json_close(&json, ']');
    rt_json_open(&json, "problems", '[');
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = put_finding(job, &all.list.items[i], &json, err);
    }
    rt_json_close(&json, ']');
    rt_json_close(&json, '}');
    const char *said = rt_buf_text(&advice);
    if (status == RAMET_OK) status = rt_buf_status(&advice, err);
    if (status == RAMET_OK) status = rt_json_finish(&json, report, err);
    if (status == RAMET_OK && count > 0) {
        status = rt_fail(err, RAMET_CORRUPT, "the store has %zu problem%s; %s%s: %s", count,
                         count == 1 ? "" : "s", said, count == 1 ? "it is" : "the first is",
                         job->problems.items[all.list.items[0].problem].message);
    }
    rt_buf_release(&json);
    rt_buf_release(&advice);
    rt_map_release(&all.index);
    rt_map_release(&all.rows);
    rt_free(all.list.items);
    return status;
}
