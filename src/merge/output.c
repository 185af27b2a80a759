/* The rows that a merge adds. A segment of theirs that is mostly wanted is taken by reference, and
 * other rows are copied, descriptors and all. */
#include "arrow/value.h"
#include "merge/parts.h"

static const rt_pick DEFAULT = {RT_NO_PART, 0};

static ramet_status join_sides(rt_merge_output *output, const rt_schema *schema, ramet_error *err) {
    ramet_status status = rt_table_new(schema, 0, &output->both, err);
    for (size_t side = RT_OURS; side <= RT_THEIRS && status == RAMET_OK; side++) {
        const rt_run_list *runs = &output->sides[side].table->runs;
        status = rt_run_list_share(&output->both->runs, runs->items, runs->count, err);
    }
    return status;
}

ramet_status rt_merge_output_open(rt_merge_output *output, const rt_merge *merge, uint64_t table,
                                  const rt_side *sides, ramet_error *err) {
    rt_draft *draft = merge->draft;
    const rt_table *target = rt_snapshot_table(draft->snapshot, table);
    *output = (rt_merge_output){
        .draft = draft, .sides = sides, .stamps = *rt_stamp_column(), .keeps_stamps = true};
    for (size_t i = 0; i < sides->width; i++) {
        output->keeps_stamps &= rt_side_has(&sides[RT_THEIRS], i);
    }
    const ramet_value *stamp =
        &(ramet_value){RAMET_VALUE_UINT, .as.natural = rt_commit_stamp(draft->id)};
    ramet_status status = rt_table_writer_start(&output->to, target, &draft->staging, 0,
                                                merge->plan->repo->memory_bytes, err);
    if (status == RAMET_OK) status = join_sides(output, target->schema, err);
    if (status == RAMET_OK) {
        status = rt_column_from_values(&output->stamps.field, &stamp, 1,
                                       (rt_column **)&output->stamps.fallback, NULL, err);
    }
    if (status == RAMET_OK) status = rt_columns_all(&output->columns, target->schema, err);
    if (status != RAMET_OK) return status;
    if (!rt_vec_push(&output->columns, rt_stamp_column())) return rt_no_memory(err);
    return rt_run_writer_new(&output->to.destination, &output->columns, 0, true, &output->writer,
                             err);
}

/* Rows to write: combined ones if `sources` is set, and otherwise rows of their present run. */
typedef struct {
    const uint32_t *items;
    size_t count;
    const rt_side_rows *rows;
    const uint8_t *sources;
} selection;

/* Where one cell lies in `both`. */
static rt_pick source_of(const rt_merge_output *output, const selection *wanted, size_t index,
                         size_t column) {
    size_t width = output->sides->width;
    uint32_t item = wanted->items[index];
    size_t side = RT_THEIRS;
    rt_pick pick = {output->run, item};
    if (column == width) {
        if (wanted->sources || !output->keeps_stamps) return DEFAULT;
    } else {
        if (wanted->sources) side = wanted->sources[item * width + column];
        if (wanted->sources) pick = wanted->rows[side].picks[item];
        if (!rt_side_has(&output->sides[side], column)) return DEFAULT;
    }
    if (side == RT_THEIRS) pick.part += (uint32_t)output->sides[RT_OURS].table->runs.count;
    return pick;
}

/* Gives fewer rows than are wanted if one column cannot hold them. */
static ramet_status read_column(const rt_merge_output *output, const selection *wanted,
                                size_t column, rt_pick *picks, rt_column **out, ramet_error *err) {
    const rt_column_def *definition =
        column == output->sides->width ? &output->stamps : output->columns.items[column];
    for (size_t i = 0; i < wanted->count; i++) picks[i] = source_of(output, wanted, i, column);
    rt_stream *stream = NULL;
    rt_column *batch = NULL;
    ramet_status status =
        rt_table_gather(output->sides->bases, output->both, &(rt_columns){&definition, 1, 1}, picks,
                        wanted->count, false, &stream, err);
    if (status == RAMET_OK) status = stream->next(stream, &batch, err);
    if (status == RAMET_OK) *out = rt_ref(batch->children[0]);
    rt_unref(batch);
    rt_unref(stream);
    return status;
}

