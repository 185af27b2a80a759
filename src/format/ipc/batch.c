/* Each column becomes an ArrowArray whose buffers are known to be long enough, and the bridge then
 * checks their content and makes it canonical. */
#include "format/ipc/batch.h"

#include "arrow/bridge.h"
#include "base/limits.h"
#include "format/compress.h"
#include "format/ipc/message.h"
#include "format/ipc/schema.h"

enum { COMPRESSION_CODEC, COMPRESSION_METHOD };
#define MAX_ROWS ((int64_t)1 << 40)

/* What the arrays of one column point to. */
typedef struct {
    rt_arena arena;
    RT_VEC(rt_buffer) buffers;
    RT_VEC(struct ArrowArray *) dictionaries;
} holder;

typedef struct {
    const rt_ipc_batch *batch;
    uint64_t rows;
    rt_codec codec;
    uint64_t stored_bytes; /* Of the buffers so far. */
    rt_in nodes;
    rt_in buffers;
    rt_in variadic;
    rt_column *const *dictionaries;
    holder *holder;
    ramet_error *err;
} decoder;

static void free_holder(holder *h) {
    for (size_t i = 0; i < h->buffers.count; i++) rt_buffer_release(&h->buffers.items[i]);
    for (size_t i = 0; i < h->dictionaries.count; i++) {
        struct ArrowArray *entries = h->dictionaries.items[i];
        if (entries->release) entries->release(entries);
    }
    rt_free(h->buffers.items);
    rt_free(h->dictionaries.items);
    rt_arena_release(&h->arena);
    rt_free(h);
}

/* Only the root has a holder. */
static void release_array(struct ArrowArray *array) {
    array->release = NULL;
    if (array->private_data) free_holder(array->private_data);
}

static ramet_status malformed(const decoder *d, const char *what) {
    return rt_fail(d->err, RAMET_CORRUPT, "%s", what);
}

