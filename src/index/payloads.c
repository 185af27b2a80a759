/* The blob list: an entry for each payload that is not inline, whose key is its digest. The file's
 * header lists the objects, so that cleanup reads nothing else. */
#include "base/env.h"
#include "index/sorted.h"

/* Big-endian, so that keys order as the digests' low words do. */
typedef struct {
    uint64_t words[2];
} digest_key;

static digest_key key_of(rt_digest digest) {
    return (digest_key){{__builtin_bswap64(digest.low), __builtin_bswap64(digest.high)}};
}

static rt_bytes bytes_of(const digest_key *key) {
    return (rt_bytes){(const uint8_t *)key, sizeof *key};
}

typedef struct {
    uint64_t position;
    uint64_t size;
    uint32_t row;
    uint32_t object;
    rt_blob_kind kind;
} payload;

typedef struct {
    rt_index_builder builder;
    rt_keys digests;
    RT_VEC(payload) payloads;
    rt_map numbers; /* From whether an object is external, its base and its path, to its number. */
    rt_buf name;    /* Scratch for such a key. */
    rt_buf starts;  /* Of each object in `objects`. */
    rt_buf objects;
    size_t row_count;
} list_builder;

static ramet_status add_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    list_builder *self = context;
    self->name.len = 0;
    rt_put_u8(&self->name, blob->kind == RT_BLOB_EXTERNAL);
    rt_put_id(&self->name, blob->base);
    rt_put(&self->name, blob->path.data, blob->path.len);
    bool added = false;
    uint64_t *number =
        self->name.failed ? NULL : rt_map_insert(&self->numbers, rt_buf_bytes(&self->name), &added);
    if (!number) return rt_no_memory(err);
    if (added) {
        *number = self->numbers.entries.count - 1;
        rt_put_u32(&self->starts, (uint32_t)self->objects.len);
        rt_put_u8(&self->objects, (uint8_t)blob->kind);
        rt_put_id(&self->objects, blob->base);
        rt_put_bytes(&self->objects, blob->path);
    }
    payload entry = {blob->position, blob->size, (uint32_t)(self->row_count + row),
                     (uint32_t)*number, blob->kind};
    if (self->starts.failed || self->objects.failed || !rt_vec_push(&self->payloads, entry)) {
        return rt_no_memory(err);
    }
    digest_key key = key_of(blob->digest);
    rt_put(&self->digests.bytes, &key, sizeof key);
    return rt_keys_close(&self->digests, err);
}

static ramet_status add_rows(rt_index_builder *builder, const rt_column *rows, ramet_error *err) {
    list_builder *self = (list_builder *)builder;
    ramet_status status = rt_descriptors_each(rows, 0, rows->length, add_payload, self, err);
    self->row_count += rows->length;
    builder->memory =
        3 * self->objects.len + self->payloads.count * (sizeof(payload) + sizeof(digest_key) +
                                                        sizeof(size_t) + RT_SORT_ITEM_BYTES);
    return status;
}

static ramet_status write_list(const list_builder *self, const rt_ranked *order,
                               rt_sorted_writer *writer, rt_sidecar *out, ramet_error *err) {
    rt_buf bytes = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < self->payloads.count; i++) {
        const payload *entry = &self->payloads.items[order[i].index];
        rt_put_u8(&bytes, (uint8_t)entry->kind);
        rt_put_varint(&bytes, entry->object);
        rt_put_varint(&bytes, entry->position);
        rt_put_varint(&bytes, entry->size);
        rt_put_varint(&bytes, entry->row);
        status = rt_sorted_add(writer, rt_sorted_key(&self->digests, order, i),
                               rt_buf_bytes(&bytes), err);
        bytes.len = 0;
    }
    rt_put_varint(&bytes, self->numbers.entries.count);
    rt_put(&bytes, self->starts.data, self->starts.len);
    rt_put(&bytes, self->objects.data, self->objects.len);
    if (status == RAMET_OK) status = rt_buf_status(&bytes, err);
    if (status == RAMET_OK) status = rt_sorted_finish(writer, rt_buf_bytes(&bytes), out, err);
    rt_buf_release(&bytes);
    return status;
}

static ramet_status finish(rt_index_builder *builder, rt_staging *staging, rt_sidecar *out,
                           bool *written, ramet_error *err) {
    const list_builder *self = (list_builder *)builder;
    *written = self->payloads.count > 0;
    if (!*written) return RAMET_OK;
    rt_ranked *order;
    ramet_status status = rt_sort_keys(&self->digests, &order, err);
    if (status != RAMET_OK) return status;
    rt_sorted_writer writer;
    status = rt_sorted_start(&writer, staging, RT_FILE_PAYLOADS, 0, self->payloads.count, err);
    if (status == RAMET_OK) status = write_list(self, order, &writer, out, err);
    rt_sorted_release(&writer);
    rt_free(order);
    return status;
}

static void destroy(void *object) {
    list_builder *self = object;
    rt_keys_release(&self->digests);
    rt_free(self->payloads.items);
    rt_map_release(&self->numbers);
    rt_buf_release(&self->name);
    rt_buf_release(&self->starts);
    rt_buf_release(&self->objects);
}

ramet_status rt_payloads_builder_new(rt_index_builder **out, ramet_error *err) {
    list_builder *self = rt_object_new(sizeof *self, destroy);
    if (!self) return rt_no_memory(err);
    self->builder.add = add_rows;
    self->builder.finish = finish;
    *out = &self->builder;
    return RAMET_OK;
}

