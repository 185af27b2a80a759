#include "write/revise.h"

#include "segment/read.h"
#include "write/spread.h"

enum {
    LEAST_SAVING = 4,           /* How many times the bytes that a copy must write. */
    LEAST_COPY_BYTES = 64 << 10 /* A smaller copy costs less in the log than a file does. */
};

bool rt_draft_may_log(const rt_draft *draft) { return draft->encoded.len <= RT_SMALL_BYTES; }

static const rt_run *run_of(rt_rows rows, size_t index) {
    uint32_t part = rows.picks[index].part;
    return part == RT_NO_PART ? NULL : rows.table->runs.items[part];
}

/* The next file from `*index` on with a column that stays as it is, or NULL. */
static const rt_segment_file *next_kept_file(const rt_editor *editor, const rt_segment *segment,
                                             size_t *index) {
    while (*index < segment->file_count) {
        const rt_segment_file *file = &segment->files[(*index)++];
        for (size_t i = 0; i < file->column_count; i++) {
            uint64_t id = file->column_ids[i];
            if (id != 0 && !rt_columns_have(&editor->changed, id)) return file;
        }
    }
    return NULL;
}

/* An earlier write by column leaves a segment's rows in two runs, which this can join again. */
static bool keep_same_files(const rt_editor *editor, const rt_run *a, const rt_run *b) {
    if (!b || !b->segment || !rt_id_equal(a->segment->id, b->segment->id)) return false;
    for (size_t i = 0, j = 0;;) {
        const rt_segment_file *left = next_kept_file(editor, a->segment, &i);
        const rt_segment_file *right = next_kept_file(editor, b->segment, &j);
        if (!left || !right) return left == right;
        if (!rt_id_equal(left->file.id, right->file.id)) return false;
    }
}

/* How many rows, from the first on, lie in one segment in their stored order. */
static size_t count_in_order(const rt_editor *editor, rt_rows rows) {
    const rt_run *run = run_of(rows, 0);
    const rt_run *twin = run;
    size_t count = 1;
    for (; run && run->segment && count < rows.count; count++) {
        const rt_run *next = run_of(rows, count);
        if (rows.picks[count].row <= rows.picks[count - 1].row) break;
        if (next == run || next == twin) continue;
        if (!keep_same_files(editor, run, next)) break;
        twin = next;
    }
    return count;
}

