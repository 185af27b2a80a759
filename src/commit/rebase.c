/* Carrying a draft over to a newer snapshot. The first of two commits that change a key wins.
 *
 * What holds:
 * 1. A rebase gives what the same plan would have given on the newer snapshot, or RAMET_CONFLICT.
 *    (A transaction's plan is its list of rows, not the filters that found them.) It writes no
 * file, and leaves the earlier draft as it was, so it can be done again.
 * 2. Within an epoch, a table gives out each serial once, in ascending order, and a row never
 *    changes under its serial. So a row whose serial is still live is unchanged, and all that
 * others have added or rewritten since lies between the two snapshots' next serials.
 * 3. A serial that is gone was rewritten. The row with that key is the same row only if it has the
 *    same stamp, which maintenance keeps and every write replaces.
 * 4. No key is live twice. The earlier draft saw to that for the rows that it knew, so only the
 * rows of (2) need checking. The same goes for the rows that its filter would take.
 * 5. The serials that the earlier draft gave to its own rows have been given to others' since. Its
 *    later steps find those rows higher up, by as many as the others took. */
#include "base/assert.h"
#include "commit/draft.h"
#include "read/lookup.h"
#include "segment/derivation.h"
#include "segment/read.h"

/* One table, as the earlier draft found it and as the newer snapshot has it. */
typedef struct {
    rt_draft *draft;
    const rt_bases *bases;
    const rt_table *before; /* Both are NULL if the earlier draft made the table itself. */
    const rt_table *after;
    rt_shift shift;
    bool swept; /* A cleanup has run meanwhile, and new rows may refer to files of the old. */
} carry;

static ramet_status key_conflict(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                                 uint32_t row, ramet_error *err) {
    rt_buf key = {0};
    rt_run_describe_key(bases, schema, run, row, &key);
    rt_error_set(err, "another commit changed key %s of table \"%s\" first; try again",
                 rt_buf_text(&key), schema->name);
    rt_buf_release(&key);
    return RAMET_CONFLICT;
}

static ramet_status table_conflict(const rt_table *table, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT, "another commit changed table \"%s\" first; try again",
                   table->schema->name);
}

static ramet_status read_stamp(const rt_bases *bases, const rt_run *run, uint32_t row,
                               uint64_t *stamp, ramet_error *err) {
    *stamp = run->stamp;
    if (*stamp) return RAMET_OK;
    rt_run_reader reader = rt_run_reader_of(bases, run);
    rt_column *holder = NULL;
    size_t index;
    ramet_status status = rt_run_cell(&reader, rt_stamp_column(), row, &holder, &index, err);
    if (status == RAMET_OK) *stamp = rt_load64(holder->values.data + index * sizeof *stamp);
    rt_unref(holder);
    rt_run_reader_release(&reader);
    return status;
}

/* Turns `rows`, of the table as it was, into the rows that a rewrite has made of them. */
static ramet_status find_again(const carry *job, const rt_table *now, rt_pick *rows, size_t count,
                               ramet_error *err) {
    const rt_schema *schema = job->before->schema;
    rt_columns columns = {0};
    rt_stream *stream = NULL;
    rt_keys keys = {0};
    rt_pick *found = rt_malloc_array(count, sizeof *found);
    ramet_status status = found ? rt_columns_key(&columns, schema, err) : rt_no_memory(err);
    if (status == RAMET_OK) {
        status =
            rt_table_gather(job->bases, job->before, &columns, rows, count, false, &stream, err);
    }
    while (status == RAMET_OK && keys.ends.count < count) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, err);
        if (status == RAMET_OK) status = rt_keys_add(&keys, batch->children, columns.count, err);
        rt_unref(batch);
    }
    if (status == RAMET_OK) status = rt_table_locate_many(job->bases, now, &keys, found, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const rt_run *old = job->before->runs.items[rows[i].part];
        uint64_t stamps[2] = {0, 0};
        status = read_stamp(job->bases, old, rows[i].row, &stamps[0], err);
        if (status == RAMET_OK && found[i].part != RT_NO_PART) {
            status = read_stamp(job->bases, now->runs.items[found[i].part], found[i].row,
                                &stamps[1], err);
        }
        if (status == RAMET_OK && (stamps[0] != stamps[1] || found[i].part == RT_NO_PART)) {
            status = key_conflict(job->bases, schema, old, rows[i].row, err);
        }
        rows[i] = found[i];
    }
    rt_free(found);
    rt_keys_release(&keys);
    rt_unref(stream);
    rt_free(columns.items);
    return status;
}

