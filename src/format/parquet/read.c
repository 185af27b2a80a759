/* Reading rows of one of our chunks. The pages that they need are listed first. A remote file then
 * gives them all at once, and a local one in windows that stay in the processor's cache. */
#include "format/parquet/reader.h"

enum {
    WINDOW_BYTES = 256 << 10,
    MAX_KEPT_DICTIONARY_BYTES = 1 << 20,
    MAX_RESERVED_BYTES = 64 << 20 /* Allocated on the footer's word alone. */
};

typedef struct {
    const rt_pq_view *view;
    const rt_pq_span *spans;
    const rt_pq_span *spans_end;
    size_t length; /* Of all the spans. */
    RT_VEC(const rt_pq_place *) plan;
    size_t next;    /* In the plan. */
    size_t fetched; /* The plan up to here has been read. */
    rt_buffer window;
    const uint8_t *next_bytes;
    rt_pq_cursor cursor;
} reading;

static bool plan_leaf(reading *r, rt_pq_leaf_index *index, rt_pq_rows *rows) {
    rows->dictionary = rt_ref(atomic_load_explicit(&index->dictionary, memory_order_acquire));
    if (index->dictionary_page.bytes && !rows->dictionary &&
        !rt_vec_push(&r->plan, &index->dictionary_page)) {
        return false;
    }
    size_t covered = 0;
    for (const rt_pq_span *span = r->spans; span < r->spans_end; span++) {
        size_t end = span->first + span->count;
        if (end <= covered) continue;
        const rt_pq_place *page = rt_pq_page_of(index, RT_MAX(span->first, covered));
        for (; page->first_row < end; page++) {
            if (!rt_vec_push(&r->plan, page)) return false;
        }
        covered = page->first_row;
    }
    return true;
}

static ramet_status fetch(reading *r, ramet_error *err) {
    rt_file *file = r->view->file;
    const rt_pq_place *const *places = r->plan.items + r->next;
    size_t count = 0;
    size_t bytes = 0;
    while (r->next + count < r->plan.count && (file->remote || bytes < WINDOW_BYTES)) {
        bytes += places[count++]->bytes;
    }
    r->window.len = 0;
    ramet_status status = rt_buffer_resize(&r->window, bytes, err);
    if (status != RAMET_OK) return status;
    r->fetched = r->next + count;
    r->next_bytes = r->window.data;
    if (places[count - 1]->offset + places[count - 1]->bytes - places[0]->offset == bytes) {
        return file->ops->read(file, places[0]->offset, bytes, r->window.data, err);
    }
    rt_range *ranges = rt_malloc_array(count, sizeof *ranges);
    if (!ranges) return rt_no_memory(err);
    size_t range_count = 0;
    for (size_t i = 0, at = 0; i < count; at += places[i++]->bytes) {
        if (i == 0 || places[i - 1]->offset + places[i - 1]->bytes != places[i]->offset) {
            ranges[range_count++] = (rt_range){places[i]->offset, 0, r->window.data + at};
        }
        ranges[range_count - 1].len += places[i]->bytes;
    }
    status = rt_file_read_ranges(file, ranges, range_count, err);
    rt_free(ranges);
    return status;
}

