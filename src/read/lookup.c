#include "read/lookup.h"

#include <stdlib.h>

#include "segment/key_groups.h"
#include "segment/read.h"

static const rt_pick NOWHERE = {RT_NO_PART, 0};

static int compare_picks(const void *a, const void *b) {
    const rt_pick *left = a;
    const rt_pick *right = b;
    if (left->part != right->part) return left->part < right->part ? -1 : 1;
    return (left->row > right->row) - (left->row < right->row);
}

size_t rt_picks_sort(rt_pick *picks, size_t count) {
    if (count > 1) qsort(picks, count, sizeof *picks, compare_picks);
    size_t kept = 0;
    for (size_t i = 0; i < count && picks[i].part != RT_NO_PART; i++) {
        if (kept == 0 || compare_picks(&picks[kept - 1], &picks[i]) != 0) picks[kept++] = picks[i];
    }
    return kept;
}

static bool is_live(const rt_run *run, uint32_t row) {
    return row < run->rows && !rt_bitmap_has(run->deleted, row);
}

/* A key is live only once, so the order of the search is free. The runs that have an index of their
 * own come first, being newer and smaller, and then each index that spans others. */

static ramet_status locate_in_spans(const rt_bases *bases, const rt_run_list *runs, rt_bytes key,
                                    rt_pick *out, ramet_error *err) {
    rt_key_groups groups;
    ramet_status status = rt_key_groups_spanned(runs->items, runs->count, &groups, err);
    for (size_t i = groups.list.count; i-- > 0 && out->part == RT_NO_PART && status == RAMET_OK;) {
        status = rt_key_group_find_one(bases, &groups.list.items[i], key, out, err);
    }
    rt_key_groups_release(&groups);
    return status;
}

ramet_status rt_table_locate(const rt_bases *bases, const rt_table *table, rt_bytes key,
                             rt_pick *out, ramet_error *err) {
    bool spans = false;
    *out = NOWHERE;
    for (size_t i = table->runs.count; i-- > 0;) {
        const rt_run *run = table->runs.items[i];
        if (rt_run_is_spanned(run)) {
            spans = true;
            continue;
        }
        uint32_t row;
        ramet_status status = rt_run_find(bases, table->schema, run, key, &row, err);
        if (status != RAMET_OK) return status;
        if (!is_live(run, row)) continue;
        *out = (rt_pick){(uint32_t)i, row};
        return RAMET_OK;
    }
    return spans ? locate_in_spans(bases, &table->runs, key, out, err) : RAMET_OK;
}

static size_t keep_unresolved(uint32_t *which, size_t count, const rt_pick *out) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (out[which[i]].part == RT_NO_PART) which[kept++] = which[i];
    }
    return kept;
}

static ramet_status locate_many_in_spans(const rt_bases *bases, rt_run *const *runs,
                                         size_t run_count, const rt_keys *keys, uint32_t *which,
                                         size_t left, rt_pick *out, ramet_error *err) {
    rt_key_groups groups;
    ramet_status status = rt_key_groups_spanned(runs, run_count, &groups, err);
    for (size_t i = groups.list.count; i-- > 0 && left > 0 && status == RAMET_OK;) {
        status = rt_key_group_find(bases, &groups.list.items[i], keys, which, left, out, err);
        left = keep_unresolved(which, left, out);
    }
    rt_key_groups_release(&groups);
    return status;
}

ramet_status rt_runs_locate(const rt_bases *bases, const rt_schema *schema, rt_run *const *runs,
                            size_t run_count, const rt_keys *keys, rt_pick *out, ramet_error *err) {
    size_t left = keys->ends.count;
    uint32_t *which = rt_malloc_array(left, 2 * sizeof *which);
    if (!which) return rt_no_memory(err);
    uint32_t *rows = which + left;
    for (size_t i = 0; i < left; i++) {
        which[i] = (uint32_t)i;
        out[i] = NOWHERE;
    }
    bool spans = false;
    ramet_status status = RAMET_OK;
    for (size_t r = run_count; r-- > 0 && left > 0 && status == RAMET_OK;) {
        const rt_run *run = runs[r];
        spans = spans || rt_run_is_spanned(run);
        if (rt_run_live(run) == 0 || rt_run_is_spanned(run)) continue;
        status = left == 1 ? rt_run_find(bases, schema, run, rt_keys_at(keys, *which), rows, err)
                           : rt_run_find_many(bases, schema, run, keys, which, left, rows, err);
        size_t unresolved = 0;
        for (size_t i = 0; i < left && status == RAMET_OK; i++) {
            if (is_live(run, rows[i])) {
                out[which[i]] = (rt_pick){(uint32_t)r, rows[i]};
            } else {
                which[unresolved++] = which[i];
            }
        }
        left = unresolved;
    }
    if (status == RAMET_OK && spans && left > 0)
        status = locate_many_in_spans(bases, runs, run_count, keys, which, left, out, err);
    rt_free(which);
    return status;
}

