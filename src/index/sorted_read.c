/* Loads the footer and the pages of a sorted file. They are cached under the digest of the footer,
 * which holds the checksum of every page and so names the whole content. */
#include "base/cache.h"
#include "index/sorted.h"

enum {
    TRAILER_BYTES = 6,
    PAGE_REF_BYTES = 10, /* The least that a page takes in the footer. */
    FIRST_WINDOW_BYTES = 16 << 10,
    MAX_WINDOW_BYTES = 4 << 20
};

ramet_status rt_sorted_damaged(const rt_sorted *sorted, const char *how, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s is damaged: %s",
                   rt_file_path_of(sorted->file->kind, sorted->file->id).text, how);
}

ramet_status rt_sorted_malformed(const rt_sorted *sorted, ramet_error *err) {
    return rt_sorted_damaged(sorted, "its content is malformed", err);
}

static ramet_status read_bytes(const rt_sorted *sorted, uint64_t offset, size_t len, void *dst,
                               ramet_error *err) {
    rt_file *file;
    ramet_status status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (status != RAMET_OK) return status;
    status = file->ops->read(file, offset, len, dst, err);
    rt_unref(file);
    return status;
}

static ramet_status fill_window(const rt_sorted *sorted, rt_window *window, uint64_t offset,
                                size_t len, ramet_error *err) {
    const rt_footer *footer = sorted->footer;
    uint64_t end =
        window->end ? window->end : sorted->offset + footer->pages[footer->page_count].offset;
    size_t ahead = window->ahead
                       ? window->ahead
                       : RT_MIN(4 * window->bytes.len + FIRST_WINDOW_BYTES, MAX_WINDOW_BYTES);
    /* A small file takes one read, although its footer is wanted first. */
    window->offset = sorted->file->fingerprint.size <= window->ahead && window->once ? 0 : offset;
    end = RT_MAX(RT_MIN(end, window->offset + ahead), offset + len);
    window->bytes.len = 0;
    ramet_status status = rt_buffer_resize(&window->bytes, end - window->offset, err);
    if (status == RAMET_OK)
        status = read_bytes(sorted, window->offset, window->bytes.len, window->bytes.data, err);
    if (status != RAMET_OK) rt_buffer_release(&window->bytes);
    return status;
}

static ramet_status read_through(const rt_sorted *sorted, rt_window *window, uint64_t offset,
                                 size_t len, void *dst, ramet_error *err) {
    uint64_t size = sorted->file->fingerprint.size;
    if (len == 0 || len > size || offset > size - len) return rt_sorted_malformed(sorted, err);
    if (!window || (window->ahead && len > window->ahead))
        return read_bytes(sorted, offset, len, dst, err);
    if (offset < window->offset || offset + len > window->offset + window->bytes.len) {
        ramet_status status = fill_window(sorted, window, offset, len, err);
        if (status != RAMET_OK) return status;
    }
    memcpy(dst, window->bytes.data + (offset - window->offset), len);
    return RAMET_OK;
}

static void destroy_footer(void *object) {
    rt_footer *footer = object;
    rt_buffer_release(&footer->bytes);
    rt_free(footer->pages);
    rt_free(footer->ranks);
}

static ramet_status parse_pages(const rt_sorted *sorted, rt_in *in, rt_footer *footer,
                                ramet_error *err) {
    size_t count = rt_get_count(in, PAGE_REF_BYTES);
    footer->pages = rt_calloc(count + 1, sizeof *footer->pages);
    footer->ranks = rt_malloc_array(count, sizeof *footer->ranks);
    if (!footer->pages || !footer->ranks) return rt_no_memory(err);
    footer->page_count = count;
    for (rt_page_ref *page = footer->pages; page < footer->pages + count; page++) {
        uint64_t len = rt_get_varint(in);
        if (len < sizeof(uint16_t) || len > MAX_WINDOW_BYTES) rt_in_fail(in);
        page[1].offset = page->offset + len;
        page->checksum = rt_get_u64(in);
        page->fence = rt_get_bytes(in);
    }
    if (in->failed || in->len) return rt_sorted_malformed(sorted, err);
    footer->prefix = footer->pages[0].fence;
    if (count) footer->prefix.len = rt_bytes_shared(footer->prefix, footer->pages[count - 1].fence);
    for (size_t i = 0; i < count; i++) {
        footer->ranks[i] = rt_bytes_rank(footer->pages[i].fence, footer->prefix.len);
    }
    return RAMET_OK;
}

