/* What a table's rows look like. Stored data names a column by its random id, never by its name, so
 * adding, dropping, renaming and widening touch no file. */
#ifndef RT_SEGMENT_SCHEMA_H
#define RT_SEGMENT_SCHEMA_H

#include "arrow/key.h"
#include "arrow/path.h"
#include "base/limits.h"
#include "base/map.h"
#include "blob/leaves.h"
#include "index/kinds.h"

#define RT_ID_COLUMN "_id"
enum { RT_ID_BYTES = 16 };

typedef struct rt_derivation rt_derivation;

typedef struct rt_column_def {
    uint64_t id;
    rt_field field;               /* As declared. */
    const rt_column *fallback;    /* One stored row: the default, for rows that lack the column. */
    bool hidden;                  /* "_id", which is returned only when named. */
    bool blob;                    /* It has a blob leaf, or is one. */
    const rt_blob_leaves *leaves; /* Those leaves, or NULL. A view has none. */
    const rt_type *stored;        /* If `blob`, its type with descriptors. Derived. */
    const rt_indexes *indexes;
    const rt_derivation *derivation; /* NULL for an ordinary column. */
    /* A *view* describes a field inside the column `whole`, whose id and indexes it has, and is
     * named by its path. It reads as any column does, but cannot be written. */
    const struct rt_column_def *whole;
    const rt_field_path *path; /* From the type of `whole`. */
    rt_bytes names;            /* That path, encoded; empty for a column. */
} rt_column_def;

/* Some columns of a schema, borrowed. */
typedef RT_VEC(const rt_column_def *) rt_columns;

static inline const rt_column_def *rt_column_whole(const rt_column_def *column) {
    return column->whole ? column->whole : column;
}

/* The type at an encoded path in a column, or NULL. */
const rt_type *rt_column_type_at(const rt_column_def *column, rt_bytes names);

/* The hidden column of stamps, which no schema lists. Its id is 0. A stamp is a random number that
 * the rows last written by one commit share: equal keys with equal stamps mean equal rows. */
const rt_column_def *rt_stamp_column(void);

/* Whether a new row must give a value. */
static inline bool rt_column_is_required(const rt_column_def *column) {
    return !column->field.nullable && !column->fallback;
}

/* The record of its index of that kind, with the default parameters, and whether it has that. */
static inline rt_index rt_column_index_of(const rt_column_def *column, ramet_index_kind kind) {
    return (rt_index){.kind = (uint8_t)kind, .path = column->names};
}

static inline bool rt_column_has_index(const rt_column_def *column, ramet_index_kind kind) {
    const rt_index index = rt_column_index_of(column, kind);
    return rt_indexes_have(column->indexes, &index);
}

/* The field as runs hold it, borrowed: each blob leaf stores descriptors. */
static inline rt_field rt_stored_field(const rt_column_def *column) {
    if (!column->blob) return column->field;
    return (rt_field){column->field.name, column->stored, column->field.nullable, {0}};
}

/* What reading the column gives for one row that lacks it takes this many bytes. */
uint64_t rt_column_default_bytes(const rt_column_def *column);

/* Immutable and shared. */
typedef struct {
    rt_object object;
    uint64_t table_id;
    uint64_t revision; /* Random, and new with each change. */
    const char *name;
    ramet_format format;
    rt_bytes metadata;
    size_t count;
    const rt_column_def *columns;
    size_t key_count;
    uint64_t key_ids[RT_MAX_KEY_COLUMNS];
    /* The rest is derived. */
    const rt_column_def *key[RT_MAX_KEY_COLUMNS];
    const rt_type *type; /* A struct of the declared fields. */
    rt_columns derived;  /* The derived columns, each after its inputs. */
    rt_map by_name;
    rt_map by_id;
    _Atomic(struct rt_view *) views;
} rt_schema;

/* Checks and copies a borrowed description. */
ramet_status rt_schema_new(const rt_schema *description, rt_schema **out, ramet_error *err);
/* Whether its stored form needs RT_CAN_INDEX_RECORDS. */
bool rt_schema_has_index_records(const rt_schema *schema);
/* The same for RT_CAN_BLOB_LEAVES. */
bool rt_schema_has_blob_leaves(const rt_schema *schema);
void rt_schema_encode(const rt_schema *schema, rt_buf *out);
ramet_status rt_schema_decode(rt_in *in, rt_schema **out, ramet_error *err);

/* Each gives NULL if there is none. The id 0 gives the stamps. */
const rt_column_def *rt_schema_by_name(const rt_schema *schema, const char *name);
const rt_column_def *rt_schema_by_id(const rt_schema *schema, uint64_t id);
/* Fails with `missing`, and the near names, if there is none. */
ramet_status rt_schema_find(const rt_schema *schema, const char *name, ramet_status missing,
                            const rt_column_def **out, ramet_error *err);
/* The same for a column's name or a path such as "doc.body", which gives a view. */
ramet_status rt_schema_find_field(const rt_schema *schema, const char *name, ramet_status missing,
                                  const rt_column_def **out, ramet_error *err);
/* The column or view at a path in `schema->type`. */
ramet_status rt_schema_field_at(const rt_schema *schema, const rt_field_path *path,
                                const rt_column_def **out, ramet_error *err);
void rt_schema_release_views(rt_schema *schema);
/* Whether a struct of `now` has fields that it lacked in `then`, or has them in another order. */
bool rt_schema_gains_fields(const rt_schema *now, const rt_schema *then);
/* Whether rows that were stored under `then` can be read under `now`. A restore or another branch
 * may have a narrower column. */
bool rt_schema_accepts(const rt_schema *now, const rt_schema *then);
bool rt_schema_is_key(const rt_schema *schema, const rt_column_def *column);

/* Appends the encoding of a user's key: a value, or a list of them for a composite key. */
ramet_status rt_schema_put_key(const rt_schema *schema, const ramet_value *key, rt_buf *out,
                               ramet_error *err);

/* Appends the named columns and views, or if `names` is NULL all but the hidden one and the blobs.
 */
ramet_status rt_columns_named(rt_columns *columns, const rt_schema *schema,
                              const char *const *names, size_t count, ramet_error *err);
/* Appends `more`, every column, or the key's. */
ramet_status rt_columns_add(rt_columns *columns, const rt_columns *more, ramet_error *err);
ramet_status rt_columns_all(rt_columns *columns, const rt_schema *schema, ramet_error *err);
ramet_status rt_columns_key(rt_columns *columns, const rt_schema *schema, ramet_error *err);
bool rt_columns_have(const rt_columns *columns, uint64_t id);
/* The schema of a batch of them, as stored or as declared. */
ramet_status rt_columns_field(const rt_columns *columns, const rt_schema *schema, bool stored,
                              rt_field *out, ramet_error *err);

/* The key's columns, borrowed. */
static inline rt_columns rt_schema_key(const rt_schema *schema) {
    return (rt_columns){(const rt_column_def **)schema->key, schema->key_count, schema->key_count};
}

#endif
