#include "log/copy.h"

#include "log/files.h"

/* Whoever opens a store off a disk fetches a whole file, to read on from a checkpoint in it. */
enum { PACKED_BYTES = 1 << 20 };

static ramet_status put(rt_log_copy *copy, uint64_t first, rt_bytes bytes, ramet_error *err) {
    rt_storage *storage = copy->to->storage;
    copy->bytes_written += bytes.len;
    return storage->ops->put(storage, rt_log_file_key(copy->to, first).text, bytes, RT_PUT_REPLACE,
                             err);
}

static ramet_status seal(rt_log_copy *copy, rt_id relink, ramet_error *err) {
    if (copy->frames.len == 0) return rt_buf_status(&copy->frames, err);
    rt_log_cursor end = copy->at;
    rt_frame_put(&copy->frames, &end, RT_FRAME_SEAL, end.position, &(rt_log_record){.id = relink});
    ramet_status status = rt_buf_status(&copy->frames, err);
    if (status == RAMET_OK) status = put(copy, end.file, rt_buf_bytes(&copy->frames), err);
    copy->frames.len = 0;
    return status;
}

static ramet_status share(rt_log_copy *copy, ramet_error *err) {
    rt_storage *storage = copy->to->storage;
    char *path = rt_format("%s/%s", storage->uri, rt_log_file_key(copy->from, copy->source).text);
    if (!path) return rt_no_memory(err);
    ramet_status status =
        storage->ops->link(storage, path, rt_log_file_key(copy->to, copy->source).text, err);
    rt_free(path);
    if (status == RAMET_OK) copy->frames.len = 0;
    return status;
}

/* The checksum that the original's file names as the one before it. */
static ramet_status read_link(rt_log *log, uint64_t first, uint64_t *out, ramet_error *err) {
    rt_disk_file *file = NULL;
    ramet_status status = rt_log_open_file(log, first, &file, err);
    if (status == RAMET_OK)
        status = file->ops->read(file, offsetof(rt_frame, previous), sizeof *out, out, err);
    rt_unref(file);
    return status;
}

ramet_status rt_log_copy_turn(rt_log_copy *copy, const rt_log_cursor *after, bool *shared,
                              ramet_error *err) {
    *shared = false;
    if (!copy->to->storage->disk) {
        copy->source = after->file;
        return copy->frames.len < PACKED_BYTES ? RAMET_OK : rt_log_copy_flush(copy, err);
    }
    uint64_t link = 0;
    bool is_first = copy->source == 0;
    ramet_status status = read_link(copy->from, after->file, &link, err);
    if (status == RAMET_OK && !is_first && !copy->changed) {
        status = share(copy, err);
        *shared = status == RAMET_OK;
        if (status == RAMET_UNSUPPORTED) status = RAMET_OK;
    }
    if (status == RAMET_OK) status = seal(copy, rt_seal_relink(link), err);
    /* The copy's first record follows no other, wherever it stood in the original. */
    copy->changed = is_first && (link != 0 || after->file != after->position);
    copy->at.checksum = is_first ? 0 : link;
    copy->source = after->file;
    return status;
}

static void add_frame(rt_log_copy *copy, rt_frame_kind kind, const rt_log_record *record) {
    if (copy->frames.len == 0) copy->at = rt_log_next_file(&copy->at);
    rt_frame_put(&copy->frames, &copy->at, kind, copy->at.position + 1, record);
}

void rt_log_copy_add(rt_log_copy *copy, const rt_log_record *record, bool changed) {
    add_frame(copy, RT_FRAME_RECORD, record);
    copy->changed = copy->changed || changed;
}

ramet_status rt_log_copy_flush(rt_log_copy *copy, ramet_error *err) {
    return seal(copy, (rt_id){{0}}, err);
}

ramet_status rt_log_copy_close(rt_log_copy *copy, const rt_log_record *record, ramet_error *err) {
    const rt_log_record end = {.id = rt_id_random()};
    add_frame(copy, record ? RT_FRAME_LAST_RECORD : RT_FRAME_END, record ? record : &end);
    return rt_log_copy_flush(copy, err);
}

ramet_status rt_log_copy_mark(rt_log_copy *copy, uint64_t position, ramet_error *err) {
    return put(copy, position, rt_str(""), err);
}

void rt_log_copy_release(rt_log_copy *copy) {
    rt_buf_release(&copy->frames);
    rt_unref(copy->from);
    rt_unref(copy->to);
    *copy = (rt_log_copy){0};
}
