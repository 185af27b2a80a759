#include "search/text/scan.h"

#include "base/map.h"

/* A list of terms is the index of its first link plus one, or 0. */
typedef struct {
    uint32_t term;
    uint32_t next;
} term_link;

typedef struct {
    const rt_text_query *query;
    rt_tokenizer tokenizer;
    rt_language language;
    RT_VEC(term_link) links;
    rt_map by_stem;  /* To a list of terms. */
    rt_map by_token; /* The same for the tokens met so far, since stems and typos are dear. */
    RT_VEC(rt_speller) spellers;
    uint32_t row;
    rt_lengths *lengths;
    rt_places **places;
} scanner;

static bool add_term(scanner *self, uint64_t *list, size_t term) {
    for (uint64_t at = *list; at; at = self->links.items[at - 1].next) {
        if (self->links.items[at - 1].term == term) return true;
    }
    if (!rt_vec_push(&self->links, (term_link){(uint32_t)term, (uint32_t)*list})) return false;
    *list = self->links.count;
    return true;
}

static bool start_term(scanner *self, size_t index) {
    const rt_term *term = &self->query->terms.items[index];
    for (size_t i = 0; i < term->forms.stem_count; i++) {
        uint64_t *list = rt_map_insert(&self->by_stem, term->forms.stems[i], NULL);
        if (!list || !add_term(self, list, index)) return false;
    }
    if (term->prefix || term->typos) {
        if (!rt_vec_reserve(&self->spellers, self->spellers.count + 1)) return false;
        rt_speller_start(&self->spellers.items[self->spellers.count++], term);
    }
    self->places[index] = rt_places_new();
    return self->places[index] != NULL;
}

static ramet_status list_terms(scanner *self, rt_bytes token, uint64_t *list, ramet_error *err) {
    rt_forms forms;
    ramet_status status = rt_language_forms(&self->language, token, &forms, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < forms.stem_count; i++) {
        const uint64_t *alike = rt_map_find(&self->by_stem, forms.stems[i]);
        for (uint64_t at = alike ? *alike : 0; at; at = self->links.items[at - 1].next) {
            if (!add_term(self, list, self->links.items[at - 1].term)) return rt_no_memory(err);
        }
    }
    for (size_t i = 0; i < self->spellers.count; i++) {
        const rt_speller *speller = &self->spellers.items[i];
        if (rt_speller_accepts(speller, forms.folded, NULL) &&
            !add_term(self, list, (size_t)(speller->term - self->query->terms.items))) {
            return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}

static ramet_status see_token(void *context, rt_bytes token, ramet_error *err) {
    scanner *self = context;
    if (self->lengths) self->lengths->items[self->row]++;
    bool added = false;
    bool literal = !self->language.folds && self->spellers.count == 0;
    uint64_t *list = literal ? rt_map_find(&self->by_stem, token)
                             : rt_map_insert(&self->by_token, token, &added);
    if (!list) return literal ? RAMET_OK : rt_no_memory(err);
    ramet_status status = added ? list_terms(self, token, list, err) : RAMET_OK;
    for (uint64_t at = *list; at && status == RAMET_OK; at = self->links.items[at - 1].next) {
        rt_places *places = self->places[self->links.items[at - 1].term];
        if (!rt_vec_push(&places->list, rt_place(self->row, self->tokenizer.position)))
            status = rt_no_memory(err);
    }
    return status;
}

static ramet_status read_stretch(scanner *self, rt_run_reader *reader, const rt_column_def *column,
                                 const uint8_t *only, uint32_t first, uint32_t end,
                                 ramet_error *err) {
    uint32_t *rows = rt_malloc_array(end - first, sizeof *rows);
    if (!rows) return rt_no_memory(err);
    size_t count = 0;
    for (uint32_t row = first; row < end; row++) {
        if ((!only || rt_bit(only, row)) && !rt_bitmap_has(reader->run->deleted, row))
            rows[count++] = row;
    }
    rt_column *values = NULL;
    ramet_status status = count == 0 ? RAMET_OK
                          : only     ? rt_run_take(reader, column, rows, count, &values, err)
                                 : rt_run_read(reader, column, first, end - first, &values, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        self->row = rows[i];
        status = rt_tokenize_row(&self->tokenizer, values, only ? i : rows[i] - first, see_token,
                                 self, err);
    }
    rt_unref(values);
    rt_free(rows);
    return status;
}

ramet_status rt_text_scan(const rt_text_source *source, const uint8_t *only, rt_lengths *lengths,
                          rt_places **places, ramet_error *err) {
    const rt_text_query *query = source->query;
    scanner self = {.query = query,
                    .tokenizer.has_language = query->language.len > 0,
                    .lengths = lengths,
                    .places = places};
    ramet_status status = rt_language_open(&self.language, query->language, err);
    for (size_t i = 0; i < query->terms.count && status == RAMET_OK; i++) {
        if (!start_term(&self, i)) status = rt_no_memory(err);
    }
    const rt_column_def *column = source->column;
    const rt_columns columns = {.items = &column, .count = 1};
    rt_run_reader reader = rt_run_reader_of(source->bases, source->run);
    for (uint32_t first = 0, end; status == RAMET_OK && first < source->run->rows; first = end) {
        end = source->run->rows;
        status = rt_run_stretch(&reader, &columns, first, &end, err);
        if (status == RAMET_OK)
            status = read_stretch(&self, &reader, column, only, first, end, err);
    }
    rt_run_reader_release(&reader);
    rt_tokenizer_release(&self.tokenizer);
    rt_language_release(&self.language);
    rt_map_release(&self.by_stem);
    rt_map_release(&self.by_token);
    rt_free(self.links.items);
    rt_free(self.spellers.items);
    return status;
}
