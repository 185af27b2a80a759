/* A query first probes its nearest lists, in order, which gives it an anchor (search/ivf/gaps.h)
 * and most of its rows. The other lists within its gap follow in the file's order, so that a group
 * of queries reads each of them once, and a remote file is fetched in two rounds. Last, the rows
 * whose estimates leave a doubt are measured. A query's result does not depend on its group. */
#include "search/ivf/probe.h"

#include <math.h>
#include <stdlib.h>

#include "base/env.h"
#include "base/map.h"

enum {
    FIRST_LISTS = 16,
    RANKED_LISTS = 48,
    GROUP_QUERIES = 128,
    WAVE_LISTS = 512,
    WAVE_BYTES = 2 << 20,
    REMOTE_WAVE_BYTES = 48 << 20
};

/* One query in one file. */
typedef struct {
    float *vector;
    rt_units units;
    rt_ranking nearest; /* Lists, sorted. */
    uint8_t *probed;    /* A bit for each list. */
    rt_standing anchor;
    float widest; /* The gap, in units. */
} heading;

typedef struct {
    rt_vector_search search;
    heading *headings;
    rt_ranking bounds;         /* The best rows, each at the most that its distance may be. */
    RT_VEC(rt_hit) candidates; /* At the least that their distances may be. */
    rt_map seen;               /* Their rows, each of which may be in two lists. */
} query;

/* A list that a query may want. */
typedef struct {
    uint32_t list;
    uint32_t query;
    rt_standing standing;
} visit;

typedef struct {
    const rt_vector_search *search;
    const rt_probed_file *files;
    size_t file_count;
    double recall;
    size_t first; /* The first query of this wave of groups. */
    size_t group_size;
} probing;

typedef struct {
    rt_scanner scanner;
    const probing *job;
    const rt_table *table;
    size_t k;
    rt_arena arena;
    query *queries;
    size_t count;
    RT_VEC(visit) visits;
    /* What is being scanned, and for whom. */
    size_t file;
    query *asking;
    bool out_of_memory;
    /* While a query sets out: */
    bool setting_out;
    size_t lacking;       /* How many more slots it must see for its anchor. */
    RT_VEC(float) hidden; /* The bounds of the slots that had no row for it. */
} group;

bool rt_probe_takes(const rt_vector_search *search, size_t index) {
    const float *numbers = search->job.queries + index * search->job.dimensions;
    float square = 0;
    for (size_t i = 0; i < search->job.dimensions; i++) square += numbers[i] * numbers[i];
    return rt_space_admits(square) && (square > 1e-30F || search->job.metric == RAMET_METRIC_L2);
}

static const rt_probed_file *file_of(const group *self) { return &self->job->files[self->file]; }

static bool passes(const group *self, uint32_t row, rt_pick *out) {
    const rt_probed_file *from = file_of(self);
    if (row >= from->file.header.rows) return false;
    if (from->passing && !(from->passing[row / 64] >> row % 64 & 1)) return false;
    return rt_cover_resolve(from->cover, self->table, row, out);
}

/* The distance of its k-th row, in the file's units. */
static float bar_of(const group *self, const query *one) {
    rt_units units = one->headings[self->file].units;
    return (float)((rt_ranking_bar(&one->bounds) - units.shift) / units.factor);
}

static void take_slot(rt_scanner *scanner, const rt_list *list, uint32_t slot, float distance,
                      float error) {
    group *self = (group *)scanner;
    query *one = self->asking;
    rt_units units = one->headings[self->file].units;
    double least = (distance - scanner->caution * error) * units.factor + units.shift;
    double bound = (distance + 0.8F * scanner->caution * error) * units.factor + units.shift;
    uint32_t place;
    uint32_t end;
    size_t taken = 0;
    for (rt_list_slot(list, slot, &place, &end); place < end && taken < self->k; place++) {
        rt_pick row;
        if (!passes(self, rt_list_row(list, place), &row)) continue;
        taken++;
        bool is_new = false;
        self->out_of_memory |=
            !rt_map_insert(&one->seen, (rt_bytes){(const uint8_t *)&row, sizeof row}, &is_new);
        if (!is_new) continue;
        rt_ranking_offer(&one->bounds, (rt_hit){bound, row});
        self->out_of_memory |= !rt_vec_push(&one->candidates, (rt_hit){least, row});
    }
    if (taken) {
        scanner->bar = bar_of(self, one);
    } else if (self->setting_out) {
        self->out_of_memory |= !rt_vec_push(&self->hidden, (float)bound);
    }
}

