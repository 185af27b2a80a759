/* Reading a text index. Rows are the segment's own, from 0 to `rows`, deleted ones included. */
#ifndef RT_INDEX_TEXT_H
#define RT_INDEX_TEXT_H

#include "index/index.h"
#include "index/tokens.h"

typedef struct {
    uint32_t row;
    uint32_t frequency; /* How often the token occurs in it; at least 1. */
} rt_posting;

typedef RT_VEC(rt_posting) rt_postings;

/* Appends the rows that hold `token`, which came from rt_tokenize(), in ascending order. The caller
 * frees `out->items`, also on failure. */
ramet_status rt_text_postings(const rt_bases *bases, const rt_sidecar *sidecar, uint64_t rows,
                              rt_bytes token, rt_postings *out, ramet_error *err);
/* The number of tokens in each row, as uint32_t; 0 for a null. The array is cached and shared. */
ramet_status rt_text_lengths(const rt_bases *bases, const rt_sidecar *sidecar, uint64_t rows,
                             rt_buffer *out, ramet_error *err);

#endif
