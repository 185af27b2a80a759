/* What an erasure will change, and as it goes on, what it has made.
 *
 * Invariants:
 * - A row keeps its serial, unless its segment loses many. Erased rows leave gaps. So a record that
 *   does not hold or name an erased row or a replaced file stays as it is, byte for byte.
 * - One segment becomes the same new ones wherever it appears, so a state is the same whether it is
 *   replayed from new records or read from a new checkpoint. */
#ifndef RT_ERASE_PLAN_H
#define RT_ERASE_PLAN_H

#include "erase/choice.h"
#include "erase/objects.h"

/* The rows from `first` to `end` of an old segment that are not erased. They make a new one. */
typedef struct {
    rt_id id;
    uint32_t first;
    uint32_t end;
    rt_key_index keys; /* Built once, if `keyed`. */
    bool keyed;
} rt_remnant;

/* The segments with one id: the same rows, in whatever files. */
typedef struct {
    rt_row_list erased; /* Ascending. */
    RT_VEC(rt_remnant) remnants;
    RT_VEC(uint64_t) scrubbed; /* The columns that rt_plan_scrub() changes. */
} rt_family;

/* One of those, with its files. */
typedef struct {
    const rt_segment *segment;
    const rt_bases *bases;
    const rt_schema *schema; /* Of some state that has it. */
    rt_family *family;
    bool changes;
    RT_VEC(const rt_segment *) made; /* Then one for each remnant. */
} rt_edition;

typedef struct {
    const rt_edition *edition;
    uint64_t first_row;
} rt_sidecar_user;

typedef struct {
    rt_column_sidecar named; /* As its first user has it. */
    RT_VEC(rt_sidecar_user) users;
    bool tainted;
    rt_row_list deleted; /* Of a blob list: the rows that are deleted wherever it is used. */
    /* Of an index: what to build it again from, if that is known. */
    const rt_schema *schema;
    const rt_column_def *column;
    const rt_index *index;
    bool unbuildable;
} rt_old_sidecar;

/* It must not be moved. All zero may be released. */
typedef struct {
    const rt_erase_request *request;
    rt_history history;
    rt_erase_choice choice;
    rt_inventory inventory;
    rt_payload_objects objects;
    /* Each of these three gives a pointer into `arena`. */
    rt_map families; /* By id. */
    rt_map editions; /* By a digest of all that describes them. */
    rt_map sidecars; /* By file id. */
    rt_map uses;   /* A sidecar's id, a family's and its first row there; or a checked file's id. */
    rt_map fates;  /* From a key in the store to whether the new era keeps that file. */
    rt_map tables; /* The ids of those that are erased from, or whose files change. */
    rt_map branches;                 /* The ids of those on which a retained version loses a row. */
    rt_map logs;                     /* The keys of the log files that hold erased rows. */
    RT_VEC(const rt_label *) tags;   /* Those that lose a row. */
    RT_VEC(const rt_label *) broken; /* The pins of clones that read a file that goes. */
    bool rewrites;                   /* Some retained state is not what it was. */
    rt_staging staging;
    rt_map made; /* From an old file and a remnant to the rt_column_sidecar made of them. */
    rt_buf scratch;
    rt_arena arena;
} rt_erase_plan;

static inline void *rt_pointer_at(const rt_map *map, size_t index) {
    void *pointer;
    memcpy(&pointer, &map->entries.items[index].value, sizeof pointer);
    return pointer;
}

static inline rt_bytes rt_id_bytes(const rt_id *id) { return (rt_bytes){id->bytes, sizeof *id}; }

/* plan.c */

/* Only reads the store. */
ramet_status rt_plan_make(rt_erase_plan *plan, rt_repo *repo, const rt_erase_request *request,
                          ramet_error *err);
void rt_plan_release(rt_erase_plan *plan);
/* Whether no key is chosen, and no earlier erasure is left to finish. */
bool rt_plan_is_idle(const rt_erase_plan *plan);
/* The entry of one of the plan's maps of pointers. With a `size`, it adds a zeroed one if need be,
 * and gives NULL if memory ran out. */
void *rt_plan_entry(rt_erase_plan *plan, rt_map *map, rt_bytes key, size_t size, bool *added);
/* The same for a segment's edition. */
rt_edition *rt_plan_edition(rt_erase_plan *plan, const rt_segment *segment, bool *added);
/* How many rows before `row` are erased. */
uint32_t rt_family_erased_before(const rt_family *family, uint32_t row);
bool rt_family_changes_file(const rt_family *family, const rt_segment *segment,
                            const rt_segment_file *file);
bool rt_plan_is_tainted(rt_erase_plan *plan, const rt_sidecar *sidecar);
ramet_status rt_plan_set_fate(rt_erase_plan *plan, const char *key, bool kept, ramet_error *err);

/* survey.c: finds the files that hold the chosen keys. */
ramet_status rt_plan_survey(rt_erase_plan *plan, ramet_error *err);
/* labels.c: finds the tags and clones that this touches. */
ramet_status rt_plan_weigh_labels(rt_erase_plan *plan, ramet_error *err);
/* Whether a pin is that of a publication; and whether that, or a published file, is withdrawn. */
bool rt_pin_is_publication(const rt_label *pin);
bool rt_plan_withdraws_pin(const rt_erase_plan *plan, const rt_label *pin);
bool rt_plan_withdraws_file(const rt_erase_plan *plan, const char *key);

/* segments.c: writes the new segments, and sidecars.c their sidecars. */
ramet_status rt_plan_write_segments(rt_erase_plan *plan, ramet_error *err);
/* Stored values as the new era holds them: `stored` itself if nothing of it changes. */
ramet_status rt_plan_scrub(rt_erase_plan *plan, const rt_bases *bases, bool targeted,
                           const rt_column *stored, rt_column **out, ramet_error *err);
/* Adds to `scrubbed` the columns of a file whose dictionaries have entries that no row uses. */
ramet_status rt_edition_check_dictionaries(const rt_edition *edition, const rt_segment_file *file,
                                           ramet_error *err);
/* The entry of `made` for a file, or a sidecar's rows from `first_row`, and a remnant. */
rt_column_sidecar *rt_plan_made(rt_erase_plan *plan, const rt_sidecar *old,
                                const rt_remnant *remnant, bool *added);
ramet_status rt_plan_write_sidecars(rt_erase_plan *plan, ramet_error *err);

/* records.c: a record and a state as the new era has them. `body` stays empty if it is the same. */
ramet_status rt_plan_record(rt_erase_plan *plan, const rt_history_step *step, rt_buf *body,
                            ramet_error *err);
ramet_status rt_plan_state(rt_erase_plan *plan, const rt_snapshot *state, rt_snapshot **out,
                           ramet_error *err);

#endif