static bool wants(const group *self, const query *one, rt_standing list) {
    const heading *way = &one->headings[self->file];
    float unit = rt_gap_unit(&file_of(self)->file.header.space, bar_of(self, one));
    return !(rt_gap_of(list, way->anchor) > way->widest * unit);
}

/* Counts the slots of a list that have a row which passes, up to `most`. */
static size_t count_passing(const group *self, const rt_list *list, size_t most) {
    const rt_probed_file *from = file_of(self);
    if (!from->passing && from->cover->live_rows == from->file.header.rows)
        return RT_MIN(list->slots, most);
    size_t count = 0;
    for (uint32_t slot = 0, place, end; slot < list->slots && count < most; slot++) {
        place = slot;
        end = slot + 1;
        if (list->slots != list->row_count) rt_list_slot(list, slot, &place, &end);
        rt_pick row;
        while (place < end && !passes(self, rt_list_row(list, place), &row)) place++;
        count += place < end;
    }
    return count;
}

static bool lacks_anchor(const group *self, const query *one) {
    return self->lacking || one->bounds.count < self->k;
}

static void pay_visit(group *self, visit to, const rt_list *list, const void *next) {
    query *one = &self->queries[to.query];
    heading *way = &one->headings[self->file];
    if (self->setting_out && lacks_anchor(self, one)) {
        way->anchor = to.standing;
        self->lacking -= count_passing(self, list, self->lacking);
    }
    if (!wants(self, one, to.standing)) return;
    self->asking = one;
    self->scanner.query = way->vector;
    self->scanner.bar = bar_of(self, one);
    rt_list_scan(list, next, &self->scanner);
    rt_bit_set(way->probed, to.list);
}

/* Reads the lists of a bounded number of bytes of the visits from `*next` on, and pays those. */
static ramet_status pay_wave(group *self, size_t *next, ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    const rt_sorted *sorted = &file->sorted;
    uint64_t most =
        rt_bases_is_remote(sorted->bases, sorted->file->base) ? REMOTE_WAVE_BYTES : WAVE_BYTES;
    const visit *visits = self->visits.items;
    uint32_t lists[WAVE_LISTS];
    rt_page *pages[WAVE_LISTS];
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t i = *next; i < self->visits.count && count < WAVE_LISTS && bytes < most; i++) {
        if (count && lists[count - 1] == visits[i].list) continue;
        const rt_page_ref *page = &sorted->footer->pages[visits[i].list];
        bytes += page[1].offset - page->offset;
        lists[count++] = visits[i].list;
    }
    ramet_status status = rt_sorted_pages(sorted, lists, count, pages, err);
    for (size_t i = 0; i < count; i++) {
        rt_list list;
        if (status == RAMET_OK) status = rt_ivf_list(file, pages[i], &list, err);
        for (; status == RAMET_OK && *next < self->visits.count && visits[*next].list == lists[i];
             ++*next) {
            pay_visit(self, visits[*next], &list, i + 1 < count ? pages[i + 1] : NULL);
        }
        rt_unref(pages[i]);
    }
    return status;
}

static ramet_status pay_visits(group *self, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t next = 0; next < self->visits.count && status == RAMET_OK;)
        status = pay_wave(self, &next, err);
    self->visits.count = 0;
    return status;
}

/* Makes sure that the `count` nearest lists are ranked, or all. */
static ramet_status rank_lists(group *self, heading *way, size_t count, ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    count = RT_MIN(RT_MAX(count, RANKED_LISTS), file->list_count);
    if (count <= way->nearest.capacity) return RAMET_OK;
    way->nearest = (rt_ranking){rt_arena_alloc(&self->arena, count, sizeof(rt_hit)), 0, count};
    if (!way->nearest.hits) return rt_no_memory(err);
    rt_centres_rank(file->header.centres, file->list_count, &self->scanner, way->vector,
                    &way->nearest);
    return RAMET_OK;
}

