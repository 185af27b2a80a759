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
/* RAMET_INVALID if both have tensors at some place, whose items mean different things. */
ramet_status rt_tensors_check(const rt_type *given, const rt_type *wanted, ramet_error *err);

#endif
