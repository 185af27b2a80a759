/* Segment files: Parquet and Arrow IPC behind one interface.
 *
 * A file is a series of row groups, and a chunk is one top-level column of one group. Our files
 * also hold their exact schema, each chunk's digest, and checksums of every byte that a read relies
 * on. */
#ifndef RT_FORMAT_FORMAT_H
#define RT_FORMAT_FORMAT_H

#include "arrow/bridge.h"
#include "arrow/value.h"
#include "storage/storage.h"

/* Dropping a writer unfinished abandons its work. */
typedef struct rt_format_writer {
    rt_object object;
    /* Adds a batch of the schema's type, with at least one row, as one group. The work may go on in
     * the background, on a bounded number of groups, so a failure may show in a later call. */
    ramet_status (*write)(struct rt_format_writer *writer, const rt_column *batch,
                          ramet_error *err);
    /* Writes the footer. The caller then finishes the sink. */
    ramet_status (*finish)(struct rt_format_writer *writer, rt_fingerprint *fingerprint,
                           ramet_error *err);
} rt_format_writer;

/* Parquet's field ids are made from `column_ids`, which has one for each column, or is NULL. */
ramet_status rt_format_writer_open(ramet_format format, const rt_field *schema,
                                   const uint64_t *column_ids, rt_sink *sink,
                                   rt_format_writer **out, ramet_error *err);

/* One of our files, open. Thread-safe. It loads page indexes as they are needed, and keeps them. */
typedef struct {
    rt_object object;
    const struct rt_format_reader_ops *ops;
    rt_file *file;
    rt_field schema;
    size_t group_count;
    const uint64_t *group_starts; /* The first row of each group, then the row count. */
    const rt_digest *digests;     /* Of each chunk, at group * columns + column. */
    atomic_size_t footprint;      /* Bytes of memory held, which grow with the page indexes. */
} rt_format_reader;

typedef struct {
    size_t group;
    size_t column;
    rt_file *preloaded; /* If set, it is read in place of the reader's file. */
    bool coded;         /* Give a dictionary of the column's type. Only if has_codes() says so. */
} rt_chunk;

/* Rows count from the start of the group. Results have the column's type in `schema`. A remote file
 * gets a bounded number of requests from each call, however many pages or leaves it touches. */
struct rt_format_reader_ops {
    /* A stretch of rows, which is often the whole chunk. Reads only the pages that hold them. */
    ramet_status (*read)(rt_format_reader *reader, rt_chunk chunk, size_t first, size_t count,
                         rt_column **out, ramet_error *err);
    /* Rows in strictly ascending order. Reads only their pages, and decodes as little as it can. */
    ramet_status (*take)(rt_format_reader *reader, rt_chunk chunk, const uint32_t *rows,
                         size_t count, rt_column **out, ramet_error *err);
    /* The stretch around `row` that one page of each leaf holds: the unit worth caching. The
     * stretches of a chunk never overlap. */
    ramet_status (*page)(rt_format_reader *reader, rt_chunk chunk, size_t row, size_t *first,
                         size_t *count, ramet_error *err);
    /* Zones in `arena` that cover the chunk in order: one from the footer, or one for each page. */
    ramet_status (*zones)(rt_format_reader *reader, rt_chunk chunk, bool per_page, rt_arena *arena,
                          rt_zone **zones, size_t *count, ramet_error *err);
    /* Checks the bytes that reading every chunk does not: page indexes, padding and the magic. */
    ramet_status (*check)(rt_format_reader *reader, ramet_error *err);
    /* What a read of the whole chunk would fetch. A range may be empty. */
    void (*ranges)(rt_format_reader *reader, rt_chunk chunk, rt_range out[2]);
    /* Whether the chunk has a dictionary, whose indices take less work than its values. May be
     * NULL. */
    bool (*has_codes)(rt_format_reader *reader, rt_chunk chunk);
};

/* The type that a chunk of `values` has if it is read coded. */
ramet_status rt_coded_type(const rt_type *values, const rt_type **out, ramet_error *err);

/* Makes one read. */
ramet_status rt_format_reader_open(ramet_format format, rt_file *file,
                                   const rt_fingerprint *fingerprint, rt_format_reader **out,
                                   ramet_error *err);

/* Anyone's Parquet file, or IPC file or stream, with the types and values that pyarrow reads from
 * it, in batches of bounded size. A Parquet file that Ramet wrote keeps its exact types. */
ramet_status rt_format_import(rt_file *file, rt_stream **out, ramet_error *err);

/* The codecs behind the three calls above. */
ramet_status rt_parquet_writer_open(const rt_field *schema, const uint64_t *column_ids,
                                    rt_sink *sink, rt_format_writer **out, ramet_error *err);
ramet_status rt_parquet_reader_open(rt_file *file, const rt_fingerprint *fingerprint,
                                    rt_format_reader **out, ramet_error *err);
ramet_status rt_parquet_import(rt_file *file, rt_stream **out, ramet_error *err);
ramet_status rt_ipc_writer_open(const rt_field *schema, bool as_stream, rt_sink *sink,
                                rt_format_writer **out, ramet_error *err);
ramet_status rt_ipc_reader_open(rt_file *file, const rt_fingerprint *fingerprint,
                                rt_format_reader **out, ramet_error *err);
ramet_status rt_ipc_import(rt_file *file, rt_stream **out, ramet_error *err);

/* An IPC file for other programs, which is no segment: it has no index, and so no fingerprint.
 * Where a segment shows them wider dictionary indices, this keeps every type, and fails with
 * RAMET_INVALID if the dictionaries of a column's groups do not fit into one. */
ramet_status rt_ipc_export_open(const rt_field *schema, rt_sink *sink, rt_format_writer **out,
                                ramet_error *err);

/* A Parquet file for other programs, in the encodings that all of them read. It fails with
 * RAMET_INVALID where they would see a wrong value, such as a count of seconds that overflows as
 * milliseconds. */
ramet_status rt_parquet_export_open(const rt_field *schema, rt_sink *sink, rt_format_writer **out,
                                    ramet_error *err);
/* Either of those two, or an IPC stream. */
ramet_status rt_format_export_open(ramet_format format, const rt_field *schema, rt_sink *sink,
                                   rt_format_writer **out, ramet_error *err);

/* A framed IPC schema message, which Parquet files carry in base64 as "ARROW:schema". Decoding
 * gives RAMET_UNSUPPORTED, with the column and the type, for a type that Ramet does not store. */
ramet_status rt_ipc_schema_encode(const rt_field *schema, rt_buf *out, ramet_error *err);
ramet_status rt_ipc_schema_decode(rt_bytes message, rt_field *out, ramet_error *err);

#endif
