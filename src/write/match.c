#include "write/match.h"

#include "arrow/digest.h"
#include "base/env.h"
#include "blob/nested.h"
#include "read/selector.h"
#include "write/cursor.h"

ramet_status rt_table_of_runs(const rt_schema *schema, rt_run *const *runs, size_t count,
                              rt_table **out, ramet_error *err) {
    rt_table *table = NULL;
    ramet_status status = rt_table_new(schema, 0, &table, err);
    if (status == RAMET_OK) status = rt_run_list_share(&table->runs, runs, count, err);
    if (status == RAMET_OK) *out = rt_ref(table);
    rt_unref(table);
    return status;
}

ramet_status rt_table_list_rows(const rt_table *table, size_t run, bool all, rt_pick_list *picks,
                                ramet_error *err) {
    const rt_run *listed = table->runs.items[run];
    if (!rt_vec_reserve(picks, picks->count + (all ? listed->rows : rt_run_live(listed)))) {
        return rt_no_memory(err);
    }
    for (uint32_t row = 0; row < listed->rows; row++) {
        if (!all && rt_bitmap_has(listed->deleted, row)) continue;
        picks->items[picks->count++] = (rt_pick){(uint32_t)run, row};
    }
    return RAMET_OK;
}

static ramet_status select_by_filter(const rt_bases *bases, const rt_table *table,
                                     const ramet_selection *selection, rt_pick_list *rows,
                                     ramet_error *err) {
    ramet_read_options options = {.where = selection->where,
                                  .params = selection->params,
                                  .param_count = selection->param_count};
    rt_selector *selector = NULL;
    ramet_status status = rt_selector_new(bases, table, &options, &(rt_columns){0}, &selector, err);
    while (status == RAMET_OK) {
        rt_stretch stretch;
        bool found;
        status = rt_selector_next(selector, &stretch, &found, err);
        if (status != RAMET_OK || !found) break;
        status = rt_selector_refine(selector, &stretch, err);
        if (status == RAMET_OK && !rt_vec_reserve(rows, rows->count + stretch.count)) {
            status = rt_no_memory(err);
        }
        for (size_t i = 0; i < stretch.count && status == RAMET_OK; i++) {
            rows->items[rows->count++] = (rt_pick){stretch.run, rt_stretch_row(&stretch, i)};
        }
        rt_stretch_release(&stretch);
        if (status == RAMET_OK) status = rt_progress("filter", rows->count, 0, err);
    }
    rt_unref(selector);
    return status;
}

static ramet_status select_by_keys(const rt_bases *bases, const rt_table *table,
                                   const ramet_selection *selection, rt_pick_list *rows,
                                   ramet_error *err) {
    if (selection->key_count == 0) return RAMET_OK;
    if (!rt_vec_reserve(rows, selection->key_count)) return rt_no_memory(err);
    ramet_status status = rt_table_locate_values(bases, table, selection->keys,
                                                 selection->key_count, false, rows->items, err);
    if (status == RAMET_OK) rows->count = rt_picks_sort(rows->items, selection->key_count);
    return status;
}

ramet_status rt_table_select(const rt_bases *bases, const rt_table *table,
                             const ramet_selection *selection, rt_pick_list *rows,
                             ramet_error *err) {
    return (selection->keys ? select_by_keys : select_by_filter)(bases, table, selection, rows,
                                                                 err);
}

static rt_digest digest_of(const rt_descriptor *blob) {
    return blob->kind == RT_BLOB_INLINE ? rt_hash128(blob->data.data, blob->data.len)
                                        : blob->digest;
}

static ramet_status same_digest(void *context, const rt_descriptor *a, const rt_descriptor *b,
                                bool *same, ramet_error *err) {
    (void)context;
    (void)err;
    *same = a->size == b->size && a->kind != RT_BLOB_EXTERNAL && b->kind != RT_BLOB_EXTERNAL &&
            rt_digest_equal(digest_of(a), digest_of(b));
    return RAMET_OK;
}

