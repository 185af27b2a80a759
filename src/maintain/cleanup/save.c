/* A checkpoint repeats all the rows that are still in the log, so one for each of many tags would
 * cost their number squared. States that lie close together share a trail instead.
 *
 * A trail has only records that add to a state. So it holds no row that a checkpoint of its last
 * state would not, and it is cut back when that state is protected no more. */
#include "maintain/cleanup/save.h"

#include <stdlib.h>

#include "base/env.h"
#include "log/read.h"
#include "state/operation.h"
#include "state/trail.h"

enum { MIN_TRAIL_STATES = 16, MAX_TRAIL_RECORDS = 4096 };

static ramet_status tally(ramet_status status, const rt_buf *bytes, rt_file_count *written) {
    written->files += status == RAMET_OK;
    written->bytes += status == RAMET_OK ? bytes->len : 0;
    return status;
}

static ramet_status store(const rt_roots *roots, const char *key, const rt_buf *bytes,
                          rt_file_count *written, ramet_error *err) {
    return tally(roots->dry_run ? RAMET_OK
                                : rt_repo_put_state(roots->repo, key, rt_buf_bytes(bytes),
                                                    RT_PUT_REPLACE, err),
                 bytes, written);
}

static rt_checkpoint_path checkpoint_path(const rt_roots *roots, const rt_snapshot *state) {
    return rt_checkpoint_path_of(roots->inventory.era,
                                 &(rt_checkpoint){state->point.branch, state->point.position,
                                                  state->version, .time_us = state->time_us});
}

static ramet_status save_checkpoint(const rt_roots *roots, const rt_snapshot *state,
                                    rt_file_count *written, ramet_error *err) {
    rt_buf bytes = {0};
    ramet_status status = rt_checkpoint_encode(roots->repo, state, &bytes, err);
    if (status == RAMET_OK && !roots->dry_run)
        status = rt_checkpoint_write(roots->repo, state, true, err);
    tally(status, &bytes, written);
    rt_buf_release(&bytes);
    return status;
}

/* A trail in the making, from the first of `roots` on. */
typedef struct {
    rt_root *const *roots;
    size_t count;
    rt_buf bytes;
    size_t reached; /* How many of the roots it holds... */
    size_t len;     /* ...in so many of the bytes. */
} laying;

static ramet_status only_adds(const rt_log_record *record, bool *adds, ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    for (*adds = true; *adds && status == RAMET_OK && in.len > 0;) {
        rt_op op = {0};
        status = rt_op_decode(&in, NULL, &op, err);
        *adds = op.kind == RT_OP_CREATE || op.kind == RT_OP_APPEND || op.kind == RT_OP_DELETE ||
                op.kind == RT_OP_ABSORB || op.kind == RT_OP_BARRIER;
        rt_op_release(&op);
    }
    return status;
}

static ramet_status lay_record(void *context, const rt_log_record *record,
                               const rt_log_cursor *after, bool *stop, ramet_error *err) {
    laying *job = context;
    bool adds = false;
    ramet_status status = only_adds(record, &adds, err);
    *stop = !adds;
    if (status != RAMET_OK || *stop) return status;
    rt_trail_add(&job->bytes, record, after);
    if (after->position == job->roots[job->reached]->point.position) {
        job->reached++;
        job->len = job->bytes.len;
    }
    return rt_buf_status(&job->bytes, err);
}

