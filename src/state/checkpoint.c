/* Naming, finding and reading checkpoints. */
#include "state/checkpoint.h"

#include <stdio.h>

#include "base/text.h"
#include "log/mirror.h"
#include "state/checkpoint_format.h"

#define FOLDER_FORMAT "%scheckpoints/"
#define NAME_FORMAT "%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64

rt_checkpoint_path rt_checkpoint_path_of(uint64_t era, const rt_checkpoint *checkpoint) {
    rt_checkpoint_path path;
    if (!rt_id_is_zero(checkpoint->anchor)) {
        stpcpy(path.text, rt_piece_path(&(rt_piece){.id = checkpoint->anchor}).text);
        return path;
    }
    (void)snprintf(path.text, sizeof path.text, FOLDER_FORMAT NAME_FORMAT,
                   rt_branch_folder(era, checkpoint->branch).text, ~checkpoint->position,
                   checkpoint->version, (uint64_t)checkpoint->time_us);
    return path;
}

bool rt_checkpoint_parse(const char *key, rt_checkpoint *out) {
    rt_checkpoint found = {0};
    uint64_t era;
    size_t len = strlen(key);
    if (!rt_branch_folder_parse(key, &era, &found.branch) ||
        len != strlen(rt_checkpoint_path_of(era, &found).text))
        return false;
    uint64_t numbers[3];
    for (size_t i = 0; i < 3; i++) {
        if (!rt_hex_decode(key + len - 16 - 17 * (2 - i), &numbers[i], sizeof *numbers))
            return false;
        numbers[i] = __builtin_bswap64(numbers[i]);
    }
    *out = (rt_checkpoint){found.branch, ~numbers[0], numbers[1], .time_us = (int64_t)numbers[2]};
    return out->position > 0 && strcmp(key, rt_checkpoint_path_of(era, out).text) == 0;
}

typedef struct {
    rt_checkpoint checkpoint;
    uint64_t hash;
} hint;
_Static_assert(sizeof(hint) <= RT_LOG_HINT_BYTES, "hint too large");

static bool read_hint(rt_log *log, rt_checkpoint *out) {
    uint8_t bytes[RT_LOG_HINT_BYTES];
    hint found;
    rt_log_get_hint(log, bytes);
    memcpy(&found, bytes, sizeof found);
    *out = found.checkpoint;
    return out->position > 0 && found.hash == rt_hash64(out, sizeof *out, 0);
}

void rt_checkpoint_hint(rt_log *log, const rt_checkpoint *checkpoint) {
    rt_checkpoint known;
    if (read_hint(log, &known) && known.position >= checkpoint->position) return;
    uint8_t bytes[RT_LOG_HINT_BYTES] = {0};
    memcpy(bytes, &(hint){*checkpoint, rt_hash64(checkpoint, sizeof *checkpoint, 0)}, sizeof(hint));
    rt_log_set_hint(log, bytes);
}

static bool is_within(const rt_checkpoint *checkpoint, rt_target target) {
    return checkpoint->position <= target.position && checkpoint->version <= target.version &&
           checkpoint->time_us <= target.time_us;
}

typedef struct {
    rt_target target;
    rt_checkpoint *out;
    bool *found;
    size_t seen;
} search;

static ramet_status consider(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    search *job = context;
    job->seen++;
    if (!*job->found) {
        *job->found = rt_checkpoint_parse(entry->key, job->out) && is_within(job->out, job->target);
    }
    return RAMET_OK;
}

static ramet_status find_stored(rt_repo *repo, rt_log *log, rt_id branch, rt_target target,
                                rt_checkpoint *out, bool *found, ramet_error *err) {
    *found =
        log && read_hint(log, out) && rt_id_equal(out->branch, branch) && is_within(out, target);
    if (*found) return RAMET_OK;
    rt_checkpoint_path folder;
    rt_checkpoint_path after;
    rt_branch_path own = rt_branch_folder(rt_repo_era(repo), branch);
    (void)snprintf(folder.text, sizeof folder.text, FOLDER_FORMAT, own.text);
    /* The names of temporary files sort before this, whatever the target. */
    (void)snprintf(after.text, sizeof after.text, FOLDER_FORMAT "%016" PRIx64, own.text,
                   ~RT_MIN(target.position, UINT64_MAX >> 4));
    rt_storage *storage = repo->storage;
    search job = {target, out, found, 0};
    ramet_status status =
        storage->ops->list(storage, folder.text, after.text, 1, consider, &job, err);
    if (status != RAMET_OK || *found || job.seen == 0) return status;
    return storage->ops->list(storage, folder.text, after.text, 0, consider, &job, err);
}

