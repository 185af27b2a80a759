#include "state/trail.h"

#include <stdio.h>
#include <stdlib.h>

#include "state/operation.h"
#include "state/recent.h"

#define MAGIC "RAMETTRL"
#define FOLDER_FORMAT "%strails/"

enum { DIGITS = 16 };

rt_checkpoint_path rt_trail_path_of(uint64_t era, const rt_trail *trail) {
    rt_checkpoint_path path;
    (void)snprintf(path.text, sizeof path.text, FOLDER_FORMAT "%016" PRIx64 "-%016" PRIx64,
                   rt_branch_folder(era, trail->branch).text, trail->last, trail->first);
    return path;
}

bool rt_trail_parse(const char *key, rt_trail *out) {
    *out = (rt_trail){0};
    size_t len = strlen(key);
    uint64_t era;
    if (!rt_branch_folder_parse(key, &era, &out->branch) ||
        len != strlen(rt_trail_path_of(era, out).text))
        return false;
    out->last = strtoull(key + len - DIGITS - 1 - DIGITS, NULL, 16);
    out->first = strtoull(key + len - DIGITS, NULL, 16);
    return out->first > 0 && out->first <= out->last &&
           strcmp(key, rt_trail_path_of(era, out).text) == 0;
}

ramet_status rt_trail_begin(rt_repo *repo, const rt_snapshot *first, rt_buf *out,
                            ramet_error *err) {
    rt_buf checkpoint = {0};
    ramet_status status = rt_checkpoint_encode(repo, first, &checkpoint, err);
    rt_put(out, MAGIC, strlen(MAGIC));
    rt_put_bytes(out, rt_buf_bytes(&checkpoint));
    rt_buf_release(&checkpoint);
    return status;
}

void rt_trail_add(rt_buf *out, const rt_log_record *record, const rt_log_cursor *after) {
    rt_log_cursor_encode(after, out);
    rt_put_id(out, record->id);
    rt_put_bytes(out, record->body);
}

static rt_log_record next_record(rt_in *in, rt_log_cursor *after) {
    *after = rt_log_cursor_decode(in);
    rt_log_record record = {.id = rt_get_id(in)};
    record.body = rt_get_bytes(in);
    return record;
}

ramet_status rt_trail_end(rt_buf *out, ramet_error *err) {
    rt_digest digest = rt_hash128(out->data, out->len);
    rt_put(out, &digest, sizeof digest);
    return rt_buf_status(out, err);
}

/* A file whose checksum holds. */
typedef struct {
    rt_object object;
    rt_trail trail;
    rt_buffer bytes;
    rt_bytes checkpoint;
    rt_in records;
} trail_file;

static void destroy_file(void *object) { rt_buffer_release(&((trail_file *)object)->bytes); }

static ramet_status damaged(const rt_repo *repo, const rt_trail *trail, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s is damaged",
                   rt_trail_path_of(rt_repo_era(repo), trail).text);
}

static ramet_status read_file(rt_repo *repo, const rt_trail *trail, trail_file **out,
                              ramet_error *err) {
    trail_file *file = rt_object_new(sizeof *file, destroy_file);
    if (!file) return rt_no_memory(err);
    file->trail = *trail;
    ramet_status status = repo->storage->ops->get(
        repo->storage, rt_trail_path_of(rt_repo_era(repo), trail).text, &file->bytes, err);
    rt_in in = {file->bytes.data, file->bytes.len, false};
    rt_bytes body = rt_get(&in, in.len - RT_MIN(in.len, sizeof(rt_digest)));
    rt_digest stored;
    rt_get_into(&in, &stored, sizeof stored);
    file->records = rt_in_of(body);
    bool intact = rt_digest_equal(stored, rt_hash128(body.data, body.len)) &&
                  rt_bytes_equal(rt_get(&file->records, strlen(MAGIC)), rt_str(MAGIC));
    file->checkpoint = rt_get_bytes(&file->records);
    if (status == RAMET_OK && !intact) status = damaged(repo, trail, err);
    if (status == RAMET_OK) *out = rt_ref(file);
    rt_unref(file);
    return status;
}

/* The records after `position`. */
static rt_in records_after(const trail_file *file, uint64_t position) {
    rt_in in = file->records;
    rt_log_cursor after;
    for (uint64_t at = file->trail.first; at < position && !in.failed; at++)
        next_record(&in, &after);
    return in;
}