/* Lowers the count of `wanted` to what one batch holds. */
static ramet_status write_batch(rt_merge_output *output, selection *wanted, ramet_error *err) {
    size_t width = output->columns.count;
    rt_column **values = rt_calloc(width, sizeof *values);
    rt_pick *picks = rt_malloc_array(wanted->count, sizeof *picks);
    ramet_status status = values && picks ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < width && status == RAMET_OK; i++) {
        status = read_column(output, wanted, i, picks, &values[i], err);
        if (status == RAMET_OK) wanted->count = values[i]->length;
    }
    for (size_t i = 0; i < width && status == RAMET_OK; i++) {
        rt_column *longer = values[i];
        if (longer->length == wanted->count) continue;
        status = rt_column_slice(longer, 0, wanted->count, &values[i], err);
        if (status == RAMET_OK) rt_unref(longer);
    }
    if (status == RAMET_OK) status = output->writer->add(output->writer, values, err);
    rt_free(picks);
    rt_unref_array(values, width);
    return status;
}

static ramet_status write_rows(rt_merge_output *output, selection wanted, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t left = wanted.count; left > 0 && status == RAMET_OK; left -= wanted.count) {
        wanted.count = RT_MIN(left, RT_WALK_ROWS);
        status = write_batch(output, &wanted, err);
        wanted.items += wanted.count;
    }
    return status;
}

ramet_status rt_merge_output_combine(rt_merge_output *output, const rt_side_rows *rows,
                                     const rt_row_list *pairs, const uint8_t *sources,
                                     ramet_error *err) {
    return write_rows(output, (selection){pairs->items, pairs->count, rows, sources}, err);
}

/* Adds the run with only the taken rows live. */
static ramet_status share_run(rt_merge_output *output, const rt_run *run, ramet_error *err) {
    const rt_row_list *taken = &output->taken;
    rt_row_list unwanted = {0};
    size_t count = rt_run_live(run) - taken->count;
    if (!rt_vec_reserve(&unwanted, count)) return rt_no_memory(err);
    for (uint32_t row = 0, next = 0; unwanted.count < count; row++) {
        if (next < taken->count && taken->items[next] == row) {
            next++;
        } else if (!rt_bitmap_has(run->deleted, row)) {
            unwanted.items[unwanted.count++] = row;
        }
    }
    rt_run *shared = NULL;
    ramet_status status = rt_run_delete(run, unwanted.items, unwanted.count, &shared, err);
    rt_free(unwanted.items);
    if (status != RAMET_OK) return status;
    if (!output->keeps_stamps) shared->stamp = rt_commit_stamp(output->draft->id);
    return rt_run_list_add(&output->runs, shared, err);
}

static ramet_status finish_run(rt_merge_output *output, ramet_error *err) {
    rt_row_list *taken = &output->taken;
    if (taken->count == 0) return RAMET_OK;
    const rt_run *run = output->sides[RT_THEIRS].table->runs.items[output->run];
    ramet_status status =
        run->segment && taken->count >= rt_run_live(run) - taken->count
            ? share_run(output, run, err)
            : write_rows(output, (selection){.items = taken->items, .count = taken->count}, err);
    taken->count = 0;
    return status;
}

ramet_status rt_merge_output_take(rt_merge_output *output, rt_pick row, ramet_error *err) {
    ramet_status status = row.part == output->run ? RAMET_OK : finish_run(output, err);
    output->run = row.part;
    return status != RAMET_OK || rt_vec_push(&output->taken, row.row) ? status : rt_no_memory(err);
}

ramet_status rt_merge_output_end(rt_merge_output *output, bool keep, ramet_status status,
                                 ramet_error *err) {
    if (keep && status == RAMET_OK) status = finish_run(output, err);
    if (keep && status == RAMET_OK) {
        status = output->writer->finish(output->writer, &output->runs, err);
    }
    rt_unref(output->writer);
    if (keep && status == RAMET_OK) {
        status = rt_draft_append(output->draft, output->both->schema->table_id, output->runs.items,
                                 output->runs.count, err);
    }
    status = rt_table_writer_end(&output->to, status, err);
    rt_run_list_release(&output->runs);
    rt_free(output->taken.items);
    rt_free(output->columns.items);
    rt_unref(output->stamps.fallback);
    rt_unref(output->both);
    *output = (rt_merge_output){0};
    return status;
}
