/* Three copies and a hub take turns on one thread, over storage that fails, while a keeper compacts
 * and cleans up any of them. In some seeds one copy gets a twin, as by `cp -r`. A seed replays
 * exactly.
 *   test_remote_simulator FIRST [COUNT [SAFEGUARD]]
 * Each store writes only its own keys, so the model needs no merge: a key ends as its last write
 * that was acknowledged, or as a later one that may have landed. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/env.h"
#include "log/sync.h"
#include "maintain/cleanup/past.h"
#include "maintain/cleanup/sharing.h"
#include "merge/standing.h"
#include "remote/transfer.h"
#include "support/sim_storage.h"
#include "support/sim_turns.h"
#include "support/store.h"

enum { A, B, C, TWIN, HUB, STORES, KEEPER = STORES, ACTORS };
enum { KEYS = 3, ALL_KEYS = STORES * KEYS, ACTIONS = 70, QUICK_SEEDS = 12, MOST_SEEDS = 2000 };

#define START_US ((int64_t)20000 * 86400 * 1000000)

typedef enum {
    INTACT,
    NO_FENCE,
    NO_NOTICE,
    NO_SECOND_SURVEY,
    NO_CARRY_CHECK,
    NO_KEEPING_UNPUSHED,
    NO_KEEPING_BASES,
    NO_LAZY_PIN,
    NO_AGREEMENT,
    NO_PAST,
    NO_SYNC_AT_HOME,
    SABOTAGES
} sabotage;

/* Whose cleanups keep no history. */
typedef enum { NOBODY, THE_COPIES, EVERYBODY } expiry;

typedef struct {
    int index;
    const char *uri;
    sim_task *task;
    rt_caches *caches;
    uint64_t asleep;
    bool dead;
    bool troubled; /* It has met a fault since it opened its store. */
    bool unsynced;
    bool packing;  /* It is in rt_transfer_history(). */
    bool refused;  /* Its twin was first. */
    bool stranded; /* So said its last push. A pull can succeed all the same. */
    const char *cleaning;
    test_store open;
    ramet_error err;
} actor;

/* What a seed draws before it begins. */
typedef struct {
    uint64_t fault_one_in;
    uint64_t switch_one_in;
    expiry expires;
    bool lazy;    /* C is. */
    bool twins;   /* Of B. */
    bool peers;   /* A is also a remote of the other copies. */
    bool follows; /* A only pulls. */
    bool chain;   /* C is a clone of B. */
    bool stalls;  /* A cleanup stops for long before it deletes. */
    bool unsynced;
} weather;

static struct {
    uint64_t rng;
    int64_t now_us;
    sabotage sabotage;
    weather is;
    bool traces;
    sim_storage *storage;
    actor actors[ACTORS];
    actor *current;
    bool has_twin;
    bool tangled; /* Peers came to bases that disagree or are gone, so the model no longer holds. */
    int actions_left;
    int64_t writes;
    int64_t acknowledged[ALL_KEYS]; /* The number of each key's last such write... */
    int64_t pushed[ALL_KEYS];       /* ...and what that was at its store's last push. */
    int64_t key_of[ACTIONS + 1];    /* By the number of a write; negative for a deletion. */
    ramet_commit commits[ACTIONS + 1];
    char failure[700];
} run;

static uint64_t below(uint64_t bound) { return test_below(&run.rng, bound); }
static bool one_in(uint64_t odds) { return odds && below(odds) == 0; }
static int64_t read_clock(void) { return run.now_us += 1 + (int64_t)below(20); }
static void fill_randomly(void *dst, size_t len) { test_fill(&run.rng, dst, len); }

static void pass_time(int64_t duration) {
    run.now_us += duration;
    if (run.storage->yield) sim_task_pause();
}

static void yield(void *context, bool blocked) {
    (void)context;
    if (!blocked && one_in(150)) run.current->asleep = (uint64_t)8 << below(6);
    if (blocked || run.current->asleep || one_in(run.is.switch_one_in)) sim_task_pause();
}

static int stall(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)context, (void)done, (void)total;
    if (!run.is.stalls || strcmp(stage, "delete") != 0 || one_in(2)) return 0;
    run.current->asleep = 300;
    sim_task_pause();
    return 0;
}