bool rt_cells_equal(const rt_column_def *column, const rt_column *a, size_t a_row,
                    const rt_column *b, size_t b_row) {
    if (!column->blob) return rt_rows_equal(a, a_row, b, b_row);
    bool equal = false;
    return rt_blob_rows_match(a, a_row, b, b_row, same_digest, NULL, &equal, NULL) == RAMET_OK &&
           equal;
}

/* The pairs that are to be compared. */
typedef struct {
    rt_pick_list picks[2];
    RT_VEC(size_t) places;
    rt_batch_cursor values[2];
} comparison;

static ramet_status compare_batch(comparison *job, const rt_columns *columns, size_t *done,
                                  bool *same, ramet_error *err) {
    size_t count = job->places.count - *done;
    ramet_status status = rt_batch_cursor_peek(&job->values[0], &count, err);
    if (status == RAMET_OK) status = rt_batch_cursor_peek(&job->values[1], &count, err);
    rt_column *a = NULL;
    rt_column *b = NULL;
    if (status == RAMET_OK) status = rt_batch_cursor_take(&job->values[0], count, &a, err);
    if (status == RAMET_OK) status = rt_batch_cursor_take(&job->values[1], count, &b, err);
    for (size_t row = 0; row < count && status == RAMET_OK; row++) {
        bool equal = true;
        for (size_t i = 0; i < columns->count && equal; i++) {
            equal = rt_cells_equal(columns->items[i], a->children[i], row, b->children[i], row);
        }
        same[job->places.items[*done + row]] = equal;
    }
    *done += count;
    rt_unref(a);
    rt_unref(b);
    return status;
}

/* Compares the pairs that exist, and that are not known to be the same. */
static ramet_status compare_rest(const rt_rows sides[2], const rt_columns *columns, bool *same,
                                 ramet_error *err) {
    comparison job = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < sides->count && status == RAMET_OK; i++) {
        rt_pick a = sides[0].picks[i];
        rt_pick b = sides[1].picks[i];
        if (same[i] || a.part == RT_NO_PART || b.part == RT_NO_PART) continue;
        if (!rt_vec_push(&job.picks[0], a) || !rt_vec_push(&job.picks[1], b) ||
            !rt_vec_push(&job.places, i)) {
            status = rt_no_memory(err);
        }
    }
    for (size_t i = 0; i < 2 && status == RAMET_OK; i++) {
        status = rt_table_gather_lazily(sides[i].bases, sides[i].table, columns, job.picks[i].items,
                                        job.places.count, &job.values[i].stream, err);
    }
    for (size_t done = 0; done < job.places.count && status == RAMET_OK;) {
        status = compare_batch(&job, columns, &done, same, err);
    }
    for (size_t i = 0; i < 2; i++) {
        rt_batch_cursor_release(&job.values[i]);
        rt_free(job.picks[i].items);
    }
    rt_free(job.places.items);
    return status;
}

ramet_status rt_rows_match(rt_rows a, rt_rows b, const rt_columns *columns, bool *same,
                           ramet_error *err) {
    for (size_t i = 0; i < a.count; i++) same[i] = false;
    return compare_rest((rt_rows[]){a, b}, columns, same, err);
}

/* Lowers `end` to a row up to which the answer is the same. */
static bool same_cells(const rt_segment *a, const rt_segment *b, const rt_columns *columns,
                       uint32_t row, uint32_t *end) {
    bool same = true;
    for (size_t i = 0, index; i < columns->count; i++) {
        uint32_t ends[2];
        uint64_t id = columns->items[i]->id;
        const rt_segment_file *left = rt_segment_supplier(a, id, row, &index, &ends[0]);
        const rt_segment_file *right = rt_segment_supplier(b, id, row, &index, &ends[1]);
        same &= left && right ? rt_id_equal(left->file.id, right->file.id) : left == right;
        *end = RT_MIN(*end, RT_MIN(ends[0], ends[1]));
    }
    return same;
}

