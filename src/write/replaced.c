#include "write/replaced.h"

#include "base/env.h"
#include "segment/key_merge.h"
#include "segment/read.h"
#include "segment/span.h"
#include "segment/write.h"

enum {
    BATCH_KEYS = 1 << 13,
    ASKING_KEYS = 1 << 18, /* A batch with which indexes are asked, so that their reads join up. */
    /* Merging an index costs about this many times more for each of its keys than asking it for a
     * key does. */
    MERGE_COST = 4
};

static const rt_pick NOWHERE = {RT_NO_PART, 0};
static const rt_pick UNKNOWN = {RT_NO_PART, 1}; /* To be looked up by its key. */
#define NO_SERIAL UINT64_MAX

typedef struct {
    uint32_t row;
    rt_pick earlier; /* Among `runs` below. */
} match;

typedef struct {
    RT_VEC(match) matches;
    uint64_t serial; /* Of its first row in the table, if it is there as it was given. */
} run_notes;

/* What one merge has found. If that is too much to hold, the last runs are left for another. */
typedef struct rt_matches {
    rt_object object;
    rt_run_list runs; /* The table's, and then the write's. */
    run_notes *notes;
    size_t own;      /* The first of the write's, */
    size_t end;      /* the first that is left, */
    size_t next;     /* and the one to give next. */
    uint64_t room;   /* For so many more matches. */
    uint64_t serial; /* The table's next, when the last run was given. */
} rt_matches;

static void destroy_matches(void *object) {
    rt_matches *found = object;
    for (size_t i = 0; found->notes && i < found->runs.count; i++)
        rt_free(found->notes[i].matches.items);
    rt_free(found->notes);
    rt_run_list_release(&found->runs);
}

static ramet_status note_match(rt_matches *found, rt_pick later, rt_pick earlier,
                               ramet_error *err) {
    while (found->room == 0 && found->end > found->own + 1) {
        run_notes *dropped = &found->notes[--found->end];
        found->room = dropped->matches.count;
        rt_free(dropped->matches.items);
        *dropped = (run_notes){0};
    }
    if (later.part >= found->end) return RAMET_OK;
    found->room -= found->room > 0;
    return rt_vec_push(&found->notes[later.part].matches, (match){later.row, earlier})
               ? RAMET_OK
               : rt_no_memory(err);
}

typedef struct {
    const rt_bases *bases;
    const rt_schema *schema;
    rt_matches *found;
    rt_key_groups groups;
    rt_key_group_list merged;
    rt_key_group_list asked; /* The table's groups that are not merged. */
    uint64_t merged_rows;
    rt_key_batch batch;
    rt_pick_list equal; /* The live rows of one key, in the order of their runs. */
    rt_keys open_keys;  /* Those of the batch that have not met a row of the table, */
    rt_pick_list open;  /* and the first row of each. */
    rt_pick_list answers;
    RT_VEC(rt_run *) near; /* The runs of `asked` that the batch overlaps, */
    rt_row_list places;    /* and their places. */
} merging;

static bool overlaps(const rt_key_index *keys, rt_bytes min, rt_bytes max) {
    return rt_bytes_compare(keys->min, max) <= 0 && rt_bytes_compare(min, keys->max) <= 0;
}

static ramet_status may_repeat(const merging *job, const rt_key_group *group, bool *repeats,
                               ramet_error *err) {
    *repeats = false;
    for (size_t i = 0; i < group->count; i++) *repeats |= group->members[i].twins > 1;
    if (*repeats || group->count == 1) return RAMET_OK;
    rt_span_header header = {0};
    ramet_status status = rt_key_index_spans(&group->keys)
                              ? rt_span_header_of(job->bases, group, &header, err)
                              : RAMET_OK;
    *repeats = !header.distinct;
    return status;
}

/* The write's groups that may share a key with any. A load in key order has none. */
static ramet_status choose_own(merging *job, ramet_error *err) {
    const rt_key_group *groups = job->groups.list.items;
    size_t count = job->groups.list.count;
    rt_bytes reach = {0};
    for (size_t i = 0; i < count; i++) {
        const rt_key_group *group = &groups[i];
        bool shares =
            (i > 0 && rt_bytes_compare(group->keys.min, reach) <= 0) ||
            (i + 1 < count && rt_bytes_compare(groups[i + 1].keys.min, group->keys.max) <= 0);
        if (rt_bytes_compare(reach, group->keys.max) < 0) reach = group->keys.max;
        if (group->members->place < job->found->own) continue;
        ramet_status status = shares ? RAMET_OK : may_repeat(job, group, &shares, err);
        if (status != RAMET_OK) return status;
        if (shares && !rt_vec_push(&job->merged, group)) return rt_no_memory(err);
        job->merged_rows += shares ? group->rows : 0;
    }
    return RAMET_OK;
}

