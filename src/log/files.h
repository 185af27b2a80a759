/* Finding a log's files, and reading their frames, the same way on a disk and on S3. */
#ifndef RT_LOG_FILES_H
#define RT_LOG_FILES_H

#include "log/handle.h"

typedef struct {
    uint64_t first;
    uint64_t size;
    rt_buffer bytes; /* If it was fetched ahead. */
} rt_log_entry;

/* The files from position `from` on. All zero says nothing. */
typedef struct rt_log_listing {
    RT_VEC(rt_log_entry) files;
    uint64_t from;
    bool complete; /* No file followed these. */
} rt_log_listing;

enum { RT_LOG_LISTING_KEYS = 1000 }; /* What one request gives. */

/* Replaces `listing`. A `limit` of 0 is none. */
ramet_status rt_log_list(rt_log *log, uint64_t from, size_t limit, rt_log_listing *listing,
                         ramet_error *err);
void rt_log_listing_release(rt_log_listing *listing);

static inline bool rt_log_lists_after(const rt_log_listing *listing, uint64_t first) {
    return listing->files.count && listing->files.items[listing->files.count - 1].first > first;
}

/* Gets the file `first` from S3 by way of `listing`, which is renewed if it does not reach that
 * far. The files after it, up to position `last`, are fetched at the same time. */
ramet_status rt_log_fetch(rt_log *log, rt_log_listing *listing, uint64_t first, uint64_t last,
                          rt_buffer *out, ramet_error *err);

/* One file: a window that moves over a file on a disk, or a whole object. All zero is none. */
typedef struct {
    uint64_t first;
    uint64_t size;
    rt_disk_file *file;
    rt_buffer window;
    uint64_t window_offset;
} rt_log_view;

/* Each takes over its last argument. */
static inline rt_log_view rt_log_view_of_file(uint64_t first, rt_disk_file *file) {
    return (rt_log_view){.first = first, .size = file->size, .file = file};
}

static inline rt_log_view rt_log_view_of_bytes(uint64_t first, rt_buffer bytes) {
    return (rt_log_view){.first = first, .size = bytes.len, .window = bytes};
}

void rt_log_view_release(rt_log_view *view);
/* A range within the file, valid until the next call. */
ramet_status rt_log_view_bytes(rt_log_view *view, uint64_t offset, size_t len, const uint8_t **out,
                               ramet_error *err);
/* Reads the frame at `offset`. Its kind is 0 unless it is whole and intact. */
ramet_status rt_log_view_frame(rt_log_view *view, uint64_t offset, rt_frame *frame, rt_bytes *body,
                               ramet_error *err);
/* Follows the frames from `offset` for as long as each continues the one before. Gives the offset
 * at which they end, and the last of them, whose kind is 0 if there is none. */
ramet_status rt_log_view_skim(rt_log_view *view, uint64_t offset, uint64_t *end, rt_frame *last,
                              ramet_error *err);

/* Syncs the file that starts at position `first`. A failure poisons the handle. */
ramet_status rt_log_sync_file(rt_log *log, uint64_t first, rt_disk_file *file, ramet_error *err);
/* Syncs and publishes the frames from `at` to the end of that file's, in place of their writer. */
ramet_status rt_log_adopt(rt_log *log, const rt_log_cursor *at, ramet_error *err);

#endif
