#include "log/erasing.h"

#include "base/env.h"
#include "log/catalog_commit.h"

#define RUNNING "rows are being erased from %s; open the store again when that is done"

ramet_status rt_erasing_lock(rt_storage *storage, int64_t patience_us, rt_disk_lock **out,
                             ramet_error *err) {
    if (!storage->disk) return RAMET_OK;
    rt_disk_lock *lock = NULL;
    ramet_status status = storage->disk->open_lock(storage, "refs/erasing/lock", true, &lock, err);
    if (status == RAMET_OK) status = lock->ops->take(lock, patience_us, err);
    if (status == RAMET_OK) *out = rt_ref(lock);
    rt_unref(lock);
    return status == RAMET_CONFLICT ? rt_fail(err, RAMET_IO, RUNNING, storage->uri) : status;
}

ramet_status rt_erasing_dismiss(rt_storage *storage, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    rt_labels labels = rt_refs_labels(refs, RT_LABEL_ERASING);
    if (labels.count == 0) return RAMET_OK;
    int64_t now_us = rt_env.now_us();
    int64_t renewed_us = labels.items[0]->created_us;
    if (!storage->disk && renewed_us > now_us - RT_ERASING_LAPSE_US &&
        renewed_us < now_us + RT_ERASING_LAPSE_US) {
        return rt_fail(err, RAMET_IO, RUNNING ", or in %d seconds if it was interrupted",
                       storage->uri, RT_ERASING_LAPSE_US / 1000000);
    }
    rt_disk_lock *lock = NULL;
    ramet_status status = rt_erasing_lock(storage, 0, &lock, err);
    if (lock) lock->ops->drop(lock);
    rt_unref(lock);
    if (status == RAMET_OK) rt_change_unlabel(record, RT_LABEL_ERASING, labels.items[0]->name);
    return status;
}

static ramet_status plan_nothing(const void *request, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    (void)request, (void)refs, (void)record, (void)err;
    return RAMET_OK;
}

ramet_status rt_erasing_pass(rt_catalog *catalog, ramet_error *err) {
    ramet_status status = rt_catalog_commit(catalog, plan_nothing, NULL, NULL, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}
