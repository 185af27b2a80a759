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
} table;

static inline size_t first_slot(const table *t, uint64_t key) {
    return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - t->bits);
}

static bool resize(table *t, unsigned bits) {
    table grown = {t->storage, t->dictionary, rt_calloc((size_t)1 << bits, sizeof(slot)), bits};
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

static ramet_status table_open(table *t, const rt_pq_node *leaf, ramet_error *err) {
    *t = (table){.storage = &leaf->storage};
    return resize(t, 8) ? rt_pq_dictionary_new(&t->dictionary, err) : rt_no_memory(err);
}

static void table_close(table *t) {
    rt_free(t->slots);
    rt_unref(t->dictionary);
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
static bool number_values(table *t, const rt_pq_values *values, bool limited, rt_buffer *indices) {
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
            if (limited && plain_bytes(entries) + len > MAX_BYTES) return true;
            dst[i] = index_of(t, (rt_bytes){next, len}, source->data + source->len);
            if (dst[i] == FAILED) return false;
            next += len;
        }
        if (limited && entries->count > (done ? MAX_ENTRIES : SAMPLE_DISTINCT)) return true;
        indices->len = (done + count) * 4;
    }
    return true;
}

static void use_indices(table *t, rt_buffer *indices, rt_pq_rows *rows) {
    size_t count = rows->values.count;
    rt_pq_values_release(&rows->values);
    rows->values = (rt_pq_values){.count = count, .items = *indices};
    *indices = (rt_buffer){0};
    rows->dictionary = rt_ref(t->dictionary);
    rows->indices = true;
}

ramet_status rt_pq_dictionary_try(const rt_pq_node *leaf, size_t rival_bytes, rt_pq_rows *rows,
                                  ramet_error *err) {
    table t;
    rt_buffer indices = {0};
    size_t count = rows->values.count;
    ramet_status status = table_open(&t, leaf, err);
    if (status == RAMET_OK && !number_values(&t, &rows->values, true, &indices)) {
        status = rt_no_memory(err);
    }
    if (status == RAMET_OK && indices.len == count * 4) {
        const rt_pq_values *entries = &t.dictionary->values;
        size_t bytes = plain_bytes(entries) + count * rt_pq_bit_width(entries->count - 1) / 8;
        if (bytes + bytes / 8 < rival_bytes) use_indices(&t, &indices, rows);
    }
    rt_buffer_release(&indices);
    table_close(&t);
    return status;
}

/* Lowers the entries that are kept, and sets `places` to where each of them then is. */
static ramet_status lower_entries(const rt_pq_node *leaf, const rt_column *column,
                                  const rt_pq_values *indices, uint32_t *places, rt_pq_values *out,
                                  bool *inexact, ramet_error *err) {
    const rt_column *entries = column->children[0];
    for (size_t i = 0; i < indices->count; i++) places[rt_load32(indices->items.data + i * 4)] = 1;
    RT_VEC(rt_pq_span) spans = {0};
    bool ok = true;
    for (size_t i = 0; i < entries->length && ok; i++) {
        if (column->type->ordered ? !rt_column_valid(entries, i) : !places[i]) continue;
        places[i] = (uint32_t)spans.count;
        ok = rt_vec_push(&spans, (rt_pq_span){i, 1});
    }
    ramet_status status =
        ok ? rt_pq_lower(&leaf->storage, entries, spans.items, spans.count, out, inexact, err)
           : rt_no_memory(err);
    rt_free(spans.items);
    return status;
}

ramet_status rt_pq_dictionary_keep(const rt_pq_node *leaf, const rt_column *column,
                                   rt_pq_rows *rows, bool *inexact, ramet_error *err) {
    const size_t entry_count = column->children[0]->length;
    if (entry_count > INT32_MAX) return rt_fail(err, RAMET_INVALID, "a dictionary is too large");
    table t;
    rt_pq_values kept = {0};
    rt_buffer numbers = {0};
    rt_buffer indices = {0};
    uint32_t *places = rt_calloc(entry_count, sizeof *places);
    ramet_status status = table_open(&t, leaf, err);
    if (status == RAMET_OK && !places) status = rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    status = lower_entries(leaf, column, &rows->values, places, &kept, inexact, err);
    if (status != RAMET_OK) goto done;
    status = number_values(&t, &kept, false, &numbers)
                 ? rt_buffer_new(rows->values.count * 4, &indices, err)
                 : rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    const uint32_t *old = (const uint32_t *)rows->values.items.data;
    for (size_t i = 0; i < rows->values.count; i++) {
        ((uint32_t *)indices.data)[i] = ((const uint32_t *)numbers.data)[places[old[i]]];
    }
    if (column->type->ordered && t.dictionary->values.count != entry_count) *inexact = true;
    use_indices(&t, &indices, rows);
done:
    rt_free(places);
    rt_buffer_release(&numbers);
    rt_pq_values_release(&kept);
    table_close(&t);
    return status;
}
