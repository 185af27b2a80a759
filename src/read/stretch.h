/* The unit in which rows are chosen and read. */
#ifndef RT_READ_STRETCH_H
#define RT_READ_STRETCH_H

#include "segment/read.h"

/* Rows of one run, within one chunk of each column of interest. */
typedef struct {
    uint32_t run;
    uint32_t first;
    uint32_t end;
    size_t count;   /* How many are chosen so far. */
    rt_buffer rows; /* Which, as ascending uint32_t rows of the run; empty if all are, or none. */
} rt_stretch;

static inline uint32_t rt_stretch_row(const rt_stretch *stretch, size_t index) {
    const uint32_t *rows = (const uint32_t *)stretch->rows.data;
    return rows ? rows[index] : stretch->first + (uint32_t)index;
}

static inline void rt_stretch_release(rt_stretch *stretch) { rt_buffer_release(&stretch->rows); }

/* The stored values of a stretch's chosen rows, of which there is at least one. */
static inline ramet_status rt_stretch_read(const rt_stretch *stretch, rt_run_reader *reader,
                                           const rt_column_def *column, rt_column **out,
                                           ramet_error *err) {
    if (!stretch->rows.data) {
        return rt_run_read(reader, column, stretch->first, (uint32_t)stretch->count, out, err);
    }
    return rt_run_take(reader, column, (const uint32_t *)stretch->rows.data, stretch->count, out,
                       err);
}

#endif
