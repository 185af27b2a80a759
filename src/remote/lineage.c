/* History across copies: the log with pulled commits in it, and how far two states lie apart. */
#include <stdlib.h>

#include "base/json.h"
#include "merge/standing.h"
#include "remote/remotes.h"

typedef struct {
    rt_commit_info commit;
    size_t order;
} entry;

typedef struct {
    const rt_refs *refs;
    rt_map lines; /* The ids of the branches to walk, in order. */
    rt_map seen;  /* Commit ids. */
    RT_VEC(entry) entries;
    bool own; /* The first line is being walked. */
    uint64_t left;
    rt_arena arena;
} joining;

static rt_id home_of(const rt_refs *refs, rt_id branch) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, branch);
    return info ? info->home : (rt_id){{0}};
}

static bool keep_text(rt_arena *arena, rt_bytes *text) {
    return (text->data = (const uint8_t *)rt_arena_copy(arena, *text)) != NULL;
}

static ramet_status collect(void *context, const rt_commit_info *commit, bool *stop,
                            ramet_error *err) {
    joining *job = context;
    bool added = false;
    if (!rt_map_insert(&job->seen, (rt_bytes){commit->id.bytes, sizeof(rt_id)}, &added))
        return rt_no_memory(err);
    *stop = !added || --job->left == 0;
    if (!added) return RAMET_OK;
    entry copy = {*commit, job->entries.count};
    rt_record_header *header = &copy.commit.header;
    if (!job->own) copy.commit.point.position = 0;
    bool follows =
        !rt_id_is_zero(header->merged) &&
        (rt_is_carrier(header) || !rt_id_equal(home_of(job->refs, header->merged),
                                               home_of(job->refs, commit->point.branch)));
    bool room = keep_text(&job->arena, &header->operation) &&
                keep_text(&job->arena, &header->author) &&
                keep_text(&job->arena, &header->message) &&
                keep_text(&job->arena, &header->tables) && rt_vec_push(&job->entries, copy) &&
                (!follows ||
                 rt_map_insert(&job->lines, (rt_bytes){header->merged.bytes, sizeof(rt_id)}, NULL));
    return room ? RAMET_OK : rt_no_memory(err);
}

static int newest_first(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    int64_t x = a->commit.header.time_us;
    int64_t y = b->commit.header.time_us;
    return x != y ? (x < y) - (x > y) : (a->order > b->order) - (a->order < b->order);
}

/* Walks back from a point that some state has absorbed, if this store has it. */
static ramet_status walk_from(rt_repo *repo, const rt_refs *refs, rt_point point,
                              rt_commit_fn visit, void *context, ramet_error *err) {
    if (!rt_refs_retains(refs, point)) return RAMET_OK;
    ramet_status status = rt_repo_each_commit(repo, point, visit, context, err);
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

ramet_status rt_each_shared_commit(rt_repo *repo, const rt_snapshot *state, uint64_t limit,
                                   rt_commit_fn visit, void *context, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, false, &refs, err);
    bool shared = refs && rt_refs_are_shared(refs);
    joining job = {.refs = refs, .own = true, .left = limit};
    if (status == RAMET_OK) {
        status = rt_repo_each_commit(repo, state->point, shared ? collect : visit,
                                     shared ? &job : context, err);
    }
    job.own = false;
    for (size_t i = 0; i < job.lines.entries.count && status == RAMET_OK; i++) {
        rt_point point;
        memcpy(&point.branch, rt_map_key(&job.lines, i).data, sizeof point.branch);
        point.position = rt_snapshot_absorbed(state, point.branch);
        job.left = limit;
        status = walk_from(repo, refs, point, collect, &job, err);
    }
    if (job.entries.count) qsort(job.entries.items, job.entries.count, sizeof(entry), newest_first);
    bool stop = false;
    for (size_t i = 0; i < job.entries.count && !stop && status == RAMET_OK; i++)
        status = visit(context, &job.entries.items[i].commit, &stop, err);
    rt_map_release(&job.lines);
    rt_map_release(&job.seen);
    rt_free(job.entries.items);
    rt_arena_release(&job.arena);
    rt_unref(refs);
    return status;
}

typedef struct {
    rt_repo *repo;
    const rt_refs *refs;
    const rt_snapshot *state;
    const rt_snapshot *other;
    rt_id branch;
    uint64_t count;
} counting;

static ramet_status count_commit(void *context, const rt_commit_info *commit, bool *stop,
                                 ramet_error *err) {
    (void)err;
    counting *job = context;
    *stop = !rt_id_equal(commit->point.branch, job->branch) ||
            rt_snapshot_has_absorbed(job->other, commit->point);
    job->count += !*stop && !rt_is_carrier(&commit->header);
    return RAMET_OK;
}

static ramet_status count_line(void *context, rt_point point, ramet_error *err) {
    counting *job = context;
    if (rt_snapshot_has_absorbed(job->other, point) ||
        point.position < rt_snapshot_absorbed(job->state, point.branch)) {
        return RAMET_OK;
    }
    job->branch = point.branch;
    return walk_from(job->repo, job->refs, point, count_commit, job, err);
}

/* The retained commits, but for carriers, that `state` has and `other` lacks; 1 if they expired. */
static ramet_status put_count(counting job, const char *name, rt_buf *json, ramet_error *err) {
    bool none = false;
    ramet_status status = rt_contains(job.repo, job.other, job.state, &none, err);
    if (status == RAMET_OK && !none) status = count_line(&job, job.state->point, err);
    if (status == RAMET_OK && !none)
        status = rt_ancestry_each(job.state->absorbed, NULL, count_line, &job, err);
    rt_json_uint(json, name, RT_MAX(job.count, (uint64_t)!none));
    return status;
}

ramet_status rt_report_tracking(rt_repo *repo, const char *branch, const rt_snapshot *state,
                                rt_buf *json, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read_recent(repo->catalog, &refs, err);
    if (status != RAMET_OK) return status;
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    bool any = rt_refs_labels(refs, RT_LABEL_REMOTE).count > 0;
    if (any) rt_json_open(json, "tracking", '[');
    for (size_t i = 0; any && i < tracks.count && status == RAMET_OK; i++) {
        const char *slash = strchr(tracks.items[i]->name, '/');
        if (!slash || strcmp(slash + 1, branch) != 0) continue;
        rt_snapshot *theirs = NULL;
        status = rt_repo_load_point(repo, tracks.items[i]->point, &theirs, err);
        rt_json_open(json, NULL, '{');
        rt_json_string(json, "ref", tracks.items[i]->name);
        if (status == RAMET_OK)
            status = put_count((counting){repo, refs, state, .other = theirs}, "ahead", json, err);
        if (status == RAMET_OK)
            status = put_count((counting){repo, refs, theirs, .other = state}, "behind", json, err);
        rt_json_close(json, '}');
        rt_unref(theirs);
    }
    if (any) rt_json_close(json, ']');
    rt_unref(refs);
    return status;
}
