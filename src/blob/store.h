/* From users' values to a stored column with blobs, wherever its leaves are. `field` is the column
 * as declared. A failure that one row causes sets `bad_row`. */
#ifndef RT_BLOB_STORE_H
#define RT_BLOB_STORE_H

#include "blob/leaves.h"
#include "blob/write.h"

/* At a leaf, these two take what rt_blob_put_values() and rt_blob_put_column() do. The result keeps
 * nothing of the input alive. */
ramet_status rt_blob_store_values(rt_blob_writer *writer, const rt_field *field,
                                  const rt_blob_leaves *leaves, const ramet_value *const *values,
                                  size_t count, rt_column **out, size_t *bad_row, ramet_error *err);
ramet_status rt_blob_store_column(rt_blob_writer *writer, const rt_field *field,
                                  const rt_blob_leaves *leaves, const rt_column *input,
                                  rt_column **out, size_t *bad_row, ramet_error *err);
/* Stores a column of the declared type without a writer. RAMET_INVALID if a payload is too large to
 * stay inline. */
ramet_status rt_blob_store_inline(const rt_blob_leaves *leaves, const rt_column *input,
                                  rt_column **out, ramet_error *err);
/* rt_blob_settle() for each leaf. */
ramet_status rt_blob_store_settle(rt_blob_writer *writer, const rt_blob_leaves *leaves,
                                  const rt_column *stored, rt_column **out, ramet_error *err);

#endif
