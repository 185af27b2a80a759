/* Putting rewritten runs in place of their inputs, with the deletions that came meanwhile. */
#include "commit/draft.h"

static ramet_status inputs_changed(const char *table, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT, "another writer rewrote the same rows of table \"%s\"",
                   table);
}

/* Appends the rows of `input` that have been deleted since, and adds its serials to `op`. A segment
 * is still one run. Log rows may have been joined with others. */
static ramet_status deleted_since(const rt_table *table, const rt_run *input, rt_shift shift,
                                  rt_op *op, rt_row_list *rows, ramet_error *err) {
    size_t index = 0;
    ramet_status status = RAMET_OK;
    for (uint32_t row = 0; row < input->rows && status == RAMET_OK; row++) {
        uint64_t serial = rt_shifted(shift, input->serial + row);
        index = rt_table_run_of(table, serial, index);
        if (index == table->runs.count) return inputs_changed(table->schema->name, err);
        const rt_run *now = table->runs.items[index];
        status = rt_op_add_span(op, serial, input->segment ? input->rows : 1, err);
        if (status != RAMET_OK) break;
        if (input->segment) return rt_bitmap_subtract(now->deleted, input->deleted, rows, err);
        if (rt_bitmap_has(now->deleted, (uint32_t)(serial - now->serial)) &&
            !rt_bitmap_has(input->deleted, row) && !rt_vec_push(rows, row)) {
            status = rt_no_memory(err);
        }
    }
    return status;
}

static uint64_t total_rows(const rt_run_list *runs) {
    uint64_t rows = 0;
    for (size_t i = 0; i < runs->count; i++) rows += runs->items[i]->rows;
    return rows;
}

typedef RT_VEC(uint64_t) place_list;

/* Finds the late deletions, as ascending places in the series of outputs. */
static ramet_status find_places(const rt_table *table, rt_shift shift, const rt_run_list *inputs,
                                bool dropped, rt_op *op, place_list *places, ramet_error *err) {
    rt_row_list rows = {0};
    uint64_t start = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < inputs->count && status == RAMET_OK; i++) {
        const rt_run *input = inputs->items[i];
        rows.count = 0;
        status = deleted_since(table, input, shift, op, &rows, err);
        for (size_t j = 0; j < rows.count && status == RAMET_OK; j++) {
            uint32_t row = rows.items[j];
            uint64_t place = start + row - (dropped ? rt_bitmap_rank(input->deleted, row) : 0);
            if (!rt_vec_push(places, place)) status = rt_no_memory(err);
        }
        start += dropped ? rt_run_live(input) : input->rows;
    }
    rt_free(rows.items);
    return status;
}

static ramet_status add_outputs(const rt_run_list *outputs, const place_list *places, rt_op *op,
                                ramet_error *err) {
    uint32_t *rows = rt_malloc_array(places->count, sizeof *rows);
    ramet_status status = rows ? RAMET_OK : rt_no_memory(err);
    uint64_t start = 0;
    for (size_t i = 0, next = 0; i < outputs->count && status == RAMET_OK; i++) {
        const rt_run *output = outputs->items[i];
        size_t count = 0;
        for (; next < places->count && places->items[next] < start + output->rows; next++) {
            rows[count++] = (uint32_t)(places->items[next] - start);
        }
        rt_run *run;
        status = rt_run_delete(output, rows, count, &run, err);
        if (status == RAMET_OK) status = rt_run_list_add(&op->runs, run, err);
        start += output->rows;
    }
    rt_free(rows);
    return status;
}

ramet_status rt_draft_replace_shifted(rt_draft *draft, uint64_t table, rt_shift shift,
                                      const rt_run_list *inputs, const rt_run_list *outputs,
                                      ramet_error *err) {
    rt_draft_step step = {.op = {.kind = RT_OP_REPLACE, .table = table}};
    bool dropped = total_rows(outputs) != total_rows(inputs);
    place_list places = {0};
    const rt_table *now;
    ramet_status status = rt_snapshot_get(draft->snapshot, table, &now, err);
    if (status == RAMET_OK)
        status = find_places(now, shift, inputs, dropped, &step.op, &places, err);
    if (status == RAMET_OK) status = add_outputs(outputs, &places, &step.op, err);
    if (status == RAMET_OK)
        status = rt_run_list_share(&step.replaced, inputs->items, inputs->count, err);
    rt_free(places.items);
    return rt_draft_push(draft, &step, status, err);
}

ramet_status rt_draft_replace(rt_draft *draft, const rt_table *seen, rt_run *const *inputs,
                              size_t input_count, rt_run *const *outputs, size_t output_count,
                              ramet_error *err) {
    const rt_table *now = rt_snapshot_table(draft->snapshot, seen->schema->table_id);
    if (!now || now->epoch != seen->epoch) return inputs_changed(seen->schema->name, err);
    const rt_run_list from = {(rt_run **)inputs, input_count, input_count};
    const rt_run_list to = {(rt_run **)outputs, output_count, output_count};
    return rt_draft_replace_shifted(draft, seen->schema->table_id, (rt_shift){0}, &from, &to, err);
}
