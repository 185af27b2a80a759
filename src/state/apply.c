/* What operations do to a snapshot. */
#include "segment/write.h"
#include "state/operation.h"

enum { JOINED_RUNS = 8 };

static ramet_status misfit(const rt_table *table, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT, "another commit changed the same rows of table \"%s\"",
                   table->schema->name);
}

/* Puts new references to `added` in place of `count` runs. */
static ramet_status splice(rt_table *table, size_t first, size_t count, rt_run *const *added,
                           size_t added_count, ramet_error *err) {
    rt_run_list *runs = &table->runs;
    if (!rt_vec_reserve(runs, runs->count + added_count + 1)) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) rt_unref(runs->items[first + i]);
    memmove(runs->items + first + added_count, runs->items + first + count,
            (runs->count - first - count) * sizeof *runs->items);
    for (size_t i = 0; i < added_count; i++) runs->items[first + i] = rt_ref(added[i]);
    runs->count = runs->count - count + added_count;
    return RAMET_OK;
}

/* The same for the runs of an operation, which get the next serials. */
static ramet_status splice_new(rt_table *table, size_t first, size_t count, const rt_op *op,
                               ramet_error *err) {
    const rt_run_list *added = &op->runs;
    ramet_status status = splice(table, first, count, added->items, added->count, err);
    for (size_t i = 0; i < added->count && status == RAMET_OK; i++) {
        rt_run **slot = &table->runs.items[first + i];
        const rt_run *given = *slot;
        table->next_serial += rt_op_gap(op, i);
        if (given->serial != table->next_serial) {
            status = rt_run_new(given, slot, err);
            if (status != RAMET_OK) break;
            (*slot)->serial = table->next_serial;
            rt_unref(given);
        }
        table->next_serial += (*slot)->rows;
    }
    table->next_serial += rt_op_gap(op, added->count);
    return status;
}

/* The rows of the last few runs, if they are small log runs of like size; otherwise 0. */
static uint32_t joinable_rows(rt_run *const *runs) {
    uint64_t rows = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < JOINED_RUNS; i++) {
        if (!runs[i]->logged || runs[i]->serial != runs[0]->serial + rows) return 0;
        rows += runs[i]->rows;
        bytes += runs[i]->logged->bytes;
    }
    return runs[0]->rows <= rows / 3 && bytes <= RT_SMALL_BYTES ? (uint32_t)rows : 0;
}

/* Each join at least triples its first run, so one-row commits leave a logarithmic number of runs.
 * Processes may join differently: records name rows by serial, not by run. */
static ramet_status join_tail(rt_table *table, ramet_error *err) {
    while (table->runs.count >= JOINED_RUNS) {
        size_t first = table->runs.count - JOINED_RUNS;
        rt_run *const *tail = table->runs.items + first;
        uint32_t rows = joinable_rows(tail);
        if (rows == 0) break;
        rt_run *joined;
        ramet_status status = rt_run_join(table->schema, tail, JOINED_RUNS, 0, rows, &joined, err);
        if (status != RAMET_OK || !joined) return status;
        status = splice(table, first, JOINED_RUNS, &joined, 1, err);
        rt_unref(joined);
        if (status != RAMET_OK) return status;
    }
    return RAMET_OK;
}

static ramet_status delete_rows(rt_table *table, size_t index, rt_row_list *rows,
                                ramet_error *err) {
    if (rows->count == 0) return RAMET_OK;
    rt_run **slot = &table->runs.items[index];
    const rt_run *old = *slot;
    ramet_status status = rt_run_delete(old, rows->items, rows->count, slot, err);
    if (status != RAMET_OK) return status;
    if (rt_run_live(old) - rt_run_live(*slot) != rows->count) status = misfit(table, err);
    rt_unref(old);
    rows->count = 0;
    return status;
}

