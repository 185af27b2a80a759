#include "format/ipc/rows.h"

#include <stdlib.h>

enum {
    /* A remote chunk is fetched whole if it is this small, or has more nodes than this. */
    PRELOAD_BYTES = 1 << 20,
    PRELOAD_NODES = 8,
    /* A dictionary is read in part if it has this many entries for each row, and in all. */
    SPARSE_RATIO = 16,
    SPARSE_ENTRIES = 256
};
#define ANY_LENGTH UINT64_MAX

typedef struct {
    rt_ipc_fetcher fetcher;
    const rt_ipc_chunk *chunk;
    rt_in nodes;
    rt_arena arena; /* The runs of children. */
    ramet_error *err;
} reading;

static ramet_status read_node(reading *r, const rt_type *type, uint64_t length, rt_ipc_runs runs,
                              rt_column **out);

static ramet_status malformed(const reading *r, const char *what) {
    return rt_fail(r->err, RAMET_CORRUPT, "%s is damaged: a column has bad %s",
                   r->fetcher.source->file->name, what);
}

static ramet_status fetch(const reading *r, rt_ipc_span buffer, rt_ipc_runs runs, size_t width,
                          rt_buffer *out) {
    return rt_ipc_fetch(&r->fetcher, buffer.offset, runs, (rt_ipc_items){width, 0}, out, r->err);
}

static bool within(rt_ipc_runs runs, uint64_t length) {
    return !runs.count ||
           (runs.items[runs.count - 1].first <= length &&
            runs.items[runs.count - 1].count <= length - runs.items[runs.count - 1].first);
}

static ramet_status read_validity(const reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                                  rt_column *column) {
    if (column->type->id == RT_NULL || !node->buffers[RT_IPC_VALIDITY].len) return RAMET_OK;
    rt_buffer bits;
    ramet_status status = fetch(r, node->buffers[RT_IPC_VALIDITY], runs, 0, &bits);
    if (status == RAMET_OK) rt_column_set_validity(column, &bits);
    return status;
}

/* Closes the gaps between the runs' offsets, in place, and collects the runs that they point to.
 * False unless the offsets ascend. Always inlined, for a loop of each width. */
__attribute__((always_inline)) static inline bool join_offsets(uint8_t *offsets, size_t width,
                                                               rt_ipc_runs runs, rt_ipc_runs *inner,
                                                               rt_ipc_run *items) {
    const uint8_t *src = offsets;
    uint8_t *dst = offsets + width;
    uint64_t previous = 0;
    bool descends = false;
    for (size_t i = 0; i < runs.count; i++) {
        uint64_t first = width == 4 ? rt_load32(src) : rt_load64(src);
        uint64_t shift = first - inner->total;
        descends |= first < previous;
        previous = first;
        src += width;
        for (uint64_t left = runs.items[i].count; left; left--, src += width, dst += width) {
            uint64_t offset = width == 4 ? rt_load32(src) : rt_load64(src);
            descends |= offset < previous;
            previous = offset;
            offset -= shift;
            memcpy(dst, &offset, width);
        }
        if (descends) return false;
        rt_ipc_runs_add(inner, items, first, previous - first);
    }
    memset(offsets, 0, width);
    return previous <= (width == 4 ? INT32_MAX : INT64_MAX);
}

static bool nulls_are_empty(const rt_column *column) {
    for (size_t byte = 0; column->null_count && byte < rt_bit_bytes(column->length); byte++) {
        for (unsigned nulls = (uint8_t)~column->validity.data[byte]; nulls; nulls &= nulls - 1) {
            size_t row = 8 * byte + (size_t)__builtin_ctz(nulls);
            if (row < column->length &&
                rt_column_offset(column, row) != rt_column_offset(column, row + 1))
                return false;
        }
    }
    return true;
}

static ramet_status read_offsets(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                                 rt_column *column, rt_ipc_runs *inner) {
    size_t width = column->type->width;
    if (!runs.count) return rt_buffer_zeroed(width, &column->offsets, r->err);
    rt_ipc_run *items = rt_arena_alloc(&r->arena, runs.count, sizeof *items);
    if (!items) return rt_no_memory(r->err);
    ramet_status status = rt_ipc_fetch(&r->fetcher, node->buffers[RT_IPC_OFFSETS].offset, runs,
                                       (rt_ipc_items){width, 1}, &column->offsets, r->err);
    if (status != RAMET_OK) return status;
    uint8_t *offsets = column->offsets.data;
    bool sound = width == 4 ? join_offsets(offsets, 4, runs, inner, items)
                            : join_offsets(offsets, 8, runs, inner, items);
    column->offsets.len = (column->length + 1) * width;
    return sound && nulls_are_empty(column) ? RAMET_OK : malformed(r, "offsets");
}

static ramet_status read_bytes(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                               rt_column *column) {
    rt_ipc_runs bytes = {0};
    ramet_status status = read_offsets(r, node, runs, column, &bytes);
    if (status != RAMET_OK) return status;
    if (!within(bytes, node->buffers[RT_IPC_VALUES].len)) return malformed(r, "offsets");
    return fetch(r, node->buffers[RT_IPC_VALUES], bytes, 1, &column->values);
}

static ramet_status read_list(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                              rt_column *column) {
    rt_ipc_runs items = {0};
    ramet_status status = read_offsets(r, node, runs, column, &items);
    if (status != RAMET_OK) return status;
    return read_node(r, column->type->children[0].type, ANY_LENGTH, items, &column->children[0]);
}

