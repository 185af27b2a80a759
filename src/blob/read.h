/* Reading payloads. */
#ifndef RT_BLOB_READ_H
#define RT_BLOB_READ_H

#include "blob/bases.h"
#include "blob/nested.h"

/* Reads a range of a payload. What it reads of a managed one is checked. */
ramet_status rt_blob_read(const rt_bases *bases, const rt_descriptor *blob, uint64_t offset,
                          void *dst, size_t len, ramet_error *err);

typedef struct {
    const rt_bases *bases;
    rt_descriptor blob;
    void *dst;
} rt_blob_request;

/* Reads whole payloads straight into place, in parallel, joining remote neighbours. */
ramet_status rt_blob_read_many(const rt_blob_request *requests, size_t count, ramet_error *err);

/* These take a stored column, with descriptors at any depth. */

/* How many rows, from `first` on, have payloads within `bytes`; at least one. */
size_t rt_blob_rows_within(const rt_column *stored, size_t first, uint64_t bytes);
/* The column in its declared `type`, with the payloads. RAMET_INVALID if they overflow a leaf's
 * offsets, with a pointer to reading them as files. */
ramet_status rt_blob_resolve(const rt_bases *bases, const rt_column *stored, const rt_type *type,
                             rt_column **out, ramet_error *err);
/* Whether two rows of one type are equal, with payloads compared as by rt_blob_equal(). */
ramet_status rt_blob_rows_equal(const rt_bases *bases, const rt_column *a, size_t a_row,
                                const rt_column *b, size_t b_row, bool *equal, ramet_error *err);

/* Whether two payloads have the same bytes. Reads them, in bounded memory, only if their locations,
 * sizes and digests leave it open. */
ramet_status rt_blob_equal(const rt_bases *a_bases, const rt_descriptor *a, const rt_bases *b_bases,
                           const rt_descriptor *b, bool *equal, ramet_error *err);
/* Reads a managed payload through in bounded memory, and checks its digest. */
ramet_status rt_blob_check(const rt_bases *bases, const rt_descriptor *blob, ramet_error *err);

#endif
