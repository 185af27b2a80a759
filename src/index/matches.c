#include "index/matches.h"

rt_lengths *rt_lengths_new(size_t rows) {
    return rt_object_new(sizeof(rt_lengths) + rows * sizeof(uint32_t), NULL);
}

void rt_lengths_total(rt_lengths *lengths, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        lengths->documents += lengths->items[row] != 0;
        lengths->tokens += lengths->items[row];
    }
}

rt_matches *rt_matches_new(size_t most) {
    size_t bytes = sizeof(rt_matches) + most * sizeof(rt_posting) +
                   (most / RT_PEAK_POSTINGS + 1) * sizeof(rt_peak);
    rt_matches *matches = rt_object_new(bytes, NULL);
    if (!matches) return NULL;
    matches->bytes = bytes;
    matches->peaks = (rt_peak *)&matches->items[most];
    return matches;
}

static void raise_peak(rt_peak *peak, uint32_t frequency, uint32_t length) {
    uint32_t *shortest = &peak->shortest[RT_MIN(frequency, RT_PEAK_FREQUENCIES) - 1];
    *shortest = RT_MIN(*shortest, length);
    peak->frequency = RT_MAX(peak->frequency, frequency);
}

void rt_matches_finish(rt_matches *matches, const rt_lengths *lengths) {
    rt_peak none = {.frequency = 0};
    memset(none.shortest, 0xff, sizeof none.shortest);
    rt_peak all = none;
    for (size_t first = 0; first < matches->count; first += RT_PEAK_POSTINGS) {
        rt_peak block = none;
        for (size_t i = first; i < RT_MIN(first + RT_PEAK_POSTINGS, matches->count); i++)
            raise_peak(&block, matches->items[i].frequency, lengths->items[matches->items[i].row]);
        for (size_t i = 0; i < RT_PEAK_FREQUENCIES; i++)
            all.shortest[i] = RT_MIN(all.shortest[i], block.shortest[i]);
        all.frequency = RT_MAX(all.frequency, block.frequency);
        matches->peaks[first / RT_PEAK_POSTINGS] = block;
    }
    matches->peak = all;
}

static void destroy_places(void *object) { rt_free(((rt_places *)object)->list.items); }

rt_places *rt_places_new(void) { return rt_object_new(sizeof(rt_places), destroy_places); }

/* Keeps the starts that have one of `places` at `offset` from them, and gives their count. */
static size_t keep_followed(uint64_t *starts, size_t count, const rt_places *places,
                            uint32_t offset) {
    const uint64_t *items = places->list.items;
    size_t end = places->list.count;
    /* A stride of about the gap between two starts lands near the next one. */
    size_t stride = end / (count + 1) + 1;
    size_t kept = 0;
    for (size_t i = 0, at = 0; i < count && at < end; i++) {
        uint64_t wanted = starts[i] + offset;
        while (at + stride < end && items[at + stride] <= wanted) at += stride;
        for (size_t left = RT_MIN(stride, end - at); left > 1; left -= left / 2)
            at += (items[at + left / 2] <= wanted) * (left / 2);
        starts[kept] = starts[i];
        kept += items[at] == wanted;
    }
    return kept;
}

ramet_status rt_matches_of_phrase(const rt_phrase_word *words, size_t count,
                                  rt_places *const *places, const rt_lengths *lengths,
                                  rt_matches **out, ramet_error *err) {
    const rt_phrase_word *rarest = words;
    for (size_t i = 1; i < count; i++) {
        if (places[words[i].term]->list.count < places[rarest->term]->list.count)
            rarest = &words[i];
    }
    const rt_places *few = places[rarest->term];
    uint64_t *starts = rt_malloc_array(few->list.count, sizeof *starts);
    if (!starts) return rt_no_memory(err);
    size_t found = 0;
    for (size_t i = 0; i < few->list.count; i++) {
        starts[found] = few->list.items[i] - rarest->offset;
        found += (uint32_t)few->list.items[i] >= rarest->offset;
    }
    for (const rt_phrase_word *word = words; word < words + count; word++) {
        if (word != rarest) found = keep_followed(starts, found, places[word->term], word->offset);
    }
    rt_matches *matches = rt_matches_new(found);
    for (size_t i = 0; matches && i < found; i++)
        rt_matches_add(matches, (uint32_t)(starts[i] >> 32), 1);
    rt_free(starts);
    if (!matches) return rt_no_memory(err);
    rt_matches_finish(matches, lengths);
    *out = matches;
    return RAMET_OK;
}
