#include "maintain/cleanup/du.h"

#include "base/json.h"
#include "maintain/cleanup/cleanup.h"
#include "publish/record.h"

typedef struct {
    uint64_t live;
    uint64_t shared; /* The part of `live` that several heads refer to. */
    uint64_t historical;
    uint64_t reclaimable;
} usage;

/* The living heads are numbered, and each is compared with the one before. So a file is seen only
 * where a series of heads that refer to it begins or ends. */
typedef struct {
    size_t references; /* Of the head that is being looked at. */
    size_t since;      /* The first head of the latest series. */
    size_t heads;      /* In all the series that have ended. */
} sharing;

typedef struct {
    rt_roots *roots;
    sharing *files;
    RT_VEC(size_t) heads; /* Their branches. */
    uint64_t live;        /* For the last of them. */
    usage *branches;
    usage *tables; /* In the order of the marker's names. */
    usage total;
    uint64_t metadata;
    uint64_t pending;
    uint64_t published;
    uint64_t bytes;
} accounts;

static void see_reference(void *context, size_t index, bool gained) {
    accounts *job = context;
    sharing *seen = &job->files[index];
    uint64_t size = job->roots->inventory.files.items[index].size;
    if (gained && seen->references++ == 0) {
        seen->since = job->heads.count;
        job->live += size;
    } else if (!gained && --seen->references == 0) {
        seen->heads += job->heads.count - seen->since;
        job->live -= size;
    }
}

static ramet_status mark_heads(accounts *job, ramet_error *err) {
    rt_marker *marker = &job->roots->marker;
    marker->use = RT_USE_HEAD;
    marker->visit = see_reference;
    marker->context = job;
    for (size_t i = 0; i < job->roots->plans.count; i++) {
        const rt_snapshot *head = rt_roots_living(job->roots, i);
        if (!head) continue;
        marker->branch = i;
        ramet_status status = rt_mark_state(marker, head, err);
        if (status != RAMET_OK) return status;
        if (!rt_vec_push(&job->heads, i)) return rt_no_memory(err);
        job->branches[i].live = job->branches[i].shared = job->live;
    }
    for (size_t i = 0; i < job->roots->inventory.files.count; i++) {
        sharing *seen = &job->files[i];
        if (seen->references > 0) seen->heads += job->heads.count - seen->since;
        if (seen->heads == 1)
            job->branches[job->heads.items[seen->since]].shared -=
                job->roots->inventory.files.items[i].size;
    }
    return RAMET_OK;
}

static void add_file(usage *to, const rt_stored_file *file, const sharing *seen) {
    if (file->doomed) to->reclaimable += file->size;
    if (file->use == RT_USE_RETAINED) to->historical += file->size;
    if (file->use == RT_USE_HEAD) to->live += file->size;
    if (seen->heads > 1) to->shared += file->size;
}

static void account(accounts *job, const rt_stored_file *file, const sharing *seen) {
    bool is_history = file->kind >= RT_STORED_LOG;
    job->bytes += file->size;
    if (strncmp(file->key, RT_PUBLISHED_FOLDER, strlen(RT_PUBLISHED_FOLDER)) == 0) {
        job->published += file->size;
        return;
    }
    if (!file->doomed && (is_history || file->use == RT_USE_UNKNOWN)) {
        *(is_history ? &job->metadata : &job->pending) += file->size;
        return;
    }
    add_file(&job->total, file, seen);
    bool has_branch = file->use != RT_USE_UNKNOWN || file->position > 0;
    if (has_branch && file->use != RT_USE_HEAD) add_file(&job->branches[file->branch], file, seen);
    if (file->table) add_file(&job->tables[file->table - 1], file, seen);
}

static void put_usage(rt_buf *json, const usage *bytes) {
    rt_json_uint(json, "live_bytes", bytes->live);
    rt_json_uint(json, "shared_bytes", bytes->shared);
    rt_json_uint(json, "historical_bytes", bytes->historical);
    rt_json_uint(json, "reclaimable_bytes", bytes->reclaimable);
}

static ramet_status write_report(const accounts *job, const rt_map *tables, char **report,
                                 ramet_error *err) {
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "total_bytes", job->bytes);
    put_usage(&json, &job->total);
    rt_json_uint(&json, "metadata_bytes", job->metadata);
    rt_json_uint(&json, "pending_bytes", job->pending);
    rt_json_uint(&json, "published_bytes", job->published);
    rt_json_open(&json, "tables", '[');
    for (size_t i = 0; i < tables->entries.count; i++) {
        rt_json_open(&json, NULL, '{');
        rt_json_text(&json, "name", rt_map_key(tables, i));
        put_usage(&json, &job->tables[i]);
        rt_json_close(&json, '}');
    }
    rt_json_close(&json, ']');
    rt_json_open(&json, "branches", '[');
    for (size_t i = 0; i < job->roots->plans.count; i++) {
        const rt_branch_info *info = job->roots->refs->branches[i];
        const usage *bytes = &job->branches[i];
        if (info->deleted_us && bytes->historical + bytes->reclaimable == 0) continue;
        rt_json_open(&json, NULL, '{');
        rt_json_string(&json, "name", info->name);
        rt_json_bool(&json, "deleted", info->deleted_us != 0);
        put_usage(&json, bytes);
        rt_json_close(&json, '}');
    }
    rt_json_close(&json, ']');
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

static ramet_status report_usage(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                                 ramet_error *err) {
    (void)grace_cutoff_us;
    const rt_inventory *inventory = &roots->inventory;
    const rt_map *tables = &roots->marker.tables;
    accounts job = {.roots = roots,
                    .files = rt_calloc(inventory->files.count, sizeof *job.files),
                    .branches = rt_calloc(roots->plans.count, sizeof *job.branches)};
    ramet_status status = job.files && job.branches ? mark_heads(&job, err) : rt_no_memory(err);
    if (status == RAMET_OK && !(job.tables = rt_calloc(tables->entries.count, sizeof(usage)))) {
        status = rt_no_memory(err);
    }
    if (status == RAMET_OK) {
        for (size_t i = 0; i < inventory->files.count; i++) {
            account(&job, &inventory->files.items[i], &job.files[i]);
        }
        status = write_report(&job, tables, context, err);
    }
    rt_free(job.heads.items);
    rt_free(job.tables);
    rt_free(job.branches);
    rt_free(job.files);
    return status;
}

ramet_status rt_du(rt_repo *repo, char **report, ramet_error *err) {
    rt_retention retention = RT_DEFAULT_RETENTION;
    retention.dry_run = true;
    return rt_cleanup_survey(repo, retention, true, report_usage, report, err);
}
