#include "diff/cells.h"

#include "arrow/digest.h"
#include "arrow/shape.h"
#include "arrow/unite.h"
#include "blob/read.h"
#include "index/sort.h"
#include "segment/derivation.h"
#include "segment/read.h"

/* The ids of columns are odd, so no run stores this one. */
enum { ABSENT_ID = 2 };

ramet_status rt_side_open(rt_side *side, const rt_bases *bases, const rt_table *table,
                          const rt_schema *schema, ramet_error *err) {
    *side = (rt_side){bases, rt_ref(table), rt_calloc(schema->count, sizeof *side->definitions),
                      schema->count};
    if (!side->definitions) return rt_no_memory(err);
    for (size_t i = 0; i < schema->count; i++) {
        rt_column_def *column = &side->definitions[i];
        *column = schema->columns[i];
        column->field.nullable = true;
        const rt_column_def *own = table ? rt_schema_by_id(table->schema, column->id) : column;
        if (!own || !rt_type_widens(own->field.type, column->field.type)) column->id = ABSENT_ID;
    }
    return table ? RAMET_OK : rt_table_new(schema, 0, (rt_table **)&side->table, err);
}

void rt_side_release(rt_side *side) {
    rt_unref(side->table);
    rt_free(side->definitions);
    *side = (rt_side){0};
}

bool rt_side_has(const rt_side *side, size_t column) {
    return side->definitions[column].id != ABSENT_ID;
}

void rt_side_hide(rt_side *side, size_t column) { side->definitions[column].id = ABSENT_ID; }

static bool stores_extra(const rt_side *side, const rt_run *run, const rt_side *other,
                         size_t column) {
    return !rt_side_has(other, column) && rt_run_has_column(run, side->definitions[column].id);
}

bool rt_side_exceeds(const rt_side *side, const rt_run *run, const rt_side *other) {
    for (size_t i = 0; i < side->width; i++) {
        if (stores_extra(side, run, other, i)) return true;
    }
    return false;
}

ramet_status rt_schema_cover(const rt_schema *schema, const rt_schema *other, rt_schema **out,
                             ramet_error *err) {
    if (!other || other->revision == schema->revision) {
        *out = rt_ref(schema);
        return RAMET_OK;
    }
    rt_column_def *columns = rt_memdup(schema->columns, schema->count * sizeof *columns);
    if (!columns) return rt_no_memory(err);
    const rt_type **types = rt_calloc(schema->count, sizeof *types);
    ramet_status status = types ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        const rt_column_def *theirs = rt_schema_by_id(other, columns[i].id);
        rt_field *field = &columns[i].field;
        if (theirs) status = rt_type_cover(field->type, theirs->field.type, &types[i], err);
        bool readable = theirs && types[i];
        if (readable && field->type->id == RT_NULL) field->metadata = theirs->field.metadata;
        if (readable) field->type = types[i];
        field->nullable |= readable ? theirs->field.nullable : !columns[i].fallback;
    }
    rt_schema description = *schema;
    description.revision = 0;
    description.columns = columns;
    if (status == RAMET_OK) status = rt_schema_new(&description, out, err);
    rt_unref_array(types, schema->count);
    rt_free(columns);
    return status;
}

bool rt_column_same(const rt_column_def *a, const rt_column_def *b) {
    return a && b && rt_indexes_equal(a->indexes, b->indexes) &&
           rt_derivation_equal(a->derivation, b->derivation) &&
           rt_field_equal(&a->field, &b->field);
}

bool rt_schema_same(const rt_schema *a, const rt_schema *b) {
    if (a->count != b->count || strcmp(a->name, b->name) != 0) return false;
    for (size_t i = 0; i < a->count; i++) {
        if (!rt_column_same(&a->columns[i], rt_schema_by_id(b, a->columns[i].id))) return false;
    }
    return true;
}

ramet_status rt_side_locate(rt_side_rows rows, size_t count, const rt_bases *bases,
                            const rt_table *table, rt_pick *out, ramet_error *err) {
    return rt_rows_locate((rt_rows){rows.side->bases, rows.side->table, rows.picks, count}, bases,
                          table, out, err);
}

