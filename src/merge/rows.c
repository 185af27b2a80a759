/* Merging the rows of one table. It walks what they changed, and looks those keys up in ours. */
#include "merge/parts.h"
#include "write/restore.h"

typedef struct {
    rt_merge *merge;
    const rt_schema *schema;
    size_t side_count;
    rt_side *sides;
    bool
        *fits[RT_BASE]; /* For each run of ours and theirs, whether the result can hold it as is. */
    rt_walk walk;
    rt_merge_output output;
    /* The rest is for one batch of the walk. */
    rt_arena arena;
    rt_side_rows *rows;     /* For each side. */
    bool *changed[RT_BASE]; /* For each cell of ours and theirs, whether it differs from a base. */
    bool *apart;            /* For each cell, whether ours and theirs differ. */
    bool *null[RT_BASE];    /* For the derived cells that are apart. */
    uint8_t *sources;       /* For each cell of the present row, where it comes from. */
    rt_pick_list removed;
} merging;

/* The result reads a column that a side lacks straight from that side's runs. That is right only if
 * they hold nothing under its id, and the side never had it. */
static bool run_fits(const merging *job, size_t side, const rt_run *run) {
    for (size_t column = 0; column < job->schema->count; column++) {
        if (rt_side_has(&job->sides[side], column)) continue;
        uint64_t id = job->schema->columns[column].id;
        if (rt_run_has_column(run, id)) return false;
        for (size_t base = RT_BASE; base < job->side_count; base++) {
            if (rt_side_has(&job->sides[base], column)) return false;
        }
    }
    return true;
}

static ramet_status open_sides(merging *job, ramet_error *err) {
    job->sides = rt_calloc(job->side_count, sizeof *job->sides);
    ramet_status status = job->sides ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < job->side_count && status == RAMET_OK; i++) {
        const rt_table *table = rt_merge_table(job->merge, i, job->schema->table_id);
        status = rt_side_open(&job->sides[i], job->merge->bases, table, job->schema, err);
    }
    for (size_t side = RT_OURS; side <= RT_THEIRS && status == RAMET_OK; side++) {
        rt_merge_hide_derived(&job->sides[side], job->schema);
        const rt_run_list *runs = &job->sides[side].table->runs;
        job->fits[side] = rt_malloc(runs->count);
        if (!job->fits[side]) return rt_no_memory(err);
        for (size_t i = 0; i < runs->count; i++) {
            job->fits[side][i] = run_fits(job, side, runs->items[i]);
        }
    }
    return status;
}

static ramet_status allocate_batch(merging *job, ramet_error *err) {
    size_t count = job->walk.count;
    size_t width = job->schema->count;
    rt_arena_release(&job->arena);
    job->rows = rt_arena_alloc(&job->arena, job->side_count, sizeof *job->rows);
    job->changed[RT_OURS] = rt_arena_alloc(&job->arena, count, width);
    job->changed[RT_THEIRS] = rt_arena_alloc(&job->arena, count, width);
    job->apart = rt_arena_alloc(&job->arena, count, width);
    job->sources = rt_arena_alloc(&job->arena, 1, width);
    job->removed.count = 0;
    bool allocated = job->rows && job->changed[RT_OURS] && job->changed[RT_THEIRS] && job->apart &&
                     job->sources && rt_vec_reserve(&job->removed, count);
    return allocated ? RAMET_OK : rt_no_memory(err);
}

/* Finds the batch's keys on the sides that the walk does not cover. */
static ramet_status find_rows(merging *job, ramet_error *err) {
    const rt_walk *walk = &job->walk;
    rt_side_rows known = rt_walk_rows(walk->in_removed ? &walk->from : &walk->to);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->side_count && status == RAMET_OK; i++) {
        const rt_side *side = &job->sides[i];
        if (side == walk->from.side || side == walk->to.side) {
            job->rows[i] = rt_walk_rows(side == walk->to.side ? &walk->to : &walk->from);
            continue;
        }
        rt_pick *picks = rt_arena_alloc(&job->arena, walk->count, sizeof *picks);
        job->rows[i] = (rt_side_rows){side, picks};
        status = picks ? rt_side_locate(known, walk->count, side->bases, side->table, picks, err)
                       : rt_no_memory(err);
    }
    return status;
}

