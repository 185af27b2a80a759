#include "erase/walk.h"

#include <stdlib.h>

#include "base/env.h"
#include "log/read.h"

static bool hold(rt_history *history, rt_point point) {
    const rt_branch_info *branch = rt_refs_branch_by_id(history->refs, point.branch);
    bool expired = branch && point.position > 0 && point.position < branch->horizon;
    return !expired || !rt_refs_retains(history->refs, point) || rt_vec_push(&history->held, point);
}

ramet_status rt_history_open(rt_history *history, rt_repo *repo, ramet_error *err) {
    *history = (rt_history){.repo = repo};
    ramet_status status = rt_catalog_read(repo->catalog, true, &history->refs, err);
    if (status != RAMET_OK) return status;
    const rt_refs *refs = history->refs;
    bool room = true;
    for (rt_label_kind kind = 0; kind < RT_LABEL_KINDS; kind++) {
        rt_labels labels = rt_refs_labels(refs, kind);
        for (size_t i = 0; room && i < labels.count; i++)
            room = hold(history, labels.items[i]->point);
    }
    for (size_t i = 0; room && i < refs->kept_count; i++) room = hold(history, refs->kept[i]);
    for (size_t i = 0; room && i < refs->branch_count; i++)
        room = hold(history, refs->branches[i]->fork) && rt_vec_push(&history->ends, UINT64_MAX);
    if (!room) return rt_no_memory(err);
    rt_point *held = history->held.items;
    size_t count = 0;
    if (held) qsort(held, history->held.count, sizeof *held, rt_point_compare);
    for (size_t i = 0; held && i < history->held.count; i++) {
        if (count == 0 || !rt_point_equal(held[count - 1], held[i])) held[count++] = held[i];
    }
    history->held.count = count;
    return RAMET_OK;
}

void rt_history_release(rt_history *history) {
    rt_unref(history->refs);
    rt_free(history->held.items);
    rt_free(history->ends.items);
    *history = (rt_history){0};
}

