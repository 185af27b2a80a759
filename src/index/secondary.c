/* The secondary index: an entry for each value that is not null, whose key is the start of the
 * value's ordered encoding, and whose value is its row. */
#include <math.h>

#include "index/sorted.h"

enum { MAX_VALUE_BYTES = 64 };

static bool is_list(const rt_type *type) {
    return type->id == RT_LIST || type->id == RT_LARGE_LIST || type->id == RT_FIXED_LIST;
}

bool rt_secondary_supports(const rt_type *type) {
    return rt_key_supports(is_list(type) ? type->children[0].type : type);
}

typedef struct {
    rt_index_builder builder;
    rt_keys values;
    RT_VEC(uint32_t) rows; /* Of each value. */
    size_t row_count;
    uint8_t narrow; /* The values are integers that a float type can hold. */
} secondary_builder;

static ramet_status add_values(secondary_builder *self, const rt_column *values, size_t first,
                               size_t end, ramet_error *err) {
    rt_buf *bytes = &self->values.bytes;
    for (size_t i = first; i < end; i++) {
        if (!rt_column_valid(values, i)) continue;
        size_t start = bytes->len;
        rt_key_put_row(values, i, true, bytes);
        bytes->len = RT_MIN(bytes->len, start + MAX_VALUE_BYTES);
        ramet_status status = rt_keys_close(&self->values, err);
        if (status != RAMET_OK) return status;
        if (!rt_vec_push(&self->rows, (uint32_t)self->row_count)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static size_t first_item(const rt_column *lists, size_t row) {
    if (lists->type->id == RT_FIXED_LIST) return row * (size_t)lists->type->size;
    return rt_column_offset(lists, row);
}

static ramet_status add_rows(rt_index_builder *builder, const rt_column *rows, ramet_error *err) {
    secondary_builder *self = (secondary_builder *)builder;
    const rt_type *type = rows->type;
    while (type->child_count) type = type->children[0].type;
    self->narrow = rt_is_integer(type->id) && type->width < sizeof(double);
    ramet_status status = RAMET_OK;
    for (size_t row = 0; status == RAMET_OK && row < rows->length; row++, self->row_count++) {
        if (!is_list(rows->type)) {
            status = add_values(self, rows, row, row + 1, err);
        } else if (rt_column_valid(rows, row)) {
            status = add_values(self, rows->children[0], first_item(rows, row),
                                first_item(rows, row + 1), err);
        }
    }
    builder->memory = self->values.bytes.len +
                      self->rows.count * (sizeof(size_t) + sizeof(uint32_t) + RT_SORT_ITEM_BYTES);
    return status;
}

static ramet_status finish(rt_index_builder *builder, rt_staging *staging, rt_sidecar *out,
                           bool *written, ramet_error *err) {
    const secondary_builder *self = (secondary_builder *)builder;
    rt_ranked *order;
    ramet_status status = rt_sort_keys(&self->values, &order, err);
    if (status != RAMET_OK) return status;
    rt_sorted_writer writer;
    rt_file_kind file = builder->of_record ? RT_FILE_INDEX : RT_FILE_SECONDARY;
    status = rt_sorted_start(&writer, staging, file, rt_row_bytes(self->row_count), 0, err);
    for (size_t i = 0; status == RAMET_OK && i < self->rows.count; i++) {
        status = rt_sorted_add_row(&writer, rt_sorted_key(&self->values, order, i),
                                   self->rows.items[order[i].index], err);
    }
    if (status == RAMET_OK)
        status = rt_sorted_finish(&writer, (rt_bytes){&self->narrow, 1}, out, err);
    if (status == RAMET_OK) *written = true;
    rt_sorted_release(&writer);
    rt_free(order);
    return status;
}

static void destroy(void *object) {
    secondary_builder *self = object;
    rt_keys_release(&self->values);
    rt_free(self->rows.items);
}

ramet_status rt_secondary_builder_new(rt_index_builder **out, ramet_error *err) {
    secondary_builder *self = rt_object_new(sizeof *self, destroy);
    if (!self) return rt_no_memory(err);
    self->builder.add = add_rows;
    self->builder.finish = finish;
    *out = &self->builder;
    return RAMET_OK;
}

/* Widening keeps a value's encoding, except from a narrow integer to a float. An index of those
 * therefore reads a bound of eight bytes as a float, and rounds it inwards. The few such bounds
 * that are also the encoding of a huge integer get whichever meaning admits more. */
static ramet_status fit_bound(rt_bytes *bound, bool high, rt_buf *room, ramet_error *err) {
    if (bound->len != sizeof(double)) return RAMET_OK;
    const uint64_t sign = (uint64_t)1 << 63;
    const double beyond = 0x1p40;
    uint64_t bits = rt_bytes_rank(*bound, 0);
    bits = bits & sign ? bits ^ sign : ~bits;
    double real;
    memcpy(&real, &bits, sizeof real);
    real = isnan(real) ? beyond : RT_MAX(-beyond, RT_MIN(real, beyond));
    int64_t whole = (int64_t)(high ? floor(real) : ceil(real));
    int64_t huge;
    if (rt_key_integer(*bound, &huge)) whole = high ? RT_MAX(whole, huge) : RT_MIN(whole, huge);
    ramet_value value = {.kind = RAMET_VALUE_INT, .as.integer = whole};
    room->len = 0;
    ramet_status status = rt_key_put_value(rt_type_of(RT_INT64), &value, true, room, err);
    *bound = rt_buf_bytes(room);
    return status;
}

/* The range in terms of the index's keys. It may point into the two `rooms`. */
static ramet_status fit_range(const rt_footer *footer, rt_key_range *range, rt_buf *rooms,
                              ramet_error *err) {
    /* Shortening never raises a value, so only the low bound needs it too. */
    range->low.len = RT_MIN(range->low.len, MAX_VALUE_BYTES);
    if (footer->header.len == 0 || !footer->header.data[0]) return RAMET_OK;
    ramet_status status = fit_bound(&range->low, false, &rooms[0], err);
    if (status != RAMET_OK || range->no_high) return status;
    return fit_bound(&range->high, true, &rooms[1], err);
}

ramet_status rt_secondary_search(const rt_bases *bases, const rt_sidecar *sidecar,
                                 const rt_key_range *ranges, size_t range_count, uint64_t rows,
                                 uint64_t limit, uint8_t *mask, bool *complete, ramet_error *err) {
    rt_sorted sorted;
    rt_cursor cursor;
    ramet_status status = rt_sorted_open(bases, sidecar, RT_FILE_SECONDARY, &sorted, err);
    rt_cursor_start(&cursor, &sorted);
    rt_buf rooms[2] = {{0}, {0}};
    uint64_t found = 0;
    for (size_t i = 0; status == RAMET_OK && i < range_count && found <= limit; i++) {
        rt_key_range range = ranges[i];
        status = fit_range(sorted.footer, &range, rooms, err);
        if (status == RAMET_OK) status = rt_cursor_seek(&cursor, range.low, err);
        while (status == RAMET_OK && cursor.valid && found <= limit &&
               (range.no_high || rt_bytes_compare(cursor.key, range.high) <= 0)) {
            uint64_t row = rt_cursor_row(&cursor) - sidecar->first_row;
            if (row < rows && !rt_bit(mask, row)) {
                rt_bit_set(mask, row);
                found++;
            }
            status = rt_cursor_next(&cursor, err);
        }
    }
    rt_buf_release(&rooms[0]);
    rt_buf_release(&rooms[1]);
    rt_cursor_release(&cursor);
    rt_sorted_close(&sorted);
    if (status == RAMET_OK) *complete = found <= limit;
    return status;
}
