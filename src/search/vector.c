/* A search by vector: its column, its queries, and whether an index serves it. */
#include <math.h>

#include "search/indexed.h"
#include "search/ivf/cover.h"
#include "search/vectors.h"

static const double DEFAULT_RECALL = 0.95;

static int vector_fitness(const rt_column_def *column) {
    const rt_type *type = column->field.type;
    if (!rt_holds_vectors(type)) return 0;
    if (rt_vector_index_of(column)) return 5;
    return (rt_is_float(type->children[0].type->id) ? 3 : 1) + (type->id == RT_FIXED_LIST);
}

/* Checks the queries, and copies them to where loads are aligned, at length 1 for cosine. */
static ramet_status prepare_queries(const ramet_search_options *options, float *out,
                                    ramet_error *err) {
    size_t dimensions = options->dimensions;
    for (size_t q = 0; q < options->vector_count; q++) {
        const float *query = options->vectors + q * dimensions;
        double square = 0;
        for (size_t i = 0; i < dimensions; i++) {
            square += (double)query[i] * query[i];
            if (isfinite(query[i])) continue;
            return rt_fail(err, RAMET_INVALID, "query vector %zu has %s at index %zu", q,
                           isnan(query[i]) ? "NaN" : "an infinity", i);
        }
        double length = options->metric == RAMET_METRIC_COSINE && square > 0 ? sqrt(square) : 1;
        for (size_t i = 0; i < dimensions; i++)
            out[q * dimensions + i] = (float)(query[i] / length);
    }
    return RAMET_OK;
}

static ramet_status check_options(const rt_column_def *column, const ramet_search_options *options,
                                  ramet_error *err) {
    const rt_type *type = column->field.type;
    if (type->id == RT_FIXED_LIST && (size_t)type->size != options->dimensions) {
        return rt_wrong_vector_size(column, (size_t)type->size, options->dimensions, err);
    }
    if (options->dimensions == 0) return rt_fail(err, RAMET_INVALID, "the query vector is empty");
    if (options->dimensions > SIZE_MAX / sizeof(double) / options->vector_count) {
        return rt_fail(err, RAMET_INVALID, "the query vectors are too large");
    }
    if (!(options->recall >= 0 && options->recall <= 1)) {
        return rt_fail(err, RAMET_INVALID, "recall is a share, such as 0.95, not %g",
                       options->recall);
    }
    if ((unsigned)options->metric > RAMET_METRIC_DOT) {
        return rt_fail(err, RAMET_INVALID, "there is no metric %d", (int)options->metric);
    }
    return RAMET_OK;
}

ramet_status rt_rank_vectors(const rt_scope *scope, const ramet_search_options *options,
                             rt_ranking *rankings, ramet_error *err) {
    static const rt_column_choice choice = {"vector_column", "lists of floats, int8 or uint8",
                                            vector_fitness};
    rt_vector_search search = {.scope = scope, .rankings = rankings};
    ramet_status status =
        rt_scope_column(scope, options->vector_column, &choice, &search.column, err);
    if (status == RAMET_OK) status = check_options(search.column, options, err);
    if (status == RAMET_OK) status = rt_kernel_choose(&search.kernel, err);
    if (status != RAMET_OK) return status;
    rt_buffer queries = {0};
    status =
        rt_buffer_new(options->vector_count * options->dimensions * sizeof(float), &queries, err);
    if (status == RAMET_OK) status = prepare_queries(options, (float *)queries.data, err);
    search.job = (rt_distance_job){.metric = options->metric,
                                   .dimensions = options->dimensions,
                                   .number = rt_number_of(search.column->field.type),
                                   .queries = (const float *)queries.data,
                                   .query_count = options->vector_count};
    const rt_index *index = rt_vector_index_of(search.column);
    double recall = options->recall > 0 ? options->recall : DEFAULT_RECALL;
    bool indexed =
        index && rt_index_metric(index) == options->metric && !options->exact && recall < 1;
    if (status == RAMET_OK) {
        status = indexed ? rt_indexed_rank(&search, recall, err)
                         : rt_exact_rank(&search, NULL, NULL, err);
    }
    rt_buffer_release(&queries);
    return status;
}
