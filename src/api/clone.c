/* Cloning a store. */
#include "maintain/clone/clone.h"

#include "api/handles.h"
#include "remote/remotes.h"

static ramet_status check_has_payloads(rt_repo *source, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(source->catalog, false, &refs, err);
    if (status == RAMET_OK && rt_refs_lender(refs)) {
        status = rt_fail(err, RAMET_INVALID,
                         "%s is a lazy clone, and lacks its payloads' files; make a deep clone, or "
                         "clone its remote",
                         source->storage->uri);
    }
    rt_unref(refs);
    return status;
}

ramet_status ramet_store_clone_with(ramet_store *store, const char *dest,
                                    const ramet_clone_options *options, char **report,
                                    ramet_error *err) {
    if (!dest || !dest[0]) return rt_fail(err, RAMET_INVALID, "the clone's location is missing");
    ramet_clone_options given;
    rt_snapshot *state = NULL;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK && !given.deep) status = check_has_payloads(store->branch->repo, err);
    if (status == RAMET_OK && (given.track || given.lazy)) {
        if (given.deep || store->fixed || store->transaction) {
            return rt_fail(err, RAMET_INVALID,
                           "a tracking clone has every branch and version, so it cannot be deep, "
                           "or be made at one version");
        }
        return rt_clone_tracking(store->branch->repo, dest, given.lazy, report, err);
    }
    if (status == RAMET_OK) status = rt_store_committed(store, NULL, &state, NULL, err);
    if (status == RAMET_OK) {
        status = rt_repo_clone(store->branch->repo, state, dest, given.deep, report, err);
    }
    rt_unref(state);
    return status;
}

ramet_status ramet_store_clone(ramet_store *store, const char *dest, bool deep, char **report,
                               ramet_error *err) {
    return ramet_store_clone_with(store, dest, RAMET_OPTIONS(ramet_clone_options, .deep = deep),
                                  report, err);
}
