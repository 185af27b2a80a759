/* One run of the simulator, as its parts share it. */
#ifndef RT_TEST_SIM_RUN_H
#define RT_TEST_SIM_RUN_H

#include "base/cache.h"
#include "log/catalog.h"
#include "support/check.h"
#include "support/sim_model.h"
#include "support/sim_storage.h"
#include "support/sim_turns.h"
#include "support/simulator.h"

enum { SIM_ACTORS = 5, SIM_TICKETS = 4, SIM_SITES = 2, SIM_SITE_CLONES = 4, SIM_SITE_TABLES = 8 };

#define SIM_HOUR_US ((int64_t)3600 * 1000 * 1000)
#define SIM_DAY_US (24 * SIM_HOUR_US)
/* A status, as a member of a set. */
#define SIM_MAY(status) (1U << (status))

typedef struct sim_run sim_run;

/* What the call in progress may add to a log. */
typedef struct {
    const sim_change *change;
    sim_fact *fact;
    sim_branch *names; /* The branch whose `version` it forks, tags or merges. */
    uint64_t version;
    bool cleans;
    bool pins; /* It may add and remove pins. */
    int64_t older_than_us;
    uint64_t landed_as; /* The version that `change` became, or 0. */
    bool fact_landed;
} sim_intent;

/* A process that uses the store. Once it is killed its call runs on without effect, its results
 * count for nothing, and it starts afresh. */
typedef struct {
    sim_run *run;
    int process;
    sim_task *task;
    rt_caches *caches;
    uint64_t asleep; /* Turns that it sits out. */
    bool dead;
    bool wants_reopen;

    ramet_store *store;
    ramet_table *table;
    size_t branch;
    bool syncs;
    bool read_only;
    uint64_t faults_at_open;
    int64_t lock_timeout_us;

    const char *action;
    uint64_t cleanups_before; /* How many had ended when the action began. */
    int64_t began_us;
    bool cancelled;
    uint64_t floor; /* The version that was visible then. */
    sim_intent intent;
    ramet_error err;
} sim_actor;

/* Rows that were staged, for any actor to commit. */
typedef struct {
    void *bytes;
    size_t len;
    size_t branch;
    sim_change change;
    uint64_t cleanups_before;
} sim_ticket;

/* Another place, where some clients put clones, and others open a store and add tables. */
typedef struct {
    size_t clone_count;               /* Those that were begun. */
    sim_rows clones[SIM_SITE_CLONES]; /* What each would hold. */
    bool refused[SIM_SITE_CLONES];    /* It failed for certain. */
    const sim_rows *cloned;           /* The one that was acknowledged. */
    size_t table_count;
    bool tables[SIM_SITE_TABLES]; /* Whether each was acknowledged. */
} sim_site;

typedef struct {
    uint64_t one_in; /* The odds of a fault at a storage operation; 0 for none. */
    uint64_t kinds;  /* A bit for each kind that this run uses. */
    uint64_t switch_one_in;
    uint64_t stall_one_in;
    uint64_t recovering; /* Operations, after a crash, during which faults are likelier. */
    uint64_t full_for;   /* Operations until the disk has room again. */
    uint64_t count;      /* Of those that can make a call fail. */
} sim_faults;

typedef struct sim_record sim_record;

struct sim_run {
    uint64_t rng;
    int64_t now_us;
    const char *uri;
    bool remote;
    bool some_skip_syncs;
    bool trace;
    sim_sabotage sabotage;
    sim_storage *storage;
    sim_model model;
    sim_faults faults;
    sim_record *records; /* Every record that is in a log, newest first. */
    sim_actor actors[SIM_ACTORS];
    sim_actor *current;
    sim_ticket tickets[SIM_TICKETS];
    sim_site sites[SIM_SITES];
    uint64_t actions_left;
    uint64_t cleanups_begun;
    uint64_t cleanups_ended;
    uint32_t last_value;
    sim_result result;
};

static inline uint64_t sim_below(sim_run *run, uint64_t bound) {
    return test_below(&run->rng, bound);
}

/* Never, for 0. */
static inline bool sim_one_in(sim_run *run, uint64_t odds) {
    return odds && sim_below(run, odds) == 0;
}

static inline sim_branch *sim_branch_of(const sim_actor *actor) {
    return &actor->run->model.branches[actor->branch];
}

/* Whether a cleanup has been running at any time since the action began. */
static inline bool sim_cleaned_meanwhile(const sim_actor *actor) {
    return actor->run->cleanups_begun > actor->cleanups_before;
}

/* ---- simulator.c ---- */

