/* Decoding pages, ours and anyone's. A cursor moves forwards through one data page, so it needs
 * memory for no more than the page itself, however many values that claims. */
#ifndef RT_FORMAT_PARQUET_PAGE_H
#define RT_FORMAT_PARQUET_PAGE_H

#include "format/parquet/values.h"

enum { RT_PQ_LEVEL_WINDOW = 1024 };

/* A stored page. RT_BUFFER_PADDING readable bytes follow its body. */
typedef struct {
    rt_pq_page_header header;
    rt_bytes body;
    rt_codec codec;
} rt_pq_page;

typedef struct {
    rt_pq_rle rle;
    bool legacy; /* BIT_PACKED, with the high bit first, in `rle.in`. */
} rt_pq_levels;

/* Zero it before its first page. It keeps its memory from one page to the next. */
typedef struct {
    const rt_pq_node *leaf;
    rt_buffer inflated;
    size_t levels_left; /* Those after the window. */
    rt_pq_levels def_levels;
    rt_pq_levels rep_levels;
    size_t window_at;
    size_t window_end;
    int64_t encoding;
    rt_in in;        /* Plain values, split streams, or the bytes of delta-encoded arrays. */
    size_t position; /* The next value of plain booleans and of split streams. */
    rt_pq_rle rle;
    rt_pq_delta delta;
    rt_pq_delta prefixes;
    rt_buf previous; /* The value that the next prefix is taken from. */
    uint8_t def[RT_PQ_LEVEL_WINDOW];
    uint8_t rep[RT_PQ_LEVEL_WINDOW];
} rt_pq_cursor;

/* Both check the page's CRC, if it has one. A cursor borrows the page's body. */
ramet_status rt_pq_dictionary_read(const rt_pq_node *leaf, const rt_pq_page *page, bool as_column,
                                   rt_pq_dictionary **out, ramet_error *err);
ramet_status rt_pq_cursor_open(rt_pq_cursor *cursor, const rt_pq_node *leaf, const rt_pq_page *page,
                               ramet_error *err);
void rt_pq_cursor_release(rt_pq_cursor *cursor);

static inline bool rt_pq_cursor_done(const rt_pq_cursor *cursor) {
    return cursor->levels_left == 0 && cursor->window_at == cursor->window_end;
}

/* Moves to the end of the page, or to the start of the row after the next `*wanted`, and lowers
 * `*wanted` by the rows that began. What it passes is added to `rows` if `keep` is set. */
ramet_status rt_pq_cursor_move(rt_pq_cursor *cursor, size_t *wanted, bool keep, rt_pq_rows *rows,
                               ramet_error *err);

/* The values alone. They start at `cursor->in`. */
ramet_status rt_pq_decoder_open(rt_pq_cursor *cursor, ramet_error *err);
ramet_status rt_pq_decode(rt_pq_cursor *cursor, size_t count, bool keep, rt_pq_rows *rows,
                          ramet_error *err);

#endif
