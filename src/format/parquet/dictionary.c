/* Making the dictionary of a leaf that is being written. */
#include "base/hash.h"
#include "format/parquet/encode.h"

enum {
    /* A lookup must read a dictionary before any of its pages, and readers keep them in memory. */
    MAX_ENTRIES = 8192,
    MAX_BYTES = 96 << 10,
    /* Values that are nearly all distinct this far in would pass those limits. */
    SAMPLE = 512,
    SAMPLE_DISTINCT = 504,
    WORD_KEY = 8
};

#define FAILED UINT32_MAX

typedef struct {
    uint64_t key;   /* The value itself if it fits, and otherwise its hash. */
    uint32_t len;   /* Of the value. */
    uint32_t entry; /* Its index plus one. */
} slot;

typedef struct {
    const rt_pq_storage *storage;
    rt_pq_dictionary *dictionary;
    slot *slots;
    unsigned bits;
    bool unlimited;
} table;

static inline size_t first_slot(const table *t, uint64_t key) {
    return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - t->bits);
}

static bool resize(table *t, unsigned bits) {
    table grown = {t->storage, t->dictionary, rt_calloc((size_t)1 << bits, sizeof(slot)), bits,
                   t->unlimited};
    if (!grown.slots) return false;
    for (size_t i = 0; t->slots && i < (size_t)1 << t->bits; i++) {
        if (!t->slots[i].entry) continue;
        size_t at = first_slot(&grown, t->slots[i].key);
        while (grown.slots[at].entry) at = (at + 1) & (((size_t)1 << bits) - 1);
        grown.slots[at] = t->slots[i];
    }
    rt_free(t->slots);
    *t = grown;
    return true;
}

static uint32_t add_entry(table *t, slot *free_slot, uint64_t key, rt_bytes value) {
    rt_pq_dictionary *dictionary = t->dictionary;
    if (!rt_vec_push(&dictionary->starts, dictionary->values.bytes.len) ||
        !rt_pq_values_add(&dictionary->values, t->storage, value)) {
        return FAILED;
    }
    size_t count = dictionary->values.count;
    *free_slot = (slot){key, (uint32_t)value.len, (uint32_t)count};
    /* A sparse table has few collisions, each of which costs a mispredicted branch. */
    if (count * 4 > (size_t)1 << t->bits && !resize(t, t->bits + 2)) return FAILED;
    return (uint32_t)count - 1;
}

/* The index of `value`, which is added if it is new. `end` is the end of its buffer. */
RT_PQ_SPECIALISED uint32_t index_of(table *t, rt_bytes value, const uint8_t *end) {
    uint64_t key = 0;
    if (value.len > WORD_KEY) {
        key = rt_hash64(value.data, value.len, 0);
    } else if (value.len > 0 && end - value.data >= WORD_KEY) {
        key = rt_load64(value.data) & UINT64_MAX >> (64 - 8 * value.len);
    } else {
        rt_copy(&key, value.data, value.len);
    }
    for (size_t at = first_slot(t, key);; at = (at + 1) & (((size_t)1 << t->bits) - 1)) {
        slot *found = &t->slots[at];
        if (!found->entry) return add_entry(t, found, key, value);
        if (found->key != key || found->len != value.len) continue;
        if (value.len <= WORD_KEY ||
            rt_bytes_equal(value, rt_pq_entry(t->dictionary, t->storage, found->entry - 1))) {
            return found->entry - 1;
        }
    }
}

static size_t plain_bytes(const rt_pq_values *values) {
    return values->items.len + values->bytes.len;
}

/* Gives the indices of values until the dictionary passes a limit. False if memory ran out. */
static bool number_values(table *t, const rt_pq_values *values, rt_buffer *indices) {
    const bool arrays = t->storage->physical == RT_PQ_BYTE_ARRAY;
    const rt_buffer *source = arrays ? &values->bytes : &values->items;
    const rt_pq_values *entries = &t->dictionary->values;
    const uint8_t *next = source->data;
    for (size_t done = 0; done < values->count; done += SAMPLE) {
        size_t count = RT_MIN(values->count - done, SAMPLE);
        /* The rest is allocated only once the sample has passed. */
        size_t room = done == SAMPLE ? values->count : done + count;
        if (rt_buffer_resize(indices, room * 4, NULL) != RAMET_OK) return false;
        uint32_t *dst = (uint32_t *)indices->data + done;
        indices->len = 0;
        for (size_t i = 0; i < count; i++) {
            size_t len =
                arrays ? rt_load32(values->items.data + (done + i) * 4) : t->storage->width;
            if (plain_bytes(entries) + len > MAX_BYTES && !t->unlimited) return true;
            dst[i] = index_of(t, (rt_bytes){next, len}, source->data + source->len);
            if (dst[i] == FAILED) return false;
            next += len;
        }
        if (entries->count > (done ? MAX_ENTRIES : SAMPLE_DISTINCT) && !t->unlimited) return true;
        indices->len = (done + count) * 4;
    }
    return true;
}

ramet_status rt_pq_dictionary_try(const rt_pq_node *leaf, size_t rival_bytes, rt_pq_rows *rows,
                                  ramet_error *err) {
    table t = {.storage = &leaf->storage, .unlimited = rival_bytes == SIZE_MAX};
    ramet_status status = rt_pq_dictionary_new(&t.dictionary, err);
    if (status != RAMET_OK) return status;
    const rt_pq_values *entries = &t.dictionary->values;
    const size_t count = rows->values.count;
    rt_buffer indices = {0};
    if (!resize(&t, 8) || !number_values(&t, &rows->values, &indices)) status = rt_no_memory(err);
    size_t bytes = plain_bytes(entries) + count * rt_pq_bit_width(entries->count - 1) / 8;
    if (status == RAMET_OK && indices.len == count * 4 && bytes + bytes / 8 < rival_bytes) {
        rt_pq_values_release(&rows->values);
        rows->values = (rt_pq_values){count, rt_buffer_slice(&indices, 0, indices.len), {0}};
        rows->dictionary = rt_ref(t.dictionary);
        rows->indices = true;
    }
    rt_buffer_release(&indices);
    rt_free(t.slots);
    rt_unref(t.dictionary);
    return status;
}
