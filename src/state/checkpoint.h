/* Checkpoints: stored snapshots, which bound the records that opening has to replay.
 *
 * A checkpoint keeps long lists of segments, and large deletion bitmaps, in parts that later
 * checkpoints share. It is not a commit, so a cleanup can remove a part from under one that is
 * being written. Loading therefore passes over a checkpoint that it cannot read, and whoever
 * removes the log before a position first writes a self-contained checkpoint there. */
#ifndef RT_STATE_CHECKPOINT_H
#define RT_STATE_CHECKPOINT_H

#include "state/repo.h"

/* Its file's name holds all of this, and sorts the newest first. */
typedef struct {
    rt_id branch;
    uint64_t position;
    uint64_t version;
    int64_t time_us;
    rt_id anchor; /* Unless zero, it is that piece of the branch instead. */
} rt_checkpoint;

typedef struct {
    char text[128];
} rt_checkpoint_path;

rt_checkpoint_path rt_checkpoint_path_of(uint64_t era, const rt_checkpoint *checkpoint);
/* False if `key` is not a checkpoint's, of any era. */
bool rt_checkpoint_parse(const char *key, rt_checkpoint *out);

/* The newest checkpoint of the branch itself that is not past `target`. `log` may be NULL;
 * otherwise it is the branch's, and its hint may save a listing. */
ramet_status rt_checkpoint_find(rt_repo *repo, rt_log *log, rt_id branch, rt_target target,
                                rt_checkpoint *out, bool *found, ramet_error *err);
ramet_status rt_checkpoint_read(rt_repo *repo, const rt_checkpoint *checkpoint, rt_snapshot **out,
                                ramet_error *err);
/* Where the branch's log goes on from it. */
ramet_status rt_checkpoint_cursor(rt_repo *repo, const rt_checkpoint *checkpoint,
                                  rt_log_cursor *out, ramet_error *err);
/* Visits the parts that it refers to. */
ramet_status rt_checkpoint_each_part(rt_repo *repo, const rt_checkpoint *checkpoint,
                                     rt_file_ref_fn visit, void *context, ramet_error *err);
/* Stores a snapshot under the branch of its point, after making that durable. */
ramet_status rt_checkpoint_write(rt_repo *repo, const rt_snapshot *snapshot, bool self_contained,
                                 ramet_error *err);
/* The bytes of a self-contained one, for keeping elsewhere, and the way back. */
ramet_status rt_checkpoint_encode(rt_repo *repo, const rt_snapshot *snapshot, rt_buf *out,
                                  ramet_error *err);
ramet_status rt_checkpoint_decode(rt_repo *repo, rt_bytes bytes, rt_snapshot **out,
                                  ramet_error *err);

#endif