static ramet_status kept_row_bytes(const rt_editor *editor, rt_rows rows, uint64_t *bytes,
                                   ramet_error *err) {
    const rt_schema *schema = editor->schema;
    rt_run_reader reader = rt_run_reader_of(rows.bases, run_of(rows, 0));
    ramet_status status = RAMET_OK;
    *bytes = 0;
    for (size_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        if (rt_columns_have(&editor->changed, schema->columns[i].id)) continue;
        status = rt_run_row_bytes(&reader, &schema->columns[i], rows.picks[0].row, bytes, err);
    }
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status is_worth_sharing(rt_editor *editor, rt_rows rows, bool *worth,
                                     ramet_error *err) {
    const rt_run *run = run_of(rows, 0);
    *worth = false;
    if (!run || !run->segment || rows.count < RT_MAX(run->rows / RT_LEAST_SHARE, 2) ||
        editor->changed.count == 0) {
        return RAMET_OK;
    }
    for (size_t i = 0; i < editor->schema->key_count; i++) {
        if (rt_columns_have(&editor->changed, editor->schema->key_ids[i])) return RAMET_OK;
    }
    uint64_t kept;
    ramet_status status = kept_row_bytes(editor, rows, &kept, err);
    if (status != RAMET_OK || kept * rows.count <= LEAST_COPY_BYTES) return status;
    size_t at_hand = rows.count;
    status = rt_batch_cursor_peek(&editor->given, &at_hand, err);
    if (status != RAMET_OK) return status;
    const rt_column *sample = editor->given.batch;
    uint64_t given = sample ? rt_column_bytes(sample) / sample->length : 0;
    *worth = kept * rows.count >= LEAST_SAVING * (given + 1) * run->rows;
    return RAMET_OK;
}

/* Finds the first rows to write by column. There are none if `first` is the count of `rows`. */
static ramet_status find_shared(rt_editor *editor, rt_rows rows, size_t *first, size_t *count,
                                ramet_error *err) {
    for (*first = 0; *first < rows.count; *first += *count) {
        *count = count_in_order(editor, rt_rows_part(rows, *first, rows.count - *first));
        bool worth;
        ramet_status status =
            is_worth_sharing(editor, rt_rows_part(rows, *first, *count), &worth, err);
        if (status != RAMET_OK || worth) return status;
    }
    *count = 0;
    return RAMET_OK;
}

ramet_status rt_revise_shares(rt_editor *editor, rt_rows rows, bool *shares, ramet_error *err) {
    size_t first;
    size_t count = 0;
    ramet_status status = find_shared(editor, rows, &first, &count, err);
    *shares = count > 0;
    return status;
}

/* The segment of `rows`, in which only those are live. */
static ramet_status narrow_run(rt_rows rows, uint64_t stamp, rt_run **out, ramet_error *err) {
    const rt_run *run = run_of(rows, 0);
    rt_row_list others = {.items = rt_malloc_array(run->rows - rows.count, sizeof *others.items)};
    if (!others.items) return rt_no_memory(err);
    for (uint32_t row = 0, next = 0; row < run->rows; row++) {
        if (next < rows.count && rows.picks[next].row == row) {
            next++;
        } else {
            others.items[others.count++] = row;
        }
    }
    const rt_run whole = {.segment = run->segment, .rows = run->rows, .stamp = stamp};
    ramet_status status = rt_run_delete(&whole, others.items, others.count, out, err);
    rt_free(others.items);
    return status;
}

static ramet_status write_by_column(const rt_revision *to, rt_editor *editor, rt_rows rows,
                                    ramet_error *err) {
    to->draft->shares_files = true;
    uint64_t stamp = rt_commit_stamp(to->draft->id);
    const rt_columns *columns = &editor->changed;
    rt_run *run = NULL;
    rt_run_writer *writer = NULL;
    ramet_status status = narrow_run(rows, stamp, &run, err);
    if (status == RAMET_OK) {
        status = rt_run_extender_new(to->destination, run, columns, stamp, &writer, err);
    }
    if (status == RAMET_OK) {
        const rt_spread spread = {.run = run,
                                  .end = run->rows,
                                  .edited = rows,
                                  .columns = columns,
                                  .others = RT_SPREAD_FILLER};
        status = rt_spread_write(&spread, editor, writer, err);
    }
    if (status == RAMET_OK) status = writer->finish(writer, to->runs, err);
    rt_unref(writer);
    rt_unref(run);
    return status;
}

static ramet_status copy_rows(const rt_revision *to, rt_editor *editor, rt_rows rows, bool may_log,
                              ramet_error *err) {
    rt_columns all = {0};
    rt_run_writer *writer = NULL;
    ramet_status status = rt_columns_all(&all, editor->schema, err);
    if (status == RAMET_OK) {
        status = rt_run_writer_new(to->destination, &all, rt_commit_stamp(to->draft->id), may_log,
                                   &writer, err);
    }
    if (status == RAMET_OK) status = rt_editor_write(editor, rows, &all, writer, err);
    if (status == RAMET_OK) status = writer->finish(writer, to->runs, err);
    rt_unref(writer);
    rt_free(all.items);
    return status;
}

ramet_status rt_revise(const rt_revision *to, rt_editor *editor, rt_rows rows, ramet_error *err) {
    ramet_status status = RAMET_OK;
    while (rows.count > 0 && status == RAMET_OK) {
        size_t first;
        size_t count = 0;
        status = find_shared(editor, rows, &first, &count, err);
        if (status == RAMET_OK && first > 0) {
            bool may_log = to->may_log && rt_draft_may_log(to->draft) &&
                           rt_runs_logged_bytes(to->runs->items, to->runs->count) <= RT_SMALL_BYTES;
            status = copy_rows(to, editor, rt_rows_part(rows, 0, first), may_log, err);
        }
        if (status == RAMET_OK && count > 0) {
            status = write_by_column(to, editor, rt_rows_part(rows, first, count), err);
        }
        rows = rt_rows_part(rows, first + count, rows.count - first - count);
    }
    return status;
}
