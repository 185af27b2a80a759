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
#define TOO_MANY (UINT32_MAX - 1)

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
    size_t value_count;
    size_t rival_bytes;
} table;

static inline size_t first_slot(unsigned bits, uint64_t key) {
    return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static bool resize(table *t, unsigned bits) {
    table grown = *t;
    grown.slots = rt_calloc((size_t)1 << bits, sizeof(slot));
    grown.bits = bits;
    if (!grown.slots) return false;
    for (size_t i = 0; t->slots && i < (size_t)1 << t->bits; i++) {
        if (!t->slots[i].entry) continue;
        size_t at = first_slot(bits, t->slots[i].key);
        while (grown.slots[at].entry) at = (at + 1) & (((size_t)1 << bits) - 1);
        grown.slots[at] = t->slots[i];
    }
    rt_free(t->slots);
    *t = grown;
    return true;
}

/* Whether a dictionary with one more entry, of `len` bytes, is within the limits and could win. */
static bool has_room(const table *t, size_t len) {
    const rt_pq_values *entries = &t->dictionary->values;
    const bool arrays = t->storage->physical == RT_PQ_BYTE_ARRAY;
    size_t held = entries->items.len + entries->bytes.len + len;
    size_t bytes = held + (arrays ? 4 : 0) + t->value_count * rt_pq_bit_width(entries->count) / 8;
    return t->rival_bytes == SIZE_MAX || (entries->count < MAX_ENTRIES && held <= MAX_BYTES &&
                                          bytes + bytes / 8 < t->rival_bytes);
}

static uint32_t add_entry(table *t, slot *free_slot, uint64_t key, rt_bytes value) {
    rt_pq_dictionary *dictionary = t->dictionary;
    if (!has_room(t, value.len)) return TOO_MANY;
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

/* `end` is the end of the value's buffer. */
RT_PQ_SPECIALISED uint64_t key_of(rt_bytes value, const uint8_t *end) {
    uint64_t key = 0;
    if (value.len > WORD_KEY) return rt_hash64(value.data, value.len, 0);
    if (value.len > 0 && end - value.data >= WORD_KEY) {
        return rt_load64(value.data) & UINT64_MAX >> (64 - 8 * value.len);
    }
    rt_copy(&key, value.data, value.len);
    return key;
}

/* The index of `value`, which is added if it is new. */
static uint32_t index_of(table *t, uint64_t key, rt_bytes value) {
    for (size_t at = first_slot(t->bits, key);; at = (at + 1) & (((size_t)1 << t->bits) - 1)) {
        slot *found = &t->slots[at];
        if (!found->entry) return add_entry(t, found, key, value);
        if (found->key != key || found->len != value.len) continue;
        if (value.len <= WORD_KEY ||
            rt_bytes_equal(value, rt_pq_entry(t->dictionary, t->storage, found->entry - 1))) {
            return found->entry - 1;
        }
    }
}

/* Gives the indices of `count` values from `*next` on, which have `lengths` or else `width` bytes.
 * The result is FAILED, TOO_MANY or 0. */
RT_PQ_SPECIALISED uint32_t number_some(table *t, const uint32_t *lengths, size_t width,
                                       size_t count, const uint8_t **next, const uint8_t *end,
                                       uint32_t *dst) {
    const uint8_t *at = *next;
    const slot *slots = t->slots;
    unsigned bits = t->bits;
    for (size_t i = 0; i < count; i++) {
        const rt_bytes value = {at, lengths ? lengths[i] : width};
        const uint64_t key =
            !lengths && width <= WORD_KEY ? rt_pq_item(at, width, 0) : key_of(value, end);
        const slot *first = &slots[first_slot(bits, key)];
        at += value.len;
        dst[i] = first->entry - 1;
        if (value.len <= WORD_KEY && first->key == key && first->len == value.len && first->entry)
            continue;
        dst[i] = index_of(t, key, value);
        if (dst[i] >= TOO_MANY) return dst[i];
        slots = t->slots;
        bits = t->bits;
    }
    *next = at;
    return 0;
}

/* Gives the indices of all the values, unless the dictionary passes a limit. */
static uint32_t number_values(table *t, const rt_pq_values *values, rt_buffer *indices) {
    const bool arrays = t->storage->physical == RT_PQ_BYTE_ARRAY;
    const size_t width = t->storage->width;
    const rt_buffer *source = arrays ? &values->bytes : &values->items;
    const uint8_t *next = source->data;
    const uint8_t *end = source->data + source->len;
    uint32_t result = 0;
    /* The rest is allocated only once the sample has passed. */
    for (size_t done = 0, count; done < values->count && result == 0; done += count) {
        count = done ? values->count - done : RT_MIN(values->count, SAMPLE);
        uint32_t *dst = (uint32_t *)rt_pq_extend(indices, count * 4);
        if (!dst) return FAILED;
        if (arrays) {
            result = number_some(t, (const uint32_t *)values->items.data + done, 0, count, &next,
                                 end, dst);
        } else if (width == 4) {
            result = number_some(t, NULL, 4, count, &next, end, dst);
        } else if (width == 8) {
            result = number_some(t, NULL, 8, count, &next, end, dst);
        } else {
            result = number_some(t, NULL, width, count, &next, end, dst);
        }
        if (result == 0 && done == 0 && t->dictionary->values.count > SAMPLE_DISTINCT &&
            t->rival_bytes != SIZE_MAX) {
            return TOO_MANY;
        }
    }
    return result;
}

ramet_status rt_pq_dictionary_try(const rt_pq_node *leaf, size_t rival_bytes, rt_pq_rows *rows,
                                  ramet_error *err) {
    table t = {
        .storage = &leaf->storage, .value_count = rows->values.count, .rival_bytes = rival_bytes};
    ramet_status status = rt_pq_dictionary_new(&t.dictionary, err);
    if (status != RAMET_OK) return status;
    const size_t count = rows->values.count;
    rt_buffer indices = {0};
    uint32_t result = resize(&t, 10) ? number_values(&t, &rows->values, &indices) : FAILED;
    if (result == FAILED) status = rt_no_memory(err);
    if (result == 0) {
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
