/* Writing checkpoints. */
#include "base/env.h"
#include "log/sync.h"
#include "state/checkpoint_format.h"

/* On average. A segment's id decides whether a group ends after it, so a change to one group leaves
 * the others as they were. */
enum { GROUP_SEGMENTS = 128 };

typedef struct {
    rt_repo *repo;
    bool self_contained;
    rt_id branch;
    bool looked;
    rt_checkpoint_file previous;
    rt_staging staging;
    rt_file_refs parts;
    rt_buf body;
} writing;

/* A part of the newest checkpoint with these very bytes, if it is still there. */
static const rt_file_ref *reusable_part(writing *job, rt_digest digest) {
    rt_checkpoint newest;
    bool found = false;
    if (!job->looked &&
        rt_checkpoint_find(job->repo, NULL, job->branch, RT_NEWEST, &newest, &found, NULL) ==
            RAMET_OK &&
        found && rt_checkpoint_open(job->repo, &newest, &job->previous, NULL) != RAMET_OK) {
        rt_checkpoint_close(&job->previous);
    }
    job->looked = true;
    for (size_t i = 0; i < job->previous.parts.count; i++) {
        const rt_file_ref *part = &job->previous.parts.items[i];
        if (!rt_digest_equal(part->fingerprint.digest, digest)) continue;
        rt_storage *storage = job->repo->storage;
        rt_file *file = NULL;
        uint64_t size = 0;
        rt_file_path path = rt_file_path_of(part->kind, part->id);
        bool there = storage->ops->open(storage, path.text, &file, NULL) == RAMET_OK &&
                     file->ops->size(file, &size, NULL) == RAMET_OK &&
                     size == part->fingerprint.size;
        rt_unref(file);
        return there ? part : NULL;
    }
    return NULL;
}

static ramet_status add_part(writing *job, rt_bytes group, ramet_error *err) {
    rt_fingerprint fingerprint = {group.len, (uint32_t)group.len,
                                  rt_hash128(group.data, group.len)};
    const rt_file_ref *known = reusable_part(job, fingerprint.digest);
    rt_file_ref part = known ? *known : (rt_file_ref){0};
    ramet_status status = RAMET_OK;
    if (!known) {
        rt_sink *sink = NULL;
        status = rt_staging_create(&job->staging, RT_FILE_PART, &part, &sink, err);
        if (status == RAMET_OK) status = sink->ops->write(sink, group.data, group.len, err);
        if (status == RAMET_OK) status = sink->ops->finish(sink, err);
        part.fingerprint = fingerprint;
        rt_unref(sink);
    }
    rt_put_varint(&job->body, RT_GROUP_PART + job->parts.count);
    return status != RAMET_OK || rt_vec_push(&job->parts, part) ? status : rt_no_memory(err);
}

/* Log rows depend on the schema, and are flushed soon anyway, so they never go in a part. */
static ramet_status end_group(writing *job, rt_buf *group, bool logged, ramet_error *err) {
    rt_bytes bytes = rt_buf_bytes(group);
    group->len = 0;
    if (bytes.len >= rt_env.checkpoint_part_bytes && !logged && !job->self_contained)
        return add_part(job, bytes, err);
    if (bytes.len == 0) return RAMET_OK;
    rt_put_varint(&job->body, RT_GROUP_INLINE);
    rt_put_bytes(&job->body, bytes);
    return RAMET_OK;
}

static ramet_status encode_table(writing *job, const rt_table *table, ramet_error *err) {
    rt_schema_encode(table->schema, &job->body);
    rt_put_u64(&job->body, table->epoch);
    rt_put_varint(&job->body, table->next_serial);
    rt_put_varint(&job->body, table->changes);
    rt_buf group = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < table->runs.count && status == RAMET_OK; i++) {
        const rt_run *run = table->runs.items[i];
        bool alone =
            run->logged || rt_bitmap_count(run->deleted) >= rt_env.checkpoint_part_bytes / 2;
        if (alone) status = end_group(job, &group, false, err);
        rt_put_varint(&group, run->serial);
        if (status == RAMET_OK) status = rt_run_encode(run, table->schema, &group, err);
        if (status == RAMET_OK && (alone || run->segment->id.bytes[15] % GROUP_SEGMENTS == 0)) {
            status = end_group(job, &group, run->logged, err);
        }
    }
    if (status == RAMET_OK) status = end_group(job, &group, false, err);
    rt_put_varint(&job->body, RT_GROUP_END);
    rt_buf_release(&group);
    return status;
}

