/* Converting whole columns, whatever their fields say about nulls. */
#ifndef RT_ARROW_CONVERT_H
#define RT_ARROW_CONVERT_H

#include "arrow/column.h"

#define RT_NO_ROW SIZE_MAX

/* Shares every buffer that need not change. On RAMET_INVALID, `bad_row` is the first row found not
 * to fit. It must start as RT_NO_ROW, and stays so if it is the type that cannot fit. */
ramet_status rt_column_convert(const rt_column *column, const rt_type *to, rt_column **out,
                               size_t *bad_row, ramet_error *err);

#endif
