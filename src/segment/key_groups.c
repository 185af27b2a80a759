#include "segment/key_groups.h"

#include <stdlib.h>

#include "index/seek.h"
#include "segment/read.h"

static void widen(rt_key_index *keys, rt_bytes min, rt_bytes max) {
    if (rt_bytes_compare(min, keys->min) < 0) keys->min = min;
    if (rt_bytes_compare(max, keys->max) > 0) keys->max = max;
}

static rt_key_index keys_of(const rt_run *run) {
    if (run->segment) return run->segment->keys;
    const rt_map *map = &run->logged->keys;
    rt_key_index keys = {.order = RT_KEYS_SCATTERED};
    for (size_t i = 0; i < map->entries.count; i++) {
        rt_bytes key = rt_map_key(map, i);
        if (i == 0) keys.min = keys.max = key;
        widen(&keys, key, key);
    }
    return keys;
}

/* Equal for segments whose keys one walk or one search finds. */
typedef struct {
    rt_id index;
    uint32_t rows; /* A spanning index has 0. */
    uint32_t side;
} group_name;

typedef struct {
    rt_key_groups *out;
    rt_map numbers;
    group_name last; /* Neighbours tend to share a group, which spares the map. */
    size_t last_number;
} grouping;

/* False if memory ran out. */
static bool find_group(grouping *job, const rt_run *run, bool later, size_t *number) {
    *number = job->out->list.count;
    if (run->segment) {
        const rt_key_index *keys = &run->segment->keys;
        group_name name = {keys->has_sidecar ? keys->sidecar.file.id : run->segment->id,
                           rt_key_index_spans(keys) ? 0 : run->rows, 1U + later};
        if (memcmp(&name, &job->last, sizeof name) != 0) {
            bool added;
            uint64_t *known = rt_map_insert(
                &job->numbers, (rt_bytes){(const uint8_t *)&name, sizeof name}, &added);
            if (!known) return false;
            if (added) *known = *number;
            job->last = name;
            job->last_number = *known;
        }
        *number = job->last_number;
    }
    return *number < job->out->list.count ||
           rt_vec_push(&job->out->list, (rt_key_group){.keys = keys_of(run)});
}

/* A rank is a group's number and then a first row. */
static void fill_groups(rt_run *const *runs, const rt_ranked *ranked, size_t count,
                        rt_key_groups *out) {
    for (size_t i = count; i-- > 0;) {
        rt_key_group *group = &out->list.items[ranked[i].rank >> RT_SPAN_ROW_BITS];
        const rt_run *run = runs[ranked[i].index];
        rt_key_member *member = &out->members[i];
        bool twin = i + 1 < count && ranked[i + 1].rank == ranked[i].rank &&
                    member[1].run->rows == run->rows;
        *member = (rt_key_member){run, ranked[i].rank % ((uint64_t)1 << RT_SPAN_ROW_BITS),
                                  ranked[i].index, twin ? member[1].twins + 1 : 1};
        group->members = member;
        group->count++;
        group->rows += twin ? 0 : run->rows;
        if (run->segment) widen(&group->keys, run->segment->keys.min, run->segment->keys.max);
    }
}

static ramet_status group_runs(rt_run *const *runs, size_t count, size_t boundary, bool all,
                               rt_key_groups *out, ramet_error *err) {
    *out = (rt_key_groups){.members = rt_malloc_array(count, sizeof *out->members)};
    grouping job = {.out = out};
    rt_ranked *ranked = rt_malloc_array(count, sizeof *ranked);
    size_t taken = 0;
    bool stored = ranked && out->members;
    bool ordered = true;
    for (size_t i = 0, number; i < count && stored; i++) {
        if (!all && !rt_run_is_spanned(runs[i])) continue;
        stored = find_group(&job, runs[i], i >= boundary, &number);
        uint64_t first_row = runs[i]->segment ? runs[i]->segment->keys.sidecar.first_row : 0;
        ranked[taken] = (rt_ranked){number << RT_SPAN_ROW_BITS | first_row, (uint32_t)i};
        ordered = ordered && (taken == 0 || ranked[taken - 1].rank <= ranked[taken].rank);
        taken++;
    }
    ramet_status status = stored ? RAMET_OK : rt_no_memory(err);
    if (status == RAMET_OK && !ordered) status = rt_sort_ranked(ranked, taken, err);
    if (status == RAMET_OK) fill_groups(runs, ranked, taken, out);
    rt_map_release(&job.numbers);
    rt_free(ranked);
    return status;
}

static int compare_least(const void *a, const void *b) {
    const rt_key_group *left = a;
    const rt_key_group *right = b;
    int order = rt_bytes_compare(left->keys.min, right->keys.min);
    return order ? order : (left->members > right->members) - (left->members < right->members);
}

ramet_status rt_key_groups_of(rt_run *const *runs, size_t count, size_t boundary,
                              rt_key_groups *out, ramet_error *err) {
    ramet_status status = group_runs(runs, count, boundary, true, out, err);
    if (status == RAMET_OK && count > 0)
        qsort(out->list.items, out->list.count, sizeof *out->list.items, compare_least);
    return status;
}

ramet_status rt_key_groups_spanned(rt_run *const *runs, size_t count, rt_key_groups *out,
                                   ramet_error *err) {
    return group_runs(runs, count, 0, false, out, err);
}

void rt_key_groups_release(rt_key_groups *groups) {
    rt_free(groups->list.items);
    rt_free(groups->members);
    *groups = (rt_key_groups){0};
}

typedef struct {
    const rt_key_group *group;
    const uint32_t *which;
    rt_pick *out;
} finding;

static ramet_status take_live_row(void *context, size_t index, rt_bytes key, rt_cursor *cursor,
                                  ramet_error *err) {
    const finding *job = context;
    ramet_status status = RAMET_OK;
    for (; status == RAMET_OK && rt_cursor_is_at(cursor, key);
         status = rt_cursor_next(cursor, err)) {
        const rt_key_member *member = rt_key_group_member(job->group, rt_cursor_row(cursor));
        for (size_t i = 0; member && i < member->twins; i++) {
            uint32_t row = (uint32_t)(rt_cursor_row(cursor) - member->first_row);
            if (rt_bitmap_has(member[i].run->deleted, row)) continue;
            job->out[job->which[index]] = (rt_pick){member[i].place, row};
            return RAMET_OK;
        }
    }
    return status;
}

ramet_status rt_key_group_find_one(const rt_bases *bases, const rt_key_group *group, rt_bytes key,
                                   rt_pick *out, ramet_error *err) {
    if (!rt_key_index_covers(&group->keys, key)) return RAMET_OK;
    finding job = {group, &(uint32_t){0}, out};
    return rt_expired_if_gone(
        rt_keys_seek_one(bases, &group->keys.sidecar, key, take_live_row, &job, err), err);
}

ramet_status rt_key_group_find(const rt_bases *bases, const rt_key_group *group,
                               const rt_keys *keys, const uint32_t *which, size_t count,
                               rt_pick *out, ramet_error *err) {
    if (count == 1)
        return rt_key_group_find_one(bases, group, rt_keys_at(keys, *which), &out[*which], err);
    finding job = {group, which, out};
    return rt_expired_if_gone(
        rt_keys_seek(bases, &group->keys, keys, which, count, take_live_row, &job, err), err);
}
