/* Filling a column with a user's function. */
#include "write/fill.h"

#include "api/handles.h"

/* Rounds before that of the plan. Each is about as short as the one before let others change. */
enum { EARLY_ROUNDS = 2 };

static ramet_status catch_up(ramet_store *store, rt_fill *fill, const ramet_write_options *options,
                             uint64_t *staged_at, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (int round = 0; round < EARLY_ROUNDS && status == RAMET_OK; round++) {
        rt_snapshot *state = NULL;
        status = rt_store_snapshot(store, true, &state, err);
        if (status != RAMET_OK) break;
        *staged_at = RT_MIN(*staged_at, state->point.position);
        status = rt_capabilities_check(state->needs, true, err);
        /* The commit will refuse it. */
        bool late = options->check_version && options->expected_version != state->version;
        if (status == RAMET_OK && !late) status = rt_fill_advance(fill, state, err);
        if (status == RAMET_EXPIRED) status = RAMET_OK;
        rt_unref(state);
    }
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

ramet_status ramet_table_fill_column(ramet_table *table, const char *name,
                                     const char *const *inputs, size_t input_count,
                                     ramet_fill_fn fill, void *context,
                                     const ramet_write_options *options, ramet_commit *commit,
                                     ramet_error *err) {
    if (!name || !fill) return rt_fail(err, RAMET_INVALID, "a fill needs a column and a function");
    ramet_store *store = table->store;
    ramet_write_options given;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK) status = rt_store_check_writable(store, false, err);
    if (status != RAMET_OK) return status;
    rt_staging staging = {0};
    rt_id id = rt_store_commit_id(store);
    rt_fill job = {.table = table->id,
                   .memory_bytes = store->branch->repo->memory_bytes,
                   .stamp = rt_commit_stamp(id),
                   .may_log = rt_store_may_log(store),
                   .column = name,
                   .inputs = inputs,
                   .input_count = input_count,
                   .function = {fill, context, 0},
                   .staging = &staging};
    rt_write write = {.operation = "fill column",
                      .options = options,
                      .id = id,
                      .mode = RT_PLAN_AHEAD,
                      .calls_user = true,
                      .plan = rt_plan_fill,
                      .context = &job,
                      .staging = &staging,
                      .staged_at = UINT64_MAX};
    /* Each run that this handle rewrote meanwhile would have to be filled again. */
    rt_maintainer_pause(store->maintainer);
    status = catch_up(store, &job, &given, &write.staged_at, err);
    if (status == RAMET_OK) status = rt_store_write(store, write, commit, err);
    rt_maintainer_resume(store->maintainer);
    if (status == RAMET_OK && !store->transaction) rt_maintainer_index(store->maintainer);
    rt_fill_round_release(&job.last);
    rt_staging_discard(&staging);
    return status;
}
