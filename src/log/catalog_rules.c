/* What each change to the catalog requires, and the record that it writes. */
#include "base/env.h"
#include "base/limits.h"
#include "base/text.h"
#include "log/catalog_commit.h"

static const char *const label_kinds[] = {[RT_LABEL_TAG] = "tag", [RT_LABEL_PIN] = "pin"};

/* Whether `text` starts as `pattern` does, in which 9 stands for any digit. */
static bool starts_like(const char *text, const char *pattern) {
    for (; *pattern; text++, pattern++) {
        if (*pattern == '9' ? *text < '0' || *text > '9' : *text != *pattern) return false;
    }
    return true;
}

/* A date, alone or with a time. It errs towards yes, so that no ref can ever mean two things. */
static bool looks_like_time(const char *name) {
    if (!starts_like(name, "9999-99-99")) return false;
    const char *rest = name + strlen("9999-99-99");
    return rest[strspn(rest, "0123456789TtZz :.,+-")] == 0;
}

static bool has_control(const char *name) {
    for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
        if (*at < 0x20 || *at == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0)) return true;
    }
    return false;
}

ramet_status rt_catalog_check_name(const char *what, const char *name, ramet_error *err) {
    if (!name || !*name) return rt_fail(err, RAMET_INVALID, "a %s name cannot be empty", what);
    if (strlen(name) > RT_MAX_NAME_BYTES) {
        return rt_fail(err, RAMET_INVALID, "a %s name cannot be longer than %d bytes", what,
                       RT_MAX_NAME_BYTES);
    }
    if (!rt_utf8_valid(rt_str(name)) || has_control(name)) {
        return rt_fail(err, RAMET_INVALID, "a %s name must be UTF-8 without control characters",
                       what);
    }
    const char *reading = NULL;
    if (strchr(name, '@')) reading = "branch@version";
    if (name[strspn(name, "0123456789")] == 0) reading = "a version";
    if (looks_like_time(name)) reading = "a time";
    if (!reading) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "'%s' cannot name a %s, because it reads as %s", name, what,
                   reading);
}

static ramet_status check_free(const rt_refs *refs, const char *name, ramet_error *err) {
    const char *holder = rt_refs_branch(refs, name) ? "branch" : NULL;
    if (rt_refs_tag(refs, name)) holder = "tag";
    return holder ? rt_fail(err, RAMET_EXISTS, "a %s named '%s' exists already", holder, name)
                  : RAMET_OK;
}

static ramet_status no_branch(rt_id id, ramet_error *err) {
    return rt_fail(err, RAMET_NOT_FOUND, "there is no branch with the id %s",
                   rt_id_format(id).text);
}

static ramet_status check_retained(const rt_refs *refs, rt_point point, uint64_t version,
                                   ramet_error *err) {
    const rt_branch_info *branch = rt_refs_branch_by_id(refs, point.branch);
    if (!branch) return no_branch(point.branch, err);
    if (rt_refs_retains(refs, point)) return RAMET_OK;
    return rt_fail(err, RAMET_EXPIRED, "version %" PRIu64 " of '%s' has expired in a cleanup",
                   version, branch->name);
}

static ramet_status plan_fork(const void *request, const rt_refs *refs, rt_buf *record,
                              ramet_error *err) {
    rt_branch_info branch = *(const rt_branch_info *)request;
    ramet_status status = check_free(refs, branch.name, err);
    if (status == RAMET_OK) status = check_retained(refs, branch.fork, branch.fork_version, err);
    if (status != RAMET_OK) return status;
    if (rt_refs_branch_by_id(refs, branch.id)) {
        return rt_fail(err, RAMET_EXISTS, "the branch id %s is taken",
                       rt_id_format(branch.id).text);
    }
    branch.created_us = rt_env.now_us();
    branch.deleted_us = 0;
    branch.horizon = 0;
    rt_change_branch(record, &branch);
    return RAMET_OK;
}

