/* Rows as an Arrow stream, for the calls that take one. */
#ifndef RT_TEST_ROW_STREAM_H
#define RT_TEST_ROW_STREAM_H

#include "ramet.h"

/* One batch of `total` rows, which goes through the `count` given ones again and again. */
struct ArrowArrayStream test_stream_of(const struct ArrowSchema *schema, const ramet_value *rows,
                                       size_t count, size_t total);

#endif