/* A compressed buffer starts with its true length, or with -1 if it was left as it is. */
static ramet_status expand(const decoder *d, rt_in in, rt_buffer *out) {
    uint64_t len = d->codec != RT_CODEC_NONE && in.len ? rt_get_u64(&in) : UINT64_MAX;
    rt_bytes stored = {in.data, in.len};
    rt_codec codec = len == UINT64_MAX ? RT_CODEC_NONE : d->codec;
    if (codec == RT_CODEC_NONE) len = in.len;
    if (in.failed || !rt_decompress_plausible(codec, stored, len))
        return malformed(d, "a compressed buffer claims an impossible length");
    if (codec == RT_CODEC_NONE && (uintptr_t)stored.data % 8 == 0) {
        *out = (rt_buffer){(uint8_t *)stored.data, len, rt_ref(d->batch->body.owner)};
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_new(len, out, d->err);
    return status == RAMET_OK ? rt_decompress(codec, stored, out->data, len, d->err) : status;
}

static ramet_status next_buffer(decoder *d, rt_bytes *out) {
    const rt_buffer *body = &d->batch->body;
    uint64_t offset = rt_get_u64(&d->buffers);
    uint64_t len = rt_get_u64(&d->buffers);
    if (!len) offset = 0;
    if (d->buffers.failed || offset > body->len || len > body->len - offset)
        return malformed(d, "a buffer is missing, or lies outside its message");
    /* Otherwise one small buffer could be expanded any number of times. */
    if (d->codec != RT_CODEC_NONE && (d->stored_bytes += len) > body->len)
        return malformed(d, "compressed buffers overlap");
    if (!rt_vec_push(&d->holder->buffers, (rt_buffer){0})) return rt_no_memory(d->err);
    rt_buffer *buffer = &d->holder->buffers.items[d->holder->buffers.count - 1];
    ramet_status status = expand(d, (rt_in){body->data + offset, len, false}, buffer);
    *out = (rt_bytes){buffer->data, buffer->len};
    return status;
}

/* Adds the next buffer to `array`. It must hold `count` items of `width` bytes. */
static ramet_status add_buffer(decoder *d, struct ArrowArray *array, uint64_t count, size_t width,
                               uint64_t *len) {
    rt_bytes bytes;
    ramet_status status = next_buffer(d, &bytes);
    if (status != RAMET_OK) return status;
    if (width && count > bytes.len / width)
        return malformed(d, "a buffer is too short for its rows");
    array->buffers[array->n_buffers++] = bytes.data;
    if (len) *len = bytes.len;
    return RAMET_OK;
}

/* Gives the greatest offset, which is the last one unless the data is bad. */
static ramet_status add_offsets(decoder *d, struct ArrowArray *array, size_t width, uint64_t *end) {
    static const uint64_t zero = 0;
    uint64_t rows = (uint64_t)array->length;
    ramet_status status = add_buffer(d, array, rows ? rows + 1 : 0, width, NULL);
    if (status != RAMET_OK) return status;
    if (!rows) array->buffers[1] = &zero;
    uint64_t greatest = 0;
    if (width == 4) {
        const uint32_t *offsets = array->buffers[1];
        for (size_t i = 0; i <= rows; i++) greatest = RT_MAX(greatest, offsets[i]);
    } else {
        const uint64_t *offsets = array->buffers[1];
        for (size_t i = 0; i <= rows; i++) greatest = RT_MAX(greatest, offsets[i]);
    }
    *end = greatest;
    return RAMET_OK;
}

static ramet_status add_views(decoder *d, struct ArrowArray *array, size_t data_buffers) {
    uint64_t *sizes = rt_arena_alloc(&d->holder->arena, data_buffers, sizeof *sizes);
    if (!sizes) return rt_no_memory(d->err);
    ramet_status status = add_buffer(d, array, (uint64_t)array->length, RT_IPC_VIEW_BYTES, NULL);
    for (size_t i = 0; i < data_buffers && status == RAMET_OK; i++)
        status = add_buffer(d, array, 0, 0, &sizes[i]);
    array->buffers[array->n_buffers++] = sizes;
    return status;
}

static ramet_status add_dictionary(decoder *d, const rt_type *type, struct ArrowArray *array) {
    rt_column *entries = rt_ref(*d->dictionaries);
    d->dictionaries += rt_ipc_dictionary_count(type);
    /* A column of nothing but nulls may come before its dictionary. */
    ramet_status status =
        entries ? RAMET_OK : rt_column_nulls(type->children[0].type, 0, &entries, d->err);
    if (status != RAMET_OK) return status;
    array->dictionary = rt_arena_alloc(&d->holder->arena, 1, sizeof *array->dictionary);
    bool held = array->dictionary && rt_vec_push(&d->holder->dictionaries, array->dictionary);
    status = held ? rt_column_export(entries, array->dictionary, d->err) : rt_no_memory(d->err);
    rt_unref(entries);
    return status;
}

static ramet_status decode_array(decoder *d, const rt_type *type, uint64_t least_rows,
                                 struct ArrowArray *array);

static ramet_status add_children(decoder *d, const rt_type *type, uint64_t least_rows,
                                 struct ArrowArray *array) {
    struct ArrowArray *children =
        rt_arena_alloc(&d->holder->arena, type->child_count, sizeof *children);
    array->children = rt_arena_alloc(&d->holder->arena, type->child_count, sizeof *array->children);
    if (!children || !array->children) return rt_no_memory(d->err);
    array->n_children = (int64_t)type->child_count;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        array->children[i] = &children[i];
        status = decode_array(d, type->children[i].type, least_rows, &children[i]);
    }
    return status;
}

/* Everything after the validity, for any type but null and the views. */
static ramet_status add_content(decoder *d, const rt_type *type, struct ArrowArray *array) {
    uint64_t rows = (uint64_t)array->length;
    uint64_t items = 0;
    ramet_status status;
    switch (type->layout) {
    case RT_LAYOUT_BITS: return add_buffer(d, array, rt_bit_bytes(rows), 1, NULL);
    case RT_LAYOUT_FIXED: return add_buffer(d, array, rows, type->width, NULL);
    case RT_LAYOUT_DICTIONARY:
        status = add_buffer(d, array, rows, type->width, NULL);
        return status == RAMET_OK ? add_dictionary(d, type, array) : status;
    case RT_LAYOUT_BYTES:
        status = add_offsets(d, array, type->width, &items);
        return status == RAMET_OK ? add_buffer(d, array, items, 1, NULL) : status;
    case RT_LAYOUT_LIST:
        status = add_offsets(d, array, type->width, &items);
        return status == RAMET_OK ? add_children(d, type, items, array) : status;
    case RT_LAYOUT_FIXED_LIST:
        return add_children(
            d, type,
            __builtin_mul_overflow(rows, (uint64_t)type->size, &items) ? UINT64_MAX : items, array);
    default: return add_children(d, type, rows, array);
    }
}

