/* Writers turn batches into the bytes of one file. */
#ifndef RT_EXCHANGE_EXPORT_WRITER_H
#define RT_EXCHANGE_EXPORT_WRITER_H

#include "arrow/bridge.h"
#include "exchange/support.h"
#include "storage/storage.h"

/* In the order of RAMET_EXPORT_FORMATS, which does not name the last. */
typedef enum {
    RT_AS_FOLDER,
    RT_AS_JSONL,
    RT_AS_CSV,
    RT_AS_TSV,
    RT_AS_PARQUET,
    RT_AS_ARROW,
    RT_AS_TAR,
    RT_AS_MEDIA,
    RT_AS_ARROW_STREAM
} rt_output_format;

/* It borrows its members. */
typedef struct {
    rt_output_format format;
    bool guard_formulas;
    const char *name_column; /* What names samples and files. Without one, they are numbered. */
    const rt_names *blobs;   /* The columns that hold payloads. */
    uint64_t *samples;       /* Counts those of all the files of a WebDataset. */
} rt_writing;

/* An rt_object. It borrows its sink, which the caller finishes. */
typedef struct rt_batch_writer {
    rt_object object;
    ramet_status (*add)(struct rt_batch_writer *writer, const rt_column *batch, ramet_error *err);
    ramet_status (*finish)(struct rt_batch_writer *writer, ramet_error *err);
    uint64_t bytes; /* So far; for Parquet and Arrow, before they are encoded. */
} rt_batch_writer;

typedef ramet_status rt_open_writer_fn(const rt_writing *how, const rt_field *schema, rt_sink *sink,
                                       rt_batch_writer **out, ramet_error *err);

/* The first picks among the others by the format. */
rt_open_writer_fn rt_batch_writer_open;
rt_open_writer_fn rt_text_writer_open, rt_tar_writer_open;
ramet_status rt_columnar_writer_open(ramet_format format, const rt_field *schema, rt_sink *sink,
                                     rt_batch_writer **out, ramet_error *err);

/* Writes a whole file, and finishes the sink. `total` is for the progress, and may be 0. */
ramet_status rt_write_stream(const rt_writing *how, rt_stream *rows, uint64_t total, rt_sink *sink,
                             ramet_error *err);

/* The row and the arena last for the call. */
typedef ramet_status (*rt_row_fn)(void *context, const ramet_value *row, rt_arena *arena,
                                  ramet_error *err);
ramet_status rt_each_row(const rt_column *batch, rt_row_fn visit, void *context, ramet_error *err);

#endif
