/* Choosing the key indexes to merge, and writing the result. */
#include "segment/span.h"

#include <stdlib.h>

#include "base/env.h"
#include "index/sections.h"
#include "segment/key_merge.h"
#include "segment/read.h"

enum {
    SECTION_KEYS = 2048, /* Their filter is then about as large as a page. */
    BATCH_KEYS = 8 * SECTION_KEYS,
    /* Small segments are soon merged anyway. One that has either of these sizes stays, and counts
     * as several. */
    LARGE_ROWS = 1 << 20,
    LARGE_BYTES = 256 << 20,
    LARGE_WEIGHT = 8,
    /* No input has more than one part in so many of the rows, so a key is written again only each
     * time that its index grows as many times. */
    GROWTH = 3
};

ramet_status rt_span_header_of(const rt_bases *bases, const rt_key_group *group,
                               rt_span_header *out, ramet_error *err) {
    rt_sorted root;
    ramet_status status = rt_sorted_open(bases, &group->keys.sidecar, RT_FILE_SPAN, &root, err);
    if (status == RAMET_OK) {
        rt_in in = rt_in_of(root.footer->header);
        out->rows = rt_get_varint(&in);
        out->distinct = rt_get_u8(&in) == 1;
        if (in.failed) status = rt_sorted_malformed(&root, err);
    }
    rt_sorted_close(&root);
    return rt_expired_if_gone(status, err);
}

typedef struct {
    rt_staging *staging;
    const rt_schema *schema;
    rt_run_list *runs;
    rt_key_groups groups;
    rt_key_group_list chosen;
    uint64_t *first_rows; /* For each member of the groups, its number in the new index. */
} spanning;

/* One thread merges the next batch of keys while another writes this one. */
typedef struct {
    const spanning *job;
    rt_key_merge *merge;
    rt_sections_writer writer;
    rt_key_batch written;
    rt_key_batch merged;
    rt_span_header header;
} writing;

/* Writes the keys of the batch from `next` on, up to a section's worth and then those that repeat.
 */
static ramet_status write_section(writing *self, size_t *next, ramet_error *err) {
    const rt_key_batch *batch = &self->written;
    rt_sorted_writer *entries = &self->writer.entries;
    size_t left = batch->rows.count - *next;
    size_t count = left < SECTION_KEYS * 3 / 2 ? left : SECTION_KEYS;
    size_t i = *next;
    ramet_status status = rt_sorted_filter(entries, count, err);
    for (; i < batch->rows.count && status == RAMET_OK; i++) {
        rt_key_row at = batch->rows.items[i];
        rt_bytes key = rt_keys_at(&batch->keys, i);
        bool repeats = i > *next && key.len == entries->last.len &&
                       rt_bytes_shared(key, entries->last) == key.len;
        if (repeats) self->header.distinct = false;
        if (!repeats && i >= *next + count) break;
        uint64_t first_row = self->job->first_rows[at.member - self->job->groups.members];
        status = rt_sorted_add_row(entries, key, first_row + at.row, err);
    }
    *next = i;
    return status == RAMET_OK ? rt_sections_cut(&self->writer, err) : status;
}

static ramet_status work(void *context, size_t index, ramet_error *err) {
    writing *self = context;
    if (index == 1) return rt_key_merge_next(self->merge, BATCH_KEYS, &self->merged, err);
    ramet_status status = RAMET_OK;
    for (size_t next = 0; next < self->written.rows.count && status == RAMET_OK;)
        status = write_section(self, &next, err);
    return status;
}

static ramet_status write_sections(writing *self, ramet_error *err) {
    uint64_t done = 0;
    ramet_status status;
    do {
        status = rt_parallel(RT_POOL_CPU, 2, work, self, err);
        rt_key_batch spare = self->written;
        self->written = self->merged;
        self->merged = spare;
        done += spare.rows.count;
        if (status == RAMET_OK && done > 0)
            status = rt_progress("keys", done, self->header.rows, err);
    } while (status == RAMET_OK && self->written.rows.count > 0);
    return status;
}