static ramet_status apply_delete(rt_table *table, const rt_op *op, ramet_error *err) {
    rt_row_list rows = {0};
    size_t current = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < op->spans.count; i++) {
        uint64_t serial = op->spans.items[i].serial;
        for (uint64_t end = serial + op->spans.items[i].count;
             serial < end && status == RAMET_OK;) {
            size_t index = rt_table_run_of(table, serial, current);
            if (index != current) status = delete_rows(table, current, &rows, err);
            if (status == RAMET_OK && index == table->runs.count) status = misfit(table, err);
            if (status != RAMET_OK) break;
            current = index;
            const rt_run *run = table->runs.items[index];
            uint64_t stop = RT_MIN(end, run->serial + run->rows);
            if (rows.count + (stop - serial) > rt_run_live(run)) status = misfit(table, err);
            for (; serial < stop && status == RAMET_OK; serial++) {
                if (!rt_vec_push(&rows, (uint32_t)(serial - run->serial)))
                    status = rt_no_memory(err);
            }
        }
    }
    if (status == RAMET_OK) status = delete_rows(table, current, &rows, err);
    rt_free(rows.items);
    return status;
}

/* Parts a log run that was joined across `serial`. */
static ramet_status cut_at(rt_table *table, uint64_t serial, ramet_error *err) {
    size_t index = rt_table_run_of(table, serial, 0);
    if (index == table->runs.count) return RAMET_OK;
    rt_run *run = table->runs.items[index];
    uint32_t row = (uint32_t)(serial - run->serial);
    if (row == 0 || !run->logged) return RAMET_OK;
    rt_run *halves[2] = {NULL, NULL};
    ramet_status status = rt_run_join(table->schema, &run, 1, 0, row, &halves[0], err);
    if (status == RAMET_OK) {
        status = rt_run_join(table->schema, &run, 1, row, run->rows - row, &halves[1], err);
    }
    if (status == RAMET_OK) status = splice(table, index, 1, halves, 2, err);
    rt_unref(halves[0]);
    rt_unref(halves[1]);
    return status;
}

static ramet_status apply_replace(rt_table *table, const rt_op *op, ramet_error *err) {
    bool all_erased = op->spans.count == 0 && op->runs.count == 0 && op->gaps.count > 0;
    if (all_erased) return splice_new(table, 0, 0, op, err);
    ramet_status status = op->spans.count ? RAMET_OK : misfit(table, err);
    for (size_t i = 0; i < op->spans.count && status == RAMET_OK; i++) {
        const rt_serials *span = &op->spans.items[i];
        status = cut_at(table, span->serial, err);
        if (status == RAMET_OK) status = cut_at(table, span->serial + span->count, err);
    }
    if (status != RAMET_OK) return status;
    size_t first = rt_table_run_of(table, op->spans.items[0].serial, 0);
    size_t end = first;
    for (size_t i = 0; i < op->spans.count; i++) {
        rt_serials left = op->spans.items[i];
        while (left.count > 0) {
            const rt_run *run = end < table->runs.count ? table->runs.items[end++] : NULL;
            if (!run || run->serial != left.serial || run->rows > left.count) {
                return misfit(table, err);
            }
            left = (rt_serials){left.serial + run->rows, left.count - run->rows};
        }
    }
    return splice_new(table, first, end - first, op, err);
}

static ramet_status check_name_is_free(const rt_snapshot *snapshot, const rt_schema *schema,
                                       ramet_error *err) {
    const rt_table *other = rt_snapshot_named(snapshot, schema->name);
    if (!other || other->schema->table_id == schema->table_id) return RAMET_OK;
    return rt_fail(err, RAMET_CONFLICT, "another commit took the table name \"%s\"", schema->name);
}

static ramet_status apply_create(rt_snapshot *snapshot, const rt_op *op, ramet_error *err) {
    const rt_table *taken = rt_snapshot_table(snapshot, op->table);
    if (taken) return misfit(taken, err);
    rt_table *table;
    ramet_status status = rt_table_new(op->schema, op->number, &table, err);
    return status == RAMET_OK ? rt_tables_add(&snapshot->tables, table, err) : status;
}

static ramet_status apply_alter(rt_snapshot *snapshot, const rt_table *table,
                                const rt_schema *schema, ramet_error *err) {
    if (schema->key_count != table->schema->key_count ||
        memcmp(schema->key_ids, table->schema->key_ids, schema->key_count * sizeof(uint64_t)) !=
            0) {
        return misfit(table, err);
    }
    return rt_tables_set_schema(&snapshot->tables, schema, err);
}

