#include "search/ivf/cover.h"

#include <stdlib.h>

#include "search/exact.h"
#include "search/ivf/build.h"
#include "search/ivf/file.h"

enum {
    FEWEST_ROWS = 1024, /* Fewer are searched exactly as fast. */
    TIER_RATIO = 3,
    BUDGETS_PER_FILE = 12 /* Of the segments' bytes. Their codes then take about three passes. */
};

const rt_index *rt_vector_index_of(const rt_column_def *column) {
    const rt_index like = rt_column_index_of(column, RAMET_INDEX_VECTOR);
    const rt_index *index = rt_indexes_find(column->indexes, &like);
    return index && rt_index_served(index) ? index : NULL;
}

static int by_first_row(const void *a, const void *b) {
    const rt_cover_member *left = a;
    const rt_cover_member *right = b;
    if (left->first != right->first) return left->first < right->first ? -1 : 1;
    return (left->run > right->run) - (left->run < right->run);
}

static int largest_first(const void *a, const void *b) {
    const rt_cover *left = a;
    const rt_cover *right = b;
    if (left->rows != right->rows) return left->rows > right->rows ? -1 : 1;
    return left->members.items->run < right->members.items->run ? -1 : 1;
}

static bool add_member(rt_covers *covers, const rt_sidecar *sidecar, const rt_run *run,
                       uint32_t index) {
    size_t place = covers->count;
    while (place > 0 && !rt_id_equal(covers->items[place - 1].sidecar->file.id, sidecar->file.id))
        place--;
    if (place == 0 && !rt_vec_push(covers, (rt_cover){.sidecar = sidecar})) return false;
    rt_cover *cover = &covers->items[(place ? place : covers->count) - 1];
    cover->rows += run->rows;
    cover->live_rows += rt_run_live(run);
    return rt_vec_push(&cover->members, (rt_cover_member){sidecar->first_row,
                                                          sidecar->first_row + run->rows, index});
}

ramet_status rt_covers_find(const rt_table *table, const rt_column_def *column, rt_covers *out,
                            ramet_error *err) {
    const rt_sidecar_name name = rt_index_sidecar(rt_vector_index_of(column));
    for (uint32_t i = 0; i < table->runs.count; i++) {
        const rt_run *run = table->runs.items[i];
        const rt_column_sidecar *used =
            run->segment ? rt_segment_sidecar_named(run->segment, column->id, name) : NULL;
        if (used && used->written && !add_member(out, &used->sidecar, run, i))
            return rt_no_memory(err);
    }
    for (size_t i = 0; i < out->count; i++) {
        rt_cover_member *members = out->items[i].members.items;
        size_t count = out->items[i].members.count;
        qsort(members, count, sizeof *members, by_first_row);
        for (size_t j = 1; j < count; j++)
            members[j].reach = RT_MAX(members[j].reach, members[j - 1].reach);
    }
    if (out->count) qsort(out->items, out->count, sizeof *out->items, largest_first);
    return RAMET_OK;
}

void rt_covers_release(rt_covers *covers) {
    for (size_t i = 0; i < covers->count; i++) rt_free(covers->items[i].members.items);
    rt_free(covers->items);
}

bool rt_cover_resolve(const rt_cover *cover, const rt_table *table, uint64_t row, rt_pick *out) {
    const rt_cover_member *members = cover->members.items;
    size_t last = 0;
    for (size_t span = cover->members.count; span > 1; span -= span / 2) {
        if (members[last + span / 2].first <= row) last += span / 2;
    }
    for (size_t i = last + 1; i-- > 0 && members[i].reach > row;) {
        const rt_run *run = table->runs.items[members[i].run];
        uint64_t own = row - members[i].first;
        if (own >= run->rows || rt_bitmap_has(run->deleted, (uint32_t)own)) continue;
        *out = (rt_pick){members[i].run, (uint32_t)own};
        return true;
    }
    return false;
}

/* The runs that the next file takes. */
typedef struct {
    const rt_table *table;
    uint64_t most_bytes;
    bool *chosen;
    uint64_t rows;
    uint64_t bytes;
} choice;

static bool has_room(const choice *next, uint64_t rows, uint64_t bytes) {
    return next->rows + rows <= RT_IVF_MOST_ROWS &&
           (next->rows < FEWEST_ROWS || next->bytes + bytes <= next->most_bytes);
}

static void take(choice *next, size_t run) {
    next->chosen[run] = true;
    next->rows += next->table->runs.items[run]->rows;
    next->bytes += rt_run_bytes(next->table->runs.items[run]);
}

/* Whether most of the file is for segments that have been rewritten since. */
static ramet_status is_wasteful(const rt_bases *bases, const rt_cover *cover, bool *out,
                                ramet_error *err) {
    rt_ivf_file file;
    ramet_status status = rt_ivf_open(bases, cover->sidecar, &rt_kernel_portable, &file, err);
    *out = cover->rows < file.header.rows / 2;
    rt_ivf_close(&file);
    return rt_expired_if_gone(status, err);
}

static void start_again(choice *next) {
    memset(next->chosen, 0, next->table->runs.count * sizeof *next->chosen);
    next->rows = next->bytes = 0;
}