/* Adds those of a query's `count` nearest lists that it has not probed. */
static ramet_status add_visits(group *self, size_t index, size_t count, ramet_error *err) {
    const heading *way = &self->queries[index].headings[self->file];
    for (size_t rank = 0; rank < RT_MIN(count, way->nearest.count); rank++) {
        visit to = {way->nearest.hits[rank].row.part, (uint32_t)index,
                    rt_standing_at(&way->nearest, rank)};
        if (!rt_bit(way->probed, to.list) && !rt_vec_push(&self->visits, to))
            return rt_no_memory(err);
    }
    return RAMET_OK;
}

/* Probes the nearest lists, and learns from them how far to go. */
static ramet_status find_anchor(group *self, size_t index, ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    const query *one = &self->queries[index];
    heading *way = &one->headings[self->file];
    way->widest = rt_gaps_choose(&file->header.gaps, self->k, self->job->recall);
    self->setting_out = true;
    self->lacking = RT_ANCHOR_SLOTS;
    self->hidden.count = 0;
    ramet_status status = RAMET_OK;
    for (size_t count = FIRST_LISTS; lacks_anchor(self, one) && status == RAMET_OK; count *= 4) {
        status = rank_lists(self, way, count, err);
        if (status == RAMET_OK) status = add_visits(self, index, count, err);
        if (status == RAMET_OK) status = pay_visits(self, err);
        if (count >= file->list_count) break;
    }
    self->setting_out = false;
    size_t depth = self->k;
    double bar = rt_ranking_bar(&one->bounds);
    for (size_t i = 0; i < self->hidden.count; i++) depth += self->hidden.items[i] <= bar;
    way->widest = rt_gaps_choose(&file->header.gaps, depth, self->job->recall);
    return status;
}

static ramet_status set_out(group *self, size_t index, ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    const rt_space *space = &file->header.space;
    query *one = &self->queries[index];
    heading *way = &one->headings[self->file];
    way->vector = rt_arena_alloc(&self->arena, space->dimensions, sizeof(float));
    way->probed = rt_arena_alloc(&self->arena, file->list_count / 8 + 1, 1);
    if (!way->vector || !way->probed) return rt_no_memory(err);
    way->units = rt_space_query(space, one->search.job.queries, way->vector,
                                rt_scanner_spare(&self->scanner));
    rt_bytes odd = file->header.odd_rows;
    for (size_t at = 0; at < odd.len; at += sizeof(uint32_t)) {
        rt_hit hit = {.cost = -INFINITY};
        if (passes(self, rt_load32(odd.data + at), &hit.row))
            self->out_of_memory |= !rt_vec_push(&one->candidates, hit);
    }
    return find_anchor(self, index, err);
}

/* Adds all the lists that a query still wants. */
static ramet_status add_wanted(group *self, size_t index, ramet_error *err) {
    const query *one = &self->queries[index];
    heading *way = &one->headings[self->file];
    for (;;) {
        size_t count = 0;
        while (count < way->nearest.count && wants(self, one, rt_standing_at(&way->nearest, count)))
            count++;
        if (count < way->nearest.capacity || count == file_of(self)->file.list_count)
            return add_visits(self, index, count, err);
        ramet_status status = rank_lists(self, way, 4 * count, err);
        if (status != RAMET_OK) return status;
    }
}

static int by_list(const void *left, const void *right) {
    uint32_t a = ((const visit *)left)->list;
    uint32_t b = ((const visit *)right)->list;
    return (a > b) - (a < b);
}

static ramet_status probe_rest(group *self, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t q = 0; q < self->count && status == RAMET_OK; q++)
        status = add_wanted(self, q, err);
    if (status != RAMET_OK || self->visits.count == 0) return status;
    qsort(self->visits.items, self->visits.count, sizeof(visit), by_list);
    return pay_visits(self, err);
}

/* Measures candidates, likeliest first, until the rest cannot be among the best. Where each costs a
 * request, all that might be are measured at once. */