static ramet_status encode_body(writing *job, const rt_snapshot *snapshot, ramet_error *err) {
    rt_buf *out = &job->body;
    rt_put_id(out, snapshot->point.branch);
    rt_put_varint(out, snapshot->version);
    rt_put_u64(out, (uint64_t)snapshot->time_us);
    rt_put_varint(out, snapshot->barrier);
    rt_put_u64(out, (uint64_t)snapshot->grace_cutoff_us);
    rt_put_bytes(out, (rt_bytes){snapshot->commit.data, snapshot->commit.len});
    rt_put_varint(out, snapshot->bases->count);
    for (size_t i = 0; i < snapshot->bases->count; i++) {
        rt_put_id(out, snapshot->bases->bindings[i].id);
        rt_put_string(out, snapshot->bases->bindings[i].location);
    }
    rt_ancestry *absorbed = rt_ref(snapshot->absorbed);
    ramet_status status = rt_ancestry_prune(&absorbed, job->repo->catalog, err);
    rt_ancestry_encode(absorbed, out);
    rt_unref(absorbed);
    rt_put_varint(out, snapshot->tables.count);
    for (size_t i = 0; i < snapshot->tables.count && status == RAMET_OK; i++) {
        status = encode_table(job, rt_tables_at(&snapshot->tables, i), err);
    }
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}

static ramet_status encode_file(const writing *job, const rt_snapshot *snapshot, rt_buf *out,
                                ramet_error *err) {
    rt_put(out, RT_CHECKPOINT_MAGIC, strlen(RT_CHECKPOINT_MAGIC));
    rt_put_varint(out, snapshot->needs.reader);
    rt_put_varint(out, snapshot->needs.writer);
    rt_log_cursor_encode(&snapshot->cursor, out);
    rt_put_varint(out, job->parts.count);
    for (size_t i = 0; i < job->parts.count; i++) rt_file_ref_encode(&job->parts.items[i], out);
    rt_put(out, job->body.data, job->body.len);
    rt_digest digest = rt_hash128(out->data, out->len);
    rt_put(out, &digest, sizeof digest);
    return rt_buf_status(out, err);
}

ramet_status rt_checkpoint_encode(rt_repo *repo, const rt_snapshot *snapshot, rt_buf *out,
                                  ramet_error *err) {
    writing job = {.repo = repo, .self_contained = true};
    ramet_status status = encode_body(&job, snapshot, err);
    if (status == RAMET_OK) status = encode_file(&job, snapshot, out, err);
    rt_buf_release(&job.body);
    return status;
}

ramet_status rt_checkpoint_write(rt_repo *repo, const rt_snapshot *snapshot, bool self_contained,
                                 ramet_error *err) {
    rt_checkpoint checkpoint = {snapshot->point.branch, snapshot->point.position, snapshot->version,
                                .time_us = snapshot->time_us};
    if (checkpoint.position == 0) return RAMET_OK;
    writing job = {.repo = repo,
                   .self_contained = self_contained,
                   .branch = checkpoint.branch,
                   .staging = rt_staging_start(repo->bases)};
    rt_log *log = NULL;
    rt_buf file = {0};
    ramet_status status = rt_capabilities_check(snapshot->needs, true, err);
    if (status == RAMET_OK) status = rt_catalog_branch_log(repo->catalog, job.branch, &log, err);
    if (status == RAMET_OK) status = rt_log_sync(log, &snapshot->cursor, err);
    if (status == RAMET_OK) status = encode_body(&job, snapshot, err);
    if (status == RAMET_OK) status = encode_file(&job, snapshot, &file, err);
    if (status == RAMET_OK) {
        /* One with parts must never take the place of a self-contained one. */
        status = rt_repo_put_state(repo, rt_checkpoint_path_of(rt_repo_era(repo), &checkpoint).text,
                                   rt_buf_bytes(&file),
                                   job.parts.count ? RT_PUT_NEW : RT_PUT_REPLACE, err);
    }
    if (status == RAMET_OK || status == RAMET_EXISTS || status == RAMET_IN_DOUBT) {
        rt_staging_release(&job.staging);
        status = status == RAMET_IN_DOUBT ? RAMET_IO : RAMET_OK;
    }
    if (status == RAMET_OK) rt_checkpoint_hint(log, &checkpoint);
    rt_staging_discard(&job.staging);
    rt_checkpoint_close(&job.previous);
    rt_free(job.parts.items);
    rt_buf_release(&job.body);
    rt_buf_release(&file);
    rt_unref(log);
    return status;
}
