#include "search/ivf/gaps.h"

#include <math.h>
#include <stdlib.h>

#include "base/pool.h"
#include "search/ivf/centres.h"

enum { DEEPEST = 100, TASK_QUERIES = 32 };

static const size_t DEPTHS[RT_GAP_DEPTHS] = {1, 3, 10, 30, DEEPEST};
static const double FIRST_SHARE = 0.4;
/* Of the neighbours that a search may miss, the share that it may miss by not probing their lists.
 * The rest is for the errors of estimates and of the sample, and for queries unlike the rows. */
static const double ALLOWANCE = 0.65;

static float gap_at(const float *gaps, double level) {
    if (level <= 0) return gaps[0];
    if (level >= RT_GAP_LEVELS - 1) return INFINITY;
    size_t below = (size_t)level;
    float part = (float)(level - (double)below);
    return isinf(gaps[below + 1]) ? INFINITY : gaps[below] * (1 - part) + gaps[below + 1] * part;
}

float rt_gaps_choose(const rt_gaps *gaps, size_t k, double recall) {
    double level = 2 * log2(FIRST_SHARE / (ALLOWANCE * (1 - recall)));
    size_t above = 0;
    while (above + 1 < RT_GAP_DEPTHS && DEPTHS[above] < k) above++;
    size_t below = above - (DEPTHS[above] > k && above > 0);
    return fmaxf(gap_at(gaps->at[below], level), gap_at(gaps->at[above], level));
}

size_t rt_anchor_slots(size_t k) { return RT_ANCHOR_SLOTS * RT_MAX(k, DEEPEST) / DEEPEST; }

float rt_gap_unit(const rt_space *space, float kth_distance) {
    return space->metric == RAMET_METRIC_DOT ? space->length * space->length
                                             : RT_MAX(kth_distance, 1e-30F);
}

void rt_score_lists(rt_bytes centres, rt_scanner *scanner, float *scores, size_t count) {
    for (size_t i = 0; i < count; i++) scores[i] = INFINITY;
    rt_in in = rt_in_of(centres);
    for (rt_list piece; rt_centres_parse(scanner->aim.dimensions, &in, &piece);) {
        rt_list_estimate(&piece, scanner, scores, count);
    }
}

void rt_nearest_lists(const float *scores, size_t count, rt_ranking *nearest) {
    nearest->count = 0;
    float bar = INFINITY;
    for (uint32_t i = 0; i < count; i++) {
        if (!(scores[i] < bar)) continue;
        rt_ranking_offer(nearest, (rt_hit){scores[i], {i, 0}});
        bar = (float)rt_ranking_bar(nearest);
    }
    rt_ranking_sort(nearest);
}

struct rt_calibration {
    rt_object object;
    const rt_space *space;
    size_t count;
    float *queries;
    uint32_t *rows;
    rt_ranking *neighbours; /* Each as a list and a slot. */
    RT_VEC(uint32_t) slots; /* Of each list so far. */
    const rt_list *fresh;   /* The last `fresh_count` of those. */
    size_t fresh_count;
    rt_bytes centres;
    float *excess; /* For each neighbour of each query, its list's score above the anchor. */
};

static void destroy(void *object) {
    rt_calibration *self = object;
    for (size_t i = 0; self->neighbours && i < self->count; i++)
        rt_ranking_release(&self->neighbours[i]);
    rt_free(self->neighbours);
    rt_free(self->queries);
    rt_free(self->rows);
    rt_free(self->slots.items);
    rt_free(self->excess);
}

ramet_status rt_calibration_new(const rt_space *space, const float *queries, const uint32_t *rows,
                                size_t count, rt_calibration **out, ramet_error *err) {
    rt_calibration *self = rt_object_new(sizeof *self, destroy);
    if (!self) return rt_no_memory(err);
    self->space = space;
    self->count = count;
    self->queries = rt_memdup(queries, count * space->dimensions * sizeof *queries);
    self->rows = rt_memdup(rows, count * sizeof *rows);
    self->neighbours = rt_calloc(count, sizeof *self->neighbours);
    self->excess = rt_malloc_array(count * DEEPEST, sizeof *self->excess);
    bool ready = self->queries && self->rows && self->neighbours && self->excess;
    ramet_status status = ready ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = rt_ranking_start(&self->neighbours[i], DEEPEST, err);
    }
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}

typedef struct {
    rt_scanner scanner;
    rt_ranking *neighbours;
    uint32_t own_row;
    uint32_t list;
} sampler;

/* A query is no neighbour of itself, and equal rows count as one: both would make it look easy. */
static void note_neighbour(rt_scanner *scanner, const rt_list *list, uint32_t slot, float distance,
                           float error) {
    sampler *self = (sampler *)scanner;
    (void)error;
    if (distance >= scanner->bar) return;
    uint32_t first;
    uint32_t end;
    rt_list_slot(list, slot, &first, &end);
    while (end - first > 1) {
        uint32_t middle = first + (end - first) / 2;
        *(rt_list_row(list, middle) <= self->own_row ? &first : &end) = middle;
    }
    if (rt_list_row(list, first) == self->own_row) return;
    rt_ranking_offer(self->neighbours, (rt_hit){distance, {self->list, slot}});
    scanner->bar = (float)rt_ranking_bar(self->neighbours);
}

