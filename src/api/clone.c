/* Cloning a store. */
#include "maintain/clone/clone.h"

#include "api/handles.h"

ramet_status ramet_store_clone(ramet_store *store, const char *dest, bool deep, char **report,
                               ramet_error *err) {
    if (!dest || !dest[0]) return rt_fail(err, RAMET_INVALID, "the clone's location is missing");
    rt_snapshot *state = NULL;
    ramet_status status = rt_store_committed(store, NULL, &state, NULL, err);
    if (status == RAMET_OK) {
        status = rt_repo_clone(store->branch->repo, state, dest, deep, report, err);
    }
    rt_unref(state);
    return status;
}
