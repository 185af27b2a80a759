/* Copying stretches of rows into one column, and other parts that this layer's files share. */
#ifndef RT_ARROW_JOIN_H
#define RT_ARROW_JOIN_H

#include "arrow/column.h"

/* Rows of a column, or nulls if `column` is NULL. */
typedef struct {
    const rt_column *column;
    size_t first;
    size_t count;
} rt_span;

/* The rows of `spans`, in order. RAMET_INVALID means that one column cannot hold them all, and
 * sets `fit`, which may be NULL, to a smaller number of rows that is worth trying. */
ramet_status rt_column_join(const rt_type *type, const rt_span *spans, size_t count,
                            rt_column **out, size_t *fit, ramet_error *err);
/* The part of that for dictionaries: fills in the indices and entries of `column`. */
ramet_status rt_dictionary_join(rt_column *column, const rt_span *spans, size_t count, size_t *fit,
                                ramet_error *err);
/* A copy in which nothing lies under the nulls but empty ranges, zeros and more nulls. */
ramet_status rt_column_blank(const rt_column *column, rt_column **out, ramet_error *err);

/* Adds rows to spans that have room for one more, extending the last span if they follow it. */
static inline void rt_spans_add(rt_span *spans, size_t *count, rt_span span) {
    rt_span *last = &spans[*count ? *count - 1 : 0];
    if (*count && last->column == span.column &&
        (!span.column || last->first + last->count == span.first)) {
        last->count += span.count;
    } else {
        spans[(*count)++] = span;
    }
}

/* How many entries the indices of a dictionary type can name. */
static inline size_t rt_dictionary_limit(const rt_type *type) {
    return (size_t)1 << RT_MIN(8 * type->width - rt_is_signed(type->index), 63);
}

/* Copies `len` bytes to a padded buffer, from a source that has `readable` of them. */
static inline void rt_copy_padded(uint8_t *dst, const uint8_t *src, size_t len, size_t readable) {
    if (len <= 32 && readable >= 32) {
        memcpy(dst, src, 32);
    } else {
        rt_copy(dst, src, len);
    }
}

/* Copies offsets, adding `shift` to each, which may wrap. Neither side needs to be aligned. */
void rt_offsets_shift(uint8_t *restrict dst, const uint8_t *restrict src, size_t width,
                      size_t count, size_t shift);
/* Shares the bits if they start at a whole byte, and copies them otherwise. */
ramet_status rt_bits_slice(const rt_buffer *bits, size_t first, size_t count, rt_buffer *out,
                           ramet_error *err);
/* The first row of a column of bytes that is not UTF-8, or its length. */
size_t rt_column_find_bad_text(const rt_column *column);

#endif