static ramet_status read_fixed_list(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                                    rt_column *column) {
    uint64_t size = (uint64_t)column->type->size;
    uint64_t length;
    if (__builtin_mul_overflow(node->length, size, &length)) return malformed(r, "lengths");
    rt_ipc_run *items = rt_arena_alloc(&r->arena, runs.count, sizeof *items);
    if (!items) return rt_no_memory(r->err);
    rt_ipc_runs inner = {0};
    for (size_t i = 0; i < runs.count; i++)
        rt_ipc_runs_add(&inner, items, runs.items[i].first * size, runs.items[i].count * size);
    return read_node(r, column->type->children[0].type, length, inner, &column->children[0]);
}

static int compare_indices(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Collects the entries that the rows use, and renumbers the rows to match. */
static ramet_status keep_used_entries(reading *r, rt_column *column, rt_ipc_runs *entries) {
    uint64_t *used = rt_arena_alloc(&r->arena, column->length, sizeof *used);
    rt_ipc_run *items = rt_arena_alloc(&r->arena, column->length, sizeof *items);
    if (!used || !items) return rt_no_memory(r->err);
    size_t count = 0;
    for (size_t row = 0; row < column->length; row++) {
        if (rt_column_valid(column, row)) used[count++] = rt_column_index(column, row);
    }
    qsort(used, count, sizeof *used, compare_indices);
    for (size_t i = 0; i < count; i++) {
        if (entries->total && used[entries->total - 1] == used[i]) continue;
        used[entries->total] = used[i];
        rt_ipc_runs_add(entries, items, used[i], 1);
    }
    size_t width = column->type->width;
    for (size_t row = 0; row < column->length; row++) {
        uint64_t index = rt_column_index(column, row);
        const uint64_t *found =
            bsearch(&index, used, entries->total, sizeof *used, compare_indices);
        rt_uint_set(column->values.data, width, row, found ? (uint64_t)(found - used) : 0);
    }
    return RAMET_OK;
}

static ramet_status read_dictionary(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                                    rt_column *column) {
    const rt_type *type = column->type->children[0].type;
    rt_in ahead = r->nodes;
    rt_ipc_run all = {0, rt_ipc_index_get_node(&ahead, r->chunk, type).length};
    ramet_status status =
        fetch(r, node->buffers[RT_IPC_VALUES], runs, column->type->width, &column->values);
    if (status != RAMET_OK) return status;

    rt_ipc_runs entries = {0};
    if (!column->type->ordered && all.count >= SPARSE_ENTRIES &&
        all.count / SPARSE_RATIO > column->length) {
        status = keep_used_entries(r, column, &entries);
    } else {
        entries = (rt_ipc_runs){&all, all.count > 0, all.count};
    }
    return status == RAMET_OK ? read_node(r, type, ANY_LENGTH, entries, &column->children[0])
                              : status;
}

static ramet_status read_content(reading *r, const rt_ipc_node *node, rt_ipc_runs runs,
                                 rt_column *column) {
    const rt_type *type = column->type;
    rt_ipc_span values = node->buffers[RT_IPC_VALUES];
    ramet_status status = RAMET_OK;
    switch (type->layout) {
    case RT_LAYOUT_NULL: break;
    case RT_LAYOUT_BITS: return fetch(r, values, runs, 0, &column->values);
    case RT_LAYOUT_FIXED:
        return fetch(r, values, type->width ? runs : (rt_ipc_runs){0}, type->width,
                     &column->values);
    case RT_LAYOUT_BYTES: return read_bytes(r, node, runs, column);
    case RT_LAYOUT_LIST: return read_list(r, node, runs, column);
    case RT_LAYOUT_FIXED_LIST: return read_fixed_list(r, node, runs, column);
    case RT_LAYOUT_DICTIONARY: return read_dictionary(r, node, runs, column);
    case RT_LAYOUT_STRUCT:
        for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
            status = read_node(r, type->children[i].type, node->length, runs, &column->children[i]);
        }
        break;
    }
    return status;
}

static ramet_status read_node(reading *r, const rt_type *type, uint64_t length, rt_ipc_runs runs,
                              rt_column **out) {
    rt_ipc_node node = rt_ipc_index_get_node(&r->nodes, r->chunk, type);
    if (r->nodes.failed || (length != ANY_LENGTH && node.length != length) ||
        !within(runs, node.length)) {
        return malformed(r, "lengths");
    }
    rt_column *column;
    ramet_status status = rt_column_new(type, runs.total, &column, r->err);
    if (status != RAMET_OK) return status;
    status = read_validity(r, &node, runs, column);
    if (status == RAMET_OK) status = read_content(r, &node, runs, column);
    if (status == RAMET_OK && rt_column_check(column, NULL) != RAMET_OK)
        status = malformed(r, "values");
    return rt_column_finish(column, status, out);
}

static size_t count_nodes(const rt_type *type) {
    size_t count = 1;
    for (size_t i = 0; i < type->child_count; i++) count += count_nodes(type->children[i].type);
    return count;
}

ramet_status rt_ipc_read_rows(const rt_ipc_source *source, const rt_ipc_chunk *chunk,
                              const rt_type *type, uint64_t rows, rt_ipc_runs runs, rt_column **out,
                              ramet_error *err) {
    reading r = {.fetcher = {source, chunk->span, {0}},
                 .chunk = chunk,
                 .nodes = rt_in_of(chunk->nodes),
                 .err = err};
    /* Buffers are otherwise read one after another, and each would cost a round trip. */
    bool preload = source->file->remote && runs.count &&
                   (chunk->span.len <= PRELOAD_BYTES || runs.total >= rows / 2 ||
                    count_nodes(type) > PRELOAD_NODES);
    ramet_status status = preload ? rt_ipc_preload(&r.fetcher, err) : RAMET_OK;
    if (status == RAMET_OK) status = read_node(&r, type, rows, runs, out);
    rt_buffer_release(&r.fetcher.preloaded);
    rt_arena_release(&r.arena);
    return status;
}
