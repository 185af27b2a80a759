/* Binding a filter, and asking the keys and the indexes where its rows can be. */
#include <stdlib.h>

#include "read/filter.h"

enum {
    MAX_KEY_COMBINATIONS = 1 << 20,
    INDEX_SHARE = 16 /* An index that leaves open more than one row in this many loses to a scan. */
};

static ptrdiff_t input_of(const rt_filter *filter, const rt_column_def *column) {
    for (size_t i = 0; i < filter->columns.count; i++) {
        if (filter->columns.items[i] == column) return (ptrdiff_t)i;
    }
    return -1;
}

typedef struct {
    ramet_value *items;
    size_t count;
} point_list;

/* Encodes every combination of the parts' values. False if a value makes no key. */
static bool combine(const rt_schema *schema, const point_list *parts, size_t total, rt_keys *keys) {
    for (size_t n = 0; n < total; n++) {
        for (size_t i = 0, rest = n; i < schema->key_count; rest /= parts[i++].count) {
            if (rt_key_put_value(schema->key[i]->field.type, &parts[i].items[rest % parts[i].count],
                                 i + 1 == schema->key_count, &keys->bytes, NULL) != RAMET_OK) {
                return false;
            }
        }
        if (rt_keys_close(keys, NULL) != RAMET_OK) return false;
    }
    return true;
}

static ramet_status find_key_rows(rt_filter *filter, ramet_error *err) {
    const rt_schema *schema = filter->table->schema;
    point_list parts[RT_MAX_KEY_COLUMNS];
    size_t total = 1;
    for (size_t i = 0; i < schema->key_count; i++) {
        ptrdiff_t input = input_of(filter, schema->key[i]);
        if (input < 0) return RAMET_OK;
        ramet_status status = rt_expr_points(filter->expr, (size_t)input, &filter->arena,
                                             &parts[i].items, &parts[i].count, err);
        if (status != RAMET_OK || !parts[i].items) return status;
        total *= parts[i].count;
        if (total > MAX_KEY_COMBINATIONS) return RAMET_OK;
    }
    rt_keys keys = {0};
    rt_pick_list *rows = &filter->key_rows;
    ramet_status status = RAMET_OK;
    filter->keyed = combine(schema, parts, total, &keys);
    if (filter->keyed && total > 0) {
        status = rt_vec_reserve(rows, total)
                     ? rt_table_locate_many(filter->bases, filter->table, &keys, rows->items, err)
                     : rt_no_memory(err);
        if (status == RAMET_OK) rows->count = rt_picks_sort(rows->items, total);
    }
    rt_keys_release(&keys);
    return status;
}

static bool is_whole_key(const rt_schema *schema, const rt_column_def *column) {
    return schema->key_count == 1 && schema->key[0] == column;
}

static ramet_status find_ranges(rt_filter *filter, ramet_error *err) {
    filter->ranges = rt_arena_alloc(&filter->arena, filter->columns.count, sizeof *filter->ranges);
    ramet_status status = filter->ranges ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < filter->columns.count && status == RAMET_OK; i++) {
        const rt_column_def *column = filter->columns.items[i];
        if (rt_column_has_index(column, RAMET_INDEX_BTREE) ||
            is_whole_key(filter->table->schema, column)) {
            status = rt_expr_ranges(filter->expr, i, &filter->arena, &filter->ranges[i].items,
                                    &filter->ranges[i].count, err);
        }
    }
    return status;
}

ramet_status rt_filter_bind(rt_filter *filter, const rt_bases *bases, const rt_table *table,
                            const ramet_read_options *options, ramet_error *err) {
    *filter = (rt_filter){.bases = bases, .table = table};
    if (!options->where) {
        if (options->param_count == 0) return RAMET_OK;
        return rt_fail(err, RAMET_INVALID, "there are parameters, but no filter to bind them to");
    }
    const rt_schema *schema = table->schema;
    ramet_status status = rt_expr_compile(options->where, options->params, options->param_count,
                                          schema->type, &filter->expr, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < filter->expr->input_count; i++) {
        const rt_column_def *column = NULL;
        status = rt_schema_field_at(schema, &filter->expr->inputs[i].path, &column, err);
        if (status != RAMET_OK) return status;
        if (!rt_vec_push(&filter->columns, column)) return rt_no_memory(err);
    }
    const char *setting = getenv("RAMET_NO_PRUNING");
    filter->prunes = !setting || strcmp(setting, "1") != 0;
    if (filter->prunes) status = find_key_rows(filter, err);
    return status == RAMET_OK && filter->prunes && !filter->keyed ? find_ranges(filter, err)
                                                                  : status;
}

