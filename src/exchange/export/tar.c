/* A WebDataset shard. Each row is a sample: a file for each payload, and for each column that is
 * named as WebDataset names its text; and one file of JSON for the other columns. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "exchange/export/outlet.h"
#include "exchange/export/payloads.h"
#include "exchange/export/writer.h"
#include "exchange/mime.h"
#include "exchange/values.h"

#define KEY_COLUMN "__key__"
enum { BLOCK = 512, END_BYTES = 2 * BLOCK, BUFFER_BYTES = 1 << 16 };

typedef struct {
    rt_batch_writer base;
    rt_writing how;
    const rt_type *type;
    ptrdiff_t name_at;
    bool own_keys; /* The rows came from a WebDataset, so their columns are named as its files. */
    rt_sink *sink;
    struct archive *archive;
    struct archive_entry *entry;
    ramet_status status; /* Of a write that it asked for. */
    ramet_error error;
    rt_buf key;
    rt_buf last_key;
    rt_buf name;
    rt_buf text;
} writer;

static la_ssize_t write_block(struct archive *archive, void *context, const void *src, size_t len) {
    (void)archive;
    writer *w = context;
    if (w->status == RAMET_OK) w->status = w->sink->ops->write(w->sink, src, len, &w->error);
    return w->status == RAMET_OK ? (la_ssize_t)len : ARCHIVE_FATAL;
}

static ramet_status failure(const writer *w, ramet_error *err) {
    if (w->status != RAMET_OK) return rt_fail(err, w->status, "%s", w->error.message);
    const char *cause = archive_error_string(w->archive);
    return rt_fail(err, RAMET_IO, "cannot write the tar archive: %s", cause ? cause : "it failed");
}

/* `extension` may be NULL. */
static ramet_status add_file(writer *w, const char *member, const char *extension, rt_bytes content,
                             ramet_error *err) {
    w->name.len = 0;
    rt_put_format(&w->name, "%s.%s", rt_buf_text(&w->key), member);
    if (extension) rt_put_format(&w->name, ".%s", extension);
    const char *name = rt_buf_text(&w->name);
    if (w->name.failed || w->key.failed || w->text.failed) return rt_no_memory(err);
    archive_entry_set_size(w->entry, (la_int64_t)content.len);
    /* libarchive takes names in the encoding of the thread's locale. */
    locale_t utf8 = rt_ascii_prefix(rt_str(name)) < w->name.len
                        ? newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)
                        : NULL;
    locale_t before = uselocale(utf8);
    archive_entry_set_pathname(w->entry, name);
    int code = archive_write_header(w->archive, w->entry);
    uselocale(before);
    if (utf8) freelocale(utf8);
    if (code < ARCHIVE_WARN) return failure(w, err);
    for (size_t done = 0; done < content.len;) {
        la_ssize_t written =
            archive_write_data(w->archive, content.data + done, content.len - done);
        if (written <= 0) return failure(w, err);
        done += (size_t)written;
    }
    if (archive_write_finish_entry(w->archive) != ARCHIVE_OK) return failure(w, err);
    w->base.bytes = (uint64_t)archive_filter_bytes(w->archive, 0) + END_BYTES;
    return RAMET_OK;
}

static ramet_status add_payload(void *context, const rt_payload *payload, rt_arena *arena,
                                const char **name, ramet_error *err) {
    writer *w = context;
    ramet_status status = add_file(w, payload->member, payload->extension, payload->bytes, err);
    if (status != RAMET_OK) return status;
    *name = rt_arena_copy(arena, rt_str((const char *)w->name.data + w->key.len + 1));
    return *name ? RAMET_OK : rt_no_memory(err);
}

/* Readers end a key at the first dot of its last part, and join neighbours with the same one. */
static ramet_status make_key(writer *w, const ramet_value *cells, ramet_error *err) {
    rt_buf previous = w->key;
    w->key = w->last_key;
    w->last_key = previous;
    w->key.len = w->text.len = 0;
    if (w->name_at < 0) rt_put_format(&w->text, "%09" PRIu64, (*w->how.samples)++);
    if (w->name_at >= 0)
        rt_put_plain(&w->text, &cells[w->name_at], w->type->children[w->name_at].type);
    const char *text = rt_buf_text(&w->text);
    if (w->text.failed) return rt_no_memory(err);
    if (!rt_stays_inside(text, w->text.len)) {
        return rt_fail(err, RAMET_INVALID,
                       "\"%s\" cannot name a sample; leave that row out with --where, or pass "
                       "--name-column",
                       text);
    }
    const char *last = rt_base_name(text);
    rt_put(&w->key, text, (size_t)(last - text));
    rt_put_escaped(&w->key, rt_str(last), w->own_keys ? "." : ".%");
    if (w->key.failed) return rt_no_memory(err);
    if (!rt_bytes_equal(rt_buf_bytes(&w->key), rt_buf_bytes(&w->last_key))) return RAMET_OK;
    return rt_fail(err, RAMET_EXISTS, "two samples are both named \"%s\"", text);
}