/* Follows those of `rows`, which are of one run, that the run `part` of `table` has in place. */
static void follow_into(rt_rows rows, const rt_table *table, uint32_t part,
                        const rt_columns *columns, rt_pick *out) {
    const rt_segment *from = rows.table->runs.items[rows.picks[0].part]->segment;
    const rt_run *to = table->runs.items[part];
    if (!from || !to->segment || !rt_id_equal(from->id, to->segment->id)) return;
    bool same = false;
    for (uint32_t i = 0, first = 0, end = 0; i < rows.count; i++) {
        uint32_t row = rows.picks[i].row;
        if (row < first || row >= end) {
            first = row;
            end = from->rows;
            same = same_cells(from, to->segment, columns, row, &end);
        }
        if (same && !rt_bitmap_has(to->deleted, row)) out[i] = (rt_pick){part, row};
    }
}

/* Equal stamps spare reading the values. */
static ramet_status follow_by_key(rt_rows rows, const rt_bases *bases, const rt_table *table,
                                  const rt_columns *columns, rt_pick *out, ramet_error *err) {
    const rt_column_def *stamps = rt_stamp_column();
    const rt_rows sides[] = {rows, {bases, table, out, rows.count}};
    bool *same = rt_calloc(rows.count, sizeof *same);
    ramet_status status = same ? rt_rows_locate(rows, bases, table, out, err) : rt_no_memory(err);
    if (status == RAMET_OK) status = compare_rest(sides, &(rt_columns){&stamps, 1, 1}, same, err);
    if (status == RAMET_OK) status = compare_rest(sides, columns, same, err);
    for (size_t i = 0; i < rows.count && status == RAMET_OK; i++) {
        if (!same[i]) out[i].part = RT_NO_PART;
    }
    rt_free(same);
    return status;
}

bool rt_runs_have_same_files(const rt_run *a, const rt_run *b) {
    if (!a->segment || !b->segment) return a->logged == b->logged;
    if (a->rows != b->rows || a->segment->file_count != b->segment->file_count) return false;
    for (size_t i = 0; i < a->segment->file_count; i++) {
        if (!rt_id_equal(a->segment->files[i].file.id, b->segment->files[i].file.id)) return false;
    }
    return true;
}

size_t rt_rows_count_in_run(rt_rows rows) {
    size_t count = 0;
    while (count < rows.count && rows.picks[count].part == rows.picks[0].part) count++;
    return count;
}

ramet_status rt_rows_follow(rt_rows rows, const rt_bases *bases, const rt_table *table,
                            const rt_columns *columns, rt_pick *out, ramet_error *err) {
    for (size_t i = 0; i < rows.count; i++) out[i] = (rt_pick){RT_NO_PART, 0};
    for (size_t done = 0, count; done < rows.count; done += count) {
        count = rt_rows_count_in_run(rt_rows_part(rows, done, rows.count - done));
        for (uint32_t part = 0; part < table->runs.count; part++) {
            follow_into(rt_rows_part(rows, done, count), table, part, columns, out + done);
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) count += out[i].part == RT_NO_PART;
    if (count == 0) return RAMET_OK;
    rt_pick *moved = rt_malloc_array(count, 2 * sizeof *moved);
    if (!moved) return rt_no_memory(err);
    for (size_t i = 0, next = 0; i < rows.count; i++) {
        if (out[i].part == RT_NO_PART) moved[next++] = rows.picks[i];
    }
    const rt_rows rest = {rows.bases, rows.table, moved, count};
    ramet_status status = follow_by_key(rest, bases, table, columns, moved + count, err);
    for (size_t i = 0, next = count; i < rows.count && status == RAMET_OK; i++) {
        if (out[i].part == RT_NO_PART) out[i] = moved[next++];
    }
    rt_free(moved);
    return status;
}
