/* BM25. Each run first gives the postings of the query's words, from its index or by reading its
 * text. Statistics count the live rows that have a word, whatever the filter, and each row adds up
 * its words in one order. So a score depends only on what the table holds, not on how. */
#include <math.h>

#include "base/lock.h"
#include "base/pool.h"
#include "base/text.h"
#include "expr/datum.h"
#include "index/text.h"
#include "search/scope.h"

#define K1 1.2
#define B 0.75

/* What one run holds of the query. Deleted rows have no postings. */
typedef struct {
    rt_postings *postings; /* For each word. */
    rt_buffer lengths;     /* Of each row, as uint32_t. */
    uint64_t documents;
    uint64_t tokens;
} run_text;

typedef struct {
    const rt_scope *scope;
    const rt_column_def *column;
    rt_map words; /* The index of each distinct word of the query. */
    run_text *runs;
    double *weights; /* For each word. */
    double mean_length;
    rt_lock lock; /* Guards the ranking. */
    rt_ranking *ranking;
} text_search;

static size_t word_count(const text_search *search) { return search->words.entries.count; }

/* ---- Postings ---- */

typedef struct {
    const rt_map *words;
    run_text *text;
    uint32_t row;
} document;

static ramet_status count_token(void *context, rt_bytes token, ramet_error *err) {
    const document *doc = context;
    ((uint32_t *)doc->text->lengths.data)[doc->row]++;
    const uint64_t *word = rt_map_find(doc->words, token);
    if (!word) return RAMET_OK;
    rt_postings *list = &doc->text->postings[*word];
    if (list->count && list->items[list->count - 1].row == doc->row) {
        list->items[list->count - 1].frequency++;
        return RAMET_OK;
    }
    return rt_vec_push(list, (rt_posting){doc->row, 1}) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status read_text(const text_search *search, const rt_run *run, run_text *text,
                              ramet_error *err) {
    const rt_column_def *column = search->column;
    const rt_columns columns = {.items = &column, .count = 1};
    rt_run_reader reader = rt_run_reader_of(search->scope->bases, run);
    rt_tokenizer tokenizer = {0};
    document doc = {&search->words, text, 0};
    ramet_status status = rt_buffer_zeroed(run->rows * sizeof(uint32_t), &text->lengths, err);
    while (status == RAMET_OK && doc.row < run->rows) {
        uint32_t first = doc.row;
        uint32_t end = run->rows;
        rt_column *values = NULL;
        status = rt_run_stretch(&reader, &columns, first, &end, err);
        if (status == RAMET_OK) {
            status = rt_run_read(&reader, column, first, end - first, &values, err);
        }
        for (; status == RAMET_OK && doc.row < end; doc.row++) {
            rt_datum value;
            rt_datum_read(values, doc.row - first, &value);
            if (value.kind == RT_KIND_NULL || rt_bitmap_has(run->deleted, doc.row)) continue;
            status = rt_tokenize(&tokenizer, value.bytes, count_token, &doc, err);
        }
        rt_unref(values);
    }
    rt_tokenizer_release(&tokenizer);
    rt_run_reader_release(&reader);
    return status;
}

static void drop_deleted(rt_postings *list, const rt_bitmap *deleted) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!rt_bitmap_has(deleted, list->items[i].row)) list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static ramet_status read_index(const text_search *search, const rt_run *run,
                               const rt_sidecar *index, run_text *text, ramet_error *err) {
    const rt_bases *bases = search->scope->bases;
    ramet_status status = rt_text_lengths(bases, index, run->rows, &text->lengths, err);
    for (size_t i = 0; i < word_count(search) && status == RAMET_OK; i++) {
        status = rt_text_postings(bases, index, run->rows, rt_map_key(&search->words, i),
                                  &text->postings[i], err);
        if (status == RAMET_OK && run->deleted) drop_deleted(&text->postings[i], run->deleted);
    }
    return rt_expired_if_gone(status, err);
}

static ramet_status count_live(const rt_run *run, run_text *text, ramet_error *err) {
    const uint32_t *lengths = (const uint32_t *)text->lengths.data;
    uint64_t documents = 0;
    uint64_t tokens = 0;
    for (size_t row = 0; row < run->rows; row++) {
        documents += lengths[row] != 0;
        tokens += lengths[row];
    }
    rt_row_list deleted = {0};
    ramet_status status = rt_bitmap_subtract(run->deleted, NULL, &deleted, err);
    for (size_t i = 0; i < deleted.count; i++) {
        documents -= lengths[deleted.items[i]] != 0;
        tokens -= lengths[deleted.items[i]];
    }
    rt_free(deleted.items);
    text->documents = documents;
    text->tokens = tokens;
    return status;
}

static ramet_status load_run(void *context, size_t index, ramet_error *err) {
    const text_search *search = context;
    const rt_run *run = search->scope->table->runs.items[index];
    run_text *text = &search->runs[index];
    text->postings = rt_calloc(word_count(search), sizeof *text->postings);
    if (!text->postings) return rt_no_memory(err);
    const rt_column_sidecar *indexed =
        run->segment ? rt_segment_index(run->segment, search->column->id,
                                        rt_column_index_of(search->column, RAMET_INDEX_TEXT))
                     : NULL;
    if (rt_run_live(run) == 0 || (indexed && !indexed->written)) return RAMET_OK;
    ramet_status status = indexed ? read_index(search, run, &indexed->sidecar, text, err)
                                  : read_text(search, run, text, err);
    return status == RAMET_OK ? count_live(run, text, err) : status;
}

