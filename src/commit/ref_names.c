/* From a ref to the state that it names. */
#include "commit/ref_names.h"

#include <stdlib.h>

#include "arrow/value.h"
#include "commit/commit_ids.h"
#include "log/refs.h"

static ramet_status unknown_name(const rt_refs *refs, const char *what, const char *name,
                                 bool with_tags, ramet_error *err) {
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < refs->branch_count; i++) {
        if (!refs->branches[i]->deleted_us) rt_suggest_offer(&near, refs->branches[i]->name);
    }
    for (size_t i = 0; with_tags && i < refs->tag_count; i++)
        rt_suggest_offer(&near, refs->tags[i]->name);
    rt_error_set(err, "there is no %s \"%s\"", what, name);
    rt_suggest_finish(&near, err);
    return RAMET_NOT_FOUND;
}

ramet_status rt_refs_find_branch(const rt_refs *refs, const char *name, const rt_branch_info **out,
                                 ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "the branch's name is missing");
    if ((*out = rt_refs_branch(refs, name))) return RAMET_OK;
    (void)unknown_name(refs, "branch", name, false, err);
    return RAMET_NOT_FOUND;
}

char *rt_ref_format(rt_point point) {
    return rt_format("@%s:%" PRIu64, rt_id_format(point.branch).text, point.position);
}

static bool parse_number(const char *text, uint64_t *out) {
    if (!text[0] || text[strspn(text, "0123456789")]) return false;
    *out = strtoull(text, NULL, 10);
    return true;
}

static bool parse_time(const char *text, int64_t *out) {
    static const int64_t MICROSECONDS[] = {
        [RAMET_SECOND] = 1000000, [RAMET_MILLISECOND] = 1000, [RAMET_MICROSECOND] = 1};
    ramet_value value;
    if (!rt_time_parse(rt_str(text), &value)) return false;
    if (value.kind == RAMET_VALUE_DATE) {
        return !__builtin_mul_overflow(value.as.integer, (int64_t)86400000000, out);
    }
    *out = value.as.time.count / 1000;
    return value.as.time.unit == RAMET_NANOSECOND ||
           !__builtin_mul_overflow(value.as.time.count, MICROSECONDS[value.as.time.unit], out);
}

typedef struct {
    rt_branch *handle;
    const rt_refs *refs;
    const rt_branch_info *branch;
} resolving;

static ramet_status load_retained(const resolving *job, rt_point point, rt_snapshot **out,
                                  ramet_error *err) {
    rt_repo *repo = job->handle->repo;
    if (!rt_refs_branch_by_id(job->refs, point.branch)) {
        if (job->refs->format >= RT_FORMAT_BOUNDED) {
            return rt_fail(err, RAMET_EXPIRED,
                           "a cleanup has removed that branch, or the ref is of another store");
        }
        return rt_fail(err, RAMET_NOT_FOUND, "that ref is of another store");
    }
    ramet_status status = rt_repo_check_retained(repo, point, err);
    return status == RAMET_OK ? rt_repo_load_point(repo, point, out, err) : status;
}

static bool is_on_lineage(const rt_refs *refs, const rt_branch_info *branch, rt_point point) {
    for (uint64_t last = UINT64_MAX; branch;
         branch = rt_refs_branch_by_id(refs, branch->fork.branch)) {
        if (rt_id_equal(branch->id, point.branch)) return point.position <= last;
        if (branch->fork.position >= last) break;
        last = branch->fork.position;
    }
    return false;
}

/* A version whose newest state has expired lives on in any earlier one that something holds. */
static const rt_point *find_holder(const resolving *job, uint64_t version) {
    const rt_refs *refs = job->refs;
    for (size_t i = 0; i < refs->tag_count + refs->pin_count; i++) {
        const rt_label *label =
            i < refs->tag_count ? refs->tags[i] : refs->pins[i - refs->tag_count];
        if (label->version == version && is_on_lineage(refs, job->branch, label->point))
            return &label->point;
    }
    return NULL;
}

