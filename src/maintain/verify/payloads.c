/* Checks payloads. Those that lie together in a remote pack are read together. */
#include <stdlib.h>

#include "blob/read.h"
#include "blob/source.h"
#include "maintain/verify/job.h"
#include "maintain/verify/lanes.h"

enum {
    REMEMBERED_BYTES = 128, /* The share of the memory budget for each that is known to be sound. */
    WINDOW_BYTES = 8 << 20
};

static ramet_status read_payload(const rt_bases *bases, const rt_descriptor *blob,
                                 ramet_error *err) {
    if (rt_blob_is_managed(blob->kind)) return rt_blob_check(bases, blob, err);
    rt_extent extent = {0};
    ramet_status status = rt_extent_open(bases, blob, &extent, err);
    if (status == RAMET_OK)
        status = rt_extent_narrow(&extent, blob->position, blob->size, NULL, err);
    if (status == RAMET_INVALID && extent.file) status = RAMET_CORRUPT;
    rt_unref(extent.file);
    return status;
}

/* Only the caller's handle knows which locations the user has allowed. */
static ramet_status read_if_allowed(const rt_verify *job, const rt_bases *bases,
                                    const rt_descriptor *blob, ramet_error *err) {
    const char *location = rt_bases_find(bases, blob->base);
    ramet_status status = read_payload(bases, blob, err);
    if (status != RAMET_INVALID || !location) return status;
    rt_bases *allowed = NULL;
    status = rt_bases_bind(job->allowed, blob->base, location, &allowed, err);
    if (status == RAMET_OK) status = read_payload(allowed, blob, err);
    rt_unref(allowed);
    return status;
}

/* Whether it was checked before. If so, it gets its problem. */
static bool recall(rt_verify *job, rt_listed_payload *payload) {
    rt_digest name = rt_verify_payload_name(&payload->blob);
    rt_lock_take(&job->lock);
    const uint64_t *known =
        rt_map_find(&job->payloads, (rt_bytes){(const uint8_t *)&name, sizeof name});
    payload->problem = known ? *known : 0;
    rt_lock_drop(&job->lock);
    return known;
}

/* Takes the `status` of reading it. Sound payloads are remembered while there is room. */
static ramet_status conclude(rt_verify *job, rt_listed_payload *payload, ramet_status status,
                             ramet_error *err) {
    const rt_descriptor *blob = &payload->blob;
    bool unchecked = status == RAMET_INVALID;
    if (rt_is_damage(status)) {
        status = rt_verify_object_problem(job, payload->bases, blob->base, blob->path,
                                          &payload->problem, err);
        payload->problem++;
    }
    if (status != RAMET_OK && !unchecked) return status;

    rt_digest name = rt_verify_payload_name(blob);
    rt_bytes key = {(const uint8_t *)&name, sizeof name};
    rt_lock_take(&job->lock);
    bool added = true;
    bool keep = payload->problem ||
                job->payloads.entries.count < job->repo->memory_bytes / REMEMBERED_BYTES;
    uint64_t *slot = keep ? rt_map_insert(&job->payloads, key, &added) : NULL;
    if (slot) *slot = payload->problem;
    if (unchecked) {
        job->counts.unchecked += added;
    } else if (!rt_blob_is_managed(blob->kind)) {
        job->counts.external += added;
    } else if (added) {
        job->counts.payloads++;
        job->counts.bytes += blob->size;
    }
    rt_lock_drop(&job->lock);
    return keep && !slot ? rt_no_memory(err) : RAMET_OK;
}

typedef struct {
    rt_verify *job;
    RT_VEC(rt_listed_payload *) unknown; /* In the order in which they are stored. */
    RT_VEC(size_t) ends;                 /* Of the windows of those that one step reads. */
} checking;

static ramet_status read_together(rt_listed_payload *const *payloads, size_t count,
                                  ramet_error *err) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += payloads[i]->blob.size;
    rt_blob_request *requests = rt_malloc(count * sizeof *requests + bytes);
    if (!requests) return rt_no_memory(err);
    uint8_t *room = (uint8_t *)(requests + count);
    for (size_t i = 0; i < count; room += payloads[i++]->blob.size) {
        requests[i] = (rt_blob_request){payloads[0]->bases, payloads[i]->blob, room};
    }
    ramet_status status = rt_blob_read_many(requests, count, err);
    rt_free(requests);
    return status;
}

