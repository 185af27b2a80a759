/* Building columns from levels and values. A node takes its shape from its first leaf, and every
 * other leaf is checked against that, so levels that disagree cannot give a malformed column. */
#include "arrow/join.h"
#include "arrow/select.h"
#include "base/limits.h"
#include "format/format.h"
#include "format/parquet/values.h"

static ramet_status bad_levels(ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the levels do not fit the rows and values");
}

static double null_bytes(const rt_type *type) {
    double bytes = (double)type->width + 0.125;
    if (type->layout == RT_LAYOUT_FIXED_LIST)
        return bytes + type->size * null_bytes(type->children->type);
    for (size_t i = 0; type->id == RT_STRUCT && i < type->child_count; i++) {
        bytes += null_bytes(type->children[i].type);
    }
    return bytes;
}

/* A null takes no room in the file, but that of a value in memory. */
static ramet_status check_nulls(const rt_column *column, ramet_error *err) {
    if ((double)column->null_count * null_bytes(column->type) <= RT_MAX_PAGE_BYTES) return RAMET_OK;
    return rt_fail(err, RAMET_UNSUPPORTED, "its nulls would take over 2 GiB");
}

static bool is_slot(const rt_pq_node *node, const rt_pq_rows *rows, size_t level) {
    return (rows->def.data[level] >= node->slot_def) &
           (rows->rep.len == 0 || rows->rep.data[level] <= node->rep);
}

/* Marks the slots in which the node is defined, counting the others as null. */
static ramet_status read_validity(const rt_pq_node *node, const rt_pq_rows *rows, rt_column *column,
                                  ramet_error *err) {
    const size_t length = column->length;
    if (rows->stride || node->def == node->slot_def) return RAMET_OK;
    if (rows->def.len < length) return bad_levels(err);
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(length), &column->validity, err);
    if (status != RAMET_OK) return status;
    uint8_t *bits = column->validity.data;
    if (rows->def.len == length) {
        rt_pq_bits_at_least(rows->def.data, length, node->def, bits);
    } else {
        for (size_t i = 0, slot = 0; i < rows->def.len && slot < length; i++) {
            if (!is_slot(node, rows, i)) continue;
            bits[slot / 8] |= (uint8_t)((rows->def.data[i] >= node->def) << slot % 8);
            slot++;
        }
    }
    column->null_count = length - rt_bits_count(bits, length);
    return RAMET_OK;
}

/* Numbers the values of an imported leaf, with the entries of its dictionary page coming first. */
static ramet_status index_values(const rt_type *type, const rt_pq_dictionary *page,
                                 rt_column **column, ramet_error *err) {
    rt_column *parts[] = {page ? page->column : NULL, *column};
    rt_column *joined = NULL;
    rt_column *encoded = NULL;
    rt_column *result = NULL;
    size_t known = page ? page->column->length : 0;
    size_t length = (*column)->length;
    ramet_status status = rt_column_concat(parts + !page, page ? 2 : 1, &joined, err);
    if (status == RAMET_OK && joined->length != known + length) {
        status = rt_fail(err, RAMET_UNSUPPORTED, "a dictionary holds over 2 GiB");
    }
    if (status == RAMET_OK) status = rt_dictionary_encode(joined, type, &encoded, err);
    if (status == RAMET_OK) status = rt_column_slice(encoded, known, length, &result, err);
    rt_unref(joined);
    rt_unref(encoded);
    rt_unref(*column);
    *column = result;
    return status;
}

