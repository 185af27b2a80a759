/* A run: set up a store, let the actors take turns, then check all that is left without faults. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "commit/barrier.h"
#include "maintain/rewrite/maintainer.h"
#include "state/checkpoint.h"
#include "support/sim_run.h"

enum { ACTIONS = 70, MAX_TURNS = 2000000 };

static sim_run *active; /* The clock and the randomness take no context. */

static int64_t read_clock(void) { return active->now_us += 1 + (int64_t)sim_below(active, 20); }

static void pass_time(int64_t duration) {
    active->now_us += duration;
    if (active->storage->yield) active->storage->yield(active, true);
}

static void fill_randomly(void *dst, size_t len) { test_fill(&active->rng, dst, len); }

void sim_note(sim_run *run, const char *what, const char *detail, uint64_t number) {
    int process = run->current ? run->current->process : -1;
    uint64_t *digest = &run->result.digest;
    *digest = rt_hash64(what, strlen(what), *digest + (uint64_t)process);
    *digest = rt_hash64(detail, strlen(detail), *digest + number);
    if (run->trace && !run->result.failure[0]) {
        printf("%d: %s %s %" PRIu64 "\n", process, what, detail, number);
    }
}

void sim_fail(sim_run *run, const char *format, ...) {
    char *failure = run->result.failure;
    const sim_actor *actor = run->current;
    if (failure[0]) return;
    int used = snprintf(failure, sizeof run->result.failure,
                        "process %d, %s on %s of %s: ", actor->process, actor->action,
                        sim_branch_of(actor)->name, run->uri);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(failure + used, sizeof run->result.failure - (size_t)used, format, arguments);
    va_end(arguments);
    run->actions_left = 0;
}

static void become(sim_actor *actor) {
    actor->run->current = actor;
    actor->run->storage->process = actor->process;
    rt_caches_use(actor->caches);
}

static void take_turns(sim_run *run, size_t count) {
    for (size_t i = 0; i < count; i++) {
        run->actors[i].task = sim_task_new(sim_actor_live, &run->actors[i]);
    }
    for (size_t left = count, turns = 0; left > 0; turns++) {
        sim_actor *actor = &run->actors[sim_below(run, count)];
        if (turns == MAX_TURNS) {
            sim_fail(run, "the clients make no progress");
            sim_cut_power(run);
        }
        if (actor->asleep > 0) {
            actor->asleep--;
        } else if (actor->task) {
            become(actor);
            if (sim_task_resume(actor->task)) continue;
            actor->task = NULL;
            left--;
        }
    }
}

static void set_up(sim_actor *actor) {
    static const sim_change no_rows = {.kind = SIM_SCHEMA};
    sim_run *run = actor->run;
    become(actor);
    sim_actor_begin(actor, "setting up");
    actor->syncs = true;
    actor->intent = (sim_intent){.change = &no_rows};
    ramet_format format = sim_one_in(run, 3) ? RAMET_FORMAT_ARROW : RAMET_FORMAT_PARQUET;
    ramet_status status = ramet_store_open(run->uri, NULL, &actor->store, &actor->err);
    if (status == RAMET_OK) status = sim_create_table(actor, actor->store, "t", format);
    if (status == RAMET_OK)
        status = ramet_table_open(actor->store, "t", &actor->table, &actor->err);
    if (status == RAMET_OK && sim_one_in(run, 4)) {
        actor->intent.landed_as = 0;
        status =
            ramet_table_create_index(actor->table, "x", RAMET_INDEX_BTREE, NULL, NULL, &actor->err);
    }
    sim_branch *main = sim_branch_of(actor);
    if (sim_succeeded(actor, status, 0)) sim_branch_seen(main, main->head);
    sim_actor_close(actor);
}

/* Reads every tag and every version, from cold caches. */
static void audit(sim_actor *actor, bool writes) {
    sim_run *run = actor->run;
    sim_model *model = &run->model;
    for (size_t index = model->branch_count; index-- > 0;) {
        const sim_branch *branch = &model->branches[index];
        sim_actor_close(actor);
        sim_actor_begin(actor, "the final audit");
        if (!branch->created.landed || !sim_actor_open(actor, index, false)) continue;
        sim_actor_begin(actor, "the final audit");
        if (writes) sim_write_small(actor);
        sim_read_log(actor);
        for (uint64_t v = RT_MAX(branch->fork, 1); v <= branch->visible; v++) {
            sim_read_version(actor, v, false);
        }
    }
    if (!actor->store) return;
    for (size_t i = 0; i < model->tag_count; i++) sim_read_tag(actor, &model->tags[i], false);
    sim_keep_verify(actor);
    sim_sites_audit(actor);
}

