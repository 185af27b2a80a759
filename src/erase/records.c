/* Runs, operations and states without the erased rows. */
#include "erase/plan.h"

/* The runs of one table. */
typedef struct {
    rt_erase_plan *plan;
    const rt_bases *bases;
    const rt_schema *schema;
    rt_erase_target *target; /* NULL unless it is erased from. */
    bool changed;
} translating;

static translating translating_of(rt_erase_plan *plan, const rt_bases *bases,
                                  const rt_table *table) {
    return (translating){plan, bases, table->schema,
                         rt_choice_target(&plan->choice, table->schema->table_id), false};
}

/* Appends `made`, which has the rows of `old` from `first` to `end` that `family` does not erase,
 * with their deletions. */
static ramet_status add_run(const rt_run *made, const rt_run *old, const rt_family *family,
                            uint32_t first, uint32_t end, rt_run_list *out, ramet_error *err) {
    rt_row_list deleted = {0};
    rt_run *run = NULL;
    ramet_status status = RAMET_OK;
    size_t next = rt_family_erased_before(family, first);
    for (uint32_t row = first, left = 0; old->deleted && row < end && status == RAMET_OK; row++) {
        bool erased = next < family->erased.count && family->erased.items[next] == row;
        if (!erased && rt_bitmap_has(old->deleted, row) && !rt_vec_push(&deleted, left))
            status = rt_no_memory(err);
        next += erased;
        left += !erased;
    }
    if (status == RAMET_OK) status = rt_run_delete(made, deleted.items, deleted.count, &run, err);
    rt_free(deleted.items);
    if (status != RAMET_OK) return status;
    run->serial = old->serial + first;
    return rt_run_list_add(out, run, err);
}

static ramet_status translate_segment(translating *job, rt_run *run, rt_run_list *out,
                                      ramet_error *err) {
    const rt_edition *edition = rt_plan_edition(job->plan, run->segment, NULL);
    if (!edition) return rt_no_memory(err);
    if (!edition->segment)
        return rt_fail(err, RAMET_CORRUPT, "a log changed while rows were being erased from it");
    if (!edition->changes) return rt_run_list_share(out, &run, 1, err);
    job->changed = true;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < edition->made.count && status == RAMET_OK; i++) {
        const rt_remnant *remnant = &edition->family->remnants.items[i];
        const rt_segment *segment = edition->made.items[i];
        const rt_run made = {.segment = segment, .rows = segment->rows, .stamp = run->stamp};
        status = add_run(&made, run, edition->family, remnant->first, remnant->end, out, err);
    }
    return status;
}

/* Appends the rows from `first` to `end` of a log run, none of which is erased. */
static ramet_status add_logged(translating *job, rt_run *run, uint32_t first, uint32_t end,
                               rt_run_list *out, ramet_error *err) {
    const rt_log_rows *logged = run->logged;
    bool whole = end - first == run->rows;
    bool same = whole;
    rt_columns columns = {0};
    rt_column **values = rt_calloc(logged->count, sizeof *values);
    ramet_status status =
        values && rt_vec_reserve(&columns, logged->count) ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < logged->count && status == RAMET_OK; i++) {
        const rt_column_def *column = rt_schema_by_id(job->schema, logged->columns[i].id);
        if (!column) continue;
        rt_column *old = logged->columns[i].values;
        rt_column *part = whole ? rt_ref(old) : NULL;
        rt_column **slot = &values[columns.count];
        columns.items[columns.count++] = column;
        if (!whole) status = rt_column_slice(old, first, end - first, &part, err);
        if (status == RAMET_OK)
            status = rt_plan_scrub(job->plan, job->bases, job->target, part, slot, err);
        same = same && *slot == old;
        rt_unref(part);
    }
    rt_run *made = NULL;
    job->changed |= !same;
    if (status == RAMET_OK) {
        status = same ? rt_run_list_share(out, &run, 1, err)
                      : rt_run_of_rows(job->schema, &columns, values, run->stamp, &made, err);
    }
    if (made) status = add_run(made, run, &(rt_family){0}, first, end, out, err);
    rt_unref(made);
    rt_unref_array(values, values ? logged->count : 0);
    rt_free(columns.items);
    return status;
}

static ramet_status translate_logged(translating *job, rt_run *run, rt_run_list *out,
                                     ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (uint32_t row = 0, first = 0; row <= run->rows && status == RAMET_OK; row++) {
        if (row < run->rows && !rt_target_takes(job->target, job->schema, run, row)) continue;
        job->changed |= row < run->rows;
        if (first < row) status = add_logged(job, run, first, row, out, err);
        first = row + 1;
    }
    return status;
}

static ramet_status translate_runs(translating *job, const rt_run_list *runs, rt_run_list *out,
                                   ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        rt_run *run = runs->items[i];
        status = run->segment ? translate_segment(job, run, out, err)
                              : translate_logged(job, run, out, err);
    }
    return status == RAMET_OK && job->target ? rt_buf_status(&job->target->scratch, err) : status;
}

/* Adds the new serials of the rows from `first` to `end` of a run. */
static ramet_status add_serials(translating *job, const rt_run *run, uint32_t first, uint32_t end,
                                rt_op *out, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (uint32_t row = first; run->logged && row < end && status == RAMET_OK; row++) {
        if (!rt_target_takes(job->target, job->schema, run, row))
            status = rt_op_add_span(out, run->serial + row, 1, err);
    }
    const rt_family *family = run->segment ? rt_plan_entry(job->plan, &job->plan->families,
                                                           rt_id_bytes(&run->segment->id), 0, NULL)
                                           : NULL;
    for (size_t i = 0; family && i < family->remnants.count && status == RAMET_OK; i++) {
        const rt_remnant *remnant = &family->remnants.items[i];
        uint32_t low = RT_MAX(first, remnant->first);
        uint32_t high = RT_MIN(end, remnant->end);
        if (low >= high) continue;
        uint32_t before = rt_family_erased_before(family, remnant->first);
        low -= rt_family_erased_before(family, low) - before;
        high -= rt_family_erased_before(family, high) - before;
        if (low < high) status = rt_op_add_span(out, run->serial + low, high - low, err);
    }
    return status;
}

