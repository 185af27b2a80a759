/* Reads a text index. A term first gives the tokens that it stands for, and their entries are then
 * merged into one list. */
#include "base/cache.h"
#include "base/map.h"
#include "index/sorted.h"
#include "index/text.h"

/* A walk that jumps about reads this much at a time, so that S3 is not asked page by page. */
enum { AHEAD_BYTES = 256 << 10, FEW_TOKENS = 8 };

typedef struct {
    const rt_text_index *index;
    const rt_term *term;
    rt_sorted sorted;
    rt_cursor cursor;
    rt_buf key; /* The last that was sought. */
    rt_map tokens;
    uint64_t next_row; /* In the file's numbering. */
    rt_lengths *lengths;
    RT_VEC(rt_ranked) found; /* Rows with their frequencies, or places. */
} reader;

/* Consumes the cursor's value, or fails it. False if memory ran out. */
typedef bool (*take_fn)(reader *self, rt_in *value);

/* Close it whatever the result. */
static ramet_status open_reader(reader *self, const rt_text_index *index, const rt_term *term,
                                ramet_error *err) {
    *self = (reader){.index = index, .term = term};
    rt_cursor_start(&self->cursor, &self->sorted);
    return rt_sorted_open(index->bases, index->sidecar, RT_FILE_TEXT, &self->sorted, err);
}

static void close_reader(reader *self) {
    rt_cursor_release(&self->cursor);
    rt_sorted_close(&self->sorted);
    rt_buf_release(&self->key);
    rt_map_release(&self->tokens);
    rt_free(self->found.items);
}

/* `section` is 0 for keys that are tokens. */
static ramet_status seek(reader *self, uint8_t section, rt_bytes text, ramet_error *err) {
    self->key.len = 0;
    rt_put(&self->key, &section, section != 0);
    rt_put(&self->key, text.data, text.len);
    if (self->key.failed) return rt_no_memory(err);
    return rt_cursor_seek(&self->cursor, rt_buf_bytes(&self->key), err);
}

static bool is_past_segment(const reader *self) {
    uint64_t first_row = self->index->sidecar->first_row;
    return self->next_row > first_row && self->next_row - first_row > self->index->rows;
}

static ramet_status read_entries(reader *self, uint8_t section, rt_bytes text, take_fn take,
                                 ramet_error *err) {
    self->next_row = 0;
    ramet_status status = seek(self, section, text, err);
    while (status == RAMET_OK && rt_cursor_is_at(&self->cursor, rt_buf_bytes(&self->key))) {
        rt_in value = rt_in_of(self->cursor.value);
        if (!take(self, &value)) return rt_no_memory(err);
        if (value.failed) return rt_sorted_malformed(&self->sorted, err);
        if (is_past_segment(self)) break;
        status = rt_cursor_next(&self->cursor, err);
    }
    return status;
}

/* ---- Lengths ---- */

static bool take_lengths(reader *self, rt_in *value) {
    while (value->len) {
        uint32_t length = (uint32_t)rt_get_varint(value);
        uint64_t own = self->next_row++ - self->index->sidecar->first_row;
        if (own < self->index->rows) self->lengths->items[own] = length;
    }
    return true;
}

static ramet_status load_lengths(void *context, void **out, size_t *bytes, ramet_error *err) {
    const rt_text_index *index = context;
    const rt_sidecar *sidecar = index->sidecar;
    /* Each row takes a byte of the file, which bounds what a false count can allocate. */
    if (index->rows > RT_MIN(sidecar->file.fingerprint.size, UINT32_MAX)) {
        return rt_sorted_malformed(&(rt_sorted){.file = &sidecar->file}, err);
    }
    reader self;
    ramet_status status = open_reader(&self, index, NULL, err);
    self.lengths = rt_lengths_new(index->rows);
    if (status == RAMET_OK && !self.lengths) status = rt_no_memory(err);
    if (status == RAMET_OK) status = read_entries(&self, 0, rt_str(""), take_lengths, err);
    if (status == RAMET_OK &&
        (self.next_row < sidecar->first_row || self.next_row - sidecar->first_row < index->rows)) {
        status = rt_sorted_malformed(&self.sorted, err);
    }
    if (status == RAMET_OK) {
        rt_lengths_total(self.lengths, index->rows);
        *bytes = sizeof(rt_lengths) + index->rows * sizeof(uint32_t);
        *out = rt_ref(self.lengths);
    }
    rt_unref(self.lengths);
    close_reader(&self);
    return status;
}

