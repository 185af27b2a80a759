#include "commit/draft.h"

#include <stdlib.h>

#include "base/env.h"

ramet_status rt_draft_start(rt_draft *draft, const rt_snapshot *base, rt_id id, ramet_error *err) {
    *draft = (rt_draft){.id = id,
                        .base = rt_ref(base),
                        .staging = rt_staging_start(base->bases),
                        .borrowed_at = base->point.position};
    return rt_snapshot_copy(base, &draft->snapshot, err);
}

static void release_step(rt_draft_step *step) {
    rt_op_release(&step->op);
    rt_run_list_release(&step->replaced);
}

void rt_draft_release(rt_draft *draft) {
    for (size_t i = 0; i < draft->steps.count; i++) release_step(&draft->steps.items[i]);
    rt_free(draft->steps.items);
    rt_buf_release(&draft->encoded);
    rt_staging_release(&draft->staging);
    rt_unref(draft->snapshot);
    rt_unref(draft->base);
    *draft = (rt_draft){0};
}

void rt_draft_discard(rt_draft *draft) {
    rt_staging_discard(&draft->staging);
    rt_draft_release(draft);
}

/* The capabilities that an operation's own bytes need, from whichever branch they come. */
static uint64_t features_of(const rt_op *op, const rt_snapshot *before) {
    uint64_t features = op->schema && op->schema->derived.count ? RT_CAN_DERIVED : 0;
    const rt_table *altered = op->kind == RT_OP_ALTER && op->schema
                                  ? rt_snapshot_table(before, op->schema->table_id)
                                  : NULL;
    if (altered && rt_schema_gains_fields(op->schema, altered->schema))
        features |= RT_CAN_GROWN_STRUCTS;
    if (op->schema && rt_schema_has_index_records(op->schema)) features |= RT_CAN_INDEX_RECORDS;
    if (op->schema && rt_schema_has_blob_leaves(op->schema)) features |= RT_CAN_BLOB_LEAVES;
    for (size_t i = 0; i < op->runs.count; i++) {
        const rt_segment *segment = op->runs.items[i]->segment;
        if (segment && rt_segment_has_ranges(segment)) features |= RT_CAN_RANGED_FILES;
        if (segment && rt_segment_has_index_records(segment)) features |= RT_CAN_INDEX_RECORDS;
        if (segment && rt_key_index_spans(&segment->keys)) features |= RT_CAN_SPANS;
    }
    return features;
}

ramet_status rt_draft_push(rt_draft *draft, rt_draft_step *step, ramet_status status,
                           ramet_error *err) {
    uint64_t features = status == RAMET_OK ? features_of(&step->op, draft->snapshot) : 0;
    rt_draft_require(draft, (rt_capabilities){features, features});
    if (status == RAMET_OK) status = rt_op_encode(&step->op, draft->snapshot, &draft->encoded, err);
    if (status == RAMET_OK) status = rt_op_apply(&step->op, draft->snapshot, err);
    if (status == RAMET_OK && !rt_vec_push(&draft->steps, *step)) status = rt_no_memory(err);
    if (status != RAMET_OK) release_step(step);
    return status;
}

static ramet_status push_op(rt_draft *draft, rt_op op, ramet_error *err) {
    return rt_draft_push(draft, &(rt_draft_step){.op = op}, RAMET_OK, err);
}

static ramet_status push_schema(rt_draft *draft, rt_op_kind kind, const rt_schema *schema,
                                ramet_error *err) {
    const rt_table *other = rt_snapshot_named(draft->snapshot, schema->name);
    if (other && other->schema->table_id != schema->table_id) {
        return rt_fail(err, RAMET_EXISTS, "there is a table \"%s\" already", schema->name);
    }
    rt_op op = {.kind = kind, .table = schema->table_id, .schema = rt_ref(schema)};
    if (kind == RT_OP_CREATE) op.number = rt_random64();
    return push_op(draft, op, err);
}

ramet_status rt_draft_create(rt_draft *draft, const rt_schema *schema, ramet_error *err) {
    return push_schema(draft, RT_OP_CREATE, schema, err);
}

ramet_status rt_draft_alter(rt_draft *draft, const rt_schema *schema, ramet_error *err) {
    return push_schema(draft, RT_OP_ALTER, schema, err);
}

ramet_status rt_draft_drop(rt_draft *draft, uint64_t table, ramet_error *err) {
    return push_op(draft, (rt_op){.kind = RT_OP_DROP, .table = table}, err);
}

ramet_status rt_draft_append(rt_draft *draft, uint64_t table, rt_run *const *runs, size_t count,
                             ramet_error *err) {
    if (count == 0) return RAMET_OK;
    rt_draft_step step = {.op = {.kind = RT_OP_APPEND, .table = table}};
    return rt_draft_push(draft, &step, rt_run_list_share(&step.op.runs, runs, count, err), err);
}

