#include "search/search.h"

#include "read/lookup.h"
#include "search/scope.h"

enum {
    DEFAULT_K = 10,
    /* A hybrid search fuses this many rows from each side, or four times k if that is more. */
    FUSED_ROWS = 100
};

/* ---- Ranking ---- */

static void release_rankings(rt_ranking *rankings, size_t count) {
    for (size_t i = 0; rankings && i < count; i++) rt_ranking_release(&rankings[i]);
    rt_free(rankings);
}

/* The caller releases `*out`, also on failure. */
static ramet_status start_rankings(const rt_table *table, size_t count, uint64_t depth,
                                   rt_ranking **out, ramet_error *err) {
    rt_totals totals = {0};
    rt_table_total(table, &totals);
    *out = rt_calloc(count, sizeof **out);
    ramet_status status = *out ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = rt_ranking_start(&(*out)[i], RT_MIN(depth, totals.live_rows), err);
    }
    return status;
}

static ramet_status rank_hybrid(const rt_scope *scope, const ramet_search_options *search,
                                rt_ranking *out, ramet_error *err) {
    size_t count = search->vector_count;
    uint64_t depth = RT_MAX(4 * (uint64_t)search->k, FUSED_ROWS);
    const double *weights = search->weights ? search->weights : (const double[]){1, 1};
    for (size_t i = 0; i < 2; i++) {
        if (weights[i] >= 0 && weights[i] <= RT_MAX_WEIGHT && (weights[0] > 0 || weights[1] > 0))
            continue;
        return rt_fail(err, RAMET_INVALID,
                       "the weights of vector and text are from 0 to %g, and not both 0",
                       RT_MAX_WEIGHT);
    }
    rt_ranking *sides = NULL; /* One for each vector, then the text's. */
    ramet_status status = start_rankings(scope->table, count + 1, depth, &sides, err);
    if (status == RAMET_OK && weights[0] > 0) status = rt_rank_vectors(scope, search, sides, err);
    if (status == RAMET_OK && weights[1] > 0)
        status = rt_rank_text(scope, search, &sides[count], err);
    for (size_t i = 0; i <= count && status == RAMET_OK; i++) rt_ranking_sort(&sides[i]);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = rt_ranking_fuse(&sides[i], &sides[count], weights, &out[i], err);
    }
    release_rankings(sides, count + 1);
    return status;
}

/* ---- The result ---- */

/* Gathered rows, and the columns that the search adds to them. */
typedef struct {
    rt_stream stream;
    rt_stream *rows;
    rt_column *added[2];
    size_t added_count;
    size_t position;
} result;

static void destroy_result(void *object) {
    result *self = object;
    rt_field_release(&self->stream.schema);
    rt_unref(self->rows);
    for (size_t i = 0; i < RT_COUNT(self->added); i++) rt_unref(self->added[i]);
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    result *self = (result *)stream;
    rt_column *rows = NULL;
    rt_column *batch = NULL;
    ramet_status status = self->rows->next(self->rows, &rows, err);
    if (status == RAMET_OK && rows) {
        status = rt_column_new(stream->schema.type, rows->length, &batch, err);
    }
    if (status == RAMET_OK && rows) {
        size_t own = rows->type->child_count;
        for (size_t i = 0; i < own; i++) batch->children[i] = rt_ref(rows->children[i]);
        for (size_t i = 0; i < self->added_count && status == RAMET_OK; i++) {
            status = rt_column_slice(self->added[i], self->position, rows->length,
                                     &batch->children[own + i], err);
        }
        self->position += rows->length;
    }
    rt_unref(rows);
    if (status == RAMET_OK) {
        *out = batch;
    } else {
        rt_unref(batch);
    }
    return status;
}

