/* Checks a spanning key index against its segments, reading each once. The two come in different
 * orders, so they are compared by a sum of hashes. */
#include "index/seek.h"
#include "segment/key_merge.h"
#include "segment/read.h"
#include "segment/span.h"

enum { BATCH_KEYS = 1 << 17 };

static uint64_t entry_hash(const rt_key_member *member, uint32_t row, rt_bytes key) {
    return rt_bitmap_has(member->run->deleted, row)
               ? 0
               : rt_hash64(key.data, key.len, member->first_row + row);
}

static ramet_status sum_rows(const rt_bases *bases, const rt_schema *schema,
                             const rt_key_member *member, uint64_t *sum, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, member->run);
    reader.once = true;
    rt_keys keys = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < member->run->rows && status == RAMET_OK; first = end) {
        status = rt_run_keys(&reader, schema, first, &end, &keys, err);
        for (uint32_t i = 0; status == RAMET_OK && i < keys.ends.count; i++) {
            rt_bytes key = rt_keys_at(&keys, i);
            *sum += entry_hash(member, first + i, key) +
                    !rt_key_index_covers(&member->run->segment->keys, key);
        }
    }
    rt_keys_release(&keys);
    rt_run_reader_release(&reader);
    return status;
}

typedef struct {
    const rt_bases *bases;
    const rt_key_group *group;
    rt_span_header header;
    rt_key_batch batch;
    rt_row_list distinct; /* The first entry of each key of the batch. */
    rt_buf last;          /* The key before the batch's next. */
    uint64_t entries;
    _Atomic uint64_t found;
    uint64_t sum;
    bool sound;
} checking;

static ramet_status count_found(void *context, size_t index, rt_bytes key, rt_cursor *cursor,
                                ramet_error *err) {
    (void)index;
    checking *job = context;
    ramet_status status = RAMET_OK;
    for (; status == RAMET_OK && rt_cursor_is_at(cursor, key);
         status = rt_cursor_next(cursor, err)) {
        if (rt_key_group_member(job->group, rt_cursor_row(cursor))) job->found++;
    }
    return status;
}

static ramet_status check_batch(checking *job, ramet_error *err) {
    const rt_key_batch *batch = &job->batch;
    rt_bytes last = rt_buf_bytes(&job->last);
    job->distinct.count = 0;
    for (uint32_t i = 0; i < batch->rows.count; i++, job->entries++) {
        rt_bytes key = rt_keys_at(&batch->keys, i);
        int order = job->entries ? rt_bytes_compare(last, key) : -1;
        if (order > 0 || (order == 0 && job->header.distinct)) job->sound = false;
        if (order != 0 && !rt_vec_push(&job->distinct, i)) return rt_no_memory(err);
        job->sum += entry_hash(batch->rows.items[i].member, batch->rows.items[i].row, key);
        last = key;
    }
    job->last.len = 0;
    rt_put(&job->last, last.data, last.len);
    if (job->last.failed) return rt_no_memory(err);
    return rt_keys_seek(job->bases, &job->group->keys, &batch->keys, job->distinct.items,
                        job->distinct.count, count_found, job, err);
}

ramet_status rt_span_check(const rt_bases *bases, const rt_key_group *group,
                           const rt_schema *const *schemas, ramet_error *err) {
    checking job = {.bases = bases, .group = group, .sound = true};
    rt_key_merge *merge = NULL;
    ramet_status status = rt_span_header_of(bases, group, &job.header, err);
    if (status == RAMET_OK)
        status = rt_key_merge_new(bases, NULL, &(rt_key_group_list){&group, 1, 1}, &merge, err);
    while (status == RAMET_OK) {
        status = rt_key_merge_next(merge, BATCH_KEYS, &job.batch, err);
        if (status != RAMET_OK || job.batch.rows.count == 0) break;
        status = check_batch(&job, err);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < group->count && status == RAMET_OK; i += group->members[i].twins) {
        status = sum_rows(bases, schemas[group->members[i].place], &group->members[i], &sum, err);
    }
    if (status == RAMET_OK && (!job.sound || job.found != job.entries || job.sum != sum)) {
        status = rt_fail(err, RAMET_CORRUPT, "the key index does not agree with its segments");
    }
    rt_unref(merge);
    rt_key_batch_release(&job.batch);
    rt_free(job.distinct.items);
    rt_buf_release(&job.last);
    return status;
}
