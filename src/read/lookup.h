/* Finding rows by key or position, and fetching them in any order. */
#ifndef RT_READ_LOOKUP_H
#define RT_READ_LOOKUP_H

#include "arrow/bridge.h"
#include "state/snapshot.h"

typedef RT_VEC(rt_pick) rt_pick_list;

/* Rows of a table, in any order. Everything is borrowed. */
typedef struct {
    const rt_bases *bases;
    const rt_table *table;
    const rt_pick *picks; /* Null for a row that it lacks. */
    size_t count;
} rt_rows;

/* Puts picks in scan order, without nulls and repeats, and gives how many are left. */
size_t rt_picks_sort(rt_pick *picks, size_t count);

/* The live row of a key, or of each; its `part` is RT_NO_PART if there is none. */
ramet_status rt_table_locate(const rt_bases *bases, const rt_table *table, rt_bytes key,
                             rt_pick *out, ramet_error *err);
ramet_status rt_table_locate_many(const rt_bases *bases, const rt_table *table, const rt_keys *keys,
                                  rt_pick *out, ramet_error *err);
/* The same among some runs of a table. */
ramet_status rt_runs_locate(const rt_bases *bases, const rt_schema *schema, rt_run *const *runs,
                            size_t run_count, const rt_keys *keys, rt_pick *out, ramet_error *err);
/* The same from the keys of `rows`, of which none is null. It holds some million keys at a time,
 * and reads an index at most once for each such lot. */
ramet_status rt_rows_locate(rt_rows rows, const rt_bases *bases, const rt_table *table,
                            rt_pick *out, ramet_error *err);
/* The same from users' keys. If `required`, an absent one is RAMET_NOT_FOUND. */
ramet_status rt_table_locate_values(const rt_bases *bases, const rt_table *table,
                                    const ramet_value *keys, size_t count, bool required,
                                    rt_pick *out, ramet_error *err);
/* The rows at positions in scan order. */
ramet_status rt_table_locate_positions(const rt_table *table, const int64_t *positions,
                                       size_t count, rt_pick *out, ramet_error *err);

/* Appends a row's key as a message shows it. */
void rt_run_describe_key(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                         uint32_t row, rt_buf *text);

/* Stored values of those rows, deleted or not, in that order, with repeats. It reads before it
 * returns, each page once. A null pick gives the columns' defaults, or with `absent_is_null` nulls,
 * which make every field nullable. The columns may come from any state of the table's schema that
 * is at least as wide. */
ramet_status rt_table_gather(const rt_bases *bases, const rt_table *table,
                             const rt_columns *columns, const rt_pick *picks, size_t count,
                             bool absent_is_null, rt_stream **out, ramet_error *err);

typedef struct {
    size_t limit; /* It gives up, and sets `out` to NULL, once it has read more bytes than this. */
    bool once;    /* As for an rt_run_reader. */
    _Atomic size_t bytes; /* What it has read. */
} rt_gather_bound;

ramet_status rt_table_gather_within(const rt_bases *bases, const rt_table *table,
                                    const rt_columns *columns, const rt_pick *picks, size_t count,
                                    rt_gather_bound *bound, rt_stream **out, ramet_error *err);
/* rt_table_gather() for any number of rows of any size: it reads as it is asked, in batches of
 * about a group's bytes. It borrows `picks`, and the definitions of the columns. */
ramet_status rt_table_gather_lazily(const rt_bases *bases, const rt_table *table,
                                    const rt_columns *columns, const rt_pick *picks, size_t count,
                                    rt_stream **out, ramet_error *err);

#endif
