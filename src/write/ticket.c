#include "write/ticket.h"

enum { MANAGED = 1, EXTERNAL = 2, PADDED = 4 };

static void encode_staging(const rt_staging *staging, bool padded, rt_buf *out) {
    rt_put_u8(out, (staging->uses_managed ? MANAGED : 0) | (staging->uses_external ? EXTERNAL : 0) |
                       (padded ? PADDED : 0));
    rt_put_u64(out, (uint64_t)staging->oldest_us);
    rt_put_varint(out, staging->bases->count);
    for (size_t i = 0; i < staging->bases->count; i++) {
        rt_put_id(out, staging->bases->bindings[i].id);
        rt_put_string(out, staging->bases->bindings[i].location);
    }
    rt_put_varint(out, staging->borrowed.entries.count);
    for (size_t i = 0; i < staging->borrowed.entries.count; i++) {
        rt_put_bytes(out, rt_map_key(&staging->borrowed, i));
    }
}

ramet_status rt_ticket_encode(rt_id branch, const rt_snapshot *snapshot, const rt_table *table,
                              const rt_intake *intake, const rt_staging *staging, rt_buf *out,
                              ramet_error *err) {
    rt_put_id(out, snapshot->bases->own);
    rt_put_id(out, branch);
    rt_put_varint(out, snapshot->point.position);
    rt_schema_encode(table->schema, out);
    encode_staging(staging, intake->padded, out);
    rt_put_varint(out, intake->runs.count);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < intake->runs.count && status == RAMET_OK; i++) {
        status = rt_run_encode(intake->runs.items[i], table->schema, out, err);
    }
    rt_put_u64(out, rt_hash64(out->data, out->len, 0));
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}

static ramet_status decode_staging(rt_in *in, ramet_write_mode mode, rt_staging *staging,
                                   ramet_error *err) {
    uint8_t uses = rt_get_u8(in);
    if (uses & PADDED && mode == RAMET_UPSERT) {
        return rt_fail(
            err, RAMET_INVALID,
            "its rows differ in their columns, so it has nulls for the cells that they leave out; "
            "for an upsert, stage together the rows that give the same columns");
    }
    int64_t oldest_us = (int64_t)rt_get_u64(in);
    staging->uses_managed = staging->uses_managed || uses & MANAGED;
    staging->uses_external = staging->uses_external || uses & EXTERNAL;
    staging->oldest_us = RT_MIN(staging->oldest_us, oldest_us);
    ramet_status status = RAMET_OK;
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0 && status == RAMET_OK; left--) {
        rt_id id = rt_get_id(in);
        char *location = rt_get_string(in);
        rt_bases *bases = NULL;
        if (!location) return rt_no_memory(err);
        if (!rt_bases_find(staging->bases, id))
            status = rt_bases_bind(staging->bases, id, location, &bases, err);
        rt_free(location);
        if (!bases) continue;
        rt_unref(staging->bases);
        staging->bases = bases;
    }
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0 && status == RAMET_OK; left--) {
        rt_in object = rt_in_of(rt_get_bytes(in));
        rt_id base = rt_get_id(&object);
        status = rt_staging_borrow(staging, base, (rt_bytes){object.data, object.len}, err);
    }
    return status;
}

static ramet_status check_schema(rt_in *in, const rt_schema *now, ramet_error *err) {
    rt_schema *then = NULL;
    ramet_status status = rt_schema_decode(in, &then, err);
    bool fits = status == RAMET_OK && rt_schema_accepts(now, then);
    rt_unref(then);
    return status != RAMET_OK || fits
               ? status
               : rt_fail(err, RAMET_INVALID, "it was staged for another table");
}

static ramet_status redeem(rt_bytes ticket, rt_id branch, const rt_table *table, rt_intake *intake,
                           rt_staging *staging, uint64_t *staged_at, ramet_error *err) {
    size_t len = ticket.len - sizeof(uint64_t);
    if (ticket.len < sizeof(uint64_t) ||
        rt_load64(ticket.data + len) != rt_hash64(ticket.data, len, 0)) {
        return rt_fail(err, RAMET_INVALID, "it is damaged, or is no ticket");
    }
    rt_in in = {ticket.data, len, false};
    if (!rt_id_equal(rt_get_id(&in), staging->bases->own)) {
        return rt_fail(err, RAMET_INVALID, "it was staged in another store");
    }
    if (!rt_id_equal(rt_get_id(&in), branch)) {
        return rt_fail(err, RAMET_INVALID, "it was staged on another branch; commit it there");
    }
    uint64_t position = rt_get_varint(&in);
    *staged_at = RT_MIN(*staged_at, position);
    ramet_status status = check_schema(&in, table->schema, err);
    if (status == RAMET_OK) status = decode_staging(&in, intake->mode, staging, err);
    /* Even fresh ids can collide, when one ticket is given twice. */
    intake->given_keys = true;
    for (size_t left = rt_get_count(&in, sizeof(rt_id)); left > 0 && status == RAMET_OK; left--) {
        rt_run *run = NULL;
        status = rt_run_decode(&in, NULL, 0, &run, err);
        if (!run) break;
        run->stamp = intake->stamp;
        intake->rows += run->rows;
        status = rt_run_list_add(&intake->runs, run, err);
    }
    return status == RAMET_OK ? rt_in_status(&in, "it", err) : status;
}

ramet_status rt_tickets_redeem(const ramet_value *tickets, size_t count, rt_id branch,
                               const rt_table *table, rt_intake *intake, rt_staging *staging,
                               uint64_t *staged_at, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const ramet_value *ticket = &tickets[i];
        rt_bytes bytes = {0};
        if (ticket->kind == RAMET_VALUE_BINARY)
            bytes = (rt_bytes){ticket->as.bytes.data, ticket->as.bytes.len};
        status = redeem(bytes, branch, table, intake, staging, staged_at, err);
        if (status != RAMET_OK) rt_error_prefix(err, "ticket %zu", i);
    }
    return status;
}
