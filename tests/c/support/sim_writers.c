/* Writes. The tap applies each to the model when its record lands; here its result is held against
 * that: a success landed once or had nothing to do, and a failure did not land. */
#include <stdio.h>

#include "api/handles.h"
#include "segment/write.h"
#include "support/sim_run.h"

enum { SHARED_PAYLOADS = 8 };

static uint32_t draw_cell(sim_run *run, size_t column) {
    if (column != SIM_X && sim_one_in(run, 8)) return 0;
    if (column == SIM_PAYLOAD && !sim_one_in(run, 4))
        return 1 + (uint32_t)sim_below(run, SHARED_PAYLOADS);
    return SHARED_PAYLOADS + ++run->last_value;
}

/* It always gives x a value never used before, so that each write shows in the rows. */
static sim_change draw_change(sim_run *run, sim_change_kind kind) {
    sim_change change = {.kind = kind, .columns = 1 << SIM_X};
    change.columns |=
        sim_one_in(run, 2) ? (1 << SIM_COLUMNS) - 1 : (uint32_t)sim_below(run, 1 << SIM_COLUMNS);
    uint64_t most = kind == SIM_INSERT || sim_one_in(run, 2) ? 2 : SIM_KEYS;
    for (uint64_t left = 1 + sim_below(run, most); left > 0; left--) {
        change.keys |= 1U << sim_below(run, SIM_KEYS);
    }
    for (size_t key = 0; key < SIM_KEYS; key++) {
        sim_row *row = &change.rows.of[key];
        if (kind == SIM_UPDATE && key > 0) {
            *row = change.rows.of[0];
            continue;
        }
        for (size_t column = 0; column < SIM_COLUMNS; column++)
            row->cells[column] = draw_cell(run, column);
    }
    return change;
}

/* The values of x and y grow, so a range of them may take old rows, or also those to come. */
static sim_filter draw_filter(sim_run *run) {
    if (sim_one_in(run, 3)) {
        uint32_t low = (uint32_t)sim_below(run, SIM_KEYS);
        return (sim_filter){SIM_COLUMNS, low, low + 1 + (uint32_t)sim_below(run, SIM_KEYS / 2)};
    }
    uint32_t edge = 1 + (uint32_t)sim_below(run, SHARED_PAYLOADS + run->last_value);
    size_t column = sim_one_in(run, 2) ? SIM_X : SIM_Y;
    return sim_one_in(run, 2) ? (sim_filter){column, 1, edge}
                              : (sim_filter){column, edge, UINT32_MAX};
}

/* One that is planned first, and rebased. */
static sim_change draw_long_change(sim_run *run) {
    if (sim_one_in(run, 3)) return (sim_change){.kind = SIM_FILL, .salt = ++run->last_value};
    sim_change change = draw_change(run, sim_one_in(run, 4) ? SIM_DELETE : SIM_UPDATE);
    change.filter = draw_filter(run);
    return change;
}

static sim_change draw_any_change(sim_run *run) {
    static const sim_change_kind KINDS[] = {SIM_INSERT, SIM_UPSERT, SIM_UPSERT, SIM_UPSERT,
                                            SIM_UPDATE, SIM_DELETE, SIM_DELETE};
    if (sim_one_in(run, 5)) return draw_long_change(run);
    return draw_change(run, KINDS[sim_below(run, RT_COUNT(KINDS))]);
}

/* Whether the change was to be refused at any version that was current during the call. */
static bool was_refusable(const sim_actor *actor, const sim_change *change) {
    sim_state state;
    for (uint64_t version = actor->floor; version <= sim_branch_of(actor)->head; version++) {
        if (!sim_model_apply(&actor->run->model, actor->branch, version, change, &state))
            return true;
    }
    return false;
}

