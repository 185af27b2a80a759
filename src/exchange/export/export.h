/* One export of a table. */
#ifndef RT_EXCHANGE_EXPORT_EXPORT_H
#define RT_EXCHANGE_EXPORT_EXPORT_H

#include "exchange/export/outlet.h"
#include "exchange/export/writer.h"
#include "segment/schema.h"

enum { RT_MAX_SPLITS = 16 };

typedef struct {
    ramet_table *table; /* Fixed to one version. */
    const rt_schema *schema;
    const char *dest;
    ramet_export_options options;
    ramet_read_options read;
    rt_storage_config *config;
    rt_writing how;
    rt_names columns; /* Those to write. */
    rt_names blobs;   /* Those of them that hold payloads. */
    /* The values of the column "split", if it divides the rows among shards or subfolders. */
    rt_names splits;
    rt_outlet *outlet;
    rt_arena arena;
    rt_notes notes;
    uint64_t rows;
    uint64_t files;
    uint64_t bytes;
} rt_export;

/* The definition of one of `columns`. */
const rt_column_def *rt_export_column(const rt_export *job, const char *name);
/* Scans the chosen rows. */
ramet_status rt_export_scan(const rt_export *job, const rt_names *columns, rt_stream **out,
                            ramet_error *err);
/* The position in `splits` of a row of that column. */
size_t rt_export_split_of(const rt_export *job, const rt_column *column, size_t row);
/* Sets `splits`, or notes why the column stays one like any other. */
ramet_status rt_export_find_splits(rt_export *job, ramet_error *err);

ramet_status rt_export_shards(rt_export *job, ramet_error *err);
/* A file for each payload; in a media folder, with the other columns beside them. */
ramet_status rt_export_folder(rt_export *job, ramet_error *err);

#endif
