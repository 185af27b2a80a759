/* Which logs a transfer needs, and whether the two stores agree on them. */
#include "base/text.h"
#include "maintain/cleanup/past.h"
#include "remote/transfer.h"

enum { MOST_NESTED_FORKS = 2000 }; /* Loading a state takes stack for each. */

uint64_t rt_state_fingerprint(const rt_snapshot *state) {
    uint64_t sum = rt_hash64(state->commit.data, state->commit.len, state->barrier);
    for (size_t t = 0; t < state->tables.count; t++) {
        const rt_table *table = rt_tables_at(&state->tables, t);
        uint64_t hash = rt_hash64(&table->next_serial, sizeof table->next_serial, table->epoch);
        for (size_t r = 0; r < table->runs.count; r++) {
            const rt_run *run = table->runs.items[r];
            if (run->segment)
                hash = rt_hash64(&run->segment->id, sizeof(rt_id), hash + run->serial);
        }
        sum += hash;
    }
    return sum << 32 | rt_past_mark(state);
}

ramet_status rt_state_move(const rt_snapshot *state, const rt_repo *repo, rt_log_cursor cursor,
                           rt_snapshot **out, ramet_error *err) {
    rt_snapshot moved = *state;
    rt_bases *bases = rt_ref(repo->bases);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < state->bases->count && status == RAMET_OK; i++) {
        const rt_binding *binding = &state->bases->bindings[i];
        const rt_bases *fewer = bases;
        status = rt_bases_bind(fewer, binding->id, binding->location, &bases, err);
        if (status == RAMET_OK) rt_unref(fewer);
    }
    moved.bases = bases;
    moved.cursor = cursor;
    if (status == RAMET_OK) status = rt_snapshot_copy(&moved, out, err);
    rt_unref(bases);
    return status;
}

ramet_status rt_twins(const char *uri, const char *branch, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT,
                   "%s has, or may have, another history of \"%s\": a store was copied by hand or "
                   "put back from a backup. Make a new tracking clone, and carry the changes over: "
                   "in Python with `fresh.carry(old)`, or from `ramet diff STORE TABLE origin/main "
                   "--from-base` with `ramet import --upsert` and `ramet delete`",
                   uri, branch);
}

ramet_status rt_check_generations(const rt_repo *from, const rt_refs *sent, const rt_repo *to,
                                  const rt_refs *held, ramet_error *err) {
    if (sent->sharing.generation == held->sharing.generation) return RAMET_OK;
    return rt_fail(err, RAMET_CONFLICT,
                   "%s is of generation %" PRIu64 " and %s of generation %" PRIu64
                   ", so one has rows that the other has erased; clone the later one anew (see "
                   "docs/erasing.md)",
                   from->storage->uri, sent->sharing.generation, to->storage->uri,
                   held->sharing.generation);
}

ramet_status rt_check_forks(const rt_repo *repo, const rt_refs *refs, ramet_error *err) {
    if (refs->branch_count <= MOST_NESTED_FORKS) return RAMET_OK;
    uint32_t *depths = rt_calloc(refs->branch_count, sizeof *depths);
    if (!depths) return rt_no_memory(err);
    uint32_t deepest = 0;
    for (size_t i = 1; i < refs->branch_count; i++) {
        size_t parent = rt_refs_branch_index(refs, refs->branches[i]->fork.branch);
        depths[i] = parent < i ? depths[parent] + 1 : 0;
        deepest = RT_MAX(deepest, depths[i]);
    }
    rt_free(depths);
    if (deepest <= MOST_NESTED_FORKS) return RAMET_OK;
    return rt_fail(err, RAMET_UNSUPPORTED, "%s has forks of forks more than %d deep",
                   repo->storage->uri, MOST_NESTED_FORKS);
}

ramet_status rt_transfer_start(rt_transfer *job, bool fresh, ramet_error *err) {
    ramet_status status = rt_catalog_read(job->from->catalog, fresh, &job->sent, err);
    if (status == RAMET_OK && !job->held)
        status = rt_catalog_read(job->to->catalog, false, &job->held, err);
    if (status == RAMET_OK)
        status = rt_check_generations(job->from, job->sent, job->to, job->held, err);
    if (status == RAMET_OK) status = rt_check_forks(job->from, job->sent, err);
    if (status != RAMET_OK) return status;
    job->branches = rt_calloc(job->sent->branch_count, sizeof *job->branches);
    return job->branches ? RAMET_OK : rt_no_memory(err);
}

bool rt_transfer_is_current(const rt_transfer *job, const rt_refs *refs) {
    return refs->sharing.cleanups == job->held->sharing.cleanups &&
           refs->sharing.generation == job->held->sharing.generation;
}

ramet_status rt_transfer_load(rt_transfer *job, rt_repo *repo, rt_point point, rt_snapshot **out,
                              ramet_error *err) {
    for (size_t i = 0; repo != job->local && i < job->known.count; i++) {
        if (!rt_point_equal(job->known.items[i]->point, point)) continue;
        *out = rt_ref(job->known.items[i]);
        return RAMET_OK;
    }
    if (point.position == 0) return rt_snapshot_empty(repo->bases, out, err);
    ramet_status status = rt_repo_load_point(repo, point, out, err);
    if (status != RAMET_OK || rt_point_equal((*out)->point, point)) return status;
    rt_unref(*out);
    *out = NULL;
    return rt_fail(err, RAMET_CORRUPT, "%s names a state by a branch that does not hold it",
                   repo->storage->uri);
}

