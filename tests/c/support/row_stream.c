#include "support/row_stream.h"

#include "arrow/bridge.h"
#include "support/check.h"

struct ArrowArrayStream test_stream_of(const struct ArrowSchema *schema, const ramet_value *rows,
                                       size_t count, size_t total) {
    ramet_builder *builder;
    struct ArrowArray array;
    CHECK_OK(ramet_builder_open(schema, &builder, &test_err));
    for (size_t i = 0; i < total; i++)
        CHECK_OK(ramet_builder_add(builder, &rows[i % count], &test_err));
    CHECK_OK(ramet_builder_batch(builder, &array, &test_err));
    ramet_builder_close(builder);

    rt_field field;
    rt_column *batch;
    rt_stream *stream;
    struct ArrowArrayStream out;
    CHECK_OK(rt_field_import(schema, &field, &test_err));
    CHECK_OK(rt_column_import(field.type, &array, &batch, &test_err));
    CHECK_OK(rt_stream_of(&field, &batch, 1, &stream, &test_err));
    CHECK_OK(rt_stream_export(stream, &out, &test_err));
    rt_unref(batch);
    rt_field_release(&field);
    return out;
}
