#include "format/format.h"

static ramet_status refuse_format(ramet_format format, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "format %d is not known here; use Parquet or Arrow",
                   (int)format);
}

ramet_status rt_format_writer_open(ramet_format format, const rt_field *schema,
                                   const uint64_t *column_ids, rt_sink *sink,
                                   rt_format_writer **out, ramet_error *err) {
    switch (format) {
    case RAMET_FORMAT_PARQUET: return rt_parquet_writer_open(schema, column_ids, sink, out, err);
    case RAMET_FORMAT_ARROW: return rt_ipc_writer_open(schema, false, sink, out, err);
    case RAMET_FORMAT_ARROW_STREAM: return rt_ipc_writer_open(schema, true, sink, out, err);
    default: return refuse_format(format, err);
    }
}

ramet_status rt_format_export_open(ramet_format format, const rt_field *schema, rt_sink *sink,
                                   rt_format_writer **out, ramet_error *err) {
    switch (format) {
    case RAMET_FORMAT_PARQUET: return rt_parquet_export_open(schema, sink, out, err);
    case RAMET_FORMAT_ARROW: return rt_ipc_export_open(schema, sink, out, err);
    default: return rt_format_writer_open(format, schema, NULL, sink, out, err);
    }
}

ramet_status rt_format_reader_open(ramet_format format, rt_file *file,
                                   const rt_fingerprint *fingerprint, rt_format_reader **out,
                                   ramet_error *err) {
    switch (format) {
    case RAMET_FORMAT_PARQUET: return rt_parquet_reader_open(file, fingerprint, out, err);
    case RAMET_FORMAT_ARROW: return rt_ipc_reader_open(file, fingerprint, out, err);
    default: return refuse_format(format, err);
    }
}

enum { HEAD_BYTES = 8 };

/* Whether the file starts with `magic`, or ends inside it. */
static bool starts_like(rt_bytes head, const char *magic) {
    return memcmp(head.data, magic, RT_MIN(head.len, strlen(magic))) == 0;
}

/* Streams from before Arrow 0.15 have no marker. They start with the length of a message, which
 * pads it to 8 bytes, and then the offset of its root table, which lies near. */
static bool starts_like_old_stream(rt_bytes head, uint64_t size) {
    if (head.len < HEAD_BYTES) return false;
    uint32_t length = rt_load32(head.data);
    uint32_t root = rt_load32(head.data + 4);
    return length % 4 == 0 && length < size && root % 4 == 0 && root >= 4 &&
           root < RT_MIN(length, 64);
}

ramet_status rt_format_import(rt_file *file, rt_stream **out, ramet_error *err) {
    uint64_t size;
    ramet_status status = file->ops->size(file, &size, err);
    if (status != RAMET_OK) return status;
    if (!size) return rt_fail(err, RAMET_CORRUPT, "%s is empty", file->name);
    uint8_t bytes[HEAD_BYTES];
    rt_bytes head = {bytes, RT_MIN(size, sizeof bytes)};
    status = file->ops->read(file, 0, head.len, bytes, err);
    if (status != RAMET_OK) return status;

    bool parquet = starts_like(head, "PAR1") || starts_like(head, "PARE");
    bool arrow = starts_like(head, "ARROW1") || starts_like(head, "\xff\xff\xff\xff") ||
                 starts_like_old_stream(head, size);
    if (!parquet && !arrow) {
        return rt_fail(err, RAMET_INVALID,
                       "%s is neither a Parquet file nor an Arrow IPC file or stream", file->name);
    }
    if (head.len < HEAD_BYTES) {
        return rt_fail(err, RAMET_CORRUPT, "%s is cut off after %zu bytes", file->name, head.len);
    }
    return parquet ? rt_parquet_import(file, out, err) : rt_ipc_import(file, out, err);
}

ramet_status rt_coded_type(const rt_type *values, const rt_type **out, ramet_error *err) {
    const rt_field entries = {.name = "", .type = values, .nullable = true};
    const rt_type description = {
        .id = RT_DICTIONARY, .index = RT_INT32, .child_count = 1, .children = &entries};
    return rt_type_new(&description, out, err);
}