static bool has_row(const merging *job, size_t side, size_t row) {
    return rt_pick_found(job->rows[side].picks[row]);
}

/* The absence of a row always does. */
static bool row_fits(const merging *job, size_t side, size_t row) {
    return !has_row(job, side, row) || job->fits[side][job->rows[side].picks[row].part];
}

static bool row_changed(const merging *job, size_t side, size_t row, bool with_derived) {
    const bool *cells = job->changed[side] + row * job->schema->count;
    for (size_t column = 0; column < job->schema->count; column++) {
        if (!with_derived && job->schema->columns[column].derivation) continue;
        if (cells[column] && rt_side_has(&job->sides[side], column)) return true;
    }
    return false;
}

/* Such a row is settled without reading their values. */
static bool is_only_theirs(const merging *job, size_t row) {
    return !row_changed(job, RT_OURS, row, true) && row_fits(job, RT_THEIRS, row);
}

static ramet_status compare_with_bases(merging *job, size_t side, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t base = RT_BASE; base < job->side_count && status == RAMET_OK; base++) {
        status = rt_rows_compare(job->rows[base], job->rows[side], job->walk.count, true,
                                 job->changed[side], err);
    }
    return status;
}

static ramet_status find_nulls(merging *job, ramet_error *err) {
    const rt_schema *schema = job->schema;
    size_t count = job->walk.count;
    rt_row_list pairs = {rt_arena_alloc(&job->arena, count, sizeof *pairs.items), 0, count};
    job->null[RT_OURS] = rt_arena_alloc(&job->arena, count, schema->count);
    job->null[RT_THEIRS] = rt_arena_alloc(&job->arena, count, schema->count);
    if (!pairs.items || !job->null[RT_OURS] || !job->null[RT_THEIRS]) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < schema->derived.count && status == RAMET_OK; i++) {
        size_t column = (size_t)(schema->derived.items[i] - schema->columns);
        pairs.count = 0;
        for (uint32_t row = 0; row < count; row++) {
            bool both = has_row(job, RT_OURS, row) && has_row(job, RT_THEIRS, row);
            if (both && job->apart[row * schema->count + column] && !is_only_theirs(job, row)) {
                pairs.items[pairs.count++] = row;
            }
        }
        for (size_t side = RT_OURS; side <= RT_THEIRS && status == RAMET_OK; side++) {
            status = rt_merge_find_nulls(job->rows[side], column, &pairs, job->null[side], err);
        }
    }
    return status;
}

static ramet_status compare_rows(merging *job, ramet_error *err) {
    size_t width = job->schema->count;
    bool contested = false;
    ramet_status status = compare_with_bases(job, RT_OURS, err);
    for (size_t row = 0; row < job->walk.count && status == RAMET_OK; row++) {
        bool settled = is_only_theirs(job, row);
        memset(job->changed[RT_THEIRS] + row * width, settled, width);
        memset(job->apart + row * width, settled, width);
        contested |= !settled;
    }
    if (!contested) return status;
    status = compare_with_bases(job, RT_THEIRS, err);
    if (status == RAMET_OK) {
        status = rt_rows_compare(job->rows[RT_OURS], job->rows[RT_THEIRS], job->walk.count, true,
                                 job->apart, err);
    }
    return status == RAMET_OK && job->schema->derived.count ? find_nulls(job, err) : status;
}