ramet_status rt_checkpoint_find(rt_repo *repo, rt_log *log, rt_id branch, rt_target target,
                                rt_checkpoint *out, bool *found, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = find_stored(repo, log, branch, target, out, found, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, false, &refs, err);
    const rt_branch_info *info = refs ? rt_refs_branch_by_id(refs, branch) : NULL;
    for (size_t i = info ? info->piece_count : 0; i-- > 0;) {
        const rt_piece *piece = &info->pieces[i];
        rt_checkpoint anchor = {branch, piece->last, piece->version, piece->time_us, piece->id};
        /* An anchor has no place in a log of files, so none goes on from it. */
        if (!piece->is_anchor || !is_within(&anchor, target) ||
            (*found && out->position >= piece->last) ||
            (!rt_is_mirror(info) && piece->last != target.position)) {
            continue;
        }
        *out = anchor;
        *found = true;
    }
    rt_unref(refs);
    return status;
}

static ramet_status decode_preamble(rt_checkpoint_file *file, ramet_error *err) {
    const size_t magic = strlen(RT_CHECKPOINT_MAGIC);
    size_t len = file->bytes.len;
    rt_digest stored = {0};
    if (len >= magic + sizeof stored) {
        len -= sizeof stored;
        memcpy(&stored, file->bytes.data + len, sizeof stored);
    }
    if (!rt_digest_equal(stored, rt_hash128(file->bytes.data, len)) ||
        memcmp(file->bytes.data, RT_CHECKPOINT_MAGIC, magic) != 0) {
        return rt_fail(err, RAMET_CORRUPT, "its checksum is wrong");
    }
    rt_in *in = &file->rest;
    *in = (rt_in){file->bytes.data + magic, len - magic, false};
    file->needs.reader = rt_get_varint(in);
    file->needs.writer = rt_get_varint(in);
    ramet_status status = rt_capabilities_check(file->needs, false, err);
    if (status != RAMET_OK) return status;
    file->cursor = rt_log_cursor_decode(in);
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0; left--) {
        if (!rt_vec_push(&file->parts, rt_file_ref_decode(in))) return rt_no_memory(err);
    }
    return rt_in_status(in, "its preamble", err);
}

ramet_status rt_checkpoint_open(rt_repo *repo, const rt_checkpoint *checkpoint,
                                rt_checkpoint_file *out, ramet_error *err) {
    rt_checkpoint_path path = rt_checkpoint_path_of(rt_repo_era(repo), checkpoint);
    *out = (rt_checkpoint_file){0};
    ramet_status status = repo->storage->ops->get(repo->storage, path.text, &out->bytes, err);
    if (status != RAMET_OK) return status;
    status = decode_preamble(out, err);
    if (status == RAMET_OK && out->cursor.position != checkpoint->position) {
        status = rt_fail(err, RAMET_CORRUPT, "it is of another position than its name says");
    }
    if (status == RAMET_CORRUPT) rt_error_prefix(err, "checkpoint %s", path.text);
    return status;
}

void rt_checkpoint_close(rt_checkpoint_file *file) {
    rt_buffer_release(&file->bytes);
    rt_free(file->parts.items);
    *file = (rt_checkpoint_file){0};
}

ramet_status rt_checkpoint_cursor(rt_repo *repo, const rt_checkpoint *checkpoint,
                                  rt_log_cursor *out, ramet_error *err) {
    rt_checkpoint_file file;
    ramet_status status = rt_checkpoint_open(repo, checkpoint, &file, err);
    if (status == RAMET_OK) *out = file.cursor;
    rt_checkpoint_close(&file);
    return status;
}

ramet_status rt_checkpoint_each_part(rt_repo *repo, const rt_checkpoint *checkpoint,
                                     rt_file_ref_fn visit, void *context, ramet_error *err) {
    rt_checkpoint_file file;
    ramet_status status = rt_checkpoint_open(repo, checkpoint, &file, err);
    for (size_t i = 0; i < file.parts.count && status == RAMET_OK; i++) {
        status = visit(context, &file.parts.items[i], err);
    }
    rt_checkpoint_close(&file);
    return status;
}

typedef struct {
    rt_repo *repo;
    rt_checkpoint_file file;
    rt_buffer *parts;
} reading;

static ramet_status read_part(void *context, size_t index, ramet_error *err) {
    reading *job = context;
    const rt_file_ref *ref = &job->file.parts.items[index];
    rt_file *file = NULL;
    ramet_status status = rt_file_ref_open(job->repo->bases, ref, &file, err);
    if (status == RAMET_OK)
        status = rt_file_read_footer(file, &ref->fingerprint, &job->parts[index], err);
    rt_unref(file);
    return status;
}

static ramet_status decode_group(rt_in group, rt_table *table, ramet_error *err) {
    ramet_status status = RAMET_OK;
    while (group.len > 0 && status == RAMET_OK) {
        uint64_t serial = rt_get_varint(&group);
        rt_run *run;
        status = rt_run_decode(&group, table->schema, serial, &run, err);
        if (status != RAMET_OK) break;
        if (serial > table->next_serial || run->rows > table->next_serial - serial)
            rt_in_fail(&group);
        status = rt_run_list_add(&table->runs, run, err);
    }
    return status == RAMET_OK ? rt_in_status(&group, "a list of runs", err) : status;
}

