/* One table's state. */
#include "state/tables.h"

static void destroy_table(void *object) {
    rt_table *table = object;
    rt_run_list_release(&table->runs);
    rt_unref(table->schema);
}

ramet_status rt_table_new(const rt_schema *schema, uint64_t epoch, rt_table **out,
                          ramet_error *err) {
    rt_table *table = rt_object_new(sizeof *table, destroy_table);
    if (!table) return rt_no_memory(err);
    table->schema = rt_ref(schema);
    table->epoch = epoch;
    *out = table;
    return RAMET_OK;
}

void rt_table_total(const rt_table *table, rt_totals *totals) {
    for (size_t i = 0; i < table->runs.count; i++) {
        const rt_run *run = table->runs.items[i];
        totals->live_rows += rt_run_live(run);
        totals->deleted_rows += rt_bitmap_count(run->deleted);
        if (run->logged) {
            totals->log_rows += run->rows;
            totals->log_bytes += rt_run_bytes(run);
        } else {
            totals->segments++;
            totals->segment_bytes += rt_run_bytes(run);
        }
    }
}

size_t rt_table_run_of(const rt_table *table, uint64_t serial, size_t hint) {
    size_t count = table->runs.count;
    for (size_t i = 0, index = hint < count ? hint : 0; i < count; i++) {
        const rt_run *run = table->runs.items[index];
        if (serial >= run->serial && serial - run->serial < run->rows) return index;
        index = index + 1 < count ? index + 1 : 0;
    }
    return count;
}
