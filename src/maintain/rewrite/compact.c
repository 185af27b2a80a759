#include "maintain/rewrite/compact.h"

#include "segment/file.h"
#include "state/checkpoint.h"
#include "state/payloads.h"

enum {
    TIER_WIDTH = 8,       /* Segments that one automatic merge takes at least. */
    SMALL_ROWS = 1 << 20, /* A segment below both of these is worth merging. */
    SMALL_BYTES = 256 << 20,
    TINY_BYTES = 64 << 10, /* Below this, sizes say more about footers than about rows. */
    SLIVER = 64, /* A run with no more than one live row in this many is not worth keeping. */
    CONFLICT_RETRIES = 32
};

static uint64_t live_bytes(const rt_run *run) {
    return (uint64_t)((double)rt_run_bytes(run) * rt_run_live(run) / run->rows);
}

static bool is_small(const rt_run *run) {
    return run->logged || (rt_run_live(run) < SMALL_ROWS && live_bytes(run) < SMALL_BYTES);
}

/* Each policy gives how many runs, from the first of `runs` on, to rewrite together; or 0. */
typedef size_t (*policy_fn)(const rt_table *table, rt_run *const *runs, size_t count);

static size_t choose_logged(const rt_table *table, rt_run *const *runs, size_t count) {
    (void)table;
    size_t length = 0;
    while (length < count && runs[length]->logged) length++;
    return length;
}

/* The small runs from the first on that one segment has room for. */
static size_t small_stretch(rt_run *const *runs, size_t count) {
    size_t length = 0;
    for (uint64_t rows = 0, bytes = 0; length < count && is_small(runs[length]); length++) {
        rows += rt_run_live(runs[length]);
        bytes += live_bytes(runs[length]);
        if (rows > RT_SEGMENT_ROWS || bytes > RT_SEGMENT_BYTES) break;
    }
    return length;
}

/* The longest stretch from the first run in which no run holds more than one part in `share` of the
 * bytes. Merging only such stretches rewrites a row a logarithmic number of times, so the bytes
 * rewritten follow the new data and not the table. */
static size_t balanced_stretch(rt_run *const *runs, size_t count, uint64_t share) {
    size_t best = 0;
    uint64_t largest = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = RT_MAX(live_bytes(runs[i]), TINY_BYTES);
        largest = RT_MAX(largest, bytes);
        total += bytes;
        if (largest * share <= total) best = i + 1;
    }
    return best;
}

/* A write by column leaves the rows of one segment in several runs. */
static bool share_segment(const rt_run *a, const rt_run *b) {
    return a->segment && b->segment && rt_id_equal(a->segment->id, b->segment->id);
}

static bool has_many_segments(rt_run *const *runs, size_t count) {
    size_t segments = 0;
    for (size_t i = 0; i < count && segments < TIER_WIDTH; i++) {
        size_t first = 0;
        while (!share_segment(runs[first], runs[i])) first++;
        segments += first == i;
    }
    return segments == TIER_WIDTH;
}

static bool is_mostly_unused(const rt_table *table, const rt_run *run) {
    if (rt_run_live(run) <= run->rows / SLIVER) return true;
    uint64_t used = rt_run_live(run);
    for (size_t i = 0; i < table->runs.count && used <= run->rows / 2; i++) {
        const rt_run *other = table->runs.items[i];
        if (other != run && share_segment(other, run)) used += rt_run_live(other);
    }
    return used <= run->rows / 2;
}

static size_t choose_tier(const rt_table *table, rt_run *const *runs, size_t count) {
    size_t length = 0;
    for (size_t small = small_stretch(runs, count); length < small && runs[length]->segment;)
        length++;
    length = balanced_stretch(runs, length, 3);
    if (has_many_segments(runs, length)) return length;
    return runs[0]->segment && is_mostly_unused(table, runs[0]);
}

