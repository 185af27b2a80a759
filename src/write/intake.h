/* Turning users' rows into runs, before any commit. Everything that can be wrong with a row by
 * itself is refused here, so nothing that reaches the log can fail a later flush. */
#ifndef RT_WRITE_INTAKE_H
#define RT_WRITE_INTAKE_H

#include "arrow/bridge.h"
#include "write/evolve.h"

/* The calls below append runs that hold the key and the columns that were given. The rows of a
 * table with the hidden key get fresh ids unless they bring their own. */
typedef struct {
    const rt_destination *destination;
    ramet_write_mode mode;
    uint64_t stamp;
    bool may_log;
    bool may_pad; /* An upsert's rows that keep changing their columns get nulls for those left out,
                   */
    bool padded;  /* and this says that they did. */
    rt_run_list runs;
    uint64_t rows;
    bool given_keys;         /* Some keys came from the user, and may be taken. */
    rt_evolution *evolution; /* If set, the destination's schema grows as the input needs. */
} rt_intake;

/* The batches may differ in their columns and types. */
ramet_status rt_intake_stream(rt_intake *intake, rt_stream *rows, ramet_error *err);
ramet_status rt_intake_values(rt_intake *intake, const ramet_value *rows, size_t count,
                              ramet_error *err);

/* One column's stored values from users' values, of which a NULL pointer is a null; or from a
 * user's column. An error names the column, and the row, counting from `first_row`. */
ramet_status rt_store_values(const rt_destination *destination, const rt_column_def *column,
                             const ramet_value *const *values, size_t count, uint64_t first_row,
                             rt_column **out, ramet_error *err);
ramet_status rt_store_column(const rt_destination *destination, const rt_column_def *column,
                             const rt_column *input, uint64_t first_row, rt_column **out,
                             ramet_error *err);

#endif
