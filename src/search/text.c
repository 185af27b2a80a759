/* A search by text. Each run first gives the matches of the query's phrases, from its index or by
 * reading its text. Statistics count the live rows that have a phrase, whatever the filter, and
 * each row adds up its phrases in one order. So a score depends only on what the table holds, not
 * on how.
 */
#include <stdlib.h>

#include "base/env.h"
#include "base/pool.h"
#include "expr/datum.h"
#include "search/scope.h"
#include "search/text/score.h"

enum {
    MAX_COLUMNS = 64,
    SHARED_POSTINGS = 1 << 20 /* Fewer are scored before another thread could help. */
};

typedef struct {
    const rt_column_def *column;
    const rt_index *index; /* Or NULL. */
    double weight;
    rt_text_query query;
} searched_column;

typedef struct {
    const rt_scope *scope;
    searched_column *columns;
    size_t column_count;
    rt_found_text *found; /* For each run, one for each column. Zeros if it has no live row. */
    uint64_t postings;
    rt_scoring scoring;
} text_search;

/* ---- Columns ---- */

static const rt_index *text_index_of(const rt_column_def *column) {
    const rt_index like = rt_column_index_of(column, RAMET_INDEX_TEXT);
    return rt_indexes_find(column->indexes, &like);
}

static int text_fitness(const rt_column_def *column) {
    if (column->blob || !rt_holds_text(column->field.type)) return 0;
    return text_index_of(column) ? 3 : 1 + rt_is_string(rt_plain_type(column->field.type)->id);
}

static ramet_status start_column(text_search *search, const ramet_search_options *options,
                                 size_t place, ramet_error *err) {
    static const rt_column_choice choice = {"text_column", "text", text_fitness};
    searched_column *self = &search->columns[place];
    bool listed = options->text_column_count > 0;
    ramet_status status =
        rt_scope_column(search->scope, listed ? options->text_columns[place] : options->text_column,
                        &choice, &self->column, err);
    if (status != RAMET_OK) return status;
    const char *name = self->column->field.name;
    for (size_t i = 0; i < place; i++) {
        if (search->columns[i].column != self->column) continue;
        return rt_fail(err, RAMET_INVALID, "the text column \"%s\" is named twice", name);
    }
    self->weight = listed && options->text_weights ? options->text_weights[place] : 1;
    if (!(self->weight >= 1 / RT_MAX_WEIGHT && self->weight <= RT_MAX_WEIGHT)) {
        return rt_fail(err, RAMET_INVALID, "the weight of \"%s\" must be from %g to %g, not %g",
                       name, 1 / RT_MAX_WEIGHT, RT_MAX_WEIGHT, self->weight);
    }
    self->index = text_index_of(self->column);
    rt_bytes language = self->index ? self->index->parameters : (rt_bytes){0};
    if (!rt_language_known(language)) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "this build lacks the language \"%.*s\" of the text index of \"%s\"",
                       (int)RT_MIN(language.len, 40), (const char *)language.data, name);
    }
    return rt_text_query_parse(&self->query, language,
                               rt_str(options->query ? options->query : options->text),
                               options->query != NULL, err);
}

/* ---- Statistics ---- */

static ramet_status find_in_run(void *context, size_t index, ramet_error *err) {
    const text_search *search = context;
    const rt_run *run = search->scope->table->runs.items[index / search->column_count];
    const searched_column *column = &search->columns[index % search->column_count];
    const rt_text_source source = {search->scope->bases, run, column->column, &column->query};
    if (rt_run_live(run) == 0) return RAMET_OK;
    return rt_find_text(&source, column->index, &search->found[index], err);
}

static void weigh(text_search *search, rt_score_part *part, double factor) {
    uint64_t holders = 0;
    uint64_t documents = 0;
    uint64_t tokens = 0;
    for (size_t r = 0; r < search->scope->table->runs.count; r++) {
        const rt_found_text *found = &search->found[r * search->column_count + part->column];
        holders += found->count ? found->phrases[part->phrase].live : 0;
        documents += found->documents;
        tokens += found->tokens;
    }
    search->postings += holders;
    rt_score_part_weigh(part, factor, holders, documents, tokens);
}

