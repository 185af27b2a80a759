/* Erasing rows from all of history. */
#include "erase/erase.h"

#include "api/handles.h"
#include "base/json.h"
#include "base/text.h"
#include "log/refs.h"

static ramet_status check_request(const rt_erase_request *request, ramet_error *err) {
    const ramet_selection *selection = &request->selection;
    const char *message = request->options.message;
    if (!request->table) return rt_fail(err, RAMET_INVALID, "the table's name is missing");
    if (!selection->where == !selection->keys)
        return rt_fail(err, RAMET_INVALID, "give either a filter or keys");
    if (message && !rt_utf8_valid(rt_str(message)))
        return rt_fail(err, RAMET_INVALID, "an erasure's message must be UTF-8");
    return RAMET_OK;
}

/* Puts the handle on its branch in the new era. Its old maintainer stays paused. */
static ramet_status move_handle(ramet_store *store, rt_repo *repo, ramet_error *err) {
    rt_branch *old = store->branch;
    rt_refs *refs = NULL;
    rt_branch *branch = NULL;
    rt_maintainer *maintainer = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, false, &refs, err);
    if (status == RAMET_OK)
        status = rt_branch_open(repo, rt_refs_branch_by_id(refs, old->id), NULL, &branch, err);
    if (status == RAMET_OK) status = rt_maintainer_new(branch, &maintainer, err);
    rt_unref(refs);
    if (status != RAMET_OK) {
        rt_unref(branch);
        rt_error_prefix(err, "the rows are erased, but the store must be opened again");
        return status;
    }
    /* The caller may have kept the pointer to the name. */
    char *name = branch->name;
    branch->name = old->name;
    old->name = name;
    rt_unref(store->retired);
    store->retired = store->maintainer;
    store->maintainer = maintainer;
    store->branch = branch;
    rt_unref(old);
    return RAMET_OK;
}

ramet_status ramet_store_erase(ramet_store *store, const char *table,
                               const ramet_selection *selection, const ramet_erase_options *options,
                               char **report, ramet_error *err) {
    rt_erase_request request = {.table = table};
    rt_snapshot *view = NULL;
    ramet_status status = rt_options(selection, &request.selection, err);
    if (status == RAMET_OK) status = rt_options(options, &request.options, err);
    if (status == RAMET_OK) status = check_request(&request, err);
    if (status == RAMET_OK && !request.options.dry_run)
        status = rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, true, &view, err);
    if (status != RAMET_OK) return status;
    rt_maintainer *maintainer = store->maintainer;
    rt_repo *next = NULL;
    rt_buf json = {0};
    request.view = view;
    rt_maintainer_pause(maintainer);
    status = rt_erase(store->branch->repo, &request, &json, &next, err);
    rt_unref(view);
    ramet_status moved =
        next ? move_handle(store, next, status == RAMET_OK ? err : NULL) : RAMET_OK;
    if (store->maintainer == maintainer) rt_maintainer_resume(maintainer);
    rt_unref(next);
    if (status == RAMET_OK) status = moved;
    if (status == RAMET_OK) return rt_json_finish(&json, report, err);
    rt_buf_release(&json);
    return status;
}

ramet_status ramet_store_erasures(ramet_store *store, char **report, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(store->branch->repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_labels erasures = rt_refs_labels(refs, RT_LABEL_ERASURE);
    rt_buf json = {0};
    rt_json_open(&json, NULL, '[');
    for (size_t i = 0; i < erasures.count; i++) {
        rt_json_open(&json, NULL, '{');
        rt_json_int(&json, "time", erasures.items[i]->created_us);
        rt_json_string(&json, "message", erasures.items[i]->note);
        rt_json_bool(&json, "finished", erasures.items[i]->version);
        rt_json_close(&json, '}');
    }
    rt_json_close(&json, ']');
    rt_unref(refs);
    return rt_json_finish(&json, report, err);
}