/* The values of one column for some pairs, in the order in which they are stored. */
typedef struct {
    rt_ranked *order; /* Indexes into the pairs that it was given. */
    rt_pick *picks;
    rt_stream *stream;
} reading;

static ramet_status start_reading(reading *cells, rt_side_rows rows, const rt_column_def *column,
                                  const uint32_t *pairs, size_t count, ramet_error *err) {
    rt_ranked *order = cells->order = rt_malloc_array(count, sizeof *order);
    cells->picks = rt_malloc_array(count, sizeof *cells->picks);
    if (!order || !cells->picks) return rt_no_memory(err);
    bool sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        rt_pick pick = rows.picks[pairs[i]];
        order[i] = (rt_ranked){(uint64_t)pick.part << 32 | pick.row, i};
        sorted = sorted && (i == 0 || order[i - 1].rank <= order[i].rank);
    }
    ramet_status status = sorted ? RAMET_OK : rt_sort_ranked(order, count, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < count; i++)
        cells->picks[i] = (rt_pick){(uint32_t)(order[i].rank >> 32), (uint32_t)order[i].rank};
    return rt_table_gather_lazily(rows.side->bases, rows.side->table, &(rt_columns){&column, 1, 1},
                                  cells->picks, count, &cells->stream, err);
}

static void end_reading(reading *cells) {
    rt_unref(cells->stream);
    rt_free(cells->picks);
    rt_free(cells->order);
}

/* The two sides may store their rows in unrelated orders. So as many values of one as fit in memory
 * are held, and then the other's are read in one pass. */
enum { HELD_BYTES = 32 << 20 };

typedef struct {
    RT_VEC(rt_column *) batches;
    rt_row_list pairs;
    rt_pick_list cells; /* For each pair, its value in the batches. */
} held_cells;

static void drop_held(held_cells *held) {
    while (held->batches.count) rt_unref(held->batches.items[--held->batches.count]);
    held->pairs.count = held->cells.count = 0;
}

/* Holds the values from number `first` on. */
static ramet_status hold_cells(held_cells *held, const reading *cells, const rt_row_list *pairs,
                               size_t first, ramet_error *err) {
    for (size_t bytes = 0, next = first; bytes < HELD_BYTES && next < pairs->count;) {
        rt_column *batch = NULL;
        if (!rt_vec_reserve(&held->batches, held->batches.count + 1)) return rt_no_memory(err);
        ramet_status status = cells->stream->next(cells->stream, &batch, err);
        if (status != RAMET_OK) return status;
        held->batches.items[held->batches.count++] = batch;
        bytes += rt_column_bytes(batch);
        for (uint32_t row = 0; row < batch->length; row++) {
            if (!rt_vec_push(&held->pairs, pairs->items[cells->order[next++].index]) ||
                !rt_vec_push(&held->cells, (rt_pick){(uint32_t)held->batches.count - 1, row})) {
                return rt_no_memory(err);
            }
        }
    }
    return RAMET_OK;
}

static ramet_status compare_held(const held_cells *held, rt_side_rows rows,
                                 const rt_column_def *column, bool *differs, size_t stride,
                                 ramet_error *err) {
    reading cells = {0};
    ramet_status status =
        start_reading(&cells, rows, column, held->pairs.items, held->pairs.count, err);
    for (size_t done = 0; done < held->pairs.count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = cells.stream->next(cells.stream, &batch, err);
        for (size_t row = 0; status == RAMET_OK && row < batch->length; row++) {
            uint32_t index = cells.order[done++].index;
            rt_pick other = held->cells.items[index];
            const rt_column *left = batch->children[0];
            const rt_column *right = held->batches.items[other.part]->children[0];
            bool equal = false;
            if (column->blob) {
                status =
                    rt_blob_rows_equal(rows.side->bases, left, row, right, other.row, &equal, err);
                status = rt_expired_if_gone(status, err);
            } else {
                equal = rt_rows_equal(left, row, right, other.row);
            }
            differs[held->pairs.items[index] * stride] = !equal;
        }
        rt_unref(batch);
    }
    end_reading(&cells);
    return status;
}