static ramet_status choose_stored(merging *job, ramet_error *err) {
    uint64_t rows = job->merged_rows;
    uint64_t bytes = 0;
    rt_bytes min = job->merged.items[0]->keys.min;
    rt_bytes max = min;
    for (size_t i = 0; i < job->merged.count; i++) {
        if (rt_bytes_compare(max, job->merged.items[i]->keys.max) < 0)
            max = job->merged.items[i]->keys.max;
    }
    for (size_t i = 0; i < job->groups.list.count; i++) {
        const rt_key_group *group = &job->groups.list.items[i];
        if (group->members->place >= job->found->own || !overlaps(&group->keys, min, max)) continue;
        bool merges = group->keys.order != RT_KEYS_COUNTING && group->rows * MERGE_COST <= rows &&
                      bytes + rt_key_merge_bytes(group) <= RT_KEY_MERGE_BYTES;
        rt_key_group_list *list = merges ? &job->merged : &job->asked;
        if (!rt_vec_push(list, group)) return rt_no_memory(err);
        bytes += merges ? rt_key_merge_bytes(group) : 0;
        job->merged_rows += merges ? group->rows : 0;
    }
    return RAMET_OK;
}

/* False if memory ran out. */
static bool add_live(rt_pick_list *rows, rt_key_row at) {
    for (const rt_key_member *member = at.member; member < at.member + at.member->twins; member++) {
        if (rt_bitmap_has(member->run->deleted, at.row)) continue;
        size_t i = rows->count;
        if (!rt_vec_push(rows, NOWHERE)) return false;
        for (; i > 0 && rows->items[i - 1].part > member->place; i--)
            rows->items[i] = rows->items[i - 1];
        rows->items[i] = (rt_pick){member->place, at.row};
    }
    return true;
}

/* Each live row of the key replaces the one before. */
static ramet_status match_key(merging *job, size_t first, size_t end, ramet_error *err) {
    rt_pick_list *equal = &job->equal;
    equal->count = 0;
    for (size_t i = first; i < end; i++) {
        if (!add_live(equal, job->batch.rows.items[i])) return rt_no_memory(err);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 1; i < equal->count && status == RAMET_OK; i++) {
        status = note_match(job->found, equal->items[i], equal->items[i - 1], err);
    }
    if (status != RAMET_OK || equal->count == 0 || job->near.count == 0 ||
        equal->items->part < job->found->own || equal->items->part >= job->found->end)
        return status;
    if (!rt_vec_push(&job->open, equal->items[0])) return rt_no_memory(err);
    return rt_keys_push(&job->open_keys, rt_keys_at(&job->batch.keys, first), err);
}

