/* Reports on stores and tables. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/handles.h"
#include "base/json.h"
#include "read/nulls.h"
#include "remote/remotes.h"
#include "segment/derivation.h"

static void put_key(rt_buf *json, const rt_schema *schema) {
    rt_json_open(json, "key", '[');
    for (size_t i = 0; i < schema->key_count; i++)
        rt_json_string(json, NULL, schema->key[i]->field.name);
    rt_json_close(json, ']');
}

static void put_blobs(rt_buf *json, const rt_schema *schema) {
    rt_buf name = {0};
    rt_json_open(json, "blobs", '[');
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        for (size_t i = 0; column->blob && i < column->leaves->policies.count; i++) {
            name.len = 0;
            rt_blob_leaf_name(column->leaves, i, column->field.name, &name);
            rt_json_text(json, NULL, rt_buf_bytes(&name));
        }
    }
    rt_json_close(json, ']');
    json->failed = json->failed || name.failed;
    rt_buf_release(&name);
}

static void put_columns(rt_buf *json, const rt_schema *schema) {
    rt_buf type = {0};
    rt_json_open(json, "columns", '[');
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        if (column->hidden) continue;
        type.len = 0;
        rt_type_describe(column->field.type, &type);
        rt_json_open(json, NULL, '{');
        rt_json_string(json, "name", column->field.name);
        rt_json_text(json, "type", rt_buf_bytes(&type));
        rt_json_bool(json, "nullable", column->field.nullable);
        rt_json_bool(json, "blob", column->blob);
        rt_json_close(json, '}');
    }
    rt_json_close(json, ']');
    json->failed = json->failed || type.failed;
    rt_buf_release(&type);
}

static void put_id(rt_buf *json, const char *member, uint64_t id) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, id);
    rt_json_string(json, member, text);
}

static void put_ids(rt_buf *json, const rt_schema *schema) {
    rt_json_open(json, "ids", '{');
    put_id(json, "table", schema->table_id);
    rt_json_open(json, "columns", '[');
    for (size_t i = 0; i < schema->count; i++) {
        if (!schema->columns[i].hidden) put_id(json, NULL, schema->columns[i].id);
    }
    rt_json_close(json, ']');
    rt_json_close(json, '}');
}

static void put_indexes(rt_buf *json, const rt_schema *schema) {
    rt_buf name = {0};
    rt_json_open(json, "indexes", '[');
    for (size_t i = 0; i < schema->count; i++) {
        const rt_indexes *indexes = schema->columns[i].indexes;
        for (size_t j = 0; j < rt_indexes_count(indexes); j++) {
            const rt_index_kind *kind = rt_index_served(&indexes->items[j]);
            rt_json_open(json, NULL, '{');
            name.len = 0;
            rt_put_format(&name, "%s", schema->columns[i].field.name);
            rt_field_path_describe(indexes->items[j].path, &name);
            rt_json_text(json, "column", rt_buf_bytes(&name));
            rt_json_string(json, "kind", kind ? kind->name : "unknown");
            if (kind && indexes->items[j].kind == RAMET_INDEX_VECTOR) {
                static const char *const metrics[] = {"l2", "cosine", "dot"};
                rt_json_string(json, "metric", metrics[rt_index_metric(&indexes->items[j])]);
            } else if (kind && indexes->items[j].parameters.len) {
                rt_json_text(json, "language", indexes->items[j].parameters);
            }
            rt_json_close(json, '}');
        }
    }
    rt_json_close(json, ']');
    json->failed = json->failed || name.failed;
    rt_buf_release(&name);
}

static void put_inputs(rt_buf *json, const rt_schema *schema, const rt_derivation *derivation) {
    rt_buf name = {0};
    rt_json_open(json, "inputs", '[');
    for (size_t i = 0; i < derivation->input_count; i++) {
        name.len = 0;
        rt_put_format(&name, "%s", rt_schema_by_id(schema, derivation->inputs[i].id)->field.name);
        rt_field_path_describe(derivation->inputs[i].names, &name);
        rt_json_text(json, NULL, rt_buf_bytes(&name));
    }
    rt_json_close(json, ']');
    json->failed = json->failed || name.failed;
    rt_buf_release(&name);
}

/* A store with files that cannot be read is still described, with null for what is left. */
static void put_derived(rt_buf *json, const rt_bases *bases, const rt_table *table) {
    const rt_schema *schema = table->schema;
    rt_json_open(json, "derived", '[');
    for (size_t i = 0; i < schema->derived.count; i++) {
        const rt_column_def *column = schema->derived.items[i];
        const char *version = column->derivation->version;
        uint64_t left;
        ramet_status status = rt_table_find_nulls(bases, table, column, NULL, &left, NULL);
        json->failed = json->failed || status == RAMET_NO_MEMORY;
        rt_json_open(json, NULL, '{');
        rt_json_string(json, "column", column->field.name);
        put_inputs(json, schema, column->derivation);
        rt_json_string(json, "version", version[0] ? version : NULL);
        if (status == RAMET_OK) rt_json_uint(json, "left", left);
        if (status != RAMET_OK) rt_json_string(json, "left", NULL);
        rt_json_close(json, '}');
    }
    rt_json_close(json, ']');
}

