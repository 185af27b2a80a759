#include "format/ipc/dictionary.h"

#include "arrow/digest.h"
#include "arrow/select.h"

#define WAY_OUT                                                                                    \
    "and an Arrow file has one dictionary for each column; write an Arrow stream or Parquet"

static bool same_entries(const rt_column *a, const rt_column *b) {
    if (a == b) return true;
    if (a->length != b->length) return false;
    for (size_t row = 0; row < a->length; row++) {
        if (!rt_rows_equal(a, row, b, row)) return false;
    }
    return true;
}

ramet_status rt_ipc_dictionary_follow(rt_ipc_dictionary *dictionary, const rt_column *column,
                                      bool *changed, ramet_error *err) {
    rt_column *entries = rt_ref(column->children[0]);
    while (entries->type->id == RT_DICTIONARY) {
        rt_column *plain;
        ramet_status status = rt_dictionary_decode(entries, &plain, err);
        rt_unref(entries);
        if (status != RAMET_OK) return status;
        entries = plain;
    }
    *changed = !dictionary->latest || !same_entries(dictionary->latest, entries);
    rt_unref(dictionary->latest);
    dictionary->latest = entries;
    return RAMET_OK;
}

/* Where the union has the value of a row. If it has none, `*position` stays, and is recorded. */
static ramet_status find_position(rt_ipc_dictionary *dictionary, const rt_column *entries,
                                  size_t row, size_t *position, ramet_error *err) {
    rt_buf *key = &dictionary->key;
    key->len = 0;
    rt_row_identity(entries, row, key);
    bool added = false;
    uint64_t *slot =
        key->failed ? NULL : rt_map_insert(&dictionary->positions, rt_buf_bytes(key), &added);
    if (!slot) return rt_no_memory(err);
    if (added) *slot = *position;
    *position = *slot;
    return RAMET_OK;
}

static ramet_status index_first_part(rt_ipc_dictionary *dictionary, ramet_error *err) {
    const rt_column *first = dictionary->parts.items[0];
    ramet_status status = RAMET_OK;
    for (size_t row = 0; row < first->length && status == RAMET_OK; row++) {
        status = find_position(dictionary, first, row, &(size_t){row}, err);
    }
    return status;
}

/* Fills `mapping`, and sets the bits of `fresh` for the entries that the union lacks. */
static ramet_status map_latest(rt_ipc_dictionary *dictionary, bool keep_order, uint8_t *fresh,
                               ramet_error *err) {
    for (size_t row = 0; row < dictionary->latest->length; row++) {
        size_t position = dictionary->length;
        ramet_status status = find_position(dictionary, dictionary->latest, row, &position, err);
        if (status != RAMET_OK) return status;
        if (keep_order && row && position < dictionary->mapping[row - 1]) {
            return rt_fail(err, RAMET_INVALID,
                           "its batches order their dictionaries differently, " WAY_OUT);
        }
        dictionary->mapping[row] = position;
        if (position == dictionary->length) {
            rt_bit_set(fresh, row);
            dictionary->length++;
        }
    }
    return RAMET_OK;
}

ramet_status rt_ipc_dictionary_unite(rt_ipc_dictionary *dictionary, bool keep_order,
                                     ramet_error *err) {
    const rt_column *latest = dictionary->latest;
    if (!rt_vec_reserve(&dictionary->parts, dictionary->parts.count + 1)) return rt_no_memory(err);
    rt_column **part = &dictionary->parts.items[dictionary->parts.count];
    if (!dictionary->parts.count) {
        *part = rt_ref(latest);
        dictionary->parts.count = 1;
        dictionary->length = latest->length;
        return RAMET_OK;
    }
    ramet_status status = dictionary->mapping ? RAMET_OK : index_first_part(dictionary, err);
    if (status != RAMET_OK) return status;
    rt_free(dictionary->mapping);
    dictionary->mapping = rt_malloc_array(latest->length, sizeof *dictionary->mapping);
    uint8_t *fresh = rt_calloc(rt_bit_bytes(latest->length), 1);
    size_t before = dictionary->length;
    status = dictionary->mapping && fresh ? map_latest(dictionary, keep_order, fresh, err)
                                          : rt_no_memory(err);
    if (status == RAMET_OK && dictionary->length > before) {
        status = rt_column_filter(latest, fresh, part, err);
        dictionary->parts.count += status == RAMET_OK;
    }
    rt_free(fresh);
    return status;
}

ramet_status rt_ipc_dictionary_indices(const rt_ipc_dictionary *dictionary, const rt_column *column,
                                       rt_type_id index, rt_buffer *out, ramet_error *err) {
    size_t width = rt_type_of(index)->width;
    if (!dictionary->mapping && index == column->type->index) {
        *out = rt_buffer_slice(&column->values, 0, column->length * width);
        return RAMET_OK;
    }
    rt_buffer indices;
    ramet_status status = rt_buffer_new(column->length * width, &indices, err);
    if (status != RAMET_OK) return status;
    uint64_t all_bits = 0;
    for (size_t row = 0; row < column->length; row++) {
        uint64_t position = 0;
        if (rt_column_valid(column, row)) {
            position = rt_column_index(column, row);
            if (dictionary->mapping) position = dictionary->mapping[position];
        }
        all_bits |= position;
        rt_uint_set(indices.data, width, row, position);
    }
    if (all_bits > UINT64_MAX >> (64 - 8 * width + rt_is_signed(index))) {
        rt_buffer_release(&indices);
        return rt_fail(
            err, RAMET_INVALID,
            "its batches have more distinct values than %zu-bit indices can name, " WAY_OUT,
            8 * width);
    }
    *out = indices;
    return RAMET_OK;
}

ramet_status rt_ipc_dictionary_join(const rt_ipc_dictionary *dictionary, size_t *next,
                                    rt_column **out, ramet_error *err) {
    rt_column *const *parts = dictionary->parts.items;
    ramet_status status =
        rt_column_concat(parts + *next, dictionary->parts.count - *next, out, err);
    if (status != RAMET_OK) return status;
    size_t rows = 0;
    do {
        rows += parts[(*next)++]->length;
    } while (rows < (*out)->length);
    return RAMET_OK;
}

void rt_ipc_dictionary_release(rt_ipc_dictionary *dictionary) {
    rt_unref(dictionary->latest);
    rt_unref_array(dictionary->parts.items, dictionary->parts.count);
    rt_map_release(&dictionary->positions);
    rt_free(dictionary->mapping);
    rt_buf_release(&dictionary->key);
}
