/* Sidecars over one column of a segment. Readers go through the content cache, under the digest in
 * the sidecar's fingerprint, and touch the file only on a miss. */
#ifndef RT_INDEX_INDEX_H
#define RT_INDEX_INDEX_H

#include "arrow/key.h"
#include "blob/nested.h"
#include "blob/write.h"

/* A sidecar as one segment uses it. A file may cover many segments. */
typedef struct {
    rt_file_ref file;
    uint64_t first_row; /* The segment's first row in the file's numbering. */
} rt_sidecar;

/* Takes a column's rows in order. For one thread at a time. */
typedef struct rt_index_builder {
    rt_object object;
    size_t memory;       /* Bytes held so far. */
    bool of_record;      /* Its file is an RT_FILE_INDEX. */
    rt_bytes parameters; /* Of that record, borrowed. */
    ramet_status (*add)(struct rt_index_builder *builder, const rt_column *rows, ramet_error *err);
    /* Writes a durable file. Sets `written` to false if none is needed. */
    ramet_status (*finish)(struct rt_index_builder *builder, rt_staging *staging, rt_sidecar *out,
                           bool *written, ramet_error *err);
} rt_index_builder;

/* A secondary index, over values with an ordered encoding, or the items of lists of those. */
bool rt_secondary_supports(const rt_type *type);
ramet_status rt_secondary_builder_new(rt_index_builder **out, ramet_error *err);
/* Sets, in `mask`, the bit of each of the segment's `rows` whose value may be in one of the ranges,
 * which are in the column's current type, however it has been widened since.
 * Gives up, with `complete` false, once it has found more than `limit`. */
ramet_status rt_secondary_search(const rt_bases *bases, const rt_sidecar *sidecar,
                                 const rt_key_range *ranges, size_t range_count, uint64_t rows,
                                 uint64_t limit, uint8_t *mask, bool *complete, ramet_error *err);

/* A text index, over strings or lists of them. index/text.h reads it. */
ramet_status rt_text_builder_new(rt_index_builder **out, ramet_error *err);

/* A blob list, over descriptors: each payload that is not inline, by digest, and the objects that
 * hold them. None is written if every payload is inline. */
ramet_status rt_payloads_builder_new(rt_index_builder **out, ramet_error *err);
/* Offers the managed payloads with that digest. */
ramet_status rt_payloads_find(const rt_bases *bases, const rt_sidecar *sidecar, rt_digest digest,
                              rt_candidate_fn offer, void *context, bool *done, ramet_error *err);

/* Visits every entry, with its row in the file's numbering. */
ramet_status rt_payloads_each(const rt_bases *bases, const rt_sidecar *sidecar, rt_payload_fn visit,
                              void *context, ramet_error *err);
/* Visits each object once, with only `kind`, `base` and `path` set. Makes one read. */
ramet_status rt_payloads_objects(const rt_bases *bases, const rt_sidecar *sidecar,
                                 rt_payload_fn visit, void *context, ramet_error *err);

/* Reads all of any sidecar, past the cache, and checks every byte; but of an index that this build
 * cannot serve, only the size and the footer. */
ramet_status rt_sidecar_check(const rt_bases *bases, const rt_sidecar *sidecar, ramet_error *err);

#endif