/* ---- Scores ---- */

static void weigh_words(text_search *search) {
    size_t run_count = search->scope->table->runs.count;
    uint64_t documents = 0;
    uint64_t tokens = 0;
    for (size_t r = 0; r < run_count; r++) {
        documents += search->runs[r].documents;
        tokens += search->runs[r].tokens;
    }
    search->mean_length = documents ? (double)tokens / (double)documents : 1;
    for (size_t i = 0; i < word_count(search); i++) {
        double holders = 0;
        for (size_t r = 0; r < run_count; r++) holders += (double)search->runs[r].postings[i].count;
        search->weights[i] =
            (K1 + 1) * log1p(((double)documents - holders + 0.5) / (holders + 0.5));
    }
}

/* The index of the first posting at or after `row`. */
static size_t seek(const rt_postings *list, uint32_t row) {
    size_t low = 0;
    for (size_t count = list->count; count > 0; count /= 2) {
        if (list->items[low + count / 2].row >= row) continue;
        low += count / 2 + 1;
        count--;
    }
    return low;
}

static void offer_scores(text_search *search, const rt_stretch *stretch, const double *scores) {
    double bar = INFINITY;
    for (size_t i = 0; i < stretch->count; i++) {
        uint32_t row = rt_stretch_row(stretch, i);
        double score = scores[row - stretch->first];
        if (!(score > 0) || -score > bar) continue;
        rt_lock_take(&search->lock);
        rt_ranking_offer(search->ranking, (rt_hit){-score, {stretch->run, row}});
        bar = rt_ranking_bar(search->ranking);
        rt_lock_drop(&search->lock);
    }
}

static ramet_status score_stretch(void *context, const rt_stretch *stretch, ramet_error *err) {
    text_search *search = context;
    const run_text *text = &search->runs[stretch->run];
    const uint32_t *lengths = (const uint32_t *)text->lengths.data;
    double per_token = K1 * B / search->mean_length;
    double *scores = NULL;
    for (size_t word = 0; word < word_count(search); word++) {
        const rt_postings *list = &text->postings[word];
        size_t end = seek(list, stretch->end);
        for (size_t i = seek(list, stretch->first); i < end; i++) {
            if (!scores) scores = rt_calloc(stretch->end - stretch->first, sizeof *scores);
            if (!scores) return rt_no_memory(err);
            rt_posting posting = list->items[i];
            double damping = K1 * (1 - B) + per_token * lengths[posting.row];
            scores[posting.row - stretch->first] +=
                search->weights[word] * posting.frequency / (posting.frequency + damping);
        }
    }
    if (scores) offer_scores(search, stretch, scores);
    rt_free(scores);
    return RAMET_OK;
}

/* ---- The query ---- */

static ramet_status add_word(void *context, rt_bytes token, ramet_error *err) {
    rt_map *words = context;
    bool added = false;
    uint64_t *index = rt_map_insert(words, token, &added);
    if (!index) return rt_no_memory(err);
    if (added) *index = words->entries.count - 1;
    return RAMET_OK;
}

static int text_fitness(const rt_column_def *column) {
    if (column->blob || !rt_is_string(rt_plain_type(column->field.type)->id)) return 0;
    return rt_column_has_index(column, RAMET_INDEX_TEXT) ? 2 : 1;
}

static ramet_status rank(text_search *search, ramet_error *err) {
    size_t run_count = search->scope->table->runs.count;
    search->runs = rt_calloc(run_count, sizeof *search->runs);
    search->weights = rt_calloc(word_count(search), sizeof *search->weights);
    ramet_status status = search->runs && search->weights ? RAMET_OK : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_parallel(RT_POOL_CPU, run_count, load_run, search, err);
    if (status == RAMET_OK) {
        weigh_words(search);
        rt_lock_init(&search->lock, NULL);
        status = rt_scope_visit(search->scope, NULL, score_stretch, search, err);
        rt_lock_destroy(&search->lock);
    }
    for (size_t r = 0; search->runs && r < run_count; r++) {
        run_text *text = &search->runs[r];
        for (size_t i = 0; text->postings && i < word_count(search); i++) {
            rt_free(text->postings[i].items);
        }
        rt_free(text->postings);
        rt_buffer_release(&text->lengths);
    }
    rt_free(search->runs);
    rt_free(search->weights);
    return status;
}

ramet_status rt_rank_text(const rt_scope *scope, const ramet_search_options *search,
                          rt_ranking *ranking, ramet_error *err) {
    static const rt_column_choice choice = {"text_column", "text", text_fitness};
    text_search state = {.scope = scope, .ranking = ranking};
    rt_tokenizer tokenizer = {0};
    rt_bytes query = rt_str(search->text);
    if (!rt_utf8_valid(query)) return rt_fail(err, RAMET_INVALID, "the query text is not UTF-8");
    ramet_status status = rt_scope_column(scope, search->text_column, &choice, &state.column, err);
    if (status == RAMET_OK) status = rt_tokenize(&tokenizer, query, add_word, &state.words, err);
    if (status == RAMET_OK) status = rank(&state, err);
    rt_tokenizer_release(&tokenizer);
    rt_map_release(&state.words);
    return status;
}
