/* The batches that diff and history give: some columns of a table, then notes on each row. */
#ifndef RT_DIFF_REPORT_H
#define RT_DIFF_REPORT_H

#include "diff/cells.h"

/* The note `_change`, borrowed, and its static value for a row that was or is there. */
rt_field rt_report_field(void);
const ramet_value *rt_report_label(bool was_there, bool is_there);

/* The stored schema of such batches. RAMET_INVALID if a column has the name of a note. */
ramet_status rt_report_schema(const rt_columns *columns, const rt_field *notes, size_t note_count,
                              rt_field *out, ramet_error *err);
/* Gathers `columns` of `schema`, which the side was opened with. It reads as it is asked, and
 * borrows the picks. */
ramet_status rt_report_gather(const rt_schema *schema, const rt_columns *columns, rt_side_rows rows,
                              size_t count, rt_stream **out, ramet_error *err);
/* A batch of `type` from gathered rows, and their values for the first note, then the second... */
ramet_status rt_report_batch(const rt_type *type, const rt_column *rows,
                             const ramet_value *const *notes, rt_column **out, ramet_error *err);

#endif
