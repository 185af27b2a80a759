#include "search/scope.h"

#include "base/env.h"
#include "base/pool.h"

/* A selector serves one thread, so stretches are listed in waves, and each wave is shared out. */
enum { WAVE = 128 };

typedef struct {
    rt_selector *selector;
    rt_stretch_fn visit;
    void *context;
    size_t count;
    rt_stretch stretches[WAVE];
} wave;

static ramet_status visit_one(void *context, size_t index, ramet_error *err) {
    wave *work = context;
    rt_stretch *stretch = &work->stretches[index];
    ramet_status status = rt_selector_refine(work->selector, stretch, err);
    if (status == RAMET_OK && stretch->count) status = work->visit(work->context, stretch, err);
    rt_stretch_release(stretch);
    return status;
}

ramet_status rt_scope_visit(const rt_scope *scope, const rt_column_def *column, rt_stretch_fn visit,
                            void *context, ramet_error *err) {
    wave work = {.visit = visit, .context = context};
    const rt_columns columns = {.items = &column, .count = column != NULL};
    ramet_status status =
        rt_selector_new(scope->bases, scope->table, &scope->filter, &columns, &work.selector, err);
    if (status == RAMET_OK) rt_selector_only(work.selector, scope->only);
    uint64_t rows = 0;
    for (bool more = true; more && status == RAMET_OK;) {
        status = rt_progress("search", rows, 0, err);
        for (work.count = 0; work.count < WAVE && status == RAMET_OK; work.count++) {
            status = rt_selector_next(work.selector, &work.stretches[work.count], &more, err);
            if (status != RAMET_OK || !more) break;
            rows += work.stretches[work.count].count;
        }
        if (status == RAMET_OK)
            status = rt_parallel(RT_POOL_CPU, work.count, visit_one, &work, err);
        for (size_t i = 0; i < work.count; i++) rt_stretch_release(&work.stretches[i]);
    }
    rt_unref(work.selector);
    return status;
}

ramet_status rt_searchable_columns(const rt_schema *schema, rt_columns *out, ramet_error *err) {
    ramet_status status = rt_columns_all(out, schema, err);
    for (uint32_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        const rt_column_def *column = &schema->columns[i];
        for (size_t j = 0; j < rt_indexes_count(column->indexes) && status == RAMET_OK; j++) {
            const rt_index *index = &column->indexes->items[j];
            rt_field_path path;
            if (index->kind == RAMET_INDEX_BTREE || index->path.len == 0 ||
                !rt_field_path_decode(column->field.type, index->path, &path)) {
                continue;
            }
            path = rt_field_path_under(i, &path);
            const rt_column_def *field = NULL;
            status = rt_schema_field_at(schema, &path, &field, err);
            if (status == RAMET_OK && !rt_vec_push(out, field)) status = rt_no_memory(err);
        }
    }
    return status;
}

static ramet_status choose(const rt_schema *schema, const rt_column_choice *choice,
                           const rt_column_def **out, ramet_error *err) {
    const rt_column_def *best = NULL;
    const rt_column_def *rival = NULL;
    int best_fitness = 0;
    rt_columns candidates = {0};
    ramet_status status = rt_searchable_columns(schema, &candidates, err);
    for (size_t i = 0; i < candidates.count; i++) {
        int fitness = choice->fitness(candidates.items[i]);
        if (fitness > best_fitness) {
            best = candidates.items[i];
            best_fitness = fitness;
            rival = NULL;
        } else if (best && !rival && fitness == best_fitness) {
            rival = candidates.items[i];
        }
    }
    rt_free(candidates.items);
    if (status != RAMET_OK) return status;
    if (!best) {
        return rt_fail(err, RAMET_INVALID, "table \"%s\" has no column of %s to search",
                       schema->name, choice->holds);
    }
    if (rival) {
        return rt_fail(err, RAMET_INVALID,
                       "table \"%s\" has several columns to search, such as \"%s\" and \"%s\"; "
                       "name one with %s",
                       schema->name, best->field.name, rival->field.name, choice->option);
    }
    *out = best;
    return RAMET_OK;
}

ramet_status rt_scope_column(const rt_scope *scope, const char *name,
                             const rt_column_choice *choice, const rt_column_def **out,
                             ramet_error *err) {
    const rt_schema *schema = scope->table->schema;
    if (!name) return choose(schema, choice, out, err);
    const rt_column_def *column = NULL;
    ramet_status status = rt_schema_find_field(schema, name, RAMET_NOT_FOUND, &column, err);
    if (status != RAMET_OK) return status;
    if (choice->fitness(column) == 0) {
        return rt_fail(err, RAMET_INVALID, "cannot search %scolumn \"%s\": %s takes a column of %s",
                       column->blob ? "blob " : "", name, choice->option, choice->holds);
    }
    *out = column;
    return RAMET_OK;
}
