/* The text index. A token's entries hold its postings, a stretch each, and the entries of the empty
 * key hold the number of tokens in each row. */
#include "index/text.h"

#include "base/cache.h"
#include "index/sorted.h"

enum { STRETCH_BYTES = 1024 };

typedef struct {
    uint32_t token;
    rt_posting posting;
} occurrence;

typedef struct {
    rt_index_builder builder;
    rt_tokenizer tokenizer;
    rt_map tokens; /* To each one's number, above the index of its last occurrence. */
    RT_VEC(occurrence) occurrences;
    size_t row_start; /* The current row's first occurrence. */
    RT_VEC(uint32_t) lengths;
} text_builder;

static ramet_status add_token(void *context, rt_bytes token, ramet_error *err) {
    text_builder *self = context;
    uint32_t row = (uint32_t)self->lengths.count - 1;
    bool added;
    uint64_t *last = rt_map_insert(&self->tokens, token, &added);
    if (!last) return rt_no_memory(err);
    self->lengths.items[row]++;
    uint64_t number = added ? self->tokens.entries.count - 1 : *last >> 32;
    if (!added && (uint32_t)*last >= self->row_start) {
        self->occurrences.items[(uint32_t)*last].posting.frequency++;
        return RAMET_OK;
    }
    if (self->occurrences.count == UINT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "too much text for one index");
    }
    *last = number << 32 | self->occurrences.count;
    bool stored = rt_vec_push(&self->occurrences, (occurrence){(uint32_t)number, {row, 1}});
    return stored ? RAMET_OK : rt_no_memory(err);
}

static rt_bytes text_at(const rt_column *rows, size_t row) {
    if (!rt_column_valid(rows, row)) return rt_str("");
    if (rows->type->id != RT_DICTIONARY) return rt_column_item(rows, row);
    return rt_column_item(rows->children[0], rt_column_index(rows, row));
}

static ramet_status add_rows(rt_index_builder *builder, const rt_column *rows, ramet_error *err) {
    text_builder *self = (text_builder *)builder;
    ramet_status status = RAMET_OK;
    for (size_t row = 0; status == RAMET_OK && row < rows->length; row++) {
        if (!rt_vec_push(&self->lengths, 0)) return rt_no_memory(err);
        self->row_start = self->occurrences.count;
        status = rt_tokenize(&self->tokenizer, text_at(rows, row), add_token, self, err);
    }
    builder->memory = self->occurrences.count * (sizeof(occurrence) + sizeof(rt_posting)) +
                      self->tokens.entries.count * (2 * sizeof(rt_map_entry) + RT_SORT_ITEM_BYTES) +
                      self->tokens.keys.len + self->lengths.count * sizeof(uint32_t);
    return status;
}

/* Adds what `stretch` holds as an entry, if it is long enough or the `last` for its key. */
static ramet_status end_stretch(rt_sorted_writer *writer, rt_bytes key, rt_buf *stretch, bool last,
                                ramet_error *err) {
    if (stretch->failed) return rt_no_memory(err);
    if (!last && stretch->len < STRETCH_BYTES) return RAMET_OK;
    rt_bytes value = rt_buf_bytes(stretch);
    stretch->len = 0;
    return rt_sorted_add(writer, key, value, err);
}

static ramet_status write_postings(rt_sorted_writer *writer, rt_bytes token,
                                   const rt_posting *postings, size_t count, rt_buf *stretch,
                                   ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        uint64_t step = postings[i].row - (stretch->len ? postings[i - 1].row : 0);
        rt_put_varint(stretch, step << 1 | (postings[i].frequency > 1));
        if (postings[i].frequency > 1) rt_put_varint(stretch, postings[i].frequency);
        status = end_stretch(writer, token, stretch, i + 1 == count, err);
    }
    return status;
}

/* The postings of token `n` go from `starts[n]` to `starts[n + 1]`, which start as zeros. */
static void group_postings(const text_builder *self, uint32_t *starts, rt_posting *postings) {
    const occurrence *all = self->occurrences.items;
    for (size_t i = 0; i < self->occurrences.count; i++) starts[all[i].token]++;
    for (size_t i = 0; i < self->tokens.entries.count; i++) starts[i + 1] += starts[i];
    for (size_t i = self->occurrences.count; i-- > 0;)
        postings[--starts[all[i].token]] = all[i].posting;
}

static ramet_status write_entries(const text_builder *self, rt_sorted_writer *writer,
                                  ramet_error *err) {
    size_t count = self->tokens.entries.count;
    size_t *ends = rt_malloc_array(count, sizeof *ends);
    uint32_t *starts = rt_calloc(count + 1, sizeof *starts);
    rt_posting *postings = rt_malloc_array(self->occurrences.count, sizeof *postings);
    rt_ranked *order = NULL;
    rt_buf stretch = {0};
    ramet_status status = ends && starts && postings ? RAMET_OK : rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    group_postings(self, starts, postings);
    for (size_t i = 0; i < count; i++) ends[i] = self->tokens.entries.items[i].key_end;
    rt_keys tokens = {self->tokens.keys, {ends, count, count}};
    status = rt_sort_keys(&tokens, &order, err);
    for (size_t row = 0; status == RAMET_OK && row < self->lengths.count; row++) {
        rt_put_varint(&stretch, self->lengths.items[row]);
        status = end_stretch(writer, rt_str(""), &stretch, row + 1 == self->lengths.count, err);
    }
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        const uint32_t *start = &starts[order[i].index];
        status = write_postings(writer, rt_sorted_key(&tokens, order, i), postings + start[0],
                                start[1] - start[0], &stretch, err);
    }
done:
    rt_buf_release(&stretch);
    rt_free(order);
    rt_free(postings);
    rt_free(starts);
    rt_free(ends);
    return status;
}