/* Relative to the store's root, or absolute for the files of another store. Gives their bytes. Runs
 * may share files. */
static uint64_t put_files(rt_buf *json, const rt_bases *bases, const rt_table *table) {
    rt_buf path = {0};
    rt_map listed = {0};
    uint64_t bytes = 0;
    rt_json_open(json, "files", '[');
    for (size_t i = 0; i < table->runs.count; i++) {
        const rt_segment *segment = table->runs.items[i]->segment;
        for (size_t j = 0; segment && j < segment->file_count; j++) {
            const rt_file_ref *file = &segment->files[j].file;
            bool added = false;
            json->failed |=
                !rt_map_insert(&listed, (rt_bytes){file->id.bytes, sizeof file->id}, &added);
            if (!added) continue;
            bytes += file->fingerprint.size;
            const char *base = rt_bases_find(bases, file->base);
            path.len = 0;
            rt_put_format(&path, "%s%s%s", base ? base : "", base ? "/" : "",
                          rt_file_path_of(file->kind, file->id).text);
            rt_json_text(json, NULL, rt_buf_bytes(&path));
        }
    }
    rt_json_close(json, ']');
    json->failed = json->failed || path.failed;
    rt_buf_release(&path);
    rt_map_release(&listed);
    return bytes;
}

static void put_table(rt_buf *json, const char *member, const rt_bases *bases,
                      const rt_table *table) {
    const rt_schema *schema = table->schema;
    rt_totals totals = {0};
    rt_table_total(table, &totals);
    rt_json_open(json, member, '{');
    rt_json_string(json, "name", schema->name);
    rt_json_string(json, "format", schema->format == RAMET_FORMAT_ARROW ? "arrow" : "parquet");
    rt_json_uint(json, "rows", totals.live_rows);
    rt_json_uint(json, "deleted_rows", totals.deleted_rows);
    rt_json_uint(json, "log_rows", totals.log_rows);
    rt_json_uint(json, "segments", totals.segments);
    put_key(json, schema);
    put_blobs(json, schema);
    put_columns(json, schema);
    put_ids(json, schema);
    put_indexes(json, schema);
    put_derived(json, bases, table);
    rt_json_uint(json, "bytes", put_files(json, bases, table) + totals.log_bytes);
    rt_json_close(json, '}');
}

static ramet_status report_table(void *report, const rt_snapshot *snapshot, const rt_table *table,
                                 ramet_error *err) {
    rt_buf json = {0};
    put_table(&json, NULL, snapshot->bases, table);
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_table_info(ramet_table *table, char **report, ramet_error *err) {
    return rt_table_read(table, report_table, report, err);
}

static ramet_status export_schema(void *out, const rt_snapshot *snapshot, const rt_table *table,
                                  ramet_error *err) {
    (void)snapshot;
    const rt_schema *schema = table->schema;
    rt_columns declared = {0};
    rt_field field = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        if (!schema->columns[i].hidden && !rt_vec_push(&declared, &schema->columns[i])) {
            status = rt_no_memory(err);
        }
    }
    if (status == RAMET_OK) status = rt_columns_field(&declared, schema, false, &field, err);
    if (status == RAMET_OK) status = rt_field_export(&field, out, err);
    rt_field_release(&field);
    rt_free(declared.items);
    return status;
}

