#include "read/selector.h"

#include "read/filter.h"

typedef struct {
    uint32_t run;
    uint32_t row;
} place;

struct rt_selector {
    rt_object object;
    const rt_bases *bases;
    const rt_table *table;
    rt_filter filter;
    rt_columns columns; /* The caller's and the filter's. */
    const bool *only;
    place next;
    place stop;
    rt_run_reader reader; /* On the run of `next`, once that is entered. */
    bool narrowed;        /* Only `candidates` of that run can match. */
    rt_row_list candidates;
    size_t next_candidate;
};

static void destroy_selector(void *object) {
    rt_selector *selector = object;
    rt_run_reader_release(&selector->reader);
    rt_free(selector->candidates.items);
    rt_free(selector->columns.items);
    rt_filter_release(&selector->filter);
    rt_unref(selector->table);
    rt_unref(selector->bases);
}

/* The place of the live row that is `live` further on than `from`; or the table's end. */
static place advance(const rt_table *table, place from, uint64_t live) {
    for (; from.run < table->runs.count; from = (place){from.run + 1, 0}) {
        const rt_run *run = table->runs.items[from.run];
        uint32_t before = from.row - rt_bitmap_rank(run->deleted, from.row);
        if (live < rt_run_live(run) - before) {
            return (place){from.run, rt_bitmap_select_clear(run->deleted, before + (uint32_t)live)};
        }
        live -= rt_run_live(run) - before;
    }
    return from;
}

static bool is_before(place a, place b) {
    return a.run < b.run || (a.run == b.run && a.row < b.row);
}

void rt_selector_window(rt_selector *selector, uint64_t offset, uint64_t limit) {
    if (offset > 0) selector->next = advance(selector->table, selector->next, offset);
    place stop = advance(selector->table, selector->next, limit);
    if (is_before(stop, selector->stop)) selector->stop = stop;
}

void rt_selector_only(rt_selector *selector, const bool *runs) { selector->only = runs; }

static ramet_status choose_part(rt_selector *selector, uint32_t part, uint32_t parts,
                                ramet_error *err) {
    if (part >= parts) return rt_fail(err, RAMET_INVALID, "there is no part %u of %u", part, parts);
    rt_totals totals = {0};
    rt_table_total(selector->table, &totals);
    uint64_t share = totals.live_rows / parts;
    uint64_t extra = totals.live_rows % parts;
    rt_selector_window(selector, share * part + RT_MIN(part, extra), share + (part < extra));
    return RAMET_OK;
}

ramet_status rt_selector_new(const rt_bases *bases, const rt_table *table,
                             const ramet_read_options *options, const rt_columns *columns,
                             rt_selector **out, ramet_error *err) {
    rt_selector *selector = rt_object_new(sizeof *selector, destroy_selector);
    if (!selector) return rt_no_memory(err);
    selector->bases = rt_ref(bases);
    selector->table = rt_ref(table);
    selector->stop.run = (uint32_t)table->runs.count;
    ramet_status status = rt_filter_bind(&selector->filter, bases, table, options, err);
    if (status == RAMET_OK) status = rt_columns_add(&selector->columns, columns, err);
    if (status == RAMET_OK)
        status = rt_columns_add(&selector->columns, &selector->filter.columns, err);
    selector->filter.kept = (rt_columns){selector->columns.items, columns->count, columns->count};
    if (status == RAMET_OK && (options->parts || options->part)) {
        status = choose_part(selector, options->part, options->parts, err);
    }
    if (status == RAMET_OK) *out = rt_ref(selector);
    rt_unref(selector);
    return status;
}

static ramet_status enter_run(rt_selector *selector, const rt_run *run, ramet_error *err) {
    rt_run_reader_release(&selector->reader);
    selector->reader = rt_run_reader_of(selector->bases, run);
    selector->next_candidate = selector->candidates.count = 0;
    selector->narrowed =
        rt_run_live(run) == 0 || (selector->only && !selector->only[selector->next.run]);
    if (selector->narrowed) return RAMET_OK;
    return rt_filter_candidates(&selector->filter, selector->next.run, &selector->candidates,
                                &selector->narrowed, err);
}

/* Passes the candidates before `row`, and gives the next; UINT32_MAX if there is none. */
static uint32_t candidate_from(rt_selector *selector, uint32_t row) {
    const rt_row_list *rows = &selector->candidates;
    size_t *next = &selector->next_candidate;
    while (*next < rows->count && rows->items[*next] < row) ++*next;
    return *next < rows->count ? rows->items[*next] : UINT32_MAX;
}

static ramet_status choose_candidates(rt_selector *selector, rt_stretch *stretch,
                                      ramet_error *err) {
    size_t first = selector->next_candidate;
    candidate_from(selector, stretch->end);
    stretch->count = selector->next_candidate - first;
    ramet_status status = rt_buffer_new(stretch->count * sizeof(uint32_t), &stretch->rows, err);
    if (status == RAMET_OK)
        memcpy(stretch->rows.data, selector->candidates.items + first, stretch->rows.len);
    return status;
}

ramet_status rt_selector_next(rt_selector *selector, rt_stretch *out, bool *found,
                              ramet_error *err) {
    *found = false;
    for (place *next = &selector->next; is_before(*next, selector->stop);
         *next = (place){next->run + 1, 0}) {
        const rt_run *run = selector->table->runs.items[next->run];
        ramet_status status =
            selector->reader.run == run ? RAMET_OK : enter_run(selector, run, err);
        if (status != RAMET_OK) return status;
        uint32_t first = selector->narrowed ? candidate_from(selector, next->row) : next->row;
        uint32_t end = next->run == selector->stop.run ? selector->stop.row : run->rows;
        if (first >= end) continue;
        status = rt_run_stretch(&selector->reader, &selector->columns, first, &end, err);
        rt_stretch stretch = {next->run, first, end, end - first, {0}};
        if (status == RAMET_OK && selector->narrowed)
            status = choose_candidates(selector, &stretch, err);
        if (status != RAMET_OK) return status;
        next->row = end;
        *out = stretch;
        *found = true;
        break;
    }
    return RAMET_OK;
}

ramet_status rt_selector_refine(const rt_selector *selector, rt_stretch *stretch,
                                ramet_error *err) {
    rt_run_reader reader =
        rt_run_reader_of(selector->bases, selector->table->runs.items[stretch->run]);
    ramet_status status = rt_filter_apply(&selector->filter, &reader, stretch, err);
    rt_run_reader_release(&reader);
    return status;
}

bool rt_selector_reads(const rt_selector *selector, const rt_column_def *column) {
    return rt_columns_have(&selector->filter.columns, column->id);
}