static sim_fault choose_fault(void *context, sim_op op, const char *path) {
    (void)context;
    if (!one_in(run.is.fault_one_in)) return SIM_NO_FAULT;
    sim_fault fault = (sim_fault)(SIM_FAIL + below(SIM_POWER_CUT));
    if (fault == SIM_LOSE_REPLY && (op != SIM_WRITE || path[0] == '/')) return SIM_NO_FAULT;
    if (run.traces) printf("  fault %d of actor %d at %s\n", fault, run.current->index, path);
    for (int i = 0; i < ACTORS; i++) {
        actor *other = &run.actors[i];
        other->troubled = true;
        other->dead |= fault == SIM_POWER_CUT || (other == run.current && fault >= SIM_KILL);
    }
    return fault;
}

static void note_failure(const actor *self, const char *what, const char *why) {
    if (!run.failure[0])
        (void)snprintf(run.failure, sizeof run.failure, "%.100s, %.100s: %.400s", self->uri, what,
                       why);
    run.actions_left = 0;
}

/* What a user does about the notices of cleanups that were killed. */
static void remove_notices(const char *uri) {
    char folder[64];
    (void)snprintf(folder, sizeof folder, "%s/deleting/", uri);
    for (int i = 0; i < ACTORS; i++) {
        if (run.actors[i].cleaning == uri) return;
    }
    for (const char *path; uri[0] != '/' && (path = sim_path(run.storage, folder, 0));)
        sim_set(run.storage, path, (rt_bytes){0});
}

static bool is_excused(actor *self, ramet_status status, const char *text) {
    if (status == RAMET_CONFLICT && strstr(text, "another history")) {
        bool has_twin = run.has_twin && (self->index == B || self->index == TWIN);
        return self->refused = has_twin && !run.actors[B + TWIN - self->index].refused;
    }
    if (run.is.peers && (strstr(text, "the merge has") || strstr(text, "in common")))
        return run.tangled = true;
    if (!run.storage->yield) return status == RAMET_CONFLICT && run.tangled;
    if (status == RAMET_IO && strstr(text, "is deleting files")) {
        for (int i = 0; i < STORES; i++) remove_notices(run.actors[i].uri);
        return true;
    }
    if (status == RAMET_CONFLICT) return !strstr(text, "the merge has");
    if (status == RAMET_EXPIRED) return run.is.expires && !strstr(text, "in common");
    return (status == RAMET_IO || status == RAMET_IN_DOUBT) &&
           (self->troubled || strstr(text, "timed out") ||
            (run.is.expires && strstr(text, ".tmp was removed")));
}

static bool succeeded(actor *self, const char *what, ramet_status status) {
    if (run.traces)
        printf("%d %s, %s: %s\n", self->index, self->uri, what, status ? self->err.message : "ok");
    if (status == RAMET_OK || self->dead) return !self->dead;
    if (!is_excused(self, status, self->err.message)) note_failure(self, what, self->err.message);
    return false;
}

static void become(actor *self) {
    run.current = self;
    run.storage->process = self->index;
    rt_caches_use(self->caches);
}

static void close_store(actor *self) {
    test_store_close(&self->open);
    sim_kill(run.storage, self->index);
    rt_cache_clear(rt_file_cache());
    rt_cache_clear(rt_content_cache());
    self->dead = self->troubled = false;
}

static bool open_store(actor *self) {
    if (self->index == KEEPER) self->uri = run.actors[one_in(2) ? HUB : below(C + 1)].uri;
    self->unsynced = run.is.unsynced && run.storage->yield && self->index <= C;
    const ramet_open_options options = {sizeof options, .no_sync = self->unsynced};
    ramet_status status = ramet_store_open(self->uri, &options, &self->open.store, &self->err);
    if (status == RAMET_OK)
        status = ramet_table_open(self->open.store, "t", &self->open.table, &self->err);
    return succeeded(self, "an open", status);
}

static int64_t key_of(int64_t number) {
    return run.key_of[number] < 0 ? -1 - run.key_of[number] : run.key_of[number];
}