/* Whether the column is a file of its own, under its own name. */
static bool is_member(const writer *w, const rt_field *field) {
    if (strchr(field->name, '/') || rt_value_type(field->type)->child_count > 0) return false;
    if (rt_holds_binary(field->type)) return w->own_keys || rt_has_known_extension(field->name);
    rt_member_kind kind = rt_member_kind_of(field->name);
    if (kind == RT_MEMBER_LABEL)
        return w->own_keys || (strcmp(field->name, "cls") == 0 && rt_is_integer(field->type->id));
    return kind == RT_MEMBER_TEXT && rt_holds_text(field->type);
}

static ramet_status add_member(writer *w, const ramet_value *cell, const rt_type *type,
                               ramet_error *err) {
    if (cell->kind == RAMET_VALUE_NULL) return RAMET_OK;
    rt_bytes content = {cell->as.bytes.data, cell->as.bytes.len};
    if (cell->kind != RAMET_VALUE_BINARY && cell->kind != RAMET_VALUE_STRING) {
        w->text.len = 0;
        rt_put_plain(&w->text, cell, type);
        content = rt_buf_bytes(&w->text);
    }
    return add_file(w, cell->name, NULL, content, err);
}

static ramet_status add_row(void *context, const ramet_value *row, rt_arena *arena,
                            ramet_error *err) {
    writer *w = context;
    const ramet_value *cells = row->as.list.items;
    ramet_value *rest = rt_arena_alloc(arena, row->as.list.count, sizeof *rest);
    ramet_status status = rest ? make_key(w, cells, err) : rt_no_memory(err);
    uint64_t before = w->base.bytes;
    size_t count = 0;
    for (size_t i = 0; i < row->as.list.count && status == RAMET_OK; i++) {
        const rt_field *field = &w->type->children[i];
        if (w->own_keys && (ptrdiff_t)i == w->name_at) continue;
        if (is_member(w, field)) {
            status = add_member(w, &cells[i], field->type, err);
        } else if (rt_names_have(w->how.blobs, field->name) || rt_is_media_type(field->type)) {
            status =
                rt_replace_payloads(&cells[i], NULL, add_payload, w, arena, &rest[count++], err);
        } else {
            rest[count++] = cells[i];
        }
    }
    /* A sample needs some file to exist at all. */
    if (status != RAMET_OK || (count == 0 && w->base.bytes > before)) return status;
    ramet_value object = rt_list_value(RAMET_VALUE_STRUCT, rest, count);
    w->text.len = 0;
    rt_put_json(&w->text, &object, w->type);
    const char *member = rt_field_named(w->type, "json") ? "columns.json" : "json";
    return add_file(w, member, NULL, rt_buf_bytes(&w->text), err);
}

static ramet_status add_batch(rt_batch_writer *base, const rt_column *batch, ramet_error *err) {
    return rt_each_row(batch, add_row, base, err);
}

static ramet_status finish(rt_batch_writer *base, ramet_error *err) {
    writer *w = (writer *)base;
    return archive_write_close(w->archive) == ARCHIVE_OK ? RAMET_OK : failure(w, err);
}

static void destroy(void *object) {
    writer *w = object;
    /* Freeing it would end an archive that is not whole. */
    w->status = RAMET_CANCELLED;
    if (w->archive) archive_write_free(w->archive);
    if (w->entry) archive_entry_free(w->entry);
    rt_buf *buffers[] = {&w->key, &w->last_key, &w->name, &w->text};
    for (size_t i = 0; i < RT_COUNT(buffers); i++) rt_buf_release(buffers[i]);
    rt_unref(w->type);
}

static ramet_status start(writer *w, ramet_error *err) {
    w->archive = archive_write_new();
    w->entry = archive_entry_new();
    if (!w->archive || !w->entry) return rt_no_memory(err);
    archive_entry_set_filetype(w->entry, AE_IFREG);
    archive_entry_set_perm(w->entry, 0644);
    archive_write_set_format_pax_restricted(w->archive);
    archive_write_set_bytes_per_block(w->archive, BUFFER_BYTES);
    archive_write_set_bytes_in_last_block(w->archive, BLOCK);
    int code = archive_write_open(w->archive, w, NULL, write_block, NULL);
    return code == ARCHIVE_OK ? RAMET_OK : failure(w, err);
}

ramet_status rt_tar_writer_open(const rt_writing *how, const rt_field *schema, rt_sink *sink,
                                rt_batch_writer **out, ramet_error *err) {
    writer *w = rt_object_new(sizeof *w, destroy);
    if (!w) return rt_no_memory(err);
    w->base.add = add_batch;
    w->base.finish = finish;
    w->base.bytes = END_BYTES;
    w->how = *how;
    w->type = rt_ref(schema->type);
    w->name_at = how->name_column ? rt_type_find(w->type, how->name_column) : -1;
    w->own_keys = w->name_at >= 0 && strcmp(how->name_column, KEY_COLUMN) == 0;
    w->sink = sink;
    ramet_status status = start(w, err);
    if (status == RAMET_OK) *out = rt_ref(w);
    rt_unref(w);
    return status;
}