static ramet_status decode_table(reading *job, rt_snapshot *snapshot, ramet_error *err) {
    rt_in *in = &job->file.rest;
    rt_schema *schema = NULL;
    rt_table *table = NULL;
    ramet_status status = rt_schema_decode(in, &schema, err);
    if (status == RAMET_OK) status = rt_table_new(schema, rt_get_u64(in), &table, err);
    rt_unref(schema);
    if (status != RAMET_OK) return status;
    table->next_serial = rt_get_varint(in);
    table->changes = rt_get_varint(in);
    if (table->next_serial > INT64_MAX) rt_in_fail(in);
    for (uint64_t tag; status == RAMET_OK && (tag = rt_get_varint(in)) != RT_GROUP_END;) {
        if (tag == RT_GROUP_INLINE) {
            status = decode_group(rt_in_of(rt_get_bytes(in)), table, err);
        } else if (tag - RT_GROUP_PART < job->file.parts.count) {
            const rt_buffer *part = &job->parts[tag - RT_GROUP_PART];
            status = decode_group((rt_in){part->data, part->len, false}, table, err);
        } else {
            rt_in_fail(in);
        }
    }
    if (status == RAMET_OK) return rt_tables_add(&snapshot->tables, table, err);
    rt_unref(table);
    return status;
}

static ramet_status decode_links(rt_in *in, rt_snapshot *snapshot, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0 && status == RAMET_OK; left--) {
        rt_op bind = {.kind = RT_OP_BIND, .point.branch = rt_get_id(in)};
        bind.location = rt_get_string(in);
        status = bind.location ? rt_op_apply(&bind, snapshot, err) : rt_no_memory(err);
        rt_op_release(&bind);
    }
    return status == RAMET_OK ? rt_ancestry_decode(in, &snapshot->absorbed, err) : status;
}

static ramet_status decode_snapshot(reading *job, rt_snapshot *snapshot, ramet_error *err) {
    rt_in *in = &job->file.rest;
    snapshot->needs = job->file.needs;
    snapshot->cursor = job->file.cursor;
    snapshot->point = (rt_point){rt_get_id(in), snapshot->cursor.position};
    snapshot->version = rt_get_varint(in);
    snapshot->time_us = (int64_t)rt_get_u64(in);
    snapshot->barrier = rt_get_varint(in);
    snapshot->grace_cutoff_us = (int64_t)rt_get_u64(in);
    rt_bytes commit = rt_get_bytes(in);
    ramet_status status = rt_buffer_new(commit.len, &snapshot->commit, err);
    if (status != RAMET_OK) return status;
    rt_copy(snapshot->commit.data, commit.data, commit.len);
    status = decode_links(in, snapshot, err);
    size_t tables = rt_get_count(in, sizeof(uint64_t));
    for (size_t i = 0; i < tables && status == RAMET_OK; i++)
        status = decode_table(job, snapshot, err);
    if (status == RAMET_OK) status = rt_in_status(in, "its content", err);
    return status == RAMET_INVALID ? RAMET_CORRUPT : status;
}

ramet_status rt_checkpoint_decode(rt_repo *repo, rt_bytes bytes, rt_snapshot **out,
                                  ramet_error *err) {
    reading job = {.repo = repo, .file.bytes = {(uint8_t *)bytes.data, bytes.len, NULL}};
    rt_snapshot *snapshot = NULL;
    ramet_status status = decode_preamble(&job.file, err);
    if (status == RAMET_OK && job.file.parts.count > 0)
        status = rt_fail(err, RAMET_CORRUPT, "its checkpoint has parts");
    if (status == RAMET_OK) status = rt_snapshot_empty(repo->bases, &snapshot, err);
    if (status == RAMET_OK) status = decode_snapshot(&job, snapshot, err);
    if (status == RAMET_OK) *out = rt_ref(snapshot);
    rt_unref(snapshot);
    rt_checkpoint_close(&job.file);
    return status;
}

ramet_status rt_checkpoint_read(rt_repo *repo, const rt_checkpoint *checkpoint, rt_snapshot **out,
                                ramet_error *err) {
    reading job = {.repo = repo};
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_checkpoint_open(repo, checkpoint, &job.file, err);
    size_t parts = job.file.parts.count;
    if (status != RAMET_OK) goto done;
    job.parts = rt_calloc(parts, sizeof *job.parts);
    status = job.parts ? rt_parallel(rt_storage_pool(repo->storage), parts, read_part, &job, err)
                       : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_snapshot_empty(repo->bases, &snapshot, err);
    if (status == RAMET_OK) status = decode_snapshot(&job, snapshot, err);
    if (status == RAMET_OK && !rt_id_equal(snapshot->point.branch, checkpoint->branch)) {
        status = rt_fail(err, RAMET_CORRUPT, "it is of another branch");
    }
    if (status == RAMET_OK) *out = rt_ref(snapshot);
    if (status == RAMET_CORRUPT) {
        rt_error_prefix(err, "checkpoint %s",
                        rt_checkpoint_path_of(rt_repo_era(repo), checkpoint).text);
    }
done:
    for (size_t i = 0; job.parts && i < parts; i++) rt_buffer_release(&job.parts[i]);
    rt_free(job.parts);
    rt_checkpoint_close(&job.file);
    rt_unref(snapshot);
    return status;
}