static ramet_status write_index(const spanning *job, uint64_t rows, rt_sidecar *out,
                                ramet_error *err) {
    writing self = {.job = job, .header = {rows, true}};
    rt_buf header = {0};
    ramet_status status = rt_sections_start(&self.writer, job->staging, rt_row_bytes(rows), err);
    if (status == RAMET_OK)
        status = rt_key_merge_new(job->staging->bases, job->schema, &job->chosen, &self.merge, err);
    if (status == RAMET_OK) status = write_sections(&self, err);
    rt_put_varint(&header, rows);
    rt_put_u8(&header, self.header.distinct);
    if (status == RAMET_OK) status = rt_buf_status(&header, err);
    if (status == RAMET_OK)
        status = rt_sections_finish(&self.writer, rt_buf_bytes(&header), out, err);
    rt_buf_release(&header);
    rt_key_batch_release(&self.written);
    rt_key_batch_release(&self.merged);
    rt_unref(self.merge);
    rt_sections_release(&self.writer);
    return status;
}

/* Numbers the rows of the chosen groups in scan order, which spares each lookup a sort. */
static ramet_status number_rows(spanning *job, uint64_t *rows, ramet_error *err) {
    const rt_key_member **by_place = rt_calloc(job->runs->count, sizeof *by_place);
    if (!by_place) return rt_no_memory(err);
    for (size_t i = 0; i < job->chosen.count; i++) {
        const rt_key_group *group = job->chosen.items[i];
        for (size_t j = 0; j < group->count; j += group->members[j].twins)
            by_place[group->members[j].place] = &group->members[j];
    }
    *rows = 0;
    for (size_t place = 0; place < job->runs->count; place++) {
        const rt_key_member *member = by_place[place];
        if (!member) continue;
        for (size_t i = 0; i < member->twins; i++)
            job->first_rows[member + i - job->groups.members] = *rows;
        *rows += member->run->rows;
    }
    rt_free(by_place);
    return RAMET_OK;
}

static ramet_status point_run(rt_run **slot, rt_sidecar sidecar, ramet_error *err) {
    rt_run *old = *slot;
    rt_segment segment = *old->segment;
    rt_run run = *old;
    segment.keys =
        (rt_key_index){RT_KEYS_SCATTERED, segment.keys.min, segment.keys.max, true, sidecar};
    ramet_status status = rt_segment_new(&segment, (rt_segment **)&run.segment, err);
    if (status != RAMET_OK) return status;
    status = rt_run_new(&run, slot, err);
    rt_unref(run.segment);
    if (status == RAMET_OK) rt_unref(old);
    return status;
}

/* This spends the chosen groups, whose runs it frees. */
static ramet_status span_chosen(spanning *job, ramet_error *err) {
    uint64_t rows;
    rt_sidecar sidecar;
    ramet_status status = number_rows(job, &rows, err);
    if (status == RAMET_OK) status = write_index(job, rows, &sidecar, err);
    for (size_t i = 0; i < job->chosen.count && status == RAMET_OK; i++) {
        const rt_key_group *group = job->chosen.items[i];
        for (const rt_key_member *member = group->members;
             member < group->members + group->count && status == RAMET_OK; member++) {
            sidecar.first_row = job->first_rows[member - job->groups.members];
            status = point_run(&job->runs->items[member->place], sidecar, err);
        }
        const rt_file_ref *old = &group->keys.sidecar.file;
        /* Cleanup takes one that cannot be removed now. */
        if (status == RAMET_OK && group->keys.has_sidecar)
            (void)rt_staging_remove(job->staging, rt_file_path_of(old->kind, old->id).text, NULL);
    }
    return status;
}

static uint64_t weight_of(uint64_t rows, uint64_t bytes) {
    return rows >= LARGE_ROWS || bytes >= LARGE_BYTES ? LARGE_WEIGHT : 1;
}

static uint64_t group_weight(const rt_key_group *group) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < group->count; i += group->members[i].twins)
        bytes += rt_run_bytes(group->members[i].run);
    return weight_of(group->rows, bytes);
}

static int compare_sizes(const void *a, const void *b) {
    const rt_key_group *left = *(const rt_key_group *const *)a;
    const rt_key_group *right = *(const rt_key_group *const *)b;
    if (left->rows != right->rows) return left->rows < right->rows ? -1 : 1;
    return (left > right) - (left < right);
}

