/* Columns to ArrowArray. */
#include "arrow/bridge.h"

/* A view's offset has 31 bits, so the values are offered as overlapping windows this far apart. */
enum { VIEW_BYTES = 16, VIEW_INLINE = 12, WINDOW_BYTES = 1 << 30 };

/* What one exported node owns. A consumer may move a child out, so each has its own. */
typedef struct {
    rt_column *column;
    rt_buffer views;              /* And after them, the sizes of the windows. */
    struct ArrowArray children[]; /* Pointers to them follow, and then those to the buffers. */
} exported_array;

static void release_array(struct ArrowArray *array) {
    exported_array *owned = array->private_data;
    for (size_t i = 0; i < owned->column->type->child_count; i++) {
        if (owned->children[i].release) owned->children[i].release(&owned->children[i]);
    }
    rt_buffer_release(&owned->views);
    rt_unref(owned->column);
    rt_free(owned);
    array->release = NULL;
}

/* Some consumers refuse NULL even where there is nothing to read. */
static const void *data_of(const rt_buffer *buffer) {
    static _Alignas(64) const uint8_t NOTHING[64];
    return buffer->len ? buffer->data : NOTHING;
}

static size_t window_count(const rt_column *column) {
    return rt_is_view(column->type->id) ? (column->values.len + WINDOW_BYTES - 1) / WINDOW_BYTES
                                        : 0;
}

static ramet_status export_views(exported_array *owned, struct ArrowArray *array,
                                 ramet_error *err) {
    const rt_column *column = owned->column;
    size_t windows = window_count(column);
    ramet_status status = rt_buffer_zeroed(column->length * VIEW_BYTES + windows * sizeof(int64_t),
                                           &owned->views, err);
    if (status != RAMET_OK) return status;
    uint8_t *sizes = owned->views.data + column->length * VIEW_BYTES;
    for (size_t row = 0; row < column->length; row++) {
        uint8_t *view = owned->views.data + row * VIEW_BYTES;
        rt_bytes item = rt_column_item(column, row);
        if (item.len > INT32_MAX)
            return rt_fail(err, RAMET_INVALID, "a value of %zu bytes is too large for a view",
                           item.len);
        rt_store32(view, (uint32_t)item.len);
        if (item.len <= VIEW_INLINE) {
            memcpy(view + 4, item.data, item.len);
            continue;
        }
        size_t start = rt_column_offset(column, row);
        memcpy(view + 4, item.data, 4);
        rt_store32(view + 8, (uint32_t)(start / WINDOW_BYTES));
        rt_store32(view + 12, start % WINDOW_BYTES);
        rt_uint_set(sizes, sizeof(int64_t), start / WINDOW_BYTES, start % WINDOW_BYTES + item.len);
    }
    array->buffers[array->n_buffers++] = owned->views.data;
    for (size_t i = 0; i < windows; i++)
        array->buffers[array->n_buffers++] = column->values.data + i * WINDOW_BYTES;
    array->buffers[array->n_buffers++] = sizes;
    return RAMET_OK;
}

static ramet_status export_buffers(exported_array *owned, struct ArrowArray *array,
                                   ramet_error *err) {
    const rt_column *column = owned->column;
    rt_layout layout = column->type->layout;
    if (layout == RT_LAYOUT_NULL) return RAMET_OK;
    array->buffers[array->n_buffers++] = column->null_count ? column->validity.data : NULL;
    if (rt_is_view(column->type->id)) return export_views(owned, array, err);
    if (layout == RT_LAYOUT_BYTES || layout == RT_LAYOUT_LIST)
        array->buffers[array->n_buffers++] = data_of(&column->offsets);
    if (layout <= RT_LAYOUT_BYTES || layout == RT_LAYOUT_DICTIONARY)
        array->buffers[array->n_buffers++] = data_of(&column->values);
    return RAMET_OK;
}

ramet_status rt_column_export(const rt_column *column, struct ArrowArray *out, ramet_error *err) {
    size_t count = column->type->child_count;
    exported_array *owned = rt_calloc(1, sizeof *owned + count * sizeof *out +
                                             (count + 3 + window_count(column)) * sizeof(void *));
    if (!owned) return rt_no_memory(err);
    owned->column = rt_ref(column);
    struct ArrowArray **pointers = (struct ArrowArray **)(owned->children + count);
    struct ArrowArray array = {.length = (int64_t)column->length,
                               .null_count = (int64_t)column->null_count,
                               .buffers = (const void **)(pointers + count),
                               .release = release_array,
                               .private_data = owned};
    if (column->type->id == RT_DICTIONARY) {
        array.dictionary = owned->children;
    } else {
        array.children = pointers;
        array.n_children = (int64_t)count;
    }
    ramet_status status = export_buffers(owned, &array, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        pointers[i] = &owned->children[i];
        status = rt_column_export(column->children[i], pointers[i], err);
    }
    if (status == RAMET_OK) {
        *out = array;
    } else {
        release_array(&array);
    }
    return status;
}
