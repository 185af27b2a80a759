/* Keeps a handle's state of the catalog in step with the store's log. Readers never wait for I/O of
 * another thread: each catches up by itself, and the newest state wins. */
#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/env.h"
#include "log/catalog_commit.h"
#include "log/erasing.h"
#include "log/expire.h"
#include "log/inspect.h"
#include "log/summary.h"
#include "log/write.h"

enum { MAX_ATTEMPTS = 10000 };

#define OUTDATED UINT64_MAX
#define ERA_FOLDER "branches/era-"

struct rt_catalog {
    rt_object object;
    rt_log *log;
    rt_identity identity;
    bool read_only;
    bool is_eraser;
    uint64_t era;
    _Atomic uint64_t position; /* Of `refs`. */
    _Atomic int64_t seen_us;   /* When `refs` was last known to be the newest. Kept only on S3. */
    rt_lock lock;
    rt_refs *refs;
};

static void destroy(void *object) {
    rt_catalog *catalog = object;
    rt_lock_destroy(&catalog->lock);
    rt_unref(catalog->refs);
    rt_unref(catalog->log);
}

static void install(rt_catalog *catalog, rt_refs *refs) {
    rt_refs *older = NULL;
    rt_lock_take(&catalog->lock);
    if (refs->position > catalog->refs->position) {
        older = catalog->refs;
        catalog->refs = rt_ref(refs);
        catalog->position = refs->era == catalog->era ? refs->position : OUTDATED;
    }
    rt_lock_drop(&catalog->lock);
    rt_unref(older);
}

typedef struct {
    const rt_refs *base;
    rt_refs *next; /* Made when the first record comes. */
} replay;

static ramet_status replay_record(void *context, const rt_log_record *record,
                                  const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    replay *job = context;
    ramet_status status = job->next ? RAMET_OK : rt_refs_edit(job->base, &job->next, err);
    return status == RAMET_OK ? rt_refs_apply(job->next, record->body, after, err) : status;
}

static ramet_status replay_log(rt_catalog *catalog, rt_log_listing *listing, rt_refs **refs,
                               ramet_error *err) {
    replay job = {.base = *refs};
    rt_log_cursor cursor = *rt_refs_cursor(*refs);
    ramet_status status =
        rt_log_read_listed(catalog->log, listing, &cursor, replay_record, &job, err);
    if (status == RAMET_OK && job.next) {
        rt_unref(*refs);
        *refs = rt_ref(job.next);
    }
    rt_unref(job.next);
    return status;
}

static int64_t lease_clock(const rt_catalog *catalog) {
    return catalog->log->storage->disk ? 0 : rt_env.now_us();
}

/* Replaces `*refs` with the newest state. */
static ramet_status catch_up(rt_catalog *catalog, rt_log_listing *listing, rt_refs **refs,
                             ramet_error *err) {
    int64_t started_us = lease_clock(catalog);
    ramet_status status;
    while ((status = replay_log(catalog, listing, refs, err)) == RAMET_EXPIRED) {
        status = rt_summary_skip(catalog->log->storage, &catalog->identity, refs, err);
        if (status != RAMET_OK) return status;
    }
    if (status == RAMET_OK) install(catalog, *refs);
    if (status == RAMET_OK) catalog->seen_us = started_us;
    return status;
}

typedef struct {
    rt_catalog *catalog;
    bool create;
    rt_buffer summary;
    rt_log_listing listing;
} opening;

/* The three requests that open a store. None depends on another. */
static ramet_status open_step(void *context, size_t index, ramet_error *err) {
    opening *job = context;
    rt_log *log = job->catalog->log;
    if (index == 0)
        return rt_identity_open(log->storage, job->create, &job->catalog->identity, err);
    if (index == 1) return rt_summary_get(log->storage, &job->summary, err);
    return log->storage->disk ? RAMET_OK
                              : rt_log_list(log, 1, RT_LOG_LISTING_KEYS, &job->listing, err);
}

ramet_status rt_catalog_open(rt_storage *storage, bool create, bool read_only, rt_catalog **out,
                             ramet_error *err) {
    rt_catalog *catalog = rt_object_new(sizeof *catalog, destroy);
    if (!catalog) return rt_no_memory(err);
    rt_lock_init(&catalog->lock, NULL);
    catalog->read_only = read_only;
    opening job = {.catalog = catalog, .create = create && !read_only};
    ramet_status status = rt_log_open(storage, "refs/", read_only, &catalog->log, err);
    if (status == RAMET_OK) {
        status = rt_parallel(storage->remote ? RT_POOL_IO : RT_POOL_NONE, 3, open_step, &job, err);
    }
    if (status == RAMET_OK) {
        status = rt_summary_decode(&job.summary, &catalog->identity, &catalog->refs, err);
    }
    rt_refs *refs = rt_ref(catalog->refs);
    if (status == RAMET_OK) status = catch_up(catalog, &job.listing, &refs, err);
    if (status == RAMET_OK) {
        catalog->era = refs->era;
        catalog->position = refs->position;
    }
    rt_unref(refs);
    rt_buffer_release(&job.summary);
    rt_log_listing_release(&job.listing);
    if (status != RAMET_OK) {
        rt_unref(catalog);
        return status;
    }
    *out = catalog;
    return RAMET_OK;
}

