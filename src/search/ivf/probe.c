/* A query first probes its nearest lists, in order, which gives it an anchor (search/ivf/gaps.h)
 * and most of its rows. The other lists within its gap follow in the file's order, so that a group
 * of queries reads each of them once, and a remote file is fetched in two rounds. Last, the rows
 * whose estimates leave a doubt are measured. A query's result does not depend on its group. */
#include "search/ivf/probe.h"

#include <float.h>
#include <math.h>

#include "base/env.h"

enum { FIRST_LISTS = 16, GROUP_QUERIES = 128, WAVE_BYTES = 2 << 20, REMOTE_WAVE_BYTES = 48 << 20 };

/* One query in one file. */
typedef struct {
    float *vector;
    rt_units units;
    float *scores; /* Infinite once the list has been probed. */
    float anchor;
} heading;

typedef struct {
    rt_vector_search search;
    heading *headings;
    rt_ranking bounds;         /* The best rows, each at the most that its distance may be. */
    RT_VEC(rt_hit) candidates; /* At the least that their distances may be. */
} query;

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
    /* What is being scanned, and for whom. */
    size_t file;
    float gap;
    query *asking;
    bool out_of_memory;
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
    /* The best estimates are the lucky ones, so a row that is measured last gets more doubt. */
    double least = (distance - 1.2F * scanner->caution * error) * units.factor + units.shift;
    double bound = (distance + scanner->caution * error) * units.factor + units.shift;
    uint32_t place;
    uint32_t end;
    rt_list_slot(list, slot, &place, &end);
    for (size_t taken = 0; place < end && taken < self->k; place++) {
        rt_pick row;
        if (!passes(self, rt_list_row(list, place), &row)) continue;
        rt_ranking_offer(&one->bounds, (rt_hit){bound, row});
        self->out_of_memory |= !rt_vec_push(&one->candidates, (rt_hit){least, row});
        taken++;
    }
    scanner->bar = bar_of(self, one);
}

static void scan(group *self, query *one, uint32_t number, const rt_list *list, const void *next) {
    self->asking = one;
    self->scanner.query = one->headings[self->file].vector;
    self->scanner.bar = bar_of(self, one);
    rt_list_scan(list, next, &self->scanner);
    one->headings[self->file].scores[number] = INFINITY;
}

/* The highest score that the query still wants. */
static float limit_of(const group *self, const query *one) {
    float bar = bar_of(self, one);
    float unit = rt_gap_unit(&file_of(self)->file.header.space, bar);
    float limit = one->headings[self->file].anchor + fabsf(self->gap) * unit;
    return bar < INFINITY && limit < FLT_MAX ? limit : FLT_MAX;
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

/* The pages of some lists. All zero is empty. */
typedef struct {
    rt_page **pages;
    size_t count;
} wave;

static void release_wave(wave *held) {
    rt_unref_array(held->pages, held->count);
    *held = (wave){0};
}

/* Replaces it with the first of `lists`: at least one, and a bounded number of bytes. */
static ramet_status load_wave(wave *held, const rt_ivf_file *file, const uint32_t *lists,
                              size_t count, ramet_error *err) {
    const rt_sorted *sorted = &file->sorted;
    uint64_t most =
        rt_bases_is_remote(sorted->bases, sorted->file->base) ? REMOTE_WAVE_BYTES : WAVE_BYTES;
    size_t taken = 0;
    for (uint64_t bytes = 0; taken < count && bytes < most; taken++) {
        const rt_page_ref *page = &sorted->footer->pages[lists[taken]];
        bytes += page[1].offset - page->offset;
    }
    release_wave(held);
    held->pages = rt_calloc(taken, sizeof *held->pages);
    if (!held->pages) return rt_no_memory(err);
    held->count = taken;
    return rt_sorted_pages(sorted, lists, taken, held->pages, err);
}

/* Probes lists, in order, for each of the queries that wants them. For a single query, `lacking`
 * may say how many more slots it must see for its anchor; until then it wants every list. */
static ramet_status probe_lists(group *self, query *queries, size_t query_count,
                                const uint32_t *lists, size_t count, size_t *lacking,
                                ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    wave held = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0, at = 0; i < count && status == RAMET_OK; i++, at++) {
        if (at == held.count) {
            at = 0;
            status = load_wave(&held, file, lists + i, count - i, err);
        }
        rt_list list;
        if (status == RAMET_OK) status = rt_ivf_list(file, held.pages[at], &list, err);
        const void *next = at + 1 < held.count ? held.pages[at + 1] : NULL;
        for (query *one = queries; one < queries + query_count && status == RAMET_OK; one++) {
            heading *way = &one->headings[self->file];
            if (*lacking) {
                way->anchor = way->scores[lists[i]];
                *lacking -= count_passing(self, &list, *lacking);
            }
            if (way->scores[lists[i]] <= limit_of(self, one))
                scan(self, one, lists[i], &list, next);
        }
    }
    release_wave(&held);
    return status;
}

