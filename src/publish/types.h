/* Ramet's types as Iceberg's. A *published* type is the Arrow type in which a copy holds a column;
 * each has one Iceberg type. */
#ifndef RT_PUBLISH_TYPES_H
#define RT_PUBLISH_TYPES_H

#include "blob/bases.h"
#include "format/parquet/field_ids.h"

/* From a stored field, whose descriptors count as such if it is a `blob`. RAMET_UNSUPPORTED names a
 * type that Iceberg cannot hold. */
ramet_status rt_published_field(const rt_field *stored, bool blob, rt_field *out, ramet_error *err);
/* Writes it as a field of an Iceberg schema, taking ids from `*ids` on. */
void rt_published_field_json(const rt_field *published, const int32_t **ids, rt_buf *json);

/* Whether Iceberg's readers get the values of `published` from a file that has them as `stored`.
 * With NULL, whether they can pass over such a column. */
bool rt_readers_take(const rt_field *stored, const rt_field *published);

/* `stored` is the type in the column's field. RAMET_INVALID for a value that would change. */
ramet_status rt_published_column(const rt_column *column, const rt_type *stored,
                                 const rt_type *published, const rt_bases *bases, rt_column **out,
                                 ramet_error *err);

/* The fields that take the place of a descriptor. */
enum {
    RT_REFERENCE_URI,
    RT_REFERENCE_OFFSET,
    RT_REFERENCE_SIZE,
    RT_REFERENCE_DATA,
    RT_REFERENCE_FIELDS
};

#endif