static ramet_status find_near(merging *job, ramet_error *err) {
    const rt_keys *keys = &job->batch.keys;
    job->near.count = job->places.count = 0;
    for (size_t i = 0; i < job->asked.count; i++) {
        const rt_key_group *group = job->asked.items[i];
        if (!overlaps(&group->keys, rt_keys_at(keys, 0), rt_keys_at(keys, keys->ends.count - 1)))
            continue;
        for (size_t j = 0; j < group->count; j++) {
            if (!rt_vec_push(&job->near, (rt_run *)group->members[j].run) ||
                !rt_vec_push(&job->places, group->members[j].place))
                return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}

static ramet_status ask_near(merging *job, ramet_error *err) {
    if (!rt_vec_reserve(&job->answers, job->open.count)) return rt_no_memory(err);
    rt_pick *answers = job->answers.items;
    ramet_status status = rt_runs_locate(job->bases, job->schema, job->near.items, job->near.count,
                                         &job->open_keys, answers, err);
    for (size_t i = 0; i < job->open.count && status == RAMET_OK; i++) {
        if (answers[i].part == RT_NO_PART) continue;
        status = note_match(job->found, job->open.items[i],
                            (rt_pick){job->places.items[answers[i].part], answers[i].row}, err);
    }
    return status;
}

static ramet_status match_batch(merging *job, ramet_error *err) {
    const rt_keys *keys = &job->batch.keys;
    job->open.count = job->open_keys.bytes.len = job->open_keys.ends.count = 0;
    ramet_status status = find_near(job, err);
    for (size_t first = 0, end; first < keys->ends.count && status == RAMET_OK; first = end) {
        rt_bytes key = rt_keys_at(keys, first);
        for (end = first + 1; end < keys->ends.count; end++) {
            rt_bytes next = rt_keys_at(keys, end);
            if (next.len != key.len || rt_bytes_shared(next, key) < key.len) break;
        }
        if (end - first > 1 || job->near.count || job->batch.rows.items[first].member->twins > 1)
            status = match_key(job, first, end, err);
    }
    return status == RAMET_OK && job->open.count ? ask_near(job, err) : status;
}

static ramet_status merge_keys(merging *job, ramet_error *err) {
    const rt_run_list *runs = &job->found->runs;
    ramet_status status =
        rt_key_groups_of(runs->items, runs->count, job->found->own, &job->groups, err);
    if (status == RAMET_OK) status = choose_own(job, err);
    if (status != RAMET_OK || job->merged.count == 0) return status;
    rt_key_merge *merge = NULL;
    status = choose_stored(job, err);
    if (status == RAMET_OK)
        status = rt_key_merge_new(job->bases, job->schema, &job->merged, &merge, err);
    for (uint64_t done = 0; status == RAMET_OK; done += job->batch.rows.count) {
        status =
            rt_key_merge_next(merge, job->asked.count ? ASKING_KEYS : BATCH_KEYS, &job->batch, err);
        if (status != RAMET_OK || job->batch.rows.count == 0) break;
        if (done > 0) status = rt_progress("keys", done, job->merged_rows, err);
        if (status == RAMET_OK) status = match_batch(job, err);
    }
    rt_unref(merge);
    return status;
}

static void release_merging(merging *job) {
    rt_key_groups_release(&job->groups);
    rt_key_batch_release(&job->batch);
    rt_keys_release(&job->open_keys);
    void *lists[] = {job->merged.items,  job->asked.items, job->equal.items, job->open.items,
                     job->answers.items, job->near.items,  job->places.items};
    for (size_t i = 0; i < RT_COUNT(lists); i++) rt_free(lists[i]);
}

static ramet_status find_matches(rt_replaced *self, const rt_bases *bases, const rt_table *table,
                                 ramet_error *err) {
    rt_unref(self->matches);
    rt_matches *found = self->matches = rt_object_new(sizeof *found, destroy_matches);
    if (!found) return rt_no_memory(err);
    rt_run_list *runs = &found->runs;
    ramet_status status = rt_run_list_share(runs, table->runs.items, table->runs.count, err);
    if (status == RAMET_OK)
        status =
            rt_run_list_share(runs, self->runs + self->next, self->run_count - self->next, err);
    if (status != RAMET_OK) return status;
    found->notes = rt_calloc(runs->count, sizeof *found->notes);
    if (!found->notes) return rt_no_memory(err);
    found->own = found->next = table->runs.count;
    found->end = runs->count;
    /* The lists grow by doubling. */
    found->room = self->memory_bytes / (2 * sizeof(match));
    for (size_t i = 0; i < found->own; i++) found->notes[i].serial = runs->items[i]->serial;
    merging job = {.bases = bases, .schema = table->schema, .found = found};
    status = merge_keys(&job, err);
    release_merging(&job);
    return status;
}

/* Notes where the run that was given last has gone. */
static void follow_last(rt_matches *found, const rt_table *table) {
    const rt_run *given = found->runs.items[found->next - 1];
    const rt_run *last = table->runs.count ? table->runs.items[table->runs.count - 1] : NULL;
    bool same = last && last->segment && given->segment && last->serial == found->serial &&
                rt_id_equal(last->segment->id, given->segment->id);
    found->notes[found->next - 1].serial = same ? last->serial : NO_SERIAL;
}

static rt_pick pick_now(const rt_matches *found, const rt_table *table, rt_pick then) {
    uint64_t first = found->notes[then.part].serial;
    size_t index = first == NO_SERIAL ? table->runs.count
                                      : rt_table_run_of(table, first + then.row, then.part);
    if (index == table->runs.count) return UNKNOWN;
    return (rt_pick){(uint32_t)index,
                     (uint32_t)(first + then.row - table->runs.items[index]->serial)};
}

static bool is_unknown(rt_pick pick) { return pick.part == RT_NO_PART && pick.row == UNKNOWN.row; }

/* Looks up the unknown ones of `picks`, whose keys are `keys`. */
static ramet_status look_up_some(const rt_bases *bases, const rt_table *table, const rt_keys *keys,
                                 size_t unknown, rt_pick *picks, ramet_error *err) {
    if (unknown == keys->ends.count) return rt_table_locate_many(bases, table, keys, picks, err);
    rt_keys wanted = {0};
    rt_pick *found = rt_malloc_array(unknown, sizeof *found);
    ramet_status status = found ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < keys->ends.count && status == RAMET_OK; i++) {
        if (is_unknown(picks[i])) status = rt_keys_push(&wanted, rt_keys_at(keys, i), err);
    }
    if (status == RAMET_OK) status = rt_table_locate_many(bases, table, &wanted, found, err);
    for (size_t i = 0, next = 0; next < unknown && status == RAMET_OK; i++) {
        if (is_unknown(picks[i])) picks[i] = found[next++];
    }
    rt_keys_release(&wanted);
    rt_free(found);
    return status;
}

static ramet_status look_up_unknown(const rt_bases *bases, const rt_table *table, const rt_run *run,
                                    rt_pick *picks, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, run);
    reader.once = true;
    rt_keys keys = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = first + 1;
        if (!is_unknown(picks[first])) continue;
        status = rt_run_keys(&reader, table->schema, first, &end, &keys, err);
        size_t unknown = 0;
        for (uint32_t row = first; row < end; row++) unknown += is_unknown(picks[row]);
        if (status == RAMET_OK)
            status = look_up_some(bases, table, &keys, unknown, picks + first, err);
    }
    rt_keys_release(&keys);
    rt_run_reader_release(&reader);
    return status;
}