static ramet_status fill_leaf(const rt_pq_node *node, rt_pq_rows *rows, rt_column *column,
                              ramet_error *err) {
    static const rt_pq_storage index_storage = {RT_PQ_INT32, 4, 1, 1, false};
    if (column->type->id == RT_NULL) {
        column->null_count = column->length;
        return RAMET_OK;
    }
    if (rows->values.count != column->length) {
        ramet_status status = read_validity(node, rows, column, err);
        if (status == RAMET_OK) status = check_nulls(column, err);
        if (status != RAMET_OK) return status;
        if (rows->values.count != column->length - column->null_count) return bad_levels(err);
    }
    if (rows->indices && column->type->id != RT_DICTIONARY) return rt_pq_expand(rows, column, err);
    if (rows->indices) column->children[0] = rt_ref(rows->dictionary->column);
    return rt_pq_raise(rows->indices ? &index_storage : &node->storage, &rows->values,
                       column->validity.data, column, err);
}

/* Finds where each of the `length` lists starts among the items, and where the last one ends. */
static bool read_offsets(const rt_pq_node *node, const rt_pq_rows *rows, size_t length,
                         uint64_t *offsets, uint8_t *valid) {
    const uint8_t *def = rows->def.data;
    const uint8_t *rep = rows->rep.data;
    const size_t count = rows->def.len;
    const uint64_t eight_more = (node->rep + 1U) * UINT64_C(0x0101010101010101);
    size_t slot = 0;
    uint64_t items = 0;
    for (size_t i = 0; i < count; i++) {
        if (rep[i] > node->rep || def[i] < node->slot_def) continue;
        if (slot == length) return false;
        valid[slot / 8] |= (uint8_t)((def[i] >= node->def) << slot % 8);
        offsets[slot++] = items;
        if (def[i] <= node->def) continue;
        for (items++; i + 8 < count && rt_load64(rep + i + 1) == eight_more; i += 8) items += 8;
        while (i + 1 < count && rep[i + 1] > node->rep) items += rep[++i] == node->rep + 1;
    }
    offsets[slot] = items;
    return slot == length;
}

