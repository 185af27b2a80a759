/* Merging derived cells. One is kept only if it was computed, in the result's version, from the
 * inputs that the merged row has. They never conflict. */
#include "merge/parts.h"
#include "segment/derivation.h"

static size_t input_place(const rt_schema *schema, const rt_column_def *derived, size_t input) {
    return (size_t)(rt_schema_by_id(schema, derived->derivation->inputs[input].id) -
                    schema->columns);
}

static bool is_stored(const rt_table *table, uint64_t column) {
    for (size_t i = 0; i < table->runs.count; i++) {
        if (rt_run_has_column(table->runs.items[i], column)) return true;
    }
    return false;
}

void rt_merge_hide_derived(rt_side *side, const rt_schema *schema) {
    for (size_t i = 0; i < schema->derived.count; i++) {
        const rt_column_def *derived = schema->derived.items[i];
        const rt_column_def *own = rt_schema_by_id(side->table->schema, derived->id);
        bool holds = own && rt_derivation_equal(own->derivation, derived->derivation);
        for (size_t j = 0; j < derived->derivation->input_count; j++) {
            holds &= rt_side_has(side, input_place(schema, derived, j));
        }
        if (!holds && is_stored(side->table, derived->id)) {
            rt_side_hide(side, (size_t)(derived - schema->columns));
        }
    }
}

ramet_status rt_merge_find_nulls(rt_side_rows rows, size_t column, const rt_row_list *pairs,
                                 bool *null, ramet_error *err) {
    const rt_side *side = rows.side;
    const rt_column_def *definition = &side->definitions[column];
    rt_pick *picks = rt_malloc_array(pairs->count, sizeof *picks);
    if (!picks) return rt_no_memory(err);
    for (size_t i = 0; i < pairs->count; i++) picks[i] = rows.picks[pairs->items[i]];
    rt_stream *values = NULL;
    ramet_status status =
        rt_table_gather_lazily(side->bases, side->table, &(rt_columns){&definition, 1, 1}, picks,
                               pairs->count, &values, err);
    for (size_t done = 0; done < pairs->count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = values->next(values, &batch, err);
        for (size_t row = 0; status == RAMET_OK && row < batch->length; row++) {
            null[pairs->items[done++] * side->width + column] =
                !rt_column_valid(batch->children[0], row);
        }
        rt_unref(batch);
    }
    rt_unref(values);
    rt_free(picks);
    return status;
}

static bool is_valid(const rt_merge_cells *cells, const rt_column_def *derived, size_t side,
                     const uint8_t *sources) {
    for (size_t i = 0; i < derived->derivation->input_count; i++) {
        uint8_t source = sources[input_place(cells->schema, derived, i)];
        if (source != side && source != RT_EITHER) return false;
    }
    return rt_side_has(&cells->sides[side], (size_t)(derived - cells->schema->columns));
}

static uint8_t choose_source(const rt_merge_cells *cells, const rt_column_def *derived,
                             const uint8_t *sources) {
    size_t cell = (size_t)(derived - cells->schema->columns);
    bool ours = is_valid(cells, derived, RT_OURS, sources);
    bool theirs = is_valid(cells, derived, RT_THEIRS, sources);
    if (!cells->apart[cell]) return ours || theirs ? RT_EITHER : RT_NEITHER;
    if (ours && theirs) {
        bool yields = !cells->changed[RT_OURS][cell] || cells->null[RT_OURS][cell];
        return yields && cells->changed[RT_THEIRS][cell] ? RT_THEIRS : RT_OURS;
    }
    if (ours || theirs) return ours ? RT_OURS : RT_THEIRS;
    /* A side's own null may spare writing the row. */
    return cells->null[RT_OURS][cell]     ? RT_OURS
           : cells->null[RT_THEIRS][cell] ? RT_THEIRS
                                          : RT_NEITHER;
}

void rt_merge_derived_cells(const rt_merge_cells *cells, uint8_t *sources) {
    const rt_schema *schema = cells->schema;
    for (size_t i = 0; i < schema->derived.count; i++) {
        const rt_column_def *derived = schema->derived.items[i];
        sources[derived - schema->columns] = choose_source(cells, derived, sources);
    }
}
