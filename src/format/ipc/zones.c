#include "format/ipc/zones.h"

#include "arrow/pack.h"
#include "arrow/select.h"
#include "format/ipc/schema.h"

enum { MAX_BOUND_BYTES = 256 };
#define NO_ROW SIZE_MAX

/* The rows that hold the least and the greatest value. */
typedef struct {
    size_t low;
    size_t high;
    bool saw_nan;
} extremes;

static const extremes no_extremes = {NO_ROW, NO_ROW, false};

typedef enum { SIGNED, UNSIGNED, FLOATING } number_kind;

static bool has_bounds(const rt_type *type) {
    return type->layout == RT_LAYOUT_BITS || type->layout == RT_LAYOUT_FIXED ||
           type->layout == RT_LAYOUT_BYTES;
}

/* Always inlined, so that each width and kind gets a loop of its own. Numbers are moved to the top
 * of 64 bits, and changed so that they order as unsigned integers. */
__attribute__((always_inline)) static inline extremes
scan_numbers(const rt_column *column, size_t first, size_t end, size_t width, number_kind kind) {
    const uint64_t sign = (uint64_t)1 << 63;
    const uint64_t infinity = (uint64_t)(width == 2 ? 0x7c00 : width == 4 ? 0x7f80 : 0x7ff0) << 48;
    const uint8_t *validity = column->null_count ? column->validity.data : NULL;
    const uint8_t *values = column->values.data;
    extremes found = no_extremes;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (size_t row = first; row < end; row++) {
        if (validity && !rt_bit(validity, row)) continue;
        uint64_t key = 0;
        memcpy(&key, values + row * width, width);
        key <<= 64 - 8 * width;
        if (kind == FLOATING) found.saw_nan |= (key & ~sign) > infinity;
        if (kind != UNSIGNED) key ^= kind == FLOATING && key & sign ? UINT64_MAX : sign;
        if (key <= low) {
            low = key;
            found.low = row;
        }
        if (key >= high) {
            high = key;
            found.high = row;
        }
    }
    return found;
}

__attribute__((always_inline)) static inline extremes
scan_kind(const rt_column *column, size_t first, size_t end, number_kind kind) {
    switch (column->type->width) {
    case 1: return scan_numbers(column, first, end, 1, kind);
    case 2: return scan_numbers(column, first, end, 2, kind);
    case 4: return scan_numbers(column, first, end, 4, kind);
    default: return scan_numbers(column, first, end, 8, kind);
    }
}

static bool is_number(const rt_type *type) {
    return type->layout == RT_LAYOUT_FIXED && type->width <= 8 && type->id != RT_FIXED_BINARY;
}

static int compare_others(const rt_column *column, size_t a, size_t b) {
    const rt_type *type = column->type;
    if (type->layout == RT_LAYOUT_BYTES)
        return rt_bytes_compare(rt_column_item(column, a), rt_column_item(column, b));
    if (type->layout == RT_LAYOUT_BITS)
        return rt_bit(column->values.data, a) - rt_bit(column->values.data, b);
    if (!type->width) return 0;
    const uint8_t *left = column->values.data + a * type->width;
    const uint8_t *right = column->values.data + b * type->width;
    if (type->id == RT_FIXED_BINARY) return memcmp(left, right, type->width);
    /* A decimal: little-endian, with the sign in its last byte. */
    size_t at = type->width - 1;
    int order = (left[at] ^ 0x80) - (right[at] ^ 0x80);
    while (!order && at--) order = left[at] - right[at];
    return order;
}

/* Over the rows `first..end` of a column that is no dictionary. */
static extremes scan(const rt_column *column, size_t first, size_t end) {
    rt_type_id id = column->type->id;
    if (rt_is_float(id)) return scan_kind(column, first, end, FLOATING);
    if (rt_is_integer(id) && !rt_is_signed(id)) return scan_kind(column, first, end, UNSIGNED);
    if (is_number(column->type)) return scan_kind(column, first, end, SIGNED);
    extremes found = no_extremes;
    for (size_t row = first; row < end; row++) {
        if (!rt_column_valid(column, row)) continue;
        if (found.low == NO_ROW) {
            found.low = found.high = row;
        } else if (compare_others(column, row, found.high) > 0) {
            found.high = row;
        } else if (compare_others(column, row, found.low) < 0) {
            found.low = row;
        }
    }
    return found;
}

