/* Noticing that a store was deleted, moved or replaced under an open handle.
 *
 * A disk is asked before every write. On S3 that would be a second request for each commit, so a
 * writer asks only after a pause of `watch_us`: replacing a store takes time, and nothing can be
 * promised of commits that are made meanwhile. Readers, and writers that never pause, ask after
 * twenty times as long. */
#ifndef RT_STORAGE_WATCH_H
#define RT_STORAGE_WATCH_H

#include "storage/storage.h"

enum { RT_WATCH_US = 100000 };

/* Records that what is watched has just been found in its place. */
void rt_watch_seen(rt_watch *watch, rt_storage *storage);
void rt_watch_wrote(rt_watch *watch);
/* Starts as if it had just been seen. */
void rt_watch_start(rt_watch *watch);
/* Says that a change begins. What it reads first is then held to the rule for writers. */
void rt_watch_change(rt_storage *storage);
/* It costs a few nanoseconds. */
bool rt_watch_due(const rt_watch *watch, const rt_storage *storage, bool writing);

/* A back end without a disk shows each whole object that it has read or written, and an empty one
 * for each that it removed. So the handle learns its store's id. */
void rt_watch_note(rt_storage *storage, const char *key, rt_bytes body, bool written);
/* RAMET_IO unless that store is still there. */
ramet_status rt_watch_check_store(rt_storage *storage, ramet_error *err);
/* The same, if it is due. */
ramet_status rt_watch_before_write(rt_storage *storage, ramet_error *err);

/* RAMET_IO unless the object `key` holds `mark` somewhere, or has been cut down to at most `stub`
 * bytes. */
ramet_status rt_storage_check_mark(rt_storage *storage, const char *key, uint64_t mark, size_t stub,
                                   ramet_error *err);
/* RAMET_IO, saying that this has happened to `what`. */
ramet_status rt_storage_replaced(const char *what, ramet_error *err);

#endif
