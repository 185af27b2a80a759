#include "maintain/cleanup/past.h"

#include <stdio.h>
#include <stdlib.h>

#define FOLDER "past/"

enum {
    MARK_BYTES = sizeof(uint32_t),
    SUM_BYTES = sizeof(uint64_t),
    FOLDER_BYTES = sizeof FOLDER - 1 + sizeof(rt_id_text), /* Of a branch's, with its slash. */
    JOINED_BYTES = 64 << 10 /* A smaller file is written again with the marks that follow it. */
};

/* A file, with the marks of `first` to `last`. */
typedef struct {
    rt_id branch;
    uint64_t first;
    uint64_t last;
} span;

typedef struct {
    char text[FOLDER_BYTES + 2 * 17];
} span_key;

static span_key key_of(span file) {
    span_key key;
    (void)snprintf(key.text, sizeof key.text, FOLDER "%s/%016" PRIx64 "-%016" PRIx64,
                   rt_id_format(file.branch).text, file.last, file.first);
    return key;
}

static bool parse_span(const char *key, span *out) {
    if (strlen(key) != sizeof(span_key) - 1 || !rt_id_parse(key + strlen(FOLDER), &out->branch))
        return false;
    out->last = strtoull(key + FOLDER_BYTES, NULL, 16);
    out->first = strtoull(key + FOLDER_BYTES + 17, NULL, 16);
    return out->first <= out->last && strcmp(key, key_of(*out).text) == 0;
}

uint32_t rt_past_mark(const rt_snapshot *state) {
    return (uint32_t)rt_hash64(state->commit.data, RT_MIN(state->commit.len, sizeof(rt_id)), 0);
}

static ramet_status get_span(rt_storage *storage, span file, rt_buffer *out, ramet_error *err) {
    span_key key = key_of(file);
    ramet_status status = storage->ops->get(storage, key.text, out, err);
    if (status != RAMET_OK) return status;
    size_t len = out->len - SUM_BYTES;
    if (out->len > SUM_BYTES && len / MARK_BYTES - 1 == file.last - file.first &&
        len >= MARK_BYTES && rt_load64(out->data + len) == rt_hash64(out->data, len, file.last)) {
        return RAMET_OK;
    }
    rt_buffer_release(out);
    return rt_fail(err, RAMET_CORRUPT, "%s/%s is damaged, and may be deleted", storage->uri,
                   key.text);
}

/* A file goes only once a longer one has all its marks, so cleanups that overlap lose none. */
static ramet_status save_span(rt_storage *storage, span fresh, rt_bytes marks, const span *before,
                              ramet_error *err) {
    rt_buf bytes = {0};
    rt_buffer old = {0};
    ramet_status status = before ? get_span(storage, *before, &old, err) : RAMET_OK;
    if (status == RAMET_NOT_FOUND || status == RAMET_CORRUPT) status = RAMET_OK;
    if (old.len) {
        rt_put(&bytes, old.data, (fresh.first - before->first) * MARK_BYTES);
        fresh.first = before->first;
    }
    rt_put(&bytes, marks.data, marks.len);
    rt_put_u64(&bytes, rt_hash64(bytes.data, bytes.len, fresh.last));
    if (status == RAMET_OK) status = rt_buf_status(&bytes, err);
    if (status == RAMET_OK) {
        status = storage->ops->put(storage, key_of(fresh).text, rt_buf_bytes(&bytes),
                                   RT_PUT_REPLACE, err);
    }
    if (status == RAMET_OK && old.len) {
        span_key key = key_of(*before);
        status = storage->ops->remove(storage, &(const char *){key.text}, 1, err);
    }
    rt_buffer_release(&old);
    rt_buf_release(&bytes);
    return status;
}

static span gathered(const rt_roots *roots, size_t index) {
    const rt_branch_plan *plan = &roots->plans.items[index];
    return (span){roots->refs->branches[index]->id,
                  plan->last_expired + 1 - plan->past.len / MARK_BYTES, plan->last_expired};
}

static ramet_status remove_span(rt_storage *storage, span file, ramet_error *err) {
    span_key key = key_of(file);
    span_key folder = key;
    folder.text[FOLDER_BYTES] = 0;
    return storage->ops->remove(storage, (const char *[]){key.text, folder.text},
                                storage->disk ? 2 : 1, err);
}

ramet_status rt_past_save(const rt_roots *roots, ramet_error *err) {
    if (!rt_refs_are_shared(roots->refs)) return RAMET_OK;
    rt_storage *storage = roots->repo->storage;
    span *before = rt_calloc(roots->plans.count, sizeof *before);
    ramet_status status = before ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < roots->inventory.files.count && status == RAMET_OK; i++) {
        const rt_stored_file *stored = &roots->inventory.files.items[i];
        span file;
        if (stored->kind != RT_STORED_OTHER || !parse_span(stored->key, &file)) continue;
        size_t index = rt_refs_branch_index(roots->refs, file.branch);
        if (index == SIZE_MAX) status = remove_span(storage, file, err);
        if (index >= roots->plans.count || stored->size >= JOINED_BYTES) continue;
        span fresh = gathered(roots, index);
        if (file.first <= fresh.first && fresh.first <= file.last && file.last < fresh.last)
            before[index] = file;
    }
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        const rt_buf *marks = &roots->plans.items[i].past;
        status = rt_buf_status(marks, err);
        if (status != RAMET_OK || marks->len == 0) continue;
        status = save_span(storage, gathered(roots, i), rt_buf_bytes(marks),
                           rt_id_is_zero(before[i].branch) ? NULL : &before[i], err);
    }
    rt_free(before);
    return status;
}

typedef struct {
    uint64_t position;
    bool found;
    span file;
    uint64_t end; /* After the last mark of all. */
} search;

static ramet_status consider(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    search *job = context;
    span file;
    if (!parse_span(entry->key, &file)) return RAMET_OK;
    job->end = file.last + 1;
    if (file.first > job->position || file.last < job->position) return RAMET_OK;
    job->found = true;
    job->file = file;
    return RAMET_OK;
}

ramet_status rt_past_compare(rt_storage *storage, rt_point point, uint32_t mark,
                             rt_past_verdict *out, ramet_error *err) {
    span_key folder = key_of((span){point.branch, 0, 0});
    folder.text[FOLDER_BYTES] = 0;
    rt_buffer marks = {0};
    for (uint64_t missed = UINT64_MAX;;) {
        search job = {.position = point.position};
        ramet_status status =
            storage->ops->list(storage, folder.text, NULL, 0, consider, &job, err);
        *out = job.end && job.end <= point.position ? RT_PAST_SHORTER : RT_PAST_UNKNOWN;
        if (status != RAMET_OK || !job.found) return status;
        status = get_span(storage, job.file, &marks, err);
        if (status == RAMET_OK) {
            uint32_t found = rt_load32(marks.data + (point.position - job.file.first) * MARK_BYTES);
            *out = found == mark ? RT_PAST_SAME : RT_PAST_OTHER;
            rt_buffer_release(&marks);
        }
        /* One that has just gone has a longer one in its place. */
        if (status != RAMET_NOT_FOUND || missed == job.file.last) return status;
        missed = job.file.last;
    }
}