static ramet_status write_row(actor *self, ramet_table *table, int64_t number) {
    uint8_t payload[5000];
    int64_t key = (int64_t)self->index * KEYS + (int64_t)below(KEYS);
    memset(payload, (int)number, sizeof payload);
    const ramet_value items[] = {
        test_int(key, "id"),
        test_int(number, "x"),
        {RAMET_VALUE_BINARY, "v", .as.bytes = {payload, one_in(2) ? sizeof payload : 10}}};
    const ramet_value row = {.kind = RAMET_VALUE_STRUCT, .as.list = {items, RT_COUNT(items)}};
    const ramet_selection one = {sizeof one, .keys = &(ramet_value[]){test_int(key, NULL)}[0],
                                 .key_count = 1};
    bool deletes = one_in(5);
    run.key_of[number] = deletes ? -1 - key : key;
    ramet_commit *commit = &run.commits[number];
    return deletes ? ramet_table_delete(table, &one, NULL, commit, &self->err)
                   : ramet_table_write_rows(table, RAMET_UPSERT, &row, 1, NULL, commit, &self->err);
}

static void name_branch(char name[32]) { (void)snprintf(name, 32, "b%" PRIu64, below(UINT64_MAX)); }

/* Writes on a branch, which it may push, and merges and deletes that. */
static ramet_status write_aside(actor *self, int64_t number) {
    char name[32];
    test_store side = {0};
    name_branch(name);
    ramet_status status = ramet_store_fork(self->open.store, name, NULL, &side.store, &self->err);
    if (status == RAMET_OK) status = ramet_table_open(side.store, "t", &side.table, &self->err);
    if (status == RAMET_OK) status = write_row(self, side.table, number);
    if (status == RAMET_OK && one_in(2))
        status = ramet_store_push(side.store, NULL, NULL, NULL, &self->err);
    test_store_close(&side);
    if (status == RAMET_OK)
        status = ramet_store_merge(self->open.store, name, RAMET_MERGE_ERROR, NULL, NULL, NULL,
                                   &self->err);
    return status == RAMET_OK ? ramet_store_delete_branch(self->open.store, name, &self->err)
                              : status;
}

static void write_some(actor *self, bool aside) {
    int64_t number = ++run.writes;
    run.key_of[number] = ALL_KEYS;
    ramet_status status =
        aside ? write_aside(self, number) : write_row(self, self->open.table, number);
    bool lasts = succeeded(self, aside ? "a merge" : "a write", status) && !self->unsynced;
    if (lasts) run.acknowledged[key_of(number)] = number;
    if (!lasts || aside) run.commits[number].id[0] = 0;
}

/* A twin that was only behind can catch up, as by the same barrier, so each call decides anew. */
static void push(actor *self) {
    self->refused = false;
    bool done =
        succeeded(self, "a push", ramet_store_push(self->open.store, NULL, NULL, NULL, &self->err));
    self->stranded = self->refused;
    if (!done) return;
    for (int key = self->index * KEYS; key < (self->index + 1) * KEYS; key++)
        run.pushed[key] = run.acknowledged[key];
}

static bool pull(actor *self, const char *remote) {
    const ramet_remote_options options = {sizeof options, .remote = remote};
    self->refused = self->stranded;
    return succeeded(self, remote ? "a pull from a peer" : "a pull",
                     ramet_store_pull(self->open.store, &options, NULL, NULL, &self->err));
}

/* Pushes a new branch, which it may then abandon, and leaves a tag for the next push. */
static ramet_status share_fork(actor *self) {
    char name[32];
    ramet_store *fork = NULL;
    name_branch(name);
    ramet_status status = ramet_store_fork(self->open.store, name, NULL, &fork, &self->err);
    if (status == RAMET_OK) status = ramet_store_push(fork, NULL, NULL, NULL, &self->err);
    ramet_store_close(fork);
    if (status == RAMET_OK && one_in(2))
        return ramet_store_delete_branch(self->open.store, name, &self->err);
    name[0] = 't';
    return status == RAMET_OK ? ramet_store_tag(self->open.store, name, NULL, &self->err) : status;
}

