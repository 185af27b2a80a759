#include "publish/record.h"

#include <stdio.h>

#define MAGIC "RAMETICE"

enum { MAGIC_BYTES = sizeof MAGIC - 1, MIN_FILE_BYTES = 48 };

rt_published_key rt_published_key_of(uint64_t table, const char *name) {
    rt_published_key key;
    (void)snprintf(key.text, sizeof key.text, RT_PUBLISHED_FOLDER "%016" PRIx64 "/%.*s", table,
                   RT_PUBLISHED_NAME_BYTES, name);
    return key;
}

rt_published_key rt_published_record_key(const rt_publication_pin *pin) {
    char name[sizeof(rt_id_text) + sizeof ".snapshot"];
    (void)snprintf(name, sizeof name, "%s.snapshot", rt_id_format(pin->attempt).text);
    return rt_published_key_of(pin->table, name);
}

void rt_published_record_release(rt_published_record *record) {
    rt_free(record->files.items);
    rt_buffer_release(&record->bytes);
    rt_arena_release(&record->arena);
    *record = (rt_published_record){0};
}

void rt_published_records_free(rt_published_record *records, size_t count) {
    for (size_t i = 0; records && i < count; i++) rt_published_record_release(&records[i]);
    rt_free(records);
}

void rt_published_record_encode(const rt_published_record *record, rt_buf *out) {
    rt_put(out, MAGIC, MAGIC_BYTES);
    rt_put_u64(out, record->snapshot);
    rt_put_string(out, record->root);
    rt_put_bytes(out, record->bindings);
    rt_put_varint(out, record->files.count);
    for (size_t i = 0; i < record->files.count; i++) {
        const rt_published_file *file = &record->files.items[i];
        rt_put_u8(out, (uint8_t)file->kind);
        rt_put_string(out, file->name);
        rt_put_varint(out, file->rows);
        rt_put_varint(out, file->fingerprint.size);
        rt_put_varint(out, file->fingerprint.footer_bytes);
        rt_put(out, &file->fingerprint.digest, sizeof(rt_digest));
        rt_put(out, &file->source, sizeof(rt_digest));
        rt_put_u64(out, file->snapshot);
        rt_put_varint(out, file->sequence);
        rt_put_bytes(out, file->column_ids);
        rt_put_bytes(out, file->omitted);
    }
    rt_put_bytes(out, record->metadata);
    rt_digest digest = rt_hash128(out->data, out->len);
    rt_put(out, &digest, sizeof digest);
}

static rt_published_file decode_file(rt_in *in, rt_arena *arena) {
    rt_published_file file = {0};
    uint8_t kind = rt_get_u8(in);
    rt_bytes name = rt_get_text(in);
    bool is_plain = name.len <= RT_PUBLISHED_NAME_BYTES && rt_path_is_canonical(name) &&
                    !memchr(name.data, '/', name.len);
    if (kind >= RT_PUBLISHED_KINDS || (kind != RT_PUBLISHED_SEGMENT && !is_plain)) rt_in_fail(in);
    file.kind = in->failed ? RT_PUBLISHED_SEGMENT : kind;
    file.name = rt_arena_copy(arena, name);
    file.rows = rt_get_varint(in);
    file.fingerprint.size = rt_get_varint(in);
    file.fingerprint.footer_bytes = (uint32_t)rt_get_varint(in);
    rt_get_into(in, &file.fingerprint.digest, sizeof(rt_digest));
    rt_get_into(in, &file.source, sizeof(rt_digest));
    file.snapshot = rt_get_u64(in);
    file.sequence = rt_get_varint(in);
    file.column_ids = rt_get_bytes(in);
    file.omitted = rt_get_bytes(in);
    return file;
}

static ramet_status decode(rt_published_record *record, ramet_error *err) {
    rt_in in = {record->bytes.data, record->bytes.len, false};
    if (in.len < MAGIC_BYTES + sizeof(rt_digest)) return RAMET_CORRUPT;
    in.len -= sizeof(rt_digest);
    rt_digest digest = rt_hash128(in.data, in.len);
    if (memcmp(&digest, in.data + in.len, sizeof digest) != 0 ||
        !rt_bytes_equal(rt_get(&in, MAGIC_BYTES), rt_str(MAGIC))) {
        return RAMET_CORRUPT;
    }
    record->snapshot = rt_get_u64(&in);
    record->root = rt_arena_copy(&record->arena, rt_get_text(&in));
    if (!record->root) return rt_no_memory(err);
    record->bindings = rt_get_bytes(&in);
    for (size_t left = rt_get_count(&in, MIN_FILE_BYTES); left > 0; left--) {
        rt_published_file file = decode_file(&in, &record->arena);
        if (!file.name || !rt_vec_push(&record->files, file)) return rt_no_memory(err);
    }
    record->metadata = rt_get_text(&in);
    return in.failed ? RAMET_CORRUPT : RAMET_OK;
}

typedef struct {
    rt_storage *storage;
    const rt_publication_pin *pins;
    rt_published_record *records;
} loading;

static ramet_status load(void *context, size_t index, ramet_error *err) {
    const loading *job = context;
    rt_published_record *record = &job->records[index];
    if (job->pins[index].sequence == 0) return RAMET_OK;
    rt_published_key key = rt_published_record_key(&job->pins[index]);
    ramet_status status = job->storage->ops->get(job->storage, key.text, &record->bytes, err);
    if (status == RAMET_OK) status = decode(record, err);
    if (status != RAMET_OK) rt_published_record_release(record);
    return status == RAMET_NOT_FOUND || status == RAMET_CORRUPT ? RAMET_OK : status;
}

ramet_status rt_published_records_load(rt_storage *storage, const rt_publication_pin *pins,
                                       size_t count, rt_published_record **out, ramet_error *err) {
    loading job = {storage, pins, rt_calloc(count, sizeof *job.records)};
    if (!job.records) return rt_no_memory(err);
    ramet_status status = rt_parallel(rt_storage_pool(storage), count, load, &job, err);
    if (status == RAMET_OK) {
        *out = job.records;
    } else {
        rt_published_records_free(job.records, count);
    }
    return status;
}

static uint64_t hash_of(const char *location) { return rt_hash64(location, strlen(location), 0); }

void rt_published_bindings_encode(const rt_bases *bases, rt_buf *out) {
    for (size_t i = 0; i < bases->count; i++) {
        rt_put_id(out, bases->bindings[i].id);
        rt_put_u64(out, hash_of(bases->bindings[i].location));
    }
}

bool rt_published_record_is_in_place(const rt_published_record *record, const rt_bases *bases) {
    if (!record->snapshot || strcmp(record->root, bases->storage->uri) != 0) return false;
    for (rt_in in = rt_in_of(record->bindings); in.len > 0;) {
        const char *location = rt_bases_find(bases, rt_get_id(&in));
        uint64_t hash = rt_get_u64(&in);
        if (location && hash != hash_of(location)) return false;
    }
    return true;
}