ramet_status rt_catalog_fork(rt_catalog *catalog, const rt_branch_info *branch, ramet_error *err) {
    ramet_status status = rt_catalog_check_name("branch", branch->name, err);
    return status == RAMET_OK ? rt_catalog_commit(catalog, plan_fork, branch, NULL, err) : status;
}

static ramet_status plan_delete(const void *request, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    rt_id id = *(const rt_id *)request;
    const rt_branch_info *found = rt_refs_branch_by_id(refs, id);
    if (!found) return no_branch(id, err);
    if (found == refs->branches[0]) {
        return rt_fail(err, RAMET_INVALID, "the branch 'main' cannot be deleted");
    }
    if (found->deleted_us) {
        return rt_fail(err, RAMET_NOT_FOUND, "the branch '%s' was deleted already", found->name);
    }
    rt_branch_info branch = *found;
    int64_t now = rt_env.now_us();
    branch.deleted_us = RT_MAX(now, 1);
    rt_change_branch(record, &branch);
    return RAMET_OK;
}

ramet_status rt_catalog_delete_branch(rt_catalog *catalog, rt_id branch, ramet_error *err) {
    return rt_catalog_commit(catalog, plan_delete, &branch, NULL, err);
}

typedef struct {
    rt_label_kind kind;
    rt_label label;
} label_request;

static ramet_status plan_label(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    const label_request *wanted = request;
    const rt_label *label = &wanted->label;
    ramet_status status = RAMET_OK;
    if (wanted->kind == RT_LABEL_TAG) {
        status = check_free(refs, label->name, err);
    } else if (rt_refs_label(refs, RT_LABEL_PIN, label->name)) {
        status = rt_fail(err, RAMET_EXISTS, "a pin named '%s' exists already", label->name);
    }
    if (status == RAMET_OK) status = check_retained(refs, label->point, label->version, err);
    if (status == RAMET_OK) rt_change_label(record, wanted->kind, label);
    return status;
}

ramet_status rt_catalog_label(rt_catalog *catalog, rt_label_kind kind, const rt_label *label,
                              ramet_error *err) {
    ramet_status status = rt_catalog_check_name(label_kinds[kind], label->name, err);
    if (status != RAMET_OK) return status;
    if (label->note && !rt_utf8_valid(rt_str(label->note))) {
        return rt_fail(err, RAMET_INVALID, "the note of '%s' is not UTF-8", label->name);
    }
    label_request request = {kind, *label};
    if (!request.label.created_us) request.label.created_us = rt_env.now_us();
    return rt_catalog_commit(catalog, plan_label, &request, NULL, err);
}

static ramet_status plan_unlabel(const void *request, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    const label_request *wanted = request;
    const char *name = wanted->label.name;
    if (rt_refs_label(refs, wanted->kind, name)) {
        rt_change_unlabel(record, wanted->kind, name);
        return RAMET_OK;
    }
    bool tags = wanted->kind == RT_LABEL_TAG;
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < (tags ? refs->tag_count : refs->pin_count); i++) {
        rt_suggest_offer(&near, (tags ? refs->tags : refs->pins)[i]->name);
    }
    rt_error_set(err, "there is no %s named '%s'", label_kinds[wanted->kind], name);
    rt_suggest_finish(&near, err);
    return RAMET_NOT_FOUND;
}

ramet_status rt_catalog_unlabel(rt_catalog *catalog, rt_label_kind kind, const char *name,
                                ramet_error *err) {
    label_request request = {kind, {.name = name}};
    return rt_catalog_commit(catalog, plan_unlabel, &request, NULL, err);
}

typedef struct {
    uint64_t seen_position;
    const rt_point *horizons;
    size_t horizon_count;
    const rt_point *kept;
    size_t kept_count;
} expire_request;

/* It makes the transfers that are under way start again. */
static void count_cleanup(const rt_refs *refs, rt_buf *record) {
    rt_sharing sharing = refs->sharing;
    sharing.cleanups++;
    if (rt_refs_are_shared(refs)) rt_change_sharing(record, refs, sharing);
}