/* Gives a fixed list's child the slots that lie under its absent rows. */
static ramet_status pad_child(rt_column *list, ramet_error *err) {
    rt_column *child = list->children[0];
    const size_t size = (size_t)list->type->size;
    const size_t total = list->length * size;
    if (child->length == total) return RAMET_OK;
    if (child->type->layout == RT_LAYOUT_FIXED && child->null_count == 0) {
        child->length = total;
        return rt_pq_spread(&child->values, size * child->type->width,
                            list->length - list->null_count, list->validity.data, list->length,
                            err);
    }
    rt_span *spans = rt_malloc_array(list->length + 1, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    /* The empty span keeps the entries of dictionaries even if every row is absent. */
    spans[0] = (rt_span){child, 0, 0};
    size_t count = 1;
    for (size_t row = 0, next = 0; row < list->length; row++) {
        bool valid = rt_column_valid(list, row);
        rt_spans_add(spans, &count, (rt_span){valid ? child : NULL, next, size});
        if (valid) next += size;
    }
    ramet_status status = rt_column_join(child->type, spans, count, list->children, NULL, err);
    if (status == RAMET_OK) rt_unref(child);
    rt_free(spans);
    return status;
}

/* Leaves the offsets as the type has them: 64-bit, 32-bit, or none. */
static ramet_status settle_offsets(rt_column *list, ramet_error *err) {
    const uint64_t *offsets = (const uint64_t *)list->offsets.data;
    if (list->type->layout == RT_LAYOUT_FIXED_LIST) {
        for (size_t i = 0; i < list->length; i++) {
            uint64_t found = offsets[i + 1] - offsets[i];
            if (found == (uint64_t)list->type->size || !rt_column_valid(list, i)) continue;
            return rt_fail(err, RAMET_CORRUPT, "a list of fixed size %d has %" PRIu64 " items",
                           list->type->size, found);
        }
        rt_buffer_release(&list->offsets);
        ramet_status status = check_nulls(list, err);
        return status == RAMET_OK ? pad_child(list, err) : status;
    }
    if (list->type->width == 8) return RAMET_OK;
    if (offsets[list->length] > INT32_MAX) {
        return rt_fail(err, RAMET_UNSUPPORTED, "lists hold more items than 32 bits can count");
    }
    rt_buffer narrow;
    ramet_status status = rt_buffer_new((list->length + 1) * 4, &narrow, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i <= list->length; i++)
        rt_store32(narrow.data + i * 4, (uint32_t)offsets[i]);
    rt_buffer_release(&list->offsets);
    list->offsets = narrow;
    return RAMET_OK;
}

static ramet_status fill_list(const rt_pq_node *node, rt_pq_rows *leaves, rt_column *list,
                              ramet_error *err) {
    const size_t length = list->length;
    if (leaves->stride) {
        return rt_pq_assemble(node->children, leaves, length * (size_t)node->type->size,
                              list->children, err);
    }
    if (leaves->def.len < length) return bad_levels(err);
    ramet_status status = rt_buffer_new((length + 1) * 8, &list->offsets, err);
    if (status == RAMET_OK) status = rt_buffer_zeroed(rt_bit_bytes(length), &list->validity, err);
    if (status != RAMET_OK) return status;
    uint64_t *offsets = (uint64_t *)list->offsets.data;
    if (!read_offsets(node, leaves, length, offsets, list->validity.data)) return bad_levels(err);
    list->null_count = length - rt_bits_count(list->validity.data, length);
    status = rt_pq_assemble(node->children, leaves, offsets[length], list->children, err);
    return status == RAMET_OK ? settle_offsets(list, err) : status;
}

static ramet_status fill_struct(const rt_pq_node *node, rt_pq_rows *leaves, rt_column *column,
                                ramet_error *err) {
    ramet_status status = node->optional ? read_validity(node, leaves, column, err) : RAMET_OK;
    for (size_t i = 0; i < node->type->child_count && status == RAMET_OK; i++) {
        const rt_pq_node *child = &node->children[i];
        status = rt_pq_assemble(child, leaves + (child->first_leaf - node->first_leaf),
                                column->length, &column->children[i], err);
    }
    return status;
}

ramet_status rt_pq_assemble(const rt_pq_node *node, rt_pq_rows *leaves, size_t length,
                            rt_column **out, ramet_error *err) {
    bool indices = node->indexed && leaves->indices;
    if (node->type != node->field->type && !node->indexed) {
        return rt_fail(err, RAMET_CORRUPT, "the exact copy of a dictionary is missing");
    }
    rt_column *column = NULL;
    ramet_status status =
        rt_column_new(indices ? node->field->type : node->type, length, &column, err);
    if (status != RAMET_OK) return status;
    if (node->type->id == RT_STRUCT) {
        status = fill_struct(node, leaves, column, err);
    } else if (rt_pq_is_list(node->type)) {
        status = fill_list(node, leaves, column, err);
    } else {
        status = fill_leaf(node, leaves, column, err);
    }
    /* Under a null parent a required field holds zeros, unless those would not be a value. */
    bool zero_is_value = node->type->id != RT_NULL &&
                         (!node->indexed || (indices && leaves->dictionary->values.count > 0));
    if (!node->optional && zero_is_value) column->null_count = 0;
    if (column->null_count == 0) rt_buffer_release(&column->validity);
    if (status == RAMET_OK && node->indexed && !indices) {
        status = index_values(node->field->type, leaves->dictionary, &column, err);
    }
    return rt_column_finish(column, status, out);
}

ramet_status rt_pq_assemble_coded(const rt_pq_node *leaf, rt_pq_rows *rows, size_t length,
                                  rt_column **out, ramet_error *err) {
    const rt_type *type = NULL;
    rt_column *column = NULL;
    ramet_status status = rt_coded_type(leaf->type, &type, err);
    if (status == RAMET_OK) status = rt_column_new(type, length, &column, err);
    if (status == RAMET_OK) status = fill_leaf(leaf, rows, column, err);
    rt_unref(type);
    return rt_column_finish(column, status, out);
}
