/* Loading many pages of a sorted file at once. */
#include <stdlib.h>

#include "index/sorted.h"

static int by_offset(const void *a, const void *b) {
    return ((const rt_range *)a)->offset < ((const rt_range *)b)->offset ? -1 : 1;
}

/* Reads the pages that `pages` lacks into one buffer, in the order given. */
static ramet_status read_missing(const rt_sorted *sorted, const uint32_t *indices, size_t count,
                                 rt_page *const *pages, rt_buffer *out, ramet_error *err) {
    rt_range *ranges = rt_malloc_array(count, sizeof *ranges);
    if (!ranges) return rt_no_memory(err);
    size_t missing = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const rt_page_ref *ref = &sorted->footer->pages[indices[i]];
        if (pages[i]) continue;
        ranges[missing] =
            (rt_range){sorted->offset + ref->offset, ref[1].offset - ref->offset, NULL};
        bytes += ranges[missing++].len;
    }
    rt_file *file = NULL;
    ramet_status status = missing ? rt_buffer_new(bytes, out, err) : RAMET_OK;
    if (missing && status == RAMET_OK)
        status = rt_file_ref_open(sorted->bases, sorted->file, &file, err);
    if (missing && status == RAMET_OK) {
        for (size_t i = 0, at = 0; i < missing; at += ranges[i++].len)
            ranges[i].dst = out->data + at;
        qsort(ranges, missing, sizeof *ranges, by_offset);
        status = rt_file_read_ranges(file, ranges, missing, err);
    }
    rt_unref(file);
    rt_free(ranges);
    return status;
}

ramet_status rt_sorted_pages(const rt_sorted *sorted, const uint32_t *indices, size_t count,
                             rt_page **out, ramet_error *err) {
    enum { AT_ONCE = 64 };
    for (size_t done = 0; done < count; done += AT_ONCE) {
        rt_cache_key keys[AT_ONCE];
        size_t some = RT_MIN(count - done, AT_ONCE);
        for (size_t i = 0; i < some; i++) {
            keys[i] = rt_sorted_page_key(sorted, 0);
            keys[i].first = sorted->offset + sorted->footer->pages[indices[done + i]].offset;
        }
        rt_cache_find_many(rt_content_cache(), keys, some, (void **)out + done);
    }
    rt_buffer read = {0};
    bool remote = rt_bases_is_remote(sorted->bases, sorted->file->base);
    ramet_status status = remote ? read_missing(sorted, indices, count, out, &read, err) : RAMET_OK;
    for (size_t i = 0, at = 0; i < count && status == RAMET_OK; i++) {
        if (out[i]) continue;
        const rt_page_ref *ref = &sorted->footer->pages[indices[i]];
        rt_window window = {
            .bytes = {remote ? read.data + at : NULL, ref[1].offset - ref->offset, NULL},
            .offset = sorted->offset + ref->offset};
        at += window.bytes.len;
        status = rt_sorted_page(sorted, indices[i], remote ? &window : NULL, &out[i], err);
    }
    rt_buffer_release(&read);
    return status;
}
