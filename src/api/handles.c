#include "api/handles.h"

#include "base/lock.h"
#include "commit/ref_names.h"
#include "read/scan.h"

ramet_status rt_options_copy(const void *options, void *out, size_t size, ramet_error *err) {
    memset(out, 0, size);
    if (!options) return RAMET_OK;
    size_t given;
    memcpy(&given, options, sizeof given);
    if (given < sizeof given) {
        return rt_fail(err, RAMET_INVALID, "the options' size is not set; use RAMET_OPTIONS()");
    }
    for (size_t i = size; i < given; i++) {
        if (((const uint8_t *)options)[i] == 0) continue;
        return rt_fail(err, RAMET_UNSUPPORTED, "an option is set that this build does not know");
    }
    memcpy(out, options, RT_MIN(given, size));
    return RAMET_OK;
}

void rt_transaction_end(rt_transaction *transaction) {
    bool own = transaction->generation == rt_fork_generation();
    (own ? rt_draft_discard : rt_draft_release)(&transaction->draft);
    transaction->over = true;
}

static void destroy_store(void *object) {
    ramet_store *store = object;
    if (store->transaction) {
        rt_transaction_end(store->transaction);
        rt_free((void *)store->transaction->options.author);
        rt_free((void *)store->transaction->options.message);
        rt_free(store->transaction);
    }
    rt_unref(store->fixed);
    rt_unref(store->retired);
    rt_unref(store->maintainer);
    rt_unref(store->branch);
}

ramet_status rt_store_new(rt_branch *branch, rt_maintainer *maintainer, const rt_snapshot *fixed,
                          ramet_store **out, ramet_error *err) {
    ramet_store *store = rt_object_new(sizeof *store, destroy_store);
    if (!store) return rt_no_memory(err);
    store->branch = rt_ref(branch);
    store->fixed = rt_ref(fixed);
    store->maintainer = rt_ref(maintainer);
    ramet_status status =
        maintainer ? RAMET_OK : rt_maintainer_new(branch, &store->maintainer, err);
    if (status == RAMET_OK) *out = rt_ref(store);
    rt_unref(store);
    return status;
}

static ramet_status check_not_over(const ramet_store *store, ramet_error *err) {
    if (!store->transaction || !store->transaction->over) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "the transaction is over; use the store that began it");
}

ramet_status rt_store_snapshot(ramet_store *store, bool fresh, rt_snapshot **out,
                               ramet_error *err) {
    rt_snapshot *snapshot =
        rt_ref(store->transaction ? store->transaction->draft.snapshot : store->fixed);
    ramet_status status = check_not_over(store, err);
    if (status == RAMET_OK && !snapshot)
        status = rt_branch_head(store->branch, fresh, &snapshot, err);
    if (status == RAMET_OK) status = rt_capabilities_check(snapshot->needs, false, err);
    if (status == RAMET_OK) {
        bool fenced = fresh && !store->fixed && snapshot->needs.writer & RT_CAN_PASS_FENCE;
        status = rt_catalog_check_era(store->branch->repo->catalog, fenced, store->fixed, err);
    }
    if (status == RAMET_OK) {
        *out = snapshot;
    } else {
        rt_unref(snapshot);
    }
    return status;
}

ramet_status rt_store_resolve(ramet_store *store, const char *ref, rt_snapshot **out, rt_id *on,
                              ramet_error *err) {
    if (on) *on = store->branch->id;
    if (!ref) return rt_store_snapshot(store, true, out, err);
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_ref_resolve(store->branch, ref, &snapshot, on, err);
    if (status == RAMET_OK) status = rt_capabilities_check(snapshot->needs, false, err);
    if (status == RAMET_OK) *out = rt_ref(snapshot);
    rt_unref(snapshot);
    return status;
}

bool rt_store_is_uncommitted(const ramet_store *store) {
    return store->uncommitted || (store->transaction && store->transaction->draft.encoded.len > 0);
}