static void wind_up(sim_actor *actor) {
    sim_run *run = actor->run;
    become(actor);
    if (sim_one_in(run, 2)) sim_cut_power(run);
    audit(actor, true);
    if (actor->store && sim_one_in(run, 2)) {
        sim_cleanup(actor, 0, 0);
        sim_cut_power(run);
        audit(actor, false);
    }
    sim_actor_close(actor);
}

static void play(sim_run *run) {
    rt_env.maintenance =
        (rt_maintenance_limits){.checkpoint_records = 2 + sim_below(run, 12),
                                .remote_checkpoint_records = 2 + sim_below(run, 12),
                                .flush_rows = 1 + sim_below(run, 24),
                                .flush_bytes = 256 << sim_below(run, 6)};
    if (sim_one_in(run, 2)) rt_env.span_segments = 3;
    if (sim_one_in(run, 2)) rt_env.checkpoint_part_bytes = 64 << sim_below(run, 3);
    for (int i = 0; i < SIM_ACTORS; i++) {
        run->actors[i] = (sim_actor){.run = run, .process = i, .caches = rt_caches_new()};
        CHECK(run->actors[i].caches);
        become(&run->actors[i]);
        if (sim_one_in(run, 2)) ramet_set_cache_size(0);
    }
    set_up(&run->actors[0]);
    sim_faults_start(run);
    take_turns(run, 2 + sim_below(run, SIM_ACTORS - 1));
    sim_faults_stop(run);
    if (!run->result.failure[0]) wind_up(&run->actors[0]);
    rt_caches_use(NULL);
    for (size_t i = 0; i < SIM_ACTORS; i++) rt_caches_free(run->actors[i].caches);
    for (size_t i = 0; i < SIM_TICKETS; i++) ramet_free(run->tickets[i].bytes);
}

/* The library has no way to turn these checks off: the simulator's link sends its calls here. */
__typeof__(rt_draft_check_barrier) __real_rt_draft_check_barrier, __wrap_rt_draft_check_barrier;

ramet_status __wrap_rt_draft_check_barrier(rt_repo *repo, const rt_draft *draft, ramet_error *err) {
    if (active->sabotage == SIM_NO_BARRIER_CHECK) return RAMET_OK;
    return __real_rt_draft_check_barrier(repo, draft, err);
}

__typeof__(rt_draft_rebase) __real_rt_draft_rebase, __wrap_rt_draft_rebase;

ramet_status __wrap_rt_draft_rebase(rt_draft *draft, const rt_draft *earlier, ramet_error *err) {
    rt_draft careless = *earlier;
    if (active->sabotage == SIM_NO_FILTER_CHECK) careless.choice.select = NULL;
    return __real_rt_draft_rebase(draft, &careless, err);
}

sim_result sim_simulate(uint64_t seed, sim_sabotage sabotage, bool trace) {
    const rt_environment real = rt_env;
    sim_run *run = active = calloc(1, sizeof *run);
    CHECK(run);
    run->rng = test_random(&seed);
    run->now_us = 20000 * SIM_DAY_US;
    run->remote = sim_one_in(run, 3);
    run->uri = run->remote ? "s3://bucket/store" : "/disk/store";
    run->some_skip_syncs = sim_one_in(run, 2);
    run->trace = trace;
    run->sabotage = sabotage;
    run->actions_left = ACTIONS;
    sim_model_start(&run->model);

    sim_storage *storage = run->storage = sim_new(test_random(&seed));
    storage->hook_context = run;
    storage->changed = sim_tap_changed;
    storage->ignore_log_syncs = sabotage == SIM_NO_LOG_SYNC;
    storage->ignore_folder_syncs = sabotage == SIM_NO_FOLDER_SYNC;
    storage->markers_delete = sabotage == SIM_NO_MARKER;
    rt_env.now_us = rt_env.steady_us = read_clock;
    rt_env.sleep_us = pass_time;
    rt_env.random = fill_randomly;
    rt_env.single_threaded = true;

    play(run);

    sim_result result = run->result;
    result.counts[SIM_COUNT_OPERATIONS] = storage->operations;
    rt_env = real;
    sim_free(storage);
    rt_arena_release(&run->model.arena);
    free(run);
    return result;
}
