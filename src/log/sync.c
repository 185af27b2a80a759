/* Making frames durable.
 *
 * After a failed sync the kernel calls the pages clean, and the next sync succeeds without writing
 * them. Poisoning one handle does not stop others from relying on that. So the frames are written
 * again, unchanged, which makes the next sync honest. */
#include "log/sync.h"
#include "log/files.h"

/* Gives the last of the frames from `offset` on, and with `write` writes them all again. */
static ramet_status revisit(rt_disk_file *file, uint64_t offset, bool write, rt_frame *last,
                            ramet_error *err) {
    rt_log_view view = rt_log_view_of_file(0, rt_ref(file));
    uint64_t end = offset;
    ramet_status status = rt_log_view_skim(&view, offset, &end, last, err);
    if (status == RAMET_OK && write && end > offset) {
        rt_bytes frames = {.len = end - offset};
        status = rt_log_view_bytes(&view, offset, frames.len, &frames.data, err);
        if (status == RAMET_OK) status = file->ops->write(file, offset, frames, err);
    }
    rt_log_view_release(&view);
    return status;
}

static ramet_status repair(rt_log_page *page, uint64_t first, rt_disk_file *file,
                           ramet_error *err) {
    if (!page || page->unsaved != first) return RAMET_OK;
    rt_frame last;
    ramet_status status = revisit(file, 0, true, &last, err);
    if (status == RAMET_OK) page->unsaved = 0;
    return status;
}

ramet_status rt_log_sync_file(rt_log *log, uint64_t first, rt_disk_file *file, ramet_error *err) {
    rt_log_page *page = rt_log_shared_writable(log);
    ramet_status status = repair(page, first, file, err);
    if (status != RAMET_OK) return status;
    status = file->ops->sync(file, err);
    if (status == RAMET_OK) return RAMET_OK;
    log->poisoned = true;
    if (page) page->unsaved = first;
    repair(page, first, file, NULL); /* At once, because clean pages can be evicted. */
    return status;
}

/* The kernel reports a failure once to each open file, so syncs outside the lock must not use up
 * the report that the writer's file is due. */
static ramet_status open_alone(rt_log *log, uint64_t first, rt_disk_file **out, ramet_error *err) {
    return log->storage->disk->open(log->storage, rt_log_file_key(log, first).text, !log->read_only,
                                    out, err);
}

ramet_status rt_log_adopt(rt_log *log, const rt_log_cursor *at, ramet_error *err) {
    rt_storage *storage = log->storage;
    rt_disk_file *file = NULL;
    rt_frame last = {0};
    ramet_status status = open_alone(log, at->file, &file, err);
    /* A reader's sync may have failed on these frames, with no way to say so in the page. */
    bool write = rt_log_shared_writable(log) != NULL;
    if (status == RAMET_OK) status = revisit(file, at->offset, write, &last, err);
    if (status == RAMET_OK) status = rt_log_sync_file(log, at->file, file, err);
    if (status == RAMET_OK) {
        status = storage->disk->sync_name(storage, rt_log_file_key(log, at->file).text, err);
    }
    rt_unref(file);
    if (status != RAMET_OK) return status;
    /* A file that has expired in the meantime shows no frames, and was durable. */
    uint64_t position = last.kind ? last.position - (last.kind == RT_FRAME_SEAL) : 0;
    position = RT_MAX(position, at->position + 1);
    rt_log_publish(log, position, position);
    return RAMET_OK;
}

ramet_status rt_log_sync(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    if (!log->storage->disk || rt_log_at_file_end(log, cursor) ||
        rt_log_durable(log) >= cursor->position) {
        return RAMET_OK;
    }
    if (log->poisoned) return rt_log_refuse_poisoned(log, err);
    rt_log_attach(log, NULL);
    rt_disk_file *file = NULL;
    ramet_status status = open_alone(log, cursor->file, &file, err);
    if (status == RAMET_OK) status = rt_log_sync_file(log, cursor->file, file, err);
    if (status == RAMET_OK) rt_log_publish(log, 0, cursor->position);
    rt_unref(file);
    return status;
}