ramet_status ramet_table_schema(ramet_table *table, struct ArrowSchema *out, ramet_error *err) {
    return rt_table_read(table, export_schema, out, err);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(const rt_table *const *)a)->schema->name,
                  (*(const rt_table *const *)b)->schema->name);
}

/* Lists the tables in the order of their names: in full, or just those. */
static void put_tables(rt_buf *json, const rt_snapshot *snapshot, bool in_full) {
    size_t count = snapshot->tables.count;
    const rt_table **sorted = rt_malloc_array(count, sizeof *sorted);
    json->failed = json->failed || !sorted;
    if (!sorted) return;
    for (size_t i = 0; i < count; i++) sorted[i] = rt_tables_at(&snapshot->tables, i);
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (in_full) {
            put_table(json, sorted[i]->schema->name, snapshot->bases, sorted[i]);
        } else {
            rt_json_string(json, NULL, sorted[i]->schema->name);
        }
    }
    rt_free(sorted);
}

ramet_status ramet_store_tables(ramet_store *store, char **report, ramet_error *err) {
    rt_snapshot *snapshot;
    ramet_status status = rt_store_snapshot(store, true, &snapshot, err);
    if (status != RAMET_OK) return status;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '[');
    put_tables(&json, snapshot, false);
    rt_json_close(&json, ']');
    rt_unref(snapshot);
    return rt_json_finish(&json, report, err);
}

static void put_capabilities(rt_buf *json, rt_capabilities needs) {
    static const char *const NAMES[] = {
        "managed payloads",   "external references",        "bases",
        "index records",      [4] = "spanning key indexes", [5] = "blob leaves",
        [6] = "ranged files", [7] = "derived columns",      [8] = "grown structs"};
    rt_json_open(json, "capabilities", '[');
    for (size_t bit = 0; bit < RT_COUNT(NAMES); bit++) {
        if (NAMES[bit] && (needs.reader | needs.writer) >> bit & 1)
            rt_json_string(json, NULL, NAMES[bit]);
    }
    rt_json_close(json, ']');
}

ramet_status ramet_store_stats(ramet_store *store, char **report, ramet_error *err) {
    rt_snapshot *snapshot;
    ramet_status status = rt_store_snapshot(store, true, &snapshot, err);
    if (status != RAMET_OK) return status;
    const rt_branch *branch = store->branch;
    rt_totals totals = rt_snapshot_totals(snapshot);
    uint64_t position = snapshot->point.position;
    uint64_t checkpoint = branch->checkpoint;
    ramet_error failure;
    bool failed = rt_maintainer_status(store->maintainer, &failure) != RAMET_OK;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_string(&json, "uri", branch->repo->storage->uri);
    rt_json_string(&json, "id", rt_id_format(snapshot->bases->own).text);
    rt_json_string(&json, "branch", branch->name);
    rt_json_uint(&json, "version", snapshot->version);
    rt_json_uint(&json, "position", position);
    rt_json_uint(&json, "backlog_commits", position - RT_MIN(position, checkpoint));
    rt_json_uint(&json, "backlog_rows", totals.log_rows);
    rt_json_uint(&json, "backlog_bytes", totals.log_bytes);
    rt_json_uint(&json, "segments", totals.segments);
    rt_json_string(&json, "maintenance_error", failed ? failure.message : NULL);
    put_capabilities(&json, snapshot->needs);
    status = rt_report_tracking(branch->repo, branch->name, snapshot, &json, err);
    rt_json_open(&json, "tables", '{');
    put_tables(&json, snapshot, true);
    rt_json_close(&json, '}');
    rt_json_close(&json, '}');
    rt_unref(snapshot);
    if (status == RAMET_OK) status = rt_json_finish(&json, report, err);
    rt_buf_release(&json);
    return status;
}