static void check_nothing_to_do(sim_actor *actor, const sim_change *change, uint64_t version) {
    const sim_branch *branch = sim_branch_of(actor);
    sim_state state;
    if (version < actor->floor || version > branch->head ||
        !sim_model_apply(&actor->run->model, actor->branch, version, change, &state) ||
        !sim_rows_equal(&state.rows, &branch->states[version]->rows)) {
        sim_fail(actor->run, "a write found nothing to do at version %" PRIu64, version);
    }
}

static void settle(sim_actor *actor, ramet_status status, const ramet_commit *commit,
                   unsigned allowed) {
    sim_run *run = actor->run;
    sim_branch *branch = sim_branch_of(actor);
    const sim_change *change = actor->intent.change;
    uint64_t landed = actor->intent.landed_as;
    actor->intent = (sim_intent){0};
    if (actor->dead) return;
    if (sim_cleaned_meanwhile(actor)) allowed |= SIM_MAY(RAMET_EXPIRED);
    if (status != RAMET_OK && was_refusable(actor, change)) {
        allowed |= SIM_MAY(change->kind == SIM_INSERT ? RAMET_EXISTS : RAMET_CONFLICT);
    }
    /* Only where there is no lock can a long write be overtaken until it gives up. */
    if (run->remote && strstr(actor->err.message, "overtook")) allowed |= SIM_MAY(RAMET_CONFLICT);
    if (landed && status != RAMET_OK && status != RAMET_IN_DOUBT) {
        sim_fail(run, "version %" PRIu64 " landed, and its call failed: %s", landed,
                 actor->err.message);
    } else if (landed &&
               (commit->version != landed || strcmp(commit->id, branch->states[landed]->id) != 0)) {
        sim_fail(run, "version %" PRIu64 " is reported under another number or id", landed);
    }
    if (!sim_succeeded(actor, status, allowed)) {
        /* The way out of doubt is to look in the log, which must then show the commit. */
        actor->floor = landed;
        if (landed && sim_one_in(run, 2)) sim_read_log(actor);
    } else if (landed) {
        run->result.counts[SIM_COUNT_COMMITS]++;
        run->result.counts[SIM_COUNT_MERGES] += change->kind == SIM_MERGE;
        sim_branch_seen(branch, landed);
    } else if (commit->id[0]) {
        sim_fail(run, "version %" PRIu64 " is acknowledged, and is not in the log",
                 commit->version);
    } else {
        check_nothing_to_do(actor, change, commit->version);
    }
}

void sim_write_small(sim_actor *actor) {
    sim_run *run = actor->run;
    sim_change change = draw_any_change(run);
    ramet_write_options options = {.size = sizeof options,
                                   .check_version = sim_one_in(run, 10),
                                   .expected_version = actor->floor};
    ramet_commit commit = {0};
    sim_note(run, "makes a change of kind", "", change.kind);
    sim_note(run, "changes keys", "", change.keys);
    actor->intent.change = &change;
    ramet_status status = sim_send_change(actor, actor->table, &change, &options, &commit);
    if (options.check_version && actor->intent.landed_as > actor->floor + 1) {
        sim_fail(run, "a write ignored its expected version");
    }
    run->result.counts[SIM_COUNT_REBASED] += (change.kind == SIM_FILL || change.filter.end) &&
                                             actor->intent.landed_as > actor->floor + 1;
    bool moved = options.check_version && sim_branch_of(actor)->head != actor->floor;
    settle(actor, status, &commit, moved ? SIM_MAY(RAMET_CONFLICT) : 0);
}

void sim_write_large(sim_actor *actor) {
    sim_change change = draw_change(actor->run, SIM_UPSERT);
    change.columns &= ~(1U << SIM_PAYLOAD); /* Thousands of payloads would take most of the run. */
    struct ArrowArrayStream rows = sim_stream_of(&change, RT_SMALL_ROWS + 1);
    ramet_commit commit = {0};
    actor->intent.change = &change;
    settle(actor, ramet_table_write(actor->table, RAMET_UPSERT, &rows, NULL, &commit, &actor->err),
           &commit, 0);
}

