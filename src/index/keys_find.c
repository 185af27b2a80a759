/* Finds keys in a segment, in up to two stages. The sidecar gives a scattered key's row, or the
 * block of rows where an ascending key would be; the key columns then settle the latter. */
#include "index/keys.h"
#include "index/sorted.h"

enum {
    BLOOM_AHEAD = 16,
    PARALLEL_GROUPS = 64,
    JOINED_GAP_ROWS = 4 * RT_KEY_FENCE_ROWS, /* Blocks this close tend to share a page. */
    JOINED_ROWS = 64 * RT_KEY_FENCE_ROWS
};

static inline bool in_bounds(const rt_key_index *index, rt_bytes key) {
    uint64_t rank = rt_bytes_rank(key, 0);
    uint64_t least = rt_bytes_rank(index->min, 0);
    uint64_t most = rt_bytes_rank(index->max, 0);
    if (rank != least && rank != most) return rank > least && rank < most;
    return rt_bytes_compare(key, index->min) >= 0 && rt_bytes_compare(key, index->max) <= 0;
}

static uint32_t count_to(const rt_key_source *source, rt_bytes key) {
    int64_t min;
    int64_t wanted;
    if (!rt_key_integer(source->index->min, &min) || !rt_key_integer(key, &wanted))
        return RT_NO_ROW;
    uint64_t row = (uint64_t)wanted - (uint64_t)min;
    return wanted >= min && row < source->rows ? (uint32_t)row : RT_NO_ROW;
}