ramet_status rt_catalog_unpublished(rt_storage *storage, const rt_identity *identity,
                                    rt_catalog **out, ramet_error *err) {
    rt_catalog *catalog = rt_object_new(sizeof *catalog, destroy);
    if (!catalog) return rt_no_memory(err);
    rt_lock_init(&catalog->lock, NULL);
    catalog->identity = *identity;
    ramet_status status = rt_log_open(storage, "refs/", true, &catalog->log, err);
    if (status == RAMET_OK)
        status = rt_refs_first(identity->id, identity->created_us, &catalog->refs, err);
    if (status == RAMET_OK) *out = rt_ref(catalog);
    rt_unref(catalog);
    return status;
}

rt_id rt_catalog_store_id(const rt_catalog *catalog) { return catalog->identity.id; }

uint64_t rt_catalog_era(const rt_catalog *catalog) { return catalog->era; }

void rt_catalog_mark_eraser(rt_catalog *catalog) { catalog->is_eraser = true; }

ramet_status rt_catalog_read(rt_catalog *catalog, bool fresh, rt_refs **out, ramet_error *err) {
    rt_lock_take(&catalog->lock);
    rt_refs *refs = rt_ref(catalog->refs);
    rt_lock_drop(&catalog->lock);
    ramet_status status = RAMET_OK;
    if (fresh && rt_log_may_have_more(catalog->log, rt_refs_cursor(refs)))
        status = catch_up(catalog, &(rt_log_listing){0}, &refs, err);
    if (status == RAMET_OK && refs->era != catalog->era) {
        status = rt_fail(err, RAMET_IO,
                         "rows were erased from %s after this handle was opened; open the store "
                         "again",
                         catalog->log->storage->uri);
    }
    if (status != RAMET_OK) {
        rt_unref(refs);
        return status;
    }
    *out = refs;
    return RAMET_OK;
}

ramet_status rt_catalog_read_recent(rt_catalog *catalog, rt_refs **out, ramet_error *err) {
    int64_t age_us = lease_clock(catalog) - catalog->seen_us;
    bool stale = catalog->log->storage->disk || age_us < 0 || age_us > RT_CATALOG_LEASE_US;
    return rt_catalog_read(catalog, stale, out, err);
}

ramet_status rt_catalog_check_era(rt_catalog *catalog, bool fresh, bool leased, ramet_error *err) {
    uint64_t position = catalog->position;
    bool on_disk = catalog->log->storage->disk;
    bool moved = on_disk && rt_log_committed(catalog->log) > position;
    if (position != OUTDATED && !moved && !fresh && (on_disk || !leased)) return RAMET_OK;
    rt_refs *refs = NULL;
    ramet_status status = fresh ? rt_catalog_read(catalog, true, &refs, err)
                                : rt_catalog_read_recent(catalog, &refs, err);
    rt_unref(refs);
    return status;
}

bool rt_catalog_is_outdated(rt_catalog *catalog) {
    return rt_catalog_check_era(catalog, true, false, NULL) != RAMET_OK &&
           catalog->position == OUTDATED;
}

rt_branch_path rt_branch_folder(uint64_t era, rt_id branch) {
    rt_branch_path path;
    if (era) {
        (void)snprintf(path.text, sizeof path.text, ERA_FOLDER "%016" PRIx64 "/%s/", era,
                       rt_id_format(branch).text);
    } else {
        (void)snprintf(path.text, sizeof path.text, "branches/%s/", rt_id_format(branch).text);
    }
    return path;
}

const char *rt_branch_folder_parse(const char *key, uint64_t *era, rt_id *branch) {
    bool later = strncmp(key, ERA_FOLDER, strlen(ERA_FOLDER)) == 0;
    *era = later ? strtoull(key + strlen(ERA_FOLDER), NULL, 16) : 0;
    size_t len = strlen(rt_branch_folder(*era, (rt_id){{0}}).text);
    if (strnlen(key, len) < len || !rt_id_parse(key + len - sizeof(rt_id_text), branch))
        return NULL;
    return strncmp(key, rt_branch_folder(*era, *branch).text, len) == 0 ? key + len : NULL;
}