/* Puts in place of our row that of `side`, or its absence; or with RT_BASE one from `sources`. */
static ramet_status settle(merging *job, size_t row, size_t side, ramet_error *err) {
    if (side == RT_OURS || job->merge->conflict_count > 0) return RAMET_OK;
    job->merge->draft->rows++;
    if (job->merge->plan->dry_run) return RAMET_OK;
    job->removed.items[job->removed.count++] = job->rows[RT_OURS].picks[row];
    if (side == RT_BASE) {
        bool fits = has_row(job, RT_OURS, row) && has_row(job, RT_THEIRS, row) &&
                    row_fits(job, RT_OURS, row) && row_fits(job, RT_THEIRS, row);
        return rt_merge_output_combine(&job->output, job->rows[RT_OURS].picks[row],
                                       job->rows[RT_THEIRS].picks[row], job->sources, fits, err);
    }
    if (!has_row(job, side, row)) return RAMET_OK;
    return rt_merge_output_take(&job->output, job->rows[side].picks[row], err);
}

/* For a row that just one side has. Computing its derived cells is no change to it. */
static ramet_status merge_presence(merging *job, size_t row, ramet_error *err) {
    size_t side = row_changed(job, RT_THEIRS, row, false) ? RT_THEIRS : RT_OURS;
    if (side == RT_THEIRS && row_changed(job, RT_OURS, row, false)) {
        side = rt_merge_winner(job->merge);
        ramet_status status = rt_conflict_in_row(job->merge, "delete", job->schema, job->rows, row,
                                                 RT_WHOLE_ROW, err);
        if (status != RAMET_OK) return status;
    }
    memset(job->sources, (int)side, job->schema->count);
    return settle(job, row, row_fits(job, side, row) ? side : RT_BASE, err);
}

static ramet_status merge_ordinary_cells(merging *job, size_t row, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t column = 0; column < job->schema->count && status == RAMET_OK; column++) {
        if (job->schema->columns[column].derivation) continue;
        size_t cell = row * job->schema->count + column;
        size_t side = rt_side_has(&job->sides[RT_OURS], column) ? RT_OURS : RT_THEIRS;
        if (side == RT_OURS && rt_side_has(&job->sides[RT_THEIRS], column) && job->apart[cell] &&
            job->changed[RT_THEIRS][cell]) {
            bool both = job->changed[RT_OURS][cell];
            side = both ? rt_merge_winner(job->merge) : RT_THEIRS;
            if (both) {
                const char *kind = has_row(job, RT_BASE, row) ? "update" : "insert";
                status =
                    rt_conflict_in_row(job->merge, kind, job->schema, job->rows, row, column, err);
            }
        }
        job->sources[column] = (uint8_t)(job->apart[cell] ? side : RT_EITHER);
    }
    return status;
}

static ramet_status merge_cells(merging *job, size_t row, ramet_error *err) {
    size_t width = job->schema->count;
    ramet_status status = merge_ordinary_cells(job, row, err);
    if (status != RAMET_OK) return status;
    if (job->schema->derived.count > 0) {
        size_t at = row * width;
        const rt_merge_cells cells = {job->schema,
                                      job->sides,
                                      {job->changed[RT_OURS] + at, job->changed[RT_THEIRS] + at},
                                      job->apart + at,
                                      {job->null[RT_OURS] + at, job->null[RT_THEIRS] + at}};
        rt_merge_derived_cells(&cells, job->sources);
    }
    for (size_t side = RT_OURS; side <= RT_THEIRS && !memchr(job->sources, RT_NEITHER, width);
         side++) {
        if (!memchr(job->sources, !side, width) && row_fits(job, side, row))
            return settle(job, row, side, err);
    }
    return settle(job, row, RT_BASE, err);
}

static ramet_status merge_row(merging *job, size_t row, ramet_error *err) {
    bool ours = has_row(job, RT_OURS, row);
    bool theirs = has_row(job, RT_THEIRS, row);
    if (!ours && !theirs) return RAMET_OK;
    if (is_only_theirs(job, row)) return settle(job, row, RT_THEIRS, err);
    return ours && theirs ? merge_cells(job, row, err) : merge_presence(job, row, err);
}