static ramet_status delete_a_branch(actor *self) {
    char *text = NULL;
    ramet_status status = ramet_store_branches(self->open.store, &text, &self->err);
    char *name = text ? strstr(text, ":\"b") : NULL;
    while (name && strspn(name + 3, "0123456789") != strcspn(name + 3, "\""))
        name = strstr(name + 1, ":\"b");
    if (name) {
        *strchr(name + 2, '"') = 0;
        status = ramet_store_delete_branch(self->open.store, name + 2, &self->err);
    }
    ramet_free(text);
    return status == RAMET_NOT_FOUND ? RAMET_OK : status;
}

static ramet_status clean_up(actor *self) {
    bool expires = run.is.expires > (self->uri == run.actors[HUB].uri ? THE_COPIES : NOBODY);
    ramet_cleanup_options options = {sizeof options, .set_older_than = expires,
                                     .set_grace = expires};
    if (expires && run.storage->yield && one_in(3))
        options.older_than_us = (int64_t)below((uint64_t)(run.now_us - START_US));
    self->cleaning = self->uri;
    ramet_status status = ramet_store_cleanup(self->open.store, &options, NULL, &self->err);
    self->cleaning = NULL;
    return status;
}

static void keep(actor *self) {
    if (one_in(3)) {
        succeeded(self, "a compaction", ramet_store_compact(self->open.store, NULL, &self->err));
    } else {
        succeeded(self, "a cleanup", clean_up(self));
    }
}

static void act(actor *self) {
    uint64_t draw = below(20);
    if (self->index == KEEPER || draw < 4 || (self->index == HUB && draw < 13)) {
        keep(self);
    } else if (self->index == A && run.is.follows) {
        pull(self, NULL);
    } else if (self->index == HUB && draw < 16) {
        succeeded(self, "a deletion", delete_a_branch(self));
    } else if (self->index == HUB || draw < 9) {
        write_some(self, false);
    } else if (draw < 10) {
        write_some(self, true);
    } else if (draw < 11) {
        succeeded(self, "a fork", share_fork(self));
    } else if (draw < 15) {
        pull(self, run.is.peers && self->index != A && one_in(2) ? "peer" : NULL);
    } else if (draw < 18 || pull(self, NULL)) {
        push(self);
    }
}

/* A copy by hand is whole only if it is made while nobody writes. */
static void make_twin(void) {
    if (!run.is.twins || run.has_twin || run.actors[KEEPER].open.store || one_in(2)) return;
    sim_copy(run.storage, run.actors[B].uri, run.actors[TWIN].uri);
    run.has_twin = true;
}

static void live(void *context) {
    actor *self = context;
    while (run.actions_left > 0) {
        if (self->index == B && !self->open.store) make_twin();
        if (self->index == TWIN && !run.has_twin) {
            if (!run.is.twins) break;
            self->asleep = 50;
        } else if (run.actions_left--, self->open.table || open_store(self)) {
            act(self);
        }
        if (self->dead || self->troubled || !self->open.table || one_in(4) || self->index == KEEPER)
            close_store(self);
        /* Upkeep is quick, and would otherwise take most of the actions. */
        if (self->index >= HUB) self->asleep = below(200);
        sim_task_pause();
    }
    close_store(self);
}

static void take_turns(void) {
    for (int i = 0; i < ACTORS; i++) run.actors[i].task = sim_task_new(live, &run.actors[i]);
    for (int left = ACTORS; left > 0;) {
        actor *self = &run.actors[below(ACTORS)];
        if (self->asleep > 0) {
            self->asleep--;
        } else if (self->task) {
            become(self);
            rt_progress_set(stall, NULL);
            bool goes_on = sim_task_resume(self->task);
            rt_progress_set(NULL, NULL);
            if (goes_on) continue;
            self->task = NULL;
            left--;
        }
    }
}

/* The number of the write that a key has, or 0. */
static int64_t read_key(actor *self, int64_t key) {
    static const char *const COLUMNS[] = {"x", "v"};
    const ramet_read_options both = {sizeof both, .columns = COLUMNS, .column_count = 2};
    ramet_value id = test_int(key, NULL);
    ramet_row *row = NULL;
    succeeded(self, "a read", ramet_table_get(self->open.table, &id, &both, &row, &self->err));
    const ramet_value *items = row ? ramet_row_value(row)->as.list.items : NULL;
    int64_t number = items ? items[0].as.integer : 0;
    if (items && ((const uint8_t *)items[1].as.bytes.data)[items[1].as.bytes.len - 1] != number)
        note_failure(self, "the audit", "a payload is another row's");
    ramet_row_close(row);
    return number;
}

