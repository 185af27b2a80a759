/* Objects on S3, opened for reading ranges. */
#include "storage/s3/client.h"

/* One connection is slower than several, so a long read is cut into parts of about this size. */
enum { PART_BYTES = 8 << 20 };
#define UNKNOWN_SIZE UINT64_MAX
#define MAX_OFFSET ((uint64_t)1 << 62)

typedef struct {
    rt_file file;
    rt_s3 *s3;
    const char *key; /* The end of the name. */
    rt_digest cache_name;
    _Atomic uint64_t size;
} s3_file;

ramet_status rt_s3_fetch(rt_s3 *s3, const char *key, rt_range range, uint64_t *size,
                         ramet_error *err) {
    rt_s3_reply reply = {0};
    ramet_status status =
        rt_s3_call(s3, &(rt_s3_request){"read", "GET", key, .range = &range}, &reply, err);
    if (status == RAMET_OK) {
        *size = reply.http.object_size;
        rt_io_count_read(rt_io_classify(key), RT_MIN(range.len, *size - range.offset));
    }
    rt_s3_reply_release(&reply);
    return status;
}

static ramet_status fetch_range(void *context, rt_range range, uint64_t *size, ramet_error *err) {
    const s3_file *self = context;
    return rt_s3_fetch(self->s3, self->key, range, size, err);
}

/* As an rt_fetch_fn does. Remembers the size if it is exact. */
static ramet_status read_some(s3_file *self, rt_range range, uint64_t *size, ramet_error *err) {
    rt_disk_cache *cache = self->s3->cache;
    ramet_status status =
        cache ? rt_disk_cache_read(cache, self->cache_name, range, fetch_range, self, size, err)
              : fetch_range(self, range, size, err);
    if (status == RAMET_OK && (*size > range.offset || !range.offset)) self->size = *size;
    return status;
}

typedef struct {
    s3_file *file;
    rt_range range;
    size_t parts;
} long_read;

static ramet_status read_part(void *context, size_t index, ramet_error *err) {
    const long_read *job = context;
    size_t first = index * PART_BYTES;
    rt_range part = {job->range.offset + first,
                     index + 1 < job->parts ? PART_BYTES : job->range.len - first,
                     (uint8_t *)job->range.dst + first};
    uint64_t size;
    ramet_status status = read_some(job->file, part, &size, err);
    return status == RAMET_OK && size < part.offset + part.len
               ? rt_file_cut_off(&job->file->file, job->range.offset, job->range.len, err)
               : status;
}

static ramet_status file_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    long_read job = {(s3_file *)file, {offset, len, dst}, len ? RT_MAX(1, len / PART_BYTES) : 0};
    if (offset > MAX_OFFSET || len > MAX_OFFSET) return rt_file_cut_off(file, offset, len, err);
    return rt_parallel(RT_POOL_IO, job.parts, read_part, &job, err);
}

/* Asks for a byte, since a reply to HEAD has no body to say what went wrong. */
static ramet_status file_size(rt_file *file, uint64_t *size, ramet_error *err) {
    s3_file *self = (s3_file *)file;
    uint64_t known = self->size;
    ramet_status status = known == UNKNOWN_SIZE
                              ? read_some(self, (rt_range){0, 1, &(uint8_t){0}}, &known, err)
                              : RAMET_OK;
    if (status == RAMET_OK) *size = known;
    return status;
}

static void destroy_file(void *object) {
    s3_file *self = object;
    rt_free((void *)self->file.name);
    rt_unref(self->s3);
}

ramet_status rt_s3_open_file(rt_storage *storage, const char *key, rt_file **out,
                             ramet_error *err) {
    static const struct rt_file_ops ops = {file_read, file_size};
    rt_s3 *s3 = (rt_s3 *)storage;
    ramet_status status = rt_s3_check_key(s3, key, err);
    if (status != RAMET_OK) return status;
    s3_file *self = rt_object_new(sizeof *self, destroy_file);
    if (!self || !(self->file.name = rt_format("%s/%s", storage->uri, key))) {
        rt_unref(self);
        return rt_no_memory(err);
    }
    self->file.ops = &ops;
    self->file.remote = true;
    self->s3 = rt_ref(s3);
    self->key = self->file.name + strlen(storage->uri) + 1;
    atomic_init(&self->size, UNKNOWN_SIZE);

    const char *identity[] = {s3->settings.origin, s3->settings.bucket_path, self->file.name};
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    for (size_t i = 0; i < RT_COUNT(identity); i++)
        rt_hasher_add(&hasher, identity[i], strlen(identity[i]) + 1);
    self->cache_name = rt_hasher_digest(&hasher);
    *out = &self->file;
    return RAMET_OK;
}
