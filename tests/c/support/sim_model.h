/* What the simulator expects of a store: every version of every branch, as a small array of rows.
 * It knows nothing of files. */
#ifndef RT_TEST_SIM_MODEL_H
#define RT_TEST_SIM_MODEL_H

#include "base/memory.h"

enum { SIM_KEYS = 16, SIM_BRANCHES = 8, SIM_TAGS = 8, SIM_VERSIONS = 256 };
enum { SIM_X, SIM_Y, SIM_PAYLOAD, SIM_COLUMNS };

/* A cell of 0 is null. A payload is known by a number, from which its bytes follow. */
typedef struct {
    uint32_t present;
    uint32_t cells[SIM_COLUMNS];
} sim_row;

typedef struct {
    sim_row of[SIM_KEYS];
} sim_rows;

typedef struct {
    sim_rows rows;
    uint64_t merged[SIM_BRANCHES]; /* The newest version merged from each branch. */
    int64_t time_us;
    char id[33];
    bool synced;    /* Its writer asked for a sync. */
    uint64_t order; /* A digest of the order in which it first scanned; 0 before that. */
} sim_state;

/* A record in the store's own log. */
typedef struct {
    bool landed;
    bool sure; /* It was acknowledged or seen, so it is durable, and visible to all. */
} sim_fact;

/* Merges between a branch and its parent go one way only, so that each has one plain base. */
typedef struct {
    char name[8];
    size_t parent;
    uint64_t fork;
    bool pulls; /* It merges its parent; otherwise its parent merges it. */
    sim_fact created;
    sim_fact deleted;
    uint64_t head;    /* The newest version that is in the log. */
    uint64_t visible; /* The newest that every read from now on must see. */
    uint64_t durable; /* The newest that no power cut may take. */
    sim_state *states[SIM_VERSIONS];
} sim_branch;

typedef struct {
    char name[8];
    size_t branch;
    uint64_t version;
    sim_fact created;
    sim_fact deleted;
} sim_tag;

typedef struct {
    sim_branch branches[SIM_BRANCHES];
    size_t branch_count;
    sim_tag tags[SIM_TAGS];
    size_t tag_count;
    int64_t cutoff_us; /* No cleanup has had leave to expire what was current after this. */
    rt_arena arena;
} sim_model;

typedef enum {
    SIM_SCHEMA, /* No row changes. */
    SIM_INSERT,
    SIM_UPSERT,
    SIM_UPDATE,
    SIM_DELETE,
    SIM_FILL, /* Sets y in every row, from x. */
    SIM_TRANSACTION,
    SIM_RESTORE,
    SIM_MERGE
} sim_change_kind;

/* Takes the rows whose cell, or for SIM_COLUMNS whose key, is from `low` up to `end`. */
typedef struct {
    size_t column;
    uint32_t low;
    uint32_t end; /* 0 for no filter. */
} sim_filter;

typedef struct {
    sim_change_kind kind;
    uint32_t keys; /* A bit for each key, and for each column that is given. */
    uint32_t columns;
    sim_filter filter; /* In place of the keys of an update or a delete. */
    uint32_t salt;     /* Unique to a fill. Not 0 for a transaction with one. */
    sim_rows rows;     /* What is given, or what a transaction has made of its snapshot. */
    uint64_t version;  /* That a transaction began at, or that is restored or merged. */
    size_t source;     /* The branch that is merged. */
    ramet_merge_policy policy;
} sim_change;

void sim_model_start(sim_model *model);
/* Adds a branch whose record has not landed yet. */
sim_branch *sim_model_fork(sim_model *model, size_t parent, uint64_t version, bool pulls);

static inline uint32_t sim_filled(uint32_t salt, uint32_t x) { return salt << 16 | x; }

/* Applies a change of rows: an insert, upsert, update, delete or fill. False if a key is taken. */
bool sim_rows_change(sim_rows *rows, const sim_change *change);
/* What `change` makes of a version. False if the store must refuse it there. */
bool sim_model_apply(const sim_model *model, size_t branch, uint64_t version,
                     const sim_change *change, sim_state *out);

/* Notes that a client was told of a version. */
void sim_branch_seen(sim_branch *branch, uint64_t version);
/* Whether cleanups have had leave to expire a version, which has or had no tag. `meanwhile` says
 * that one ran after the caller took hold of it, when a rewrite may have replaced its files. */
bool sim_model_may_expire(const sim_model *model, size_t branch, uint64_t version, bool meanwhile);

static inline bool sim_rows_equal(const sim_rows *a, const sim_rows *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool sim_row_equal(const sim_row *a, const sim_row *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