ramet_status rt_trail_shorten(rt_repo *repo, const rt_trail *trail, uint64_t last, rt_buf *out,
                              ramet_error *err) {
    trail_file *file = NULL;
    ramet_status status = read_file(repo, trail, &file, err);
    if (status != RAMET_OK) return status;
    rt_in rest = records_after(file, last);
    rt_put(out, file->bytes.data, (size_t)(rest.data - file->bytes.data));
    rt_unref(file);
    return rest.failed ? damaged(repo, trail, err) : rt_trail_end(out, err);
}

/* An unshared state of the trail that is not past `position`. */
static ramet_status start_before(rt_repo *repo, const trail_file *file, uint64_t position,
                                 rt_snapshot **out, ramet_error *err) {
    const rt_trail *trail = &file->trail;
    rt_target target = RT_NEWEST;
    target.position = position;
    rt_snapshot *known = rt_recent_find(repo->recent, trail->branch, trail->first, target);
    ramet_status status = known ? rt_snapshot_copy(known, out, err)
                                : rt_checkpoint_decode(repo, file->checkpoint, out, err);
    if (status == RAMET_OK && !known &&
        !rt_point_equal((*out)->point, (rt_point){trail->branch, trail->first})) {
        status = RAMET_CORRUPT;
    }
    rt_unref(known);
    return status;
}

static ramet_status load_from(rt_repo *repo, const trail_file *file, uint64_t position,
                              rt_snapshot **out, ramet_error *err) {
    rt_snapshot *state = NULL;
    ramet_status status = start_before(repo, file, position, &state, err);
    rt_in in = records_after(file, status == RAMET_OK ? state->point.position : 0);
    while (status == RAMET_OK && state->point.position < position) {
        rt_log_cursor after;
        rt_log_record record = next_record(&in, &after);
        bool follows = !in.failed && after.position == state->point.position + 1;
        status = follows ? rt_record_apply(state, file->trail.branch, &record, &after, err)
                         : RAMET_CORRUPT;
    }
    if (status == RAMET_OK) {
        rt_recent_add(repo->recent, state, false);
        *out = rt_ref(state);
    }
    rt_unref(state);
    return status == RAMET_CORRUPT ? damaged(repo, &file->trail, err) : status;
}

static bool holds(const rt_trail *trail, rt_point point) {
    return rt_id_equal(trail->branch, point.branch) && trail->first <= point.position &&
           point.position <= trail->last;
}

typedef struct {
    rt_point point;
    rt_trail found; /* All zero until it is. */
} searching;

static ramet_status consider(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    searching *job = context;
    rt_trail trail;
    if (!job->found.last && rt_trail_parse(entry->key, &trail) && holds(&trail, job->point))
        job->found = trail;
    return RAMET_OK;
}

/* Leaves `out` alone if there is none. One that goes while it is fetched may have a shorter one in
 * its place. */
static ramet_status find_file(rt_repo *repo, rt_point point, trail_file **out, ramet_error *err) {
    rt_checkpoint_path folder;
    (void)snprintf(folder.text, sizeof folder.text, FOLDER_FORMAT,
                   rt_branch_folder(rt_repo_era(repo), point.branch).text);
    rt_checkpoint_path after =
        rt_trail_path_of(rt_repo_era(repo), &(rt_trail){point.branch, 0, point.position});
    for (uint64_t missed = 0;;) {
        searching job = {.point = point};
        ramet_status status = repo->storage->ops->list(repo->storage, folder.text, after.text, 0,
                                                       consider, &job, err);
        if (status != RAMET_OK || job.found.last == 0 || job.found.last == missed) return status;
        status = read_file(repo, &job.found, out, err);
        if (status != RAMET_NOT_FOUND) return status;
        missed = job.found.last;
    }
}

ramet_status rt_trail_load(rt_repo *repo, rt_point point, bool search, rt_snapshot **out,
                           ramet_error *err) {
    *out = NULL;
    trail_file *file = rt_recent_trail(repo->recent);
    ramet_status status = RAMET_OK;
    if (!file || !holds(&file->trail, point)) {
        rt_unref(file);
        file = NULL;
        if (search) status = find_file(repo, point, &file, err);
        if (file) rt_recent_set_trail(repo->recent, file);
    }
    if (file) status = load_from(repo, file, point.position, out, err);
    rt_unref(file);
    return status;
}