/* The first stage: a row, or the first row of a block. */
static ramet_status ask_sidecar(const rt_key_source *source, rt_cursor *cursor, size_t page,
                                rt_bytes key, uint32_t *row, ramet_error *err) {
    bool exact = source->index->order == RT_KEYS_SCATTERED;
    uint64_t first_row = source->index->sidecar.first_row;
    ramet_status status = rt_cursor_seek_in(cursor, page, key, err);
    *row = RT_NO_ROW;
    /* In a file that covers several segments, some entries are of the others. */
    while (status == RAMET_OK && (exact ? rt_cursor_is_at(cursor, key) : cursor->valid)) {
        if (rt_cursor_row(cursor) - first_row < source->rows) {
            *row = (uint32_t)(rt_cursor_row(cursor) - first_row);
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

static ramet_status ask_sidecar_once(const rt_key_source *source, rt_bytes key, uint32_t *row,
                                     ramet_error *err) {
    rt_sorted sorted;
    ramet_status status =
        rt_sorted_open(source->bases, &source->index->sidecar, RT_FILE_KEYS, &sorted, err);
    *row = RT_NO_ROW;
    if (status != RAMET_OK) goto done;
    /* The fences are searched while the filter's line is on its way from memory. */
    rt_bloom bloom = sorted.footer->bloom;
    uint64_t hash = rt_bloom_hash(key);
    __builtin_prefetch(rt_bloom_line(bloom, hash));
    size_t page = rt_sorted_page_of(&sorted, key);
    if (rt_bloom_admits(bloom, hash)) {
        rt_cursor cursor;
        rt_cursor_start(&cursor, &sorted);
        status = ask_sidecar(source, &cursor, page, key, row, err);
        rt_cursor_release(&cursor);
    }
done:
    rt_sorted_close(&sorted);
    return status;
}

ramet_status rt_keys_find_one(const rt_key_source *source, rt_bytes key, uint32_t *row,
                              ramet_error *err) {
    const rt_key_index *index = source->index;
    ramet_status status = RAMET_OK;
    uint32_t found = 0;
    if (index->order == RT_KEYS_COUNTING) {
        found = count_to(source, key);
    } else if (!in_bounds(index, key)) {
        found = RT_NO_ROW;
    } else if (index->has_sidecar) {
        status = ask_sidecar_once(source, key, &found, err);
    }
    if (status == RAMET_OK && index->order == RT_KEYS_ASCENDING && found != RT_NO_ROW) {
        stretch rows;
        status = read_stretch(&rows, source, found, found, err);
        if (status == RAMET_OK) status = search_block(&rows, key, &found, err);
        release_stretch(&rows);
    }
    if (status == RAMET_OK) *row = found;
    return status;
}

/* A search for many keys. Each stage ranks those that are left by the page or block that they need,
 * and works through groups of them. */
typedef struct {
    const rt_key_source *source;
    const rt_keys *keys;
    const uint32_t *which;
    uint32_t *rows;
    rt_sorted sorted;
    rt_ranked *left;
    size_t count;
    RT_VEC(size_t) starts; /* Of the groups in `left`, and then its end. */
} search;

static rt_bytes key_of(const search *job, size_t at) {
    return rt_keys_at(job->keys, job->which[job->left[at].index]);
}

/* A group spans less than `span` ranks, with none further than `gap` from the one before. */
static ramet_status run_groups(search *job, uint64_t gap, uint64_t span, rt_step_fn step,
                               ramet_error *err) {
    const rt_ranked *left = job->left;
    ramet_status status = rt_sort_ranked(job->left, job->count, err);
    if (status != RAMET_OK) return status;
    job->starts.count = 0;
    for (size_t i = 0, start = 0; i <= job->count; i++) {
        if (i > 0 && i < job->count && left[i].rank - left[i - 1].rank <= gap &&
            left[i].rank - left[start].rank < span) {
            continue;
        }
        start = i;
        if (!rt_vec_push(&job->starts, start)) return rt_no_memory(err);
    }
    size_t groups = job->starts.count - 1;
    const rt_bases *bases = job->source->bases;
    rt_pool pool = groups < PARALLEL_GROUPS ? RT_POOL_NONE : RT_POOL_CPU;
    if (groups > 1 && rt_bases_is_remote(bases, job->source->index->sidecar.file.base))
        pool = RT_POOL_IO;
    return rt_parallel(pool, groups, step, job, err);
}

static ramet_status search_page(void *context, size_t group, ramet_error *err) {
    const search *job = context;
    rt_cursor cursor;
    rt_cursor_start(&cursor, &job->sorted);
    ramet_status status = RAMET_OK;
    for (size_t i = job->starts.items[group];
         status == RAMET_OK && i < job->starts.items[group + 1]; i++) {
        status = ask_sidecar(job->source, &cursor, job->left[i].rank, key_of(job, i),
                             &job->rows[job->left[i].index], err);
    }
    rt_cursor_release(&cursor);
    return status;
}

static ramet_status search_blocks(void *context, size_t group, ramet_error *err) {
    const search *job = context;
    size_t first = job->starts.items[group];
    size_t end = job->starts.items[group + 1];
    stretch rows;
    ramet_status status =
        read_stretch(&rows, job->source, job->left[first].rank, job->left[end - 1].rank, err);
    for (size_t i = first; status == RAMET_OK && i < end; i++) {
        status = search_block(&rows, key_of(job, i), &job->rows[job->left[i].index], err);
    }
    release_stretch(&rows);
    return status;
}

/* A key is hashed some turns before it is tested, and its line comes from memory meanwhile. */
static void keep_admitted(search *job) {
    rt_bloom bloom = job->sorted.footer->bloom;
    size_t kept = 0;
    for (size_t i = 0, hashed = 0; i < job->count; i++) {
        for (; bloom.count && hashed < RT_MIN(i + BLOOM_AHEAD, job->count); hashed++) {
            job->left[hashed].rank = rt_bloom_hash(key_of(job, hashed));
            __builtin_prefetch(rt_bloom_line(bloom, job->left[hashed].rank));
        }
        if (!rt_bloom_admits(bloom, job->left[i].rank)) continue;
        uint64_t page = rt_sorted_page_of(&job->sorted, key_of(job, i));
        job->left[kept++] = (rt_ranked){page, job->left[i].index};
    }
    job->count = kept;
}

static ramet_status search_sidecar(search *job, ramet_error *err) {
    const rt_key_source *source = job->source;
    ramet_status status =
        rt_sorted_open(source->bases, &source->index->sidecar, RT_FILE_KEYS, &job->sorted, err);
    if (status != RAMET_OK) return status;
    keep_admitted(job);
    return run_groups(job, 0, 1, search_page, err);
}

static ramet_status search_columns(search *job, ramet_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < job->count; i++) {
        uint32_t index = job->left[i].index;
        if (!job->source->index->has_sidecar) job->rows[index] = 0;
        if (job->rows[index] != RT_NO_ROW) job->left[kept++] = (rt_ranked){job->rows[index], index};
    }
    job->count = kept;
    return run_groups(job, JOINED_GAP_ROWS, JOINED_ROWS, search_blocks, err);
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
    search job = {source, keys, which, rows, .left = rt_malloc_array(count, sizeof *job.left)};
    if (!job.left) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        rows[i] = RT_NO_ROW;
        if (in_bounds(index, rt_keys_at(keys, which[i]))) {
            job.left[job.count++] = (rt_ranked){0, (uint32_t)i};
        }
    }
    if (job.count && index->has_sidecar) status = search_sidecar(&job, err);
    if (status == RAMET_OK && job.count && index->order == RT_KEYS_ASCENDING) {
        status = search_columns(&job, err);
    }
    rt_sorted_close(&job.sorted);
    rt_free(job.starts.items);
    rt_free(job.left);
    return status;
}
