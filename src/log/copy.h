/* Writing a changed copy of a log, in a folder that nobody reads yet.
 *
 * On a disk the copy has a file for each of the original's, and shares those in which no record has
 * changed. Elsewhere it packs the records into fewer. */
#ifndef RT_LOG_COPY_H
#define RT_LOG_COPY_H

#include "log/log.h"

/* It owns its logs. All zero may be released. */
typedef struct {
    rt_log *from;
    rt_log *to;
    rt_log_cursor at; /* After the last record, in the copy. */
    rt_buf frames;    /* Of the file in the making. */
    uint64_t source;  /* The original's file that the last record came from. */
    bool changed;     /* It cannot be shared. */
    uint64_t bytes_written;
} rt_log_copy;

/* Whether the record that `after` follows in the original needs rt_log_copy_turn() first. */
static inline bool rt_log_copy_turns(const rt_log_copy *copy, const rt_log_cursor *after) {
    return after->file != copy->source;
}

/* Goes on to the original's next file. Sets `shared` if the one before was shared, so that the
 * original's cursors hold in it, and not those that `at` had. */
ramet_status rt_log_copy_turn(rt_log_copy *copy, const rt_log_cursor *after, bool *shared,
                              ramet_error *err);
void rt_log_copy_add(rt_log_copy *copy, const rt_log_record *record, bool changed);
/* Writes what is left. */
ramet_status rt_log_copy_flush(rt_log_copy *copy, ramet_error *err);
/* Each of these writes a file of its own: a last record or, if that is NULL, the end mark; and a
 * marker that says that the record at `position` has expired. */
ramet_status rt_log_copy_close(rt_log_copy *copy, const rt_log_record *record, ramet_error *err);
ramet_status rt_log_copy_mark(rt_log_copy *copy, uint64_t position, ramet_error *err);
void rt_log_copy_release(rt_log_copy *copy);

#endif