/* Whether a segment holds anything that no longer counts, or is spread over several files. */
static bool is_untidy(const rt_schema *schema, const rt_run *run) {
    if (run->logged || run->deleted || run->segment->file_count > 1) return true;
    for (size_t i = 0; i < run->segment->sidecar_count; i++) {
        const rt_column_sidecar *sidecar = &run->segment->sidecars[i];
        const rt_column_def *column = rt_schema_by_id(schema, sidecar->column);
        if (!column || !rt_sidecar_is_wanted(sidecar, column->indexes)) return true;
    }
    const rt_segment_file *file = run->segment->files;
    for (size_t i = 0; i < file->column_count; i++) {
        if (!rt_schema_by_id(schema, file->column_ids[i])) return true;
    }
    return false;
}

static size_t choose_compaction(const rt_table *table, rt_run *const *runs, size_t count) {
    size_t small = small_stretch(runs, count);
    size_t length = balanced_stretch(runs, small, 2);
    if (length == 0 && !is_untidy(table->schema, runs[0])) return 0;
    /* Once a run is being rewritten, the neighbours that need it too come along. */
    length = RT_MAX(length, 1);
    while (length < small && is_untidy(table->schema, runs[length])) length++;
    return length;
}

static size_t choose_unindexed(const rt_table *table, rt_run *const *runs, size_t count) {
    (void)count;
    return rt_run_lacks_index(runs[0], table->schema);
}

static const policy_fn POLICIES[] = {[RT_POLICY_FLUSH] = choose_logged,
                                     [RT_POLICY_TIERS] = choose_tier,
                                     [RT_POLICY_COMPACT] = choose_compaction,
                                     [RT_POLICY_INDEX] = choose_unindexed};

typedef struct {
    const rt_table *table;
    rt_run *const *inputs;
    size_t input_count;
    rt_run_list outputs;
} replacement;

static ramet_status plan_replacement(void *context, rt_draft *draft, ramet_error *err) {
    const replacement *job = context;
    return rt_draft_replace(draft, job->table, job->inputs, job->input_count, job->outputs.items,
                            job->outputs.count, err);
}

static void count_rewrite(const replacement *job, rt_rewrite_counts *counts) {
    for (size_t i = 0; i < job->input_count; i++)
        counts->segments_removed += !job->inputs[i]->logged;
    for (size_t i = 0; i < job->outputs.count; i++) {
        counts->rows += job->outputs.items[i]->rows;
        counts->segments_written++;
        counts->bytes_written += rt_run_bytes(job->outputs.items[i]);
    }
}

static ramet_status rewrite_group(rt_branch *branch, const rt_snapshot *snapshot, rt_policy policy,
                                  replacement *job, rt_rewrite_counts *counts, ramet_error *err) {
    rt_staging staging = rt_staging_start(snapshot->bases);
    rt_table_writer to;
    ramet_status status =
        rt_table_writer_start(&to, job->table, &staging, 0, branch->repo->memory_bytes, err);
    if (status == RAMET_OK && policy == RT_POLICY_INDEX) {
        rt_run *indexed;
        status = rt_run_index(&to.destination, job->inputs[0], &indexed, err);
        if (status == RAMET_OK) status = rt_run_list_add(&job->outputs, indexed, err);
    } else if (status == RAMET_OK) {
        status = rt_rewrite(&to.destination, job->inputs, job->input_count, &job->outputs, err);
    }
    status = rt_table_writer_end(&to, status, err);
    if (status == RAMET_OK) {
        rt_write write = {.plan = plan_replacement,
                          .context = job,
                          .staging = &staging,
                          .staged_at = snapshot->point.position};
        status = rt_branch_write(branch, &write, NULL, NULL, err);
    }
    if (status == RAMET_OK && policy != RT_POLICY_INDEX) count_rewrite(job, counts);
    rt_staging_discard(&staging);
    rt_run_list_release(&job->outputs);
    return status;
}

ramet_status rt_branch_rewrite_runs(rt_branch *branch, const rt_snapshot *snapshot,
                                    const rt_table *table, rt_run *const *runs, size_t count,
                                    rt_rewrite_counts *counts, ramet_error *err) {
    replacement job = {table, runs, count, {0}};
    return rewrite_group(branch, snapshot, RT_POLICY_COMPACT, &job, counts, err);
}

/* How many of the first runs hold the rows that `begun` had. Rows are in the order of their last
 * write, so those after them came later. To chase these is to race with every flush again. */