static size_t task_count(const rt_calibration *self) {
    return (self->count + TASK_QUERIES - 1) / TASK_QUERIES;
}

static ramet_status scan_fresh(void *context, size_t task, ramet_error *err) {
    const rt_calibration *self = context;
    sampler one = {.scanner = {.offer = note_neighbour, .caution = 1.5F}};
    ramet_status status = rt_scanner_start(&one.scanner, self->space, err);
    for (size_t i = 0; i < self->fresh_count && status == RAMET_OK; i++) {
        one.list = (uint32_t)(self->slots.count - self->fresh_count + i);
        for (size_t q = task * TASK_QUERIES; q < RT_MIN((task + 1) * TASK_QUERIES, self->count);
             q++) {
            one.neighbours = &self->neighbours[q];
            one.own_row = self->rows[q];
            one.scanner.query = self->queries + q * self->space->dimensions;
            one.scanner.bar = (float)rt_ranking_bar(one.neighbours);
            rt_list_scan(&self->fresh[i], NULL, &one.scanner);
        }
    }
    rt_scanner_release(&one.scanner);
    return status;
}

ramet_status rt_calibration_add(rt_calibration *calibration, const rt_list *lists, size_t count,
                                ramet_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!rt_vec_push(&calibration->slots, lists[i].slots)) return rt_no_memory(err);
    }
    calibration->fresh = lists;
    calibration->fresh_count = count;
    return rt_parallel(RT_POOL_CPU, task_count(calibration), scan_fresh, calibration, err);
}

static float anchor_of(const rt_calibration *self, const float *scores, rt_ranking *nearest) {
    rt_nearest_lists(scores, self->slots.count, nearest);
    float anchor = 0;
    for (size_t i = 0, seen = 0; i < nearest->count && seen < RT_ANCHOR_SLOTS; i++) {
        anchor = (float)nearest->hits[i].cost;
        seen += self->slots.items[nearest->hits[i].row.part];
    }
    return anchor;
}

static ramet_status find_excess(void *context, size_t task, ramet_error *err) {
    const rt_calibration *self = context;
    rt_scanner scanner = {0};
    rt_ranking nearest = {0};
    float *scores = rt_malloc_array(self->slots.count, sizeof *scores);
    ramet_status status = scores ? rt_scanner_start(&scanner, self->space, err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_ranking_start(&nearest, RT_ANCHOR_SLOTS, err);
    size_t end = RT_MIN((task + 1) * TASK_QUERIES, self->count);
    for (size_t q = task * TASK_QUERIES; q < end && status == RAMET_OK; q++) {
        scanner.query = self->queries + q * self->space->dimensions;
        rt_score_lists(self->centres, &scanner, scores, self->slots.count);
        float anchor = anchor_of(self, scores, &nearest);
        rt_ranking *neighbours = &self->neighbours[q];
        rt_ranking_sort(neighbours);
        for (size_t i = 0; i < neighbours->count; i++) {
            self->excess[q * DEEPEST + i] = fmaxf(scores[neighbours->hits[i].row.part] - anchor, 0);
        }
    }
    rt_ranking_release(&nearest);
    rt_scanner_release(&scanner);
    rt_free(scores);
    return status;
}

static int widest_first(const void *a, const void *b) {
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

static void find_gaps(const rt_calibration *self, size_t depth, float *room, float *out) {
    size_t count = 0;
    for (size_t q = 0; q < self->count; q++) {
        size_t found = RT_MIN(depth, self->neighbours[q].count);
        for (size_t i = 0; i < found; i++) {
            float unit = rt_gap_unit(self->space, (float)self->neighbours[q].hits[found - 1].cost);
            room[count++] = self->excess[q * DEEPEST + i] / unit;
        }
    }
    qsort(room, count, sizeof *room, widest_first);
    for (size_t level = 0; level < RT_GAP_LEVELS; level++) {
        /* One standard error on the safe side. A share that the sample is too small to show gets
         * every list. */
        double missed = FIRST_SHARE * exp2(-0.5 * (double)level) * (double)count;
        out[level] = missed >= 2 ? room[(size_t)(missed - sqrt(missed))] : INFINITY;
    }
}

ramet_status rt_calibration_finish(rt_calibration *calibration, rt_bytes centres, rt_gaps *out,
                                   ramet_error *err) {
    calibration->centres = centres;
    float *room = rt_malloc_array(calibration->count * DEEPEST, sizeof *room);
    if (!room) return rt_no_memory(err);
    ramet_status status =
        rt_parallel(RT_POOL_CPU, task_count(calibration), find_excess, calibration, err);
    for (size_t i = 0; i < RT_GAP_DEPTHS && status == RAMET_OK; i++) {
        find_gaps(calibration, DEPTHS[i], room, out->at[i]);
    }
    rt_free(room);
    return status;
}
