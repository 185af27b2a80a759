/* Turning the statistics of one of our chunks into zones. */
#include "format/parquet/reader.h"

static ramet_status bad_statistics(ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the statistics are malformed");
}

/* Adds a zone's two bounds to `values`, and marks it as waiting for them. */
static ramet_status add_bounds(const rt_pq_node *leaf, rt_bytes min, rt_bytes max,
                               rt_pq_values *values, rt_zone *zone, ramet_error *err) {
    const rt_pq_storage *storage = &leaf->storage;
    if (leaf->type->id == RT_NULL || (storage->physical != RT_PQ_BYTE_ARRAY &&
                                      (min.len != storage->width || max.len != storage->width))) {
        return bad_statistics(err);
    }
    zone->min.kind = RAMET_VALUE_BOOL;
    return rt_pq_values_add(values, storage, min) && rt_pq_values_add(values, storage, max)
               ? RAMET_OK
               : rt_no_memory(err);
}

static ramet_status bound_at(const rt_column *bounds, size_t row, rt_arena *arena, ramet_value *out,
                             ramet_error *err) {
    ramet_value borrowed;
    ramet_status status = rt_column_value(bounds, row, arena, &borrowed, err);
    return status == RAMET_OK ? rt_value_copy(&borrowed, arena, out, err) : status;
}

/* Bounds become values the way that rows do, so that the two cannot disagree. */
static ramet_status set_bounds(const rt_pq_node *leaf, rt_pq_values *values, rt_arena *arena,
                               rt_zone *zones, size_t count, ramet_error *err) {
    if (values->count == 0) return RAMET_OK;
    rt_column *bounds = NULL;
    ramet_status status = rt_pq_column_of(leaf, values, &bounds, err);
    for (size_t i = 0, row = 0; i < count && status == RAMET_OK; i++) {
        if (zones[i].min.kind == RAMET_VALUE_NULL) continue;
        status = bound_at(bounds, row++, arena, &zones[i].min, err);
        if (status == RAMET_OK) status = bound_at(bounds, row++, arena, &zones[i].max, err);
    }
    rt_unref(bounds);
    return status;
}

static ramet_status read_column_index(const rt_pq_view *view, rt_zone *zones, size_t count,
                                      rt_pq_values *values, ramet_error *err) {
    rt_buffer bytes = {0};
    rt_arena arena = {0};
    rt_pq_column_index index;
    ramet_status status = rt_pq_block_read(view, RT_PQ_BLOCK_BOUNDS, &bytes, err);
    if (status != RAMET_OK) return status;
    status = rt_pq_column_index_parse((rt_bytes){bytes.data, bytes.len}, &arena, &index, err);
    if (status == RAMET_OK && (index.all_null.count != count || index.mins.count != count ||
                               index.maxes.count != count || index.null_counts.count != count)) {
        status = bad_statistics(err);
    }
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        zones[i].null_count = index.null_counts.items[i];
        if ((uint64_t)zones[i].null_count > zones[i].count) {
            status = bad_statistics(err);
        } else if (!index.all_null.items[i]) {
            status = add_bounds(view->node, index.mins.items[i], index.maxes.items[i], values,
                                &zones[i], err);
        }
    }
    rt_arena_release(&arena);
    rt_buffer_release(&bytes);
    return status;
}

ramet_status rt_pq_zones(const rt_pq_view *view, bool per_page, rt_arena *arena, rt_zone **zones,
                         size_t *count, ramet_error *err) {
    const rt_pq_statistics *statistics = &view->leaves->meta.statistics;
    /* The pages of a chunk with an exact copy may hold other values than it does. */
    bool described = view->node->child_count == 0 && !rt_pq_has_exact_copy(view);
    rt_pq_leaf_index *index = NULL;
    ramet_status status = per_page && described ? rt_pq_index_load(view, &index, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    size_t found = index ? index->page_count : 1;
    rt_zone *result = rt_arena_alloc(arena, found, sizeof *result);
    if (!result) return rt_no_memory(err);
    *result = (rt_zone){.count = view->rows, .null_count = (int64_t)view->info->null_count};
    for (size_t i = 0; index && i < found; i++) {
        result[i].first = index->pages[i].first_row;
        result[i].count = index->pages[i + 1].first_row - result[i].first;
        result[i].null_count = view->info->null_count ? -1 : 0;
    }
    rt_pq_values values = {0};
    if (index && view->info->blocks[RT_PQ_BLOCK_BOUNDS].len > 0) {
        status = read_column_index(view, result, found, &values, err);
    } else if (!index && described && RT_PQ_HAS(statistics, RT_PQ_STATS_MIN) &&
               RT_PQ_HAS(statistics, RT_PQ_STATS_MAX)) {
        status = add_bounds(view->node, statistics->min, statistics->max, &values, result, err);
    }
    if (status == RAMET_OK) status = set_bounds(view->node, &values, arena, result, found, err);
    rt_pq_values_release(&values);
    if (status != RAMET_OK) return status;
    *zones = result;
    *count = found;
    return RAMET_OK;
}
