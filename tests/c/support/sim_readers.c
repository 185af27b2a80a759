/* Reads. One of a moving head must match a version from those that were current during the call.
 * One of a fixed version must match it, in the same order each time. */
#include <jansson.h>
#include <stdio.h>

#include "support/sim_run.h"

static unsigned if_head_expirable(const sim_actor *actor) {
    return sim_if_expirable(actor, actor->branch, actor->floor);
}

void sim_read_head(sim_actor *actor) {
    const sim_branch *branch = sim_branch_of(actor);
    sim_rows rows;
    uint64_t order;
    ramet_status status = sim_scan(actor, actor->table, false, &rows, &order);
    if (!sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? if_head_expirable(actor) : 0))
        return;
    actor->run->result.counts[SIM_COUNT_READS]++;
    for (uint64_t version = actor->floor; version <= branch->head; version++) {
        if (sim_rows_equal(&rows, &branch->states[version]->rows)) return;
    }
    sim_fail(actor->run, "the rows are those of no version from %" PRIu64 " on", actor->floor);
}

void sim_read_key(sim_actor *actor) {
    const sim_branch *branch = sim_branch_of(actor);
    size_t key = sim_below(actor->run, SIM_KEYS);
    sim_row row;
    if (!sim_succeeded(actor, sim_get_row(actor, actor->table, key, &row), 0)) return;
    actor->run->result.counts[SIM_COUNT_READS]++;
    for (uint64_t version = actor->floor; version <= branch->head; version++) {
        if (sim_row_equal(&row, &branch->states[version]->rows.of[key])) return;
    }
    sim_fail(actor->run, "key %zu is as in no version from %" PRIu64 " on", key, actor->floor);
}

bool sim_version_of(sim_actor *actor, ramet_store *fixed, sim_branch *branch, uint64_t floor,
                    uint64_t *out) {
    if (!sim_succeeded(actor, ramet_store_version(fixed, out, &actor->err), 0)) return false;
    if (*out < floor || *out > branch->head) {
        sim_fail(actor->run, "%s is at version %" PRIu64 ", not %" PRIu64 " to %" PRIu64,
                 branch->name, *out, floor, branch->head);
        return false;
    }
    uint64_t visible = branch->visible;
    sim_branch_seen(branch, *out);
    /* It may have found a dead writer's commit, and has no way to tell the others. */
    if (actor->read_only) branch->visible = visible;
    return true;
}

static void compare(sim_actor *actor, const sim_rows *rows, uint64_t order, sim_state *state,
                    uint64_t version) {
    actor->run->result.counts[SIM_COUNT_READS]++;
    for (size_t key = 0; key < SIM_KEYS; key++) {
        const sim_row *got = &rows->of[key];
        const sim_row *wanted = &state->rows.of[key];
        if (sim_row_equal(got, wanted)) continue;
        sim_fail(actor->run,
                 "key %zu of version %" PRIu64 " is %u (%u, %u, %u), not %u (%u, %u, %u)", key,
                 version, got->present, got->cells[0], got->cells[1], got->cells[2],
                 wanted->present, wanted->cells[0], wanted->cells[1], wanted->cells[2]);
    }
    if (state->order && state->order != order) {
        sim_fail(actor->run, "version %" PRIu64 " has changed its order", version);
    }
    state->order = order;
}

/* Scans and closes a fixed handle. */
static ramet_status scan_fixed(sim_actor *actor, ramet_store *fixed, bool pauses, sim_rows *rows,
                               uint64_t *order) {
    ramet_table *table = NULL;
    ramet_status status = ramet_table_open(fixed, "t", &table, &actor->err);
    ramet_store_close(fixed);
    if (status == RAMET_OK) status = sim_scan(actor, table, pauses, rows, order);
    ramet_table_close(table);
    return status;
}

static ramet_status scan_ref(sim_actor *actor, const char *ref, bool pauses, sim_rows *rows,
                             uint64_t *order) {
    ramet_store *fixed = NULL;
    ramet_status status = ramet_store_at(actor->store, ref, &fixed, &actor->err);
    return status == RAMET_OK ? scan_fixed(actor, fixed, pauses, rows, order) : status;
}