static ramet_status extend_schema(result *self, const rt_field *added, ramet_error *err) {
    rt_field schema = self->rows->schema;
    size_t own = schema.type->child_count;
    for (size_t i = 0; i < self->added_count; i++) {
        if (rt_type_find(schema.type, added[i].name) < 0) continue;
        return rt_fail(err, RAMET_INVALID,
                       "a search adds the column \"%s\"; leave the table's own out of the columns",
                       added[i].name);
    }
    rt_field *fields = rt_malloc_array(own + self->added_count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    rt_copy(fields, schema.type->children, own * sizeof *fields);
    rt_copy(fields + own, added, self->added_count * sizeof *fields);
    ramet_status status = rt_struct_type(fields, own + self->added_count, &schema.type, err);
    rt_free(fields);
    if (status != RAMET_OK) return status;
    status = rt_field_copy(&schema, &self->stream.schema, err);
    rt_unref(schema.type);
    return status;
}

/* Sorts the rankings, and lays their hits from `offset` on end to end. */
static void list_hits(result *self, rt_ranking *rankings, size_t count, size_t offset, bool scored,
                      rt_pick *picks) {
    float *values = (float *)self->added[0]->values.data;
    int32_t *queries = (int32_t *)self->added[1]->values.data;
    for (size_t q = 0; q < count; q++) {
        rt_ranking_sort(&rankings[q]);
        for (size_t i = offset; i < rankings[q].count; i++) {
            rt_hit hit = rankings[q].hits[i];
            *picks++ = hit.row;
            *values++ = (float)(scored ? -hit.cost : hit.cost);
            *queries++ = (int32_t)q;
        }
    }
}

static ramet_status make_result(const rt_scope *scope, const rt_columns *columns,
                                rt_ranking *rankings, size_t count, size_t offset, bool scored,
                                rt_stream **out, ramet_error *err) {
    const rt_field added[] = {
        {.name = scored ? "_score" : "_distance", .type = rt_type_of(RT_FLOAT32)},
        {.name = "_query", .type = rt_type_of(RT_INT32)}};
    size_t total = 0;
    for (size_t q = 0; q < count; q++)
        total += rankings[q].count - RT_MIN(offset, rankings[q].count);
    rt_pick *picks = rt_malloc_array(total, sizeof *picks);
    result *self = rt_object_new(sizeof *self, destroy_result);
    ramet_status status = picks && self ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < RT_COUNT(added) && status == RAMET_OK; i++) {
        status = rt_column_new(added[i].type, total, &self->added[i], err);
        if (status != RAMET_OK) break;
        status = rt_buffer_new(total * added[i].type->width, &self->added[i]->values, err);
    }
    if (status == RAMET_OK) {
        self->stream.next = next_batch;
        self->added_count = count > 1 ? 2 : 1;
        list_hits(self, rankings, count, offset, scored, picks);
        status = rt_table_gather(scope->bases, scope->table, columns, picks, total, false,
                                 &self->rows, err);
    }
    if (status == RAMET_OK) status = extend_schema(self, added, err);
    rt_free(picks);
    if (status == RAMET_OK) {
        *out = &self->stream;
    } else {
        rt_unref(self);
    }
    return status;
}

ramet_status rt_table_search(const rt_bases *bases, const rt_table *table,
                             const rt_columns *columns, const ramet_search_options *search,
                             const ramet_read_options *options, rt_stream **out, ramet_error *err) {
    bool by_text = search->text || search->query;
    if (!search->vectors && !by_text) {
        return rt_fail(err, RAMET_INVALID, "a search needs a vector, text, or both");
    }
    ramet_search_options query = *search;
    if (query.k == 0) query.k = DEFAULT_K;
    query.k += RT_MIN(query.offset, UINT32_MAX - query.k);
    if (query.vector_count == 0 || !query.vectors) query.vector_count = 1;
    if (query.vector_count > INT32_MAX)
        return rt_fail(err, RAMET_INVALID, "too many query vectors");
    const rt_scope scope = {bases,
                            table,
                            columns,
                            {.size = sizeof scope.filter,
                             .where = options->where,
                             .params = options->params,
                             .param_count = options->param_count},
                            NULL};
    rt_ranking *rankings = NULL;
    ramet_status status = start_rankings(table, query.vector_count, query.k, &rankings, err);
    if (status == RAMET_OK) {
        status = !by_text         ? rt_rank_vectors(&scope, &query, rankings, err)
                 : !query.vectors ? rt_rank_text(&scope, &query, rankings, err)
                                  : rank_hybrid(&scope, &query, rankings, err);
    }
    if (status == RAMET_OK) {
        status = make_result(&scope, columns, rankings, query.vector_count, query.offset, by_text,
                             out, err);
    }
    release_rankings(rankings, query.vector_count);
    return status;
}
