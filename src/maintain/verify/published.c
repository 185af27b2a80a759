/* Checking the files of publications. No state needs them, so their problems spoil no version. */
#include "base/env.h"
#include "log/refs.h"
#include "maintain/verify/job.h"
#include "publish/parts.h"

static ramet_status read_all(rt_format_reader *reader, ramet_error *err) {
    const size_t columns = reader->schema.type->child_count;
    ramet_status status = reader->ops->check(reader, err);
    for (size_t i = 0; i < reader->group_count * columns && status == RAMET_OK; i++) {
        const rt_chunk chunk = {.group = i / columns, .column = i % columns};
        size_t rows = reader->group_starts[chunk.group + 1] - reader->group_starts[chunk.group];
        rt_column *values = NULL;
        status = rt_progress("publications", i, reader->group_count * columns, err);
        if (status == RAMET_OK) status = reader->ops->read(reader, chunk, 0, rows, &values, err);
        rt_unref(values);
    }
    return status;
}

/* A snapshot that was released meanwhile has lost its files rightly. */
static ramet_status note(rt_verify *job, const rt_publication_pin *pin, const char *file,
                         ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(job->repo->catalog, true, &refs, err);
    bool stands = refs && rt_refs_label(refs, RT_LABEL_PIN, pin->label->name);
    rt_unref(refs);
    if (!stands) return status;
    rt_error_set(err, "%s is damaged or missing; unpublish %s, and publish it again", file,
                 pin->label->note);
    return rt_verify_history_problem(job, file, err->message, err);
}

static ramet_status check_file(rt_verify *job, const rt_publication_pin *pin,
                               const rt_published_file *file, rt_map *seen, ramet_error *err) {
    if (file->kind == RT_PUBLISHED_SEGMENT) return RAMET_OK;
    rt_published_key key = rt_published_key_of(pin->table, file->name);
    bool added = false;
    if (!rt_map_insert(seen, rt_str(key.text), &added)) return rt_no_memory(err);
    if (!added) return RAMET_OK;
    rt_format_reader *reader = NULL;
    ramet_status status =
        rt_published_open(job->repo->storage, pin->table, file,
                          file->kind == RT_PUBLISHED_MANIFEST ? NULL : &reader, err);
    if (reader) status = read_all(reader, err);
    rt_unref(reader);
    job->counts.files++;
    job->counts.bytes += file->fingerprint.size;
    return rt_is_damage(status) ? note(job, pin, key.text, err) : status;
}

ramet_status rt_verify_published(rt_verify *job, ramet_error *err) {
    rt_publication_pins pins = {0};
    rt_published_record *records = NULL;
    rt_map seen = {0};
    ramet_status status =
        job->walked ? rt_publication_pins_list(job->walked, NULL, NULL, &pins, err) : RAMET_OK;
    if (status == RAMET_OK)
        status =
            rt_published_records_load(job->repo->storage, pins.items, pins.count, &records, err);
    for (size_t i = 0; i < pins.count && status == RAMET_OK; i++) {
        const rt_publication_pin *pin = &pins.items[i];
        if (pin->sequence && !records[i].snapshot)
            status = note(job, pin, rt_published_record_key(pin).text, err);
        for (size_t j = 0; j < records[i].files.count && status == RAMET_OK; j++)
            status = check_file(job, pin, &records[i].files.items[j], &seen, err);
    }
    rt_map_release(&seen);
    rt_published_records_free(records, pins.count);
    rt_free(pins.items);
    return status;
}
