/* The field ids of segments (docs/format/parquet.md). */
#ifndef RT_FORMAT_PARQUET_FIELD_IDS_H
#define RT_FORMAT_PARQUET_FIELD_IDS_H

#include "format/format.h"

enum { RT_MAX_FIELD_ID = 2147483447 }; /* Iceberg reserves those above. */

typedef RT_VEC(int32_t) rt_field_ids;

static inline uint64_t rt_field_hash_of_column(uint64_t column_id) {
    return rt_hash64(&column_id, sizeof column_id, 0);
}

static inline uint64_t rt_field_hash_of_child(uint64_t parent, const char *name) {
    return rt_hash64(name, strlen(name), parent);
}

static inline int32_t rt_field_id_of(uint64_t hash) {
    return (int32_t)(1 + hash % RT_MAX_FIELD_ID);
}

/* Appends the ids of a column and of its fields, each before its children. Its type has no
 * dictionary, and no struct without fields. */
ramet_status rt_field_ids_add(rt_field_ids *ids, const rt_type *type, uint64_t column_id,
                              ramet_error *err);
/* Whether other readers find just those ids in an open Parquet file, its true values, and no
 * unsigned column. */
bool rt_parquet_shows(const rt_format_reader *reader, const rt_field_ids *ids);

#endif