ramet_status rt_text_lengths(const rt_text_index *index, rt_lengths **out, ramet_error *err) {
    /* The footer and the pages are cached under this digest with the counts 0 and 1. */
    rt_cache_key key = rt_file_ref_key(index->bases, &index->sidecar->file,
                                       index->sidecar->first_row, index->rows + 2);
    void *found;
    ramet_status status =
        rt_cache_get(rt_content_cache(), key, load_lengths, (void *)index, &found, err);
    if (status == RAMET_OK) *out = found;
    return status;
}

/* ---- The tokens of a term ---- */

/* The cursor's key, without the byte of its section. */
static rt_bytes spelling(const reader *self) {
    size_t skip = self->index->has_language;
    return (rt_bytes){self->cursor.key.data + skip, self->cursor.key.len - skip};
}

static bool take_token(reader *self, rt_in *value) {
    bool named = self->index->has_language && value->len;
    return rt_map_insert(&self->tokens, named ? rt_get(value, value->len) : spelling(self), NULL);
}

/* Walks the folded spellings, which without a language are the tokens themselves. */
static ramet_status add_spellings(reader *self, ramet_error *err) {
    const rt_cursor *at = &self->cursor;
    uint8_t section = self->index->has_language ? RT_TEXT_FOLDED : 0;
    rt_speller speller;
    rt_speller_start(&speller, self->term);
    rt_buf next = {0};
    if (self->term->typos) self->cursor.window.ahead = AHEAD_BYTES;
    ramet_status status =
        seek(self, section, self->term->prefix ? self->term->forms.folded : rt_str(" "), err);
    while (status == RAMET_OK && at->valid) {
        /* Keys out of order could send the walk round for ever. */
        if (rt_bytes_compare(at->key, rt_buf_bytes(&self->key)) < 0) {
            status = rt_sorted_malformed(&self->sorted, err);
            break;
        }
        if (section && at->key.data[0] != section) break;
        next.len = 0;
        rt_in value = rt_in_of(at->value);
        if ((rt_speller_accepts(&speller, spelling(self), &next) && !take_token(self, &value)) ||
            next.failed) {
            status = rt_no_memory(err);
        } else if (rt_bytes_compare(rt_buf_bytes(&next), spelling(self)) > 0) {
            status = seek(self, section, rt_buf_bytes(&next), err);
        } else {
            status = rt_cursor_next(&self->cursor, err);
        }
    }
    rt_buf_release(&next);
    return status;
}

static ramet_status find_tokens(reader *self, ramet_error *err) {
    const rt_term *term = self->term;
    /* The word finds itself even if another release of Snowball stemmed the index. */
    if (!rt_map_insert(&self->tokens, term->word, NULL)) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    size_t stem_count = self->index->has_language ? term->forms.stem_count : 0;
    for (size_t i = 0; i < stem_count && status == RAMET_OK; i++)
        status = read_entries(self, RT_TEXT_STEMS, term->forms.stems[i], take_token, err);
    if (status == RAMET_OK && (term->prefix || term->typos)) status = add_spellings(self, err);
    self->cursor.window.ahead = self->tokens.entries.count > FEW_TOKENS ? AHEAD_BYTES : 0;
    return status;
}

/* ---- Postings and positions ---- */

static bool take_postings(reader *self, rt_in *value) {
    if (!rt_vec_reserve(&self->found, self->found.count + value->len)) return false;
    for (uint64_t row = 0; value->len;) {
        uint64_t step = rt_get_varint(value);
        uint32_t frequency = step & 1 ? (uint32_t)rt_get_varint(value) : 1;
        row += step >> 1;
        if (row < self->next_row || frequency == 0) rt_in_fail(value);
        self->next_row = row + 1;
        uint64_t own = row - self->index->sidecar->first_row;
        if (own < self->index->rows)
            self->found.items[self->found.count++] = (rt_ranked){own, frequency};
    }
    return true;
}

static bool take_positions(reader *self, rt_in *value) {
    if (!rt_vec_reserve(&self->found, self->found.count + value->len)) return false;
    uint32_t position = 0;
    for (uint64_t row = 0; value->len;) {
        uint64_t step = rt_get_varint(value);
        position = (uint32_t)rt_get_varint(value) + (step ? 0 : position);
        row += step;
        if (row < self->next_row) rt_in_fail(value);
        self->next_row = row;
        uint64_t own = row - self->index->sidecar->first_row;
        if (own < self->index->rows)
            self->found.items[self->found.count++].rank = rt_place((uint32_t)own, position);
    }
    return true;
}

