#include "publish/publication.h"

#include <stdio.h>

#include "base/env.h"
#include "base/lock.h"
#include "base/text.h"
#include "log/catalog_commit.h"
#include "publish/write.h"

enum { DEFAULT_KEEP = 3, MAX_KEEP = 1000, MAX_MANIFEST_NAME = 64 };

static rt_publication_pin_text draft_name(const ramet_publication *job) {
    return rt_publication_pin_name(
        &(rt_publication_pin){.table = job->pin.table, .attempt = job->pin.attempt});
}

static bool is_own_draft(const void *job, const rt_publication_pin *pin) {
    return strcmp(pin->label->name, draft_name(job).text) == 0;
}

static void destroy(void *object) {
    ramet_publication *job = object;
    if (job->drafted && !job->committed && job->generation == rt_fork_generation()) {
        (void)rt_publication_pins_drop(job->repo, is_own_draft, job, NULL, NULL);
        if (!job->in_doubt) rt_publications_discard(job->repo, &job->pin);
    }
    rt_published_records_free(job->records, job->others.count);
    rt_free(job->others.items);
    rt_unref(job->refs);
    rt_buf_release(&job->bindings);
    rt_published_record_release(&job->record);
    rt_parts_release(&job->parts);
    rt_outline_release(&job->outline);
    rt_site_release(&job->site);
    rt_unref(job->state);
    rt_unref(job->repo);
}

/* A lazy clone has no whole payload objects to send readers to. */
static ramet_status check_payloads(const ramet_publication *job, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(job->repo->catalog, false, &refs, err);
    rt_labels remotes = refs ? rt_refs_labels(refs, RT_LABEL_REMOTE) : (rt_labels){0};
    bool is_lazy = false;
    for (size_t i = 0; i < remotes.count; i++) is_lazy = is_lazy || remotes.items[i]->version;
    rt_unref(refs);
    for (size_t i = 0; is_lazy && i < job->outline.columns.count; i++) {
        const rt_column_def *column = job->outline.columns.items[i];
        if (!column->blob) continue;
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "a lazy clone lacks the payloads of column \"%s\"; publish from its remote, "
                       "or name the other columns",
                       column->field.name);
    }
    return status;
}

ramet_status rt_publication_new(rt_repo *repo, const rt_snapshot *state, const rt_table *table,
                                const char *branch, const ramet_publish_options *options,
                                ramet_publication **out, ramet_error *err) {
    if (options->keep > MAX_KEEP)
        return rt_fail(err, RAMET_INVALID, "at most %d snapshots can be kept", MAX_KEEP);
    ramet_publication *job = rt_object_new(sizeof *job, destroy);
    if (!job) return rt_no_memory(err);
    const rt_schema *schema = table->schema;
    job->repo = rt_ref(repo);
    job->state = rt_ref(state);
    job->pin = (rt_publication_pin){.table = schema->table_id, .attempt = rt_id_timed()};
    job->parts = (rt_parts){
        .outline = &job->outline, .state = state, .table = table, .attempt = job->pin.attempt};
    job->generation = rt_fork_generation();
    ramet_status status =
        rt_site_open(repo, options->location, branch, schema->name, &job->site, err);
    if (status == RAMET_OK)
        status = rt_outline_of(schema, options->columns, options->column_count, &job->outline, err);
    if (status == RAMET_OK) status = check_payloads(job, err);
    if (status == RAMET_OK) *out = rt_ref(job);
    rt_unref(job);
    return status;
}

static ramet_status overtaken(const ramet_publication *job, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT,
                   "another publisher, or a cleanup, came in between while %s was being published; "
                   "try again",
                   job->site.uri);
}

/* The loser of a race may find its files swept. */
static ramet_status unless_overtaken(const ramet_publication *job, ramet_status status,
                                     ramet_error *err) {
    if (status == RAMET_OK || status == RAMET_CANCELLED) return status;
    rt_refs *refs = NULL;
    bool lost = rt_catalog_read(job->repo->catalog, true, &refs, NULL) == RAMET_OK &&
                !rt_refs_label(refs, RT_LABEL_PIN, draft_name(job).text);
    rt_unref(refs);
    return lost ? overtaken(job, err) : status;
}

static void put_pin(const ramet_publication *job, const char *name, rt_buf *record) {
    const rt_snapshot *state = job->state;
    rt_change_label(
        record, RT_LABEL_PIN,
        &(rt_label){name, state->point, state->version, rt_env.now_us(), job->site.note});
}