/* The row of `plain` that holds the value of a row of `column`. */
static size_t resolve(const rt_column *column, const rt_column *plain, size_t row) {
    for (; column != plain; column = column->children[0]) row = rt_column_index(column, row);
    return row;
}

/* Over scattered rows, such as the entries that a page of a dictionary column uses. */
static ramet_status scan_rows(const rt_column *plain, const uint32_t *rows, size_t count,
                              extremes *out, ramet_error *err) {
    rt_column *taken;
    ramet_status status = rt_column_take(plain, rows, count, &taken, err);
    if (status != RAMET_OK) return status;
    *out = scan(taken, 0, count);
    if (out->low != NO_ROW) *out = (extremes){rows[out->low], rows[out->high], out->saw_nan};
    rt_unref(taken);
    return RAMET_OK;
}

/* Distinct rows of a column. */
typedef struct {
    RT_VEC(uint32_t) rows;
    uint8_t *seen;
} row_set;

static bool set_add(row_set *set, size_t row) {
    if (row == NO_ROW || rt_bit(set->seen, row)) return true;
    rt_bit_set(set->seen, row);
    return rt_vec_push(&set->rows, (uint32_t)row);
}

/* The extremes among the set's rows. Empties the set. */
static ramet_status set_scan(row_set *set, const rt_column *plain, extremes *out,
                             ramet_error *err) {
    size_t count = set->rows.count;
    set->rows.count = 0;
    for (size_t i = 0; i < count; i++) set->seen[set->rows.items[i] >> 3] = 0;
    *out = no_extremes;
    return count ? scan_rows(plain, set->rows.items, count, out, err) : RAMET_OK;
}

/* Fills `found` for each page, and then for the whole column. */
static ramet_status find_extremes(const rt_column *column, const rt_column *plain, size_t page_rows,
                                  extremes *found, size_t pages, ramet_error *err) {
    row_set set = {.seen = rt_calloc(rt_bit_bytes(plain->length), 1)};
    if (!set.seen) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t page = 0; page < pages && status == RAMET_OK; page++) {
        size_t first = page * page_rows;
        size_t end = RT_MIN(first + page_rows, column->length);
        if (column == plain) {
            found[page] = scan(column, first, end);
            continue;
        }
        for (size_t row = first; row < end && status == RAMET_OK; row++) {
            if (rt_column_valid(column, row) && !set_add(&set, resolve(column, plain, row)))
                status = rt_no_memory(err);
        }
        if (status == RAMET_OK) status = set_scan(&set, plain, &found[page], err);
    }
    bool saw_nan = false;
    for (size_t page = 0; page < pages && status == RAMET_OK; page++) {
        saw_nan |= found[page].saw_nan;
        if (!set_add(&set, found[page].low) || !set_add(&set, found[page].high))
            status = rt_no_memory(err);
    }
    if (status == RAMET_OK) status = set_scan(&set, plain, &found[pages], err);
    found[pages].saw_nan = saw_nan;
    rt_free(set.rows.items);
    rt_free(set.seen);
    return status;
}

static rt_pick pick_bound(const rt_column *plain, extremes found, size_t row) {
    bool known = row != NO_ROW && !found.saw_nan &&
                 (plain->type->layout == RT_LAYOUT_BYTES ? rt_column_item(plain, row).len
                                                         : plain->type->width) <= MAX_BOUND_BYTES;
    return known ? (rt_pick){0, (uint32_t)row} : (rt_pick){RT_NO_PART, 0};
}

