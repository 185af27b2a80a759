/* Record headers and operations as bytes. */
#include "state/operation.h"

enum { IS_VERSION = 1, IS_MERGE = 2 };
enum { HAS_GAPS = 0x80 }; /* In an operation's kind. */

void rt_record_header_encode(const rt_record_header *header, rt_buf *out) {
    bool is_merge = !rt_id_is_zero(header->merged);
    rt_put_varint(out, header->needs.reader);
    rt_put_varint(out, header->needs.writer);
    rt_put_u8(out, (header->is_version ? IS_VERSION : 0) | (is_merge ? IS_MERGE : 0));
    rt_put_varint(out, header->version);
    rt_put_u64(out, (uint64_t)header->time_us);
    rt_put_varint(out, header->rows);
    rt_put_bytes(out, header->operation);
    rt_put_bytes(out, header->author);
    rt_put_bytes(out, header->message);
    rt_put_bytes(out, header->tables);
    if (!is_merge) return;
    rt_put_id(out, header->merged);
    rt_put_varint(out, header->merged_version);
}

ramet_status rt_record_header_decode(rt_in *in, rt_record_header *out, ramet_error *err) {
    *out = (rt_record_header){0};
    out->needs.reader = rt_get_varint(in);
    out->needs.writer = rt_get_varint(in);
    /* What follows may be laid out in a way that only a later build knows. */
    ramet_status status = rt_capabilities_check(out->needs, false, err);
    if (status != RAMET_OK) return status;
    uint8_t flags = rt_get_u8(in);
    out->is_version = flags & IS_VERSION;
    out->version = rt_get_varint(in);
    out->time_us = (int64_t)rt_get_u64(in);
    out->rows = rt_get_varint(in);
    out->operation = rt_get_bytes(in);
    out->author = rt_get_bytes(in);
    out->message = rt_get_bytes(in);
    out->tables = rt_get_bytes(in);
    if (flags & IS_MERGE) {
        out->merged = rt_get_id(in);
        out->merged_version = rt_get_varint(in);
    }
    return rt_in_status(in, "a record's header", err);
}

void rt_op_release(rt_op *op) {
    rt_unref(op->schema);
    rt_free(op->spans.items);
    rt_run_list_release(&op->runs);
    rt_free(op->gaps.items);
    rt_free(op->location);
    *op = (rt_op){0};
}

ramet_status rt_op_add_span(rt_op *op, uint64_t serial, uint64_t count, ramet_error *err) {
    if (op->spans.count > 0) {
        rt_serials *last = &op->spans.items[op->spans.count - 1];
        if (last->serial + last->count == serial) {
            last->count += count;
            return RAMET_OK;
        }
    }
    return rt_vec_push(&op->spans, (rt_serials){serial, count}) ? RAMET_OK : rt_no_memory(err);
}

enum { TABLE = 1, NUMBER = 2, SCHEMA = 4, SPANS = 8, RUNS = 16, POINT = 32, LOCATION = 64 };

/* The members that each kind stores, in the order of these flags. */
static const unsigned MEMBERS[RT_OP_KIND_COUNT] = {
    [RT_OP_CREATE] = NUMBER | SCHEMA,
    [RT_OP_ALTER] = SCHEMA,
    [RT_OP_DROP] = TABLE,
    [RT_OP_APPEND] = TABLE | RUNS,
    [RT_OP_DELETE] = TABLE | SPANS,
    [RT_OP_REPLACE] = TABLE | SPANS | RUNS,
    [RT_OP_BIND] = POINT | LOCATION,
    [RT_OP_ABSORB] = POINT,
    [RT_OP_BARRIER] = NUMBER,
};

