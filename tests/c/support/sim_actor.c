/* An actor's life: it opens a branch, does actions at random, and starts afresh after a death. */
#include "support/sim_run.h"

static void reopen(sim_actor *actor) { actor->wants_reopen = true; }

static void let_time_pass(sim_actor *actor) {
    sim_run *run = actor->run;
    run->now_us += (int64_t)sim_below(run, sim_one_in(run, 3) ? 5 * SIM_DAY_US : 2 * SIM_HOUR_US);
}

static const struct {
    const char *name;
    void (*act)(sim_actor *actor);
    unsigned weight;
    bool writes;
} ACTIONS[] = {{"a scan", sim_read_head, 8, false},
               {"a lookup", sim_read_key, 6, false},
               {"a paused scan", sim_read_frozen, 6, false},
               {"a read of an old version", sim_read_old, 8, false},
               {"a read of a tag", sim_read_any_tag, 4, false},
               {"a listing of commits", sim_read_log, 2, false},
               {"a verify", sim_keep_verify, 1, false},
               {"a read of a clone", sim_site_read, 2, false},
               {"a close", reopen, 12, false},
               {"a rest", let_time_pass, 6, false},
               {"a sleep", sim_stall, 4, false},
               {"a write", sim_write_small, 56, true},
               {"a large write", sim_write_large, 1, true},
               {"a transaction", sim_write_transaction, 12, true},
               {"a staging", sim_write_stage, 8, true},
               {"a staged commit", sim_write_staged, 10, true},
               {"a restore", sim_write_restore, 5, true},
               {"a merge", sim_write_merge, 20, true},
               {"a fork", sim_keep_fork, 7, true},
               {"a branch deletion", sim_keep_delete_branch, 2, true},
               {"a tagging", sim_keep_tag, 4, true},
               {"a tag deletion", sim_keep_delete_tag, 2, true},
               {"a clone", sim_site_clone, 6, true},
               {"a write beside clones", sim_site_settle, 4, true},
               {"a rewrite", sim_keep_rewrite, 12, true},
               {"a cleanup", sim_keep_cleanup, 10, true}};

void sim_actor_begin(sim_actor *actor, const char *action) {
    actor->action = action;
    actor->cleanups_before = actor->run->cleanups_ended;
    actor->cancelled = false;
    actor->began_us = actor->run->now_us;
    actor->floor = sim_branch_of(actor)->visible;
    actor->intent = (sim_intent){0};
    sim_note(actor->run, action, sim_branch_of(actor)->name, actor->floor);
}

bool sim_succeeded(sim_actor *actor, ramet_status status, unsigned allowed) {
    sim_run *run = actor->run;
    if (actor->dead || run->result.failure[0]) return false;
    sim_note(run, ramet_status_name(status), status == RAMET_OK ? "" : actor->err.message, 0);
    if (status == RAMET_OK) return true;
    if (run->faults.count != actor->faults_at_open) {
        allowed |= SIM_MAY(RAMET_IO) | SIM_MAY(RAMET_IN_DOUBT);
    }
    /* With little grace, a cleanup takes the temporary file of a write in progress. */
    if (sim_cleaned_meanwhile(actor) && strstr(actor->err.message, ".tmp was removed")) {
        allowed |= SIM_MAY(RAMET_IO);
    }
    /* The deletion of a branch has landed by the time that it waits for the branch's log. */
    unsigned too_late = actor->intent.fact_landed ? SIM_MAY(RAMET_IN_DOUBT) : 0;
    if (actor->cancelled) allowed |= SIM_MAY(RAMET_CANCELLED) | too_late;
    if (run->now_us - actor->began_us >= actor->lock_timeout_us &&
        strstr(actor->err.message, "timed out after")) {
        allowed |= SIM_MAY(RAMET_IO) | too_late;
        run->result.counts[SIM_COUNT_TIMEOUTS]++;
    }
    if (sim_branch_of(actor)->deleted.landed) {
        allowed |= SIM_MAY(RAMET_NOT_FOUND) | sim_if_expirable(actor, actor->branch, 0);
    }
    if (!(allowed & SIM_MAY(status))) {
        sim_fail(run, "unexpected %s: %s", ramet_status_name(status), actor->err.message);
    }
    run->result.counts[SIM_COUNT_EXPIRED] += status == RAMET_EXPIRED;
    run->result.counts[SIM_COUNT_IN_DOUBT] += status == RAMET_IN_DOUBT;
    bool is_spent = status == RAMET_IO || status == RAMET_IN_DOUBT || status == RAMET_NOT_FOUND;
    if (is_spent && sim_one_in(run, 2)) actor->wants_reopen = true;
    return false;
}