void sim_read_frozen(sim_actor *actor) {
    sim_branch *branch = sim_branch_of(actor);
    ramet_store *fixed = NULL;
    uint64_t version;
    if (!sim_succeeded(actor, ramet_store_at(actor->store, NULL, &fixed, &actor->err), 0) ||
        !sim_version_of(actor, fixed, branch, actor->floor, &version)) {
        ramet_store_close(fixed);
        return;
    }
    sim_rows rows;
    uint64_t order = 0;
    ramet_status status = scan_fixed(actor, fixed, true, &rows, &order);
    if (sim_succeeded(actor, status, sim_if_expirable(actor, actor->branch, version))) {
        compare(actor, &rows, order, branch->states[version], version);
    }
}

void sim_read_version(sim_actor *actor, uint64_t version, bool pauses) {
    char ref[24];
    (void)snprintf(ref, sizeof ref, "%" PRIu64, version);
    sim_note(actor->run, "reads version", "", version);
    sim_rows rows;
    uint64_t order = 0;
    ramet_status status = scan_ref(actor, ref, pauses, &rows, &order);
    if (sim_succeeded(actor, status, sim_if_expirable(actor, actor->branch, version))) {
        compare(actor, &rows, order, sim_branch_of(actor)->states[version], version);
    }
}

void sim_read_old(sim_actor *actor) {
    uint64_t version = sim_pick_version(actor, 0);
    sim_read_version(actor, version, sim_one_in(actor->run, 4));
}

void sim_read_tag(sim_actor *actor, sim_tag *tag, bool pauses) {
    const sim_tag before = *tag;
    sim_rows rows;
    uint64_t order = 0;
    sim_note(actor->run, "reads tag", tag->name, tag->version);
    ramet_status status = scan_ref(actor, tag->name, pauses, &rows, &order);
    unsigned allowed = sim_if_absent(before.created.sure, &tag->deleted);
    if (tag->deleted.landed && sim_cleaned_meanwhile(actor)) allowed |= SIM_MAY(RAMET_EXPIRED);
    if (!sim_succeeded(actor, status, allowed)) return;
    if (before.deleted.sure || !tag->created.landed) {
        sim_fail(actor->run, "tag %s should not exist", tag->name);
        return;
    }
    tag->created.sure |= !actor->read_only;
    compare(actor, &rows, order, actor->run->model.branches[tag->branch].states[tag->version],
            tag->version);
}

void sim_read_any_tag(sim_actor *actor) {
    sim_run *run = actor->run;
    if (run->model.tag_count == 0) return;
    sim_tag *tag = &run->model.tags[sim_below(run, run->model.tag_count)];
    sim_read_tag(actor, tag, sim_one_in(run, 2));
}

/* The commits must be the model's, newest first, as far back as versions must be retained. */
static void check_log(sim_actor *actor, const json_t *commits) {
    const sim_branch *branch = sim_branch_of(actor);
    uint64_t next = actor->floor;
    for (size_t i = 0; i < json_array_size(commits); i++) {
        const json_t *commit = json_array_get(commits, i);
        uint64_t version = (uint64_t)json_integer_value(json_object_get(commit, "version"));
        const char *id = json_string_value(json_object_get(commit, "id"));
        if ((i == 0 ? version < next : version != next) || version > branch->head ||
            strcmp(id, branch->states[version]->id) != 0) {
            sim_fail(actor->run, "the log lists %s as version %" PRIu64, id, version);
            return;
        }
        next = version - 1;
    }
    if (next > branch->fork && !sim_if_expirable(actor, actor->branch, next)) {
        sim_fail(actor->run, "the log lacks version %" PRIu64, next);
    }
}

void sim_read_log(sim_actor *actor) {
    char *report = NULL;
    ramet_status status = ramet_store_log(actor->store, 0, &report, &actor->err);
    if (sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? if_head_expirable(actor) : 0)) {
        json_t *commits = json_loads(report, 0, NULL);
        check_log(actor, commits);
        json_decref(commits);
    }
    ramet_free(report);
}