static ramet_status drop_filter(rt_footer *footer, rt_in *rest, ramet_error *err) {
    rt_buffer copy;
    ramet_status status = rt_buffer_new(rest->len, &copy, err);
    if (status != RAMET_OK) return status;
    rt_copy(copy.data, rest->data, rest->len);
    rt_buffer_release(&footer->bytes);
    footer->bytes = copy;
    footer->bloom = (rt_bloom){0};
    rest->data = copy.data;
    return RAMET_OK;
}

static ramet_status parse_footer(const rt_sorted *sorted, rt_footer *footer, bool filtered,
                                 ramet_error *err) {
    if (footer->bytes.len < TRAILER_BYTES) return rt_sorted_malformed(sorted, err);
    rt_in in = {footer->bytes.data, footer->bytes.len - TRAILER_BYTES, false};
    rt_in trailer = {in.data + in.len, TRAILER_BYTES, false};
    footer->bloom = (rt_bloom){footer->bytes.data, rt_get_u32(&trailer)};
    footer->kind = rt_get_u8(&trailer);
    uint8_t version = rt_get_u8(&trailer);
    if (version != RT_SORTED_VERSION) {
        return rt_fail(err, RAMET_UNSUPPORTED, "%s has index version %u; use a newer Ramet",
                       rt_file_path_of(sorted->file->kind, sorted->file->id).text, version);
    }
    rt_get(&in, (uint64_t)footer->bloom.count * RT_BLOOM_LINE_BYTES);
    ramet_status status = filtered ? RAMET_OK : drop_filter(footer, &in, err);
    if (status != RAMET_OK) return status;
    footer->value_bytes = rt_get_varint(&in);
    footer->header = rt_get_bytes(&in);
    return parse_pages(sorted, &in, footer, err);
}

typedef struct {
    const rt_sorted *sorted;
    const rt_fingerprint *end;
    rt_window *window;
} footer_request;

static ramet_status read_footer(const footer_request *request, rt_buffer *out, ramet_error *err) {
    const rt_fingerprint *end = request->end;
    if (end->footer_bytes > end->size) return rt_sorted_malformed(request->sorted, err);
    ramet_status status = rt_buffer_new(end->footer_bytes, out, err);
    if (status == RAMET_OK)
        status = read_through(request->sorted, request->window, end->size - out->len, out->len,
                              out->data, err);
    if (status != RAMET_OK || rt_digest_equal(rt_hash128(out->data, out->len), end->digest))
        return status;
    return rt_sorted_damaged(request->sorted, "a footer fails its checksum", err);
}

static ramet_status load_footer(void *context, void **out, size_t *bytes, ramet_error *err) {
    const footer_request *request = context;
    rt_footer *footer = rt_object_new(sizeof *footer, destroy_footer);
    if (!footer) return rt_no_memory(err);
    ramet_status status = read_footer(request, &footer->bytes, err);
    if (status == RAMET_OK)
        status =
            parse_footer(request->sorted, footer, !request->window || !request->window->once, err);
    if (status != RAMET_OK) {
        rt_unref(footer);
        return status;
    }
    *bytes = sizeof *footer + rt_buffer_footprint(&footer->bytes) +
             footer->page_count * (sizeof *footer->pages + sizeof *footer->ranks);
    *out = footer;
    return RAMET_OK;
}

/* For what every search of a file needs, which must not depend on a cache that is off or small. */
static rt_cache *steady_cache(uint64_t bytes) {
    return rt_cache_budget(rt_content_cache()) / 8 > bytes ? rt_content_cache() : rt_file_cache();
}

/* The pages of a whole file end at its footer, and only sections may come before them. */
static ramet_status place_pages(rt_sorted *sorted, ramet_error *err) {
    const rt_footer *footer = sorted->footer;
    uint64_t end = sorted->file->fingerprint.size - sorted->file->fingerprint.footer_bytes;
    uint64_t len = footer->pages[footer->page_count].offset;
    sorted->offset = end - len;
    return len == end || (len < end && footer->kind == RT_FILE_SPAN)
               ? RAMET_OK
               : rt_sorted_malformed(sorted, err);
}

