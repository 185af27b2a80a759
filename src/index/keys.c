/* Builds a segment's key index, and stores what describes it. */
#include "index/keys.h"

#include "arrow/select.h"
#include "index/sorted.h"

void rt_key_index_release(rt_key_index *index) {
    rt_free((void *)index->min.data);
    rt_free((void *)index->max.data);
    *index = (rt_key_index){0};
}

ramet_status rt_key_index_copy(const rt_key_index *index, rt_key_index *out, ramet_error *err) {
    rt_key_index copy = *index;
    copy.min.data = rt_memdup(index->min.data, index->min.len);
    copy.max.data = rt_memdup(index->max.data, index->max.len);
    if (!copy.min.data || !copy.max.data) {
        rt_key_index_release(&copy);
        return rt_no_memory(err);
    }
    *out = copy;
    return RAMET_OK;
}

void rt_key_index_encode(const rt_key_index *index, rt_buf *out) {
    rt_put_u8(out, (uint8_t)index->order);
    rt_put_bytes(out, index->min);
    rt_put_bytes(out, index->max);
    rt_put_u8(out, index->has_sidecar);
    if (!index->has_sidecar) return;
    rt_file_ref_encode(&index->sidecar.file, out);
    rt_put_varint(out, index->sidecar.first_row);
}

ramet_status rt_key_index_decode(rt_in *in, rt_key_index *out, ramet_error *err) {
    rt_key_index index = {.order = rt_get_u8(in)};
    index.min = rt_get_bytes(in);
    index.max = rt_get_bytes(in);
    index.has_sidecar = rt_get_u8(in) != 0;
    if (index.has_sidecar) {
        index.sidecar.file = rt_file_ref_decode(in);
        index.sidecar.first_row = rt_get_varint(in);
    }
    bool spans = index.order == RT_KEYS_SCATTERED && rt_key_index_spans(&index);
    if (index.order > RT_KEYS_SCATTERED || index.sidecar.first_row >> RT_SPAN_ROW_BITS ||
        (index.order == RT_KEYS_SCATTERED && !index.has_sidecar) ||
        (index.has_sidecar && index.sidecar.file.kind != RT_FILE_KEYS && !spans)) {
        rt_in_fail(in);
    }
    ramet_status status = rt_in_status(in, "a key index", err);
    return status == RAMET_OK ? rt_key_index_copy(&index, out, err) : status;
}

enum { UNFENCED_ROWS = 4 * RT_KEY_FENCE_ROWS };

struct rt_key_builder {
    rt_object object;
    size_t column_count;
    size_t rows;
    size_t column_bytes;
    bool scattered;
    RT_VEC(rt_column *) held; /* While keys ascend: `column_count` columns for each batch. */
    rt_buf last;              /* While keys ascend. */
    rt_keys keys;             /* Once they do not, all of them; until then, scratch. */
};

static void drop_held(rt_key_builder *builder) {
    while (builder->held.count) rt_unref(builder->held.items[--builder->held.count]);
}

static void destroy_builder(void *object) {
    rt_key_builder *builder = object;
    drop_held(builder);
    rt_free(builder->held.items);
    rt_buf_release(&builder->last);
    rt_keys_release(&builder->keys);
}

ramet_status rt_key_builder_new(size_t column_count, rt_key_builder **out, ramet_error *err) {
    rt_key_builder *builder = rt_object_new(sizeof *builder, destroy_builder);
    if (!builder) return rt_no_memory(err);
    builder->column_count = column_count;
    *out = builder;
    return RAMET_OK;
}

static void clear_keys(rt_keys *keys) { keys->bytes.len = keys->ends.count = 0; }

static ramet_status add_key(rt_key_builder *builder, rt_column *const *columns, size_t row,
                            ramet_error *err) {
    rt_key_put_columns(columns, builder->column_count, row, &builder->keys.bytes);
    return rt_keys_close(&builder->keys, err);
}

static bool integers_ascend(const rt_column *column) {
    const int64_t *values = (const int64_t *)column->values.data;
    bool ascending = true;
    for (size_t i = 1; i < column->length; i++) ascending &= values[i - 1] < values[i];
    return ascending;
}