static ramet_status apply_to_table(rt_snapshot *snapshot, const rt_op *op, ramet_error *err) {
    if (!rt_snapshot_table(snapshot, op->table)) {
        return rt_fail(err, RAMET_CONFLICT, "another commit dropped the table");
    }
    if (op->kind == RT_OP_DROP) return rt_tables_remove(&snapshot->tables, op->table, err);
    rt_table *table = NULL;
    ramet_status status = rt_tables_edit(&snapshot->tables, op->table, &table, err);
    if (status != RAMET_OK) return status;
    if (op->kind == RT_OP_REPLACE) return apply_replace(table, op, err);
    table->changes++;
    if (op->kind == RT_OP_ALTER) return apply_alter(snapshot, table, op->schema, err);
    if (op->kind == RT_OP_DELETE) return apply_delete(table, op, err);
    status = splice_new(table, table->runs.count, 0, op, err);
    return status == RAMET_OK ? join_tail(table, err) : status;
}

static ramet_status apply_bind(rt_snapshot *snapshot, const rt_op *op, ramet_error *err) {
    rt_bases *bases;
    ramet_status status =
        rt_bases_bind(snapshot->bases, op->point.branch, op->location, &bases, err);
    if (status != RAMET_OK) return status;
    rt_unref(snapshot->bases);
    snapshot->bases = bases;
    return RAMET_OK;
}

ramet_status rt_op_apply(const rt_op *op, rt_snapshot *snapshot, ramet_error *err) {
    ramet_status status = op->schema ? check_name_is_free(snapshot, op->schema, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    switch (op->kind) {
    case RT_OP_CREATE: return apply_create(snapshot, op, err);
    case RT_OP_BIND: return apply_bind(snapshot, op, err);
    case RT_OP_ABSORB: return rt_ancestry_add(&snapshot->absorbed, op->point, err);
    case RT_OP_BARRIER:
        snapshot->barrier = snapshot->point.position + 1;
        snapshot->grace_cutoff_us = RT_MAX(snapshot->grace_cutoff_us, (int64_t)op->number);
        return RAMET_OK;
    default: return apply_to_table(snapshot, op, err);
    }
}

static ramet_status note_commit(rt_snapshot *snapshot, rt_id id, rt_bytes header,
                                ramet_error *err) {
    rt_buffer commit;
    ramet_status status = rt_buffer_new(sizeof id + header.len, &commit, err);
    if (status != RAMET_OK) return status;
    memcpy(commit.data, &id, sizeof id);
    memcpy(commit.data + sizeof id, header.data, header.len);
    rt_buffer_release(&snapshot->commit);
    snapshot->commit = commit;
    return RAMET_OK;
}

ramet_status rt_snapshot_advance(rt_snapshot *snapshot, rt_id branch, const rt_log_record *record,
                                 ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status != RAMET_OK) return status;
    if (header.version != snapshot->version + header.is_version) {
        return rt_fail(err, RAMET_CORRUPT, "version %" PRIu64 " follows version %" PRIu64,
                       header.version, snapshot->version);
    }
    if (header.is_version) {
        rt_bytes encoded = {record->body.data, record->body.len - in.len};
        status = note_commit(snapshot, record->id, encoded, err);
    }
    if (status == RAMET_OK && !rt_id_equal(snapshot->point.branch, branch)) {
        status = rt_ancestry_add(&snapshot->absorbed, snapshot->point, err);
    }
    snapshot->point = (rt_point){branch, snapshot->point.position + 1};
    snapshot->version = header.version;
    snapshot->time_us = header.time_us;
    snapshot->needs = header.needs;
    return status;
}

ramet_status rt_record_apply(rt_snapshot *snapshot, rt_id branch, const rt_log_record *record,
                             const rt_log_cursor *after, ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    while (status == RAMET_OK && in.len > 0) {
        rt_op op = {0};
        status = rt_op_decode(&in, snapshot, &op, err);
        if (status == RAMET_OK) status = rt_op_apply(&op, snapshot, err);
        rt_op_release(&op);
    }
    if (status == RAMET_OK) status = rt_snapshot_advance(snapshot, branch, record, err);
    snapshot->cursor = *after;
    if (status == RAMET_OK || status == RAMET_NO_MEMORY || status == RAMET_UNSUPPORTED)
        return status;
    rt_error_prefix(err, "record %" PRIu64 " of branch %s", after->position,
                    rt_id_format(branch).text);
    return RAMET_CORRUPT;
}
