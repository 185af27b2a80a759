#include "maintain/cleanup/spare.h"

#include "storage/disk.h"

enum {
    WORTH_FREEING_BYTES = 512 << 10,
    MIN_BYTES = 32 << 10,
    FIXED_BYTES = 128 << 10,
    MAX_LOG_BYTES = 512 << 10, /* More rows than this are soon flushed. */
    ENTRY_BYTES = 256,         /* For a table or a segment in a checkpoint. */
    BRANCH_BYTES = 32 << 10,   /* For its log's lock, and a file with a barrier. */
    MAX_BRANCHES = 64
};

static const char *const KEY = "reserve";

static uint64_t stored_bytes(rt_storage *storage) {
    rt_disk_file *file = NULL;
    uint64_t size =
        storage->disk->open(storage, KEY, false, &file, NULL) == RAMET_OK ? file->size : 0;
    rt_unref(file);
    return size;
}

static bool fill(rt_storage *storage, uint64_t size) {
    uint8_t *zeros = rt_calloc(size, 1);
    bool done = zeros && storage->ops->put(storage, KEY, (rt_bytes){zeros, size}, RT_PUT_REPLACE,
                                           NULL) == RAMET_OK;
    rt_free(zeros);
    return done;
}

void rt_spare_keep(rt_repo *repo, const rt_snapshot *head, size_t branches) {
    rt_storage *storage = repo->storage;
    rt_totals totals = rt_snapshot_totals(head);
    bool worth = totals.segment_bytes + totals.log_bytes >= WORTH_FREEING_BYTES ||
                 head->needs.reader & RT_CAN_MANAGED;
    if (!storage->disk || !worth) return;
    uint64_t needed = FIXED_BYTES + RT_MIN(totals.log_bytes, MAX_LOG_BYTES) +
                      ENTRY_BYTES * (totals.segments + head->tables.count) +
                      BRANCH_BYTES * RT_MIN(branches, MAX_BRANCHES);
    if (needed <= repo->spare_bytes) return;
    uint64_t size = MIN_BYTES;
    while (size < needed) size *= 2;
    repo->spare_bytes = size;
    if (stored_bytes(storage) < size) (void)fill(storage, size);
}

ramet_error *rt_spare_start(rt_spare *spare, rt_repo *repo, ramet_error *err) {
    spare->storage = repo->storage;
    spare->released_bytes = 0;
    return spare->err = err ? err : &spare->unwanted;
}

bool rt_spare_retry(rt_spare *spare, ramet_status status) {
    rt_storage *storage = spare->storage;
    if (spare->released_bytes > 0) {
        for (uint64_t size = spare->released_bytes; size >= MIN_BYTES && !fill(storage, size);)
            size = size / 4 * 3;
        return false;
    }
    if (status != RAMET_IO || !storage->disk || !strstr(spare->err->message, RT_STORAGE_FULL))
        return false;
    spare->released_bytes = stored_bytes(storage);
    return spare->released_bytes > 0 && storage->ops->remove(storage, &KEY, 1, NULL) == RAMET_OK;
}
