/* A folder of shards, which are named for their splits as Hugging Face's `datasets` expects. */
#include <stdio.h>

#include "arrow/select.h"
#include "base/env.h"
#include "exchange/export/export.h"
#include "exchange/splits.h"

enum { DEFAULT_SHARD_BYTES = 500 * 1000 * 1000, MAX_SPLIT_BYTES = 64, TAR_COLUMN_BYTES = 2048 };

/* ---- Splits ---- */

static rt_bytes text_at(const rt_column *column, size_t row) {
    if (column->type->id != RT_DICTIONARY) return rt_column_item(column, row);
    return rt_column_item(column->children[0], rt_column_index(column, row));
}

size_t rt_export_split_of(const rt_export *job, const rt_column *column, size_t row) {
    rt_bytes text = text_at(column, row);
    size_t index = 0;
    while (index < job->splits.count && !rt_bytes_equal(text, rt_str(job->splits.items[index])))
        index++;
    return index;
}

static bool can_name_files(const char *name, size_t len) {
    static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    return len > 0 && len <= MAX_SPLIT_BYTES && strspn(name, LETTERS) == len && *name != '_';
}

static ramet_status see_splits(rt_export *job, const rt_column *column, bool *usable,
                               ramet_error *err) {
    *usable = column->null_count == 0;
    for (size_t row = 0; row < column->length && *usable; row++) {
        if (rt_export_split_of(job, column, row) < job->splits.count) continue;
        rt_bytes text = text_at(column, row);
        const char *name = rt_arena_copy(&job->arena, text);
        if (!name || !rt_vec_push(&job->splits, name)) return rt_no_memory(err);
        *usable = job->splits.count <= RT_MAX_SPLITS && can_name_files(name, text.len);
    }
    return RAMET_OK;
}

static size_t count_known_splits(const rt_export *job) {
    size_t known = 0;
    for (size_t i = 0; i < job->splits.count; i++)
        known += rt_is_word(job->splits.items[i], RT_SPLIT_WORDS);
    return known;
}

ramet_status rt_export_find_splits(rt_export *job, ramet_error *err) {
    const rt_column_def *column = rt_schema_by_name(job->schema, RT_SPLIT_COLUMN);
    const char *name_column = job->how.name_column;
    if (!column || !rt_holds_text(column->field.type) || job->columns.count == 1 ||
        !rt_names_have(&job->columns, RT_SPLIT_COLUMN) ||
        (name_column && strcmp(name_column, RT_SPLIT_COLUMN) == 0)) {
        return RAMET_OK;
    }
    const rt_names only = {(const char *[]){RT_SPLIT_COLUMN}, 1, 1};
    rt_stream *rows = NULL;
    bool usable = true;
    ramet_status status = rt_export_scan(job, &only, &rows, err);
    while (status == RAMET_OK && usable) {
        rt_column *batch = NULL;
        status = rows->next(rows, &batch, err);
        if (!batch) break;
        status = see_splits(job, batch->children[0], &usable, err);
        rt_unref(batch);
    }
    rt_unref(rows);
    /* An import tells splits from other names only by those that it knows. */
    size_t needed = job->how.format == RT_AS_MEDIA ? job->splits.count : job->rows > 0;
    if (usable && count_known_splits(job) >= needed) return status;
    job->splits.count = 0;
    rt_note(&job->notes,
            "column \"" RT_SPLIT_COLUMN "\" stays in the rows, since its values are not a few "
            "names such as train and test");
    return status;
}

/* ---- Shards ---- */

/* The shards of one split. */
typedef struct {
    const char *stem;
    unsigned count;
    unsigned finished;
    rt_sink *sink;
    rt_batch_writer *writer;
} series;

typedef struct {
    rt_export *job;
    const char *extension;
    uint64_t limit;
    rt_field schema; /* Without the split. */
    ptrdiff_t split_at;
    series all[RT_MAX_SPLITS];
    size_t count;
} sharding;

typedef struct {
    char text[MAX_SPLIT_BYTES + 32];
} shard_name;

static shard_name name_of(const sharding *s, const series *split, unsigned index) {
    shard_name name;
    (void)snprintf(name.text, sizeof name.text, "%s-%05u.%s", split->stem, index, s->extension);
    return name;
}

