/* Builds a text index. */
#include "index/text.h"

#include "index/sorted.h"

enum { STRETCH_BYTES = 1024 };

typedef struct {
    uint32_t row;
    uint32_t number; /* With a language, a position; otherwise how often the row has the token. */
} occurrence;

typedef struct {
    const occurrence *items;
    size_t count;
} occurrences;

typedef struct {
    uint32_t token;
    occurrence at;
} sighting;

typedef struct {
    rt_index_builder builder;
    rt_tokenizer tokenizer;
    rt_map tokens; /* To each one's number, above the index of its last sighting. */
    RT_VEC(sighting) sightings;
    size_t row_start; /* The current row's first sighting. */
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
    bool has_language = self->tokenizer.has_language;
    if (!has_language && !added && (uint32_t)*last >= self->row_start) {
        self->sightings.items[(uint32_t)*last].at.number++;
        return RAMET_OK;
    }
    if (self->sightings.count == UINT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "too much text for one index");
    }
    *last = number << 32 | self->sightings.count;
    const occurrence at = {row, has_language ? self->tokenizer.position : 1};
    bool stored = rt_vec_push(&self->sightings, (sighting){(uint32_t)number, at});
    return stored ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_rows(rt_index_builder *builder, const rt_column *rows, ramet_error *err) {
    text_builder *self = (text_builder *)builder;
    self->tokenizer.has_language = builder->parameters.len > 0;
    ramet_status status = RAMET_OK;
    for (size_t row = 0; status == RAMET_OK && row < rows->length; row++) {
        if (!rt_vec_push(&self->lengths, 0)) return rt_no_memory(err);
        self->row_start = self->sightings.count;
        status = rt_tokenize_row(&self->tokenizer, rows, row, add_token, self, err);
    }
    size_t key_bytes = self->tokens.keys.len +
                       self->tokens.entries.count * (sizeof(rt_map_entry) + RT_SORT_ITEM_BYTES);
    builder->memory = self->sightings.count * (sizeof(sighting) + sizeof(occurrence)) +
                      self->tokens.entries.count * sizeof(rt_map_entry) +
                      key_bytes * (self->tokenizer.has_language ? 4 : 1) +
                      self->lengths.count * sizeof(uint32_t);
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

/* With a language, each of `found` is one occurrence. */
static ramet_status write_postings(rt_sorted_writer *writer, rt_bytes token,
                                   const occurrences *found, bool has_language, rt_buf *stretch,
                                   ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0, next = 0; status == RAMET_OK && i < found->count; i = next) {
        uint32_t row = found->items[i].row;
        while (next < found->count && found->items[next].row == row) next++;
        uint64_t frequency = has_language ? next - i : found->items[i].number;
        uint64_t step = row - (stretch->len ? found->items[i - 1].row : 0);
        rt_put_varint(stretch, step << 1 | (frequency > 1));
        if (frequency > 1) rt_put_varint(stretch, frequency);
        status = end_stretch(writer, token, stretch, next == found->count, err);
    }
    return status;
}

static ramet_status write_positions(rt_sorted_writer *writer, rt_bytes key,
                                    const occurrences *found, rt_buf *stretch, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < found->count; i++) {
        occurrence before = stretch->len ? found->items[i - 1] : (occurrence){0};
        occurrence here = found->items[i];
        rt_put_varint(stretch, here.row - before.row);
        rt_put_varint(stretch, here.number - (here.row == before.row ? before.number : 0));
        status = end_stretch(writer, key, stretch, i + 1 == found->count, err);
    }
    return status;
}

/* The keys of the file, and the token that each is about. */
typedef struct {
    rt_keys keys;
    RT_VEC(uint32_t) tokens;
} key_list;

/* `section` is 0 for the token's own key. */
static bool add_key(key_list *list, uint8_t section, rt_bytes text, size_t token) {
    if (section) rt_put_u8(&list->keys.bytes, section);
    return rt_keys_push(&list->keys, text, NULL) == RAMET_OK &&
           rt_vec_push(&list->tokens, (uint32_t)token);
}