/* Looks for a serial, starting at the run that `pick` names. */
static bool pick_serial(const rt_table *table, uint64_t serial, rt_pick *pick) {
    size_t index = table ? rt_table_run_of(table, serial, pick->part) : 0;
    if (!table || index == table->runs.count) return false;
    *pick = (rt_pick){(uint32_t)index, (uint32_t)(serial - table->runs.items[index]->serial)};
    return true;
}

static ramet_status carry_delete(const carry *job, const rt_op *op, ramet_error *err) {
    const rt_table *now = rt_snapshot_table(job->draft->snapshot, op->table);
    size_t total = 0;
    for (size_t i = 0; i < op->spans.count; i++) total += op->spans.items[i].count;
    /* Rows that are still in place fill this from the front, and moved ones from the back. */
    rt_pick *rows = rt_malloc_array(total, sizeof *rows);
    ramet_status status = rows ? RAMET_OK : rt_no_memory(err);
    size_t kept = 0;
    size_t moved = total;
    rt_pick here = {0};
    rt_pick there = {0};
    for (const rt_serials *span = op->spans.items; kept < moved && status == RAMET_OK; span++) {
        for (uint64_t i = 0; i < span->count && status == RAMET_OK; i++) {
            uint64_t serial = span->serial + i;
            if (pick_serial(now, rt_shifted(job->shift, serial), &here)) {
                const rt_run *run = now->runs.items[here.part];
                rows[kept++] = here;
                if (!rt_bitmap_has(run->deleted, here.row)) continue;
                status = key_conflict(job->bases, now->schema, run, here.row, err);
            } else if (pick_serial(job->before, serial, &there)) {
                rows[--moved] = there;
            } else {
                status = rt_fail(err, RAMET_CONFLICT, "another writer moved the same rows");
            }
        }
    }
    rt_assert(status != RAMET_OK || kept == moved);
    /* The rewrite may have been a repack, and the row's new version has the old descriptors. */
    if (status == RAMET_OK && moved < total && job->swept) {
        status = rt_fail(err, RAMET_CONFLICT,
                         "a cleanup ran after the same rows were rewritten; try again");
    }
    if (status == RAMET_OK && moved < total)
        status = find_again(job, now, rows + moved, total - moved, err);
    uint64_t deleted = 0;
    if (status == RAMET_OK)
        status = rt_draft_delete(job->draft, op->table, rows, total, &deleted, err);
    rt_assert(status != RAMET_OK || deleted == total);
    rt_free(rows);
    return status;
}

/* Fails if a live key of `run` is live in `others`. */
static ramet_status check_apart(const carry *job, const rt_run *run, const rt_run_list *others,
                                ramet_error *err) {
    const rt_schema *schema = job->after->schema;
    size_t count = rt_run_live(run);
    rt_table *holder = NULL;
    rt_pick *rows = rt_malloc_array(count, 2 * sizeof *rows);
    if (!rows) return rt_no_memory(err);
    rt_pick *found = rows + count;
    for (uint32_t row = 0, next = 0; next < count; row++) {
        if (!rt_bitmap_has(run->deleted, row)) rows[next++] = (rt_pick){0, row};
    }
    ramet_status status = rt_table_new(schema, 0, &holder, err);
    if (status == RAMET_OK) status = rt_run_list_add(&holder->runs, rt_ref(run), err);
    if (status == RAMET_OK)
        status = rt_rows_locate((rt_rows){job->bases, holder, rows, count}, job->bases,
                                &(rt_table){.schema = schema, .runs = *others}, found, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (found[i].part != RT_NO_PART)
            status = key_conflict(job->bases, schema, run, rows[i].row, err);
    }
    rt_unref(holder);
    rt_free(rows);
    return status;
}

