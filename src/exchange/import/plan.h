/* A plan: what the rows of a dataset will be, for a new table or for one that exists. Making one
 * reads text once, and of Parquet and Arrow files the schemas. */
#ifndef RT_EXCHANGE_IMPORT_PLAN_H
#define RT_EXCHANGE_IMPORT_PLAN_H

#include "exchange/import/dataset.h"
#include "exchange/import/survey.h"
#include "segment/schema.h"

/* Immutable and shared. */
typedef struct {
    rt_object object;
    rt_dataset *dataset;
    const rt_schema *table; /* NULL for a new one. */
    rt_arena arena;
    rt_survey survey; /* Of Parquet and Arrow files, it sees only the cells outside the rows. */

    rt_field schema;       /* The dataset's columns, as the table has them or must have them. */
    rt_names key;          /* Of a new table. */
    rt_names blobs;        /* Paths, for a new table or new columns. */
    rt_names files;        /* The columns whose cells are RT_VALUE_PLACE. */
    rt_names path_columns; /* Those that the input has as paths, or as lists of paths. */
    rt_names ignored;      /* Cells outside the rows that the table has no column for. */
    bool unwraps_id;       /* MongoDB's {"$oid": text} in "_id" is that text. */
    bool uneven;           /* Some rows lack some of the columns. */
    uint64_t rows;         /* 0 if they were not counted. */
} rt_import_plan;

/* `store` is a folder to leave out. It and `table` may be NULL. */
ramet_status rt_import_plan_new(rt_dataset *dataset, const rt_schema *table, const char *store,
                                bool evolve, rt_import_plan **out, ramet_error *err);

/* ---- The part for Parquet and Arrow files ---- */

/* Sets the schema to one that holds all of theirs. */
ramet_status rt_plan_shards(rt_import_plan *plan, ramet_error *err);
/* The batches of one, in the plan's types. Unless `padded`, they have only the file's own columns
 * and those outside its rows. The stream borrows the plan. */
ramet_status rt_shard_open(const rt_import_plan *plan, const rt_input *input, bool padded,
                           rt_stream **out, ramet_error *err);

/* Notes the columns whose class labels Hugging Face's metadata `given` names otherwise than `kept`.
 */
ramet_status rt_note_class_names(rt_notes *notes, const char *label, rt_bytes given, rt_bytes kept,
                                 ramet_error *err);
/* Adds the paths of the bytes that Hugging Face's metadata calls images, audio, video or such. */
ramet_status rt_find_media_features(const rt_field *schema, rt_arena *arena, rt_names *out,
                                    ramet_error *err);

#endif
