/* Telling whether a key may stand for two rows: branches inserted it without knowing of each other.
 */
#include "erase/choice.h"
#include "read/lookup.h"

typedef struct {
    rt_point point;
    rt_ancestry *absorbed;
    size_t earlier; /* The key's insertion before this one, counted from 1. */
} insertion;

typedef struct {
    rt_erase_choice *choice;
    rt_history *history;
    RT_VEC(insertion) insertions;
    const rt_branch_info *branch; /* The one whose `ancestor` was loaded. */
    rt_snapshot *ancestor;
} tracing;

/* The state that a step's rows are new to, or NULL if they come from elsewhere or nobody can tell.
 * Where the records have expired, the nearest state before them has to do. */
static ramet_status baseline(tracing *job, const rt_history_step *step, const rt_snapshot **out,
                             ramet_error *err) {
    const rt_record_header *header = &step->header;
    *out = step->before;
    if (step->record) {
        if (!header->is_version || !rt_id_is_zero(header->merged) ||
            rt_bytes_equal(header->operation, rt_str("restore")))
            *out = NULL;
        return RAMET_OK;
    }
    if (*out || step->state->point.position == step->branch->fork.position) return RAMET_OK;
    ramet_status status = RAMET_OK;
    if (job->branch != step->branch) {
        job->branch = step->branch;
        rt_unref(job->ancestor);
        status = rt_history_ancestor(job->history, step->branch, &job->ancestor, err);
    }
    *out = job->ancestor;
    return status;
}

static ramet_status note_insertion(tracing *job, rt_wanted_key *key, const rt_snapshot *state,
                                   ramet_error *err) {
    size_t earlier = key->origin;
    /* Of the insertions on one branch, the first has seen least of the others. */
    if (earlier &&
        rt_id_equal(job->insertions.items[earlier - 1].point.branch, state->point.branch))
        return RAMET_OK;
    for (; earlier; earlier = job->insertions.items[earlier - 1].earlier) {
        const insertion *other = &job->insertions.items[earlier - 1];
        key->ambiguous |=
            !rt_snapshot_has_absorbed(state, other->point) &&
            rt_ancestry_position(other->absorbed, state->point.branch) < state->point.position;
    }
    if (!rt_vec_push(&job->insertions,
                     (insertion){state->point, rt_ref(state->absorbed), key->origin}))
        return rt_no_memory(err);
    key->origin = job->insertions.count;
    return RAMET_OK;
}

static ramet_status see_run(void *context, const rt_sighting *seen, ramet_error *err) {
    tracing *job = context;
    const rt_snapshot *state = seen->step->state;
    rt_erase_target *target = rt_choice_target(job->choice, seen->schema->table_id);
    if (!target || !seen->run || seen->altered) return RAMET_OK;
    const rt_key_hits *hits = NULL;
    const rt_snapshot *before = NULL;
    ramet_status status = rt_target_find(target, state->bases, seen->schema, seen->run, &hits, err);
    if (status == RAMET_OK && hits->count > 0 && job->history->refs->branch_count > 1)
        status = baseline(job, seen->step, &before, err);
    const rt_table *table = before ? rt_snapshot_table(before, target->id) : NULL;
    for (size_t i = 0; status == RAMET_OK && i < hits->count; i++) {
        rt_key_hit hit = hits->items[i];
        rt_wanted_key *key = &target->wanted.items[hit.key];
        if (rt_bitmap_has(seen->run->deleted, hit.row)) continue;
        key->lives = true;
        if (!before || key->ambiguous) continue;
        rt_pick old = {RT_NO_PART, 0};
        if (table) {
            status = rt_table_locate(before->bases, table, rt_keys_at(&target->encoded, hit.key),
                                     &old, err);
        }
        if (status == RAMET_OK && old.part == RT_NO_PART)
            status = note_insertion(job, key, state, err);
    }
    return status;
}

ramet_status rt_choice_trace(rt_erase_choice *choice, rt_history *history, ramet_error *err) {
    size_t wanted = 0;
    for (size_t i = 0; i < choice->targets.count; i++)
        wanted += choice->targets.items[i].wanted.count;
    tracing job = {.choice = choice, .history = history};
    ramet_status status = wanted ? rt_history_each_run(history, see_run, &job, err) : RAMET_OK;
    for (size_t i = 0; i < job.insertions.count; i++) rt_unref(job.insertions.items[i].absorbed);
    rt_free(job.insertions.items);
    rt_unref(job.ancestor);
    return status;
}
