/* Telling the writer of the manifests what a snapshot holds. */
#include "base/json.h"
#include "publish/publication.h"

static void put_location(const char *root, uint64_t table, const rt_published_file *file,
                         const char *name, rt_buf *json) {
    rt_buf location = {0};
    rt_published_locate(root, table, file, &location);
    rt_json_text(json, name, rt_buf_bytes(&location));
    json->failed = json->failed || location.failed;
    rt_buf_release(&location);
}

/* Leaves its object open. */
static void open_file(const ramet_publication *job, const rt_published_file *file, rt_buf *json) {
    rt_json_open(json, NULL, '{');
    put_location(job->record.root, job->pin.table, file, "path", json);
    rt_json_bool(json, "deletes", file->kind == RT_PUBLISHED_DELETES);
    rt_json_uint(json, "rows", file->rows);
    rt_json_uint(json, "bytes", file->fingerprint.size);
    rt_json_uint(json, "snapshot", file->snapshot);
    rt_json_uint(json, "sequence", file->sequence);
}

static void put_files(const ramet_publication *job, rt_buf *json) {
    rt_json_open(json, "files", '[');
    for (size_t i = 0; i < job->parts.list.count; i++) {
        rt_part *part = &job->parts.list.items[i];
        open_file(job, &part->data, json);
        rt_json_raw(json, "statistics", rt_buf_text(&part->statistics));
        json->failed = json->failed || part->statistics.failed;
        rt_json_close(json, '}');
        if (!part->deletes.name) continue;
        open_file(job, &part->deletes, json);
        put_location(job->record.root, job->pin.table, &part->data, "of", json);
        rt_json_close(json, '}');
    }
    rt_json_close(json, ']');
}

static void put_previous(const ramet_publication *job, rt_buf *json) {
    const rt_published_record *last = job->earlier ? &job->records[0] : NULL;
    if (!last || !last->snapshot) {
        rt_json_string(json, "previous", NULL);
        return;
    }
    rt_json_open(json, "previous", '{');
    rt_json_text(json, "metadata", last->metadata);
    rt_json_open(json, "files", '[');
    bool in_place = rt_published_record_is_in_place(last, job->state->bases);
    for (size_t i = 0; in_place && i < last->files.count; i++) {
        if (last->files.items[i].kind == RT_PUBLISHED_MANIFEST) continue;
        open_file(job, &last->files.items[i], json);
        rt_json_close(json, '}');
    }
    rt_json_close(json, ']');
    rt_json_close(json, '}');
}

ramet_status rt_publication_plan(const ramet_publication *job, const char *branch, char **report,
                                 ramet_error *err) {
    char start[sizeof(rt_id_text) + 1];
    stpcpy(stpcpy(start, rt_id_format(job->pin.attempt).text), "-");
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_string(&json, "location", job->site.uri);
    put_location(job->record.root, job->pin.table,
                 &(rt_published_file){.kind = RT_PUBLISHED_MANIFEST, .name = start}, "prefix",
                 &json);
    rt_json_string(&json, "pin", rt_publication_pin_name(&job->pin).text);
    rt_json_uint(&json, "snapshot", job->record.snapshot);
    rt_json_uint(&json, "sequence", job->pin.sequence);
    rt_json_string(&json, "table", job->outline.schema->name);
    rt_json_string(&json, "branch", branch);
    rt_json_uint(&json, "version", job->state->version);
    rt_outline_json(&job->outline, "fields", &json);
    put_files(job, &json);
    rt_json_open(&json, "kept", '[');
    for (size_t i = 0; i < job->kept; i++) rt_json_uint(&json, NULL, job->records[i].snapshot);
    rt_json_close(&json, ']');
    put_previous(job, &json);
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}