/* Each statement shows in the transaction's own reads, or fails and leaves it as it was. */
static bool run_statements(sim_actor *actor, ramet_table *table, sim_change *whole) {
    sim_run *run = actor->run;
    for (uint64_t left = 1 + sim_below(run, 3); left > 0 && !actor->dead; left--) {
        sim_change change = draw_any_change(run);
        sim_note(run, "states a change of kind", "", change.kind);
        sim_rows rows = whole->rows;
        unsigned allowed = sim_rows_change(&rows, &change) ? 0 : SIM_MAY(RAMET_EXISTS);
        ramet_status status = sim_send_change(actor, table, &change, NULL, NULL);
        if (actor->dead) return false;
        /* With little grace, a cleanup takes the files of an earlier fill. */
        unsigned lost = whole->salt && sim_cleaned_meanwhile(actor) ? SIM_MAY(RAMET_EXPIRED) : 0;
        if (sim_succeeded(actor, status,
                          allowed | lost |
                              sim_if_expirable(actor, actor->branch, whole->version))) {
            if (allowed) sim_fail(run, "an insert took a key that was taken");
            whole->rows = rows;
            whole->salt |= change.salt;
        }
        if (sim_one_in(run, 4)) sim_stall(actor);
    }
    if (actor->dead || sim_one_in(run, 2)) return !actor->dead;
    sim_rows rows;
    uint64_t order;
    ramet_status status = sim_scan(actor, table, false, &rows, &order);
    if (actor->dead) return false;
    if (sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? SIM_MAY(RAMET_EXPIRED) : 0) &&
        !sim_rows_equal(&rows, &whole->rows)) {
        sim_fail(run, "a transaction does not read its snapshot and its own writes");
    }
    return true;
}

void sim_write_transaction(sim_actor *actor) {
    sim_branch *branch = sim_branch_of(actor);
    ramet_store *transaction = NULL;
    ramet_table *table = NULL;
    sim_change whole = {.kind = SIM_TRANSACTION};
    ramet_status status = ramet_store_begin(actor->store, NULL, &transaction, &actor->err);
    if (status == RAMET_OK) status = ramet_table_open(transaction, "t", &table, &actor->err);
    if (sim_succeeded(actor, status, 0) &&
        sim_version_of(actor, transaction, branch, actor->floor, &whole.version)) {
        whole.rows = branch->states[whole.version]->rows;
        actor->floor = whole.version;
        rt_point start = transaction->transaction->draft.snapshot->point;
        if (run_statements(actor, table, &whole) && !sim_one_in(actor->run, 10)) {
            ramet_commit commit = {0};
            actor->intent.change = &whole;
            status = ramet_store_commit(transaction, &commit, &actor->err);
            bool overtaken = branch->head > whole.version || sim_cleaned_meanwhile(actor);
            /* A fill in it loses even to a rewrite of its rows. */
            overtaken = overtaken || (whole.salt && sim_has_records_after(actor->run, start));
            settle(actor, status, &commit, overtaken ? SIM_MAY(RAMET_CONFLICT) : 0);
        }
    }
    ramet_table_close(table);
    ramet_store_close(transaction);
}

void sim_write_stage(sim_actor *actor) {
    sim_run *run = actor->run;
    sim_ticket ticket = {.branch = actor->branch,
                         .change = draw_change(run, SIM_UPSERT),
                         .cleanups_before = actor->cleanups_before};
    struct ArrowArrayStream rows = sim_stream_of(&ticket.change, 0);
    ramet_status status =
        ramet_table_stage(actor->table, &rows, &ticket.bytes, &ticket.len, &actor->err);
    if (!sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? SIM_MAY(RAMET_EXPIRED) : 0)) {
        ramet_free(ticket.bytes);
        return;
    }
    sim_ticket *slot = &run->tickets[sim_below(run, SIM_TICKETS)];
    ramet_free(slot->bytes);
    *slot = ticket;
}

