#include "storage/ranged.h"

/* One connection is slower than several, so a long read is cut into parts of about this size. */
enum { PART_BYTES = 8 << 20 };
#define UNKNOWN_SIZE UINT64_MAX
#define MAX_OFFSET ((uint64_t)1 << 62)

typedef struct {
    rt_file file;
    rt_storage *storage;
    rt_ranged how;   /* Without its `server`. */
    const char *key; /* The end of the name. */
    rt_digest cache_name;
    _Atomic uint64_t size;
} ranged_file;

static ramet_status fetch_range(void *context, rt_range range, uint64_t *size, ramet_error *err) {
    const ranged_file *self = context;
    return self->how.fetch(self->storage, self->key, range, size, err);
}

/* As an rt_fetch_fn does. Remembers the size if it is exact. */
static ramet_status read_some(ranged_file *self, rt_range range, uint64_t *size, ramet_error *err) {
    rt_disk_cache *cache = self->how.cache;
    ramet_status status =
        cache ? rt_disk_cache_read(cache, self->cache_name, range, fetch_range, self, size, err)
              : fetch_range(self, range, size, err);
    if (status == RAMET_OK && (*size > range.offset || !range.offset)) self->size = *size;
    return status;
}

typedef struct {
    ranged_file *file;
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
    long_read job = {
        (ranged_file *)file, {offset, len, dst}, len ? RT_MAX(1, len / PART_BYTES) : 0};
    if (offset > MAX_OFFSET || len > MAX_OFFSET) return rt_file_cut_off(file, offset, len, err);
    return rt_parallel(RT_POOL_IO, job.parts, read_part, &job, err);
}

/* Asks for a byte, since a reply to HEAD has no body to say what went wrong. */
static ramet_status file_size(rt_file *file, uint64_t *size, ramet_error *err) {
    ranged_file *self = (ranged_file *)file;
    uint64_t known = self->size;
    ramet_status status = known == UNKNOWN_SIZE
                              ? read_some(self, (rt_range){0, 1, &(uint8_t){0}}, &known, err)
                              : RAMET_OK;
    if (status == RAMET_OK) *size = known;
    return status;
}

static void destroy_file(void *object) {
    ranged_file *self = object;
    rt_free((void *)self->file.name);
    rt_unref(self->storage);
}

ramet_status rt_ranged_open(rt_storage *storage, const char *key, const rt_ranged *how,
                            rt_file **out, ramet_error *err) {
    static const struct rt_file_ops ops = {file_read, file_size};
    ramet_status status = rt_storage_check_key(storage, key, err);
    if (status != RAMET_OK) return status;
    ranged_file *self = rt_object_new(sizeof *self, destroy_file);
    if (!self || !(self->file.name = rt_format("%s/%s", storage->uri, key))) {
        rt_unref(self);
        return rt_no_memory(err);
    }
    self->file.ops = &ops;
    self->file.remote = storage->remote;
    self->storage = rt_ref(storage);
    self->how = (rt_ranged){how->fetch, how->cache, {NULL}};
    self->key = self->file.name + strlen(storage->uri) + 1;
    atomic_init(&self->size, UNKNOWN_SIZE);

    const char *identity[] = {how->server[0], how->server[1], self->file.name};
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    for (size_t i = 0; i < RT_COUNT(identity); i++)
        rt_hasher_add(&hasher, identity[i], strlen(identity[i]) + 1);
    self->cache_name = rt_hasher_digest(&hasher);
    *out = &self->file;
    return RAMET_OK;
}
