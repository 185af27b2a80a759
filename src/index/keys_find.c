/* Finds keys in a segment, in up to two stages. The sidecar gives a scattered key's row, or the
 * block of rows where an ascending key would be; the key columns then settle the latter. */
#include "index/seek.h"

enum {
    JOINED_GAP_ROWS = 4 * RT_KEY_FENCE_ROWS, /* Blocks this close tend to share a page. */
    JOINED_ROWS = 64 * RT_KEY_FENCE_ROWS
};

static uint32_t count_to(const rt_key_source *source, rt_bytes key) {
    int64_t min;
    int64_t wanted;
    if (!rt_key_integer(source->index->min, &min) || !rt_key_integer(key, &wanted))
        return RT_NO_ROW;
    uint64_t row = (uint64_t)wanted - (uint64_t)min;
    return wanted >= min && row < source->rows ? (uint32_t)row : RT_NO_ROW;
}

typedef struct {
    const rt_key_source *source;
    uint32_t *rows;
} answers;

/* The first stage: a row, or the first row of a block. */
static ramet_status take_row(void *context, size_t index, rt_bytes key, rt_cursor *cursor,
                             ramet_error *err) {
    const answers *found = context;
    const rt_key_source *source = found->source;
    bool exact = source->index->order == RT_KEYS_SCATTERED;
    uint64_t first_row = source->index->sidecar.first_row;
    ramet_status status = RAMET_OK;
    /* In a file that covers several segments, some entries are of the others. */
    while (status == RAMET_OK && (exact ? rt_cursor_is_at(cursor, key) : cursor->valid)) {
        if (rt_cursor_row(cursor) - first_row < source->rows) {
            found->rows[index] = (uint32_t)(rt_cursor_row(cursor) - first_row);
            break;
        }
        status = rt_cursor_next(cursor, err);
    }
    return status;
}

/* Rows of the key columns. */
typedef struct {
    const rt_key_source *source;
    rt_column *columns[RT_MAX_KEY_COLUMNS];
    uint64_t first;
    rt_buf probe;
} stretch;

static uint64_t block_end(const rt_key_source *source, uint64_t block) {
    return source->index->has_sidecar ? RT_MIN(block + RT_KEY_FENCE_ROWS, source->rows)
                                      : source->rows;
}

static ramet_status read_stretch(stretch *rows, const rt_key_source *source, uint64_t first_block,
                                 uint64_t last_block, ramet_error *err) {
    *rows = (stretch){.source = source, .first = first_block};
    ramet_status status =
        source->read(source->context, first_block, block_end(source, last_block) - first_block,
                     rows->columns, err);
    if (status != RAMET_OK) *rows = (stretch){.source = source};
    return status;
}

static void release_stretch(stretch *rows) {
    for (size_t i = 0; i < rows->source->column_count; i++) rt_unref(rows->columns[i]);
    rt_buf_release(&rows->probe);
}

/* Or each step of a binary search would wait for memory in turn. It is inlined, or gcc drops
 * the call as one without effect. */
static inline __attribute__((always_inline)) void prefetch_block(const rt_column *keys) {
    const rt_buffer *items = keys->offsets.data ? &keys->offsets : &keys->values;
    for (size_t at = 0; at < RT_MIN(items->len, 8 * (size_t)RT_KEY_FENCE_ROWS); at += 64)
        __builtin_prefetch(items->data + at);
}

/* The second stage: `row` goes from the first of a block to that of the key. */
static ramet_status search_block(stretch *rows, rt_bytes key, uint32_t *row, ramet_error *err) {
    uint64_t low = *row;
    uint64_t high = block_end(rows->source, low);
    *row = RT_NO_ROW;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        rows->probe.len = 0;
        rt_key_put_columns(rows->columns, rows->source->column_count, middle - rows->first,
                           &rows->probe);
        int order = rt_bytes_compare(rt_buf_bytes(&rows->probe), key);
        if (order == 0) *row = (uint32_t)middle;
        if (order <= 0) low = middle + 1;
        if (order >= 0) high = middle;
    }
    return rt_buf_status(&rows->probe, err);
}

