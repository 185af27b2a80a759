/* The rows that a merge adds. A segment of theirs that is mostly wanted is taken by reference, and
 * other rows are copied, descriptors and all. */
#include "merge/parts.h"
#include "write/revise.h"

ramet_status rt_merge_output_open(rt_merge_output *output, const rt_merge *merge, uint64_t table,
                                  const rt_side *sides, ramet_error *err) {
    rt_draft *draft = merge->draft;
    const rt_table *target = rt_snapshot_table(draft->snapshot, table);
    *output = (rt_merge_output){.draft = draft, .sides = sides, .keeps_stamps = true};
    for (size_t i = 0; i < sides->width; i++) {
        output->keeps_stamps &= rt_side_has(&sides[RT_THEIRS], i);
    }
    ramet_status status = rt_table_writer_start(&output->to, target, &draft->staging, 0,
                                                merge->plan->repo->memory_bytes, err);
    if (status == RAMET_OK) status = rt_columns_all(&output->columns, target->schema, err);
    if (status != RAMET_OK) return status;
    if (output->keeps_stamps && !rt_vec_push(&output->columns, rt_stamp_column())) {
        return rt_no_memory(err);
    }
    return rt_run_writer_new(&output->to.destination, &output->columns,
                             output->keeps_stamps ? 0 : rt_commit_stamp(draft->id),
                             rt_draft_may_log(draft), &output->writer, err);
}

/* Their run fits the result, so its columns read from that as they should. */
static ramet_status copy_taken(rt_merge_output *output, ramet_error *err) {
    const rt_side *theirs = &output->sides[RT_THEIRS];
    rt_stream *rows = NULL;
    ramet_status status =
        rt_table_gather_lazily(theirs->bases, theirs->table, &output->columns, output->taken.items,
                               output->taken.count, &rows, err);
    if (status == RAMET_OK) status = rt_run_writer_drain(output->writer, rows, err);
    rt_unref(rows);
    return status;
}

/* Adds the run with only the taken rows live. */
static ramet_status share_run(rt_merge_output *output, const rt_run *run, ramet_error *err) {
    const rt_pick_list *taken = &output->taken;
    rt_row_list unwanted = {0};
    size_t count = rt_run_live(run) - taken->count;
    if (!rt_vec_reserve(&unwanted, count)) return rt_no_memory(err);
    for (uint32_t row = 0, next = 0; unwanted.count < count; row++) {
        if (next < taken->count && taken->items[next].row == row) {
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

/* A segment that we have too is kept anyway, so a smaller share of it is enough. */
static bool is_worth_sharing(const rt_merge_output *output, const rt_run *run) {
    size_t count = output->taken.count;
    if (!run->segment) return false;
    if (count >= rt_run_live(run) - count) return true;
    if (count < run->rows / RT_LEAST_SHARE ||
        rt_run_bytes(run) / run->rows * count <= RT_SMALL_BYTES) {
        return false;
    }
    const rt_run_list *ours = &output->sides[RT_OURS].table->runs;
    for (size_t i = 0; i < ours->count; i++) {
        const rt_segment *segment = ours->items[i]->segment;
        if (segment && rt_id_equal(segment->id, run->segment->id)) return true;
    }
    return false;
}

static ramet_status finish_run(rt_merge_output *output, ramet_error *err) {
    rt_pick_list *taken = &output->taken;
    if (taken->count == 0) return RAMET_OK;
    const rt_run *run = output->sides[RT_THEIRS].table->runs.items[taken->items[0].part];
    ramet_status status =
        is_worth_sharing(output, run) ? share_run(output, run, err) : copy_taken(output, err);
    taken->count = 0;
    return status;
}

ramet_status rt_merge_output_take(rt_merge_output *output, rt_pick row, ramet_error *err) {
    bool same_run = output->taken.count > 0 && output->taken.items[0].part == row.part;
    ramet_status status = same_run ? RAMET_OK : finish_run(output, err);
    return status != RAMET_OK || rt_vec_push(&output->taken, row) ? status : rt_no_memory(err);
}

ramet_status rt_merge_output_end(rt_merge_output *output, bool keep, ramet_status status,
                                 ramet_error *err) {
    if (keep && status == RAMET_OK) status = finish_run(output, err);
    if (keep && status == RAMET_OK) status = rt_merge_write_combined(output, err);
    if (keep && status == RAMET_OK) {
        status = output->writer->finish(output->writer, &output->runs, err);
    }
    rt_unref(output->writer);
    if (keep && status == RAMET_OK) {
        status = rt_draft_append(output->draft, output->to.table->schema->table_id,
                                 output->runs.items, output->runs.count, err);
    }
    status = rt_table_writer_end(&output->to, status, err);
    rt_run_list_release(&output->runs);
    rt_free(output->taken.items);
    rt_free(output->columns.items);
    rt_free(output->edits.items);
    rt_free(output->whole.items);
    rt_buf_release(&output->sources);
    *output = (rt_merge_output){0};
    return status;
}
