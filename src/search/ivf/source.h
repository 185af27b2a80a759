/* The rows that one file of a vector index is made from: some segments, end to end. Deleted rows
 * count too, because other states may share the segments. */
#ifndef RT_SEARCH_IVF_SOURCE_H
#define RT_SEARCH_IVF_SOURCE_H

#include "search/ivf/space.h"
#include "segment/read.h"

typedef struct {
    const rt_run *run;
    uint32_t first;
    uint32_t count;
    uint32_t row; /* Of its first, in the file's numbering. */
} rt_source_stretch;

/* All zero is released. */
typedef struct {
    const rt_bases *bases;
    const rt_column_def *column;
    uint64_t memory_bytes;
    uint32_t rows;
    size_t given; /* The size of its first vector; 0 if it has none. */
    RT_VEC(rt_source_stretch) stretches;
} rt_source;

/* The caller has set the first three members. */
ramet_status rt_source_open(rt_source *source, const rt_run_list *runs, ramet_error *err);
static inline void rt_source_release(rt_source *source) { rt_free(source->stretches.items); }

/* Called on the pool, for rows `first` to `end` of `vectors`, which start at `row` in the file. */
typedef ramet_status (*rt_source_fn)(void *context, const rt_column *vectors, size_t first,
                                     size_t end, uint32_t row, ramet_error *err);
ramet_status rt_source_visit(const rt_source *source, const char *stage, rt_source_fn visit,
                             void *context, ramet_error *err);

/* Distinct vectors of the source, placed, in random order. All zero is released. */
typedef struct {
    size_t count;
    float *vectors;
    uint32_t *rows;
    size_t stride; /* Each stands for about this many. */
} rt_sample;

/* Takes up to `most`. If it finds any, it sets the mean and the length of `space` from them. */
ramet_status rt_source_sample(const rt_source *source, rt_space *space, size_t most, rt_sample *out,
                              ramet_error *err);
void rt_sample_release(rt_sample *sample);

#endif