static ramet_status finish(rt_index_builder *builder, rt_staging *staging, rt_sidecar *out,
                           bool *written, ramet_error *err) {
    rt_sorted_writer writer;
    rt_file_kind file = builder->of_record ? RT_FILE_INDEX : RT_FILE_TEXT;
    ramet_status status = rt_sorted_start(&writer, staging, file, 0, 0, err);
    if (status == RAMET_OK) status = write_entries((text_builder *)builder, &writer, err);
    if (status == RAMET_OK) status = rt_sorted_finish(&writer, (rt_bytes){0}, out, err);
    if (status == RAMET_OK) *written = true;
    rt_sorted_release(&writer);
    return status;
}

static void destroy(void *object) {
    text_builder *self = object;
    rt_tokenizer_release(&self->tokenizer);
    rt_map_release(&self->tokens);
    rt_free(self->occurrences.items);
    rt_free(self->lengths.items);
}

ramet_status rt_text_builder_new(rt_index_builder **out, ramet_error *err) {
    text_builder *self = rt_object_new(sizeof *self, destroy);
    if (!self) return rt_no_memory(err);
    self->builder.add = add_rows;
    self->builder.finish = finish;
    *out = &self->builder;
    return RAMET_OK;
}

/* A read of one key's entries for a segment. */
typedef struct reader {
    const rt_bases *bases;
    const rt_sidecar *sidecar;
    uint64_t rows;
    /* Consumes a value, or fails it. False if memory ran out. */
    bool (*take)(struct reader *self, rt_in *value);
    uint64_t next_row; /* In the file's numbering. */
    rt_postings *postings;
    uint32_t *lengths;
} reader;

static ramet_status read_entries(reader *self, rt_bytes key, ramet_error *err) {
    rt_sorted sorted = {0};
    rt_cursor cursor;
    rt_cursor_start(&cursor, &sorted);
    ramet_status status = rt_sorted_open(self->bases, self->sidecar, RT_FILE_TEXT, &sorted, err);
    if (status == RAMET_OK) status = rt_cursor_seek(&cursor, key, err);
    while (status == RAMET_OK && rt_cursor_is_at(&cursor, key)) {
        rt_in value = rt_in_of(cursor.value);
        if (!self->take(self, &value)) {
            status = rt_no_memory(err);
        } else {
            status =
                value.failed ? rt_sorted_malformed(&sorted, err) : rt_cursor_next(&cursor, err);
        }
    }
    uint64_t first_row = self->sidecar->first_row;
    if (status == RAMET_OK && self->lengths &&
        (self->next_row < first_row || self->next_row - first_row < self->rows)) {
        status = rt_sorted_malformed(&sorted, err);
    }
    rt_cursor_release(&cursor);
    rt_sorted_close(&sorted);
    return status;
}

static bool take_postings(reader *self, rt_in *value) {
    rt_postings *out = self->postings;
    if (!rt_vec_reserve(out, out->count + value->len)) return false;
    for (uint64_t row = 0; value->len;) {
        uint64_t step = rt_get_varint(value);
        uint32_t frequency = step & 1 ? (uint32_t)rt_get_varint(value) : 1;
        row += step >> 1;
        if (row < self->next_row || frequency == 0) rt_in_fail(value);
        self->next_row = row + 1;
        uint64_t own = row - self->sidecar->first_row;
        if (own < self->rows) out->items[out->count++] = (rt_posting){(uint32_t)own, frequency};
    }
    return true;
}

ramet_status rt_text_postings(const rt_bases *bases, const rt_sidecar *sidecar, uint64_t rows,
                              rt_bytes token, rt_postings *out, ramet_error *err) {
    reader self = {bases, sidecar, rows, take_postings, .postings = out};
    return token.len ? read_entries(&self, token, err) : RAMET_OK;
}

static bool take_lengths(reader *self, rt_in *value) {
    while (value->len) {
        uint32_t length = (uint32_t)rt_get_varint(value);
        uint64_t own = self->next_row++ - self->sidecar->first_row;
        if (own < self->rows) self->lengths[own] = length;
    }
    return true;
}

typedef struct {
    rt_object object;
    uint32_t items[];
} length_array;

static ramet_status load_lengths(void *context, void **out, size_t *bytes, ramet_error *err) {
    reader *self = context;
    /* Each row takes a byte of the file, which bounds what a false count can allocate. */
    if (self->rows > RT_MIN(self->sidecar->file.fingerprint.size, UINT32_MAX)) {
        return rt_sorted_malformed(&(rt_sorted){.file = &self->sidecar->file}, err);
    }
    *bytes = sizeof(length_array) + self->rows * sizeof(uint32_t);
    length_array *array = rt_object_new(*bytes, NULL);
    if (!array) return rt_no_memory(err);
    self->lengths = array->items;
    ramet_status status = read_entries(self, rt_str(""), err);
    if (status == RAMET_OK) {
        *out = array;
    } else {
        rt_unref(array);
    }
    return status;
}

ramet_status rt_text_lengths(const rt_bases *bases, const rt_sidecar *sidecar, uint64_t rows,
                             rt_buffer *out, ramet_error *err) {
    reader self = {bases, sidecar, rows, .take = take_lengths};
    /* The footer and the pages are cached under this digest with the counts 0 and 1. */
    rt_cache_key key = rt_file_ref_key(bases, &sidecar->file, sidecar->first_row, rows + 2);
    void *found;
    ramet_status status = rt_cache_get(rt_content_cache(), key, load_lengths, &self, &found, err);
    if (status != RAMET_OK) return status;
    *out = (rt_buffer){(uint8_t *)((length_array *)found)->items, rows * sizeof(uint32_t), found};
    return RAMET_OK;
}
