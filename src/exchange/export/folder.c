/* A table's payloads as a folder, one file each. A media folder also has the other columns, in a
 * metadata.jsonl at its top or in the subfolder of each split. */
#include "base/env.h"
#include "exchange/export/export.h"
#include "exchange/export/payloads.h"
#include "exchange/mime.h"
#include "exchange/scalars.h"
#include "exchange/splits.h"
#include "exchange/values.h"

#define METADATA_NAME "metadata.jsonl"
enum { COPY_BYTES = 4 << 20, HEAD_BYTES = 16, FLUSH_BYTES = 1 << 16 };

typedef struct {
    rt_sink *sink;
    rt_buf text;
} metadata_file;

typedef struct {
    rt_export *job;
    bool media;
    /* The key comes first. A column that is one payload is left out, and streamed by the key. */
    rt_names scanned;
    const rt_type *type;
    rt_names carriers; /* The columns that hold payloads. */
    bool may_collide;
    rt_map written;
    metadata_file metadata[RT_MAX_SPLITS];
    rt_buf piece;
    uint64_t done;
    uint64_t skipped;

    /* The current row. */
    const ramet_value *cells;
    size_t split;
    rt_buf path;
    size_t folder_len; /* Within `path`: that of its split's folder, and that of its name. */
    size_t stem_len;
} exporter;

static const ramet_value *cell_of(const exporter *e, const char *name) {
    ptrdiff_t index = name ? rt_type_find(e->type, name) : -1;
    return index < 0 ? NULL : &e->cells[index];
}

static bool is_streamed(const exporter *e, const char *name) {
    const rt_column_def *column = rt_export_column(e->job, name);
    return column->blob && column->field.type->child_count == 0;
}

static ramet_status choose_carriers(exporter *e, ramet_error *err) {
    const rt_export *job = e->job;
    for (size_t i = 0; i < job->columns.count; i++) {
        const char *name = job->columns.items[i];
        const rt_column_def *column = rt_export_column(job, name);
        if (column->blob || (e->media && rt_is_media_type(column->field.type))) {
            if (!rt_vec_push(&e->carriers, name)) return rt_no_memory(err);
        } else if (!e->media && job->read.columns) {
            return rt_fail(err, RAMET_INVALID, "\"%s\" is not a blob column, so it has no files",
                           name);
        }
    }
    if (e->carriers.count == 0) {
        return rt_fail(err, RAMET_INVALID,
                       "the table has no blob column to fill a folder from; for a file, end %s in "
                       ".parquet, .arrow, .jsonl, .csv or .tsv",
                       job->dest);
    }
    if (!job->how.name_column && !e->media && is_streamed(e, e->carriers.items[0])) {
        return rt_fail(err, RAMET_BAD_OPTION,
                       "the table has no single key to name files by; pass --name-column");
    }
    e->may_collide = job->options.name_column || e->media || e->carriers.count > 1 ||
                     !is_streamed(e, e->carriers.items[0]);
    return RAMET_OK;
}

static ramet_status choose_scanned(exporter *e, ramet_error *err) {
    const rt_export *job = e->job;
    const rt_column_def *mtime = rt_schema_by_name(job->schema, "mtime");
    const rt_names *wanted = e->media ? &job->columns : &e->carriers;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->schema->key_count && status == RAMET_OK; i++)
        status = rt_names_add(&e->scanned, job->schema->key[i]->field.name, err);
    if (status == RAMET_OK && job->how.name_column)
        status = rt_names_add(&e->scanned, job->how.name_column, err);
    if (status == RAMET_OK && mtime && mtime->field.type->id == RT_TIMESTAMP)
        status = rt_names_add(&e->scanned, "mtime", err);
    for (size_t i = 0; i < wanted->count && status == RAMET_OK; i++) {
        if (!is_streamed(e, wanted->items[i]))
            status = rt_names_add(&e->scanned, wanted->items[i], err);
    }
    return status;
}

/* ---- Files ---- */

/* Starts the paths of the row's files. */
static void start_path(exporter *e) {
    const rt_export *job = e->job;
    const ramet_value *name = cell_of(e, job->how.name_column);
    e->path.len = 0;
    if (job->splits.count) rt_put_format(&e->path, "%s/", job->splits.items[e->split]);
    size_t len = e->folder_len = e->path.len;
    if (name) rt_put_plain(&e->path, name, NULL);
    if (!name) rt_put_format(&e->path, "%09" PRIu64, e->done);
    /* A path that was imported from the folder of its split goes back there. */
    if (len > 0 && e->path.len > 2 * len && memcmp(e->path.data, e->path.data + len, len) == 0)
        memmove(e->path.data, e->path.data + len, e->path.len -= len);
    e->stem_len = e->path.len;
}