/* Whether the batch keeps the keys ascending. If so, `last` moves to its end. */
static ramet_status follow(rt_key_builder *builder, rt_column *const *columns, bool *ascending,
                           ramet_error *err) {
    rt_keys *keys = &builder->keys;
    size_t length = columns[0]->length;
    ramet_status status;
    clear_keys(keys);
    if (columns[0]->type->id == RT_INT64 && builder->column_count == 1 && length > 1 &&
        integers_ascend(columns[0])) {
        status = add_key(builder, columns, 0, err);
        if (status == RAMET_OK) status = add_key(builder, columns, length - 1, err);
    } else {
        status = rt_keys_add(keys, columns, builder->column_count, err);
    }
    if (status != RAMET_OK) return status;
    rt_bytes previous = rt_buf_bytes(&builder->last);
    *ascending = true;
    for (size_t i = 0; *ascending && i < keys->ends.count; i++) {
        rt_bytes key = rt_keys_at(keys, i);
        *ascending = builder->rows + i == 0 || rt_bytes_compare(previous, key) < 0;
        previous = key;
    }
    builder->last.len = 0;
    rt_put(&builder->last, previous.data, previous.len);
    return rt_buf_status(&builder->last, err);
}

static ramet_status scatter(rt_key_builder *builder, ramet_error *err) {
    ramet_status status = RAMET_OK;
    clear_keys(&builder->keys);
    for (size_t i = 0; status == RAMET_OK && i < builder->held.count; i += builder->column_count) {
        status = rt_keys_add(&builder->keys, builder->held.items + i, builder->column_count, err);
    }
    drop_held(builder);
    builder->scattered = true;
    return status;
}

ramet_status rt_key_builder_add(rt_key_builder *builder, rt_column *const *columns,
                                ramet_error *err) {
    size_t length = columns[0]->length;
    if (length == 0) return RAMET_OK;
    if (length >= RT_NO_ROW - builder->rows) {
        return rt_fail(err, RAMET_INVALID, "too many rows for one segment");
    }
    bool ascending = false;
    ramet_status status = builder->scattered ? RAMET_OK : follow(builder, columns, &ascending, err);
    if (status != RAMET_OK) return status;
    builder->rows += length;
    if (!ascending) {
        if (!builder->scattered) status = scatter(builder, err);
        if (status != RAMET_OK) return status;
        return rt_keys_add(&builder->keys, columns, builder->column_count, err);
    }
    if (!rt_vec_reserve(&builder->held, builder->held.count + builder->column_count))
        return rt_no_memory(err);
    for (size_t i = 0; i < builder->column_count && status == RAMET_OK; i++) {
        status = rt_column_copy(columns[i], &builder->held.items[builder->held.count], err);
        builder->held.count += status == RAMET_OK;
        builder->column_bytes += rt_column_bytes(columns[i]);
    }
    return status;
}

size_t rt_key_builder_memory(const rt_key_builder *builder) {
    /* One key out of order would have all the held ones encoded and sorted. */
    size_t key_bytes = builder->scattered ? builder->keys.bytes.len : 2 * builder->column_bytes;
    return key_bytes + builder->rows * (sizeof(size_t) + RT_SORT_ITEM_BYTES);
}

static ramet_status write_scattered(const rt_keys *keys, const rt_ranked *order,
                                    rt_sorted_writer *writer, rt_repeat_fn repeated, void *context,
                                    ramet_error *err) {
    size_t count = keys->ends.count;
    ramet_status status = RAMET_OK;
    for (size_t first = 0, last; status == RAMET_OK && first < count; first = last + 1) {
        rt_bytes key = rt_sorted_key(keys, order, first);
        /* Equal keys end with equal ranks, which spares most comparisons. */
        for (last = first; last + 1 < count && order[last + 1].rank == order[first].rank &&
                           rt_bytes_equal(rt_keys_at(keys, order[last + 1].index), key);) {
            last++;
        }
        for (size_t i = first; status == RAMET_OK && repeated && i < last; i++) {
            status = repeated(context, order[i].index, order[last].index, err);
        }
        if (status == RAMET_OK) status = rt_sorted_add_row(writer, key, order[last].index, err);
    }
    return status;
}