static ramet_status start_shard(sharding *s, series *split, ramet_error *err) {
    ramet_status status = rt_outlet_create(s->job->outlet, name_of(s, split, split->count++).text,
                                           (rt_file_traits){.durable = true}, &split->sink, err);
    if (status != RAMET_OK) return status;
    return rt_batch_writer_open(&s->job->how, &s->schema, split->sink, &split->writer, err);
}

static ramet_status end_shard(sharding *s, series *split, ramet_status status, ramet_error *err) {
    if (status == RAMET_OK && split->writer) {
        status = split->writer->finish(split->writer, err);
        if (status == RAMET_OK) status = split->sink->ops->finish(split->sink, err);
        split->finished += status == RAMET_OK;
        s->job->files++;
        s->job->bytes += split->sink->size;
    }
    rt_unref(split->writer);
    rt_unref(split->sink);
    split->writer = NULL;
    split->sink = NULL;
    return status;
}

/* About what the rows add to a shard. */
static uint64_t weigh(const sharding *s, const rt_column *rows) {
    uint64_t bytes = rt_column_bytes(rows), cells = rows->length * rows->type->child_count;
    rt_output_format format = s->job->how.format;
    if (format == RT_AS_TAR) return bytes + (cells + rows->length) * TAR_COLUMN_BYTES / 2;
    return format >= RT_AS_PARQUET ? bytes : bytes + bytes / 3 + 24 * cells;
}

/* The rows from `first` on that fit `room`, or one row. Text may be several times its estimate, so
 * it takes only a part of the room at a time. */
static ramet_status cut(const sharding *s, const rt_column *batch, size_t first, uint64_t room,
                        rt_column **out, ramet_error *err) {
    rt_output_format format = s->job->how.format;
    if (format != RT_AS_PARQUET && format != RT_AS_ARROW) room /= 4;
    size_t count = RT_MIN(batch->length - first, room / (weigh(s, batch) / batch->length + 1));
    for (;; count /= 2) {
        ramet_status status = rt_column_slice(batch, first, RT_MAX(count, 1), out, err);
        if (status != RAMET_OK || count <= 1 || weigh(s, *out) <= room) return status;
        rt_unref(*out);
        *out = NULL;
    }
}

static ramet_status add_rows(sharding *s, series *split, const rt_column *batch, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t first = 0; first < batch->length && status == RAMET_OK;) {
        uint64_t room = s->limit - RT_MIN(s->limit, split->writer ? split->writer->bytes : 0);
        rt_column *rows = NULL;
        status = cut(s, batch, first, room, &rows, err);
        if (status != RAMET_OK) break;
        if (weigh(s, rows) > room) status = end_shard(s, split, status, err);
        if (status == RAMET_OK && !split->writer) status = start_shard(s, split, err);
        if (status == RAMET_OK) status = split->writer->add(split->writer, rows, err);
        first += rows->length;
        rt_unref(rows);
    }
    return status;
}

static ramet_status add_split(sharding *s, size_t index, const rt_column *rest,
                              const rt_column *names, ramet_error *err) {
    uint8_t *mask = rt_calloc(rt_bit_bytes(rest->length) + 8, 1);
    if (!mask) return rt_no_memory(err);
    size_t count = 0;
    for (size_t row = 0; row < rest->length; row++) {
        if (rt_export_split_of(s->job, names, row) != index) continue;
        rt_bit_set(mask, row);
        count++;
    }
    rt_column *rows = count == rest->length ? rt_ref(rest) : NULL;
    ramet_status status = count && !rows ? rt_column_filter(rest, mask, &rows, err) : RAMET_OK;
    if (status == RAMET_OK && rows) status = add_rows(s, &s->all[index], rows, err);
    rt_unref(rows);
    rt_free(mask);
    return status;
}

static ramet_status add_batch(sharding *s, const rt_column *batch, ramet_error *err) {
    if (s->split_at < 0) return add_rows(s, s->all, batch, err);
    rt_column *rest = NULL;
    ramet_status status = rt_column_like(batch, s->schema.type, &rest, err);
    for (size_t i = 0; status == RAMET_OK && i < s->schema.type->child_count; i++)
        rest->children[i] = rt_ref(batch->children[i + (i >= (size_t)s->split_at)]);
    for (size_t i = 0; i < s->count && status == RAMET_OK; i++)
        status = add_split(s, i, rest, batch->children[s->split_at], err);
    rt_unref(rest);
    return status;
}