/* Adds an event to the digest, and to the trace. */
void sim_note(sim_run *run, const char *what, const char *detail, uint64_t number);
/* Records a broken promise, unless there is one already. The run then winds down. */
void sim_fail(sim_run *run, const char *format, ...) RT_PRINTF(2, 3);

/* ---- sim_faults.c ---- */

void sim_faults_start(sim_run *run);
void sim_faults_stop(sim_run *run);
void sim_cut_power(sim_run *run);
/* Lets the others take many turns, and maybe days, before this actor goes on. */
void sim_stall(sim_actor *actor);

/* ---- sim_tap.c: tells the model of each record at the moment that it is whole in a log ---- */

void sim_tap_changed(void *run, const char *path);
/* Takes back the records that a power cut has destroyed. */
void sim_tap_power_cut(sim_run *run);
bool sim_has_records_after(const sim_run *run, rt_point point);

/* ---- sim_actor.c ---- */

/* Does actions while the run has any left. */
void sim_actor_live(void *actor);
void sim_actor_begin(sim_actor *actor, const char *action);
bool sim_actor_open(sim_actor *actor, size_t branch, bool read_only);
void sim_actor_close(sim_actor *actor);
/* Whether the actor lives and its call succeeded. A failure must be in the set `allowed`, or be
 * explained by a fault or by the deletion of the actor's branch. */
bool sim_succeeded(sim_actor *actor, ramet_status status, unsigned allowed);
/* A branch that has been created, and seldom one that was deleted since. */
size_t sim_pick_branch(sim_run *run);
/* A version of the actor's branch that it must be able to see, from `oldest` on. */
uint64_t sim_pick_version(sim_actor *actor, uint64_t oldest);
/* RAMET_EXPIRED as a set, if a read of that version may give it by now. */
unsigned sim_if_expirable(const sim_actor *actor, size_t branch, uint64_t version);
/* RAMET_NOT_FOUND as a set, unless the thing was surely there and still is. */
unsigned sim_if_absent(bool was_sure, const sim_fact *deleted);

/* ---- sim_rows.c: the model's rows, to and from the library's ---- */

ramet_status sim_create_table(sim_actor *actor, ramet_store *store, const char *name,
                              ramet_format format);
/* An insert, upsert, update, delete or fill. */
ramet_status sim_send_change(sim_actor *actor, ramet_table *table, const sim_change *change,
                             const ramet_write_options *options, ramet_commit *commit);
/* At least `count` rows, repeating the change's keys as needed. */
struct ArrowArrayStream sim_stream_of(const sim_change *change, size_t count);
/* Scans the table, stalling on the way if `pauses`. `order` gets a digest of the keys' order. */
ramet_status sim_scan(sim_actor *actor, ramet_table *table, bool pauses, sim_rows *out,
                      uint64_t *order);
ramet_status sim_get_row(sim_actor *actor, ramet_table *table, size_t key, sim_row *out);

/* ---- The actions: sim_readers.c, sim_writers.c, sim_keepers.c and sim_cloners.c ---- */

void sim_read_head(sim_actor *actor);
void sim_read_key(sim_actor *actor);
void sim_read_frozen(sim_actor *actor);
void sim_read_old(sim_actor *actor);
void sim_read_any_tag(sim_actor *actor);
void sim_read_log(sim_actor *actor);
void sim_read_version(sim_actor *actor, uint64_t version, bool pauses);
void sim_read_tag(sim_actor *actor, sim_tag *tag, bool pauses);
/* Learns which version of `branch` a fixed handle shows, which must be `floor` or later. */
bool sim_version_of(sim_actor *actor, ramet_store *fixed, sim_branch *branch, uint64_t floor,
                    uint64_t *out);

void sim_write_small(sim_actor *actor);
void sim_write_large(sim_actor *actor);
void sim_write_transaction(sim_actor *actor);
void sim_write_stage(sim_actor *actor);
void sim_write_staged(sim_actor *actor);
void sim_write_restore(sim_actor *actor);
void sim_write_merge(sim_actor *actor);

void sim_keep_fork(sim_actor *actor);
void sim_keep_delete_branch(sim_actor *actor);
void sim_keep_tag(sim_actor *actor);
void sim_keep_delete_tag(sim_actor *actor);
void sim_keep_rewrite(sim_actor *actor);
void sim_keep_cleanup(sim_actor *actor);
void sim_keep_verify(sim_actor *actor);
void sim_cleanup(sim_actor *actor, int64_t older_than_us, int64_t grace_us);

void sim_site_clone(sim_actor *actor);
void sim_site_settle(sim_actor *actor);
void sim_site_read(sim_actor *actor);
void sim_sites_audit(sim_actor *actor);

#endif
