/* Making columns from the rows of others. Inputs have one type; results are compact copies, apart
 * from dictionaries, which are shared where the inputs share one. */
#ifndef RT_ARROW_SELECT_H
#define RT_ARROW_SELECT_H

#include "arrow/column.h"

/* The rows whose bit is set in `mask`. */
ramet_status rt_column_filter(const rt_column *column, const uint8_t *mask, rt_column **out,
                              ramet_error *err);
/* Those rows, which are distinct, in that order. */
ramet_status rt_column_take(const rt_column *column, const uint32_t *rows, size_t count,
                            rt_column **out, ramet_error *err);

/* A copy, for those who hold a column for long: an imported one keeps its whole batch alive. */
ramet_status rt_column_copy(const rt_column *column, rt_column **out, ramet_error *err);

#define RT_NO_PART UINT32_MAX

/* A row of one of several columns, or a null if `part` is RT_NO_PART. */
typedef struct {
    uint32_t part;
    uint32_t row;
} rt_pick;

/* The next two stop before a 32-bit offset or a dictionary index would overflow, so the result may
 * be shorter than asked: gather gives at least one row, and concat at least the first part whole.
 * Both also stop where an ordered dictionary changes to one whose order disagrees with it. */
ramet_status rt_column_gather(const rt_type *type, rt_column *const *parts, size_t part_count,
                              const rt_pick *picks, size_t count, rt_column **out,
                              ramet_error *err);
/* Takes whole parts only. `part_count` is at least 1; one part is shared, not copied. */
ramet_status rt_column_concat(rt_column *const *parts, size_t part_count, rt_column **out,
                              ramet_error *err);

/* Between a dictionary column and a plain one of its value type. Encoding fails with RAMET_INVALID
 * if there are more distinct values than the index type can name. */
ramet_status rt_dictionary_decode(const rt_column *column, rt_column **out, ramet_error *err);
ramet_status rt_dictionary_encode(const rt_column *values, const rt_type *type, rt_column **out,
                                  ramet_error *err);
/* The same rows over distinct entries that are not null. An ordered dictionary keeps their order;
 * any other keeps only those in use, in the order of first use. */
ramet_status rt_dictionary_compact(const rt_column *column, rt_column **out, ramet_error *err);

#endif
