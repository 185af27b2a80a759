/* A table's state, and the set of them that a snapshot holds.
 *
 * Copies of a set share all that they have in common. Copying one is free, and finding, adding or
 * changing a table takes time in the logarithm of their number. */
#ifndef RT_STATE_TABLES_H
#define RT_STATE_TABLES_H

#include "segment/run.h"

typedef struct {
    rt_object object;
    const rt_schema *schema;
    uint64_t epoch; /* Random. Serials compare only within one; a restore starts another. */
    uint64_t next_serial;
    uint64_t changes; /* Counts the operations that changed what it reads. */
    rt_run_list runs; /* In scan order. An rt_pick names a row by its run's index here. */
} rt_table;

/* An unshared table without runs. */
ramet_status rt_table_new(const rt_schema *schema, uint64_t epoch, rt_table **out,
                          ramet_error *err);
/* The index of the run that holds a serial, trying `hint` first; the count of runs if none does. */
size_t rt_table_run_of(const rt_table *table, uint64_t serial, size_t hint);

typedef struct {
    uint64_t live_rows;
    uint64_t deleted_rows;
    uint64_t log_rows;
    uint64_t log_bytes;
    uint64_t segments;
    uint64_t segment_bytes;
} rt_totals;

/* Adds to `totals`. */
void rt_table_total(const rt_table *table, rt_totals *totals);

/* All zero is empty. After a change fails, it is only good for releasing. */
typedef struct {
    size_t count;
    uint64_t added; /* How many tables it ever had. */
    struct rt_tables_node *by_id;
    struct rt_tables_node *by_name;
    struct rt_tables_node *by_age;
} rt_tables;

rt_tables rt_tables_share(const rt_tables *tables);
void rt_tables_release(rt_tables *tables);

/* Each gives a borrowed table, or NULL. `index` counts in the order in which they were added. */
const rt_table *rt_tables_by_id(const rt_tables *tables, uint64_t id);
const rt_table *rt_tables_by_name(const rt_tables *tables, const char *name);
const rt_table *rt_tables_at(const rt_tables *tables, size_t index);

/* Takes over `table`, also on failure. RAMET_CORRUPT if its id or name is taken. */
ramet_status rt_tables_add(rt_tables *tables, rt_table *table, ramet_error *err);
/* Each of these three is for a table that is there. */
ramet_status rt_tables_remove(rt_tables *tables, uint64_t id, ramet_error *err);
/* Gives the table unshared, to change anything but its schema before the set is next used. */
ramet_status rt_tables_edit(rt_tables *tables, uint64_t id, rt_table **out, ramet_error *err);
/* The schema's name is not another table's. */
ramet_status rt_tables_set_schema(rt_tables *tables, const rt_schema *schema, ramet_error *err);

/* It adds up only the tables that have changed since it was last asked of any copy. */
rt_totals rt_tables_totals(const rt_tables *tables);

/* Both are borrowed, and one may be NULL. */
typedef struct {
    const rt_table *before;
    const rt_table *after;
    uint64_t age;
} rt_table_change;

typedef RT_VEC(rt_table_change) rt_table_changes;

/* Fills an empty list with the tables that two sets do not share: those of `after` in their order,
 * then those that it lacks. It passes over the rest unseen. Sets that were loaded apart share
 * nothing, so a table that is listed may yet be the same. */
ramet_status rt_tables_compare(const rt_tables *before, const rt_tables *after,
                               rt_table_changes *out, ramet_error *err);

#endif