static ramet_status compare_cells(rt_side_rows a, const rt_column_def *a_column, rt_side_rows b,
                                  const rt_column_def *b_column, const rt_row_list *pairs,
                                  bool *differs, size_t stride, ramet_error *err) {
    if (pairs->count == 0) return RAMET_OK;
    reading cells = {0};
    held_cells held = {0};
    ramet_status status = start_reading(&cells, b, b_column, pairs->items, pairs->count, err);
    for (size_t done = 0; done < pairs->count && status == RAMET_OK;) {
        status = hold_cells(&held, &cells, pairs, done, err);
        if (status == RAMET_OK) status = compare_held(&held, a, a_column, differs, stride, err);
        done += held.pairs.count;
        drop_held(&held);
    }
    end_reading(&cells);
    rt_free(held.batches.items);
    rt_free(held.pairs.items);
    rt_free(held.cells.items);
    return status;
}

ramet_status rt_column_compare(rt_side_rows a, rt_side_rows b, size_t column,
                               const rt_row_list *pairs, bool *differs, size_t stride,
                               ramet_error *err) {
    return compare_cells(a, &a.side->definitions[column], b, &b.side->definitions[column], pairs,
                         differs, stride, err);
}

static const rt_run *run_of(rt_side_rows rows, size_t pair) {
    return rows.side->table->runs.items[rows.picks[pair].part];
}

ramet_status rt_stamps_match(rt_side_rows a, rt_side_rows b, size_t count, bool *match,
                             ramet_error *err) {
    rt_row_list stored = {0};
    if (!rt_vec_reserve(&stored, count)) return rt_no_memory(err);
    for (uint32_t i = 0; i < count; i++) {
        match[i] = false;
        if (!rt_pick_found(a.picks[i]) || !rt_pick_found(b.picks[i])) continue;
        const rt_run *left = run_of(a, i);
        const rt_run *right = run_of(b, i);
        if (left->stamp && right->stamp) {
            match[i] = left->stamp == right->stamp;
        } else {
            stored.items[stored.count++] = i;
        }
    }
    const rt_column_def *stamps = rt_stamp_column();
    ramet_status status = compare_cells(a, stamps, b, stamps, &stored, match, 1, err);
    for (size_t i = 0; i < stored.count; i++) match[stored.items[i]] = !match[stored.items[i]];
    rt_free(stored.items);
    return status;
}

ramet_status rt_rows_compare(rt_side_rows a, rt_side_rows b, size_t count, bool per_cell,
                             bool *differs, ramet_error *err) {
    size_t stride = per_cell ? a.side->width : 1;
    rt_row_list pairs = {0};
    bool *same_stamp = rt_malloc(count);
    ramet_status status = same_stamp && rt_vec_reserve(&pairs, count)
                              ? rt_stamps_match(a, b, count, same_stamp, err)
                              : rt_no_memory(err);
    for (size_t column = 0; column < a.side->width && status == RAMET_OK; column++) {
        bool *flags = per_cell ? differs + column : differs;
        bool is_key = rt_schema_is_key(a.side->table->schema, &a.side->definitions[column]);
        pairs.count = 0;
        for (uint32_t i = 0; i < count; i++) {
            flags[i * stride] |= rt_pick_found(a.picks[i]) != rt_pick_found(b.picks[i]);
            if (flags[i * stride] || is_key || !rt_pick_found(a.picks[i])) continue;
            if (!same_stamp[i] || stores_extra(a.side, run_of(a, i), b.side, column) ||
                stores_extra(b.side, run_of(b, i), a.side, column)) {
                pairs.items[pairs.count++] = i;
            }
        }
        status = rt_column_compare(a, b, column, &pairs, flags, stride, err);
    }
    rt_free(pairs.items);
    rt_free(same_stamp);
    return status;
}