/* Each token's items ascend, and one token mostly has nearly all. So only the others are sorted. */
static ramet_status sort_found(reader *self, ramet_error *err) {
    rt_ranked *items = self->found.items;
    size_t count = self->found.count;
    size_t start = 0; /* Of the longest run that ascends. */
    size_t longest = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && items[end].rank >= items[end - 1].rank;) end++;
        if (end - first <= longest) continue;
        start = first;
        longest = end - first;
    }
    size_t left = count - longest;
    if (left == 0) return RAMET_OK;
    rt_ranked *others = rt_malloc_array(left, sizeof *others);
    if (!others) return rt_no_memory(err);
    memcpy(others, items, start * sizeof *items);
    memcpy(others + start, items + start + longest, (left - start) * sizeof *items);
    memmove(items, items + start, longest * sizeof *items);
    ramet_status status = rt_sort_ranked(others, left, err);
    while (left && status == RAMET_OK) {
        bool stays = longest && items[longest - 1].rank > others[left - 1].rank;
        items[--count] = stays ? items[--longest] : others[--left];
    }
    rt_free(others);
    return status;
}

static void *make_matches(const reader *self, const rt_lengths *lengths, size_t *bytes) {
    rt_matches *matches = rt_matches_new(self->found.count);
    if (!matches) return NULL;
    for (size_t i = 0; i < self->found.count; i++)
        rt_matches_add(matches, (uint32_t)self->found.items[i].rank, self->found.items[i].index);
    rt_matches_finish(matches, lengths);
    *bytes = matches->bytes;
    return matches;
}

static void *make_places(const reader *self, size_t *bytes) {
    rt_places *places = rt_places_new();
    if (!places || !rt_vec_reserve(&places->list, self->found.count)) {
        rt_unref(places);
        return NULL;
    }
    for (size_t i = 0; i < self->found.count; i++)
        places->list.items[places->list.count++] = self->found.items[i].rank;
    *bytes = sizeof *places + places->list.capacity * sizeof(uint64_t);
    return places;
}

typedef struct {
    const rt_text_index *index;
    const rt_term *term;
    const rt_lengths *lengths; /* NULL if places are wanted. */
} request;

static ramet_status load_term(void *context, void **out, size_t *bytes, ramet_error *err) {
    const request *wanted = context;
    reader self;
    ramet_status status = open_reader(&self, wanted->index, wanted->term, err);
    if (status == RAMET_OK) status = find_tokens(&self, err);
    for (size_t i = 0; i < self.tokens.entries.count && status == RAMET_OK; i++) {
        rt_bytes token = rt_map_key(&self.tokens, i);
        status = wanted->lengths
                     ? read_entries(&self, 0, token, take_postings, err)
                     : read_entries(&self, RT_TEXT_POSITIONS, token, take_positions, err);
    }
    if (status == RAMET_OK) status = sort_found(&self, err);
    if (status == RAMET_OK) {
        *out = wanted->lengths ? make_matches(&self, wanted->lengths, bytes)
                               : make_places(&self, bytes);
        if (!*out) status = rt_no_memory(err);
    }
    close_reader(&self);
    return status;
}

static ramet_status get_term(request wanted, void **out, ramet_error *err) {
    const rt_text_index *index = wanted.index;
    rt_cache_key key = rt_file_ref_key(index->bases, &index->sidecar->file,
                                       index->sidecar->first_row, index->rows);
    rt_buf name = {0};
    rt_put(&name, &key.digest, sizeof key.digest);
    rt_put_u8(&name, wanted.lengths != NULL);
    rt_put_bytes(&name, wanted.term->word);
    rt_term_put_identity(wanted.term, &name);
    ramet_status status = rt_buf_status(&name, err);
    if (status == RAMET_OK) {
        key.digest = rt_hash128(name.data, name.len);
        status = rt_cache_get(rt_content_cache(), key, load_term, &wanted, out, err);
    }
    rt_buf_release(&name);
    return status;
}

ramet_status rt_text_matches(const rt_text_index *index, const rt_lengths *lengths,
                             const rt_term *term, rt_matches **out, ramet_error *err) {
    void *found;
    ramet_status status = get_term((request){index, term, lengths}, &found, err);
    if (status == RAMET_OK) *out = found;
    return status;
}

ramet_status rt_text_places(const rt_text_index *index, const rt_term *term, rt_places **out,
                            ramet_error *err) {
    void *found;
    ramet_status status = get_term((request){index, term, NULL}, &found, err);
    if (status == RAMET_OK) *out = found;
    return status;
}
