/* The identity of a column's content. */
#ifndef RT_ARROW_DIGEST_H
#define RT_ARROW_DIGEST_H

#include "arrow/column.h"
#include "base/hash.h"

/* XXH3-128 over the exact type, the length, the nulls and the values. What lies under a null does
 * not count, nor does the order of a dictionary's entries unless it is ordered. */
ramet_status rt_column_digest(const rt_column *column, rt_digest *out, ramet_error *err);

/* Whether two rows of one type hold the same value. Floats compare by their bits. */
bool rt_rows_equal(const rt_column *a, size_t a_row, const rt_column *b, size_t b_row);
/* Appends bytes that are equal for two rows of one type exactly when rt_rows_equal() says so. */
void rt_row_identity(const rt_column *column, size_t row, rt_buf *out);

#endif
