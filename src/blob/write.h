/* Placing payloads: users' values in, descriptors out. */
#ifndef RT_BLOB_WRITE_H
#define RT_BLOB_WRITE_H

#include "base/env.h"
#include "blob/descriptor.h"
#include "blob/staging.h"

/* Is offered each stored payload that has the wanted digest, and sets `done` to hear no more. */
typedef ramet_status (*rt_candidate_fn)(void *context, const rt_descriptor *candidate, bool *done,
                                        ramet_error *err);
/* Offers the managed payloads with that digest which the table holds. */
typedef ramet_status (*rt_blob_find_fn)(void *context, rt_digest digest, rt_candidate_fn offer,
                                        void *offer_context, ramet_error *err);

/* Places the payloads of one write, for all its columns. It costs nothing until it is used. A
 * payload that the table or this write holds already is referenced, once its bytes compare equal.
 * No payload needs to fit in memory. For one thread at a time; an rt_object. */
typedef struct rt_blob_writer rt_blob_writer;

/* Payloads that belong in a pack stay inline while they sum to at most `log_bytes`, so that a small
 * commit writes nothing but its record. `find` may be NULL. `staging` must outlive the writer. */
ramet_status rt_blob_writer_open(rt_staging *staging, uint64_t log_bytes, rt_blob_find_fn find,
                                 void *find_context, rt_blob_writer **out, ramet_error *err);

/* The next two give a descriptor column for the blob column `field`. They check its nullability,
 * and UTF-8 if it is text. A failure that one row causes sets `bad_row`. */

/* From values of kind NULL, BINARY, STRING, FILE, READER or EXTERNAL, or a STRUCT like that of
 * ramet_table_write(); a NULL pointer is a null. */
ramet_status rt_blob_put_values(rt_blob_writer *writer, const rt_field *field,
                                const rt_blob_policy *policy, const ramet_value *const *values,
                                size_t count, rt_column **out, size_t *bad_row, ramet_error *err);
/* From a column as ramet_table_write() describes it. */
ramet_status rt_blob_put_column(rt_blob_writer *writer, const rt_field *field,
                                const rt_blob_policy *policy, const rt_column *input,
                                rt_column **out, size_t *bad_row, ramet_error *err);

/* Moves out the inline payloads that `policy` does not allow in a segment. Other descriptors are
 * carried over untouched; if all are, the result is `descriptors` itself. */
ramet_status rt_blob_settle(rt_blob_writer *writer, const rt_blob_policy *policy,
                            const rt_column *descriptors, rt_column **out, ramet_error *err);
/* Copies a managed payload into this writer's pack, once however often it is asked. The result's
 * path lives as long as the writer. A caller who has read and checked it gives `blob->data`. */
ramet_status rt_blob_move(rt_blob_writer *writer, const rt_descriptor *blob, rt_descriptor *out,
                          ramet_error *err);

/* Makes every payload so far durable and readable. */
ramet_status rt_blob_writer_finish(rt_blob_writer *writer, ramet_error *err);

static inline bool rt_blob_digests_match(rt_digest a, rt_digest b) {
    return (((a.low ^ b.low) | (a.high ^ b.high)) & rt_env.digest_mask) == 0;
}

#endif
