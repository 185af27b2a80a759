/* The sorted file that every sidecar is: entries of a key and a value in the order of their keys,
 * which may repeat. docs/format/sidecars.md has the bytes. */
#ifndef RT_INDEX_SORTED_H
#define RT_INDEX_SORTED_H

#include "base/limits.h"
#include "index/bloom.h"
#include "index/index.h"
#include "index/sort.h"

enum {
    RT_SORTED_VERSION = 1,
    RT_SORTED_PAGE_BYTES = 4096, /* A page ends with the entry that takes it past this. */
    RT_SORTED_RESTART = 16       /* Every so many entries, one has its whole key. */
};

/* rt_copy() for keys and values, which are mostly too short to be worth a call. */
static inline void rt_copy_short(uint8_t *dst, const uint8_t *src, size_t len) {
    if (len > 16) {
        memcpy(dst, src, len);
    } else if (len >= 8) {
        rt_store64(dst, rt_load64(src));
        rt_store64(dst + len - 8, rt_load64(src + len - 8));
    } else if (len >= 4) {
        rt_store32(dst, rt_load32(src));
        rt_store32(dst + len - 4, rt_load32(src + len - 4));
    } else {
        for (size_t i = 0; i < len; i++) dst[i] = src[i];
    }
}

/* ---- Writing ---- */

typedef struct {
    rt_file_ref file;
    rt_sink *sink;
    size_t value_bytes;
    rt_buf out; /* Whole pages, and then the open one. */
    size_t page_start;
    size_t page_entries;
    size_t page_count;
    uint16_t restarts[RT_SORTED_PAGE_BYTES / RT_SORTED_RESTART];
    rt_bytes last;
    rt_buf directory;
    rt_bloom bloom;
    uint64_t hashes[16]; /* Keys on their way into the filter, while their lines are fetched. */
    size_t hash_count;
} rt_sorted_writer;

/* `value_bytes` is the size of every value, or 0 if they vary. `bloom_keys` is about the number of
 * keys, or 0 for no filter. Release the writer whatever the result. */
ramet_status rt_sorted_start(rt_sorted_writer *writer, rt_staging *staging, rt_file_kind kind,
                             size_t value_bytes, size_t bloom_keys, ramet_error *err);
/* `key` must stay in place until the next add or the finish has returned. */
ramet_status rt_sorted_add(rt_sorted_writer *writer, rt_bytes key, rt_bytes value,
                           ramet_error *err);
/* Gives the next entry a page of its own. */
ramet_status rt_sorted_end_page(rt_sorted_writer *writer, ramet_error *err);
/* `header` is for the file's reader. */
ramet_status rt_sorted_finish(rt_sorted_writer *writer, rt_bytes header, rt_sidecar *out,
                              ramet_error *err);
/* For a file of several sections (index/sections.h). The first gives the entries that follow a
 * filter. The second writes the pages so far, appends their footer to `footer`, and starts afresh.
 */
ramet_status rt_sorted_filter(rt_sorted_writer *writer, size_t bloom_keys, ramet_error *err);
ramet_status rt_sorted_cut(rt_sorted_writer *writer, rt_file_kind kind, rt_bytes header,
                           rt_buf *footer, ramet_error *err);
void rt_sorted_release(rt_sorted_writer *writer);

/* Rows as values: the `value_bytes` that hold any number below `rows`. */
static inline size_t rt_row_bytes(uint64_t rows) {
    return (size_t)(71 - __builtin_clzll(rows | 1)) / 8;
}

static inline ramet_status rt_sorted_add_row(rt_sorted_writer *writer, rt_bytes key, uint64_t row,
                                             ramet_error *err) {
    return rt_sorted_add(writer, key, (rt_bytes){(const uint8_t *)&row, writer->value_bytes}, err);
}

/* ---- Reading ---- */

typedef struct {
    uint64_t offset;
    uint64_t checksum;
    rt_bytes fence; /* No key of the page is greater, and no key of the next is less. */
} rt_page_ref;

/* Immutable and shared. */
typedef struct {
    rt_object object;
    rt_buffer bytes;
    rt_file_kind kind;
    size_t value_bytes;
    rt_bytes header;
    rt_bloom bloom;
    size_t page_count;
    rt_page_ref *pages; /* One more than that, for the offset at which the last ends. */
    rt_bytes prefix;    /* Of every fence. */
    uint64_t *ranks;    /* Of each fence, after the prefix. */
} rt_footer;

