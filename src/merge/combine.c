/* The rows of a merge that have cells of both sides. Each is an edit of the row of one side, the
 * one that supplies more bytes, so that wide columns can stay in their files. */
#include <stdlib.h>

#include "merge/parts.h"
#include "segment/read.h"
#include "write/revise.h"

/* One side's cells of the rows. */
typedef struct {
    rt_pick *picks;
    rt_columns columns; /* Of those that are given, the ones that it supplies to any row. */
    rt_batch_cursor values;
} supply;

/* The given values of some rows. It lives on the stack. */
typedef struct {
    rt_stream stream;
    rt_merge_output *output;
    const rt_combined_rows *rows;
    size_t edited; /* The side whose rows are edited; RT_NEITHER for new rows. */
    rt_columns given;
    supply sides[RT_BASE];
    size_t done;
} combining;

ramet_status rt_merge_output_combine(rt_merge_output *output, rt_pick ours, rt_pick theirs,
                                     const uint8_t *sources, bool fits, ramet_error *err) {
    rt_combined_row row = {{ours, theirs}, output->sources.len};
    rt_put(&output->sources, sources, output->sides->width);
    rt_combined_rows *rows = fits ? &output->edits : &output->whole;
    if (output->sources.failed || !rt_vec_push(rows, row)) return rt_no_memory(err);
    size_t bytes = output->sources.len + (output->edits.count + output->whole.count) * sizeof row;
    return bytes > output->to.destination.memory_bytes / 4 ? rt_merge_write_combined(output, err)
                                                           : RAMET_OK;
}

static size_t source_of(const combining *job, size_t row, size_t column) {
    size_t source = job->output->sources.data[job->rows->items[row].sources + column];
    if (source != RT_EITHER) return source;
    return job->edited == RT_NEITHER ? RT_OURS : job->edited;
}

/* A bit for each source that a column has in any row. */
static unsigned sources_of(const combining *job, size_t column) {
    unsigned sources = 0;
    for (size_t row = 0; row < job->rows->count; row++)
        sources |= 1U << source_of(job, row, column);
    return sources;
}

static bool is_given(const combining *job, unsigned sources) {
    return job->edited == RT_NEITHER || sources != 1U << job->edited;
}

/* What the columns that an edit of `job->edited` is given take in a row of the other side. */
static ramet_status weigh_edit(const combining *job, uint64_t *bytes, ramet_error *err) {
    const rt_side *other = &job->output->sides[!job->edited];
    rt_pick row = job->rows->items[0].picks[!job->edited];
    rt_run_reader reader = rt_run_reader_of(other->bases, other->table->runs.items[row.part]);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < other->width && status == RAMET_OK; i++) {
        if (!is_given(job, sources_of(job, i))) continue;
        status = rt_run_row_bytes(&reader, &other->definitions[i], row.row, bytes, err);
    }
    rt_run_reader_release(&reader);
    return status;
}

static int compare_ours(const void *a, const void *b) {
    rt_pick left = ((const rt_combined_row *)a)->picks[RT_OURS];
    rt_pick right = ((const rt_combined_row *)b)->picks[RT_OURS];
    if (left.part != right.part) return left.part < right.part ? -1 : 1;
    return (left.row > right.row) - (left.row < right.row);
}

/* The rows come in the scan order of theirs. */
static ramet_status choose_side(combining *job, ramet_error *err) {
    uint64_t bytes[] = {0, 0};
    ramet_status status = RAMET_OK;
    for (job->edited = RT_OURS; job->edited <= RT_THEIRS && status == RAMET_OK; job->edited++) {
        status = weigh_edit(job, &bytes[job->edited], err);
    }
    job->edited = bytes[RT_THEIRS] < bytes[RT_OURS] ? RT_THEIRS : RT_OURS;
    if (job->edited == RT_OURS) {
        qsort(job->rows->items, job->rows->count, sizeof *job->rows->items, compare_ours);
    }
    return status;
}

static ramet_status choose_columns(combining *job, ramet_error *err) {
    const rt_schema *schema = job->output->to.table->schema;
    for (size_t i = 0; i < schema->count; i++) {
        unsigned sources = sources_of(job, i);
        if (!is_given(job, sources)) continue;
        if (!rt_vec_push(&job->given, &schema->columns[i])) return rt_no_memory(err);
        for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
            const rt_column_def *column = &job->output->sides[side].definitions[i];
            if (sources >> side & 1 && !rt_vec_push(&job->sides[side].columns, column)) {
                return rt_no_memory(err);
            }
        }
    }
    return rt_columns_field(&job->given, schema, true, &job->stream.schema, err);
}

static ramet_status open_side(combining *job, size_t side, ramet_error *err) {
    const rt_side *from = &job->output->sides[side];
    supply *own = &job->sides[side];
    own->picks = rt_malloc_array(job->rows->count, sizeof *own->picks);
    if (!own->picks) return rt_no_memory(err);
    for (size_t i = 0; i < job->rows->count; i++) own->picks[i] = job->rows->items[i].picks[side];
    if (own->columns.count == 0) return RAMET_OK;
    return rt_table_gather_lazily(from->bases, from->table, &own->columns, own->picks,
                                  job->rows->count, &own->values.stream, err);
}

