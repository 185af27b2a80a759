/* The keys of many runs in one ascending series. It reads each key index once, in long reads and
 * past the cache; or the key columns, where those ascend. */
#ifndef RT_SEGMENT_KEY_MERGE_H
#define RT_SEGMENT_KEY_MERGE_H

#include "segment/key_groups.h"

/* The memory within which callers keep a merge, going by rt_key_merge_bytes(). */
enum { RT_KEY_MERGE_BYTES = 64 << 20 };

/* About what a group takes while its keys are being read. */
uint64_t rt_key_merge_bytes(const rt_key_group *group);

typedef RT_VEC(const rt_key_group *) rt_key_group_list;

typedef struct {
    const rt_key_member *member; /* The first of any twins. */
    uint32_t row;                /* In its run, where it may be deleted. */
} rt_key_row;

/* Keys that ascend, each with a row. Equal keys are in no order. All zero is empty. */
typedef struct {
    rt_keys keys;
    RT_VEC(rt_key_row) rows;
} rt_key_batch;

void rt_key_batch_release(rt_key_batch *batch);

/* An rt_object, for one thread at a time. */
typedef struct rt_key_merge rt_key_merge;

/* There is at least one group. It borrows them, and `bases` and `schema`. */
ramet_status rt_key_merge_new(const rt_bases *bases, const rt_schema *schema,
                              const rt_key_group_list *groups, rt_key_merge **out,
                              ramet_error *err);
/* Replaces `batch` with about the next `count` keys, or fewer if they are long; none at the end. It
 * never parts equal keys. Of a run's rows with one key, only the last is sure to come. */
ramet_status rt_key_merge_next(rt_key_merge *merge, size_t count, rt_key_batch *batch,
                               ramet_error *err);

#endif