/* Checks the new keys against the runs that others have added, from whichever side is smaller. */
static ramet_status carry_append(const carry *job, const rt_op *op, ramet_error *err) {
    const rt_table *now = rt_snapshot_table(job->draft->snapshot, op->table);
    rt_run_list theirs = {0};
    uint64_t their_rows = 0;
    uint64_t our_rows = 0;
    ramet_status status = RAMET_OK;
    bool changed = job->after && job->after->changes != job->before->changes;
    for (size_t i = 0; changed && i < now->runs.count && status == RAMET_OK; i++) {
        rt_run *run = now->runs.items[i];
        if (run->serial + run->rows <= job->shift.from) continue;
        their_rows += run->rows;
        status = rt_run_list_share(&theirs, &run, 1, err);
    }
    for (size_t i = 0; i < op->runs.count; i++) our_rows += op->runs.items[i]->rows;
    const rt_run_list *few = their_rows < our_rows ? &theirs : &op->runs;
    const rt_run_list *many = their_rows < our_rows ? &op->runs : &theirs;
    for (size_t i = 0; changed && i < few->count && status == RAMET_OK; i++) {
        status = check_apart(job, few->items[i], many, err);
    }
    rt_run_list_release(&theirs);
    if (status != RAMET_OK) return status;
    return rt_draft_append(job->draft, op->table, op->runs.items, op->runs.count, err);
}

static ramet_status carry_replace(const carry *job, const rt_draft_step *step, ramet_error *err) {
    rt_draft *draft = job->draft;
    const rt_run_list *runs = &step->op.runs;
    ramet_status status =
        rt_draft_replace_shifted(draft, step->op.table, job->shift, &step->replaced, runs, err);
    for (size_t i = 0; step->edits && i < runs->count && status == RAMET_OK; i++) {
        const rt_run *carried = draft->steps.items[draft->steps.count - 1].op.runs.items[i];
        if (rt_run_live(carried) == rt_run_live(runs->items[i])) continue;
        status = table_conflict(rt_snapshot_table(draft->snapshot, step->op.table), err);
    }
    return status;
}

static ramet_status carry_as_it_is(rt_draft *draft, const rt_op *op, ramet_error *err) {
    rt_draft_step step = {.op = {.kind = op->kind,
                                 .table = op->table,
                                 .number = op->number,
                                 .schema = rt_ref(op->schema),
                                 .point = op->point}};
    return rt_draft_push(draft, &step, RAMET_OK, err);
}

static ramet_status carry_table_step(rt_draft *draft, const rt_draft *earlier,
                                     const rt_draft_step *step, ramet_error *err) {
    const rt_op *op = &step->op;
    const rt_table *now = rt_snapshot_table(draft->snapshot, op->table);
    carry job = {draft,
                 draft->snapshot->bases,
                 rt_snapshot_table(earlier->base, op->table),
                 rt_snapshot_table(draft->base, op->table),
                 {0},
                 draft->base->barrier != earlier->base->barrier &&
                     (earlier->shares_files || draft->base->needs.reader & RT_CAN_MANAGED)};
    if (!now) return rt_fail(err, RAMET_CONFLICT, "another commit dropped the table");
    if (!job.after || job.after->epoch != now->epoch) {
        job.before = job.after = NULL;
    } else if (!job.before || job.before->epoch != job.after->epoch ||
               ((earlier->strict || op->kind == RT_OP_DROP) &&
                job.before->changes != job.after->changes) ||
               (op->kind == RT_OP_APPEND &&
                rt_schema_outdates(job.after->schema, job.before->schema)) ||
               (op->kind == RT_OP_ALTER &&
                job.before->schema->revision != job.after->schema->revision)) {
        return table_conflict(now, err);
    } else {
        rt_assert(job.before->next_serial <= job.after->next_serial);
        job.shift =
            (rt_shift){job.before->next_serial, job.after->next_serial - job.before->next_serial};
    }
    switch (op->kind) {
    case RT_OP_APPEND: return carry_append(&job, op, err);
    case RT_OP_DELETE: return carry_delete(&job, op, err);
    case RT_OP_REPLACE: return carry_replace(&job, step, err);
    default: return carry_as_it_is(draft, op, err);
    }
}

/* A table of just the runs of `table` that have live rows and serials from `first` up to `end`. */
static ramet_status runs_between(const rt_table *table, uint64_t first, uint64_t end,
                                 rt_table **out, ramet_error *err) {
    ramet_status status = rt_table_new(table->schema, table->epoch, out, err);
    for (size_t i = 0; i < table->runs.count && status == RAMET_OK; i++) {
        rt_run *run = table->runs.items[i];
        if (run->serial + run->rows <= first || run->serial >= end || !rt_run_live(run)) continue;
        status = rt_run_list_share(&(*out)->runs, &run, 1, err);
    }
    return status;
}