static ramet_status plan_expire(const void *request, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    const expire_request *wanted = request;
    if (refs->position != wanted->seen_position) {
        return rt_fail(err, RAMET_CONFLICT, "branches or tags changed while cleanup was planning");
    }
    for (size_t i = 0; i < wanted->horizon_count; i++) {
        rt_point horizon = wanted->horizons[i];
        const rt_branch_info *branch = rt_refs_branch_by_id(refs, horizon.branch);
        if (!branch) return no_branch(horizon.branch, err);
        if (horizon.position > branch->horizon) rt_change_horizon(record, horizon);
    }
    rt_point *kept = rt_malloc_array(wanted->kept_count, sizeof *kept);
    if (!kept) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < wanted->kept_count; i++) {
        if (rt_refs_retains(refs, wanted->kept[i])) kept[count++] = wanted->kept[i];
    }
    rt_change_kept(record, kept, count);
    count_cleanup(refs, record);
    rt_free(kept);
    return RAMET_OK;
}

ramet_status rt_catalog_expire(rt_catalog *catalog, uint64_t seen_position,
                               const rt_point *horizons, size_t horizon_count, const rt_point *kept,
                               size_t kept_count, rt_refs **out, ramet_error *err) {
    expire_request request = {seen_position, horizons, horizon_count, kept, kept_count};
    return rt_catalog_commit(catalog, plan_expire, &request, out, err);
}

typedef struct {
    const rt_refs *seen;
    const rt_id *branches;
    size_t count;
} forget_request;

/* Another cleanup may have forgotten some of them. */
static ramet_status plan_forget(const void *request, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    const forget_request *wanted = request;
    rt_id *known = rt_malloc_array(wanted->count, sizeof *known);
    if (!known) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        if (rt_refs_branch_by_id(refs, wanted->branches[i])) known[count++] = wanted->branches[i];
    }
    if (count > 0 && refs->sharing.transfers == wanted->seen->sharing.transfers) {
        rt_change_format(record, refs, RT_FORMAT_BOUNDED);
        rt_change_forget(record, known, count);
        count_cleanup(refs, record);
    }
    rt_free(known);
    return RAMET_OK;
}

ramet_status rt_catalog_forget(rt_catalog *catalog, const rt_refs *seen, const rt_id *branches,
                               size_t count, ramet_error *err) {
    return rt_catalog_commit(catalog, plan_forget, &(forget_request){seen, branches, count}, NULL,
                             err);
}

static ramet_status plan_require(const void *request, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    (void)err;
    rt_change_format(record, refs, *(const unsigned *)request);
    return RAMET_OK;
}

ramet_status rt_catalog_require(rt_catalog *catalog, unsigned format, ramet_error *err) {
    return rt_catalog_commit(catalog, plan_require, &format, NULL, err);
}

typedef struct {
    rt_schedule schedule;
    const rt_schedule *seen;
    bool *done;
} schedule_request;

static bool same_rule(rt_schedule a, rt_schedule b) {
    return a.on == b.on && (!a.on || a.older_than_us == b.older_than_us);
}

static ramet_status plan_schedule(const void *request, const rt_refs *refs, rt_buf *record,
                                  ramet_error *err) {
    (void)err;
    const schedule_request *wanted = request;
    const rt_schedule *seen = wanted->seen;
    *wanted->done =
        seen ? same_rule(*seen, refs->schedule) && seen->begun_us == refs->schedule.begun_us
             : !same_rule(wanted->schedule, refs->schedule);
    if (!*wanted->done) return RAMET_OK;
    rt_change_format(record, refs, RT_FORMAT_BOUNDED);
    rt_change_schedule(record, wanted->schedule);
    return RAMET_OK;
}

ramet_status rt_catalog_schedule(rt_catalog *catalog, rt_schedule schedule, const rt_schedule *seen,
                                 bool *done, ramet_error *err) {
    return rt_catalog_commit(catalog, plan_schedule, &(schedule_request){schedule, seen, done},
                             NULL, err);
}