static ramet_status plan_draft(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    const ramet_publication *job = request;
    if (!rt_refs_retains(refs, job->state->point)) {
        return rt_fail(err, RAMET_EXPIRED, "version %" PRIu64 " has expired in a cleanup",
                       job->state->version);
    }
    put_pin(job, draft_name(job).text, record);
    return RAMET_OK;
}

static bool is_snapshot_at(const void *note, const rt_publication_pin *pin) {
    return pin->sequence > 0 && rt_publication_pin_is_at(pin, note);
}

static bool is_lender_elsewhere(const void *context, const rt_publication_pin *pin) {
    const ramet_publication *job = context;
    return pin->sequence > 0 && pin->table == job->pin.table &&
           !rt_publication_pin_is_at(pin, job->site.note);
}

static ramet_status load_others(ramet_publication *job, ramet_error *err) {
    rt_publication_pins elsewhere = {0};
    ramet_status status =
        rt_publication_pins_list(job->refs, is_snapshot_at, job->site.note, &job->others, err);
    job->earlier = job->others.count;
    if (status == RAMET_OK)
        status = rt_publication_pins_list(job->refs, is_lender_elsewhere, job, &elsewhere, err);
    for (size_t i = 0; i < elsewhere.count && status == RAMET_OK; i++) {
        if (!rt_vec_push(&job->others, elsewhere.items[i])) status = rt_no_memory(err);
    }
    rt_free(elsewhere.items);
    if (status != RAMET_OK) return status;
    return rt_published_records_load(job->repo->storage, job->others.items, job->others.count,
                                     &job->records, err);
}

static ramet_status check_succession(const ramet_publication *job, bool is_chosen, bool is_head,
                                     ramet_error *err) {
    if (job->earlier == 0) return RAMET_OK;
    const rt_publication_pin *last = &job->others.items[0];
    const rt_point point = job->state->point;
    if (is_head && rt_id_equal(last->label->point.branch, point.branch) &&
        last->label->point.position > point.position) {
        return overtaken(job, err);
    }
    const rt_table *other = rt_snapshot_table(job->state, last->table);
    if (!is_chosen || !other || last->table == job->pin.table) return RAMET_OK;
    return rt_fail(
        err, RAMET_EXISTS,
        "%s is where table \"%s\" is published; unpublish it, or choose another location",
        job->site.uri, other->schema->name);
}

/* Snapshots of another table, or from before the store was moved, are no history of this one. */
static void choose_history(ramet_publication *job, size_t keep) {
    for (size_t i = 0; i < job->others.count; i++) {
        if (job->others.items[i].table != job->pin.table) job->records[i].files.count = 0;
    }
    for (; job->kept < job->earlier && job->kept + 1 < keep; job->kept++) {
        const rt_published_record *record = &job->records[job->kept];
        if (job->others.items[job->kept].table != job->pin.table || !record->snapshot ||
            strcmp(record->root, job->repo->storage->uri) != 0) {
            break;
        }
    }
}