/* An open file, or a section of one. Threads may share it. It borrows `bases` and `file`. */
typedef struct {
    const rt_bases *bases;
    const rt_file_ref *file;
    rt_footer *footer;
    uint64_t offset; /* Of its first page. */
} rt_sorted;

/* Bytes of a file that were read ahead. All zero is empty, and reads further with each miss. */
typedef struct {
    rt_buffer bytes;
    uint64_t offset;
    size_t ahead; /* If set, a miss reads this much, */
    uint64_t end; /* but not past here, or if that is 0 past the pages. */
    bool once;    /* What is read through it passes the cache by, and footers lose their filters. */
} rt_window;

/* Where a section lies. */
typedef struct {
    uint64_t offset;    /* Of its first page. */
    rt_fingerprint end; /* As if the file ended with its footer. */
} rt_section;

/* RAMET_CORRUPT if it is not of that kind. Close it whatever the result. */
ramet_status rt_sorted_open(const rt_bases *bases, const rt_sidecar *sidecar, rt_file_kind kind,
                            rt_sorted *out, ramet_error *err);
/* The same for a section, or if that is NULL for the whole file. `window` may be NULL. */
ramet_status rt_sorted_open_at(const rt_bases *bases, const rt_file_ref *file,
                               const rt_section *section, rt_file_kind kind, rt_window *window,
                               rt_sorted *out, ramet_error *err);
static inline void rt_sorted_close(rt_sorted *sorted) { rt_unref(sorted->footer); }
/* Both give RAMET_CORRUPT, naming the file. */
ramet_status rt_sorted_damaged(const rt_sorted *sorted, const char *how, ramet_error *err);
ramet_status rt_sorted_malformed(const rt_sorted *sorted, ramet_error *err);
/* The first page that may hold a key that is at least `key`; `page_count` if none does. */
size_t rt_sorted_page_of(const rt_sorted *sorted, rt_bytes key);

/* Immutable and shared. */
typedef struct {
    rt_object object;
    uint32_t entry_bytes;
    uint16_t restart_count;
    uint8_t data[];
} rt_page;

/* In the content cache, of the page at that offset in the file. */
static inline rt_cache_key rt_sorted_page_key(const rt_sorted *sorted, uint64_t offset) {
    return rt_file_ref_key(sorted->bases, sorted->file, offset, 1);
}

/* Gives many pages, each of which the caller releases, also on failure. Those of a remote file
 * that are not cached are fetched together. */
ramet_status rt_sorted_pages(const rt_sorted *sorted, const uint32_t *indices, size_t count,
                             rt_page **out, ramet_error *err);
/* `window` may be NULL. */
ramet_status rt_sorted_page(const rt_sorted *sorted, size_t index, rt_window *window, rt_page **out,
                            ramet_error *err);

typedef struct {
    const rt_sorted *sorted;
    rt_page *page;
    size_t page_index;
    rt_in rest;       /* The page's entries after this one. */
    rt_window window; /* For walking; for seeking too, if it has `ahead`. */
    bool valid;       /* False after the last entry. */
    rt_bytes key;
    rt_bytes value;
    uint8_t key_room[RT_MAX_KEY_BYTES];
} rt_cursor;

void rt_cursor_start(rt_cursor *cursor, const rt_sorted *sorted);
/* Puts a started cursor before the first entry of another section, keeping its window. */
void rt_cursor_enter(rt_cursor *cursor, const rt_sorted *sorted);
/* Moves to the first entry whose key is at least `key`, which is not the cursor's own. */
ramet_status rt_cursor_seek(rt_cursor *cursor, rt_bytes key, ramet_error *err);
/* The same, given rt_sorted_page_of(). */
ramet_status rt_cursor_seek_in(rt_cursor *cursor, size_t page, rt_bytes key, ramet_error *err);
ramet_status rt_cursor_next(rt_cursor *cursor, ramet_error *err);
void rt_cursor_release(rt_cursor *cursor);

static inline bool rt_cursor_is_at(const rt_cursor *cursor, rt_bytes key) {
    return cursor->valid && rt_bytes_equal(cursor->key, key);
}

/* What rt_sorted_add_row() stored. */
static inline uint64_t rt_cursor_row(const rt_cursor *cursor) {
    uint64_t row = 0;
    for (size_t i = cursor->value.len; i-- > 0;) row = row << 8 | cursor->value.data[i];
    return row;
}

#endif