static ramet_status decode_array(decoder *d, const rt_type *type, uint64_t least_rows,
                                 struct ArrowArray *array) {
    uint64_t rows = rt_get_u64(&d->nodes);
    uint64_t nulls = rt_get_u64(&d->nodes);
    if (d->nodes.failed || rows < least_rows || rows > MAX_ROWS || nulls > rows)
        return malformed(d, "the length of an array is missing or wrong");
    if (least_rows > 0 && (least_rows - 1) / RT_MAX_ROW_ITEMS >= d->rows) {
        return rt_fail(d->err, RAMET_UNSUPPORTED, "a row has more than %d list items",
                       RT_MAX_ROW_ITEMS);
    }
    *array = (struct ArrowArray){
        .length = (int64_t)rows, .null_count = (int64_t)rows, .release = release_array};
    if (type->layout == RT_LAYOUT_NULL) return RAMET_OK;

    bool views = rt_is_view(type->id);
    uint64_t data_buffers = views ? rt_get_u64(&d->variadic) : 0;
    if (d->variadic.failed || data_buffers > d->buffers.len / RT_IPC_PAIR_BYTES)
        return malformed(d, "the buffers of a view array are missing");
    array->buffers = rt_arena_alloc(&d->holder->arena, 3 + data_buffers, sizeof *array->buffers);
    if (!array->buffers) return rt_no_memory(d->err);
    ramet_status status = add_buffer(d, array, nulls ? rt_bit_bytes(rows) : 0, 1, NULL);
    if (status != RAMET_OK) return status;
    /* The bitmap is counted afresh, since the stated count may be wrong. */
    array->null_count = nulls ? -1 : 0;
    if (!nulls) array->buffers[0] = NULL;
    return views ? add_views(d, array, data_buffers) : add_content(d, type, array);
}

static ramet_status decode_column(decoder *d, const rt_type *type, int64_t rows, rt_column **out) {
    d->holder = rt_calloc(1, sizeof *d->holder);
    if (!d->holder) return rt_no_memory(d->err);
    struct ArrowArray array;
    ramet_status status = decode_array(d, type, (uint64_t)rows, &array);
    if (status != RAMET_OK) {
        free_holder(d->holder);
        return status;
    }
    array.length = rows;
    array.private_data = d->holder;
    status = rt_column_import(type, &array, out, d->err);
    return status == RAMET_INVALID ? RAMET_CORRUPT : status;
}

static rt_in items_of(rt_fb_table table, size_t field, size_t item_size) {
    rt_fb_vector vector = rt_fb_items(table, field, item_size);
    return (rt_in){vector.items, vector.count * item_size, false};
}

ramet_status rt_ipc_batch_decode(const rt_ipc_batch *batch, const rt_type *type, rt_column **out,
                                 ramet_error *err) {
    decoder d = {.batch = batch,
                 .nodes = items_of(batch->table, RT_BATCH_NODES, RT_IPC_PAIR_BYTES),
                 .buffers = items_of(batch->table, RT_BATCH_BUFFERS, RT_IPC_PAIR_BYTES),
                 .variadic = items_of(batch->table, RT_BATCH_VARIADIC, sizeof(uint64_t)),
                 .dictionaries = batch->dictionaries,
                 .err = err};
    int64_t rows = rt_fb_int(batch->table, RT_BATCH_LENGTH, 8, 0);
    rt_fb_table compression = rt_fb_child(batch->table, RT_BATCH_COMPRESSION);
    if (compression.at) {
        int64_t codec = rt_fb_int(compression, COMPRESSION_CODEC, 1, 0);
        if (codec < 0 || codec > 1 || rt_fb_int(compression, COMPRESSION_METHOD, 1, 0) != 0) {
            return rt_fail(err, RAMET_UNSUPPORTED, "its compression is neither LZ4 nor zstd");
        }
        d.codec = codec ? RT_CODEC_ZSTD : RT_CODEC_LZ4_FRAME;
    }
    if (!batch->table.at || rows < 0 || rows > MAX_ROWS) batch->table.fb->failed = true;
    d.rows = RT_MAX((uint64_t)rows, 1);
    rt_column *column = NULL;
    ramet_status status = rt_ipc_metadata_status(batch->table.fb, err);
    if (status == RAMET_OK) status = rt_column_new(type, (size_t)rows, &column, err);
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = decode_column(&d, type->children[i].type, rows, &column->children[i]);
        if (status != RAMET_OK) rt_error_prefix(err, "column \"%s\"", type->children[i].name);
    }
    return rt_column_finish(column, status, out);
}
