/* Finding, for each row of a write, the row that has its key already: one of the table, or of an
 * earlier run of the same write.
 *
 * The keys of a large write are merged into one ascending series, with those of the table's smaller
 * segments, and equal ones meet there. The table's other indexes are asked in that order. So each
 * index is read at most once, however small the cache is. */
#ifndef RT_WRITE_REPLACED_H
#define RT_WRITE_REPLACED_H

#include "read/lookup.h"

/* Set the first three members, and zero the rest. It borrows the runs. */
typedef struct {
    rt_run *const *runs;
    size_t run_count;
    uint64_t memory_bytes;
    size_t next;
    struct rt_matches *matches;
    rt_pick_list picks;
} rt_replaced;

/* Gives a pick into `table` for each row of the next run, or NULL if none of its keys is there.
 * They are valid until the next call. Between calls, the table may only gain the keys of that run,
 * in whatever form, and lose the rows that those replace. */
ramet_status rt_replaced_next(rt_replaced *self, const rt_bases *bases, const rt_table *table,
                              rt_pick **out, ramet_error *err);
void rt_replaced_release(rt_replaced *self);

#endif