ramet_status rt_keys_find_one(const rt_key_source *source, rt_bytes key, uint32_t *row,
                              ramet_error *err) {
    const rt_key_index *index = source->index;
    ramet_status status = RAMET_OK;
    uint32_t found = RT_NO_ROW;
    if (index->order == RT_KEYS_COUNTING) {
        found = count_to(source, key);
    } else if (rt_key_index_covers(index, key)) {
        if (!index->has_sidecar) found = 0;
        if (index->has_sidecar)
            status = rt_keys_seek_one(source->bases, &index->sidecar, key, take_row,
                                      &(answers){source, &found}, err);
    }
    if (status == RAMET_OK && index->order == RT_KEYS_ASCENDING && found != RT_NO_ROW) {
        stretch rows;
        status = read_stretch(&rows, source, found, found, err);
        if (status == RAMET_OK) prefetch_block(rows.columns[0]);
        if (status == RAMET_OK) status = search_block(&rows, key, &found, err);
        release_stretch(&rows);
    }
    if (status == RAMET_OK) *row = found;
    return status;
}

/* The second stage for many keys. They are ranked by their blocks, and searched in groups. */
typedef struct {
    const rt_key_source *source;
    const rt_keys *keys;
    const uint32_t *which;
    uint32_t *rows;
    rt_ranked *left;
    size_t count;
    RT_VEC(size_t) starts; /* Of the groups in `left`, and then its end. */
} search;

static ramet_status search_blocks(void *context, size_t group, ramet_error *err) {
    const search *job = context;
    size_t first = job->starts.items[group];
    size_t end = job->starts.items[group + 1];
    stretch rows;
    ramet_status status =
        read_stretch(&rows, job->source, job->left[first].rank, job->left[end - 1].rank, err);
    for (size_t i = first; status == RAMET_OK && i < end; i++) {
        uint32_t index = job->left[i].index;
        status =
            search_block(&rows, rt_keys_at(job->keys, job->which[index]), &job->rows[index], err);
    }
    release_stretch(&rows);
    return status;
}

static ramet_status search_columns(search *job, ramet_error *err) {
    const rt_ranked *left = job->left;
    ramet_status status = rt_sort_ranked(job->left, job->count, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0, start = 0; i <= job->count; i++) {
        if (i > 0 && i < job->count && left[i].rank - left[i - 1].rank <= JOINED_GAP_ROWS &&
            left[i].rank - left[start].rank < JOINED_ROWS) {
            continue;
        }
        start = i;
        if (!rt_vec_push(&job->starts, start)) return rt_no_memory(err);
    }
    size_t groups = job->starts.count - 1;
    bool remote = rt_bases_is_remote(job->source->bases, job->source->index->sidecar.file.base);
    return rt_parallel(rt_seek_pool(remote, groups), groups, search_blocks, job, err);
}

ramet_status rt_keys_find(const rt_key_source *source, const rt_keys *keys, const uint32_t *which,
                          size_t count, uint32_t *rows, ramet_error *err) {
    const rt_key_index *index = source->index;
    ramet_status status = RAMET_OK;
    if (count <= 1 || index->order == RT_KEYS_COUNTING) {
        for (size_t i = 0; status == RAMET_OK && i < count; i++) {
            status = rt_keys_find_one(source, rt_keys_at(keys, which[i]), &rows[i], err);
        }
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        rows[i] = !index->has_sidecar && rt_key_index_covers(index, rt_keys_at(keys, which[i]))
                      ? 0
                      : RT_NO_ROW;
    }
    if (index->has_sidecar)
        status = rt_keys_seek(source->bases, index, keys, which, count, take_row,
                              &(answers){source, rows}, err);
    if (status != RAMET_OK || index->order != RT_KEYS_ASCENDING) return status;
    search job = {source, keys, which, rows, .left = rt_malloc_array(count, sizeof *job.left)};
    if (!job.left) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (rows[i] != RT_NO_ROW) job.left[job.count++] = (rt_ranked){rows[i], (uint32_t)i};
    }
    if (job.count) status = search_columns(&job, err);
    rt_free(job.starts.items);
    rt_free(job.left);
    return status;
}
