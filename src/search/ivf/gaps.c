#include "search/ivf/gaps.h"

#include <math.h>
#include <stdlib.h>

#include "base/pool.h"

enum { DEEPEST = 100, TASK_QUERIES = 32 };

static const size_t DEPTHS[RT_GAP_DEPTHS] = {1, 3, 10, 30, DEEPEST};
static const double FIRST_SHARE = 0.4;
/* Of the neighbours that a search may miss, the share that it may miss by not probing their lists.
 * The rest is for the errors of estimates and of the sample, and for queries unlike the rows. */
static const double ALLOWANCE = 0.55;
/* Past the deepest sample, gaps grow as this power of the depth. */
static const float GROWTH = 0.55F;
/* At that depth, for each level. Rows in clusters that lie far apart need no gap at all, but a
 * query between them does, and so does one whose own cluster is filtered out. */
static const float LEAST_GAP = 1;

static float gap_at(const float *gaps, double level) {
    if (level <= 0) return gaps[0];
    if (level >= RT_GAP_LEVELS - 1) return INFINITY;
    size_t below = (size_t)level;
    float part = (float)(level - (double)below);
    return isinf(gaps[below + 1]) ? INFINITY : gaps[below] * (1 - part) + gaps[below + 1] * part;
}

float rt_gaps_choose(const rt_gaps *gaps, size_t depth, double recall) {
    double level = 2 * log2(FIRST_SHARE / (ALLOWANCE * (1 - recall)));
    size_t above = 0;
    while (above + 1 < RT_GAP_DEPTHS && DEPTHS[above] < depth) above++;
    float gap = gap_at(gaps->at[above], level);
    if (above > 0 && depth < DEPTHS[above] && gap < INFINITY) {
        float below = gap_at(gaps->at[above - 1], level);
        float part = logf((float)depth / (float)DEPTHS[above - 1]) /
                     logf((float)DEPTHS[above] / (float)DEPTHS[above - 1]);
        gap = below * (1 - part) + gap * part;
    }
    float growth = powf((float)depth / DEEPEST, GROWTH);
    return fmaxf(gap * fmaxf(growth, 1), LEAST_GAP * (float)level * growth);
}

float rt_gap_unit(const rt_space *space, float kth_distance) {
    return space->metric == RAMET_METRIC_DOT ? space->length * space->length
                                             : RT_MAX(kth_distance, 1e-30F);
}

typedef struct {
    uint32_t slots;
    uint32_t centre;
} known_list;

struct rt_calibration {
    rt_object object;
    const rt_space *space;
    size_t count;
    float *queries;
    uint32_t *rows;
    rt_homes *homes;
    rt_ranking *neighbours; /* Each as the first row of its slot. */
    RT_VEC(known_list) lists;
    const rt_made_list *fresh;
    size_t fresh_count;
    rt_bytes centres;
    float *gaps; /* For each neighbour of each query, that of its nearer list. */
};

static void destroy(void *object) {
    rt_calibration *self = object;
    for (size_t i = 0; self->neighbours && i < self->count; i++)
        rt_ranking_release(&self->neighbours[i]);
    rt_free(self->neighbours);
    rt_free(self->queries);
    rt_free(self->rows);
    rt_free(self->lists.items);
    rt_free(self->gaps);
}

ramet_status rt_calibration_new(const rt_space *space, const float *queries, const uint32_t *rows,
                                size_t count, rt_homes *homes, rt_calibration **out,
                                ramet_error *err) {
    rt_calibration *self = rt_object_new(sizeof *self, destroy);
    if (!self) return rt_no_memory(err);
    self->space = space;
    self->count = count;
    self->homes = homes;
    self->queries = rt_memdup(queries, count * space->dimensions * sizeof *queries);
    self->rows = rt_memdup(rows, count * sizeof *rows);
    self->neighbours = rt_calloc(count, sizeof *self->neighbours);
    self->gaps = rt_malloc_array(count * DEEPEST, sizeof *self->gaps);
    bool ready = self->queries && self->rows && self->neighbours && self->gaps;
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
    rt_homes *homes;
    uint32_t centre;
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
    uint32_t row = rt_list_row(list, first);
    if (self->homes[row][0] != self->centre) return;
    while (end - first > 1) {
        uint32_t middle = first + (end - first) / 2;
        *(rt_list_row(list, middle) <= self->own_row ? &first : &end) = middle;
    }
    if (rt_list_row(list, first) == self->own_row) return;
    rt_ranking_offer(self->neighbours, (rt_hit){distance, {0, row}});
    scanner->bar = (float)rt_ranking_bar(self->neighbours);
}

