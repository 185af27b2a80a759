/* Runs, grouped by the key index that they share: one that spans segments, or a segment's own. */
#ifndef RT_SEGMENT_KEY_GROUPS_H
#define RT_SEGMENT_KEY_GROUPS_H

#include "arrow/select.h"
#include "segment/run.h"

typedef struct {
    const rt_run *run;
    uint64_t first_row; /* In the numbering of the group's index. */
    uint32_t place;     /* Among the runs that were grouped. */
    /* How many members, from this one on, hold the same segment, each with its own deletions. */
    uint32_t twins;
} rt_key_member;

typedef struct {
    const rt_key_member *members; /* By first row, and then by place. */
    size_t count;
    uint64_t rows;     /* Of its distinct segments. */
    rt_key_index keys; /* Borrowed, with the range of all members. A log run has only a range. */
} rt_key_group;

/* They borrow the runs. All zero is empty. */
typedef struct {
    RT_VEC(rt_key_group) list;
    rt_key_member *members;
} rt_key_groups;

static inline bool rt_run_is_spanned(const rt_run *run) {
    return run->segment && rt_key_index_spans(&run->segment->keys);
}

/* Groups all runs, but those before `boundary` apart from the rest. The groups come in the order of
 * their least keys. To be released whatever the result. */
ramet_status rt_key_groups_of(rt_run *const *runs, size_t count, size_t boundary,
                              rt_key_groups *out, ramet_error *err);
/* Only the groups of spanning indexes, in the order of their first runs. */
ramet_status rt_key_groups_spanned(rt_run *const *runs, size_t count, rt_key_groups *out,
                                   ramet_error *err);
void rt_key_groups_release(rt_key_groups *groups);

/* The first member that holds a row of the group's index; NULL if its segment has left. */
static inline const rt_key_member *rt_key_group_member(const rt_key_group *group, uint64_t row) {
    const rt_key_member *member = group->members;
    for (size_t left = group->count; left > 1; left -= left / 2) {
        member += member[left / 2].first_row <= row ? left / 2 : 0;
    }
    while (member > group->members && member[-1].twins > 1) member--;
    return row - member->first_row < member->run->rows ? member : NULL;
}

/* For the group of a spanning index: sets `out[which[i]]` if `keys[which[i]]` has a live row. */
ramet_status rt_key_group_find(const rt_bases *bases, const rt_key_group *group,
                               const rt_keys *keys, const uint32_t *which, size_t count,
                               rt_pick *out, ramet_error *err);
ramet_status rt_key_group_find_one(const rt_bases *bases, const rt_key_group *group, rt_bytes key,
                                   rt_pick *out, ramet_error *err);

#endif