static ramet_status load_target(const resolving *job, rt_target target, rt_snapshot **out,
                                ramet_error *err) {
    rt_branch *handle = job->handle;
    if (!job->branch) return rt_branch_deleted(handle, err);
    rt_snapshot *found = NULL;
    ramet_status status = RAMET_OK;
    if (rt_id_equal(job->branch->id, handle->id) && !rt_is_mirror(job->branch))
        status = rt_branch_head(handle, true, &found, err);
    if (status == RAMET_OK &&
        (!found || found->version > target.version || found->time_us > target.time_us)) {
        rt_unref(found);
        found = NULL;
        status = rt_repo_load(handle->repo, job->branch->id, target, &found, NULL, err);
        if (status == RAMET_OK) status = rt_repo_check_retained(handle->repo, found->point, err);
    }
    if (status == RAMET_OK && target.version != UINT64_MAX && found->version != target.version) {
        status = rt_fail(err, RAMET_NOT_FOUND,
                         "branch \"%s\" has no version %" PRIu64 "; its newest is %" PRIu64,
                         job->branch->name, target.version, found->version);
    }
    if (status == RAMET_OK && target.time_us != RT_NEWEST.time_us && found->version == 0) {
        status = rt_fail(err, RAMET_NOT_FOUND, "branch \"%s\" had no commit yet at that time",
                         job->branch->name);
    }
    if (status == RAMET_OK) *out = rt_ref(found);
    rt_unref(found);
    const rt_point *held = status == RAMET_EXPIRED ? find_holder(job, target.version) : NULL;
    return held ? load_retained(job, *held, out, err) : status;
}

static bool parse_target(const char *text, rt_target *out) {
    *out = RT_NEWEST;
    if (!parse_number(text, &out->version)) return parse_time(text, &out->time_us);
    out->version = RT_MIN(out->version, UINT64_MAX - 1);
    return true;
}

/* A tag, or a remote's branch unless one of this store has that name. */
static const rt_label *find_label(const rt_refs *refs, const char *name) {
    const rt_label *tag = rt_refs_tag(refs, name);
    return tag || rt_refs_branch(refs, name) ? tag : rt_refs_label(refs, RT_LABEL_TRACK, name);
}

static ramet_status resolve_on_branch(resolving *job, const char *ref, const char *at,
                                      rt_snapshot **out, ramet_error *err) {
    rt_target target;
    if (!parse_target(at + 1, &target)) {
        return rt_fail(err, RAMET_INVALID, "in \"%s\", a version or a time must follow the \"@\"",
                       ref);
    }
    char *name = rt_strndup(ref, (size_t)(at - ref));
    ramet_status status =
        name ? rt_refs_find_branch(job->refs, name, &job->branch, err) : rt_no_memory(err);
    const rt_label *track =
        status == RAMET_NOT_FOUND ? rt_refs_label(job->refs, RT_LABEL_TRACK, name) : NULL;
    if (track) {
        job->branch = rt_refs_branch_by_id(job->refs, track->point.branch);
        target.position = track->point.position;
        status = RAMET_OK;
    }
    rt_free(name);
    return status == RAMET_OK ? load_target(job, target, out, err) : status;
}

static ramet_status resolve(resolving *job, const char *ref, rt_snapshot **out, ramet_error *err) {
    rt_target target;
    if (parse_target(ref, &target)) return load_target(job, target, out, err);
    rt_point point;
    const size_t id_end = sizeof(rt_id_text);
    const rt_label *tag = find_label(job->refs, ref);
    if (tag) point = tag->point;
    if (tag || (ref[0] == '@' && rt_id_parse(ref + 1, &point.branch) && ref[id_end] == ':' &&
                parse_number(ref + id_end + 1, &point.position))) {
        job->branch = rt_refs_branch_by_id(job->refs, point.branch);
        return load_retained(job, point, out, err);
    }
    const char *at = strchr(ref, '@');
    if (at) return resolve_on_branch(job, ref, at, out, err);
    job->branch = rt_refs_branch(job->refs, ref);
    if (job->branch) return load_target(job, RT_NEWEST, out, err);
    return unknown_name(job->refs, "branch, tag, version or time", ref, true, err);
}

static ramet_status resolve_commit(resolving *job, const char *ref, rt_snapshot **out,
                                   ramet_error *err) {
    rt_point point;
    ramet_status status = rt_commit_find(job->handle->repo, job->refs, ref, &point, err);
    if (status != RAMET_OK) return status;
    job->branch = rt_refs_branch_by_id(job->refs, point.branch);
    return load_retained(job, point, out, err);
}

ramet_status rt_ref_resolve(rt_branch *branch, const char *ref, rt_snapshot **out, rt_id *on,
                            ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(branch->repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    resolving job = {branch, refs, rt_refs_branch_by_id(refs, branch->id)};
    status = resolve(&job, ref, out, err);
    if (status == RAMET_NOT_FOUND && rt_may_be_commit_id(ref))
        status = resolve_commit(&job, ref, out, err);
    if (status == RAMET_EXPIRED) rt_error_prefix(err, "ref \"%s\"", ref);
    if (status == RAMET_OK && on) *on = job.branch->id;
    rt_unref(refs);
    return status;
}