static size_t task_count(const rt_calibration *self) {
    return (self->count + TASK_QUERIES - 1) / TASK_QUERIES;
}

static ramet_status scan_fresh(void *context, size_t task, ramet_error *err) {
    const rt_calibration *self = context;
    sampler one = {.scanner = {.offer = note_neighbour, .caution = 1.5F}, .homes = self->homes};
    ramet_status status = rt_scanner_start(&one.scanner, self->space, err);
    for (size_t i = 0; i < self->fresh_count && status == RAMET_OK; i++) {
        one.centre = self->fresh[i].centre;
        for (size_t q = task * TASK_QUERIES; q < RT_MIN((task + 1) * TASK_QUERIES, self->count);
             q++) {
            one.neighbours = &self->neighbours[q];
            one.own_row = self->rows[q];
            one.scanner.query = self->queries + q * self->space->dimensions;
            one.scanner.bar = (float)rt_ranking_bar(one.neighbours);
            rt_list_scan(&self->fresh[i].list, NULL, &one.scanner);
        }
    }
    rt_scanner_release(&one.scanner);
    return status;
}

ramet_status rt_calibration_add(rt_calibration *calibration, const rt_made_list *lists,
                                size_t count, ramet_error *err) {
    for (size_t i = 0; i < count; i++) {
        known_list known = {lists[i].list.slots, lists[i].centre};
        if (!rt_vec_push(&calibration->lists, known)) return rt_no_memory(err);
    }
    calibration->fresh = lists;
    calibration->fresh_count = count;
    return rt_parallel(RT_POOL_CPU, task_count(calibration), scan_fresh, calibration, err);
}

/* Sets the gap of each centre: that of its last list. */
static void measure_centres(const rt_calibration *self, const rt_ranking *nearest, float *out) {
    rt_standing anchor = {0};
    size_t seen = 0;
    for (size_t i = 0; i < nearest->count; i++) {
        known_list list = self->lists.items[nearest->hits[i].row.part];
        if (seen < RT_ANCHOR_SLOTS) anchor = rt_standing_at(nearest, i);
        seen += list.slots;
        out[list.centre] = rt_gap_of(rt_standing_at(nearest, i), anchor);
    }
}

static ramet_status measure_neighbours(void *context, size_t task, ramet_error *err) {
    const rt_calibration *self = context;
    size_t count = self->lists.count;
    rt_scanner scanner = {0};
    rt_ranking nearest = {0};
    float *gaps = rt_calloc(self->lists.items[count - 1].centre + 1, sizeof *gaps);
    ramet_status status = gaps ? rt_scanner_start(&scanner, self->space, err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_ranking_start(&nearest, count, err);
    size_t end = RT_MIN((task + 1) * TASK_QUERIES, self->count);
    for (size_t q = task * TASK_QUERIES; q < end && status == RAMET_OK; q++) {
        const float *query = self->queries + q * self->space->dimensions;
        rt_centres_rank(self->centres, count, &scanner, query, &nearest);
        measure_centres(self, &nearest, gaps);
        rt_ranking *neighbours = &self->neighbours[q];
        rt_ranking_sort(neighbours);
        for (size_t i = 0; i < neighbours->count; i++) {
            const uint16_t *homes = self->homes[neighbours->hits[i].row.row];
            self->gaps[q * DEEPEST + i] = fminf(gaps[homes[0]], gaps[homes[1]]);
        }
    }
    rt_ranking_release(&nearest);
    rt_scanner_release(&scanner);
    rt_free(gaps);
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
            room[count++] = self->gaps[q * DEEPEST + i] / unit;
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
        rt_parallel(RT_POOL_CPU, task_count(calibration), measure_neighbours, calibration, err);
    for (size_t i = 0; i < RT_GAP_DEPTHS && status == RAMET_OK; i++) {
        find_gaps(calibration, DEPTHS[i], room, out->at[i]);
    }
    rt_free(room);
    return status;
}