/* The next page of the plan, with its header checked. It lasts until the following call. */
static ramet_status next_page(reading *r, rt_codec codec, rt_pq_page *page, ramet_error *err) {
    ramet_status status = r->next == r->fetched ? fetch(r, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    const rt_pq_place *place = r->plan.items[r->next++];
    const uint8_t *start = r->next_bytes;
    r->next_bytes += place->bytes;
    rt_in in = {start, place->bytes, false};
    if (!rt_pq_page_header_parse(&in, &page->header) ||
        rt_crc32(0, start, place->bytes - in.len) != place->header_crc ||
        (size_t)page->header.stored_bytes != in.len) {
        return rt_fail(err, RAMET_CORRUPT,
                       "the page header at byte %" PRIu64 " does not match its checksum",
                       place->offset);
    }
    page->body = (rt_bytes){in.data, in.len};
    page->codec = codec;
    return RAMET_OK;
}

/* Of a leaf that has a dictionary page. */
static bool reads_indices(const rt_pq_node *leaf) { return leaf->indexed || rt_pq_expands(leaf); }

static ramet_status load_dictionary(reading *r, const rt_pq_node *leaf, rt_pq_leaf_index *index,
                                    rt_pq_dictionary **out, ramet_error *err) {
    rt_pq_page page;
    ramet_status status = next_page(r, index->codec, &page, err);
    if (status == RAMET_OK)
        status = rt_pq_dictionary_read(leaf, &page, reads_indices(leaf), out, err);
    if (status != RAMET_OK) return status;
    rt_pq_dictionary *dictionary = *out;
    size_t bytes = sizeof *dictionary + rt_buffer_footprint(&dictionary->values.items) +
                   rt_buffer_footprint(&dictionary->values.bytes) +
                   dictionary->starts.capacity * sizeof(size_t) +
                   (dictionary->column ? rt_column_footprint(dictionary->column) : 0);
    rt_pq_dictionary *none = NULL;
    if (bytes <= MAX_KEPT_DICTIONARY_BYTES &&
        atomic_compare_exchange_strong(&index->dictionary, &none, dictionary)) {
        rt_ref(dictionary);
        r->view->reader->base.footprint += bytes;
    }
    return RAMET_OK;
}

/* The share of a chunk's `total` that the spans should hold, erring high unless they are all. */
static size_t share_of(const reading *r, int64_t total, size_t item_bytes) {
    double share = (double)RT_MAX(total, 0) * (double)item_bytes;
    if (r->length < r->view->rows) share *= 1.125 * (double)r->length / (double)r->view->rows;
    return (size_t)RT_MIN(share, MAX_RESERVED_BYTES);
}

/* Sizes the output, so that it is not moved as it grows. */
static bool reserve(const reading *r, const rt_pq_node *leaf, const rt_pq_column_meta *meta,
                    rt_pq_rows *rows) {
    size_t width = rows->indices ? 4 : leaf->storage.width;
    size_t per_row = leaf->rep ? rows->stride : 1;
    size_t items = per_row ? RT_MIN(r->length * per_row, MAX_RESERVED_BYTES / width) * width
                           : share_of(r, meta->level_count, width);
    if (!rt_pq_extend(&rows->values.items, items)) return false;
    if (r->length > 1 && !rows->indices && leaf->storage.physical == RT_PQ_BYTE_ARRAY &&
        !rt_pq_extend(&rows->values.bytes, share_of(r, meta->sizes.first, 1))) {
        return false;
    }
    rows->values.items.len = rows->values.bytes.len = 0;
    size_t levels = share_of(r, meta->level_count, 1);
    return rows->stride ||
           (rt_buf_room(&rows->def, levels) && (!leaf->rep || rt_buf_room(&rows->rep, levels)));
}

static ramet_status move(reading *r, size_t count, bool keep, rt_pq_rows *rows, ramet_error *err) {
    if (count == 0) return RAMET_OK;
    ramet_status status = rt_pq_cursor_move(&r->cursor, &count, keep, rows, err);
    if (status != RAMET_OK || count == 0) return status;
    return rt_fail(err, RAMET_CORRUPT, "a page has fewer rows than its index says");
}

static ramet_status read_leaf(reading *r, size_t number, rt_pq_leaf_index *index, rt_pq_rows *rows,
                              ramet_error *err) {
    const rt_pq_node *leaf = r->view->reader->tree.leaves[r->view->node->first_leaf + number];
    rows->stride = index->stride;
    rows->indices = index->dictionary_page.bytes && reads_indices(leaf);
    if (!reserve(r, leaf, &r->view->leaves[number].meta, rows)) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    if (index->dictionary_page.bytes && !rows->dictionary) {
        status = load_dictionary(r, leaf, index, &rows->dictionary, err);
    }
    size_t at = 0;       /* The cursor's row. */
    size_t page_end = 0; /* The row after its page. */
    for (const rt_pq_span *span = r->spans; span < r->spans_end; span++) {
        const size_t end = span->first + span->count;
        for (size_t row = span->first; row < end && status == RAMET_OK; row = at) {
            if (row >= page_end) {
                at = r->plan.items[r->next][0].first_row;
                page_end = r->plan.items[r->next][1].first_row;
                rt_pq_page page;
                status = next_page(r, index->codec, &page, err);
                if (status == RAMET_OK) status = rt_pq_cursor_open(&r->cursor, leaf, &page, err);
            }
            if (status == RAMET_OK) status = move(r, row - at, false, rows, err);
            at = RT_MIN(end, page_end);
            if (status == RAMET_OK) status = move(r, at - row, true, rows, err);
        }
    }
    return status;
}

ramet_status rt_pq_read_spans(const rt_pq_view *view, const rt_pq_span *spans, size_t count,
                              rt_column **out, ramet_error *err) {
    const size_t leaf_count = view->node->leaf_count;
    rt_pq_leaf_index *index = NULL;
    ramet_status status = rt_pq_index_load(view, &index, err);
    if (status != RAMET_OK) return status;
    rt_pq_rows *leaves = rt_calloc(leaf_count, sizeof *leaves);
    if (!leaves) return rt_no_memory(err);
    reading r = {.view = view, .spans = spans, .spans_end = spans + count};
    for (size_t i = 0; i < count; i++) r.length += spans[i].count;
    for (size_t i = 0; i < leaf_count && status == RAMET_OK; i++) {
        if (!plan_leaf(&r, &index[i], &leaves[i])) status = rt_no_memory(err);
    }
    for (size_t i = 0; i < leaf_count && status == RAMET_OK; i++) {
        status = read_leaf(&r, i, &index[i], &leaves[i], err);
    }
    rt_pq_cursor_release(&r.cursor);
    rt_buffer_release(&r.window);
    rt_free(r.plan.items);
    if (status == RAMET_OK) {
        status = (view->coded && leaves->indices ? rt_pq_assemble_coded : rt_pq_assemble)(
            view->node, leaves, r.length, out, err);
    }
    for (size_t i = 0; i < leaf_count; i++) rt_pq_rows_release(&leaves[i]);
    rt_free(leaves);
    return status;
}