ramet_status rt_sorted_open_at(const rt_bases *bases, const rt_file_ref *file,
                               const rt_section *section, rt_file_kind kind, rt_window *window,
                               rt_sorted *out, ramet_error *err) {
    *out = (rt_sorted){bases, file, NULL, section ? section->offset : 0};
    footer_request request = {out, section ? &section->end : &file->fingerprint, window};
    rt_cache *cache = section ? rt_content_cache() : steady_cache(file->fingerprint.footer_bytes);
    void *footer;
    size_t bytes;
    ramet_status status =
        window && window->once
            ? load_footer(&request, &footer, &bytes, err)
            : rt_cache_get(cache,
                           rt_file_ref_key(bases, file, section ? section->end.size + 1 : 0, 0),
                           load_footer, &request, &footer, err);
    if (status != RAMET_OK) return status;
    out->footer = footer;
    if (file->kind == RT_FILE_INDEX) kind = RT_FILE_INDEX;
    if (out->footer->kind != kind)
        return rt_sorted_damaged(out, "it is another kind of index", err);
    return section ? RAMET_OK : place_pages(out, err);
}

ramet_status rt_sorted_open(const rt_bases *bases, const rt_sidecar *sidecar, rt_file_kind kind,
                            rt_sorted *out, ramet_error *err) {
    return rt_sorted_open_at(bases, &sidecar->file, NULL, kind, NULL, out, err);
}

size_t rt_sorted_page_of(const rt_sorted *sorted, rt_bytes key) {
    const rt_footer *footer = sorted->footer;
    if (footer->page_count == 0 || rt_bytes_shared(key, footer->prefix) < footer->prefix.len) {
        return rt_bytes_compare(key, footer->prefix) < 0 ? 0 : footer->page_count;
    }
    uint64_t rank = rt_bytes_rank(key, footer->prefix.len);
    size_t first = 0;
    for (size_t count = footer->page_count + 1; count > 1; count -= count / 2) {
        size_t probe = first + count / 2 - 1;
        bool before = footer->ranks[probe] < rank;
        if (__builtin_expect(footer->ranks[probe] == rank, false)) {
            before = rt_bytes_compare(footer->pages[probe].fence, key) < 0;
        }
        first += before * (count / 2);
    }
    return first;
}

typedef struct {
    const rt_sorted *sorted;
    size_t index;
    rt_window *window;
} page_request;

static ramet_status parse_page(const page_request *request, rt_page *page, size_t len,
                               ramet_error *err) {
    if (rt_hash64(page->data, len, 0) != request->sorted->footer->pages[request->index].checksum) {
        return rt_sorted_damaged(request->sorted, "a page fails its checksum", err);
    }
    rt_in in = {page->data, len, false};
    rt_get_into(&in, &page->restart_count, sizeof page->restart_count);
    rt_get(&in, page->restart_count * sizeof(uint16_t));
    page->entry_bytes = (uint32_t)in.len;
    return page->restart_count && in.len ? RAMET_OK : rt_sorted_malformed(request->sorted, err);
}

static ramet_status load_page(void *context, void **out, size_t *bytes, ramet_error *err) {
    const page_request *request = context;
    const rt_page_ref *ref = &request->sorted->footer->pages[request->index];
    size_t len = ref[1].offset - ref->offset;
    rt_page *page = rt_object_new(sizeof *page + len, NULL);
    if (!page) return rt_no_memory(err);
    ramet_status status = read_through(request->sorted, request->window,
                                       request->sorted->offset + ref->offset, len, page->data, err);
    if (status == RAMET_OK) status = parse_page(request, page, len, err);
    if (status != RAMET_OK) {
        rt_unref(page);
        return status;
    }
    *bytes = sizeof *page + len;
    *out = page;
    return RAMET_OK;
}

ramet_status rt_sorted_page(const rt_sorted *sorted, size_t index, rt_window *window, rt_page **out,
                            ramet_error *err) {
    page_request request = {sorted, index, window};
    const rt_footer *footer = sorted->footer;
    bool is_root = footer->kind == RT_FILE_SPAN;
    rt_cache *cache =
        is_root ? steady_cache(footer->pages[footer->page_count].offset) : rt_content_cache();
    rt_cache_key key = rt_sorted_page_key(sorted, sorted->offset + footer->pages[index].offset);
    void *page;
    size_t bytes;
    ramet_status status = window && window->once
                              ? load_page(&request, &page, &bytes, err)
                              : rt_cache_get(cache, key, load_page, &request, &page, err);
    if (status == RAMET_OK) *out = page;
    return status;
}
