#include "publish/sweep.h"

enum { ID_DIGITS = sizeof(rt_id_text) - 1, REMOVE_BATCH = 1000 };

typedef struct {
    rt_repo *repo;
    uint64_t table;
    int64_t cutoff_us;
    rt_published_key start; /* Of the keys that are to be discarded. */
    rt_map listed;          /* From keys to sizes. */
    rt_map needed;          /* Keys, the starts of a draft's keys, and folders. */
} sweep;

static ramet_status see_file(void *context, const rt_entry *entry, ramet_error *err) {
    uint64_t *size = rt_map_insert(&((sweep *)context)->listed, rt_str(entry->key), NULL);
    if (size) *size = entry->size;
    return size ? RAMET_OK : rt_no_memory(err);
}

static bool is_abandoned(const void *cutoff_us, const rt_publication_pin *pin) {
    return pin->sequence == 0 && pin->label->created_us < *(const int64_t *)cutoff_us;
}

static bool counts(const void *context, const rt_publication_pin *pin) {
    const sweep *job = context;
    return (!job->table || pin->table == job->table) && !is_abandoned(&job->cutoff_us, pin);
}

static bool need(sweep *job, uint64_t table, const char *name) {
    return rt_map_insert(&job->needed, rt_str(rt_published_key_of(table, name).text), NULL);
}

static bool need_all(sweep *job, const rt_publication_pin *pin, const rt_published_record *record) {
    bool room = need(job, pin->table, rt_id_format(pin->attempt).text);
    /* Without its record, there is no telling what it has borrowed. */
    if (pin->sequence && !record->snapshot) room = room && need(job, pin->table, "");
    for (size_t i = 0; i < record->files.count && room; i++) {
        const rt_published_file *file = &record->files.items[i];
        if (file->kind != RT_PUBLISHED_SEGMENT) room = need(job, pin->table, file->name);
    }
    return room;
}

static ramet_status mark(sweep *job, ramet_error *err) {
    rt_refs *refs = NULL;
    rt_publication_pins pins = {0};
    rt_published_record *records = NULL;
    ramet_status status = rt_catalog_read(job->repo->catalog, true, &refs, err);
    if (status == RAMET_OK) status = rt_publication_pins_list(refs, counts, job, &pins, err);
    if (status == RAMET_OK)
        status =
            rt_published_records_load(job->repo->storage, pins.items, pins.count, &records, err);
    for (size_t i = 0; i < pins.count && status == RAMET_OK; i++) {
        if (!need_all(job, &pins.items[i], &records[i])) status = rt_no_memory(err);
    }
    rt_published_records_free(records, pins.count);
    rt_free(pins.items);
    rt_unref(refs);
    return status;
}

static bool is_needed(const sweep *job, rt_bytes key) {
    size_t folder = strlen(rt_published_key_of(0, "").text);
    const size_t lengths[] = {folder, folder + ID_DIGITS, key.len};
    for (size_t i = 0; i < RT_COUNT(lengths); i++) {
        if (rt_map_find(&job->needed, (rt_bytes){key.data, RT_MIN(lengths[i], key.len)}))
            return true;
    }
    return false;
}

static ramet_status remove_unneeded(const sweep *job, bool dry_run, rt_swept *swept,
                                    ramet_error *err) {
    rt_storage *storage = job->repo->storage;
    ramet_status status = RAMET_OK;
    for (size_t next = 0; next < job->listed.entries.count && status == RAMET_OK;) {
        const char *keys[REMOVE_BATCH];
        rt_arena arena = {0};
        size_t count = 0;
        for (; next < job->listed.entries.count && count < REMOVE_BATCH; next++) {
            rt_bytes key = rt_map_key(&job->listed, next);
            if (is_needed(job, key)) continue;
            keys[count] = rt_arena_copy(&arena, key);
            if (!keys[count++]) status = rt_no_memory(err);
            swept->files++;
            swept->bytes += job->listed.entries.items[next].value;
        }
        if (status == RAMET_OK && count > 0 && !dry_run)
            status = storage->ops->remove(storage, keys, count, err);
        rt_arena_release(&arena);
    }
    return status;
}

static ramet_status run(sweep job, bool dry_run, rt_swept *swept, ramet_error *err) {
    rt_storage *storage = job.repo->storage;
    rt_published_key folder = rt_published_key_of(job.table, "");
    ramet_status status = storage->ops->list(storage, job.table ? folder.text : RT_PUBLISHED_FOLDER,
                                             NULL, 0, see_file, &job, err);
    if (status == RAMET_OK && job.listed.entries.count > 0) status = mark(&job, err);
    if (status == RAMET_OK) status = remove_unneeded(&job, dry_run, swept, err);
    rt_map_release(&job.listed);
    rt_map_release(&job.needed);
    return status;
}

ramet_status rt_publications_sweep(rt_repo *repo, uint64_t table, rt_swept *swept,
                                   ramet_error *err) {
    sweep job = {.repo = repo, .table = table, .cutoff_us = INT64_MIN};
    return run(job, false, swept ? swept : &(rt_swept){0}, err);
}

ramet_status rt_publications_clean(rt_repo *repo, int64_t cutoff_us, bool dry_run, rt_swept *swept,
                                   ramet_error *err) {
    if (dry_run) return run((sweep){.repo = repo, .cutoff_us = cutoff_us}, true, swept, err);
    rt_refs *refs = NULL;
    rt_publication_pins drafts = {0};
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status == RAMET_OK)
        status = rt_publication_pins_list(refs, is_abandoned, &cutoff_us, &drafts, err);
    if (status == RAMET_OK && drafts.count > 0)
        status = rt_publication_pins_drop(repo, is_abandoned, &cutoff_us, NULL, err);
    rt_free(drafts.items);
    rt_unref(refs);
    return status == RAMET_OK ? rt_publications_sweep(repo, 0, swept, err) : status;
}

static ramet_status see_own_file(void *context, const rt_entry *entry, ramet_error *err) {
    const sweep *job = context;
    bool is_own = strncmp(entry->key, job->start.text, strlen(job->start.text)) == 0;
    return is_own ? see_file(context, entry, err) : RAMET_OK;
}

void rt_publications_discard(rt_repo *repo, const rt_publication_pin *attempt) {
    sweep job = {.repo = repo,
                 .start = rt_published_key_of(attempt->table, rt_id_format(attempt->attempt).text)};
    (void)repo->storage->ops->list(repo->storage, rt_published_key_of(attempt->table, "").text,
                                   job.start.text, 0, see_own_file, &job, NULL);
    (void)remove_unneeded(&job, false, &(rt_swept){0}, NULL);
    rt_map_release(&job.listed);
}
