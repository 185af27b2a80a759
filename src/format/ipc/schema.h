/* Arrow's Schema table, to and from a field.
 *
 * The dictionaries of a schema are numbered in the order of a walk that visits parents first, and
 * that goes on into a dictionary's entries. We write these numbers as their ids. */
#ifndef RT_FORMAT_IPC_SCHEMA_H
#define RT_FORMAT_IPC_SCHEMA_H

#include "arrow/type.h"
#include "format/ipc/flatbuffer.h"

/* The type of a dictionary's entries. IPC cannot express a dictionary directly inside another, so
 * the inner one is written plain. */
const rt_type *rt_ipc_entries_type(const rt_type *dictionary);
/* How many numbers `type` takes, its own included. */
size_t rt_ipc_dictionary_count(const rt_type *type);
/* The index type that other readers see. `roomy` ones can name the entries of all groups. */
rt_type_id rt_ipc_index_type(const rt_type *dictionary, bool roomy);

/* Adds the table, linked from `from`. A `roomy` schema also claims no order for its dictionaries.
 */
void rt_ipc_schema_put(rt_buf *out, size_t from, const rt_field *schema, bool roomy);
/* Appends a framed message that begins at `position`. */
ramet_status rt_ipc_schema_message(const rt_field *schema, bool roomy, uint64_t position,
                                   rt_buf *out, ramet_error *err);

/* The id that a file gives to each dictionary, by number. */
typedef RT_VEC(int64_t) rt_ipc_ids;

/* The caller frees the items of `ids`, also on failure. */
ramet_status rt_ipc_schema_get(rt_fb_table table, rt_field *out, rt_ipc_ids *ids, ramet_error *err);

#endif