unsigned sim_if_expirable(const sim_actor *actor, size_t branch, uint64_t version) {
    bool may =
        sim_model_may_expire(&actor->run->model, branch, version, sim_cleaned_meanwhile(actor));
    return may ? SIM_MAY(RAMET_EXPIRED) : 0;
}

unsigned sim_if_absent(bool was_sure, const sim_fact *deleted) {
    return was_sure && !deleted->landed ? 0 : SIM_MAY(RAMET_NOT_FOUND);
}

size_t sim_pick_branch(sim_run *run) {
    size_t index = sim_below(run, run->model.branch_count);
    const sim_branch *branch = &run->model.branches[index];
    return branch->created.landed && (!branch->deleted.landed || sim_one_in(run, 4)) ? index : 0;
}

uint64_t sim_pick_version(sim_actor *actor, uint64_t oldest) {
    uint64_t newest = sim_branch_of(actor)->visible;
    uint64_t choices = newest - RT_MAX(oldest, 1) + 1;
    return newest - sim_below(actor->run, sim_one_in(actor->run, 2) ? choices : RT_MIN(choices, 3));
}

bool sim_actor_open(sim_actor *actor, size_t branch, bool read_only) {
    sim_run *run = actor->run;
    sim_branch *line = &run->model.branches[branch];
    const sim_branch before = {.created = line->created, .deleted = line->deleted};
    actor->branch = branch;
    actor->read_only = read_only;
    actor->syncs = !run->some_skip_syncs || sim_one_in(run, 2);
    actor->faults_at_open = run->faults.count;
    actor->lock_timeout_us = sim_one_in(run, 4) ? 1 : SIM_HOUR_US;
    sim_actor_begin(actor, read_only      ? "an open to read"
                           : actor->syncs ? "an open"
                                          : "an open without syncs");
    ramet_open_options options = {.size = sizeof options,
                                  .branch = line->name,
                                  .no_create = true,
                                  .read_only = read_only,
                                  .no_sync = !actor->syncs,
                                  .no_auto_maintain = sim_one_in(run, 4),
                                  .lock_timeout_us = (uint64_t)actor->lock_timeout_us};
    ramet_status status = ramet_store_open(run->uri, &options, &actor->store, &actor->err);
    if (status == RAMET_OK)
        status = ramet_table_open(actor->store, "t", &actor->table, &actor->err);
    if (!sim_succeeded(actor, status, sim_if_absent(before.created.sure, &line->deleted))) {
        sim_actor_close(actor);
        return false;
    }
    if (before.deleted.sure) sim_fail(run, "a deleted branch opens");
    line->created.sure |= !read_only;
    return true;
}

void sim_actor_close(sim_actor *actor) {
    ramet_table_close(actor->table);
    ramet_store_close(actor->store);
    actor->table = NULL;
    actor->store = NULL;
    /* What comes next is a new process. */
    sim_kill(actor->run->storage, actor->process);
    rt_cache_clear(rt_file_cache());
    rt_cache_clear(rt_content_cache());
    actor->dead = actor->wants_reopen = false;
}

static void act(sim_actor *actor) {
    unsigned total = 0;
    size_t count = 0;
    while (count < RT_COUNT(ACTIONS) && !(actor->read_only && ACTIONS[count].writes)) {
        total += ACTIONS[count++].weight;
    }
    size_t index = 0;
    for (uint64_t draw = sim_below(actor->run, total); draw >= ACTIONS[index].weight; index++) {
        draw -= ACTIONS[index].weight;
    }
    sim_actor_begin(actor, ACTIONS[index].name);
    ACTIONS[index].act(actor);
    actor->intent = (sim_intent){0};
}

void sim_actor_live(void *context) {
    sim_actor *actor = context;
    sim_run *run = actor->run;
    while (run->actions_left > 0) {
        run->actions_left--;
        if (actor->dead || actor->wants_reopen) sim_actor_close(actor);
        if (actor->store || sim_actor_open(actor, sim_pick_branch(run), sim_one_in(run, 10))) {
            act(actor);
        }
        sim_task_pause();
    }
    sim_actor_close(actor);
}