/* How many of the held states sort before `point`. */
static size_t held_before(const rt_history *history, rt_point point) {
    size_t low = 0;
    for (size_t high = history->held.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rt_point_compare(&history->held.items[middle], &point) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

ramet_status rt_history_ancestor(rt_history *history, const rt_branch_info *branch,
                                 rt_snapshot **out, ramet_error *err) {
    rt_point point = branch->fork;
    *out = NULL;
    if (!rt_refs_retains(history->refs, point)) {
        size_t before = held_before(history, point);
        if (before == 0 || !rt_id_equal(history->held.items[before - 1].branch, point.branch))
            return RAMET_OK;
        point = history->held.items[before - 1];
    }
    return rt_repo_load_point(history->repo, point, out, err);
}

typedef struct {
    rt_history_step step;
    rt_history_step_fn visit;
    void *context;
} walk;

/* Takes `state`, unless `status` is a failure. */
static ramet_status arrive(walk *job, rt_snapshot *state, ramet_status status, ramet_error *err) {
    rt_history_step *step = &job->step;
    step->state = state;
    if (status == RAMET_OK) status = rt_capabilities_check(state->needs, true, err);
    if (status == RAMET_OK) status = job->visit(job->context, step, err);
    if (status == RAMET_OK) status = rt_progress("versions", state->version, 0, err);
    while (step->ops.count > 0) {
        rt_replayed_op *op = &step->ops.items[--step->ops.count];
        rt_op_release(&op->op);
        rt_unref(op->before);
    }
    rt_unref(step->before);
    step->before = state;
    return status;
}

static ramet_status load(walk *job, rt_repo *repo, uint64_t position, ramet_error *err) {
    rt_snapshot *state = NULL;
    rt_point point = {job->step.branch->id, position};
    job->step.record = NULL;
    ramet_status status = rt_repo_load_point(repo, point, &state, err);
    return arrive(job, state, status, err);
}

static ramet_status apply_next(rt_history_step *step, rt_in *in, rt_snapshot *state,
                               ramet_error *err) {
    if (!rt_vec_push(&step->ops, (rt_replayed_op){.bytes.data = in->data}))
        return rt_no_memory(err);
    rt_replayed_op *next = &step->ops.items[step->ops.count - 1];
    ramet_status status = rt_snapshot_copy(state, &next->before, err);
    if (status == RAMET_OK) status = rt_op_decode(in, state, &next->op, err);
    if (status != RAMET_OK) return status;
    next->bytes.len = (size_t)(in->data - next->bytes.data);
    status = rt_op_apply(&next->op, state, err);
    return status == RAMET_CONFLICT ? RAMET_CORRUPT : status;
}

static ramet_status pass_record(void *context, const rt_log_record *record,
                                const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    walk *job = context;
    rt_history_step *step = &job->step;
    rt_in in = rt_in_of(record->body);
    rt_snapshot *state = NULL;
    step->record = record;
    ramet_status status = rt_record_header_decode(&in, &step->header, err);
    if (status == RAMET_OK) status = rt_snapshot_copy(step->before, &state, err);
    while (status == RAMET_OK && in.len > 0) status = apply_next(step, &in, state, err);
    if (status == RAMET_OK) status = rt_snapshot_advance(state, step->branch->id, record, err);
    if (status == RAMET_OK) state->cursor = *after;
    return arrive(job, state, status, err);
}

static ramet_status follow(walk *job, rt_history *history, uint64_t *end, ramet_error *err) {
    const rt_branch_info *branch = job->step.branch;
    rt_log *log = NULL;
    ramet_status status =
        load(job, history->repo, RT_MAX(branch->horizon, branch->fork.position), err);
    if (status != RAMET_OK) return status;
    rt_log_cursor cursor = rt_snapshot_cursor(job->step.before, branch->id);
    status = rt_catalog_branch_log(history->repo->catalog, branch->id, &log, err);
    if (status == RAMET_OK)
        status = rt_log_read(log, &cursor, UINT64_MAX, pass_record, job, NULL, err);
    rt_unref(log);
    if (*end == UINT64_MAX) *end = cursor.position;
    history->moved = history->moved || *end != cursor.position;
    return status;
}

ramet_status rt_history_walk(rt_history *history, size_t branch, rt_history_step_fn visit,
                             void *context, ramet_error *err) {
    const rt_branch_info *info = history->refs->branches[branch];
    walk job = {{.branch = info}, visit, context};
    ramet_status status = RAMET_OK;
    size_t end = held_before(history, (rt_point){info->id, UINT64_MAX});
    for (size_t i = held_before(history, (rt_point){info->id, 0}); i < end && status == RAMET_OK;
         i++) {
        status = load(&job, history->repo, history->held.items[i].position, err);
    }
    if (status == RAMET_OK && info->horizon != RT_HORIZON_GONE)
        status = follow(&job, history, &history->ends.items[branch], err);
    rt_unref(job.step.before);
    rt_free(job.step.ops.items);
    if (status != RAMET_OK) rt_error_prefix(err, "branch \"%s\"", info->name);
    return status;
}

typedef struct {
    rt_sighting_fn visit;
    void *context;
} lookout;

static ramet_status show_runs(const lookout *to, rt_sighting seen, const rt_run_list *runs,
                              ramet_error *err) {
    ramet_status status = to->visit(to->context, &seen, err);
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        seen.run = runs->items[i];
        status = to->visit(to->context, &seen, err);
    }
    return status;
}

static ramet_status show_step(void *to, const rt_history_step *step, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; !step->record && i < step->state->tables.count && status == RAMET_OK; i++) {
        const rt_table *table = rt_tables_at(&step->state->tables, i);
        status = show_runs(to, (rt_sighting){step, .schema = table->schema}, &table->runs, err);
    }
    for (size_t i = 0; i < step->ops.count && status == RAMET_OK; i++) {
        const rt_op *op = &step->ops.items[i].op;
        if (!op->schema && op->runs.count == 0) continue;
        const rt_table *table = rt_snapshot_table(step->ops.items[i].before, op->table);
        rt_sighting seen = {step, op->schema ? op->schema : table->schema,
                            .altered = op->kind == RT_OP_ALTER};
        status = show_runs(to, seen, seen.altered ? &table->runs : &op->runs, err);
    }
    return status;
}

ramet_status rt_history_each_run(rt_history *history, rt_sighting_fn visit, void *context,
                                 ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < history->refs->branch_count && status == RAMET_OK; i++)
        status = rt_history_walk(history, i, show_step, &(lookout){visit, context}, err);
    return status;
}

ramet_status rt_history_runs_at(rt_history *history, rt_point point, rt_sighting_fn visit,
                                void *context, ramet_error *err) {
    lookout to = {visit, context};
    walk job = {{.branch = rt_refs_branch_by_id(history->refs, point.branch)}, show_step, &to};
    ramet_status status = load(&job, history->repo, point.position, err);
    rt_unref(job.step.before);
    return status;
}
