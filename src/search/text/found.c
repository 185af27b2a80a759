#include "search/text/found.h"

#include "index/text.h"

typedef struct {
    const rt_text_source *source;
    rt_text_index index;
    rt_found_text *found;
    rt_places **places; /* For each term, once a phrase has needed it. */
    uint8_t *suspects;  /* A bit for each row that must be read for a phrase; NULL if none must. */
} finder;

/* For an index without positions: marks the rows that have all the words. */
static ramet_status mark_suspects(finder *self, const rt_phrase_word *words, size_t count,
                                  ramet_error *err) {
    if (!self->suspects) self->suspects = rt_calloc(rt_bit_bytes(self->index.rows), 1);
    if (!self->suspects) return rt_no_memory(err);
    rt_row_list rows = {0};
    ramet_status status = RAMET_OK;
    for (size_t w = 0; w < count && status == RAMET_OK; w++) {
        rt_matches *word = NULL;
        status = rt_text_matches(&self->index, self->found->lengths,
                                 &self->source->query->terms.items[words[w].term], &word, err);
        if (status != RAMET_OK) break;
        const rt_posting *at = word->items;
        const rt_posting *end = at + word->count;
        for (size_t i = 0; w == 0 && i < word->count && status == RAMET_OK; i++) {
            if (!rt_vec_push(&rows, at[i].row)) status = rt_no_memory(err);
        }
        size_t kept = 0;
        for (size_t i = 0; i < rows.count; i++) {
            at = rt_postings_seek(at, end, rows.items[i]);
            if (at < end && at->row == rows.items[i]) rows.items[kept++] = at->row;
        }
        rows.count = kept;
        rt_unref(word);
    }
    for (size_t i = 0; i < rows.count; i++) rt_bit_set(self->suspects, rows.items[i]);
    rt_free(rows.items);
    return status;
}

/* Gives a single word its matches, and prepares for a longer phrase. */
static ramet_status look_up(finder *self, size_t index, ramet_error *err) {
    const rt_text_query *query = self->source->query;
    const rt_phrase *phrase = &query->phrases.items[index];
    const rt_phrase_word *words = &query->words.items[phrase->first];
    if (phrase->count == 1) {
        return rt_text_matches(&self->index, self->found->lengths, &query->terms.items[words->term],
                               &self->found->phrases[index].matches, err);
    }
    if (!self->index.has_language) return mark_suspects(self, words, phrase->count, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < phrase->count && status == RAMET_OK; i++) {
        uint32_t term = words[i].term;
        if (self->places[term]) continue;
        status = rt_text_places(&self->index, &query->terms.items[term], &self->places[term], err);
    }
    return status;
}

static ramet_status read_index(finder *self, ramet_error *err) {
    ramet_status status = rt_text_lengths(&self->index, &self->found->lengths, err);
    for (size_t i = 0; i < self->found->count && status == RAMET_OK; i++)
        status = look_up(self, i, err);
    if (status != RAMET_OK || !self->suspects) return rt_expired_if_gone(status, err);
    return rt_text_scan(self->source, self->suspects, NULL, self->places, err);
}

static ramet_status read_text(const finder *self, ramet_error *err) {
    rt_lengths *lengths = self->found->lengths = rt_lengths_new(self->index.rows);
    if (!lengths) return rt_no_memory(err);
    ramet_status status = rt_text_scan(self->source, NULL, lengths, self->places, err);
    rt_lengths_total(lengths, self->index.rows);
    return status;
}

static uint64_t count_live(const rt_matches *matches, const rt_run *run,
                           const rt_row_list *deleted) {
    const rt_posting *at = matches->items;
    const rt_posting *end = at + matches->count;
    uint64_t live = matches->count;
    if (deleted->count > matches->count / 16) {
        for (; at < end; at++) live -= rt_bitmap_has(run->deleted, at->row);
        return live;
    }
    for (size_t i = 0; i < deleted->count; i++) {
        at = rt_postings_seek(at, end, deleted->items[i]);
        live -= at < end && at->row == deleted->items[i];
    }
    return live;
}

static ramet_status discount_deleted(const rt_run *run, rt_found_text *found, ramet_error *err) {
    rt_row_list deleted = {0};
    ramet_status status = rt_bitmap_subtract(run->deleted, NULL, &deleted, err);
    found->documents = found->lengths->documents;
    found->tokens = found->lengths->tokens;
    for (size_t i = 0; i < deleted.count; i++) {
        found->documents -= found->lengths->items[deleted.items[i]] != 0;
        found->tokens -= found->lengths->items[deleted.items[i]];
    }
    for (size_t i = 0; i < found->count; i++)
        found->phrases[i].live = count_live(found->phrases[i].matches, run, &deleted);
    rt_free(deleted.items);
    return status;
}

ramet_status rt_find_text(const rt_text_source *source, const rt_index *index, rt_found_text *out,
                          ramet_error *err) {
    const rt_text_query *query = source->query;
    const rt_run *run = source->run;
    const rt_column_sidecar *indexed =
        run->segment && index ? rt_segment_index(run->segment, source->column->id, *index) : NULL;
    if (indexed && !indexed->written) indexed = NULL;
    out->phrases = rt_calloc(query->phrases.count, sizeof *out->phrases);
    if (!out->phrases) return rt_no_memory(err);
    out->count = query->phrases.count;
    finder self = {
        source,
        {source->bases, indexed ? &indexed->sidecar : NULL, run->rows, query->language.len > 0},
        out,
        rt_calloc(query->terms.count, sizeof(rt_places *)),
        NULL};
    if (!self.places) return rt_no_memory(err);
    ramet_status status = indexed ? read_index(&self, err) : read_text(&self, err);
    for (size_t i = 0; i < out->count && status == RAMET_OK; i++) {
        const rt_phrase *phrase = &query->phrases.items[i];
        if (out->phrases[i].matches) continue;
        status = rt_matches_of_phrase(&query->words.items[phrase->first], phrase->count,
                                      self.places, out->lengths, &out->phrases[i].matches, err);
    }
    rt_unref_array(self.places, query->terms.count);
    rt_free(self.suspects);
    return status == RAMET_OK ? discount_deleted(run, out, err) : status;
}

void rt_found_text_release(rt_found_text *found) {
    for (size_t i = 0; i < found->count; i++) rt_unref(found->phrases[i].matches);
    rt_free(found->phrases);
    rt_unref(found->lengths);
}