/* Adds files, from the smallest on. If the choice is not `due` yet, it becomes so with two. */
static ramet_status take_files(choice *next, const rt_bases *bases, const rt_column_def *column,
                               bool *due, ramet_error *err) {
    rt_covers covers = {0};
    ramet_status status = rt_covers_find(next->table, column, &covers, err);
    for (size_t i = covers.count; i-- > 0 && status == RAMET_OK;) {
        const rt_cover *cover = &covers.items[i];
        uint64_t bytes = 0;
        for (size_t j = 0; j < cover->members.count; j++) {
            bytes += rt_run_bytes(next->table->runs.items[cover->members.items[j].run]);
        }
        bool fits = has_room(next, cover->rows, bytes);
        bool joins = fits && cover->rows < TIER_RATIO * next->rows;
        if (fits && *due && !joins) status = is_wasteful(bases, cover, &joins, err);
        if (*due && !joins) continue;
        if (!joins) start_again(next);
        *due = joins;
        for (size_t j = 0; j < cover->members.count; j++) take(next, cover->members.items[j].run);
    }
    rt_covers_release(&covers);
    return status;
}

static ramet_status choose(rt_covering *covering, const rt_bases *bases,
                           const rt_column_def *column, uint64_t memory_bytes, ramet_error *err) {
    const rt_run_list *runs = &covering->table->runs;
    const rt_sidecar_name name = rt_index_sidecar(rt_vector_index_of(column));
    choice next = {covering->table, BUDGETS_PER_FILE * RT_MIN(memory_bytes, (uint64_t)1 << 40),
                   rt_calloc(runs->count, sizeof *next.chosen), 0, 0};
    if (!next.chosen) return rt_no_memory(err);
    for (size_t i = 0; i < runs->count; i++) {
        const rt_run *run = runs->items[i];
        if (!run->segment || rt_segment_sidecar_named(run->segment, column->id, name)) continue;
        if (has_room(&next, run->rows, rt_run_bytes(run))) take(&next, i);
    }
    bool due = next.rows >= FEWEST_ROWS;
    if (!due) start_again(&next);
    ramet_status status = covering->merges ? take_files(&next, bases, column, &due, err) : RAMET_OK;
    for (size_t i = 0; due && i < runs->count && status == RAMET_OK; i++) {
        if (next.chosen[i]) status = rt_run_list_share(&covering->inputs, &runs->items[i], 1, err);
    }
    rt_free(next.chosen);
    return status;
}

static ramet_status build(rt_covering *covering, const rt_column_def *column, rt_staging *staging,
                          uint64_t memory_bytes, ramet_error *err) {
    const rt_index *index = rt_vector_index_of(column);
    const rt_sidecar_name name = rt_index_sidecar(index);
    rt_column_sidecar made = {.column = column->id, .kind = name.kind, .variant = name.variant};
    rt_source source = {.bases = staging->bases, .column = column, .memory_bytes = memory_bytes};
    ramet_status status = rt_source_open(&source, &covering->inputs, err);
    if (status == RAMET_OK) {
        status = rt_ivf_build(&source, rt_index_metric(index), staging, &made.sidecar,
                              &made.written, err);
    }
    rt_source_release(&source);
    for (size_t i = 0; i < covering->inputs.count && status == RAMET_OK; i++) {
        rt_run copy = *covering->inputs.items[i];
        rt_run *run = NULL;
        status = rt_segment_extend(copy.segment, NULL, &made, 1, (rt_segment **)&copy.segment, err);
        if (status != RAMET_OK) break;
        status = rt_run_new(&copy, &run, err);
        rt_unref(copy.segment);
        if (status == RAMET_OK) status = rt_run_list_add(&covering->outputs, run, err);
        if (made.written) made.sidecar.first_row += copy.rows;
    }
    return status;
}

ramet_status rt_covering_build(rt_covering *covering, rt_staging *staging, uint64_t memory_bytes,
                               ramet_error *err) {
    rt_columns columns = {0};
    ramet_status status = rt_searchable_columns(covering->table->schema, &columns, err);
    for (size_t i = 0; i < columns.count && status == RAMET_OK && !covering->inputs.count; i++) {
        if (!rt_vector_index_of(columns.items[i])) continue;
        status = choose(covering, staging->bases, columns.items[i], memory_bytes, err);
        if (status == RAMET_OK && covering->inputs.count) {
            status = build(covering, columns.items[i], staging, memory_bytes, err);
        }
    }
    rt_free(columns.items);
    return status;
}

ramet_status rt_covering_plan(void *context, rt_draft *draft, ramet_error *err) {
    const rt_covering *covering = context;
    size_t placed = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < covering->inputs.count && status == RAMET_OK; i++) {
        rt_run *const *input = &covering->inputs.items[i];
        const rt_table *now = rt_snapshot_table(draft->snapshot, covering->table->schema->table_id);
        /* The file is worth keeping for the others. With none, the last one reports the conflict.
         */
        bool gone = now && rt_table_run_of(now, (*input)->serial, 0) == now->runs.count;
        if (gone && (placed > 0 || i + 1 < covering->inputs.count)) continue;
        status =
            rt_draft_replace(draft, covering->table, input, 1, &covering->outputs.items[i], 1, err);
        placed++;
    }
    return status;
}

void rt_covering_release(rt_covering *covering) {
    rt_run_list_release(&covering->inputs);
    rt_run_list_release(&covering->outputs);
}
