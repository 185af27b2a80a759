/* The vectors of a column of lists of numbers. */
#ifndef RT_SEARCH_VECTORS_H
#define RT_SEARCH_VECTORS_H

#include "arrow/column.h"
#include "search/kernels.h"

static inline rt_number rt_number_of(const rt_type *list) {
    const rt_type *item = list->children[0].type;
    return item->id == RT_INT8 ? RT_NUMBER_INT8 : (rt_number)item->width;
}

/* The numbers of a row, and how many it has. NULL if it is null or empty, or holds a null. */
static inline const void *rt_vector_at(const rt_column *vectors, size_t row, size_t *size) {
    if (!rt_column_valid(vectors, row)) return NULL;
    const rt_column *items = vectors->children[0];
    size_t first = rt_column_start(vectors, row);
    *size = rt_column_start(vectors, row + 1) - first;
    for (size_t i = first; items->null_count && i < first + *size; i++) {
        if (!rt_column_valid(items, i)) return NULL;
    }
    return *size ? items->values.data + first * items->type->width : NULL;
}

#endif