static size_t count_due(const rt_table *table, const rt_snapshot *begun) {
    const rt_table *then = rt_snapshot_table(begun, table->schema->table_id);
    size_t count = table->runs.count;
    if (!then || then == table || then->epoch != table->epoch) return count;
    rt_totals before = {0};
    rt_totals now = {0};
    rt_table_total(then, &before);
    rt_table_total(table, &now);
    for (; count > 0; count--) {
        const rt_run *last = table->runs.items[count - 1];
        if (!last->logged || last->serial < then->next_serial ||
            now.live_rows - rt_run_live(last) < before.live_rows)
            break;
        now.live_rows -= rt_run_live(last);
    }
    return count;
}

/* Sets `lost` if another writer got to some of the first `due` runs first. */
static ramet_status rewrite_table(rt_branch *branch, const rt_snapshot *snapshot,
                                  const rt_table *table, size_t due, rt_policy policy,
                                  uint64_t max_bytes, rt_rewrite_counts *counts, bool *lost,
                                  ramet_error *err) {
    const rt_run_list *runs = &table->runs;
    for (size_t first = 0; first < due;) {
        replacement job = {table, runs->items + first, 0, {0}};
        job.input_count = POLICIES[policy](table, job.inputs, due - first);
        uint64_t bytes = 0;
        for (size_t i = 0; i < job.input_count; i++) bytes += live_bytes(job.inputs[i]);
        if (job.input_count == 0 || bytes > max_bytes) {
            first++;
            continue;
        }
        first += job.input_count;
        ramet_status status = rewrite_group(branch, snapshot, policy, &job, counts, err);
        if (status == RAMET_CONFLICT || status == RAMET_EXPIRED) {
            *lost = true;
        } else if (status != RAMET_OK) {
            rt_error_prefix(err, "rewriting table \"%s\"", table->schema->name);
            return status;
        }
    }
    return RAMET_OK;
}

ramet_status rt_branch_rewrite(rt_branch *branch, rt_policy policy, uint64_t max_bytes,
                               rt_rewrite_counts *counts, ramet_error *err) {
    ramet_status status = rt_repo_check_writable(branch->repo, err);
    uint64_t tried_at = UINT64_MAX;
    rt_snapshot *begun = NULL;
    bool lost = true;
    for (int tries = 0; lost && tries <= CONFLICT_RETRIES && status == RAMET_OK; tries++) {
        rt_snapshot *head = NULL;
        status = rt_branch_head(branch, true, &head, err);
        if (status != RAMET_OK) break;
        /* With nobody else at work, a file that is gone is damage, and `err` still names it. */
        status = head->point.position == tried_at ? RAMET_CORRUPT
                                                  : rt_capabilities_check(head->needs, true, err);
        tried_at = head->point.position;
        if (!begun) begun = rt_ref(head);
        lost = false;
        for (size_t i = 0; i < head->tables.count && status == RAMET_OK; i++) {
            const rt_table *table = rt_tables_at(&head->tables, i);
            status = rewrite_table(branch, head, table, count_due(table, begun), policy, max_bytes,
                                   counts, &lost, err);
        }
        rt_unref(head);
    }
    rt_unref(begun);
    if (status != RAMET_OK || !lost) return status;
    return rt_fail(err, RAMET_CONFLICT,
                   "other writers keep replacing the rows that are to be rewritten; try again");
}

ramet_status rt_branch_find_checkpoint(rt_branch *branch, ramet_error *err) {
    rt_checkpoint newest;
    bool found;
    ramet_status status =
        rt_checkpoint_find(branch->repo, branch->log, branch->id, RT_NEWEST, &newest, &found, err);
    if (status == RAMET_OK && found && newest.position > branch->checkpoint) {
        branch->checkpoint = newest.position;
    }
    return status;
}

ramet_status rt_branch_checkpoint(rt_branch *branch, uint64_t slack, ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_head(branch, false, &head, err);
    if (status == RAMET_OK && head->point.position > branch->checkpoint + slack) {
        status = rt_checkpoint_write(branch->repo, head, false, err);
        if (status == RAMET_OK) branch->checkpoint = head->point.position;
    }
    rt_unref(head);
    return status;
}