static ramet_status put_bounds(const rt_column *plain, const extremes *found, size_t count,
                               rt_buf *out, ramet_error *err) {
    rt_pick *picks = rt_malloc_array(2 * count, sizeof *picks);
    if (!picks) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        picks[2 * i] = pick_bound(plain, found[i], found[i].low);
        picks[2 * i + 1] = pick_bound(plain, found[i], found[i].high);
    }
    rt_column *bounds = NULL;
    ramet_status status = rt_column_gather(plain->type, (rt_column *const *)&plain, 1, picks,
                                           2 * count, &bounds, err);
    if (status == RAMET_OK) rt_column_pack(bounds, out);
    rt_unref(bounds);
    rt_free(picks);
    return status;
}

static size_t count_nulls(const rt_column *column, size_t first, size_t count) {
    if (!column->null_count || !column->validity.data) return column->null_count ? count : 0;
    const uint8_t *bits = column->validity.data + first / 8;
    return count - (rt_bits_count(bits, first % 8 + count) - rt_bits_count(bits, first % 8));
}

ramet_status rt_ipc_zones_encode(const rt_column *column, size_t page_rows, rt_buf *whole,
                                 rt_buf *pages, ramet_error *err) {
    size_t count = 0;
    rt_put_varint(whole, column->null_count);
    for (size_t first = 0; first < column->length; first += page_rows, count++) {
        rt_put_varint(pages, count_nulls(column, first, RT_MIN(page_rows, column->length - first)));
    }
    const rt_column *plain = column;
    while (plain->type->id == RT_DICTIONARY) plain = plain->children[0];
    ramet_status status = RAMET_OK;
    if (has_bounds(plain->type)) {
        extremes *found = rt_calloc(count + 1, sizeof *found);
        status =
            found ? find_extremes(column, plain, page_rows, found, count, err) : rt_no_memory(err);
        if (status == RAMET_OK) status = put_bounds(plain, found, count, pages, err);
        if (status == RAMET_OK) status = put_bounds(plain, found + count, 1, whole, err);
        rt_free(found);
    }
    return status == RAMET_OK && (whole->failed || pages->failed) ? rt_no_memory(err) : status;
}

static ramet_status get_bounds(rt_in *in, const rt_type *type, rt_arena *arena, rt_zone *zones,
                               size_t count, ramet_error *err) {
    rt_column *bounds;
    ramet_status status = rt_column_unpack(in, type, &bounds, err);
    if (status != RAMET_OK) return status;
    if (bounds->length != 2 * count) rt_in_fail(in);
    for (size_t i = 0; i < 2 * count && status == RAMET_OK && !in->failed; i++) {
        ramet_value value;
        status = rt_column_value(bounds, i, arena, &value, err);
        if (status == RAMET_OK)
            status =
                rt_value_copy(&value, arena, i % 2 ? &zones[i / 2].max : &zones[i / 2].min, err);
    }
    rt_unref(bounds);
    return status;
}

ramet_status rt_ipc_zones_decode(rt_bytes encoded, const rt_type *type, size_t rows,
                                 size_t page_rows, rt_arena *arena, rt_zone **zones, size_t *count,
                                 ramet_error *err) {
    rt_in in = rt_in_of(encoded);
    size_t pages = (rows + page_rows - 1) / page_rows;
    if (pages > in.len) return rt_fail(err, RAMET_CORRUPT, "the list of zones is cut off");
    rt_zone *found = rt_arena_alloc(arena, pages, sizeof *found);
    if (!found) return rt_no_memory(err);
    for (size_t i = 0; i < pages; i++) {
        found[i].first = i * page_rows;
        found[i].count = RT_MIN(page_rows, rows - found[i].first);
        uint64_t nulls = rt_get_varint(&in);
        if (nulls > found[i].count) rt_in_fail(&in);
        found[i].null_count = (int64_t)nulls;
    }
    type = rt_ipc_entries_type(type);
    ramet_status status =
        has_bounds(type) ? get_bounds(&in, type, arena, found, pages, err) : RAMET_OK;
    if (status == RAMET_OK) status = rt_in_status(&in, "the list of zones", err);
    if (status != RAMET_OK) return status;
    *zones = found;
    *count = pages;
    return RAMET_OK;
}