static bool is_refused(int64_t key) { return run.actors[key / KEYS].refused; }

static void audit(actor *self, int64_t *agreed) {
    for (int64_t key = 0; key < ALL_KEYS; key++) {
        int64_t found = read_key(self, key);
        int64_t least = is_refused(key) ? run.pushed[key] : run.acknowledged[key];
        bool possible = found == 0 && least == 0;
        for (int64_t n = RT_MAX(least, 1); n <= run.writes; n++)
            possible = possible ||
                       (found ? n == found && run.key_of[n] == key : run.key_of[n] == -1 - key);
        if (self->index == A) agreed[key] = found;
        if (!possible || agreed[key] != found)
            note_failure(self, "the audit", "a row is not the model's");
    }
    char *log = NULL;
    succeeded(self, "the log", ramet_store_log(self->open.store, 0, &log, &self->err));
    /* A copy may pass on another's state after it has expired the commits. */
    bool whole = run.is.expires == NOBODY || (run.is.expires == THE_COPIES && self->index == HUB &&
                                              !run.is.peers && !run.is.chain);
    for (int64_t n = 1; log && whole && n <= run.writes; n++) {
        if (run.commits[n].id[0] && !is_refused(key_of(n)) && !strstr(log, run.commits[n].id))
            note_failure(self, "the log", "a commit is missing");
    }
    ramet_free(log);
}

static void wind_up(void) {
    static const int ORDER[] = {C, A, B, TWIN, A, B, C, TWIN, HUB};
    int64_t agreed[ALL_KEYS];
    for (int i = 0; i < STORES; i++) remove_notices(run.actors[i].uri);
    actor *hub = &run.actors[HUB];
    become(hub);
    hub->dead = false;
    if (open_store(hub)) {
        succeeded(hub, "a compaction", ramet_store_compact(hub->open.store, NULL, &hub->err));
        succeeded(hub, "a cleanup", clean_up(hub));
    }
    close_store(hub);
    for (size_t turn = 0; turn < RT_COUNT(ORDER) && !run.failure[0]; turn++) {
        actor *self = &run.actors[ORDER[turn]];
        if (self->index == TWIN && !run.has_twin) continue;
        become(self);
        self->dead = false;
        bool fine = open_store(self) && (self->index == HUB || pull(self, NULL));
        if (fine && turn < HUB) push(self);
        if (fine && turn >= HUB && !self->refused && !run.tangled) audit(self, agreed);
        if (self->open.store && turn >= HUB)
            succeeded(self, "a verify", ramet_store_verify(self->open.store, NULL, &self->err));
        close_store(self);
    }
}

static void set_up(void) {
    static const char *const URIS[ACTORS][2] = {{"/a", "s3://bucket/a"},     {"/b", "/b"},
                                                {"/c", "s3://bucket/c"},     {"/twin", "/twin"},
                                                {"/hub", "s3://bucket/hub"}, {"/hub", "/hub"}};
    for (int i = 0; i < ACTORS; i++)
        run.actors[i] = (actor){i, URIS[i][below(2)], .caches = rt_caches_new()};
    actor *hub = &run.actors[HUB];
    become(hub);
    hub->open = test_store_open(hub->uri, NULL);
    for (int writes = (int)below(3); writes > 0; writes--) {
        run.actions_left--;
        write_some(hub, false);
        CHECK_OK(ramet_store_flush(hub->open.store, NULL, &test_err));
    }
    for (int i = A; i <= C; i++) {
        const ramet_clone_options options = {sizeof options, .track = true,
                                             .lazy = i == C && run.is.lazy};
        const char *uri = run.actors[i].uri;
        test_store source = test_store_open(run.actors[i == C && run.is.chain ? B : HUB].uri, NULL);
        CHECK_OK(ramet_store_clone_with(source.store, uri, &options, NULL, &test_err));
        test_store_close(&source);
        if (!run.is.peers || i == A) continue;
        test_store copy = test_store_open(uri, NULL);
        CHECK_OK(ramet_store_add_remote(copy.store, "peer", run.actors[A].uri, &test_err));
        test_store_close(&copy);
    }
    close_store(hub);
}

