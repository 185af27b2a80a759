#include "diff/cells.h"

#include "arrow/digest.h"
#include "arrow/shape.h"
#include "arrow/unite.h"
#include "blob/read.h"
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

ramet_status rt_side_keys(rt_side_rows rows, size_t count, rt_keys *keys, ramet_error *err) {
    const rt_table *table = rows.side->table;
    const rt_columns key = rt_schema_key(table->schema);
    rt_stream *stream = NULL;
    ramet_status status =
        rt_table_gather(rows.side->bases, table, &key, rows.picks, count, false, &stream, err);
    for (size_t done = 0; done < count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, err);
        if (status != RAMET_OK) break;
        status = rt_keys_add(keys, batch->children, key.count, err);
        done += batch->length;
        rt_unref(batch);
    }
    rt_unref(stream);
    return status;
}

/* The values of one column, one after another. */
typedef struct {
    rt_stream *stream;
    rt_column *batch;
    const rt_column *values;
    size_t row;
} cursor;

static ramet_status open_cursor(cursor *cells, rt_side_rows rows, const rt_column_def *column,
                                const rt_row_list *pairs, ramet_error *err) {
    rt_pick *picks = rt_malloc_array(pairs->count, sizeof *picks);
    if (!picks) return rt_no_memory(err);
    for (size_t i = 0; i < pairs->count; i++) picks[i] = rows.picks[pairs->items[i]];
    ramet_status status =
        rt_table_gather(rows.side->bases, rows.side->table, &(rt_columns){&column, 1, 1}, picks,
                        pairs->count, false, &cells->stream, err);
    rt_free(picks);
    return status;
}

static ramet_status step(cursor *cells, ramet_error *err) {
    if (cells->batch && ++cells->row < cells->batch->length) return RAMET_OK;
    rt_unref(cells->batch);
    *cells = (cursor){.stream = cells->stream};
    ramet_status status = cells->stream->next(cells->stream, &cells->batch, err);
    if (status == RAMET_OK) cells->values = cells->batch->children[0];
    return status;
}

static void close_cursor(cursor *cells) {
    rt_unref(cells->batch);
    rt_unref(cells->stream);
}

static ramet_status compare_cells(rt_side_rows a, const rt_column_def *a_column, rt_side_rows b,
                                  const rt_column_def *b_column, const rt_row_list *pairs,
                                  bool *differs, size_t stride, ramet_error *err) {
    if (pairs->count == 0) return RAMET_OK;
    cursor left = {0};
    cursor right = {0};
    ramet_status status = open_cursor(&left, a, a_column, pairs, err);
    if (status == RAMET_OK) status = open_cursor(&right, b, b_column, pairs, err);
    for (size_t i = 0; i < pairs->count && status == RAMET_OK; i++) {
        status = step(&left, err);
        if (status == RAMET_OK) status = step(&right, err);
        if (status != RAMET_OK) break;
        bool equal = false;
        if (a_column->blob) {
            status = rt_blob_rows_equal(a.side->bases, left.values, left.row, right.values,
                                        right.row, &equal, err);
            status = rt_expired_if_gone(status, err);
        } else {
            equal = rt_rows_equal(left.values, left.row, right.values, right.row);
        }
        differs[pairs->items[i] * stride] = !equal;
    }
    close_cursor(&left);
    close_cursor(&right);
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
