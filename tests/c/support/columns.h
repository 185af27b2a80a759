/* Random columns of every type, and comparisons. Each call fails the test if it cannot finish. */
#ifndef RT_TEST_COLUMNS_H
#define RT_TEST_COLUMNS_H

#include "arrow/column.h"

/* A field of type `id`, with random parameters, nullability and metadata, and random children up to
 * `depth` levels down. Every rt_type_id must have a case here, or the build fails. */
rt_field test_random_field(uint64_t *rng, rt_type_id id, const char *name, int depth);
/* A schema with one column of each type. */
rt_field test_random_schema(uint64_t *rng, int depth);
/* Often a slice, with extreme values, runs, repeats, nulls, and noise under the nulls. */
rt_column *test_random_column(uint64_t *rng, const rt_field *field, size_t length);
/* The same type, length and values, and `got` is canonical. */
void test_assert_columns_equal(const rt_column *got, const rt_column *wanted);

/* A struct column without nulls that shares `children`. */
rt_column *test_batch_of(const rt_type *type, rt_column *const *children, size_t length);

#endif
