#include "search/ranking.h"

#include <math.h>
#include <stdlib.h>

enum { RANK_CONSTANT = 60 };

ramet_status rt_ranking_start(rt_ranking *ranking, size_t capacity, ramet_error *err) {
    rt_hit *hits = rt_malloc_array(capacity, sizeof *hits);
    if (!hits) return rt_no_memory(err);
    *ranking = (rt_ranking){.hits = hits, .capacity = capacity};
    return RAMET_OK;
}

void rt_ranking_release(rt_ranking *ranking) {
    rt_free(ranking->hits);
    *ranking = (rt_ranking){0};
}

static int by_row(const void *left, const void *right) {
    rt_pick a = ((const rt_hit *)left)->row;
    rt_pick b = ((const rt_hit *)right)->row;
    return a.part != b.part ? (a.part > b.part) - (a.part < b.part)
                            : (a.row > b.row) - (a.row < b.row);
}

static int by_cost(const void *left, const void *right) {
    double a = ((const rt_hit *)left)->cost;
    double b = ((const rt_hit *)right)->cost;
    return a < b ? -1 : a > b ? 1 : by_row(left, right);
}

void rt_ranking_offer(rt_ranking *ranking, rt_hit hit) {
    rt_hit *heap = ranking->hits;
    size_t at = 0;
    if (ranking->count < ranking->capacity) {
        for (at = ranking->count++; at && by_cost(&heap[(at - 1) / 2], &hit) < 0;
             at = (at - 1) / 2) {
            heap[at] = heap[(at - 1) / 2];
        }
    } else {
        if (ranking->count == 0 || by_cost(&hit, heap) > 0) return;
        for (size_t child = 1; child < ranking->count; at = child, child = 2 * at + 1) {
            child += child + 1 < ranking->count && by_cost(&heap[child + 1], &heap[child]) > 0;
            if (by_cost(&heap[child], &hit) < 0) break;
            heap[at] = heap[child];
        }
    }
    heap[at] = hit;
}

double rt_ranking_bar(const rt_ranking *ranking) {
    return ranking->count && ranking->count == ranking->capacity ? ranking->hits[0].cost : INFINITY;
}

void rt_ranking_sort(rt_ranking *ranking) {
    qsort(ranking->hits, ranking->count, sizeof *ranking->hits, by_cost);
}

static void score_ranks(const rt_ranking *ranking, double weight, rt_hit *out) {
    for (size_t i = 0; i < ranking->count; i++) {
        out[i] = (rt_hit){-weight / (double)(RANK_CONSTANT + i + 1), ranking->hits[i].row};
    }
}

ramet_status rt_ranking_fuse(const rt_ranking *a, const rt_ranking *b, const double *weights,
                             rt_ranking *out, ramet_error *err) {
    size_t count = a->count + b->count;
    rt_hit *all = rt_malloc_array(count, sizeof *all);
    if (!all) return rt_no_memory(err);
    score_ranks(a, weights[0], all);
    score_ranks(b, weights[1], all + a->count);
    qsort(all, count, sizeof *all, by_row);
    for (size_t i = 0; i < count; i++) {
        rt_hit hit = all[i];
        if (i + 1 < count && by_row(&hit, &all[i + 1]) == 0) hit.cost += all[++i].cost;
        rt_ranking_offer(out, hit);
    }
    rt_free(all);
    return RAMET_OK;
}