ramet_status rt_op_encode(const rt_op *op, const rt_snapshot *snapshot, rt_buf *out,
                          ramet_error *err) {
    unsigned members = MEMBERS[op->kind];
    rt_put_u8(out, (uint8_t)(op->kind | (op->gaps.count ? HAS_GAPS : 0)));
    if (members & TABLE) rt_put_u64(out, op->table);
    if (members & NUMBER) rt_put_u64(out, op->number);
    if (members & SCHEMA) rt_schema_encode(op->schema, out);
    if (members & SPANS) rt_put_varint(out, op->spans.count);
    uint64_t end = 0;
    for (size_t i = 0; i < op->spans.count; i++) {
        const rt_serials *span = &op->spans.items[i];
        rt_put_varint(out, span->serial - end); /* It wraps where a span goes back. */
        rt_put_varint(out, span->count);
        end = span->serial + span->count;
    }
    ramet_status status = RAMET_OK;
    if (members & RUNS) {
        const rt_table *table;
        status = rt_snapshot_get(snapshot, op->table, &table, err);
        rt_put_varint(out, op->runs.count);
        for (size_t i = 0; i < op->gaps.count; i++) rt_put_varint(out, op->gaps.items[i]);
        for (size_t i = 0; i < op->runs.count && status == RAMET_OK; i++) {
            status = rt_run_encode(op->runs.items[i], table->schema, out, err);
        }
    }
    if (members & POINT) {
        rt_put_id(out, op->point.branch);
        rt_put_varint(out, op->point.position);
    }
    if (members & LOCATION) rt_put_string(out, op->location);
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}

static ramet_status decode_spans(rt_in *in, rt_op *op, ramet_error *err) {
    size_t count = rt_get_count(in, 2);
    if (!rt_vec_reserve(&op->spans, count)) return rt_no_memory(err);
    for (uint64_t end = 0; op->spans.count < count && !in->failed;) {
        rt_serials *span = &op->spans.items[op->spans.count++];
        span->serial = end + rt_get_varint(in);
        span->count = rt_get_varint(in);
        end = span->serial + span->count;
        if (end <= span->serial) rt_in_fail(in);
    }
    return RAMET_OK;
}

static ramet_status decode_runs(rt_in *in, const rt_snapshot *snapshot, bool has_gaps, rt_op *op,
                                ramet_error *err) {
    const rt_table *table = snapshot ? rt_snapshot_table(snapshot, op->table) : NULL;
    if (snapshot && !table) rt_in_fail(in);
    uint64_t serial = table ? table->next_serial : 0;
    size_t count = rt_get_count(in, sizeof(uint64_t));
    for (uint64_t end = serial; has_gaps && op->gaps.count <= count;) {
        uint64_t gap = rt_get_varint(in);
        if (gap > INT64_MAX || (end += gap) > INT64_MAX) rt_in_fail(in);
        if (!rt_vec_push(&op->gaps, gap)) return rt_no_memory(err);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        rt_run *run = NULL;
        serial += rt_op_gap(op, i);
        status = rt_run_decode(in, table ? table->schema : NULL, serial, &run, err);
        if (!run) continue;
        serial += run->rows;
        status = rt_run_list_add(&op->runs, run, err);
    }
    return status;
}

ramet_status rt_op_decode(rt_in *in, const rt_snapshot *snapshot, rt_op *out, ramet_error *err) {
    uint8_t kind = rt_get_u8(in);
    rt_op op = {.kind = kind & ~HAS_GAPS};
    if (op.kind >= RT_OP_KIND_COUNT || (kind & HAS_GAPS && !(MEMBERS[op.kind] & RUNS))) {
        return rt_fail(err, RAMET_CORRUPT, "an operation is of the unknown kind %d", kind);
    }
    unsigned members = MEMBERS[op.kind];
    ramet_status status = RAMET_OK;
    if (members & TABLE) op.table = rt_get_u64(in);
    if (members & NUMBER) op.number = rt_get_u64(in);
    if (members & SCHEMA) status = rt_schema_decode(in, (rt_schema **)&op.schema, err);
    if (op.schema) op.table = op.schema->table_id;
    if (members & SPANS) status = decode_spans(in, &op, err);
    if (members & RUNS && status == RAMET_OK)
        status = decode_runs(in, snapshot, kind & HAS_GAPS, &op, err);
    if (members & POINT) {
        op.point.branch = rt_get_id(in);
        op.point.position = rt_get_varint(in);
    }
    if (members & LOCATION && !(op.location = rt_get_string(in))) status = rt_no_memory(err);
    if (status == RAMET_OK) status = rt_in_status(in, "an operation", err);
    if (status == RAMET_OK) {
        *out = op;
    } else {
        rt_op_release(&op);
    }
    return status;
}