static ramet_status lay_trail(rt_repo *repo, laying *job, ramet_error *err) {
    const rt_snapshot *first = job->roots[0]->state;
    rt_log_cursor cursor = first->cursor;
    rt_log *log = NULL;
    ramet_status status = rt_trail_begin(repo, first, &job->bytes, err);
    if (status == RAMET_OK)
        status = rt_catalog_branch_log(repo->catalog, first->point.branch, &log, err);
    if (status == RAMET_OK) {
        status = rt_log_read(log, &cursor, job->roots[job->count - 1]->point.position, lay_record,
                             job, NULL, err);
    }
    rt_unref(log);
    job->bytes.len = job->len;
    /* Records that have expired end a trail, as any other that it cannot have. */
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

static ramet_status store_trail(const rt_roots *roots, laying *job, rt_file_count *written,
                                ramet_error *err) {
    const rt_snapshot *last = job->roots[job->reached - 1]->state;
    rt_trail trail = {last->point.branch, job->roots[0]->point.position, last->point.position};
    ramet_status status = rt_trail_end(&job->bytes, err);
    if (status == RAMET_OK && !roots->dry_run) {
        status = rt_repo_make_durable(roots->repo, last, err);
        if (status == RAMET_OK)
            status = rt_catalog_require(roots->repo->catalog, RT_FORMAT_BOUNDED, err);
    }
    return status == RAMET_OK ? store(roots, rt_trail_path_of(roots->inventory.era, &trail).text,
                                      &job->bytes, written, err)
                              : status;
}

/* How many of the sorted `wanted` one trail could reach. */
static size_t within_reach(rt_root *const *wanted, size_t count) {
    rt_point limit = {wanted[0]->point.branch, wanted[0]->point.position + MAX_TRAIL_RECORDS};
    size_t near = 1;
    while (near < count && rt_point_compare(&wanted[near]->point, &limit) <= 0) near++;
    return near;
}

/* The log goes on from the state at a horizon. And a checkpoint that is there may need parts, which
 * are about to go. */
static bool needs_own_checkpoint(const rt_roots *roots, const rt_root *root) {
    size_t branch = rt_refs_branch_index(roots->refs, root->point.branch);
    return root->point.position == roots->plans.items[branch].horizon ||
           rt_inventory_find(&roots->inventory, checkpoint_path(roots, root->state).text);
}

/* Stores some of the first of `wanted`, and says how many. */
static ramet_status save_some(const rt_roots *roots, rt_root *const *wanted, size_t count,
                              size_t *saved, rt_file_count *written, ramet_error *err) {
    laying job = {wanted, within_reach(wanted, count), .reached = 1};
    ramet_status status =
        job.count >= MIN_TRAIL_STATES ? lay_trail(roots->repo, &job, err) : RAMET_OK;
    bool trailed = job.reached >= MIN_TRAIL_STATES;
    if (status == RAMET_OK && trailed) status = store_trail(roots, &job, written, err);
    rt_buf_release(&job.bytes);
    for (size_t i = 0; i < job.reached && status == RAMET_OK; i++) {
        if (!trailed || needs_own_checkpoint(roots, wanted[i]))
            status = save_checkpoint(roots, wanted[i]->state, written, err);
        wanted[i]->wants_checkpoint = status != RAMET_OK;
    }
    *saved = job.reached;
    return status;
}

static int compare_roots(const void *a, const void *b) {
    return rt_point_compare(&(*(rt_root *const *)a)->point, &(*(rt_root *const *)b)->point);
}

ramet_status rt_save_states(rt_roots *roots, rt_file_count *written, ramet_error *err) {
    rt_root **wanted = rt_malloc_array(roots->points.count, sizeof *wanted);
    if (!wanted) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < roots->points.count; i++) {
        if (roots->points.items[i].wants_checkpoint) wanted[count++] = &roots->points.items[i];
    }
    qsort(wanted, count, sizeof *wanted, compare_roots);
    ramet_status status = RAMET_OK;
    for (size_t done = 0, saved = 0; done < count && status == RAMET_OK; done += saved) {
        status = rt_progress("checkpoints", done, count, err);
        if (status == RAMET_OK)
            status = save_some(roots, wanted + done, count - done, &saved, written, err);
    }
    rt_free(wanted);
    return status;
}

static ramet_status save_start(const rt_roots *roots, const rt_trail *trail, rt_file_count *written,
                               ramet_error *err) {
    rt_trail start = *trail;
    start.last = RT_MIN(start.last, start.first + MAX_TRAIL_RECORDS);
    while (start.last >= start.first &&
           !rt_roots_protect(roots, (rt_point){start.branch, start.last}))
        start.last--;
    if (start.last < start.first) return RAMET_OK;
    rt_buf bytes = {0};
    ramet_status status = rt_trail_shorten(roots->repo, trail, start.last, &bytes, err);
    if (status == RAMET_OK)
        status =
            store(roots, rt_trail_path_of(roots->inventory.era, &start).text, &bytes, written, err);
    rt_buf_release(&bytes);
    /* Another cleanup has cut it back, and kept all that is still retained. */
    return status == RAMET_NOT_FOUND ? RAMET_OK : status;
}

ramet_status rt_save_trails(const rt_roots *roots, rt_file_count *written, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < roots->inventory.files.count && status == RAMET_OK; i++) {
        const rt_stored_file *file = &roots->inventory.files.items[i];
        rt_trail trail;
        if (file->kind == RT_STORED_TRAIL && file->doomed && rt_trail_parse(file->key, &trail)) {
            status = save_start(roots, &trail, written, err);
        }
    }
    return status;
}
