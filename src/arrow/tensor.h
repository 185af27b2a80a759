/* The shape of an arrow.fixed_shape_tensor, whose values are stored flat, in row-major order. */
#ifndef RT_ARROW_TENSOR_H
#define RT_ARROW_TENSOR_H

#include "arrow/type.h"
#include "base/limits.h"

typedef struct {
    size_t rank;
    int64_t sizes[RT_MAX_NESTING];
    bool permuted; /* Users see the dimensions in another order than the stored one. */
} rt_tensor_shape;

/* False unless the type is a tensor whose shape makes its size. */
bool rt_tensor_shape_of(const rt_type *type, rt_tensor_shape *out);
/* Whether both are tensors, and their items mean different things. */
bool rt_tensors_differ(const rt_type *a, const rt_type *b);

#endif
