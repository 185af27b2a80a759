/* Verifying a store. */
#include "maintain/verify/verify.h"

#include "api/handles.h"

ramet_status ramet_store_verify(ramet_store *store, char **report, ramet_error *err) {
    return rt_repo_verify(store->branch->repo, store->branch->id, report, err);
}