static ramet_status finish_scattered(rt_key_builder *builder, rt_staging *staging,
                                     rt_repeat_fn repeated, void *context, rt_key_index *index,
                                     ramet_error *err) {
    const rt_keys *keys = &builder->keys;
    rt_ranked *order;
    ramet_status status = rt_sort_keys(keys, &order, err);
    if (status != RAMET_OK) return status;
    *index = (rt_key_index){.order = RT_KEYS_SCATTERED,
                            .min = rt_keys_at(keys, order[0].index),
                            .max = rt_keys_at(keys, order[builder->rows - 1].index),
                            .has_sidecar = true};
    rt_sorted_writer writer;
    status = rt_sorted_start(&writer, staging, RT_FILE_KEYS, rt_row_bytes(builder->rows),
                             builder->rows, err);
    if (status == RAMET_OK) status = write_scattered(keys, order, &writer, repeated, context, err);
    if (status == RAMET_OK) status = rt_sorted_finish(&writer, (rt_bytes){0}, &index->sidecar, err);
    rt_sorted_release(&writer);
    rt_free(order);
    return status;
}

/* Leaves in `keys` the first key, and then the last of each block of rows. */
static ramet_status collect_fences(rt_key_builder *builder, ramet_error *err) {
    clear_keys(&builder->keys);
    ramet_status status = add_key(builder, builder->held.items, 0, err);
    size_t first = 0;
    size_t block_end = RT_KEY_FENCE_ROWS;
    for (size_t i = 0; i < builder->held.count; i += builder->column_count) {
        rt_column *const *columns = builder->held.items + i;
        size_t end = first + columns[0]->length;
        for (; status == RAMET_OK && block_end <= end && block_end < builder->rows;
             block_end += RT_KEY_FENCE_ROWS) {
            status = add_key(builder, columns, block_end - 1 - first, err);
        }
        first = end;
    }
    if (status != RAMET_OK) return status;
    rt_put(&builder->keys.bytes, builder->last.data, builder->last.len);
    return rt_keys_close(&builder->keys, err);
}

static bool counts(const rt_key_builder *builder, const rt_key_index *index) {
    int64_t min;
    int64_t max;
    return builder->column_count == 1 && rt_is_integer(builder->held.items[0]->type->id) &&
           rt_key_integer(index->min, &min) && rt_key_integer(index->max, &max) &&
           (uint64_t)max - (uint64_t)min == builder->rows - 1;
}

static ramet_status finish_ascending(rt_key_builder *builder, rt_staging *staging,
                                     rt_key_index *index, ramet_error *err) {
    const rt_keys *fences = &builder->keys;
    ramet_status status = collect_fences(builder, err);
    if (status != RAMET_OK) return status;
    *index = (rt_key_index){.order = RT_KEYS_ASCENDING,
                            .min = rt_keys_at(fences, 0),
                            .max = rt_buf_bytes(&builder->last)};
    if (counts(builder, index)) index->order = RT_KEYS_COUNTING;
    if (index->order == RT_KEYS_COUNTING || builder->rows <= UNFENCED_ROWS) return RAMET_OK;
    index->has_sidecar = true;
    rt_sorted_writer writer;
    status = rt_sorted_start(&writer, staging, RT_FILE_KEYS, rt_row_bytes(builder->rows), 0, err);
    for (size_t i = 1; status == RAMET_OK && i < fences->ends.count; i++) {
        status =
            rt_sorted_add_row(&writer, rt_keys_at(fences, i), (i - 1) * RT_KEY_FENCE_ROWS, err);
    }
    if (status == RAMET_OK) status = rt_sorted_finish(&writer, (rt_bytes){0}, &index->sidecar, err);
    rt_sorted_release(&writer);
    return status;
}

ramet_status rt_key_builder_finish(rt_key_builder *builder, rt_staging *staging,
                                   rt_repeat_fn repeated, void *context, rt_key_index *out,
                                   ramet_error *err) {
    if (builder->rows == 0) return rt_fail(err, RAMET_INVALID, "a key index needs a row");
    rt_key_index borrowed;
    ramet_status status =
        builder->scattered ? finish_scattered(builder, staging, repeated, context, &borrowed, err)
                           : finish_ascending(builder, staging, &borrowed, err);
    return status == RAMET_OK ? rt_key_index_copy(&borrowed, out, err) : status;
}