/* The id of a store is that of its first branch, and its files lie in each copy's own root. */
ramet_status rt_transfer_check_state(const rt_transfer *job, const rt_snapshot *state,
                                     ramet_error *err) {
    for (size_t i = 0; i < state->bases->count; i++) {
        rt_id base = state->bases->bindings[i].id;
        if (!rt_refs_branch_by_id(job->sent, base) && !rt_refs_branch_by_id(job->held, base))
            continue;
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "a shallow or deep clone has no history in common with its source, so the "
                       "two cannot exchange commits; make a tracking clone");
    }
    return rt_capabilities_check(state->needs, true, err);
}

ramet_status rt_transfer_check_point(rt_transfer *job, rt_point point, ramet_error *err) {
    const rt_branch_info *own = rt_refs_branch_by_id(job->held, point.branch);
    if (!own || rt_is_mirror(own) || own->horizon == RT_HORIZON_GONE) return RAMET_OK;
    uint64_t *end = rt_map_insert(&job->heads, (rt_bytes){own->id.bytes, sizeof own->id}, NULL);
    if (!end) return rt_no_memory(err);
    if (point.position <= RT_MAX(*end, own->horizon)) return RAMET_OK;
    rt_snapshot *head = NULL;
    ramet_status status = rt_repo_load(job->to, own->id, RT_NEWEST, &head, NULL, err);
    if (head) *end = head->point.position;
    rt_unref(head);
    if (status != RAMET_OK || point.position <= *end) return status;
    return rt_twins((job->local == job->to ? job->from : job->to)->storage->uri, own->name, err);
}

ramet_status rt_transfer_trust(rt_transfer *job, const rt_snapshot *state, ramet_error *err) {
    if (!state) return RAMET_OK;
    if (!rt_vec_reserve(&job->trusted, job->trusted.count + 1)) return rt_no_memory(err);
    job->trusted.items[job->trusted.count++] = rt_ref(state);
    return RAMET_OK;
}

ramet_status rt_transfer_single(rt_transfer *job, rt_point point, ramet_error *err) {
    if (point.position == 0) return RAMET_OK;
    if (!rt_refs_retains(job->sent, point)) {
        return rt_fail(err, RAMET_EXPIRED, "%s no longer has a version that it names",
                       job->from->storage->uri);
    }
    rt_shipment *branch = &job->branches[rt_refs_branch_index(job->sent, point.branch)];
    branch->wanted = RT_MAX(branch->wanted, point.position);
    branch->single = RT_MAX(branch->single, point.position);
    return rt_map_insert(&job->singles, rt_point_key(&point), NULL) ? RAMET_OK : rt_no_memory(err);
}

typedef struct {
    rt_transfer *job;
    const rt_snapshot *baseline;
} wanting;

static ramet_status want_point(void *context, rt_point point, ramet_error *err) {
    (void)err;
    const wanting *work = context;
    size_t index = rt_refs_branch_index(work->job->sent, point.branch);
    if (index == SIZE_MAX || (work->baseline && rt_snapshot_has_absorbed(work->baseline, point)))
        return RAMET_OK;
    rt_shipment *branch = &work->job->branches[index];
    branch->wanted = RT_MAX(branch->wanted, point.position);
    return RAMET_OK;
}

ramet_status rt_transfer_want(rt_transfer *job, const rt_snapshot *state,
                              const rt_snapshot *baseline, ramet_error *err) {
    ramet_status status = rt_transfer_check_state(job, state, err);
    if (status == RAMET_OK) status = rt_transfer_single(job, state->point, err);
    if (status != RAMET_OK) return status;
    return rt_ancestry_each(state->absorbed, NULL, want_point, &(wanting){job, baseline}, err);
}

ramet_status rt_transfer_want_tag(rt_transfer *job, const rt_label *tag, ramet_error *err) {
    const rt_label *other = rt_refs_tag(job->held, tag->name);
    if (other && (rt_point_equal(other->point, tag->point) || !(other->version | tag->version)))
        return RAMET_OK;
    rt_snapshot *state = NULL;
    rt_snapshot *named = NULL;
    ramet_status status = rt_catalog_check_name("tag", tag->name, err);
    if (status == RAMET_OK && !rt_utf8_valid(rt_str(tag->note)))
        status =
            rt_fail(err, RAMET_CORRUPT, "the message of the tag \"%s\" is not UTF-8", tag->name);
    if (status == RAMET_OK) status = rt_transfer_load(job, job->from, tag->point, &state, err);
    if (status == RAMET_OK && other)
        status = rt_transfer_load(job, job->to, other->point, &named, err);
    if (status != RAMET_OK) goto done;
    if (named ? !rt_bytes_equal((rt_bytes){named->commit.data, named->commit.len},
                                (rt_bytes){state->commit.data, state->commit.len})
              : rt_refs_branch(job->held, tag->name) != NULL) {
        status = rt_fail(err, RAMET_CONFLICT,
                         "the tag \"%s\" of %s names %s in %s; delete one of the two", tag->name,
                         job->from->storage->uri, named ? "another commit" : "a branch",
                         job->to->storage->uri);
    } else if (!named) {
        rt_label copy = *tag;
        if (copy.point.position == 0) copy.point.branch = job->to->bases->own;
        status = rt_vec_push(&job->tags, copy) ? rt_transfer_want(job, state, NULL, err)
                                               : rt_no_memory(err);
    }
done:
    rt_unref(named);
    rt_unref(state);
    return status;
}

