#include "index/sections.h"

enum { SHELF_BYTES = 4 << 20 };

ramet_status rt_sections_start(rt_sections_writer *writer, rt_staging *staging, size_t value_bytes,
                               ramet_error *err) {
    *writer = (rt_sections_writer){0};
    return rt_sorted_start(&writer->entries, staging, RT_FILE_SPAN, value_bytes, 0, err);
}

static ramet_status shelve(rt_sections_writer *writer, ramet_error *err) {
    rt_sink *sink = writer->entries.sink;
    size_t len = writer->footers.len;
    for (; writer->shelved < writer->sections.count; writer->shelved++) {
        writer->sections.items[writer->shelved].end.size += sink->size;
    }
    writer->footers.len = 0;
    return len ? sink->ops->write(sink, writer->footers.data, len, err) : RAMET_OK;
}

ramet_status rt_sections_cut(rt_sections_writer *writer, ramet_error *err) {
    rt_buf *footers = &writer->footers;
    size_t before = footers->len;
    ramet_status status = rt_keys_push(&writer->last_keys, writer->entries.last, err);
    if (status == RAMET_OK)
        status = rt_sorted_cut(&writer->entries, RT_FILE_KEYS, (rt_bytes){0}, footers, err);
    if (status != RAMET_OK) return status;
    size_t len = footers->len - before;
    rt_section section = {writer->start,
                          {footers->len, (uint32_t)len, rt_hash128(footers->data + before, len)}};
    if (!rt_vec_push(&writer->sections, section)) return rt_no_memory(err);
    if (footers->len >= SHELF_BYTES) status = shelve(writer, err);
    writer->start = writer->entries.sink->size;
    return status;
}

ramet_status rt_sections_finish(rt_sections_writer *writer, rt_bytes header, rt_sidecar *out,
                                ramet_error *err) {
    ramet_status status = shelve(writer, err);
    rt_buf *value = &writer->footers;
    writer->entries.value_bytes = 0;
    for (size_t i = 0; i < writer->sections.count && status == RAMET_OK; i++) {
        const rt_section *section = &writer->sections.items[i];
        value->len = 0;
        rt_put_varint(value, section->offset);
        rt_put_varint(value, section->end.size);
        rt_put_varint(value, section->end.footer_bytes);
        rt_put(value, &section->end.digest, sizeof section->end.digest);
        if (value->failed) return rt_no_memory(err);
        status = rt_sorted_add(&writer->entries, rt_keys_at(&writer->last_keys, i),
                               rt_buf_bytes(value), err);
    }
    return status == RAMET_OK ? rt_sorted_finish(&writer->entries, header, out, err) : status;
}

void rt_sections_release(rt_sections_writer *writer) {
    rt_sorted_release(&writer->entries);
    rt_keys_release(&writer->last_keys);
    rt_free(writer->sections.items);
    rt_buf_release(&writer->footers);
}

ramet_status rt_section_at(const rt_cursor *root, rt_section *out, ramet_error *err) {
    rt_in in = rt_in_of(root->value);
    out->offset = rt_get_varint(&in);
    out->end.size = rt_get_varint(&in);
    uint64_t footer_bytes = rt_get_varint(&in);
    out->end.footer_bytes = (uint32_t)footer_bytes;
    rt_get_into(&in, &out->end.digest, sizeof out->end.digest);
    bool fits = out->end.size <= root->sorted->offset && out->offset <= out->end.size &&
                footer_bytes <= RT_MIN(out->end.size - out->offset, UINT32_MAX);
    return fits && !in.failed && !in.len ? RAMET_OK : rt_sorted_malformed(root->sorted, err);
}

static ramet_status next_section(rt_entries *entries, ramet_error *err) {
    rt_section section;
    ramet_status status = rt_cursor_next(&entries->listing, err);
    if (status != RAMET_OK || !entries->listing.valid) return status;
    status = rt_section_at(&entries->listing, &section, err);
    if (status != RAMET_OK) return status;
    rt_sorted_close(&entries->section);
    status = rt_sorted_open_at(entries->root.bases, entries->root.file, &section, RT_FILE_KEYS,
                               &entries->footers, &entries->section, err);
    if (status != RAMET_OK) return status;
    rt_cursor_enter(&entries->at, &entries->section);
    status = rt_cursor_next(&entries->at, err);
    return status != RAMET_OK || entries->at.valid ? status
                                                   : rt_sorted_malformed(&entries->root, err);
}

ramet_status rt_entries_open(rt_entries *entries, const rt_bases *bases, const rt_file_ref *file,
                             size_t ahead, ramet_error *err) {
    const rt_window window = {.ahead = ahead, .end = file->fingerprint.size, .once = true};
    bool sectioned = file->kind == RT_FILE_SPAN;
    rt_cursor *outer = sectioned ? &entries->listing : &entries->at;
    entries->section = (rt_sorted){0};
    rt_cursor_start(&entries->listing, NULL);
    rt_cursor_start(&entries->at, NULL);
    entries->footers = entries->listing.window = entries->at.window = window;
    ramet_status status =
        rt_sorted_open_at(bases, file, NULL, file->kind, &outer->window, &entries->root, err);
    if (status != RAMET_OK) return status;
    rt_cursor_enter(outer, &entries->root);
    return sectioned ? next_section(entries, err) : rt_cursor_next(outer, err);
}

ramet_status rt_entries_next(rt_entries *entries, ramet_error *err) {
    ramet_status status = rt_cursor_next(&entries->at, err);
    return status != RAMET_OK || entries->at.valid || !entries->listing.valid
               ? status
               : next_section(entries, err);
}

void rt_entries_close(rt_entries *entries) {
    rt_cursor_release(&entries->at);
    rt_cursor_release(&entries->listing);
    rt_buffer_release(&entries->footers.bytes);
    rt_sorted_close(&entries->section);
    rt_sorted_close(&entries->root);
}