/* With the chosen rows deleted, wherever they have moved to, the choice must take no other. */
static ramet_status check_choice(const rt_draft *draft, const rt_draft *earlier, ramet_error *err) {
    const rt_choice *choice = &earlier->choice;
    const rt_table *before = rt_snapshot_table(earlier->base, choice->table);
    const rt_table *after = rt_snapshot_table(draft->base, choice->table);
    rt_assert(before && after && before->epoch == after->epoch); /* Its steps were carried. */
    if (before->changes == after->changes) return RAMET_OK;
    if (before->schema->revision != after->schema->revision) return table_conflict(after, err);
    rt_table *added = NULL;
    rt_pick_list rows = {0};
    ramet_status status = runs_between(rt_snapshot_table(draft->snapshot, choice->table),
                                       before->next_serial, after->next_serial, &added, err);
    if (status == RAMET_OK && added->runs.count > 0) {
        status = choice->select(choice->context, draft->snapshot->bases, added, &rows, err);
    }
    for (size_t i = 0; i < rows.count && status == RAMET_OK; i++) {
        /* The draft's own rows may have been joined to a run of theirs. */
        const rt_run *run = added->runs.items[rows.items[i].part];
        if (run->serial + rows.items[i].row >= after->next_serial) continue;
        status = key_conflict(draft->snapshot->bases, after->schema, run, rows.items[i].row, err);
    }
    rt_free(rows.items);
    rt_unref(added);
    return status;
}

static ramet_status carry_steps(rt_draft *draft, const rt_draft *earlier, ramet_error *err) {
    /* A merge also rests on the rows that it leaves alone, and on what had been merged before. */
    if (earlier->has_source && earlier->base->version != draft->base->version) {
        return rt_fail(err, RAMET_CONFLICT, "another commit came first; try again");
    }
    ramet_status status = rt_draft_bind(draft, earlier->snapshot->bases, err);
    for (size_t i = 0; i < earlier->steps.count && status == RAMET_OK; i++) {
        const rt_draft_step *step = &earlier->steps.items[i];
        switch (step->op.kind) {
        case RT_OP_BIND: break;
        case RT_OP_CREATE:
        case RT_OP_ABSORB:
        case RT_OP_BARRIER: status = carry_as_it_is(draft, &step->op, err); break;
        default: status = carry_table_step(draft, earlier, step, err);
        }
    }
    if (status == RAMET_OK && earlier->choice.select) status = check_choice(draft, earlier, err);
    /* The rows that it began from may have been compacted and cleaned away since. */
    return status == RAMET_EXPIRED ? RAMET_CONFLICT : status;
}

static ramet_status adopt_steps(rt_draft *draft, const rt_draft *earlier, ramet_error *err) {
    rt_snapshot *copy;
    ramet_status status = rt_snapshot_copy(earlier->snapshot, &copy, err);
    if (status != RAMET_OK) return status;
    rt_unref(draft->snapshot);
    draft->snapshot = copy;
    rt_put(&draft->encoded, earlier->encoded.data, earlier->encoded.len);
    return rt_buf_status(&draft->encoded, err);
}

ramet_status rt_draft_rebase(rt_draft *draft, const rt_draft *earlier, ramet_error *err) {
    rt_assert(draft->steps.count == 0 && draft->encoded.len == 0);
    rt_assert(earlier->base->point.position <= draft->base->point.position);
    ramet_status status = rt_point_equal(draft->base->point, earlier->base->point)
                              ? adopt_steps(draft, earlier, err)
                              : carry_steps(draft, earlier, err);
    if (status != RAMET_OK) return status;
    rt_assert(draft->staging.created.count == 0);
    rt_draft_require(draft, earlier->snapshot->needs);
    draft->rows = earlier->rows;
    draft->tickets = earlier->tickets;
    draft->has_source = earlier->has_source;
    draft->source = earlier->source;
    draft->merged = earlier->merged;
    draft->merged_version = earlier->merged_version;
    return rt_draft_use(draft, &earlier->staging, earlier->borrowed_at, err);
}
