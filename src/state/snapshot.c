#include "state/snapshot.h"

#include "base/env.h"

enum {
    CAN_ALL = RT_CAN_MANAGED | RT_CAN_EXTERNAL | RT_CAN_BASES | RT_CAN_INDEX_RECORDS |
              RT_CAN_SPANS | RT_CAN_BLOB_LEAVES | RT_CAN_RANGED_FILES | RT_CAN_DERIVED |
              RT_CAN_GROWN_STRUCTS | RT_CAN_PASS_FENCE
};

ramet_status rt_capabilities_check(rt_capabilities needs, bool to_write, ramet_error *err) {
    uint64_t to_read = needs.reader & ~(CAN_ALL & rt_env.reader_mask);
    uint64_t lacking =
        to_read || !to_write ? to_read : needs.writer & ~(CAN_ALL & rt_env.writer_mask);
    if (!lacking) return RAMET_OK;
    return rt_fail(err, RAMET_UNSUPPORTED,
                   "%s this store takes capability %d, which this build lacks; upgrade Ramet",
                   to_read ? "reading" : "writing", __builtin_ctzll(lacking));
}

static void destroy_snapshot(void *object) {
    rt_snapshot *snapshot = object;
    rt_tables_release(&snapshot->tables);
    rt_unref(snapshot->absorbed);
    rt_unref(snapshot->bases);
    rt_buffer_release(&snapshot->commit);
}

ramet_status rt_snapshot_empty(const rt_bases *bases, rt_snapshot **out, ramet_error *err) {
    return rt_snapshot_copy(&(rt_snapshot){.point.branch = bases->own, .bases = bases}, out, err);
}

ramet_status rt_snapshot_copy(const rt_snapshot *snapshot, rt_snapshot **out, ramet_error *err) {
    rt_snapshot *copy = rt_object_new(sizeof *copy, destroy_snapshot);
    if (!copy) return rt_no_memory(err);
    copy->point = snapshot->point;
    copy->cursor = snapshot->cursor;
    copy->version = snapshot->version;
    copy->time_us = snapshot->time_us;
    copy->commit = rt_buffer_slice(&snapshot->commit, 0, snapshot->commit.len);
    copy->needs = snapshot->needs;
    copy->bases = rt_ref(snapshot->bases);
    copy->absorbed = rt_ref(snapshot->absorbed);
    copy->barrier = snapshot->barrier;
    copy->grace_cutoff_us = snapshot->grace_cutoff_us;
    copy->tables = rt_tables_share(&snapshot->tables);
    *out = copy;
    return RAMET_OK;
}

const rt_table *rt_snapshot_table(const rt_snapshot *snapshot, uint64_t id) {
    return rt_tables_by_id(&snapshot->tables, id);
}

const rt_table *rt_snapshot_named(const rt_snapshot *snapshot, const char *name) {
    return rt_tables_by_name(&snapshot->tables, name);
}

ramet_status rt_snapshot_get(const rt_snapshot *snapshot, uint64_t id, const rt_table **out,
                             ramet_error *err) {
    if ((*out = rt_snapshot_table(snapshot, id))) return RAMET_OK;
    return rt_fail(err, RAMET_NOT_FOUND, "the table was dropped, and is not in version %" PRIu64,
                   snapshot->version);
}

ramet_status rt_snapshot_find(const rt_snapshot *snapshot, const char *name, const rt_table **out,
                              ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "the table's name is missing");
    if ((*out = rt_snapshot_named(snapshot, name))) return RAMET_OK;
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < snapshot->tables.count; i++) {
        rt_suggest_offer(&near, rt_tables_at(&snapshot->tables, i)->schema->name);
    }
    rt_error_set(err, "there is no table \"%s\"", name);
    rt_suggest_finish(&near, err);
    return RAMET_NOT_FOUND;
}

uint64_t rt_snapshot_absorbed(const rt_snapshot *snapshot, rt_id branch) {
    if (rt_id_equal(snapshot->point.branch, branch)) return snapshot->point.position;
    return rt_ancestry_position(snapshot->absorbed, branch);
}

rt_totals rt_snapshot_totals(const rt_snapshot *snapshot) {
    return rt_tables_totals(&snapshot->tables);
}
