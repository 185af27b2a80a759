#include "exchange/handles.h"

#include "base/lock.h"

ramet_status rt_take_storage(const ramet_open_options *given, ramet_open_options *options,
                             rt_storage_config **out, ramet_error *err) {
    ramet_status status = rt_options(given, options, err);
    return status == RAMET_OK ? rt_storage_config_new(options, out, err) : status;
}

static ramet_status keep_schema(void *out, const rt_snapshot *snapshot, const rt_table *table,
                                ramet_error *err) {
    (void)snapshot;
    (void)err;
    *(const rt_schema **)out = rt_ref(table->schema);
    return RAMET_OK;
}

ramet_status rt_schema_of(ramet_table *table, const rt_schema **out, ramet_error *err) {
    return rt_table_read(table, keep_schema, out, err);
}

/* A transaction that starts from what another one has written so far. */
static ramet_status begin_within(ramet_store *store, ramet_store **out, ramet_error *err) {
    const rt_draft *outer = &store->transaction->draft;
    ramet_status status = rt_store_check_writable(store, false, err);
    if (status == RAMET_OK) status = rt_store_new(store->branch, store->maintainer, NULL, out, err);
    if (status != RAMET_OK) return status;
    rt_transaction *inner = (*out)->transaction = rt_calloc(1, sizeof *inner);
    if (!inner) return rt_no_memory(err);
    inner->generation = rt_fork_generation();
    return rt_draft_start(&inner->draft, outer->snapshot, outer->id, err);
}

static ramet_status end_within(rt_draft *outer, rt_draft *inner, ramet_commit *commit,
                               ramet_error *err) {
    ramet_status status = inner->encoded.len ? rt_draft_extend(outer, inner, err) : RAMET_OK;
    if (status != RAMET_OK || !commit) return status;
    *commit = (ramet_commit){.version = outer->base->version, .rows = inner->rows};
    memcpy(commit->id, rt_id_format(outer->id).text, sizeof commit->id);
    return RAMET_OK;
}

ramet_status rt_store_atomically(ramet_store *store, rt_writes_fn writes, void *context,
                                 const ramet_write_options *options, ramet_commit *commit,
                                 ramet_error *err) {
    ramet_store *inner = NULL;
    ramet_status status = store->transaction ? begin_within(store, &inner, err)
                                             : ramet_store_begin(store, options, &inner, err);
    if (status == RAMET_OK) status = writes(context, inner, err);
    if (status == RAMET_OK && store->transaction) {
        status = end_within(&store->transaction->draft, &inner->transaction->draft, commit, err);
    } else if (status == RAMET_OK) {
        status = ramet_store_commit(inner, commit, err);
    }
    ramet_store_close(inner);
    return status;
}
