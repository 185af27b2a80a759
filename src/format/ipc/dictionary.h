/* One dictionary of a schema, across the groups being written. A stream may replace it, but a file
 * has just one, so there the entries of all groups are united. */
#ifndef RT_FORMAT_IPC_DICTIONARY_H
#define RT_FORMAT_IPC_DICTIONARY_H

#include "arrow/column.h"
#include "base/map.h"

/* All zero is empty. */
typedef struct {
    rt_column *latest;         /* The entries of the latest group. */
    RT_VEC(rt_column *) parts; /* The union: the first group's entries, then what others added. */
    size_t length;             /* Of the union. */
    rt_map positions;          /* From a value to its place in the union, once groups differ. */
    size_t *mapping;           /* From `latest` to the union; NULL while they are the same. */
    rt_buf key;                /* Scratch. */
} rt_ipc_dictionary;

/* Makes the entries of `column` the latest, and says whether they differ from those before. */
ramet_status rt_ipc_dictionary_follow(rt_ipc_dictionary *dictionary, const rt_column *column,
                                      bool *changed, ramet_error *err);
/* Adds the latest entries to the union. With `keep_order`, RAMET_INVALID if that reorders them. */
ramet_status rt_ipc_dictionary_unite(rt_ipc_dictionary *dictionary, bool keep_order,
                                     ramet_error *err);
/* The rows of `column` as indices into the union. RAMET_INVALID if one does not fit the type. */
ramet_status rt_ipc_dictionary_indices(const rt_ipc_dictionary *dictionary, const rt_column *column,
                                       rt_type_id index, rt_buffer *out, ramet_error *err);
/* Joins as many of the parts from `*next` on as one column can hold, and advances `*next`. */
ramet_status rt_ipc_dictionary_join(const rt_ipc_dictionary *dictionary, size_t *next,
                                    rt_column **out, ramet_error *err);
void rt_ipc_dictionary_release(rt_ipc_dictionary *dictionary);

#endif