/* A file that the snapshot before had keeps the snapshot that added it. */
static ramet_status list_files(ramet_publication *job, ramet_error *err) {
    const rt_published_record *last = job->earlier ? &job->records[0] : NULL;
    rt_map before = {0};
    bool room = true;
    bool in_place = last && rt_published_record_is_in_place(last, job->state->bases);
    for (size_t i = 0; in_place && i < last->files.count && room; i++) {
        uint64_t *slot = rt_map_insert(&before, rt_str(last->files.items[i].name), NULL);
        if ((room = slot)) *slot = i;
    }
    for (size_t i = 0; i < 2 * job->parts.list.count && room; i++) {
        rt_part *part = &job->parts.list.items[i / 2];
        rt_published_file *file = i % 2 ? &part->deletes : &part->data;
        if (!file->name) continue;
        const uint64_t *old = in_place ? rt_map_find(&before, rt_str(file->name)) : NULL;
        file->snapshot = old ? last->files.items[*old].snapshot : job->record.snapshot;
        file->sequence = old ? last->files.items[*old].sequence : job->pin.sequence;
        if (file->kind != RT_PUBLISHED_SEGMENT && !part->lenders[i % 2])
            job->bytes_written += file->fingerprint.size;
        room = rt_vec_push(&job->record.files, *file);
    }
    rt_map_release(&before);
    return room ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_publication_begin(ramet_publication *job, const ramet_publish_options *options,
                                  bool is_head, ramet_error *err) {
    ramet_status status = rt_repo_make_durable(job->repo, job->state, err);
    if (status != RAMET_OK) return status;
    job->drafted = true;
    status = rt_catalog_commit(job->repo->catalog, plan_draft, job, &job->refs, err);
    if (status == RAMET_OK) status = load_others(job, err);
    if (status == RAMET_OK) status = check_succession(job, options->location, is_head, err);
    uint64_t highest = 0;
    if (status == RAMET_OK) status = rt_site_claim(&job->site, &highest, err);
    if (status != RAMET_OK) return status;
    job->pin.sequence = RT_MAX(highest, job->earlier ? job->others.items[0].sequence : 0) + 1;
    choose_history(job, options->keep ? options->keep : DEFAULT_KEEP);
    rt_published_bindings_encode(job->state->bases, &job->bindings);
    job->record.snapshot = rt_random64() >> 1 | 1;
    job->record.root = job->repo->storage->uri;
    job->record.bindings = rt_buf_bytes(&job->bindings);
    job->parts.records = job->records;
    job->parts.record_count = job->others.count;
    status = rt_buf_status(&job->bindings, err);
    if (status == RAMET_OK) status = rt_parts_survey(&job->parts, err);
    if (status == RAMET_OK) status = rt_parts_complete(&job->parts, err);
    if (status == RAMET_OK) status = list_files(job, err);
    return unless_overtaken(job, status, err);
}

static ramet_status check_open(const ramet_publication *job, ramet_error *err) {
    if (!job->committed && !job->in_doubt) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "the snapshot has had its commit");
}

ramet_status rt_publication_add(ramet_publication *job, const char *name, rt_bytes content,
                                ramet_error *err) {
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    if (len == 0 || len > MAX_MANIFEST_NAME || name[len]) {
        return rt_fail(err, RAMET_INVALID, "a manifest's name is 1 to %d of a-z, 0-9, . and -",
                       MAX_MANIFEST_NAME);
    }
    ramet_status status = check_open(job, err);
    if (status != RAMET_OK) return status;
    char whole[RT_PUBLISHED_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%s-%.*s", rt_id_format(job->pin.attempt).text,
                   MAX_MANIFEST_NAME, name);
    rt_published_file file = {.kind = RT_PUBLISHED_MANIFEST,
                              .name = rt_arena_copy(&job->record.arena, rt_str(whole))};
    if (!file.name) return rt_no_memory(err);
    for (size_t i = 0; i < job->record.files.count; i++) {
        if (strcmp(job->record.files.items[i].name, whole) == 0)
            return rt_fail(err, RAMET_EXISTS, "the snapshot has a file \"%s\" already", name);
    }
    status =
        rt_write_whole(job->repo->storage, content, rt_published_key_of(job->pin.table, whole).text,
                       &file.fingerprint, err);
    if (status != RAMET_OK) return unless_overtaken(job, status, err);
    job->bytes_written += content.len;
    return rt_vec_push(&job->record.files, file) ? RAMET_OK : rt_no_memory(err);
}

static bool is_draft_at(const void *note, const rt_publication_pin *pin) {
    return pin->sequence == 0 && rt_publication_pin_is_at(pin, note);
}

static ramet_status plan_snapshot(const void *request, const rt_refs *refs, rt_buf *record,
                                  ramet_error *err) {
    const ramet_publication *job = request;
    bool stands = rt_refs_label(refs, RT_LABEL_PIN, draft_name(job).text);
    for (size_t i = 0; i < 2 * job->parts.list.count && stands; i++) {
        size_t lender = job->parts.list.items[i / 2].lenders[i % 2];
        stands =
            !lender || rt_refs_label(refs, RT_LABEL_PIN, job->others.items[lender - 1].label->name);
    }
    if (!stands) return overtaken(job, err);
    put_pin(job, rt_publication_pin_name(&job->pin).text, record);
    rt_publication_pins_unlabel(refs, is_draft_at, job->site.note, record);
    return RAMET_OK;
}

