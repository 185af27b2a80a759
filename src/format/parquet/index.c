/* Loading the page index of a chunk. */
#include "base/lock.h"
#include "format/parquet/reader.h"

static ramet_status bad_index(ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the page index is malformed");
}

ramet_status rt_pq_block_read(const rt_pq_view *view, int which, rt_buffer *out, ramet_error *err) {
    static const char *const names[] = {"column data", "exact copy", "column index", "page index"};
    const rt_pq_block *block = &view->info->blocks[which];
    rt_file *file = view->file;
    rt_buffer bytes = {0};
    ramet_status status = rt_buffer_new(block->len, &bytes, err);
    if (status == RAMET_OK && bytes.len > 0) {
        status = file->ops->read(file, block->offset, bytes.len, bytes.data, err);
        if (status == RAMET_OK && rt_hash64(bytes.data, bytes.len, 0) != block->hash) {
            status =
                rt_fail(err, RAMET_CORRUPT, "the %s does not match its checksum", names[which]);
        }
    }
    if (status == RAMET_OK) *out = bytes;
    if (status != RAMET_OK) rt_buffer_release(&bytes);
    return status;
}

/* Checks a page's place, which must not start before `*end`, and moves that past it. */
static bool place(const rt_pq_view *view, rt_pq_location at, rt_in *checksums, uint64_t *end,
                  rt_pq_place *out) {
    uint64_t size = view->reader->size;
    *out = (rt_pq_place){(uint64_t)at.offset, (uint32_t)at.bytes, (uint32_t)at.first_row,
                         rt_get_u32(checksums)};
    bool ok = out->offset >= *end && out->offset <= size && at.bytes > 0 && at.bytes <= INT32_MAX &&
              out->bytes <= size - out->offset && (uint64_t)at.first_row < view->rows;
    *end = out->offset + out->bytes;
    return ok;
}

static ramet_status parse_leaf(const rt_pq_view *view, size_t leaf, rt_in *in, uint64_t *end,
                               rt_arena *arena, rt_pq_leaf_index *out, ramet_error *err) {
    const rt_pq_node *node = view->reader->tree.leaves[view->node->first_leaf + leaf];
    const rt_pq_column_meta *meta = &view->leaves[leaf].meta;
    rt_pq_offset_index parsed;
    ramet_status status = rt_pq_offset_index_parse(in, arena, &parsed, err);
    if (status != RAMET_OK) return status;
    out->page_count = parsed.pages.count;
    out->pages = rt_calloc(out->page_count + 1, sizeof *out->pages);
    if (!out->pages) return rt_no_memory(err);
    bool dense = rt_get_u8(in);
    out->stride = dense ? rt_pq_stride(node) : 0;
    bool ok = out->page_count > 0 && dense == (out->stride > 0) &&
              rt_pq_codec_of(meta->codec, &out->codec, NULL) == RAMET_OK;
    if (meta->dictionary_offset > 0 && meta->data_offset > 0) {
        rt_pq_location at = {0, meta->dictionary_offset,
                             meta->data_offset - meta->dictionary_offset, 0};
        ok &= place(view, at, in, end, &out->dictionary_page);
    } else {
        rt_get_u32(in);
        ok &= !node->indexed;
    }
    for (size_t i = 0; i < out->page_count && ok; i++) {
        ok = place(view, parsed.pages.items[i], in, end, &out->pages[i]) &&
             (i ? out->pages[i].first_row > out->pages[i - 1].first_row : !out->pages->first_row);
    }
    out->pages[out->page_count].first_row = (uint32_t)view->rows;
    return ok && !in->failed ? RAMET_OK : bad_index(err);
}

static ramet_status load(const rt_pq_view *view, rt_pq_leaf_index **out, ramet_error *err) {
    *out = atomic_load_explicit(&view->info->index, memory_order_acquire);
    if (*out) return RAMET_OK;
    const size_t leaf_count = view->node->leaf_count;
    rt_pq_leaf_index *index = rt_calloc(leaf_count, sizeof *index);
    if (!index) return rt_no_memory(err);
    rt_buffer bytes = {0};
    rt_arena arena = {0};
    ramet_status status = rt_pq_block_read(view, RT_PQ_BLOCK_INDEX, &bytes, err);
    rt_in in = {bytes.data, bytes.len, false};
    uint64_t end = 0;
    size_t footprint = 0;
    for (size_t i = 0; i < leaf_count && status == RAMET_OK; i++) {
        status = parse_leaf(view, i, &in, &end, &arena, &index[i], err);
        footprint += sizeof *index + (index[i].page_count + 1) * sizeof *index->pages;
    }
    rt_arena_release(&arena);
    rt_buffer_release(&bytes);
    if (status == RAMET_OK && atomic_compare_exchange_strong(&view->info->index, out, index)) {
        view->reader->base.footprint += footprint;
        *out = index;
    } else {
        rt_pq_index_free(index, leaf_count);
    }
    return status;
}

static rt_lock fetching_lock;

static void start_lock(void) { rt_lock_init(&fetching_lock, NULL); }

static void set_fetching(rt_pq_chunk_info *chunk, bool fetching) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_lock);
    uint64_t generation = rt_fork_generation();
    rt_lock_take(&fetching_lock);
    while (fetching && chunk->fetching == generation) rt_lock_wait(&fetching_lock);
    chunk->fetching = fetching ? generation : 0;
    if (!fetching) rt_lock_wake(&fetching_lock);
    rt_lock_drop(&fetching_lock);
}

ramet_status rt_pq_index_load(const rt_pq_view *view, rt_pq_leaf_index **out, ramet_error *err) {
    /* Threads that want rows of one remote chunk make one request between them. */
    bool fetches =
        view->file->remote && !atomic_load_explicit(&view->info->index, memory_order_acquire);
    if (fetches) set_fetching(view->info, true);
    ramet_status status = load(view, out, err);
    if (fetches) set_fetching(view->info, false);
    return status;
}

void rt_pq_index_free(rt_pq_leaf_index *index, size_t leaf_count) {
    for (size_t i = 0; index && i < leaf_count; i++) {
        rt_free(index[i].pages);
        rt_unref(index[i].dictionary);
    }
    rt_free(index);
}

const rt_pq_place *rt_pq_page_of(const rt_pq_leaf_index *index, size_t row) {
    /* Pages tend to have like numbers of rows, so the first one tells where to look. */
    size_t guess = RT_MIN((uint32_t)row / index->pages[1].first_row, index->page_count - 1);
    const rt_pq_place *page = index->pages + guess;
    page -= row < page[0].first_row;
    page += row >= page[1].first_row && guess + 1 < index->page_count;
    if (page[0].first_row <= row && row < page[1].first_row) return page;
    page = index->pages;
    for (size_t count = index->page_count; count > 1; count -= count / 2) {
        if (page[count / 2].first_row <= row) page += count / 2;
    }
    return page;
}