ramet_status rt_table_locate_many(const rt_bases *bases, const rt_table *table, const rt_keys *keys,
                                  rt_pick *out, ramet_error *err) {
    return rt_runs_locate(bases, table->schema, table->runs.items, table->runs.count, keys, out,
                          err);
}

ramet_status rt_rows_locate(rt_rows rows, const rt_bases *bases, const rt_table *table,
                            rt_pick *out, ramet_error *err) {
    enum { LOT_KEYS = 1 << 20, LOT_BYTES = 32 << 20 };
    const rt_columns key = rt_schema_key(rows.table->schema);
    rt_stream *stream = NULL;
    rt_keys keys = {0};
    ramet_status status =
        rt_table_gather_lazily(rows.bases, rows.table, &key, rows.picks, rows.count, &stream, err);
    for (size_t done = 0; done < rows.count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, err);
        if (status == RAMET_OK) status = rt_keys_add(&keys, batch->children, key.count, err);
        rt_unref(batch);
        size_t count = keys.ends.count;
        if (status != RAMET_OK ||
            (done + count < rows.count && count < LOT_KEYS && keys.bytes.len < LOT_BYTES))
            continue;
        status = rt_table_locate_many(bases, table, &keys, out + done, err);
        done += count;
        keys.bytes.len = keys.ends.count = 0;
    }
    rt_keys_release(&keys);
    rt_unref(stream);
    return status;
}

ramet_status rt_table_locate_values(const rt_bases *bases, const rt_table *table,
                                    const ramet_value *keys, size_t count, bool required,
                                    rt_pick *out, ramet_error *err) {
    rt_keys encoded = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = rt_schema_put_key(table->schema, &keys[i], &encoded.bytes, err);
        if (status == RAMET_OK && count > 1) status = rt_keys_close(&encoded, err);
    }
    if (status == RAMET_OK) {
        status = count == 1 ? rt_table_locate(bases, table, rt_buf_bytes(&encoded.bytes), out, err)
                            : rt_table_locate_many(bases, table, &encoded, out, err);
    }
    for (size_t i = 0; required && i < count && status == RAMET_OK; i++) {
        if (out[i].part != RT_NO_PART) continue;
        rt_buf text = {0};
        rt_value_describe(&keys[i], &text);
        status = rt_fail(err, RAMET_NOT_FOUND, "table \"%s\" has no key %s", table->schema->name,
                         rt_buf_text(&text));
        rt_buf_release(&text);
    }
    rt_keys_release(&encoded);
    return status;
}

ramet_status rt_table_locate_positions(const rt_table *table, const int64_t *positions,
                                       size_t count, rt_pick *out, ramet_error *err) {
    size_t runs = table->runs.count;
    uint64_t *starts = rt_calloc(runs + 1, sizeof *starts);
    if (!starts) return rt_no_memory(err);
    for (size_t r = 0; r < runs; r++) starts[r + 1] = starts[r] + rt_run_live(table->runs.items[r]);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count; i++) {
        uint64_t position = (uint64_t)positions[i];
        if (position >= starts[runs]) {
            status =
                rt_fail(err, RAMET_INVALID,
                        "position %" PRId64 " is outside table \"%s\", which has %" PRIu64 " rows",
                        positions[i], table->schema->name, starts[runs]);
            break;
        }
        size_t r = 0;
        for (size_t span = runs; span > 1; span -= span / 2) {
            if (starts[r + span / 2] <= position) r += span / 2;
        }
        uint32_t live = (uint32_t)(position - starts[r]);
        out[i] =
            (rt_pick){(uint32_t)r, rt_bitmap_select_clear(table->runs.items[r]->deleted, live)};
    }
    rt_free(starts);
    return status;
}

void rt_run_describe_key(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                         uint32_t row, rt_buf *text) {
    rt_run_reader reader = rt_run_reader_of(bases, run);
    rt_arena arena = {0};
    rt_column *holders[RT_MAX_KEY_COLUMNS] = {NULL};
    ramet_value parts[RT_MAX_KEY_COLUMNS];
    ramet_status status = RAMET_OK;
    for (size_t i = 0, index; i < schema->key_count && status == RAMET_OK; i++) {
        status = rt_run_cell(&reader, schema->key[i], row, &holders[i], &index, NULL);
        if (status == RAMET_OK)
            status = rt_column_value(holders[i], index, &arena, &parts[i], NULL);
    }
    ramet_value key = {.kind = RAMET_VALUE_LIST, .as.list = {parts, schema->key_count}};
    if (status == RAMET_OK) {
        rt_value_describe(schema->key_count == 1 ? parts : &key, text);
    } else {
        rt_put_format(text, "(unreadable)");
    }
    for (size_t i = 0; i < schema->key_count; i++) rt_unref(holders[i]);
    rt_arena_release(&arena);
    rt_run_reader_release(&reader);
}
