#include "merge/standing.h"

bool rt_is_carrier(const rt_record_header *header) {
    return rt_bytes_equal(header->operation, rt_str(RT_PUSH)) ||
           rt_bytes_equal(header->operation, rt_str(RT_PULL));
}

ramet_status rt_essence(rt_repo *repo, const rt_snapshot *state, rt_id *branch, uint64_t *version,
                        ramet_error *err) {
    rt_in commit = {state->commit.data, state->commit.len, false};
    rt_record_header header;
    rt_get_id(&commit);
    ramet_status status = rt_record_header_decode(&commit, &header, err);
    if (status != RAMET_OK) return status;
    bool carried = rt_is_carrier(&header);
    *branch = carried ? header.merged : state->point.branch;
    *version = carried ? header.merged_version : state->version;
    rt_refs *refs = NULL;
    status = rt_catalog_read(repo->catalog, false, &refs, err);
    /* A fork that has had only maintenance is still at a version of its parent. */
    for (const rt_branch_info *info; refs && (info = rt_refs_branch_by_id(refs, *branch)) &&
                                     info->fork.position > 0 && *version <= info->fork_version;) {
        *branch = info->fork.branch;
    }
    rt_unref(refs);
    return status;
}

ramet_status rt_contains(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                         bool *contains, ramet_error *err) {
    *contains = theirs->version == 0 || rt_snapshot_has_absorbed(ours, theirs->point);
    if (*contains) return RAMET_OK;
    rt_point seen;
    uint64_t version;
    ramet_status status = rt_essence(repo, theirs, &seen.branch, &version, err);
    if (status != RAMET_OK) return status;
    seen.position = rt_snapshot_absorbed(ours, seen.branch);
    uint64_t needed = rt_snapshot_absorbed(theirs, seen.branch);
    if (seen.position == 0 || needed == 0) return RAMET_OK;
    *contains = seen.position >= needed;
    if (*contains) return RAMET_OK;
    rt_snapshot *state = rt_point_equal(seen, ours->point) ? rt_ref(ours) : NULL;
    if (!state) status = rt_repo_load_point(repo, seen, &state, err);
    *contains = status == RAMET_OK && state->version >= version;
    rt_unref(state);
    bool gone = status == RAMET_EXPIRED || status == RAMET_NOT_FOUND || status == RAMET_CORRUPT;
    return gone ? RAMET_OK : status;
}