static ramet_status settle(const group *self, query *one, ramet_error *err) {
    rt_ranking open = {one->candidates.items, 0, 0};
    double bar = rt_ranking_bar(&one->bounds);
    for (size_t i = 0; i < one->candidates.count; i++) {
        if (open.hits[i].cost <= bar) open.hits[open.count++] = open.hits[i];
    }
    if (open.count == 0) return RAMET_OK;
    rt_ranking_sort(&open);
    size_t step = one->search.scope->bases->remote ? open.count : RT_MIN(self->k, open.count);
    ramet_status status = RAMET_OK;
    for (size_t done = 0; done < open.count && status == RAMET_OK; done += step, step = 1) {
        if (open.hits[done].cost > rt_ranking_bar(one->search.rankings)) break;
        status = rt_exact_rank_rows(&one->search, open.hits + done, step, err);
    }
    return status;
}

static ramet_status enlist(group *self, size_t first, size_t end, ramet_error *err) {
    self->queries = rt_arena_alloc(&self->arena, end - first, sizeof *self->queries);
    if (!self->queries) return rt_no_memory(err);
    for (size_t q = first; q < end; q++) {
        if (!rt_probe_takes(self->job->search, q)) continue;
        query *one = &self->queries[self->count++];
        one->search = rt_vector_search_of(self->job->search, q);
        one->headings = rt_arena_alloc(&self->arena, self->job->file_count, sizeof *one->headings);
        one->bounds = *one->search.rankings;
        one->bounds.hits = rt_arena_alloc(&self->arena, self->k, sizeof(rt_hit));
        if (!one->headings || !one->bounds.hits) return rt_no_memory(err);
        rt_copy(one->bounds.hits, one->search.rankings->hits, one->bounds.count * sizeof(rt_hit));
    }
    return RAMET_OK;
}

static ramet_status probe_group(void *context, size_t index, ramet_error *err) {
    const probing *job = context;
    /* About as many standard errors as leave out a third of the rows that may be missed. */
    float caution = (float)(0.85 * sqrt(-2 * log(RT_MIN(1 - job->recall, 0.3))));
    group self = {.scanner = {.offer = take_slot, .caution = caution},
                  .job = job,
                  .table = job->search->scope->table,
                  .k = job->search->rankings->capacity};
    size_t first = job->first + index * job->group_size;
    ramet_status status = rt_scanner_start(&self.scanner, &job->files->file.header.space, err);
    if (status == RAMET_OK)
        status = enlist(&self, first, RT_MIN(first + job->group_size, job->search->job.query_count),
                        err);
    for (self.file = 0; self.file < job->file_count; self.file++) {
        for (size_t q = 0; q < self.count && status == RAMET_OK; q++)
            status = set_out(&self, q, err);
    }
    for (self.file = 0; self.file < job->file_count && status == RAMET_OK; self.file++)
        status = probe_rest(&self, err);
    if (status == RAMET_OK && self.out_of_memory) status = rt_no_memory(err);
    for (size_t q = 0; q < self.count; q++) {
        if (status == RAMET_OK) status = settle(&self, &self.queries[q], err);
        rt_free(self.queries[q].candidates.items);
        rt_map_release(&self.queries[q].seen);
    }
    rt_free(self.hidden.items);
    rt_free(self.visits.items);
    rt_scanner_release(&self.scanner);
    rt_arena_release(&self.arena);
    return rt_expired_if_gone(status, err);
}

ramet_status rt_probe(const rt_vector_search *search, const rt_probed_file *files, size_t count,
                      double recall, ramet_error *err) {
    size_t total = search->job.query_count;
    size_t threads = RT_MAX(rt_pool_size(RT_POOL_CPU), 1);
    probing job = {search, files, count,
                   recall, 0,     RT_MIN((total + threads - 1) / threads, GROUP_QUERIES)};
    size_t step = 4 * threads * job.group_size;
    ramet_status status = RAMET_OK;
    for (; job.first < total && status == RAMET_OK; job.first += step) {
        size_t groups = (RT_MIN(step, total - job.first) + job.group_size - 1) / job.group_size;
        status = rt_progress("search", job.first, total, err);
        if (status == RAMET_OK) status = rt_parallel(RT_POOL_CPU, groups, probe_group, &job, err);
    }
    return status;
}
