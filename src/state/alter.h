/* New schemas: from a user's description, or from another with one change. */
#ifndef RT_STATE_ALTER_H
#define RT_STATE_ALTER_H

#include "segment/schema.h"

ramet_status rt_schema_declare(const char *name, const rt_field *fields,
                               const ramet_table_options *options, rt_schema **out,
                               ramet_error *err);

/* The definition of a new column, which borrows `field`. */
rt_column_def rt_column_declare(const rt_field *field);
/* Makes blobs of what lies at `path` in such a column, with the limits of `blob`. The caller drops
 * `column->leaves`. */
ramet_status rt_column_add_blob(rt_column_def *column, const rt_field_path *path,
                                const ramet_blob_column *blob, ramet_error *err);
/* A new revision of `schema` with copies of other columns. */
ramet_status rt_schema_revise(const rt_schema *schema, const rt_column_def *columns, size_t count,
                              rt_schema **out, ramet_error *err);

typedef enum {
    RT_ALTER_RENAME_TABLE,  /* new_name */
    RT_ALTER_ADD_COLUMN,    /* field, default_value, blob */
    RT_ALTER_DROP_COLUMN,   /* column */
    RT_ALTER_RENAME_COLUMN, /* column, new_name */
    RT_ALTER_WIDEN_COLUMN,  /* column, the type of field */
    RT_ALTER_CREATE_INDEX,  /* column, index */
    RT_ALTER_DROP_INDEX,    /* column, index */
    RT_ALTER_NOTHING        /* Only the revision changes. */
} rt_alter_kind;

/* Borrows everything. */
typedef struct {
    rt_alter_kind kind;
    const char *column;
    const char *new_name;
    const rt_field *field;
    const ramet_value *default_value;
    const ramet_blob_column *blob;
    rt_index index;
} rt_alteration;

ramet_status rt_schema_alter(const rt_schema *schema, const rt_alteration *change, rt_schema **out,
                             ramet_error *err);

#endif
