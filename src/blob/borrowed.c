#include "blob/borrowed.h"

#include <stdio.h>
#include <stdlib.h>

enum { SPAN_BYTES = 4 << 20 }; /* A folder has the ranges of so much of an object. */

typedef struct {
    rt_file file;
    rt_storage *own;
    rt_storage *lender;
    char key[];
} borrowed;

typedef struct {
    char text[128];
} range_key;

/* What the files in a span's folder have of the range from `start` to `end`. */
typedef struct {
    uint64_t start;
    uint64_t end; /* Lowered to the start of the next file. */
    uint64_t held_start;
    uint64_t held_end; /* Of a file that has the first byte; or 0. */
    range_key held;
} lookup;

bool rt_key_is_payloads(const char *key) {
    const char *suffix = strrchr(key, '.');
    return strncmp(key, "_blobs/", strlen("_blobs/")) == 0 && suffix && !strcmp(suffix, ".blob");
}

static ramet_status consider(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    lookup *job = context;
    char *rest;
    uint64_t start = strtoull(strrchr(entry->key, '/') + 1, &rest, 10);
    if (*rest != '+' || entry->size == 0 || strlen(entry->key) >= sizeof job->held) return RAMET_OK;
    if (start > job->start) job->end = RT_MIN(job->end, start);
    if (start > job->start || start + entry->size <= RT_MAX(job->start, job->held_end))
        return RAMET_OK;
    job->held_start = start;
    job->held_end = start + entry->size;
    memcpy(job->held.text, entry->key, strlen(entry->key) + 1);
    return RAMET_OK;
}

static ramet_status read_from(rt_storage *storage, const char *key, uint64_t offset, size_t len,
                              void *dst, ramet_error *err) {
    rt_file *file = NULL;
    ramet_status status = storage->ops->open(storage, key, &file, err);
    if (status == RAMET_OK) status = file->ops->read(file, offset, len, dst, err);
    rt_unref(file);
    return status;
}

/* Reads the start of a range, and lowers `*len` to that. Failing to keep it fails no read. */
static ramet_status read_some(borrowed *self, uint64_t offset, size_t *len, void *dst,
                              ramet_error *err) {
    rt_storage *own = self->own;
    rt_digest name = rt_hash128(self->key, strlen(self->key));
    range_key key;
    size_t used = (size_t)snprintf(key.text, sizeof key.text,
                                   "borrowed/%016" PRIx64 "%016" PRIx64 "/%" PRIu64 "/", name.high,
                                   name.low, offset / SPAN_BYTES);
    *len = RT_MIN(*len, SPAN_BYTES - offset % SPAN_BYTES);
    lookup job = {.start = offset, .end = offset + *len};
    (void)own->ops->list(own, key.text, NULL, 0, consider, &job, NULL);
    if (job.held_end) *len = RT_MIN(*len, job.held_end - offset);
    if (job.held_end &&
        read_from(own, job.held.text, offset - job.held_start, *len, dst, NULL) == RAMET_OK) {
        return RAMET_OK;
    }
    *len = RT_MIN(*len, job.end - offset);
    ramet_status status = read_from(self->lender, self->key, offset, *len, dst, err);
    (void)snprintf(key.text + used, sizeof key.text - used, "%" PRIu64 "+%zu", offset, *len);
    if (status == RAMET_OK)
        (void)own->ops->put(own, key.text, (rt_bytes){dst, *len}, RT_PUT_REPLACE, NULL);
    return status;
}

static ramet_status borrowed_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                  ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t done = 0, some; done < len && status == RAMET_OK; done += some) {
        some = len - done;
        status = read_some((borrowed *)file, offset + done, &some, (uint8_t *)dst + done, err);
    }
    return status;
}

static ramet_status borrowed_size(rt_file *file, uint64_t *size, ramet_error *err) {
    const borrowed *self = (borrowed *)file;
    rt_file *far = NULL;
    ramet_status status = self->lender->ops->open(self->lender, self->key, &far, err);
    if (status == RAMET_OK) status = far->ops->size(far, size, err);
    rt_unref(far);
    return status;
}

static void destroy(void *object) {
    borrowed *self = object;
    rt_unref(self->own);
    rt_unref(self->lender);
}

ramet_status rt_borrowed_open(rt_storage *own, rt_storage *lender, const char *key, rt_file **out,
                              ramet_error *err) {
    static const struct rt_file_ops OPS = {borrowed_read, borrowed_size};
    rt_file *file = NULL;
    uint64_t size;
    ramet_status status = own->ops->open(own, key, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &size, err);
    if (status == RAMET_OK) *out = rt_ref(file);
    rt_unref(file);
    if (status != RAMET_NOT_FOUND) return status;
    lender->confined = true;
    size_t bytes = strlen(key) + 1;
    borrowed *self = rt_object_new(sizeof *self + bytes, destroy);
    if (!self) return rt_no_memory(err);
    self->file.ops = &OPS;
    self->file.name = memcpy(self->key, key, bytes);
    self->file.remote = own->remote;
    self->own = rt_ref(own);
    self->lender = rt_ref(lender);
    *out = &self->file;
    return RAMET_OK;
}