/* Either part may be NULL. */
static ramet_status create_file(exporter *e, const char *member, const char *extension,
                                rt_sink **out, ramet_error *err) {
    e->path.len = e->stem_len;
    if (member) rt_put_format(&e->path, ".%s", member);
    if (extension) rt_put_format(&e->path, ".%s", extension);
    const char *name = rt_buf_text(&e->path);
    if (e->path.failed) return rt_no_memory(err);
    if (!rt_stays_inside(name, e->path.len)) {
        return rt_fail(err, RAMET_INVALID,
                       "\"%s\" is not a path inside the folder; leave that row out with --where, "
                       "or pass --name-column",
                       name);
    }
    bool added = true;
    if (e->may_collide && !rt_map_insert(&e->written, rt_str(name), &added))
        return rt_no_memory(err);
    if (!added) return rt_fail(err, RAMET_EXISTS, "two payloads are both named \"%s\"", name);
    e->job->files++;
    rt_file_traits traits = {.mtime = cell_of(e, "mtime")};
    return rt_outlet_create(e->job->outlet, name, traits, out, err);
}

/* Takes the sink, and gives the file's name as its metadata has it. */
static ramet_status finish_file(exporter *e, rt_sink *sink, ramet_status status, rt_arena *arena,
                                const char **name, ramet_error *err) {
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    if (status == RAMET_OK) e->job->bytes += sink->size;
    rt_unref(sink);
    if (status != RAMET_OK) return status;
    *name = rt_copy_chars(arena, e->path.data + e->folder_len, e->path.len - e->folder_len);
    return *name ? RAMET_OK : rt_no_memory(err);
}

/* Whether the row's name ends as the name of a file does. */
static bool has_extension(exporter *e) {
    e->path.len = e->stem_len;
    const char *dot = strrchr(rt_base_name(rt_buf_text(&e->path)), '.');
    return dot && dot[1] && !rt_is_digit(dot[1]);
}

static ramet_status write_inner(void *context, const rt_payload *payload, rt_arena *arena,
                                const char **name, ramet_error *err) {
    exporter *e = context;
    bool alone = e->carriers.count == 1 && strcmp(payload->member, e->carriers.items[0]) == 0;
    rt_sink *sink = NULL;
    ramet_status status =
        create_file(e, alone ? NULL : payload->member,
                    alone && has_extension(e) ? NULL : payload->extension, &sink, err);
    if (status == RAMET_OK && payload->bytes.len)
        status = sink->ops->write(sink, payload->bytes.data, payload->bytes.len, err);
    return finish_file(e, sink, status, arena, name, err);
}

static ramet_status write_blob(exporter *e, const char *column, ramet_blob *blob, rt_arena *arena,
                               const char **name, ramet_error *err) {
    uint64_t size = ramet_blob_size(blob);
    uint8_t *room = rt_buf_room(&e->piece, RT_MIN(size, COPY_BYTES));
    if (!room) return rt_no_memory(err);
    rt_sink *sink = NULL;
    ramet_status status = RAMET_OK;
    for (uint64_t at = 0; status == RAMET_OK && (at < size || !sink); at += COPY_BYTES) {
        size_t len = RT_MIN(size - at, COPY_BYTES);
        status = ramet_blob_read(blob, at, room, len, err);
        if (status == RAMET_OK && !sink) {
            const char *member = e->carriers.count > 1 ? column : NULL;
            bool named = member ? rt_has_known_extension(member) : has_extension(e);
            const char *extension =
                rt_payload_extension(NULL, (rt_bytes){room, RT_MIN(len, HEAD_BYTES)});
            bool is_path =
                !member && e->job->how.name_column && strcmp(e->job->how.name_column, "path") == 0;
            status = create_file(e, member, e->media && !named && !is_path ? extension : NULL,
                                 &sink, err);
        }
        if (status == RAMET_OK && len) status = sink->ops->write(sink, room, len, err);
        if (status == RAMET_OK && at > 0) status = rt_progress("payload", at, size, err);
    }
    return finish_file(e, sink, status, arena, name, err);
}