/* As leads_to(), where that state has expired. */
static ramet_status once_led_to(const rt_transfer *job, rt_repo *repo, const rt_branch_info *longer,
                                const rt_branch_info *mirror, bool *same, ramet_error *err) {
    rt_past_verdict past;
    ramet_status status = rt_past_compare(repo->storage, (rt_point){mirror->id, mirror->end},
                                          (uint32_t)mirror->fingerprint, &past, err);
    if (past == RT_PAST_SAME || past == RT_PAST_OTHER) {
        *same = past == RT_PAST_SAME;
    } else if (past == RT_PAST_SHORTER && !rt_is_mirror(longer)) {
        *same = false;
    } else {
        /* It expired before the store was shared, so this one cannot have pushed it. */
        *same = repo != job->local || longer->deleted_us;
    }
    return status;
}

/* Whether the log of a branch in `repo` leads to the state at the end of a shorter mirror. */
static ramet_status leads_to(rt_transfer *job, rt_repo *repo, const rt_refs *refs,
                             const rt_branch_info *mirror, bool *same, ramet_error *err) {
    const rt_branch_info *longer = rt_refs_branch_by_id(refs, mirror->id);
    rt_point end = {mirror->id, mirror->end};
    if (rt_is_mirror(longer) && longer->end == end.position) {
        *same = longer->fingerprint == mirror->fingerprint;
        return RAMET_OK;
    }
    rt_snapshot *state = NULL;
    ramet_status status = RAMET_OK;
    if (!rt_refs_retains(refs, end)) return once_led_to(job, repo, longer, mirror, same, err);
    if (repo == job->local) {
        rt_target target = RT_NEWEST;
        target.position = end.position;
        status = rt_repo_load(repo, end.branch, target, &state, NULL, err);
    } else {
        status = rt_transfer_load(job, repo, end, &state, err);
    }
    *same = state && rt_point_equal(state->point, end) &&
            rt_state_fingerprint(state) == mirror->fingerprint;
    rt_unref(state);
    return status;
}

static ramet_status agree_on(rt_transfer *job, size_t index, ramet_error *err) {
    const rt_branch_info *sent = job->sent->branches[index];
    const rt_branch_info *held = rt_refs_branch_by_id(job->held, sent->id);
    if (!held || job->branches[index].wanted == 0) return RAMET_OK;
    bool same = (rt_is_mirror(sent) || rt_is_mirror(held)) &&
                (sent->horizon == RT_HORIZON_GONE || rt_point_equal(sent->fork, held->fork));
    bool behind = !rt_is_mirror(held) || (rt_is_mirror(sent) && sent->end < held->end);
    const rt_branch_info *shorter = behind ? sent : held;
    ramet_status status = RAMET_OK;
    if (same && shorter->end > 0) {
        status = leads_to(job, behind ? job->to : job->from, behind ? job->held : job->sent,
                          shorter, &same, err);
    }
    if (same && status == RAMET_OK && job->branches[index].wanted > sent->end)
        return rt_transfer_check_point(job, (rt_point){held->id, job->branches[index].wanted}, err);
    const rt_repo *far = job->local == job->to ? job->from : job->to;
    if (status != RAMET_OK || same) return status;
    return rt_twins(far->storage->uri, (job->local == job->to ? held : sent)->name, err);
}

ramet_status rt_transfer_agree(rt_transfer *job, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->sent->branch_count && status == RAMET_OK; i++)
        status = agree_on(job, i, err);
    return status;
}

void rt_transfer_release(rt_transfer *job) {
    for (size_t i = 0; job->branches && i < job->sent->branch_count; i++) {
        rt_free(job->branches[i].pieces.items);
        rt_unref(job->branches[i].top);
    }
    for (size_t i = 0; i < job->singles.entries.count; i++)
        rt_unref((void *)(uintptr_t)job->singles.entries.items[i].value);
    rt_free(job->branches);
    rt_map_release(&job->singles);
    rt_unref_array(job->known.items, job->known.count);
    rt_unref_array(job->trusted.items, job->trusted.count);
    rt_map_release(&job->heads);
    rt_free(job->tags.items);
    rt_free(job->tracks.items);
    rt_free(job->untracked.items);
    rt_cargo_free(job->cargo);
    rt_arena_release(&job->arena);
    rt_unref(job->sent);
    rt_unref(job->held);
}