/* A window that fails is read again in halves, to learn which payloads are to blame. */
static ramet_status check_range(rt_verify *job, rt_listed_payload *const *payloads, size_t count,
                                ramet_error *err) {
    rt_listed_payload *first = payloads[0];
    if (count == 1) {
        if (recall(job, first)) return RAMET_OK;
        return conclude(job, first, read_if_allowed(job, first->bases, &first->blob, err), err);
    }
    ramet_status status = read_together(payloads, count, err);
    if (rt_is_damage(status) || status == RAMET_INVALID) {
        size_t half = count / 2;
        status = check_range(job, payloads, half, err);
        return status == RAMET_OK ? check_range(job, payloads + half, count - half, err) : status;
    }
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = conclude(job, payloads[i], RAMET_OK, err);
    return status;
}

static ramet_status check_window(void *context, size_t index, ramet_error *err) {
    const checking *work = context;
    size_t first = index ? work->ends.items[index - 1] : 0;
    return check_range(work->job, work->unknown.items + first, work->ends.items[index] - first,
                       err);
}

static int compare_objects(const rt_descriptor *a, const rt_descriptor *b) {
    int order = memcmp(&a->base, &b->base, sizeof a->base);
    return order ? order : rt_bytes_compare(a->path, b->path);
}

static int compare_places(const void *left, const void *right) {
    const rt_descriptor *a = &(*(rt_listed_payload *const *)left)->blob;
    const rt_descriptor *b = &(*(rt_listed_payload *const *)right)->blob;
    int order = compare_objects(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* Where the window that starts at `first` ends. */
static size_t window_end(const checking *work, size_t first) {
    const rt_listed_payload *start = work->unknown.items[first];
    if (!rt_bases_is_remote(start->bases, start->blob.base)) return first + 1;
    size_t end = first;
    for (uint64_t room = WINDOW_BYTES; end < work->unknown.count; end++) {
        const rt_descriptor *blob = &work->unknown.items[end]->blob;
        if (blob->kind != RT_BLOB_PACKED || blob->size > room ||
            compare_objects(blob, &start->blob) != 0)
            break;
        room -= blob->size;
    }
    return RT_MAX(end, first + 1);
}

/* Rows may share a payload. Only the first of them is kept, and the rest recall its result. */
static void drop_repeats(checking *work) {
    rt_listed_payload **items = work->unknown.items;
    size_t count = 1;
    for (size_t i = 1; i < work->unknown.count; i++) {
        if (!rt_digest_equal(rt_verify_payload_name(&items[i]->blob),
                             rt_verify_payload_name(&items[count - 1]->blob))) {
            items[count++] = items[i];
        }
    }
    work->unknown.count = count;
}

ramet_status rt_verify_payloads(rt_verify *job, const char *stage, rt_listed_payload *payloads,
                                size_t count, ramet_error *err) {
    if (job->skips_payloads) return RAMET_OK;
    checking work = {.job = job};
    ramet_status status = RAMET_OK;
    if (!rt_vec_reserve(&work.unknown, count) || !rt_vec_reserve(&work.ends, count))
        status = rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (!recall(job, &payloads[i])) work.unknown.items[work.unknown.count++] = &payloads[i];
    }
    size_t unknown = work.unknown.count;
    if (unknown > 1) {
        qsort(work.unknown.items, unknown, sizeof *work.unknown.items, compare_places);
        drop_repeats(&work);
    }
    for (size_t first = 0; first < work.unknown.count;) {
        first = work.ends.items[work.ends.count++] = window_end(&work, first);
    }
    if (status == RAMET_OK) {
        status = rt_in_lanes(stage, rt_storage_pool(job->repo->storage), work.ends.count,
                             check_window, &work, err);
    }
    for (size_t i = 0; i < count && work.unknown.count < unknown; i++) recall(job, &payloads[i]);
    rt_free(work.unknown.items);
    rt_free(work.ends.items);
    return status;
}