/* Probes the `count` nearest lists that are left. */
static ramet_status probe_nearest(group *self, query *one, size_t count, size_t *lacking,
                                  ramet_error *err) {
    rt_ranking nearest = {rt_arena_alloc(&self->arena, count, sizeof(rt_hit)), 0, count};
    uint32_t *lists = rt_arena_alloc(&self->arena, count, sizeof *lists);
    if (!nearest.hits || !lists) return rt_no_memory(err);
    rt_nearest_lists(one->headings[self->file].scores, file_of(self)->file.list_count, &nearest);
    for (size_t i = 0; i < nearest.count; i++) lists[i] = nearest.hits[i].row.part;
    ramet_status status = probe_lists(self, one, 1, lists, nearest.count, lacking, err);
    if (nearest.count < count || count > file_of(self)->file.list_count) *lacking = 0;
    return status;
}

static ramet_status set_out(group *self, query *one, ramet_error *err) {
    const rt_ivf_file *file = &file_of(self)->file;
    const rt_space *space = &file->header.space;
    heading *way = &one->headings[self->file];
    way->vector = rt_arena_alloc(&self->arena, space->dimensions + file->list_count, sizeof(float));
    if (!way->vector) return rt_no_memory(err);
    way->scores = way->vector + space->dimensions;
    way->units = rt_space_query(space, one->search.job.queries, way->vector,
                                rt_scanner_spare(&self->scanner));
    self->scanner.query = way->vector;
    rt_score_lists(file->header.centres, &self->scanner, way->scores, file->list_count);
    ramet_status status = RAMET_OK;
    for (size_t count = FIRST_LISTS, lacking = rt_anchor_slots(self->k);
         lacking && status == RAMET_OK; count *= 4) {
        status = probe_nearest(self, one, count, &lacking, err);
    }
    rt_bytes odd = file->header.odd_rows;
    for (size_t at = 0; at < odd.len; at += sizeof(uint32_t)) {
        rt_hit hit = {.cost = -INFINITY};
        if (passes(self, rt_load32(odd.data + at), &hit.row))
            self->out_of_memory |= !rt_vec_push(&one->candidates, hit);
    }
    return status;
}

/* Gives the count of the lists that some query still wants, and puts them in `lists`. */
static size_t list_wanted(const group *self, uint32_t *lists) {
    size_t total = file_of(self)->file.list_count;
    for (size_t q = 0; q < self->count; q++) {
        const float *scores = self->queries[q].headings[self->file].scores;
        float limit = limit_of(self, &self->queries[q]);
        for (size_t i = 0; i < total; i++) lists[i] |= scores[i] <= limit;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < total; i++) {
        uint32_t wanted = lists[i];
        lists[count] = i;
        count += wanted;
    }
    return count;
}

static ramet_status probe_rest(group *self, ramet_error *err) {
    uint32_t *lists = rt_arena_alloc(&self->arena, file_of(self)->file.list_count, sizeof *lists);
    if (!lists) return rt_no_memory(err);
    return probe_lists(self, self->queries, self->count, lists, list_wanted(self, lists),
                       &(size_t){0}, err);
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

static void turn_to(group *self, size_t file) {
    self->file = file;
    self->gap = rt_gaps_choose(&file_of(self)->file.header.gaps, self->k, self->job->recall);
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
    for (size_t file = 0; file < job->file_count; file++) {
        turn_to(&self, file);
        for (size_t q = 0; q < self.count && status == RAMET_OK; q++)
            status = set_out(&self, &self.queries[q], err);
    }
    for (size_t file = 0; file < job->file_count && status == RAMET_OK; file++) {
        turn_to(&self, file);
        status = probe_rest(&self, err);
    }
    if (status == RAMET_OK && self.out_of_memory) status = rt_no_memory(err);
    for (size_t q = 0; q < self.count; q++) {
        if (status == RAMET_OK) status = settle(&self, &self.queries[q], err);
        rt_free(self.queries[q].candidates.items);
    }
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