static ramet_status list_keys(const text_builder *self, key_list *list, ramet_error *err) {
    rt_language language;
    ramet_status status = rt_language_open(&language, self->builder.parameters, err);
    for (size_t i = 0; status == RAMET_OK && i < self->tokens.entries.count; i++) {
        rt_bytes token = rt_map_key(&self->tokens, i);
        rt_forms forms;
        status = rt_language_forms(&language, token, &forms, err);
        if (status != RAMET_OK) break;
        bool stored = add_key(list, 0, token, i);
        if (language.folds) {
            stored = stored && add_key(list, RT_TEXT_POSITIONS, token, i) &&
                     add_key(list, RT_TEXT_FOLDED, forms.folded, i);
            for (size_t s = 0; s < forms.stem_count; s++)
                stored = stored && add_key(list, RT_TEXT_STEMS, forms.stems[s], i);
        }
        if (!stored) status = rt_no_memory(err);
    }
    rt_language_release(&language);
    return status;
}

/* Those of token `n` go from `starts[n]` to `starts[n + 1]`, which start as zeros. */
static void group_occurrences(const text_builder *self, uint32_t *starts, occurrence *grouped) {
    const sighting *all = self->sightings.items;
    for (size_t i = 0; i < self->sightings.count; i++) starts[all[i].token]++;
    for (size_t i = 0; i < self->tokens.entries.count; i++) starts[i + 1] += starts[i];
    for (size_t i = self->sightings.count; i-- > 0;) grouped[--starts[all[i].token]] = all[i].at;
}

static ramet_status write_key(const text_builder *self, rt_sorted_writer *writer, rt_bytes key,
                              uint32_t token, const occurrences *found, rt_buf *stretch,
                              ramet_error *err) {
    if (key.data[0] == RT_TEXT_POSITIONS) return write_positions(writer, key, found, stretch, err);
    if (key.data[0] > RT_TEXT_POSITIONS)
        return write_postings(writer, key, found, self->tokenizer.has_language, stretch, err);
    rt_bytes word = rt_map_key(&self->tokens, token);
    if (rt_bytes_equal(word, (rt_bytes){key.data + 1, key.len - 1})) word.len = 0;
    return rt_sorted_add(writer, key, word, err);
}

/* The keys must outlive the writer's last entry, so this also finishes the file. */
static ramet_status write_entries(const text_builder *self, rt_sorted_writer *writer,
                                  rt_sidecar *out, ramet_error *err) {
    uint32_t *starts = rt_calloc(self->tokens.entries.count + 1, sizeof *starts);
    occurrence *grouped = rt_malloc_array(self->sightings.count, sizeof *grouped);
    key_list list = {0};
    rt_ranked *order = NULL;
    rt_buf stretch = {0};
    ramet_status status = starts && grouped ? list_keys(self, &list, err) : rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    group_occurrences(self, starts, grouped);
    status = rt_sort_keys(&list.keys, &order, err);
    for (size_t row = 0; status == RAMET_OK && row < self->lengths.count; row++) {
        rt_put_varint(&stretch, self->lengths.items[row]);
        status = end_stretch(writer, rt_str(""), &stretch, row + 1 == self->lengths.count, err);
    }
    for (size_t i = 0; status == RAMET_OK && i < list.tokens.count; i++) {
        uint32_t token = list.tokens.items[order[i].index];
        const occurrences found = {grouped + starts[token], starts[token + 1] - starts[token]};
        status = write_key(self, writer, rt_sorted_key(&list.keys, order, i), token, &found,
                           &stretch, err);
    }
    if (status == RAMET_OK) status = rt_sorted_finish(writer, (rt_bytes){0}, out, err);
done:
    rt_buf_release(&stretch);
    rt_free(order);
    rt_keys_release(&list.keys);
    rt_free(list.tokens.items);
    rt_free(grouped);
    rt_free(starts);
    return status;
}

static ramet_status finish(rt_index_builder *builder, rt_staging *staging, rt_sidecar *out,
                           bool *written, ramet_error *err) {
    rt_sorted_writer writer;
    rt_file_kind file = builder->of_record ? RT_FILE_INDEX : RT_FILE_TEXT;
    ramet_status status = rt_sorted_start(&writer, staging, file, 0, 0, err);
    if (status == RAMET_OK) status = write_entries((text_builder *)builder, &writer, out, err);
    if (status == RAMET_OK) *written = true;
    rt_sorted_release(&writer);
    return status;
}

static void destroy(void *object) {
    text_builder *self = object;
    rt_tokenizer_release(&self->tokenizer);
    rt_map_release(&self->tokens);
    rt_free(self->sightings.items);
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