/* Hints at the newest snapshot, unless that is `*shown`. A record that is gone has a successor. */
static ramet_status show_newest(const ramet_publication *job, uint64_t *shown, ramet_error *err) {
    rt_refs *refs = NULL;
    rt_publication_pins pins = {0};
    rt_published_record *record = NULL;
    ramet_status status = rt_catalog_read(job->repo->catalog, true, &refs, err);
    if (status == RAMET_OK)
        status = rt_publication_pins_list(refs, is_snapshot_at, job->site.note, &pins, err);
    if (status == RAMET_OK && pins.count > 0 && pins.items[0].sequence != *shown) {
        *shown = pins.items[0].sequence;
        if (*shown != job->pin.sequence)
            status = rt_published_records_load(job->repo->storage, pins.items, 1, &record, err);
        if (record && record->snapshot)
            status = rt_site_put(&job->site, *shown, record->metadata, err);
        if (status == RAMET_OK && (!record || record->snapshot))
            status = rt_site_hint(&job->site, *shown, err);
    }
    rt_published_records_free(record, 1);
    rt_free(pins.items);
    rt_unref(refs);
    return status;
}

static ramet_status write_record(ramet_publication *job, rt_bytes metadata, ramet_error *err) {
    rt_buf bytes = {0};
    rt_published_record record = job->record;
    record.metadata = metadata;
    rt_published_record_encode(&record, &bytes);
    ramet_status status = rt_buf_status(&bytes, err);
    if (status == RAMET_OK) {
        status = rt_write_whole(job->repo->storage, rt_buf_bytes(&bytes),
                                rt_published_record_key(&job->pin).text, &(rt_fingerprint){0}, err);
    }
    job->bytes_written += bytes.len + metadata.len;
    rt_buf_release(&bytes);
    return unless_overtaken(job, status, err);
}

ramet_status rt_publication_commit(ramet_publication *job, rt_bytes metadata, ramet_error *err) {
    if (!rt_utf8_valid(metadata)) return rt_fail(err, RAMET_INVALID, "the metadata is not UTF-8");
    ramet_status status = check_open(job, err);
    if (status == RAMET_OK) status = write_record(job, metadata, err);
    if (status != RAMET_OK) return status;
    status = rt_catalog_commit(job->repo->catalog, plan_snapshot, job, NULL, err);
    job->in_doubt = status == RAMET_IN_DOUBT;
    job->committed = status == RAMET_OK;
    return status;
}

ramet_status rt_publication_show(const ramet_publication *job, rt_bytes metadata,
                                 ramet_error *err) {
    ramet_status status = rt_site_put(&job->site, job->pin.sequence, metadata, err);
    for (uint64_t shown = 0, before = 1; status == RAMET_OK && shown != before;) {
        before = shown;
        status = show_newest(job, &shown, err);
    }
    return status;
}

static uint64_t oldest_kept(const ramet_publication *job) {
    return job->kept ? job->others.items[job->kept - 1].sequence : job->pin.sequence;
}

static bool is_released(const void *context, const rt_publication_pin *pin) {
    const ramet_publication *job = context;
    for (size_t i = job->kept; i < job->earlier; i++) {
        if (rt_id_equal(pin->attempt, job->others.items[i].attempt)) return true;
    }
    return false;
}

ramet_status rt_publication_trim(ramet_publication *job, ramet_error *err) {
    uint64_t table = job->pin.table;
    for (size_t i = 0; i < job->earlier; i++) {
        if (job->others.items[i].table != job->pin.table) table = 0;
    }
    ramet_status status = rt_site_prune(&job->site, oldest_kept(job), err);
    if (status == RAMET_OK)
        status = rt_publication_pins_drop(job->repo, is_released, job, NULL, err);
    return status == RAMET_OK ? rt_publications_sweep(job->repo, table, NULL, err) : status;
}

static bool is_at(const void *note, const rt_publication_pin *pin) {
    return rt_publication_pin_is_at(pin, note);
}

ramet_status rt_unpublish(rt_repo *repo, const rt_site *site, size_t *pins, rt_swept *swept,
                          ramet_error *err) {
    size_t dropped = 0;
    ramet_status status = rt_publication_pins_drop(repo, is_at, site->note, &dropped, err);
    if (status == RAMET_OK) *pins += dropped;
    bool found = *pins > 0;
    if (status == RAMET_OK) status = rt_publications_sweep(repo, 0, swept, err);
    if (status == RAMET_OK) status = rt_site_clear(site, &found, err);
    if (status != RAMET_OK || found) return status;
    return rt_fail(err, RAMET_NOT_FOUND, "this store has published nothing at %s", site->uri);
}
