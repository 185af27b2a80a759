/* Paths: the way to a field inside structs, as "doc.body" spells it. Lists are passed through, so
 * "boxes.label" is the label of each box. Maps and dictionaries are not entered. */
#ifndef RT_ARROW_PATH_H
#define RT_ARROW_PATH_H

#include "arrow/column.h"
#include "base/limits.h"

/* Child indices, of which a list's is 0. They hold for one type only, because structs gain fields
 * in any order: what lasts is the encoded form. All zero is the type itself. */
typedef struct {
    size_t count;
    uint32_t steps[RT_MAX_NESTING + 1];
} rt_field_path;

/* A whole name wins over its parts, at every level. RAMET_NOT_FOUND suggests near names. */
ramet_status rt_field_path_find(const rt_type *type, const char *text, rt_field_path *out,
                                ramet_error *err);
/* The struct whose fields the next name would be among: `type`, or its items'. Adds the steps to
 * it. NULL if there is none. */
const rt_type *rt_field_path_enter(const rt_type *type, rt_field_path *path);
/* The same path without its first step, and with one before it. */
rt_field_path rt_field_path_rest(const rt_field_path *path);
rt_field_path rt_field_path_under(size_t child, const rt_field_path *path);

/* The field at the end of a path that is not empty. */
const rt_field *rt_field_path_field(const rt_type *type, const rt_field_path *path);
bool rt_field_path_passes_list(const rt_type *type, const rt_field_path *path);
/* The field of what rt_column_follow() gives, with the name of `field`. */
ramet_status rt_field_follow(const rt_field *field, const rt_field_path *path, rt_field *out,
                             ramet_error *err);

/* The names of its fields, each as rt_put_string() writes it. Decoding gives false if `type` has no
 * such field. */
void rt_field_path_encode(const rt_type *type, const rt_field_path *path, rt_buf *out);
bool rt_field_path_decode(const rt_type *type, rt_bytes names, rt_field_path *out);
/* Appends ".name" for each name of an encoded path. */
void rt_field_path_describe(rt_bytes names, rt_buf *text);

/* The values at the path, inside the lists that it passes. They are null where a struct above is.
 */
ramet_status rt_column_follow(const rt_column *column, const rt_field_path *path, rt_column **out,
                              ramet_error *err);
/* `column` with `values` at a path that passes no list. Where a value is not null, neither are the
 * structs above it, so their other fields may be null although they are not nullable. */
ramet_status rt_column_graft(const rt_column *column, const rt_field_path *path,
                             const rt_column *values, rt_column **out, ramet_error *err);

#endif
