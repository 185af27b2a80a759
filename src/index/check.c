/* Checks the bytes of a sidecar. */
#include "index/sections.h"

enum { READ_BYTES = 4 << 20 };

static ramet_status check_entries(const rt_bases *bases, const rt_file_ref *file,
                                  ramet_error *err) {
    rt_entries entries;
    ramet_status status = rt_entries_open(&entries, bases, file, READ_BYTES, err);
    while (status == RAMET_OK && entries.at.valid) status = rt_entries_next(&entries, err);
    rt_entries_close(&entries);
    return status;
}

ramet_status rt_sidecar_check(const rt_bases *bases, const rt_sidecar *sidecar, ramet_error *err) {
    const rt_file_ref *ref = &sidecar->file;
    rt_file *file = NULL;
    rt_buffer footer = {0};
    uint64_t size = 0;
    ramet_status status = rt_file_ref_open(bases, ref, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &size, err);
    if (status == RAMET_OK && size != ref->fingerprint.size) {
        status = rt_sorted_damaged(&(rt_sorted){.file = ref}, "its size has changed", err);
    }
    rt_sorted sorted = {0};
    rt_window window = {.ahead = 1, .end = size, .once = true};
    bool opaque = false;
    if (status == RAMET_OK && ref->kind == RT_FILE_INDEX) {
        /* A newer kind of index may have a layout of its own, which only ends with a footer. */
        status = rt_sorted_open_at(bases, ref, NULL, ref->kind, &window, &sorted, err);
        opaque = status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED;
    }
    if (opaque) status = rt_file_read_footer(file, &ref->fingerprint, &footer, err);
    if (status == RAMET_OK && !opaque) status = check_entries(bases, ref, err);
    rt_sorted_close(&sorted);
    rt_buffer_release(&window.bytes);
    rt_buffer_release(&footer);
    rt_unref(file);
    return status;
}
