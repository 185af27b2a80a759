/* Flushing and compacting on demand. */
#include "maintain/rewrite/compact.h"

#include "api/handles.h"
#include "base/json.h"
#include "maintain/rewrite/spans.h"
#include "maintain/rewrite/vectors.h"

static ramet_status rewrite(ramet_store *store, rt_policy policy, char **report, ramet_error *err) {
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status != RAMET_OK) return status;
    rt_branch *branch = store->branch;
    rt_rewrite_counts counts = {0};
    rt_maintainer_pause(store->maintainer);
    status = rt_branch_rewrite(branch, policy, UINT64_MAX, &counts, err);
    if (status == RAMET_OK && policy == RT_POLICY_COMPACT) {
        status = rt_branch_rewrite(branch, RT_POLICY_INDEX, UINT64_MAX, &counts, err);
        if (status == RAMET_OK) status = rt_branch_span_keys(branch, err);
        if (status == RAMET_OK) status = rt_branch_index_vectors(branch, true, err);
    }
    if (status == RAMET_OK) status = rt_branch_checkpoint(branch, 0, err);
    if (status == RAMET_OK) rt_maintainer_clear(store->maintainer);
    rt_maintainer_resume(store->maintainer);
    if (status != RAMET_OK) return status;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "rows", counts.rows);
    if (policy == RT_POLICY_COMPACT)
        rt_json_uint(&json, "segments_removed", counts.segments_removed);
    rt_json_uint(&json, "segments_written", counts.segments_written);
    rt_json_uint(&json, "bytes_written", counts.bytes_written);
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_store_flush(ramet_store *store, char **report, ramet_error *err) {
    return rewrite(store, RT_POLICY_FLUSH, report, err);
}

ramet_status ramet_store_compact(ramet_store *store, char **report, ramet_error *err) {
    return rewrite(store, RT_POLICY_COMPACT, report, err);
}