/* Of groups that all have some key in their ranges, keeps as many of the smallest as are due. */
static bool keep_due(rt_key_group_list *groups) {
    if (groups->count < GROWTH) return false;
    qsort(groups->items, groups->count, sizeof *groups->items, compare_sizes);
    size_t due = 0;
    uint64_t rows = 0;
    uint64_t weight = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < groups->count; i++) {
        const rt_key_group *group = groups->items[i];
        bytes += rt_key_merge_bytes(group);
        rows += group->rows;
        if ((due && bytes > RT_KEY_MERGE_BYTES) || rows >> RT_SPAN_ROW_BITS) break;
        weight += group_weight(group);
        if (group->rows * GROWTH <= rows && weight >= rt_env.span_segments) due = i + 1;
    }
    if (due) groups->count = due;
    return due > 0;
}

/* Drops the groups that end before `key`, and gives the least end of the rest and `end`. */
static rt_bytes drop_ended(rt_key_group_list *groups, rt_bytes key, rt_bytes end) {
    size_t kept = 0;
    for (size_t i = 0; i < groups->count; i++) {
        rt_bytes max = groups->items[i]->keys.max;
        if (rt_bytes_compare(max, key) < 0) continue;
        if (rt_bytes_compare(max, end) < 0) end = max;
        groups->items[kept++] = groups->items[i];
    }
    groups->count = kept;
    return end;
}

/* Goes up the keys, and looks at the groups whose ranges are open each time that one must end. */
static ramet_status choose_overlapping(spanning *job, ramet_error *err) {
    rt_key_group_list *open = &job->chosen;
    rt_bytes end = {0};
    for (size_t i = 0; i < job->groups.list.count; i++) {
        const rt_key_group *group = &job->groups.list.items[i];
        if (group->members->run->logged) continue;
        if (open->count == 0 || rt_bytes_compare(end, group->keys.min) < 0) {
            if (keep_due(open)) return RAMET_OK;
            end = drop_ended(open, group->keys.min, group->keys.max);
        } else if (rt_bytes_compare(group->keys.max, end) < 0) {
            end = group->keys.max;
        }
        if (!rt_vec_push(open, group)) return rt_no_memory(err);
    }
    if (!keep_due(open)) open->count = 0;
    return RAMET_OK;
}

static ramet_status choose_wasteful(spanning *job, ramet_error *err) {
    for (size_t i = 0; i < job->groups.list.count; i++) {
        const rt_key_group *group = &job->groups.list.items[i];
        if (!rt_key_index_spans(&group->keys)) continue;
        rt_span_header header;
        ramet_status status = rt_span_header_of(job->staging->bases, group, &header, err);
        if (status != RAMET_OK) return status;
        if (group->rows * 2 <= header.rows)
            return rt_vec_push(&job->chosen, group) ? RAMET_OK : rt_no_memory(err);
    }
    return RAMET_OK;
}

static bool may_be_due(const rt_run_list *runs) {
    uint64_t weight = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const rt_run *run = runs->items[i];
        if (rt_run_is_spanned(run)) return true;
        if (run->segment) weight += weight_of(run->rows, rt_run_bytes(run));
    }
    return weight >= rt_env.span_segments;
}

ramet_status rt_runs_span(rt_staging *staging, const rt_schema *schema, rt_run_list *runs,
                          ramet_error *err) {
    if (!may_be_due(runs)) return RAMET_OK;
    spanning job = {staging, schema, runs,
                    .first_rows = rt_malloc_array(runs->count, sizeof(uint64_t))};
    ramet_status status = job.first_rows ? RAMET_OK : rt_no_memory(err);
    while (status == RAMET_OK) {
        job.chosen.count = 0;
        rt_key_groups_release(&job.groups);
        status = rt_key_groups_of(runs->items, runs->count, 0, &job.groups, err);
        if (status == RAMET_OK) status = choose_overlapping(&job, err);
        if (status == RAMET_OK && job.chosen.count == 0) status = choose_wasteful(&job, err);
        if (status != RAMET_OK || job.chosen.count == 0) break;
        status = span_chosen(&job, err);
    }
    rt_key_groups_release(&job.groups);
    rt_free(job.chosen.items);
    rt_free(job.first_rows);
    return status;
}