static void list_parts(text_search *search, rt_score_part *parts) {
    size_t next = search->scoring.required * search->column_count;
    for (size_t c = 0; c < search->column_count; c++) {
        const searched_column *column = &search->columns[c];
        for (size_t i = 0, required = 0; i < column->query.phrases.count; i++) {
            const rt_phrase *phrase = &column->query.phrases.items[i];
            size_t place =
                phrase->demand == RT_MUST_HAVE ? required++ * search->column_count + c : next++;
            parts[place] = (rt_score_part){.demand = phrase->demand, .column = c, .phrase = i};
            weigh(search, &parts[place], phrase->scores ? column->weight : 0);
        }
    }
}

static int lightest_first(const void *left, const void *right) {
    double a = (*(const rt_score_part *const *)left)->weight;
    double b = (*(const rt_score_part *const *)right)->weight;
    return (a > b) - (a < b);
}

/* ---- Scores ---- */

static ramet_status score_stretch(void *context, const rt_stretch *stretch, ramet_error *err) {
    text_search *search = context;
    return rt_score_stretch(&search->scoring, &search->found[stretch->run * search->column_count],
                            stretch, search->scope->table->runs.items[stretch->run]->deleted, err);
}

static ramet_status score_run(void *context, size_t index, ramet_error *err) {
    const text_search *search = context;
    const rt_run *run = search->scope->table->runs.items[index];
    const rt_stretch all = {(uint32_t)index, 0, run->rows, run->rows, {0}};
    return rt_run_live(run) ? score_stretch(context, &all, err) : RAMET_OK;
}

static ramet_status score(text_search *search, ramet_error *err) {
    const rt_scope *scope = search->scope;
    if (scope->filter.where || scope->filter.param_count)
        return rt_scope_visit(scope, NULL, score_stretch, search, err);
    ramet_status status = rt_progress("search", 0, 0, err);
    if (status != RAMET_OK) return status;
    return rt_parallel(search->postings < SHARED_POSTINGS ? RT_POOL_NONE : RT_POOL_CPU,
                       scope->table->runs.count, score_run, search, err);
}

static ramet_status rank(text_search *search, ramet_error *err) {
    rt_scoring *scoring = &search->scoring;
    scoring->column_count = search->column_count;
    scoring->required = search->columns->query.required;
    for (size_t c = 0; c < search->column_count; c++)
        scoring->part_count += search->columns[c].query.phrases.count;
    size_t found_count = search->scope->table->runs.count * search->column_count;
    search->found = rt_calloc(found_count, sizeof *search->found);
    rt_score_part *parts = rt_calloc(scoring->part_count, sizeof *parts);
    scoring->parts = parts;
    scoring->by_weight = rt_malloc_array(scoring->part_count, sizeof(rt_score_part *));
    ramet_status status = search->found && parts && scoring->by_weight
                              ? rt_parallel(RT_POOL_CPU, found_count, find_in_run, search, err)
                              : rt_no_memory(err);
    if (status == RAMET_OK) {
        list_parts(search, parts);
        for (size_t i = 0; i < scoring->part_count; i++) scoring->by_weight[i] = &parts[i];
        qsort(scoring->by_weight, scoring->part_count, sizeof(rt_score_part *), lightest_first);
        rt_lock_init(&scoring->lock, NULL);
        status = score(search, err);
        rt_lock_destroy(&scoring->lock);
    }
    for (size_t i = 0; search->found && i < found_count; i++)
        rt_found_text_release(&search->found[i]);
    rt_free(search->found);
    rt_free(scoring->by_weight);
    rt_free(parts);
    return status;
}

ramet_status rt_rank_text(const rt_scope *scope, const ramet_search_options *options,
                          rt_ranking *ranking, ramet_error *err) {
    if (options->text && options->query)
        return rt_fail(err, RAMET_INVALID, "a search takes text or a query, not both");
    if (options->text_column_count && (options->text_column || !options->text_columns))
        return rt_fail(err, RAMET_INVALID, "name either one text column or a list of them");
    if (options->text_column_count > MAX_COLUMNS)
        return rt_fail(err, RAMET_INVALID, "a search takes at most %d text columns", MAX_COLUMNS);
    text_search search = {.scope = scope,
                          .column_count = RT_MAX(options->text_column_count, 1),
                          .scoring.ranking = ranking};
    search.columns = rt_calloc(search.column_count, sizeof *search.columns);
    if (!search.columns) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < search.column_count && status == RAMET_OK; i++)
        status = start_column(&search, options, i, err);
    if (status == RAMET_OK) status = rank(&search, err);
    for (size_t i = 0; i < search.column_count; i++)
        rt_text_query_release(&search.columns[i].query);
    rt_free(search.columns);
    return status;
}