void rt_filter_release(rt_filter *filter) {
    rt_unref(filter->expr);
    rt_free(filter->columns.items);
    rt_free(filter->key_rows.items);
    rt_arena_release(&filter->arena);
}

static ramet_status list_key_rows(const rt_pick_list *picks, size_t run, rt_row_list *rows,
                                  ramet_error *err) {
    size_t at = 0;
    for (size_t end = picks->count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (picks->items[middle].part < run) {
            at = middle + 1;
        } else {
            end = middle;
        }
    }
    for (; at < picks->count && picks->items[at].part == run; at++) {
        if (!rt_vec_push(rows, picks->items[at].row)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static bool overlaps(const struct rt_filter_ranges *ranges, const rt_key_index *keys) {
    for (const rt_key_range *range = ranges->items; range < ranges->items + ranges->count;
         range++) {
        if (rt_bytes_compare(range->low, keys->max) <= 0 &&
            (range->no_high || rt_bytes_compare(range->high, keys->min) >= 0)) {
            return true;
        }
    }
    return false;
}

/* Replaces `rows` if the index narrows them further. */
static ramet_status ask_index(const rt_filter *filter, const rt_run *run, size_t input,
                              rt_row_list *rows, bool *narrowed, ramet_error *err) {
    const rt_column_def *column = filter->columns.items[input];
    const rt_column_sidecar *index =
        rt_segment_index(run->segment, column->id, rt_column_index_of(column, RAMET_INDEX_BTREE));
    if (!index || !index->written) return RAMET_OK;
    size_t words = ((size_t)run->rows + 63) / 64;
    uint64_t *mask = rt_calloc(words, sizeof *mask);
    if (!mask) return rt_no_memory(err);
    bool complete = false;
    ramet_status status = rt_secondary_search(
        filter->bases, &index->sidecar, filter->ranges[input].items, filter->ranges[input].count,
        run->rows, *narrowed ? rows->count : run->rows / INDEX_SHARE + 1, (uint8_t *)mask,
        &complete, err);
    if (status == RAMET_OK && complete) {
        *narrowed = true;
        rows->count = 0;
    }
    for (size_t w = 0; complete && w < words && status == RAMET_OK; w++) {
        for (uint64_t bits = mask[w]; bits && status == RAMET_OK; bits &= bits - 1) {
            uint32_t row = (uint32_t)(w * 64) + (uint32_t)__builtin_ctzll(bits);
            if (!rt_vec_push(rows, row)) status = rt_no_memory(err);
        }
    }
    rt_free(mask);
    return rt_expired_if_gone(status, err);
}

/* With this few rows left, reading them costs less than asking another index. */
enum { FEW_ROWS = 8 };

ramet_status rt_filter_candidates(const rt_filter *filter, size_t run, rt_row_list *rows,
                                  bool *narrowed, ramet_error *err) {
    rows->count = 0;
    *narrowed = filter->keyed;
    if (filter->keyed) return list_key_rows(&filter->key_rows, run, rows, err);
    const rt_run *from = filter->table->runs.items[run];
    if (!filter->ranges || !from->segment) return RAMET_OK;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < filter->columns.count && status == RAMET_OK; i++) {
        if (!filter->ranges[i].items || (*narrowed && rows->count <= FEW_ROWS)) continue;
        if (is_whole_key(filter->table->schema, filter->columns.items[i]) &&
            !overlaps(&filter->ranges[i], &from->segment->keys)) {
            *narrowed = true;
            rows->count = 0;
        } else {
            status = ask_index(filter, from, i, rows, narrowed, err);
        }
    }
    return status;
}
