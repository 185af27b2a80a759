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

static ramet_status damaged(const rt_sorted *sorted, const char *how, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s is damaged: %s",
                   rt_file_path_of(sorted->file->kind, sorted->file->id).text, how);
}

ramet_status rt_sorted_malformed(const rt_sorted *sorted, ramet_error *err) {
    return damaged(sorted, "its content is malformed", err);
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
    const rt_fingerprint *fingerprint = &sorted->file->fingerprint;
    if (in->failed || in->len ||
        footer->pages[count].offset != fingerprint->size - fingerprint->footer_bytes) {
        return rt_sorted_malformed(sorted, err);
    }
    footer->prefix = footer->pages[0].fence;
    if (count) footer->prefix.len = rt_bytes_shared(footer->prefix, footer->pages[count - 1].fence);
    for (size_t i = 0; i < count; i++) {
        footer->ranks[i] = rt_bytes_rank(footer->pages[i].fence, footer->prefix.len);
    }
    return RAMET_OK;
}

static ramet_status parse_footer(const rt_sorted *sorted, rt_footer *footer, ramet_error *err) {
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
    footer->value_bytes = rt_get_varint(&in);
    footer->header = rt_get_bytes(&in);
    return parse_pages(sorted, &in, footer, err);
}

static ramet_status load_footer(void *context, void **out, size_t *bytes, ramet_error *err) {
    const rt_sorted *sorted = context;
    rt_footer *footer = rt_object_new(sizeof *footer, destroy_footer);
    if (!footer) return rt_no_memory(err);
    rt_file *file = NULL;
    ramet_status status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (status == RAMET_OK)
        status = rt_file_read_footer(file, &sorted->file->fingerprint, &footer->bytes, err);
    if (status == RAMET_OK) status = parse_footer(sorted, footer, err);
    rt_unref(file);
    if (status != RAMET_OK) {
        rt_unref(footer);
        return status;
    }
    *bytes = sizeof *footer + rt_buffer_footprint(&footer->bytes) +
             footer->page_count * (sizeof *footer->pages + sizeof *footer->ranks);
    *out = footer;
    return RAMET_OK;
}

ramet_status rt_sorted_open(const rt_bases *bases, const rt_sidecar *sidecar, rt_file_kind kind,
                            rt_sorted *out, ramet_error *err) {
    *out = (rt_sorted){bases, &sidecar->file, NULL};
    const rt_fingerprint *fingerprint = &sidecar->file.fingerprint;
    /* Every search needs the footer, so it must not depend on a cache that is off or too small. */
    rt_cache *cache = rt_content_cache();
    if (rt_cache_budget(cache) / 8 <= fingerprint->footer_bytes) cache = rt_file_cache();
    void *footer;
    ramet_status status = rt_cache_get(cache, rt_file_ref_key(bases, &sidecar->file, 0, 0),
                                       load_footer, out, &footer, err);
    if (status != RAMET_OK) return status;
    out->footer = footer;
    if (sidecar->file.kind == RT_FILE_INDEX) kind = RT_FILE_INDEX;
    return out->footer->kind == kind ? RAMET_OK : damaged(out, "it is another kind of index", err);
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

static ramet_status read_bytes(const rt_sorted *sorted, uint64_t offset, size_t len, void *dst,
                               ramet_error *err) {
    rt_file *file;
    ramet_status status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (status != RAMET_OK) return status;
    status = file->ops->read(file, offset, len, dst, err);
    rt_unref(file);
    return status;
}

static ramet_status read_ahead(const page_request *request, uint64_t offset, size_t len, void *dst,
                               ramet_error *err) {
    rt_window *window = request->window;
    if (offset < window->offset || offset + len > window->offset + window->bytes.len) {
        const rt_footer *footer = request->sorted->footer;
        size_t wanted = RT_MIN(4 * window->bytes.len + FIRST_WINDOW_BYTES, MAX_WINDOW_BYTES);
        wanted = RT_MIN(RT_MAX(wanted, len), footer->pages[footer->page_count].offset - offset);
        window->offset = offset;
        window->bytes.len = 0;
        ramet_status status = rt_buffer_resize(&window->bytes, wanted, err);
        if (status == RAMET_OK) {
            status = read_bytes(request->sorted, offset, wanted, window->bytes.data, err);
        }
        if (status != RAMET_OK) {
            rt_buffer_release(&window->bytes);
            return status;
        }
    }
    memcpy(dst, window->bytes.data + (offset - window->offset), len);
    return RAMET_OK;
}

static ramet_status parse_page(const page_request *request, rt_page *page, size_t len,
                               ramet_error *err) {
    if (rt_hash64(page->data, len, 0) != request->sorted->footer->pages[request->index].checksum) {
        return damaged(request->sorted, "a page fails its checksum", err);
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
    ramet_status status = request->window
                              ? read_ahead(request, ref->offset, len, page->data, err)
                              : read_bytes(request->sorted, ref->offset, len, page->data, err);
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
    rt_cache_key key = rt_file_ref_key(sorted->bases, sorted->file, index, 1);
    void *page;
    ramet_status status = rt_cache_get(rt_content_cache(), key, load_page, &request, &page, err);
    if (status == RAMET_OK) *out = page;
    return status;
}

static ramet_status check_size(const rt_sorted *sorted, ramet_error *err) {
    rt_file *file = NULL;
    uint64_t size = 0;
    ramet_status status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &size, err);
    rt_unref(file);
    if (status != RAMET_OK || size == sorted->file->fingerprint.size) return status;
    return damaged(sorted, "its size has changed", err);
}

/* All that is known of the file of an index record is that it ends with a footer. */
static ramet_status check_footer(const rt_sorted *sorted, ramet_error *err) {
    rt_file *file = NULL;
    rt_buffer footer = {0};
    ramet_status status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (status == RAMET_OK)
        status = rt_file_read_footer(file, &sorted->file->fingerprint, &footer, err);
    rt_buffer_release(&footer);
    rt_unref(file);
    return status;
}

ramet_status rt_sidecar_check(const rt_bases *bases, const rt_sidecar *sidecar, ramet_error *err) {
    rt_sorted sorted = {bases, &sidecar->file, NULL};
    rt_window window = {0};
    void *footer = NULL;
    size_t bytes;
    ramet_status status = check_size(&sorted, err);
    if (status == RAMET_OK) status = load_footer(&sorted, &footer, &bytes, err);
    /* A newer kind of index may have a layout of its own. */
    if (sidecar->file.kind == RT_FILE_INDEX &&
        (status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED)) {
        status = check_size(&sorted, err);
        return status == RAMET_OK ? check_footer(&sorted, err) : status;
    }
    sorted.footer = footer;
    for (size_t i = 0; status == RAMET_OK && i < sorted.footer->page_count; i++) {
        void *page = NULL;
        status = load_page(&(page_request){&sorted, i, &window}, &page, &bytes, err);
        rt_unref(page);
    }
    rt_buffer_release(&window.bytes);
    rt_sorted_close(&sorted);
    return status;
}