static int compare_serials(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

ramet_status rt_draft_delete(rt_draft *draft, uint64_t table, const rt_pick *rows, size_t count,
                             uint64_t *deleted, ramet_error *err) {
    const rt_table *from;
    ramet_status status = rt_snapshot_get(draft->snapshot, table, &from, err);
    if (status != RAMET_OK) return status;
    RT_VEC(uint64_t) serials = {0};
    bool sorted = true;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (rows[i].part == RT_NO_PART) continue;
        uint64_t serial = from->runs.items[rows[i].part]->serial + rows[i].row;
        sorted = sorted && (serials.count == 0 || serials.items[serials.count - 1] <= serial);
        if (!rt_vec_push(&serials, serial)) status = rt_no_memory(err);
    }
    if (status != RAMET_OK || serials.count == 0) {
        rt_free(serials.items);
        return status;
    }
    if (!sorted) qsort(serials.items, serials.count, sizeof *serials.items, compare_serials);
    rt_draft_step step = {.op = {.kind = RT_OP_DELETE, .table = table}};
    for (size_t i = 0; i < serials.count && status == RAMET_OK; i++) {
        if (i > 0 && serials.items[i] == serials.items[i - 1]) continue;
        status = rt_op_add_span(&step.op, serials.items[i], 1, err);
        if (deleted) ++*deleted;
    }
    rt_free(serials.items);
    return rt_draft_push(draft, &step, status, err);
}

void rt_draft_require(rt_draft *draft, rt_capabilities needs) {
    draft->snapshot->needs.reader |= needs.reader;
    draft->snapshot->needs.writer |= needs.writer;
}

ramet_status rt_draft_bind(rt_draft *draft, const rt_bases *bases, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < bases->count && bases != draft->snapshot->bases; i++) {
        const rt_binding *binding = &bases->bindings[i];
        if (rt_bases_find(draft->snapshot->bases, binding->id)) continue;
        rt_op op = {.kind = RT_OP_BIND,
                    .point.branch = binding->id,
                    .location = rt_strdup(binding->location)};
        status = op.location ? push_op(draft, op, err) : rt_no_memory(err);
        if (status != RAMET_OK) break;
        rt_draft_require(draft, (rt_capabilities){RT_CAN_BASES, RT_CAN_BASES});
    }
    return status;
}

ramet_status rt_draft_absorb(rt_draft *draft, rt_point point, ramet_error *err) {
    if (rt_snapshot_absorbed(draft->snapshot, point.branch) >= point.position) return RAMET_OK;
    return push_op(draft, (rt_op){.kind = RT_OP_ABSORB, .point = point}, err);
}

ramet_status rt_draft_barrier(rt_draft *draft, int64_t grace_cutoff_us, ramet_error *err) {
    return push_op(draft, (rt_op){.kind = RT_OP_BARRIER, .number = (uint64_t)grace_cutoff_us}, err);
}

/* A later statement of a transaction may borrow what an earlier one created, which is no risk. */
static ramet_status copy_borrowed(rt_draft *draft, const rt_staging *staging, ramet_error *err) {
    rt_map created = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < staging->created.count && status == RAMET_OK; i++) {
        if (!rt_map_insert(&created, rt_str(staging->created.items[i]), NULL)) {
            status = rt_no_memory(err);
        }
    }
    for (size_t i = 0; i < staging->borrowed.entries.count && status == RAMET_OK; i++) {
        rt_in object = rt_in_of(rt_map_key(&staging->borrowed, i));
        rt_id base = rt_get_id(&object);
        rt_bytes path = {object.data, object.len};
        if (!rt_map_find(&created, path))
            status = rt_staging_borrow(&draft->staging, base, path, err);
    }
    rt_map_release(&created);
    return status;
}

ramet_status rt_draft_use(rt_draft *draft, const rt_staging *staging, uint64_t position,
                          ramet_error *err) {
    uint64_t features = (staging->uses_managed ? RT_CAN_MANAGED : 0) |
                        (staging->uses_external ? RT_CAN_EXTERNAL : 0);
    rt_draft_require(draft, (rt_capabilities){features, features});
    draft->staging.oldest_us = RT_MIN(draft->staging.oldest_us, staging->oldest_us);
    ramet_status status = rt_draft_bind(draft, staging->bases, err);
    if (status != RAMET_OK || staging == &draft->staging || staging->borrowed.entries.count == 0) {
        return status;
    }
    draft->borrowed_at = RT_MIN(draft->borrowed_at, position);
    return copy_borrowed(draft, staging, err);
}

ramet_status rt_draft_extend(rt_draft *draft, rt_draft *later, ramet_error *err) {
    if (!rt_vec_reserve(&draft->steps, draft->steps.count + later->steps.count) ||
        !rt_buf_room(&draft->encoded, later->encoded.len)) {
        draft->encoded.failed = false;
        return rt_no_memory(err);
    }
    ramet_status status = rt_staging_absorb(&draft->staging, &later->staging, err);
    if (status != RAMET_OK) return status;
    rt_put(&draft->encoded, later->encoded.data, later->encoded.len);
    for (size_t i = 0; i < later->steps.count; i++) {
        draft->steps.items[draft->steps.count++] = later->steps.items[i];
    }
    later->steps.count = 0;
    rt_unref(draft->snapshot);
    draft->snapshot = rt_ref(later->snapshot);
    draft->borrowed_at = RT_MIN(draft->borrowed_at, later->borrowed_at);
    draft->rows += later->rows;
    if (later->tickets.any &&
        (!draft->tickets.any || later->tickets.staged_at < draft->tickets.staged_at)) {
        draft->tickets = later->tickets;
    }
    draft->shares_files |= later->shares_files;
    return RAMET_OK;
}