static ramet_status merge_batch(merging *job, ramet_error *err) {
    ramet_status status = allocate_batch(job, err);
    if (status == RAMET_OK) status = find_rows(job, err);
    if (status == RAMET_OK) status = compare_rows(job, err);
    for (size_t row = 0; row < job->walk.count && status == RAMET_OK; row++) {
        status = merge_row(job, row, err);
    }
    if (status != RAMET_OK || job->merge->conflict_count > 0) return status;
    return rt_draft_delete(job->merge->draft, job->schema->table_id, job->removed.items,
                           job->removed.count, NULL, err);
}

static ramet_status merge_batches(merging *job, ramet_error *err) {
    ramet_status status =
        rt_merge_output_open(&job->output, job->merge, job->schema->table_id, job->sides, err);
    while (status == RAMET_OK) {
        status = rt_walk_next(&job->walk, err);
        if (status != RAMET_OK || job->walk.count == 0) break;
        status = merge_batch(job, err);
    }
    return rt_merge_output_end(&job->output, job->merge->conflict_count == 0, status, err);
}

/* Whether our table is that of the only base, as far as can be told without reading a file. */
static ramet_status ours_is_base(const merging *job, bool *same, ramet_error *err) {
    const rt_table *base = job->sides[RT_BASE].table;
    const rt_table *ours = job->sides[RT_OURS].table;
    if (!rt_schema_same(base->schema, ours->schema)) return RAMET_OK;
    rt_diff diff;
    ramet_status status = rt_diff_open(&diff, job->merge->bases, base, ours, err);
    if (status == RAMET_OK && !diff.walk.from.owns_stored_rows && !diff.walk.to.owns_stored_rows) {
        status = rt_diff_next(&diff, err);
        *same = diff.walk.count == 0;
    }
    rt_diff_release(&diff);
    return status;
}

static bool all_runs_fit(const merging *job, size_t side) {
    return !memchr(job->fits[side], false, job->sides[side].table->runs.count);
}

static ramet_status merge_table(merging *job, ramet_error *err) {
    /* What they changed since a single base is all that matters, unless our rows must be rewritten.
     * Otherwise the walk goes over what differs between the sides. */
    bool exhaustive = !all_runs_fit(job, RT_OURS);
    bool from_base = job->side_count == RT_BASE + 1 && !exhaustive;
    const rt_side *theirs = &job->sides[RT_THEIRS];
    ramet_status status = rt_walk_open(&job->walk, &job->sides[from_base ? RT_BASE : RT_OURS],
                                       theirs, exhaustive, err);
    /* Taking the whole table spares reading the keys of their segments, but ends our open
     * transactions on it, so a few logged rows go the usual way. */
    bool whole = false;
    if (status == RAMET_OK && from_base && job->walk.to.owns_segments &&
        all_runs_fit(job, RT_THEIRS)) {
        status = ours_is_base(job, &whole, err);
    }
    if (status != RAMET_OK) return status;
    if (!whole) return merge_batches(job, err);
    job->merge->draft->rows += RT_MAX(job->walk.from.own_rows, job->walk.to.own_rows);
    return rt_draft_take_table(job->merge->draft, job->schema, theirs->table, err);
}

ramet_status rt_merge_rows(rt_merge *merge, const rt_schema *schema, ramet_error *err) {
    merging job = {.merge = merge, .schema = schema, .side_count = merge->states.count};
    ramet_status status = open_sides(&job, err);
    if (status == RAMET_OK) status = merge_table(&job, err);
    rt_free(job.removed.items);
    rt_arena_release(&job.arena);
    rt_walk_release(&job.walk);
    rt_free(job.fits[RT_OURS]);
    rt_free(job.fits[RT_THEIRS]);
    for (size_t i = 0; job.sides && i < job.side_count; i++) rt_side_release(&job.sides[i]);
    rt_free(job.sides);
    return status;
}
