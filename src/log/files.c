#include "log/files.h"

#include "log/read.h"

#include <stdlib.h>

enum {
    NAME_DIGITS = 20,
    FETCH_FILES = 256,
    LOOK_BACK_POSITIONS = 16, /* A file with several records is named by its first. */
    FETCH_BYTES = 32 << 20,
    FIRST_WINDOW_BYTES = 2 << 10, /* Most reads are of a few small records. */
    MAX_WINDOW_BYTES = 128 << 10
};

typedef struct {
    rt_log *log;
    size_t folder_len;
    size_t keys;
    rt_log_listing *listing;
} list_job;

static ramet_status add_file(void *context, const rt_entry *entry, ramet_error *err) {
    list_job *job = context;
    job->keys++;
    const char *name = entry->key + job->folder_len;
    if (strncmp(name, RT_PLACE_PREFIX, strlen(RT_PLACE_PREFIX)) == 0)
        job->log->turns.noticed = true;
    if (strspn(name, "0123456789") != NAME_DIGITS || strcmp(name + NAME_DIGITS, ".log") != 0) {
        return RAMET_OK;
    }
    rt_log_entry file = {.first = strtoull(name, NULL, 10), .size = entry->size};
    return rt_vec_push(&job->listing->files, file) ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_log_list(rt_log *log, uint64_t from, size_t limit, rt_log_listing *listing,
                         ramet_error *err) {
    rt_log_listing_release(listing);
    list_job job = {log, strlen(log->folder), 0, listing};
    rt_log_key after = rt_log_file_key(log, from - 1);
    ramet_status status =
        log->storage->ops->list(log->storage, log->folder, after.text, limit, add_file, &job, err);
    if (status != RAMET_OK) {
        rt_log_listing_release(listing);
        return status;
    }
    listing->from = from;
    listing->complete = limit == 0 || job.keys < limit;
    return RAMET_OK;
}

void rt_log_list_ahead(rt_log *log, uint64_t first, uint64_t last) {
    if (log->storage->disk) return;
    if (!log->ahead) log->ahead = rt_calloc(1, sizeof *log->ahead);
    if (!log->ahead) return;
    uint64_t from = first > LOOK_BACK_POSITIONS ? first - LOOK_BACK_POSITIONS : 1;
    size_t limit = RT_MIN(last - from, (uint64_t)RT_LOG_LISTING_KEYS - 1) + 1;
    (void)rt_log_list(log, from, limit, log->ahead, NULL);
}

void rt_log_forget_ahead(rt_log *log) {
    if (log->ahead) rt_log_listing_release(log->ahead);
    rt_free(log->ahead);
    log->ahead = NULL;
}

void rt_log_listing_release(rt_log_listing *listing) {
    for (size_t i = 0; i < listing->files.count; i++) {
        rt_buffer_release(&listing->files.items[i].bytes);
    }
    rt_free(listing->files.items);
    *listing = (rt_log_listing){0};
}

typedef struct {
    rt_log *log;
    rt_log_entry *files;
} fetch_job;

static ramet_status get_file(rt_log *log, uint64_t first, rt_buffer *out, ramet_error *err) {
    return log->storage->ops->get(log->storage, rt_log_file_key(log, first).text, out, err);
}

static ramet_status fetch_step(void *context, size_t index, ramet_error *err) {
    const fetch_job *job = context;
    rt_log_entry *file = &job->files[index];
    if (file->bytes.owner || file->size == 0) return RAMET_OK;
    return get_file(job->log, file->first, &file->bytes, err);
}

static ramet_status fetch_ahead(rt_log *log, rt_log_entry *files, size_t available, uint64_t last,
                                ramet_error *err) {
    size_t count = 1;
    uint64_t bytes = files[0].size;
    while (count < RT_MIN(available, (size_t)FETCH_FILES) && files[count].first <= last &&
           (bytes += files[count].size) <= FETCH_BYTES) {
        count++;
    }
    return rt_parallel(RT_POOL_IO, count, fetch_step, &(fetch_job){log, files}, err);
}

static int compare_first(const void *first, const void *entry) {
    uint64_t a = *(const uint64_t *)first;
    uint64_t b = ((const rt_log_entry *)entry)->first;
    return (a > b) - (a < b);
}

ramet_status rt_log_fetch(rt_log *log, rt_log_listing *listing, uint64_t first, uint64_t last,
                          rt_buffer *out, ramet_error *err) {
    ramet_status status = RAMET_OK;
    if (first < listing->from || !(listing->complete || rt_log_lists_after(listing, first - 1))) {
        if (first >= last) return get_file(log, first, out, err);
        size_t limit = RT_MIN(last - first, (uint64_t)RT_LOG_LISTING_KEYS - 1) + 1;
        status = rt_log_list(log, first, limit, listing, err);
        if (status != RAMET_OK) return status;
    }
    rt_log_entry *files = listing->files.items;
    size_t count = listing->files.count;
    rt_log_entry *file = count ? bsearch(&first, files, count, sizeof *files, compare_first) : NULL;
    if (!file && listing->complete && !rt_log_lists_after(listing, first)) {
        return rt_fail(err, RAMET_NOT_FOUND, "%s is missing", rt_log_file_key(log, first).text);
    }
    /* A listing is no snapshot: it can miss a new file and show a newer one. */
    if (!file) return get_file(log, first, out, err);
    if (!file->bytes.owner && file->size > 0) {
        status = fetch_ahead(log, file, count - (size_t)(file - files), last, err);
        if (status != RAMET_OK) return status;
    }
    *out = file->bytes;
    file->bytes = (rt_buffer){0};
    return RAMET_OK;
}

void rt_log_view_release(rt_log_view *view) {
    rt_unref(view->file);
    rt_buffer_release(&view->window);
    *view = (rt_log_view){0};
}

static ramet_status move_window(rt_log_view *view, uint64_t offset, size_t len, ramet_error *err) {
    size_t ahead = RT_MIN(4 * view->window.len, (size_t)MAX_WINDOW_BYTES);
    size_t wanted = len + RT_MAX(ahead, (size_t)FIRST_WINDOW_BYTES);
    rt_buffer *window = &view->window;
    window->len = 0;
    view->window_offset = offset;
    ramet_status status = rt_buffer_resize(window, RT_MIN(wanted, view->size - offset), err);
    if (status != RAMET_OK) return status;
    status = view->file->ops->read(view->file, offset, window->len, window->data, err);
    if (status != RAMET_OK) window->len = 0;
    return status;
}

ramet_status rt_log_view_bytes(rt_log_view *view, uint64_t offset, size_t len, const uint8_t **out,
                               ramet_error *err) {
    if (offset < view->window_offset || offset + len > view->window_offset + view->window.len) {
        ramet_status status = move_window(view, offset, len, err);
        if (status != RAMET_OK) return status;
    }
    *out = view->window.data + (offset - view->window_offset);
    return RAMET_OK;
}

ramet_status rt_log_view_frame(rt_log_view *view, uint64_t offset, rt_frame *frame, rt_bytes *body,
                               ramet_error *err) {
    frame->kind = 0;
    if (offset > view->size || view->size - offset < RT_FRAME_BYTES) return RAMET_OK;
    const uint8_t *bytes = NULL;
    ramet_status status = rt_log_view_bytes(view, offset, RT_FRAME_BYTES, &bytes, err);
    rt_frame header;
    if (status != RAMET_OK || !rt_frame_parse(bytes, offset, &header)) return status;
    offset += RT_FRAME_BYTES;
    if (header.length > view->size - offset) {
        return rt_fail(err, RAMET_CORRUPT, "the log file of position %" PRIu64 " is cut off",
                       header.position);
    }
    status = rt_log_view_bytes(view, offset, header.length, &bytes, err);
    if (status == RAMET_OK && rt_hash64(bytes, header.length, 0) == header.body_checksum) {
        *frame = header;
        *body = (rt_bytes){bytes, header.length};
    }
    return status;
}

ramet_status rt_log_view_skim(rt_log_view *view, uint64_t offset, uint64_t *end, rt_frame *last,
                              ramet_error *err) {
    rt_log_cursor at = {.offset = offset};
    *last = (rt_frame){0};
    ramet_status status = RAMET_OK;
    while (last->kind < RT_FRAME_SEAL) {
        rt_frame frame;
        rt_bytes body;
        status = rt_log_view_frame(view, at.offset, &frame, &body, err);
        if (!frame.kind || (last->kind && !rt_frame_follows(&frame, &at))) break;
        rt_frame_pass(&frame, &at);
        *last = frame;
    }
    *end = at.offset;
    return status;
}
