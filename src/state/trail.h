/* Trails: a checkpoint and the records after it, in one file that needs no other.
 *
 * When many protected states of a branch lie close together, a cleanup keeps one trail for them in
 * place of a checkpoint each. */
#ifndef RT_STATE_TRAIL_H
#define RT_STATE_TRAIL_H

#include "state/checkpoint.h"

/* It holds the states from `first` to `last`. Its file's name holds all of this. */
typedef struct {
    rt_id branch;
    uint64_t first;
    uint64_t last;
} rt_trail;

rt_checkpoint_path rt_trail_path_of(uint64_t era, const rt_trail *trail);
/* False if `key` is not a trail's, of any era. */
bool rt_trail_parse(const char *key, rt_trail *out);

/* These make a trail's bytes, in this order. */
ramet_status rt_trail_begin(rt_repo *repo, const rt_snapshot *first, rt_buf *out, ramet_error *err);
void rt_trail_add(rt_buf *out, const rt_log_record *record, const rt_log_cursor *after);
ramet_status rt_trail_end(rt_buf *out, ramet_error *err);
/* The bytes of a stored trail without its records after `last`. */
ramet_status rt_trail_shorten(rt_repo *repo, const rt_trail *trail, uint64_t last, rt_buf *out,
                              ramet_error *err);

/* The state at `point`, or NULL if no trail holds it. Unless `search`, it tries only the trail that
 * was read last. */
ramet_status rt_trail_load(rt_repo *repo, rt_point point, bool search, rt_snapshot **out,
                           ramet_error *err);

#endif