ramet_status rt_catalog_branch_log(rt_catalog *catalog, rt_id branch, rt_log **out,
                                   ramet_error *err) {
    char folder[RT_LOG_FOLDER_BYTES];
    snprintf(folder, sizeof folder, "%slog/", rt_branch_folder(catalog->era, branch).text);
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(catalog, false, &refs, err);
    const rt_branch_info *info = refs ? rt_refs_branch_by_id(refs, branch) : NULL;
    bool mirror = info && rt_is_mirror(info);
    rt_unref(refs);
    if (status == RAMET_OK)
        status = rt_log_open(catalog->log->storage, folder, catalog->read_only || mirror, out, err);
    if (status != RAMET_OK || !mirror) return status;
    (*out)->catalog = rt_ref(catalog);
    (*out)->mirrored = branch;
    return RAMET_OK;
}

/* The next state is made first, so that nothing can fail once the record is stored. */
static ramet_status append(rt_catalog *catalog, const rt_refs *base, rt_bytes body, rt_refs **out,
                           ramet_error *err) {
    rt_log_cursor cursor = *rt_refs_cursor(base);
    rt_log_record record = {rt_id_random(), body};
    rt_refs *next = NULL;
    ramet_status status = rt_refs_edit(base, &next, err);
    if (status == RAMET_OK) status = rt_refs_apply(next, body, &cursor, err);
    if (status == RAMET_OK && next->format > base->format) {
        status = rt_identity_raise(catalog->log->storage, next->format, err);
    }
    int64_t started_us = lease_clock(catalog);
    if (status == RAMET_OK) status = rt_log_append(catalog->log, &cursor, &record, 1, true, err);
    if (status != RAMET_OK) {
        rt_unref(next);
        return status;
    }
    rt_refs_apply(next, (rt_bytes){0}, &cursor, NULL);
    install(catalog, next);
    catalog->seen_us = started_us;
    *out = next;
    return RAMET_OK;
}

/* On S3 the first attempt trusts the state that the handle has, and so costs one request. */
static ramet_status commit_locked(rt_catalog *catalog, rt_catalog_plan_fn plan, const void *request,
                                  rt_refs **out, ramet_error *err) {
    for (unsigned attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
        bool fresh = attempt > 1 || catalog->log->storage->disk;
        rt_refs *base = NULL;
        ramet_status status = rt_catalog_read(catalog, fresh, &base, err);
        if (status != RAMET_OK) return status;
        rt_buf record = {0};
        if (!catalog->is_eraser)
            status = rt_erasing_dismiss(catalog->log->storage, base, &record, err);
        if (status == RAMET_OK) status = plan(request, base, &record, err);
        bool again = (status != RAMET_OK || record.len == 0) && !fresh;
        if (status == RAMET_OK) status = rt_buf_status(&record, err);
        if (status == RAMET_OK && record.len > 0) {
            status = append(catalog, base, rt_buf_bytes(&record), out, err);
            again = status == RAMET_CONFLICT;
        }
        rt_buf_release(&record);
        rt_unref(base);
        if (!again) return status;
        status = rt_log_back_off(catalog->log, attempt, err);
        if (status != RAMET_OK) return status;
    }
    return RAMET_CONFLICT;
}

ramet_status rt_catalog_commit(rt_catalog *catalog, rt_catalog_plan_fn plan, const void *request,
                               rt_refs **out, ramet_error *err) {
    rt_refs *made = NULL;
    ramet_status status = rt_log_lock(catalog->log, err);
    if (status == RAMET_OK) {
        status = commit_locked(catalog, plan, request, &made, err);
        rt_log_unlock(catalog->log);
    }
    if (status != RAMET_OK || !made) return status;
    rt_summary_update(catalog->log->storage, made);
    if (out) *out = rt_ref(made);
    rt_unref(made);
    return RAMET_OK;
}

static bool is_needed(void *refs, uint64_t first, uint64_t last) {
    (void)first;
    return last >= ((const rt_refs *)refs)->position;
}

ramet_status rt_catalog_trim(rt_catalog *catalog, ramet_error *err) {
    rt_refs *refs = NULL;
    uint64_t unreported = 0;
    ramet_status status = rt_catalog_read(catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_assert(refs->format >= RT_FORMAT_BOUNDED);
    status = rt_summary_checkpoint(catalog->log->storage, refs, err);
    if (status == RAMET_OK) {
        status = rt_log_expire(catalog->log, is_needed, refs, false, &unreported, &unreported, err);
    }
    rt_unref(refs);
    return status;
}