/* Fills `picks` from the next run's matches, or leaves it empty if there are none. */
static ramet_status take_matches(rt_matches *found, const rt_table *table, rt_pick_list *picks,
                                 ramet_error *err) {
    if (found->next > found->own) follow_last(found, table);
    found->serial = table->next_serial;
    const rt_run *run = found->runs.items[found->next];
    run_notes *notes = &found->notes[found->next++];
    if (notes->matches.count == 0) return RAMET_OK;
    if (!rt_vec_reserve(picks, run->rows)) return rt_no_memory(err);
    /* A row that a later one of its run replaces has no entry in the run's index. */
    for (uint32_t row = 0; row < run->rows; row++)
        picks->items[row] = rt_bitmap_has(run->deleted, row) ? UNKNOWN : NOWHERE;
    picks->count = run->rows;
    for (const match *pair = notes->matches.items;
         pair < notes->matches.items + notes->matches.count; pair++) {
        picks->items[pair->row] = pick_now(found, table, pair->earlier);
    }
    rt_free(notes->matches.items);
    *notes = (run_notes){0};
    return RAMET_OK;
}

/* Such rows are better looked up than merged: the indexes that they ask stay in the cache. */
static bool is_small(const rt_replaced *self) {
    uint64_t rows = 0;
    size_t segments = 0;
    for (size_t i = 0; i < self->run_count && rows <= RT_SMALL_ROWS; i++) {
        rows += self->runs[i]->rows;
        segments += self->runs[i]->segment != NULL;
    }
    return rows <= RT_SMALL_ROWS && segments == 0;
}

ramet_status rt_replaced_next(rt_replaced *self, const rt_bases *bases, const rt_table *table,
                              rt_pick **out, ramet_error *err) {
    const rt_run *run = self->runs[self->next];
    rt_pick_list *picks = &self->picks;
    ramet_status status = RAMET_OK;
    *out = NULL;
    picks->count = 0;
    if (self->next == 0 ? !is_small(self)
                        : self->matches && self->matches->next == self->matches->end) {
        status = find_matches(self, bases, table, err);
    }
    self->next++;
    if (status != RAMET_OK) return status;
    if (self->matches) {
        status = take_matches(self->matches, table, picks, err);
    } else {
        if (!rt_vec_reserve(picks, run->rows)) return rt_no_memory(err);
        while (picks->count < run->rows) picks->items[picks->count++] = UNKNOWN;
    }
    if (status == RAMET_OK && picks->count)
        status = look_up_unknown(bases, table, run, picks->items, err);
    for (size_t i = 0; i < picks->count && !*out; i++) {
        if (picks->items[i].part != RT_NO_PART) *out = picks->items;
    }
    return status;
}

void rt_replaced_release(rt_replaced *self) {
    rt_unref(self->matches);
    rt_free(self->picks.items);
}
