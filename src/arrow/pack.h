/* Columns as compact bytes, for log records and checkpoints. The type is not included. */
#ifndef RT_ARROW_PACK_H
#define RT_ARROW_PACK_H

#include "arrow/column.h"

void rt_column_pack(const rt_column *column, rt_buf *out);
/* Copies out of untrusted input, and checks that the result is canonical. */
ramet_status rt_column_unpack(rt_in *in, const rt_type *type, rt_column **out, ramet_error *err);

#endif