void sim_write_staged(sim_actor *actor) {
    sim_run *run = actor->run;
    sim_ticket ticket = {0};
    for (size_t i = 0; i < SIM_TICKETS && !ticket.bytes; i++) {
        if (run->tickets[i].branch != actor->branch && !sim_one_in(run, 3)) continue;
        ticket = run->tickets[i];
        run->tickets[i].bytes = NULL;
    }
    if (!ticket.bytes) return;
    ramet_value value = {.kind = RAMET_VALUE_BINARY, .as.bytes = {ticket.bytes, ticket.len}};
    ramet_commit commit = {0};
    actor->cleanups_before = ticket.cleanups_before;
    actor->intent.change = &ticket.change;
    sim_note(run, "has a ticket from", run->model.branches[ticket.branch].name, 0);
    ramet_status status = ramet_table_commit_staged(actor->table, RAMET_UPSERT, &value, 1, NULL,
                                                    &commit, &actor->err);
    settle(actor, status, &commit, ticket.branch == actor->branch ? 0 : SIM_MAY(RAMET_INVALID));
    ramet_free(ticket.bytes);
}

void sim_write_restore(sim_actor *actor) {
    sim_change change = {.kind = SIM_RESTORE,
                         .version = sim_pick_version(actor, sim_branch_of(actor)->fork)};
    char ref[24];
    (void)snprintf(ref, sizeof ref, "%" PRIu64, change.version);
    ramet_commit commit = {0};
    sim_note(actor->run, "restores", ref, 0);
    actor->intent.change = &change;
    ramet_status status = ramet_store_restore(actor->store, ref, NULL, &commit, &actor->err);
    if (!actor->dead)
        settle(actor, status, &commit, sim_if_expirable(actor, actor->branch, change.version));
}

/* The actor's parent if it pulls, or a child that does not. Its own branch if there is none. */
static size_t pick_source(sim_actor *actor) {
    const sim_model *model = &actor->run->model;
    const sim_branch *own = sim_branch_of(actor);
    size_t start = sim_below(actor->run, model->branch_count);
    for (size_t i = 0; i < model->branch_count; i++) {
        size_t index = (start + i) % model->branch_count;
        const sim_branch *other = &model->branches[index];
        bool related = index < actor->branch ? own->pulls && own->parent == index
                                             : !other->pulls && other->parent == actor->branch;
        if (related && index != actor->branch && other->created.sure) return index;
    }
    return actor->branch;
}

void sim_write_merge(sim_actor *actor) {
    sim_change change = {.kind = SIM_MERGE, .source = pick_source(actor)};
    if (change.source == actor->branch) return;
    change.policy = (ramet_merge_policy)sim_below(actor->run, 3);
    sim_branch *source = &actor->run->model.branches[change.source];
    uint64_t floor = source->visible;
    ramet_store *fixed = NULL;
    char *ref = NULL;
    ramet_status status = ramet_store_at(actor->store, source->name, &fixed, &actor->err);
    if (status == RAMET_OK) status = ramet_store_ref(fixed, &ref, &actor->err);
    unsigned allowed = sim_if_absent(true, &source->deleted);
    if (sim_cleaned_meanwhile(actor)) allowed |= SIM_MAY(RAMET_EXPIRED);
    if (sim_succeeded(actor, status, allowed) &&
        sim_version_of(actor, fixed, source, floor, &change.version)) {
        ramet_commit commit = {0};
        sim_note(actor->run, "merges", source->name, change.version);
        actor->intent = (sim_intent){.change = &change, .names = source, .version = change.version};
        status =
            ramet_store_merge(actor->store, ref, change.policy, NULL, &commit, NULL, &actor->err);
        settle(actor, status, &commit, 0);
    }
    ramet_free(ref);
    ramet_store_close(fixed);
}
