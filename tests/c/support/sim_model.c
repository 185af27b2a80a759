#include "support/sim_model.h"

#include <stdio.h>

#include "support/check.h"

void sim_model_start(sim_model *model) {
    *model = (sim_model){.branch_count = 1, .cutoff_us = INT64_MIN};
    sim_state *empty = rt_arena_alloc(&model->arena, 1, sizeof *empty);
    CHECK(empty);
    model->branches[0] = (sim_branch){.name = "main", .created = {true, true}, .states = {empty}};
}

sim_branch *sim_model_fork(sim_model *model, size_t parent, uint64_t version, bool pulls) {
    sim_branch *branch = &model->branches[model->branch_count];
    *branch = (sim_branch){.parent = parent,
                           .fork = version,
                           .pulls = pulls,
                           .head = version,
                           .visible = version,
                           .durable = version};
    (void)snprintf(branch->name, sizeof branch->name, "b%u", (uint8_t)model->branch_count++);
    for (uint64_t v = 0; v <= version; v++) branch->states[v] = model->branches[parent].states[v];
    return branch;
}

static bool takes(const sim_change *change, size_t key, const sim_row *row) {
    const sim_filter *filter = &change->filter;
    if (change->kind == SIM_INSERT || change->kind == SIM_UPSERT) return change->keys >> key & 1;
    if (!row->present || change->kind == SIM_FILL) return row->present;
    if (!filter->end) return change->keys >> key & 1;
    size_t value = filter->column == SIM_COLUMNS ? key : row->cells[filter->column];
    return value >= filter->low && value < filter->end;
}

bool sim_rows_change(sim_rows *rows, const sim_change *change) {
    for (size_t key = 0; key < SIM_KEYS; key++) {
        sim_row *row = &rows->of[key];
        if (!takes(change, key, row)) continue;
        if (change->kind == SIM_FILL) {
            row->cells[SIM_Y] = sim_filled(change->salt, row->cells[SIM_X]);
            continue;
        }
        if (change->kind == SIM_INSERT && row->present) return false;
        if (change->kind == SIM_DELETE) {
            *row = (sim_row){0};
            continue;
        }
        row->present = true;
        for (size_t column = 0; column < SIM_COLUMNS; column++) {
            if (change->columns >> column & 1)
                row->cells[column] = change->rows.of[key].cells[column];
        }
    }
    return true;
}

/* The first to commit a change to a key wins. */
static bool commit_transaction(sim_rows *rows, const sim_rows *before, const sim_rows *after) {
    for (size_t key = 0; key < SIM_KEYS; key++) {
        if (sim_row_equal(&before->of[key], &after->of[key])) continue;
        if (!sim_row_equal(&before->of[key], &rows->of[key])) return false;
        rows->of[key] = after->of[key];
    }
    return true;
}

/* Three-way, for a row or a cell. False on a conflict that the policy does not settle. */
static bool merge_part(void *ours, const void *base, const void *theirs, size_t size,
                       ramet_merge_policy policy) {
    if (memcmp(theirs, base, size) == 0 || memcmp(theirs, ours, size) == 0) return true;
    bool conflict = memcmp(ours, base, size) != 0;
    if (!conflict || policy == RAMET_MERGE_THEIRS) memcpy(ours, theirs, size);
    return !conflict || policy != RAMET_MERGE_ERROR;
}

static bool merge_row(sim_row *ours, const sim_row *base, const sim_row *theirs,
                      ramet_merge_policy policy) {
    if (!ours->present || !base->present || !theirs->present) {
        return merge_part(ours, base, theirs, sizeof *ours, policy);
    }
    bool merged = true;
    for (size_t i = 0; i < SIM_COLUMNS && merged; i++) {
        merged = merge_part(&ours->cells[i], &base->cells[i], &theirs->cells[i],
                            sizeof ours->cells[i], policy);
    }
    return merged;
}

static bool merge(const sim_model *model, size_t into, const sim_change *change, sim_state *state) {
    const sim_branch *source = &model->branches[change->source];
    const sim_branch *child = &model->branches[RT_MAX(into, change->source)];
    uint64_t *merged = &state->merged[change->source];
    uint64_t common = RT_MAX(*merged, child->fork);
    if (change->version <= common) return true;
    *merged = change->version;
    const sim_rows *base = &source->states[common]->rows;
    const sim_rows *theirs = &source->states[change->version]->rows;
    for (size_t key = 0; key < SIM_KEYS; key++) {
        if (!merge_row(&state->rows.of[key], &base->of[key], &theirs->of[key], change->policy)) {
            return false;
        }
    }
    return true;
}

bool sim_model_apply(const sim_model *model, size_t branch, uint64_t version,
                     const sim_change *change, sim_state *out) {
    sim_state *const *states = model->branches[branch].states;
    *out = (sim_state){.rows = states[version]->rows};
    memcpy(out->merged, states[version]->merged, sizeof out->merged);
    switch (change->kind) {
    case SIM_SCHEMA: return true;
    case SIM_TRANSACTION:
        return commit_transaction(&out->rows, &states[change->version]->rows, &change->rows);
    case SIM_RESTORE: out->rows = states[change->version]->rows; return true;
    case SIM_MERGE: return merge(model, branch, change, out);
    default: return sim_rows_change(&out->rows, change);
    }
}

void sim_branch_seen(sim_branch *branch, uint64_t version) {
    branch->visible = RT_MAX(branch->visible, version);
    for (uint64_t v = branch->durable + 1; v <= version; v++) {
        if (branch->states[v]->synced) branch->durable = v;
    }
}

bool sim_model_may_expire(const sim_model *model, size_t branch, uint64_t version, bool meanwhile) {
    const sim_branch *line = &model->branches[branch];
    if (line->deleted.landed || version < line->fork) return model->cutoff_us != INT64_MIN;
    if (meanwhile) return line->states[version]->time_us <= model->cutoff_us;
    return version < line->head && line->states[version + 1]->time_us <= model->cutoff_us;
}