/* The library has no way to turn these checks off: this program's link sends its calls here. */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(rt_transfer_is_current);
WRAP(rt_gate_pass);
WRAP(rt_roots_update);
WRAP(rt_contains);
WRAP(rt_sharing_limit);
WRAP(rt_sharing_each_base);
WRAP(rt_transfer_pin);
WRAP(rt_transfer_agree);
WRAP(rt_past_save);
WRAP(rt_transfer_history);
WRAP(rt_log_sync);

bool __wrap_rt_transfer_is_current(const rt_transfer *job, const rt_refs *refs) {
    return run.sabotage == NO_FENCE || __real_rt_transfer_is_current(job, refs);
}

ramet_status __wrap_rt_gate_pass(rt_repo *repo, const rt_map *keys, bool *any, ramet_error *err) {
    return run.sabotage == NO_NOTICE ? RAMET_OK : __real_rt_gate_pass(repo, keys, any, err);
}

ramet_status __wrap_rt_roots_update(rt_roots *roots, const rt_refs *refs, ramet_error *err) {
    if (run.sabotage == NO_SECOND_SURVEY) roots->refs->sharing.transfers = refs->sharing.transfers;
    return __real_rt_roots_update(roots, refs, err);
}

ramet_status __wrap_rt_contains(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                                bool *contains, ramet_error *err) {
    *contains = true;
    if (run.sabotage == NO_CARRY_CHECK && theirs->bases->storage != repo->storage) return RAMET_OK;
    return __real_rt_contains(repo, ours, theirs, contains, err);
}

ramet_status __wrap_rt_sharing_limit(rt_roots *roots, const rt_branch_info *branch, uint64_t *out,
                                     ramet_error *err) {
    *out = UINT64_MAX;
    return run.sabotage == NO_KEEPING_UNPUSHED ? RAMET_OK
                                               : __real_rt_sharing_limit(roots, branch, out, err);
}

ramet_status __wrap_rt_sharing_each_base(rt_roots *roots, rt_point_fn visit, void *context,
                                         ramet_error *err) {
    if (run.sabotage == NO_KEEPING_BASES) return RAMET_OK;
    return __real_rt_sharing_each_base(roots, visit, context, err);
}

ramet_status __wrap_rt_transfer_pin(rt_transfer *job, int64_t named_us, ramet_error *err) {
    return run.sabotage == NO_LAZY_PIN ? RAMET_OK : __real_rt_transfer_pin(job, named_us, err);
}

ramet_status __wrap_rt_transfer_agree(rt_transfer *job, ramet_error *err) {
    return run.sabotage == NO_AGREEMENT ? RAMET_OK : __real_rt_transfer_agree(job, err);
}

ramet_status __wrap_rt_past_save(const rt_roots *roots, ramet_error *err) {
    return run.sabotage == NO_PAST ? RAMET_OK : __real_rt_past_save(roots, err);
}

ramet_status __wrap_rt_transfer_history(rt_transfer *job, ramet_error *err) {
    actor *self = run.current;
    self->packing = true;
    ramet_status status = __real_rt_transfer_history(job, err);
    self->packing = false;
    return status;
}

ramet_status __wrap_rt_log_sync(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    if (run.sabotage == NO_SYNC_AT_HOME && run.current->packing) return RAMET_OK;
    return __real_rt_log_sync(log, cursor, err);
}

static weather draw_weather(uint64_t seed) {
    run.rng = test_random(&seed);
    weather is = {0};
    is.fault_one_in = one_in(3) ? 0 : (uint64_t)200 << below(4);
    is.switch_one_in = (uint64_t)2 << below(6);
    is.expires = (expiry)RT_MIN(below(4), (uint64_t)EVERYBODY);
    is.lazy = one_in(3);
    is.twins = one_in(5);
    is.peers = !is.twins && one_in(6);
    is.follows = is.peers && one_in(2);
    is.chain = !is.twins && !is.peers && one_in(5);
    is.stalls = one_in(2);
    is.unsynced = !is.twins && one_in(5);
    return is;
}