/* The operation has been applied to `table`, so each of its serials is in some run. */
static ramet_status translate_spans(translating *job, const rt_table *table, const rt_op *op,
                                    rt_op *out, ramet_error *err) {
    rt_op joined = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0, index = 0; i < op->spans.count && status == RAMET_OK; i++) {
        rt_serials left = op->spans.items[i];
        status = rt_op_add_span(&joined, left.serial, left.count, err);
        while (left.count > 0 && status == RAMET_OK) {
            index = rt_table_run_of(table, left.serial, index);
            const rt_run *run = table->runs.items[index];
            uint32_t first = (uint32_t)(left.serial - run->serial);
            uint32_t count = (uint32_t)RT_MIN(left.count, run->rows - first);
            status = add_serials(job, run, first, first + count, out, err);
            left = (rt_serials){left.serial + count, left.count - count};
        }
    }
    size_t width = sizeof(rt_serials);
    job->changed |=
        !rt_bytes_equal((rt_bytes){(const uint8_t *)joined.spans.items, joined.spans.count * width},
                        (rt_bytes){(const uint8_t *)out->spans.items, out->spans.count * width});
    rt_op_release(&joined);
    return status;
}

/* Gives the new operation the gaps that put its runs at their serials, and end where `op` did. */
static ramet_status find_gaps(const rt_table *table, const rt_op *op, rt_op *out,
                              ramet_error *err) {
    uint64_t next = table->next_serial;
    uint64_t end = next + rt_op_gap(op, op->runs.count);
    for (size_t i = 0; i < op->runs.count; i++) end += rt_op_gap(op, i) + op->runs.items[i]->rows;
    bool any = false;
    for (size_t i = 0; i <= out->runs.count; i++) {
        const rt_run *run = i < out->runs.count ? out->runs.items[i] : NULL;
        uint64_t gap = (run ? run->serial : end) - next;
        if (!rt_vec_push(&out->gaps, gap)) return rt_no_memory(err);
        next += gap + (run ? run->rows : 0);
        any = any || gap > 0;
    }
    /* Only its gaps let a replacement be one of nothing. */
    bool is_void = op->kind == RT_OP_REPLACE && out->spans.count == 0;
    if (!any && !is_void) out->gaps.count = 0;
    if (!is_void || out->runs.count == 0) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "a record of table \"%s\" puts rows in place of others",
                   table->schema->name);
}

static ramet_status translate_op(rt_erase_plan *plan, const rt_bases *bases,
                                 const rt_replayed_op *old, rt_buf *encoded, ramet_error *err) {
    const rt_op *op = &old->op;
    if (op->spans.count == 0 && op->runs.count == 0) return RAMET_OK;
    const rt_table *table = rt_snapshot_table(old->before, op->table);
    translating job = translating_of(plan, bases, table);
    rt_op out = {.kind = op->kind, .table = op->table};
    ramet_status status = translate_spans(&job, table, op, &out, err);
    if (status == RAMET_OK) status = translate_runs(&job, &op->runs, &out.runs, err);
    if (status == RAMET_OK && job.changed && op->kind != RT_OP_DELETE)
        status = find_gaps(table, op, &out, err);
    if (status == RAMET_OK && job.changed) status = rt_op_encode(&out, old->before, encoded, err);
    rt_op_release(&out);
    return status;
}

ramet_status rt_plan_record(rt_erase_plan *plan, const rt_history_step *step, rt_buf *body,
                            ramet_error *err) {
    rt_bytes old = step->record->body;
    const uint8_t *copied = old.data;
    rt_buf encoded = {0};
    ramet_status status = RAMET_OK;
    body->len = 0;
    for (size_t i = 0; i < step->ops.count && status == RAMET_OK; i++) {
        const rt_replayed_op *op = &step->ops.items[i];
        encoded.len = 0;
        status = translate_op(plan, step->state->bases, op, &encoded, err);
        if (encoded.len == 0) continue;
        rt_put(body, copied, (size_t)(op->bytes.data - copied));
        rt_put(body, encoded.data, encoded.len);
        copied = op->bytes.data + op->bytes.len;
    }
    if (body->len > 0) rt_put(body, copied, (size_t)(old.data + old.len - copied));
    rt_buf_release(&encoded);
    return status == RAMET_OK ? rt_buf_status(body, err) : status;
}

ramet_status rt_plan_state(rt_erase_plan *plan, const rt_snapshot *state, rt_snapshot **out,
                           ramet_error *err) {
    rt_snapshot *copy = NULL;
    ramet_status status = rt_snapshot_copy(state, &copy, err);
    for (size_t i = 0; i < state->tables.count && status == RAMET_OK; i++) {
        const rt_table *old = rt_tables_at(&state->tables, i);
        translating job = translating_of(plan, state->bases, old);
        rt_run_list runs = {0};
        rt_table *table = NULL;
        status = translate_runs(&job, &old->runs, &runs, err);
        if (status == RAMET_OK && job.changed)
            status = rt_tables_edit(&copy->tables, old->schema->table_id, &table, err);
        rt_run_list_release(table ? &table->runs : &runs);
        if (table) table->runs = runs;
    }
    if (status == RAMET_OK) *out = rt_ref(copy);
    rt_unref(copy);
    return status;
}