ramet_status rt_store_committed(ramet_store *store, const char *ref, rt_snapshot **out, rt_id *on,
                                ramet_error *err) {
    if (ref || !rt_store_is_uncommitted(store)) {
        return rt_store_resolve(store, ref, out, on, err);
    }
    return rt_fail(err, RAMET_INVALID, "a transaction's writes have no version until it commits");
}

ramet_status rt_table_read(ramet_table *table, rt_table_read_fn read, void *context,
                           ramet_error *err) {
    ramet_status status = RAMET_EXPIRED;
    for (uint64_t tried = UINT64_MAX; status == RAMET_EXPIRED;) {
        rt_snapshot *snapshot = NULL;
        ramet_status loaded = rt_store_snapshot(table->store, true, &snapshot, err);
        if (loaded != RAMET_OK) return loaded;
        bool moved = snapshot->point.position != tried;
        tried = snapshot->point.position;
        const rt_table *state = NULL;
        if (moved) status = rt_snapshot_get(snapshot, table->id, &state, err);
        if (state) status = read(context, snapshot, state, err);
        rt_unref(snapshot);
        if (!moved) break;
    }
    return status;
}

ramet_status rt_export_rows(rt_stream *stored, const rt_bases *bases, const rt_columns *columns,
                            struct ArrowArrayStream *out, ramet_error *err) {
    rt_stream *resolved;
    ramet_status status = rt_stream_resolve(stored, bases, columns, &resolved, err);
    return status == RAMET_OK ? rt_stream_export(resolved, out, err) : status;
}

ramet_status rt_store_check_writable(const ramet_store *store, bool head_only, ramet_error *err) {
    if (store->fixed) {
        return rt_fail(err, RAMET_INVALID,
                       "this handle is fixed to version %" PRIu64
                       ", and is read-only; fork that version to change it",
                       store->fixed->version);
    }
    if (store->transaction && head_only) {
        return rt_fail(err, RAMET_INVALID, "that cannot be done inside a transaction");
    }
    if (store->transaction && store->transaction->generation != rt_fork_generation()) {
        return rt_fail(err, RAMET_INVALID, "the transaction belongs to the parent of this process");
    }
    ramet_status status = check_not_over(store, err);
    return status == RAMET_OK ? rt_repo_check_writable(store->branch->repo, err) : status;
}

/* A transaction holds all that it logs in memory, and copies it to commit. */
bool rt_store_may_log(const ramet_store *store) {
    size_t logged = store->transaction ? store->transaction->draft.encoded.len : 0;
    return logged <= RT_MIN(store->branch->repo->memory_bytes / 4, (uint64_t)1 << 30);
}

rt_id rt_store_commit_id(const ramet_store *store) {
    return store->transaction ? store->transaction->draft.id : rt_id_timed();
}

ramet_status rt_store_commit(ramet_store *store, const rt_write *write, ramet_commit *commit,
                             ramet_error *err) {
    rt_snapshot *before = NULL;
    rt_snapshot *after = NULL;
    ramet_status status = rt_maintainer_admit(store->maintainer, err);
    if (status == RAMET_OK) status = rt_branch_head(store->branch, false, &before, err);
    if (status == RAMET_OK) status = rt_branch_write(store->branch, write, commit, &after, err);
    if (status == RAMET_OK && after != before)
        rt_maintainer_notice(store->maintainer, before, after);
    rt_unref(after);
    rt_unref(before);
    return status;
}

ramet_status rt_store_write(ramet_store *store, rt_write write, ramet_commit *commit,
                            ramet_error *err) {
    ramet_write_options options;
    ramet_status status = rt_options(write.options, &options, err);
    write.options = &options;
    if (status == RAMET_OK) status = rt_store_check_writable(store, false, err);
    if (status == RAMET_OK) {
        status = store->transaction
                     ? rt_draft_write(&store->transaction->draft, &write, commit, err)
                     : rt_store_commit(store, &write, commit, err);
    }
    if (write.staging) rt_staging_discard(write.staging);
    return status;
}
