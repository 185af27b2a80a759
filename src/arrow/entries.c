#include "arrow/entries.h"

#include "arrow/digest.h"
#include "base/map.h"

/* The distinct values that were met, numbered from 0 in that order. */
typedef struct {
    const rt_type *type; /* The dictionary type. */
    rt_map numbers;      /* From a value's identity to its number. */
    rt_buf identity;
    rt_span_list *sources; /* Where each was met. */
    /* What the entries of `known` became: 0 if not looked up yet, or else the number plus one. */
    const rt_column *known;
    RT_VEC(uint32_t) renumbered;
} entry_set;

static void release_set(entry_set *set) {
    rt_map_release(&set->numbers);
    rt_buf_release(&set->identity);
    rt_free(set->renumbered.items);
}

static ramet_status add_entry(entry_set *set, const rt_column *values, size_t row, size_t *number,
                              ramet_error *err) {
    rt_bytes identity;
    if (values->type->layout == RT_LAYOUT_BYTES) {
        identity = rt_column_item(values, row);
    } else {
        set->identity.len = 0;
        rt_row_identity(values, row, &set->identity);
        if (set->identity.failed) return rt_no_memory(err);
        identity = rt_buf_bytes(&set->identity);
    }
    bool added = false;
    uint64_t *slot = rt_map_insert(&set->numbers, identity, &added);
    if (!slot) return rt_no_memory(err);
    if (added) {
        *slot = set->numbers.entries.count - 1;
        if (*slot >= rt_dictionary_limit(set->type)) {
            return rt_fail(
                err, RAMET_INVALID,
                "%s holds at most %zu distinct values in a batch; use a wider index type",
                rt_type_name(set->type).text, rt_dictionary_limit(set->type));
        }
        if (!rt_vec_reserve(set->sources, set->sources->count + 1)) return rt_no_memory(err);
        rt_spans_add(set->sources->items, &set->sources->count, (rt_span){values, row, 1});
    }
    *number = *slot;
    return RAMET_OK;
}

static ramet_status start_renumbering(entry_set *set, const rt_column *entries, ramet_error *err) {
    if (!rt_vec_reserve(&set->renumbered, entries->length + 1)) return rt_no_memory(err);
    memset(set->renumbered.items, 0, entries->length * sizeof(uint32_t));
    set->known = entries;
    return RAMET_OK;
}

/* Adds all entries of an ordered dictionary. New ones go last, so its numbers must then ascend. */
static ramet_status add_in_order(entry_set *set, const rt_column *entries, ramet_error *err) {
    ramet_status status = start_renumbering(set, entries, err);
    size_t before = set->numbers.entries.count;
    size_t least = 0;
    for (size_t i = 0; i < entries->length && status == RAMET_OK; i++) {
        if (!rt_column_valid(entries, i)) continue;
        size_t number = 0;
        status = add_entry(set, entries, i, &number, err);
        /* A low number that is its own is only a repeated entry. */
        if (status == RAMET_OK && number < least && number < before) {
            return rt_fail(err, RAMET_INVALID, "two ordered dictionaries disagree on their order");
        }
        least = RT_MAX(least, number + 1);
        set->renumbered.items[i] = (uint32_t)number + 1;
    }
    return status;
}

/* Writes the indices of one span from row `*at` on, and advances that as far as it succeeds. */
static ramet_status renumber_span(entry_set *set, rt_span span, rt_column *column, size_t *at,
                                  ramet_error *err) {
    const rt_column *entries = span.column->children[0];
    ramet_status status = RAMET_OK;
    if (entries != set->known && set->type->ordered) {
        status = add_in_order(set, entries, err);
    } else if (entries != set->known && entries->length / 16 <= span.count) {
        status = start_renumbering(set, entries, err);
    }
    if (status != RAMET_OK) return status;
    uint32_t *renumbered = entries == set->known ? set->renumbered.items : NULL;
    size_t width = set->type->width;
    for (size_t i = 0; i < span.count; i++) {
        if (!rt_column_valid(span.column, span.first + i)) continue;
        size_t index = rt_column_index(span.column, span.first + i);
        size_t number = 0;
        if (renumbered && renumbered[index]) {
            number = renumbered[index] - 1;
        } else {
            status = add_entry(set, entries, index, &number, err);
            if (status != RAMET_OK) {
                *at += i;
                return status;
            }
            if (renumbered) renumbered[index] = (uint32_t)number + 1;
        }
        rt_uint_set(column->values.data, width, *at + i, number);
    }
    *at += span.count;
    return RAMET_OK;
}

static ramet_status zero_indices(rt_column *column, ramet_error *err) {
    ramet_status status =
        rt_buffer_array(column->length, column->type->width, &column->values, err);
    if (status == RAMET_OK) memset(column->values.data, 0, column->values.len);
    return status;
}

ramet_status rt_entries_renumber(rt_column *column, const rt_span *spans, size_t count,
                                 rt_span_list *entries, size_t *fit, ramet_error *err) {
    entry_set set = {.type = column->type, .sources = entries};
    size_t at = 0;
    ramet_status status = zero_indices(column, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (spans[i].column && (spans[i].count || count == 1)) {
            status = renumber_span(&set, spans[i], column, &at, err);
        } else {
            at += spans[i].count;
        }
    }
    /* If it is the entries that overflow, no one row is to blame. */
    *fit = status == RAMET_OK ? at / 2 : at;
    release_set(&set);
    return status;
}

ramet_status rt_entries_number(rt_column *column, const rt_column *values, rt_span_list *entries,
                               ramet_error *err) {
    entry_set set = {.type = column->type, .sources = entries};
    ramet_status status = zero_indices(column, err);
    for (size_t row = 0; row < values->length && status == RAMET_OK; row++) {
        size_t number = 0;
        if (rt_column_valid(values, row)) status = add_entry(&set, values, row, &number, err);
        rt_uint_set(column->values.data, column->type->width, row, number);
    }
    release_set(&set);
    return status;
}