/* Fills the children of `batch`, which may come out shorter than it. */
static ramet_status mix_cells(const combining *job, rt_column *const *batches, rt_column *batch,
                              ramet_error *err) {
    const rt_schema *schema = job->output->to.table->schema;
    rt_pick *picks = rt_malloc_array(batch->length, sizeof *picks);
    ramet_status status = picks ? RAMET_OK : rt_no_memory(err);
    size_t next[] = {0, 0};
    for (size_t i = 0; i < job->given.count && status == RAMET_OK; i++) {
        size_t column = (size_t)(job->given.items[i] - schema->columns);
        rt_column *parts[RT_BASE];
        uint32_t part_of[RT_NEITHER + 1] = {[RT_NEITHER] = RT_NO_PART};
        uint32_t count = 0;
        for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
            const rt_columns *own = &job->sides[side].columns;
            if (next[side] == own->count ||
                own->items[next[side]] != &job->output->sides[side].definitions[column]) {
                continue;
            }
            part_of[side] = count;
            parts[count++] = batches[side]->children[next[side]++];
        }
        for (uint32_t row = 0; row < batch->length; row++) {
            picks[row] = (rt_pick){part_of[source_of(job, job->done + row, column)], row};
        }
        status = rt_column_gather(batch->type->children[i].type, parts, count, picks, batch->length,
                                  &batch->children[i], err);
    }
    rt_free(picks);
    return status;
}

static ramet_status next_values(rt_stream *stream, rt_column **out, ramet_error *err) {
    combining *job = (combining *)stream;
    rt_column *batches[] = {NULL, NULL};
    rt_column *batch = NULL;
    size_t count = RT_MIN(job->rows->count - job->done, RT_GROUP_ROWS);
    uint64_t null_bytes = 1;
    for (size_t i = 0; i < job->given.count; i++) {
        if (job->given.items[i]->derivation)
            null_bytes += rt_column_default_bytes(job->given.items[i]);
    }
    count = RT_MIN(count, RT_GROUP_BYTES / null_bytes + 1);
    ramet_status status = rt_batch_cursor_peek(&job->sides[RT_OURS].values, &count, err);
    if (status == RAMET_OK)
        status = rt_batch_cursor_peek(&job->sides[RT_THEIRS].values, &count, err);
    for (size_t side = RT_OURS; side <= RT_THEIRS && status == RAMET_OK; side++) {
        status = rt_batch_cursor_look(&job->sides[side].values, count, &batches[side], err);
    }
    if (status == RAMET_OK) status = rt_column_new(stream->schema.type, count, &batch, err);
    if (status == RAMET_OK) status = mix_cells(job, batches, batch, err);
    if (status == RAMET_OK) status = rt_values_trim(batch->children, job->given.count, err);
    if (status == RAMET_OK) {
        batch->length = batch->children[0]->length;
        job->done += batch->length;
        rt_batch_cursor_skip(&job->sides[RT_OURS].values, batch->length);
        rt_batch_cursor_skip(&job->sides[RT_THEIRS].values, batch->length);
    }
    rt_unref(batches[RT_OURS]);
    rt_unref(batches[RT_THEIRS]);
    return rt_column_finish(batch, status, out);
}

static ramet_status revise_rows(combining *job, ramet_error *err) {
    rt_merge_output *output = job->output;
    size_t side = job->edited == RT_THEIRS ? RT_THEIRS : RT_OURS;
    rt_rows rows = {output->sides[side].bases, output->sides[side].table, job->sides[side].picks,
                    job->rows->count};
    rt_pick *none = job->edited == RT_NEITHER ? rt_malloc_array(rows.count, sizeof *none) : NULL;
    if (job->edited == RT_NEITHER) {
        if (!none) return rt_no_memory(err);
        for (size_t i = 0; i < rows.count; i++) none[i] = (rt_pick){RT_NO_PART, 0};
        rows.picks = none;
    }
    rt_editor editor;
    const rt_revision to = {output->draft, &output->to.destination, true, &output->runs};
    ramet_status status = rt_editor_open(&editor, output->to.table->schema, &job->given,
                                         rt_ref(&job->stream), RT_GIVEN_MERGED, err);
    if (status == RAMET_OK) status = rt_revise(&to, &editor, rows, err);
    rt_editor_release(&editor);
    rt_free(none);
    return status;
}

static ramet_status write_rows(rt_merge_output *output, rt_combined_rows *rows, ramet_error *err) {
    if (rows->count == 0) return RAMET_OK;
    combining job = {.stream = {.object.refs = 1, .next = next_values},
                     .output = output,
                     .rows = rows,
                     .edited = RT_NEITHER};
    ramet_status status = rows == &output->edits ? choose_side(&job, err) : RAMET_OK;
    if (status == RAMET_OK) status = choose_columns(&job, err);
    if (status == RAMET_OK) status = open_side(&job, RT_OURS, err);
    if (status == RAMET_OK) status = open_side(&job, RT_THEIRS, err);
    if (status == RAMET_OK) status = revise_rows(&job, err);
    for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
        rt_batch_cursor_release(&job.sides[side].values);
        rt_free(job.sides[side].columns.items);
        rt_free(job.sides[side].picks);
    }
    rt_free(job.given.items);
    rt_field_release(&job.stream.schema);
    rows->count = 0;
    return status;
}

ramet_status rt_merge_write_combined(rt_merge_output *output, ramet_error *err) {
    ramet_status status = write_rows(output, &output->edits, err);
    if (status == RAMET_OK) status = write_rows(output, &output->whole, err);
    output->sources.len = 0;
    return status;
}
