/* What the reader and the writer of checkpoints share. */
#ifndef RT_STATE_CHECKPOINT_FORMAT_H
#define RT_STATE_CHECKPOINT_FORMAT_H

#include "state/checkpoint.h"
#include "state/operation.h"

#define RT_CHECKPOINT_MAGIC "RAMETCKP"

/* What stands before each group of a table's runs. A part's index is added to the last. */
enum { RT_GROUP_END, RT_GROUP_INLINE, RT_GROUP_PART };

typedef RT_VEC(rt_file_ref) rt_file_refs;

/* A checkpoint whose checksum holds, decoded as far as its list of parts. */
typedef struct {
    rt_buffer bytes;
    rt_capabilities needs;
    rt_log_cursor cursor;
    rt_file_refs parts;
    rt_in rest;
} rt_checkpoint_file;

/* `out` is to be closed whatever the result. */
ramet_status rt_checkpoint_open(rt_repo *repo, const rt_checkpoint *checkpoint,
                                rt_checkpoint_file *out, ramet_error *err);
void rt_checkpoint_close(rt_checkpoint_file *file);

/* Tells the other processes on this machine of a checkpoint, unless they know a newer one. */
void rt_checkpoint_hint(rt_log *log, const rt_checkpoint *checkpoint);

#endif
