/* Replaces log files that nobody needs with markers. A closed file never changes, and a marker
 * keeps its name taken, so this races safely with readers, writers and other cleanups. */
#include "log/expire.h"

#include <stdio.h>
#include <stdlib.h>

#include "log/files.h"

#define FLOOR_PREFIX "-expired-"

enum { FLOOR_MARKERS = 64, FLOOR_DIGITS = 16, LOOK_AT_FLOORS = 4 };

uint64_t rt_log_floor_of(const char *name) {
    if (strncmp(name, FLOOR_PREFIX, strlen(FLOOR_PREFIX)) != 0) return 0;
    const char *digits = name + strlen(FLOOR_PREFIX);
    if (strspn(digits, "0123456789abcdef") != FLOOR_DIGITS || digits[FLOOR_DIGITS]) return 0;
    return ~strtoull(digits, NULL, 16);
}

/* The highest floors of a log, from the highest down. Cleanups that race may leave several. */
typedef struct {
    rt_log *log;
    uint64_t positions[LOOK_AT_FLOORS];
    size_t count;
} floors;

static ramet_status note_floor(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    floors *found = context;
    uint64_t position = rt_log_floor_of(entry->key + strlen(found->log->folder));
    if (position && found->count < LOOK_AT_FLOORS) found->positions[found->count++] = position;
    return RAMET_OK;
}

static rt_log_key floor_key(const rt_log *log, uint64_t position) {
    rt_log_key key;
    (void)snprintf(key.text, sizeof key.text, "%s" FLOOR_PREFIX "%016" PRIx64, log->folder,
                   ~position);
    return key;
}

ramet_status rt_log_put_floor(rt_log *log, uint64_t position, ramet_error *err) {
    return log->storage->ops->put(log->storage, floor_key(log, position).text, rt_str(""),
                                  RT_PUT_REPLACE, err);
}

static ramet_status raise_floor(const floors *old, uint64_t position, ramet_error *err) {
    rt_storage *storage = old->log->storage;
    ramet_status status = rt_log_put_floor(old->log, position, err);
    for (size_t i = 0; i < old->count && status == RAMET_OK; i++) {
        rt_log_key key = floor_key(old->log, old->positions[i]);
        status = storage->ops->remove(storage, &(const char *){key.text}, 1, err);
    }
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

/* The newest file has no successor to say where it ends, so its marker is a copy of its seal.
 * `marker` stays empty if the file is still open. */
static ramet_status mark_newest(rt_log *log, uint64_t first, rt_buf *marker, uint64_t *last,
                                ramet_error *err) {
    rt_buffer bytes = {0};
    ramet_status status =
        log->storage->ops->get(log->storage, rt_log_file_key(log, first).text, &bytes, err);
    if (status != RAMET_OK) return status;
    rt_log_view view = rt_log_view_of_bytes(first, bytes);
    uint64_t end = 0;
    rt_frame seal;
    status = rt_log_view_skim(&view, 0, &end, &seal, err);
    rt_log_view_release(&view);
    if (status != RAMET_OK || seal.kind != RT_FRAME_SEAL) return status;
    *last = seal.position - 1;
    rt_log_cursor at = {.position = *last, .checksum = seal.previous};
    rt_frame_put(marker, &at, RT_FRAME_SEAL, *last, NULL);
    return rt_buf_status(marker, err);
}

typedef struct {
    rt_log *log;
    rt_buf newest_marker;
    const rt_log_entry *newest;
    RT_VEC(const rt_log_entry *) files;
} expiry;

static ramet_status choose(expiry *job, const rt_log_entry *file, rt_log_needed_fn needed,
                           void *context, ramet_error *err) {
    uint64_t last = file->first;
    if (file != job->newest) {
        if (file->size == 0) return RAMET_OK;
        last = file[1].first - 1;
    } else {
        if (file->size <= RT_FRAME_BYTES || needed(context, last, last)) return RAMET_OK;
        ramet_status status = mark_newest(job->log, file->first, &job->newest_marker, &last, err);
        if (status != RAMET_OK || job->newest_marker.len == 0) return status;
    }
    if (needed(context, file->first, last) || rt_vec_push(&job->files, file)) return RAMET_OK;
    return rt_no_memory(err);
}

static rt_bytes marker_of(const expiry *job, const rt_log_entry *file) {
    return file == job->newest ? rt_buf_bytes(&job->newest_marker) : rt_str("");
}

static ramet_status replace(void *context, size_t index, ramet_error *err) {
    const expiry *job = context;
    const rt_log_entry *file = job->files.items[index];
    rt_storage *storage = job->log->storage;
    ramet_status status = storage->ops->put(storage, rt_log_file_key(job->log, file->first).text,
                                            marker_of(job, file), RT_PUT_REPLACE, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status; /* Either outcome is sound. */
}

/* How many of the first files are empty markers by now. */
static size_t count_markers(const expiry *job, const rt_log_entry *files) {
    size_t count = 0;
    for (size_t replaced = 0; job->newest && files + count != job->newest; count++) {
        if (replaced < job->files.count && job->files.items[replaced] == files + count) {
            replaced++;
        } else if (files[count].size > 0) {
            break;
        }
    }
    return count;
}

ramet_status rt_log_expire(rt_log *log, rt_log_needed_fn needed, void *context, bool dry_run,
                           uint64_t *files, uint64_t *bytes, ramet_error *err) {
    if (log->read_only && !dry_run) {
        return rt_fail(err, RAMET_INVALID, "%s was opened read-only", log->storage->uri);
    }
    rt_log_listing listing = {0};
    floors known = {.log = log, .positions = {1}};
    ramet_status status = log->storage->ops->list(log->storage, log->folder, NULL, LOOK_AT_FLOORS,
                                                  note_floor, &known, err);
    if (status == RAMET_OK) status = rt_log_list(log, known.positions[0], 0, &listing, err);
    size_t count = listing.files.count;
    expiry job = {.log = log, .newest = count ? &listing.files.items[count - 1] : NULL};
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        status = choose(&job, &listing.files.items[i], needed, context, err);
    }
    if (status == RAMET_OK && !dry_run) {
        rt_pool pool = log->storage->remote ? RT_POOL_IO : RT_POOL_NONE;
        status = rt_parallel(pool, job.files.count, replace, &job, err);
        rt_log_forget_file(log);
        size_t markers = count_markers(&job, listing.files.items);
        if (status == RAMET_OK && markers >= FLOOR_MARKERS) {
            status = raise_floor(&known, listing.files.items[markers].first, err);
        }
    }
    for (size_t i = 0; status == RAMET_OK && i < job.files.count; i++) {
        const rt_log_entry *file = job.files.items[i];
        *files += file->size > RT_FRAME_BYTES;
        *bytes += file->size - marker_of(&job, file).len;
    }
    rt_free(job.files.items);
    rt_buf_release(&job.newest_marker);
    rt_log_listing_release(&listing);
    return status;
}