static bool passes(uint64_t seed, sabotage how, bool traces) {
    const rt_environment real = rt_env;
    memset(&run, 0, sizeof run);
    run.is = draw_weather(seed);
    run.now_us = START_US;
    run.sabotage = how;
    run.traces = traces;
    run.actions_left = ACTIONS;
    run.storage = sim_new(below(UINT64_MAX));
    rt_env.now_us = rt_env.steady_us = read_clock;
    rt_env.sleep_us = pass_time;
    rt_env.random = fill_randomly;
    rt_env.single_threaded = true;
    rt_env.maintenance =
        (rt_maintenance_limits){2 + below(12), 2 + below(12), 1 + below(24), 256 << below(9)};
    set_up();
    run.storage->hook = choose_fault;
    run.storage->yield = yield;
    take_turns();
    run.storage->hook = NULL;
    run.storage->yield = NULL;
    wind_up();
    rt_caches_use(NULL);
    for (int i = 0; i < ACTORS; i++) rt_caches_free(run.actors[i].caches);
    rt_env = real;
    sim_free(run.storage);
    return !run.failure[0];
}

/* Whether a seed can miss that safeguard at all. */
static bool suits(uint64_t seed, sabotage how) {
    weather is = draw_weather(seed);
    switch (how) {
    case INTACT:
    case NO_CARRY_CHECK: return true;
    case NO_NOTICE: return is.expires == EVERYBODY && is.stalls;
    case NO_KEEPING_UNPUSHED: return is.expires == THE_COPIES && !is.peers && !is.chain;
    case NO_LAZY_PIN: return is.expires == EVERYBODY && is.lazy;
    case NO_AGREEMENT: return is.twins;
    case NO_PAST: return is.expires && is.follows;
    case NO_SYNC_AT_HOME: return is.unsynced && is.fault_one_in;
    default: return is.expires == EVERYBODY;
    }
}

static uint64_t run_seeds(uint64_t first, uint64_t count, sabotage how) {
    uint64_t failures = 0;
    uint64_t tried = 0;
    uint64_t tangled = 0;
    for (uint64_t seed = first; seed - first < count; seed++) {
        if (!suits(seed, how)) continue;
        tried++;
        bool passed = passes(seed, how, count == 1);
        tangled += run.tangled;
        if (passed) continue;
        failures++;
        printf("seed %" PRIu64 " fails: %s\n", seed, run.failure);
    }
    printf("%" PRIu64 " seeds from %" PRIu64 ", %" PRIu64 " failed; %" PRIu64
           " were only verified\n",
           tried, first, failures, tangled);
    return failures;
}

static void every_copy_ends_with_the_models_rows(void **state) {
    (void)state;
    assert_int_equal(run_seeds(test_seed(1), QUICK_SEEDS, INTACT), 0);
}

/* Those that few seeds miss are left to `make soak`. */
static void each_safeguard_is_missed(void **state) {
    (void)state;
    for (sabotage how = NO_FENCE; how < SABOTAGES; how++) {
        bool rare = how == NO_SECOND_SURVEY || how == NO_LAZY_PIN || how == NO_PAST;
        if (rare && !getenv("RAMET_ALL_SAFEGUARDS")) continue;
        uint64_t seed = 1;
        while (seed < MOST_SEEDS && (!suits(seed, how) || passes(seed, how, false))) seed++;
        printf("without safeguard %d, seed %" PRIu64 " fails: %s\n", how, seed, run.failure);
        CHECK(seed < MOST_SEEDS && passes(seed, INTACT, false));
    }
}

int main(int argc, char **argv) {
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1) {
        uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
        sabotage how = argc > 3 ? (sabotage)strtoul(argv[3], NULL, 10) : INTACT;
        return run_seeds(strtoull(argv[1], NULL, 10), count, how) > 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_copy_ends_with_the_models_rows),
                                       cmocka_unit_test(each_safeguard_is_missed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
