#include "maintain/rewrite/vectors.h"

#include "search/ivf/cover.h"

enum { LOSSES = 3 };

/* Builds and commits one file, if any table wants one. */
static ramet_status add_file(rt_branch *branch, const rt_snapshot *head, bool merges, bool *found,
                             ramet_error *err) {
    rt_staging staging = rt_staging_start(head->bases);
    rt_covering covering = {.merges = merges};
    ramet_status status = rt_capabilities_check(head->needs, true, err);
    for (size_t i = 0; i < head->tables.count && status == RAMET_OK && !covering.inputs.count;
         i++) {
        covering.table = rt_tables_at(&head->tables, i);
        status = rt_covering_build(&covering, &staging, branch->repo->memory_bytes, err);
        if (status != RAMET_OK)
            rt_error_prefix(err, "indexing table \"%s\"", covering.table->schema->name);
    }
    *found = covering.inputs.count > 0;
    if (status == RAMET_OK && *found) {
        rt_write write = {.plan = rt_covering_plan,
                          .context = &covering,
                          .staging = &staging,
                          .staged_at = head->point.position};
        status = rt_branch_write(branch, &write, NULL, NULL, err);
    }
    rt_covering_release(&covering);
    rt_staging_discard(&staging);
    return status;
}

ramet_status rt_branch_index_vectors(rt_branch *branch, bool merges, ramet_error *err) {
    ramet_status status = RAMET_OK;
    int losses = 0;
    for (bool more = true; more && status == RAMET_OK;) {
        rt_snapshot *head = NULL;
        status = rt_branch_head(branch, losses > 0, &head, err);
        if (status != RAMET_OK) break;
        more = head->needs.reader & RT_CAN_INDEX_RECORDS;
        if (more) status = add_file(branch, head, merges, &more, err);
        rt_unref(head);
        if ((status == RAMET_CONFLICT || status == RAMET_EXPIRED) && ++losses < LOSSES)
            status = RAMET_OK;
    }
    return status;
}
