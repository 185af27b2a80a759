/* Where a term or a phrase occurs in a run, decoded. All of these are immutable and shared once
 * they are made, and include deleted rows. */
#ifndef RT_INDEX_MATCHES_H
#define RT_INDEX_MATCHES_H

#include "base/memory.h"

/* The number of tokens in each row; 0 for a null. */
typedef struct {
    rt_object object;
    uint64_t documents; /* Rows with any token. */
    uint64_t tokens;
    uint32_t items[];
} rt_lengths;

/* Zeros, or NULL if memory ran out. */
rt_lengths *rt_lengths_new(size_t rows);
void rt_lengths_total(rt_lengths *lengths, size_t rows);

typedef struct {
    uint32_t row;
    uint32_t frequency; /* At least 1. */
} rt_posting;

enum { RT_PEAK_POSTINGS = 64, RT_PEAK_FREQUENCIES = 4 };

/* What bounds the scores of some postings, whatever the statistics of the table. */
typedef struct {
    /* The length of the shortest row with the frequency 1, 2 and so on, or else UINT32_MAX. The
     * last stands for all higher frequencies too. */
    uint32_t shortest[RT_PEAK_FREQUENCIES];
    uint32_t frequency; /* The highest. */
} rt_peak;

typedef struct {
    rt_object object;
    size_t bytes;
    rt_peak peak;   /* Of all postings, */
    rt_peak *peaks; /* and of each block of RT_PEAK_POSTINGS. */
    size_t count;
    rt_posting items[]; /* By row. */
} rt_matches;

/* Empty, with room for `most` postings. NULL if memory ran out. */
rt_matches *rt_matches_new(size_t most);

/* Rows come in order, and may repeat. */
static inline void rt_matches_add(rt_matches *matches, uint32_t row, uint32_t frequency) {
    if (matches->count == 0 || matches->items[matches->count - 1].row != row)
        matches->items[matches->count++] = (rt_posting){row, 0};
    uint32_t *sum = &matches->items[matches->count - 1].frequency;
    *sum += RT_MIN(frequency, UINT32_MAX - *sum);
}

void rt_matches_finish(rt_matches *matches, const rt_lengths *lengths);

/* The first posting from `at` on whose row is at least `row`, or `end`. Near ones cost least. */
static inline const rt_posting *rt_postings_seek(const rt_posting *at, const rt_posting *end,
                                                 uint32_t row) {
    if (at == end || at->row >= row) return at;
    ptrdiff_t step = 1;
    for (; step < end - at && at[step].row < row; step *= 2) at += step;
    for (step = RT_MIN(step, end - at); step > 1; step -= step / 2)
        at += (at[step / 2].row < row) * (step / 2);
    return at + 1;
}

/* Each occurrence of a term, as its row above its position, ascending. */
typedef struct {
    rt_object object;
    RT_VEC(uint64_t) list;
} rt_places;

static inline uint64_t rt_place(uint32_t row, uint32_t position) {
    return (uint64_t)row << 32 | position;
}

/* Empty, or NULL if memory ran out. */
rt_places *rt_places_new(void);

typedef struct {
    uint32_t term;
    uint32_t offset; /* From the position of the phrase's first word. */
} rt_phrase_word;

/* The rows that have a phrase of one or more words, and how often. `places` is indexed by term. */
ramet_status rt_matches_of_phrase(const rt_phrase_word *words, size_t count,
                                  rt_places *const *places, const rt_lengths *lengths,
                                  rt_matches **out, ramet_error *err);

#endif
