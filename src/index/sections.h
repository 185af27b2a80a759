/* A sorted file of any size. It is a series of sections, each a small sorted file with its own
 * filter, and then a root that lists them. So a search reads a few small pieces however large the
 * whole is, and neither reading nor writing holds much in memory. Equal keys share a section. */
#ifndef RT_INDEX_SECTIONS_H
#define RT_INDEX_SECTIONS_H

#include "index/sorted.h"

typedef struct {
    rt_sorted_writer entries; /* Add each section's to this. */
    uint64_t start;           /* Of the open section. */
    rt_keys last_keys;
    RT_VEC(rt_section) sections;
    /* Footers are written many at a time, so that one remote read gets many filters. */
    rt_buf footers;
    size_t shelved; /* The sections whose footers have been written. */
} rt_sections_writer;

/* Release the writer whatever the result. */
ramet_status rt_sections_start(rt_sections_writer *writer, rt_staging *staging, size_t value_bytes,
                               ramet_error *err);
/* Ends a section, which has some entry. */
ramet_status rt_sections_cut(rt_sections_writer *writer, ramet_error *err);
/* `header` goes in the root. */
ramet_status rt_sections_finish(rt_sections_writer *writer, rt_bytes header, rt_sidecar *out,
                                ramet_error *err);
void rt_sections_release(rt_sections_writer *writer);

/* The section that a cursor on the root is at. The cursor's key is the last of that section. */
ramet_status rt_section_at(const rt_cursor *root, rt_section *out, ramet_error *err);

/* Reads every entry of a sorted file, with or without sections, in long reads and past the cache.
 * It must not be moved. All zero is closed. */
typedef struct {
    rt_sorted root;
    rt_sorted section;
    rt_window footers;
    rt_cursor listing; /* On the root, if the file has sections. */
    rt_cursor at;
} rt_entries;

/* Moves to the first entry. It borrows `bases` and `file`, and reads `ahead` bytes at a time. Close
 * it whatever the result. */
ramet_status rt_entries_open(rt_entries *entries, const rt_bases *bases, const rt_file_ref *file,
                             size_t ahead, ramet_error *err);
ramet_status rt_entries_next(rt_entries *entries, ramet_error *err);
void rt_entries_close(rt_entries *entries);

#endif
