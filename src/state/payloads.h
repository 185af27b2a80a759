/* The payloads that a table refers to. Deleted rows count until they are compacted away. */
#ifndef RT_STATE_PAYLOADS_H
#define RT_STATE_PAYLOADS_H

#include "segment/write.h"
#include "state/snapshot.h"

/* Visits the objects that a run's payloads lie in, perhaps more than once, with `kind`, `base` and
 * `path` set. It reads blob lists, and no data page. */
ramet_status rt_run_each_object(const rt_bases *bases, const rt_run *run, rt_payload_fn visit,
                                void *context, ramet_error *err);

/* A destination whose payloads are deduplicated against a table. It must not be moved. */
typedef struct {
    rt_destination destination;
    const rt_table *table;
    uint64_t log_bytes;
    bool indexed;
    rt_map logged; /* The log's managed payloads, by digest: an index into `descriptors`. */
    RT_VEC(rt_descriptor) descriptors;
} rt_table_writer;

/* `log_bytes` is as for rt_blob_writer_open(). `staging` must outlive the writer. */
ramet_status rt_table_writer_start(rt_table_writer *writer, const rt_table *table,
                                   rt_staging *staging, uint64_t log_bytes, uint64_t memory_bytes,
                                   ramet_error *err);
/* Goes on under a schema that has grown from the table's, which it borrows. */
ramet_status rt_table_writer_use(rt_table_writer *writer, const rt_schema *schema,
                                 ramet_error *err);
/* Unless `status` is a failure already, makes the payloads durable. Releases the writer either way.
 */
ramet_status rt_table_writer_end(rt_table_writer *writer, ramet_status status, ramet_error *err);

#endif