/* An open blob list. */
typedef struct {
    rt_sorted sorted;
    size_t object_count;
    rt_bytes starts;
    rt_bytes objects;
    rt_cursor cursor;
} list;

/* Close it whatever the result. */
static ramet_status open_list(list *self, const rt_bases *bases, const rt_sidecar *sidecar,
                              ramet_error *err) {
    rt_cursor_start(&self->cursor, &self->sorted);
    ramet_status status = rt_sorted_open(bases, sidecar, RT_FILE_PAYLOADS, &self->sorted, err);
    if (status != RAMET_OK) return status;
    rt_in header = rt_in_of(self->sorted.footer->header);
    self->object_count = rt_get_count(&header, sizeof(uint32_t));
    self->starts = rt_get(&header, self->object_count * sizeof(uint32_t));
    self->objects = rt_get(&header, header.len);
    return header.failed ? rt_sorted_malformed(&self->sorted, err) : RAMET_OK;
}

static void close_list(list *self) {
    rt_cursor_release(&self->cursor);
    rt_sorted_close(&self->sorted);
}

/* Sets `kind`, `base` and `path`. False if they are malformed. */
static bool get_object(const list *self, uint64_t number, rt_descriptor *blob) {
    if (number >= self->object_count) return false;
    rt_in in = rt_in_of(self->objects);
    rt_get(&in, rt_load32(self->starts.data + number * sizeof(uint32_t)));
    blob->kind = rt_get_u8(&in);
    blob->base = rt_get_id(&in);
    blob->path = rt_get_text(&in);
    return !in.failed;
}

static ramet_status vet(const list *self, bool parsed, const rt_descriptor *blob,
                        ramet_error *err) {
    if (parsed && blob->kind != RT_BLOB_INLINE) return rt_descriptor_check(blob, err);
    return rt_sorted_malformed(&self->sorted, err);
}

static ramet_status get_entry(const list *self, rt_descriptor *blob, uint64_t *row,
                              ramet_error *err) {
    rt_bytes key = self->cursor.key;
    rt_in in = rt_in_of(self->cursor.value);
    uint8_t kind = rt_get_u8(&in);
    *blob = (rt_descriptor){.digest = {rt_bytes_rank(key, 0), rt_bytes_rank(key, 8)}};
    bool parsed = get_object(self, rt_get_varint(&in), blob) &&
                  (kind == RT_BLOB_EXTERNAL) == (blob->kind == RT_BLOB_EXTERNAL);
    blob->kind = kind;
    blob->position = rt_get_varint(&in);
    blob->size = rt_get_varint(&in);
    *row = rt_get_varint(&in);
    return vet(self, parsed && !in.failed, blob, err);
}

ramet_status rt_payloads_find(const rt_bases *bases, const rt_sidecar *sidecar, rt_digest digest,
                              rt_candidate_fn offer, void *context, bool *done, ramet_error *err) {
    /* Every digest that matches lies between these, which are one key if every bit counts. */
    uint64_t mask = rt_env.digest_mask;
    digest_key low = key_of((rt_digest){digest.low & mask, digest.high & mask});
    digest_key high = key_of((rt_digest){digest.low | ~mask, digest.high | ~mask});
    list self;
    ramet_status status = open_list(&self, bases, sidecar, err);
    if (status == RAMET_OK &&
        (~mask || rt_bloom_admits(self.sorted.footer->bloom, rt_bloom_hash(bytes_of(&low))))) {
        status = rt_cursor_seek(&self.cursor, bytes_of(&low), err);
    }
    bool enough = false;
    while (status == RAMET_OK && !enough && self.cursor.valid &&
           rt_bytes_compare(self.cursor.key, bytes_of(&high)) <= 0) {
        rt_descriptor blob;
        uint64_t row;
        status = get_entry(&self, &blob, &row, err);
        if (status == RAMET_OK && rt_blob_is_managed(blob.kind) &&
            rt_blob_digests_match(blob.digest, digest)) {
            status = offer(context, &blob, &enough, err);
        }
        if (status == RAMET_OK && !enough) status = rt_cursor_next(&self.cursor, err);
    }
    close_list(&self);
    if (status == RAMET_OK) *done = enough;
    return status;
}

ramet_status rt_payloads_each(const rt_bases *bases, const rt_sidecar *sidecar, rt_payload_fn visit,
                              void *context, ramet_error *err) {
    list self;
    ramet_status status = open_list(&self, bases, sidecar, err);
    if (status == RAMET_OK) status = rt_cursor_seek(&self.cursor, rt_str(""), err);
    while (status == RAMET_OK && self.cursor.valid) {
        rt_descriptor blob;
        uint64_t row;
        status = get_entry(&self, &blob, &row, err);
        if (status == RAMET_OK) status = visit(context, &blob, row, err);
        if (status == RAMET_OK) status = rt_cursor_next(&self.cursor, err);
    }
    close_list(&self);
    return status;
}

ramet_status rt_payloads_objects(const rt_bases *bases, const rt_sidecar *sidecar,
                                 rt_payload_fn visit, void *context, ramet_error *err) {
    list self;
    ramet_status status = open_list(&self, bases, sidecar, err);
    for (size_t i = 0; status == RAMET_OK && i < self.object_count; i++) {
        rt_descriptor blob = {0};
        status = vet(&self, get_object(&self, i, &blob), &blob, err);
        if (status == RAMET_OK) status = visit(context, &blob, 0, err);
    }
    close_list(&self);
    return status;
}