static ramet_status lay_out(sharding *s, const rt_field *schema, ramet_error *err) {
    const rt_export *job = s->job;
    const rt_type *type = schema->type;
    s->split_at = job->splits.count ? rt_type_find(type, RT_SPLIT_COLUMN) : -1;
    s->count = RT_MAX(job->splits.count, 1);
    for (size_t i = 0; i < s->count; i++)
        s->all[i].stem = job->splits.count ? job->splits.items[i] : "part";
    rt_field *fields = rt_arena_alloc(&s->job->arena, type->child_count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < type->child_count; i++) {
        if ((ptrdiff_t)i != s->split_at) fields[count++] = type->children[i];
    }
    return rt_schema_field(fields, count, schema->metadata, &s->schema, err);
}

/* `datasets` finds train, validation and test by their names, and others by this card. */
static bool needs_card(const rt_export *job) {
    for (size_t i = 0; i < job->splits.count; i++) {
        if (!rt_is_word(job->splits.items[i], "train|validation|test")) return true;
    }
    return false;
}

static ramet_status write_card(const sharding *s, ramet_error *err) {
    rt_buf text = {0};
    rt_put_chars(&text, "---\nconfigs:\n- config_name: default\n  data_files:\n");
    for (size_t i = 0; i < s->count; i++) {
        const char *name = s->all[i].stem;
        rt_put_format(&text, "  - split: \"%s\"\n    path: \"%s-*.%s\"\n", name, name,
                      s->extension);
    }
    rt_put_chars(&text, "---\n");
    rt_sink *sink = NULL;
    ramet_status status = rt_buf_status(&text, err);
    if (status == RAMET_OK)
        status = rt_outlet_create(s->job->outlet, "README.md", (rt_file_traits){0}, &sink, err);
    if (status == RAMET_OK) status = sink->ops->write(sink, text.data, text.len, err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_unref(sink);
    rt_buf_release(&text);
    return status;
}

static ramet_status open_folder(const sharding *s, ramet_error *err) {
    rt_export *job = s->job;
    char pattern[64];
    (void)snprintf(pattern, sizeof pattern, "*-[0-9][0-9][0-9][0-9][0-9]*.%s", s->extension);
    ramet_status status = rt_outlet_open(job->dest, job->config, true, &job->outlet, err);
    if (status == RAMET_OK) status = rt_outlet_refuse(job->outlet, pattern, err);
    if (status == RAMET_OK && needs_card(job))
        status = rt_outlet_refuse(job->outlet, "README.md", err);
    return status;
}

static ramet_status write_all(sharding *s, rt_stream *rows, ramet_error *err) {
    for (uint64_t done = 0;;) {
        rt_column *batch = NULL;
        ramet_status status = rows->next(rows, &batch, err);
        if (status != RAMET_OK) return status;
        /* Without rows, one empty shard keeps the columns. */
        if (!batch) return done ? RAMET_OK : start_shard(s, s->all, err);
        done += batch->length;
        status = add_batch(s, batch, err);
        rt_unref(batch);
        if (status == RAMET_OK) status = rt_progress("write", done, s->job->rows, err);
        if (status != RAMET_OK) return status;
    }
}

ramet_status rt_export_shards(rt_export *job, ramet_error *err) {
    static const char *const EXTENSIONS[] = {"", "jsonl", "csv", "tsv", "parquet", "arrow", "tar"};
    uint64_t limit = job->options.shard_bytes;
    sharding s = {job, EXTENSIONS[job->how.format], .limit = limit ? limit : DEFAULT_SHARD_BYTES};
    rt_stream *rows = NULL;
    ramet_status status = rt_export_find_splits(job, err);
    if (status == RAMET_OK) status = rt_export_scan(job, &job->columns, &rows, err);
    if (status == RAMET_OK) status = lay_out(&s, &rows->schema, err);
    if (status == RAMET_OK) status = open_folder(&s, err);
    if (status == RAMET_OK) status = write_all(&s, rows, err);
    for (size_t i = 0; i < s.count; i++) status = end_shard(&s, &s.all[i], status, err);
    if (status == RAMET_OK && needs_card(job)) status = write_card(&s, err);
    /* Some of the shards would pass for all of them. */
    for (const series *split = s.all; status != RAMET_OK && split < s.all + s.count; split++) {
        for (unsigned i = 0; i < split->finished; i++)
            rt_outlet_remove(job->outlet, name_of(&s, split, i).text);
    }
    rt_field_release(&s.schema);
    rt_unref(rows);
    return status;
}
