/* Writing a range of a run's rows, of which only some are edited. */
#ifndef RT_WRITE_SPREAD_H
#define RT_WRITE_SPREAD_H

#include "write/editor.h"

/* What is written for the rows that are not edited. */
typedef enum {
    RT_SPREAD_FILLER, /* They will never be read: any value that is cheap. */
    RT_SPREAD_OLD,    /* The values that they have. */
    RT_SPREAD_LIVE    /* The same, but the deleted ones are left out. */
} rt_spread_others;

typedef struct {
    const rt_run *run;
    uint32_t first;
    uint32_t end;
    rt_rows edited;            /* Their `row`s ascend, and are those of `run`. */
    const rt_columns *columns; /* The writer's. The last may be the stamps. */
    uint64_t stamp;            /* What the edited rows have there. */
    rt_spread_others others;
} rt_spread;

ramet_status rt_spread_write(const rt_spread *spread, rt_editor *editor, rt_run_writer *writer,
                             ramet_error *err);

#endif