/* Gives the cell with the names of its files in the place of their bytes. */
static ramet_status write_cell(exporter *e, const char *column, rt_arena *arena, ramet_value *out,
                               ramet_error *err) {
    if (!is_streamed(e, column)) {
        const rt_type *stored = rt_stored_field(rt_export_column(e->job, column)).type;
        return rt_replace_payloads(cell_of(e, column), stored, write_inner, e, arena, out, err);
    }
    size_t parts = e->job->schema->key_count;
    ramet_value key = parts == 1 ? e->cells[0] : rt_list_value(RAMET_VALUE_LIST, e->cells, parts);
    ramet_blob *blob = NULL;
    const char *name = NULL;
    ramet_status status = ramet_table_open_blobs(e->job->table, &key, 1, column, &blob, err);
    if (blob) status = write_blob(e, column, blob, arena, &name, err);
    ramet_blob_close(blob);
    *out = (ramet_value){name ? RAMET_VALUE_STRING : RAMET_VALUE_NULL, column,
                         .as.bytes = {name, name ? strlen(name) : 0}};
    return status;
}

/* ---- Metadata ---- */

typedef struct {
    ramet_value *items;
    size_t count;
    rt_arena *arena;
    bool has_file;
} entry;

/* One field of a media struct, or of each in a list of them. */
static ramet_status pick(const ramet_value *cell, const char *field, rt_arena *arena,
                         ramet_value *out, ramet_error *err) {
    *out = *cell;
    if (cell->kind == RAMET_VALUE_STRUCT)
        *out = cell->as.list.items[strcmp(cell->as.list.items->name, field) != 0];
    if (cell->kind != RAMET_VALUE_LIST) return RAMET_OK;
    ramet_value *items = rt_arena_alloc(arena, cell->as.list.count, sizeof *items);
    out->as.list.items = items;
    for (size_t i = 0; items && i < cell->as.list.count; i++)
        (void)pick(&cell->as.list.items[i], field, arena, &items[i], err);
    return items ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_item(entry *line, ramet_value value, const char *column, const char *suffix,
                             ramet_error *err) {
    char *name = rt_arena_alloc(line->arena, strlen(column) + strlen(suffix) + 1, 1);
    if (!name) return rt_no_memory(err);
    stpcpy(stpcpy(name, column), suffix);
    value.name = name;
    line->items[line->count++] = value;
    return RAMET_OK;
}

/* `datasets` takes a column for files if its name ends in "file_name", or "file_names". */
static ramet_status add_files(const exporter *e, entry *line, const ramet_value *cell,
                              ramet_error *err) {
    const rt_type *type = rt_export_column(e->job, cell->name)->field.type;
    bool is_list = rt_holds_list(type), is_media = rt_is_media_type(type);
    bool is_plain = (is_list ? type->children->type : type)->child_count == 0;
    if (!is_media && !is_plain) return add_item(line, *cell, cell->name, "", err);
    ramet_value names = *cell, paths;
    ramet_status status = is_media ? pick(cell, "bytes", line->arena, &names, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    if (!is_list && !line->has_file && names.kind == RAMET_VALUE_STRING &&
        strcmp(cell->name, e->carriers.items[0]) == 0) {
        line->has_file = true;
        status = add_item(line, names, "", "file_name", err);
    } else {
        status = add_item(line, names, cell->name, is_list ? "_file_names" : "_file_name", err);
    }
    if (status != RAMET_OK || !is_media) return status;
    status = pick(cell, "path", line->arena, &paths, err);
    return status == RAMET_OK ? add_item(line, paths, cell->name, is_list ? "_paths" : "_path", err)
                              : status;
}

/* An import makes these again from the files themselves. */
static bool is_implied(const exporter *e, const char *name) {
    const rt_export *job = e->job;
    if (job->splits.count && strcmp(name, RT_SPLIT_COLUMN) == 0) return true;
    bool was_folder = job->how.name_column && strcmp(job->how.name_column, "path") == 0 &&
                      e->carriers.count == 1 && strcmp(e->carriers.items[0], "data") == 0;
    return was_folder && rt_is_file_column(name);
}

static ramet_status flush(metadata_file *file, ramet_error *err) {
    size_t len = file->text.len;
    file->text.len = 0;
    if (file->text.failed) return rt_no_memory(err);
    return len ? file->sink->ops->write(file->sink, file->text.data, len, err) : RAMET_OK;
}

static ramet_status add_line(exporter *e, entry *line, ramet_error *err) {
    const rt_names *columns = &e->job->columns;
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = columns->items[i];
        if (rt_names_have(&e->carriers, name) || is_implied(e, name)) continue;
        line->items[line->count++] = *cell_of(e, name);
    }
    metadata_file *file = &e->metadata[e->split];
    ramet_value object = rt_list_value(RAMET_VALUE_STRUCT, line->items, line->count);
    rt_put_json(&file->text, &object, e->type);
    rt_put_u8(&file->text, '\n');
    return file->text.len >= FLUSH_BYTES ? flush(file, err) : RAMET_OK;
}

static ramet_status start_metadata(exporter *e, ramet_error *err) {
    rt_export *job = e->job;
    if (rt_names_have(&job->columns, "file_name") && !rt_names_have(&e->carriers, "file_name")) {
        return rt_fail(err, RAMET_INVALID,
                       "a media folder needs the name \"file_name\" for itself; leave that column "
                       "out with --columns, and pass it as --name-column");
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < RT_MAX(job->splits.count, 1) && status == RAMET_OK; i++) {
        const char *folder = job->splits.count ? job->splits.items[i] : "";
        const char *name = rt_join_path(&job->arena, folder, METADATA_NAME);
        if (!name || !rt_map_insert(&e->written, rt_str(name), NULL)) return rt_no_memory(err);
        status =
            rt_outlet_create(job->outlet, name, (rt_file_traits){0}, &e->metadata[i].sink, err);
    }
    return status;
}

static ramet_status end_metadata(metadata_file *file, ramet_status status, ramet_error *err) {
    if (status == RAMET_OK && file->sink) status = flush(file, err);
    if (status == RAMET_OK && file->sink) status = file->sink->ops->finish(file->sink, err);
    rt_unref(file->sink);
    rt_buf_release(&file->text);
    return status;
}

/* ---- Rows ---- */

static ramet_status write_row(void *context, const ramet_value *row, rt_arena *arena,
                              ramet_error *err) {
    exporter *e = context;
    const rt_export *job = e->job;
    e->cells = row->as.list.items;
    const ramet_value *split = job->splits.count ? cell_of(e, RT_SPLIT_COLUMN) : NULL;
    for (e->split = 0; split && e->split + 1 < job->splits.count; e->split++) {
        rt_bytes name = {split->as.bytes.data, split->as.bytes.len};
        if (rt_bytes_equal(name, rt_str(job->splits.items[e->split]))) break;
    }
    start_path(e);
    entry line = {rt_arena_alloc(arena, 2 * job->columns.count, sizeof *line.items),
                  .arena = arena};
    ramet_status status =
        line.items ? rt_progress("write", e->done++, job->rows, err) : rt_no_memory(err);
    uint64_t before = job->files;
    for (size_t i = 0; i < e->carriers.count && status == RAMET_OK; i++) {
        ramet_value cell;
        status = write_cell(e, e->carriers.items[i], arena, &cell, err);
        if (status == RAMET_OK && e->media) status = add_files(e, &line, &cell, err);
    }
    if (status != RAMET_OK || !e->media) return status;
    e->skipped += job->files == before;
    return job->files > before ? add_line(e, &line, err) : RAMET_OK;
}

static ramet_status write_rows(exporter *e, ramet_error *err) {
    rt_export *job = e->job;
    rt_stream *rows = NULL;
    ramet_status status = rt_export_scan(job, &e->scanned, &rows, err);
    if (status == RAMET_OK)
        status = rt_outlet_open(job->dest, job->config, true, &job->outlet, err);
    if (status == RAMET_OK && e->media) status = start_metadata(e, err);
    while (status == RAMET_OK) {
        rt_column *batch = NULL;
        status = rows->next(rows, &batch, err);
        if (!batch) break;
        e->type = batch->type;
        status = rt_each_row(batch, write_row, e, err);
        rt_unref(batch);
    }
    rt_unref(rows);
    return status;
}

ramet_status rt_export_folder(rt_export *job, ramet_error *err) {
    exporter e = {.job = job, .media = job->how.format == RT_AS_MEDIA};
    ramet_status status = choose_carriers(&e, err);
    if (status == RAMET_OK) status = choose_scanned(&e, err);
    if (status == RAMET_OK && e.media) status = rt_export_find_splits(job, err);
    if (status == RAMET_OK) status = write_rows(&e, err);
    for (size_t i = 0; i < RT_MAX_SPLITS; i++) status = end_metadata(&e.metadata[i], status, err);
    if (e.skipped) {
        rt_note(&job->notes, "left out %" PRIu64 " row%s without any payload", e.skipped,
                rt_plural(e.skipped));
    }
    job->rows -= e.skipped;
    rt_map_release(&e.written);
    rt_buf_release(&e.path);
    rt_buf_release(&e.piece);
    rt_free(e.scanned.items);
    rt_free(e.carriers.items);
    return status;
}
