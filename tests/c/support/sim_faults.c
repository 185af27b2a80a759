/* What goes wrong, and who runs next. Each run draws its own kinds of fault and its own odds, since
 * some bugs need a storm and others a long calm. */
#include "support/sim_run.h"

typedef enum { FAILURE, LOST_REPLY, KILL, KILL_AFTER, POWER_CUT, FULL_DISK, KINDS } fault_kind;

enum { RECOVERY_OPERATIONS = 40, RECOVERY_ONE_IN = 40, WRITES_ARE_LIKELIER = 4 };

static void kill_actor(sim_actor *actor) {
    actor->dead = true;
    actor->asleep = 0;
    actor->run->faults.recovering = RECOVERY_OPERATIONS;
}

void sim_cut_power(sim_run *run) {
    sim_note(run, "power cut", "", 0);
    run->result.counts[SIM_COUNT_POWER_CUTS]++;
    for (size_t i = 0; i < SIM_ACTORS; i++) kill_actor(&run->actors[i]);
    sim_power_cut(run->storage);
    if (!run->remote) sim_tap_power_cut(run);
}

void sim_stall(sim_actor *actor) {
    sim_run *run = actor->run;
    if (!run->storage->yield) return;
    sim_note(run, "stalls", "", 0);
    run->result.counts[SIM_COUNT_STALLS]++;
    actor->asleep = (uint64_t)4 << sim_below(run, 7);
    if (sim_one_in(run, 2)) run->now_us += (int64_t)sim_below(run, 9 * SIM_DAY_US);
    sim_task_pause();
}

static bool changes_something(sim_op op) {
    return op != SIM_OPEN && op != SIM_READ && op != SIM_LIST;
}

static void yield(void *context, bool blocked) {
    sim_run *run = context;
    if (!blocked && sim_one_in(run, run->faults.stall_one_in)) {
        sim_stall(run->current);
    } else if (blocked || sim_one_in(run, run->faults.switch_one_in)) {
        sim_task_pause();
    }
}

/* Long calls are slow between their storage operations too, and now and then the user has had
 * enough. */
static int on_progress(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)done, (void)total;
    sim_run *run = context;
    sim_actor *actor = run->current;
    if (sim_one_in(run, strcmp(stage, "filter") == 0 ? 2 : 50)) sim_stall(actor);
    if (!run->faults.one_in || !sim_one_in(run, 50)) return 0;
    sim_note(run, "is cancelled at", stage, 0);
    return actor->cancelled = true;
}

static sim_fault strike(sim_run *run, fault_kind kind, sim_op op) {
    sim_faults *faults = &run->faults;
    if (kind == POWER_CUT) {
        sim_cut_power(run);
        return SIM_NO_FAULT;
    }
    if (kind == KILL || kind == KILL_AFTER) {
        sim_note(run, kind == KILL ? "is killed" : "is killed after that", "", 0);
        run->result.counts[SIM_COUNT_KILLS]++;
        kill_actor(run->current);
        return kind == KILL ? SIM_KILL : SIM_KILL_AFTER;
    }
    if (kind == LOST_REPLY && (!run->remote || op != SIM_WRITE)) return SIM_NO_FAULT;
    if (kind == FULL_DISK && run->remote) return SIM_NO_FAULT;
    sim_note(run, "meets fault", "", kind);
    run->result.counts[SIM_COUNT_FAULTS]++;
    faults->count++;
    if (kind != FULL_DISK) return kind == FAILURE ? SIM_FAIL : SIM_LOSE_REPLY;
    run->storage->capacity = 1 + sim_below(run, 100 << 10);
    faults->full_for = 1 + sim_below(run, 200);
    return SIM_NO_FAULT;
}

static sim_fault choose_fault(void *context, sim_op op, const char *path) {
    static const char *const NAMES[SIM_OP_COUNT] = {
        "open", "lock", "sync", "sync folder", "rename", "read", "write", "list", "remove"};
    sim_run *run = context;
    sim_faults *faults = &run->faults;
    sim_note(run, NAMES[op], path, 0);
    if (faults->full_for > 0) {
        faults->count++;
        if (--faults->full_for == 0) run->storage->capacity = 0;
    }
    uint64_t odds = faults->one_in;
    if (odds && faults->recovering > 0) {
        faults->recovering--;
        odds = (uint64_t)RECOVERY_ONE_IN * WRITES_ARE_LIKELIER;
    }
    if (changes_something(op)) odds /= WRITES_ARE_LIKELIER;
    if (!sim_one_in(run, odds)) {
        bool loses_many = faults->kinds >> LOST_REPLY & 1 && faults->one_in && sim_one_in(run, 12);
        return loses_many ? strike(run, LOST_REPLY, op) : SIM_NO_FAULT;
    }
    fault_kind kind = (fault_kind)sim_below(run, KINDS);
    return faults->kinds >> kind & 1 ? strike(run, kind, op) : SIM_NO_FAULT;
}

void sim_faults_start(sim_run *run) {
    static const uint64_t FAULT_ODDS[] = {0, 1000, 300, 300, 100};
    static const uint64_t SWITCH_ODDS[] = {2, 6, 20, 60};
    static const uint64_t STALL_ODDS[] = {0, 500, 150, 50};
    sim_faults *faults = &run->faults;
    faults->one_in = FAULT_ODDS[sim_below(run, RT_COUNT(FAULT_ODDS))];
    faults->kinds = test_random(&run->rng);
    faults->kinds |= test_random(&run->rng);
    faults->switch_one_in = SWITCH_ODDS[sim_below(run, RT_COUNT(SWITCH_ODDS))];
    faults->stall_one_in = STALL_ODDS[sim_below(run, RT_COUNT(STALL_ODDS))];
    run->storage->hook = choose_fault;
    run->storage->yield = yield;
    ramet_set_progress(on_progress, run);
}

void sim_faults_stop(sim_run *run) {
    run->faults.one_in = run->faults.full_for = 0;
    run->storage->capacity = 0;
    run->storage->yield = NULL;
    ramet_set_progress(NULL, NULL);
}
