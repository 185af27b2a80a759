/* Rows from a WebDataset shard, or from loose files that are named like its members. Adjacent files
 * whose names agree up to the first dot of their last part are one sample; the rest of each name is
 * its column. */
#include "exchange/import/reader.h"
#include "exchange/import/tar.h"
#include "exchange/mime.h"
#include "exchange/scalars.h"

typedef struct {
    rt_row_reader base;
    rt_notes *notes;
    bool loose;
    rt_tar tar;
    rt_tree_walk walk;
    rt_tree_file file; /* The current one. Of a shard's, only the name and the size are set. */
    bool started;
    uint64_t strays; /* Hidden files, and those without an extension. */
    rt_buf content;  /* Of the sample's fields, one after another. */
    RT_VEC(ramet_value) fields;
} shard;

/* Moves to the next file of a sample. */
static ramet_status advance(shard *s, ramet_error *err) {
    for (;; s->strays++) {
        ramet_status status =
            s->loose ? rt_tree_walk_next(&s->walk, &s->file, err) : rt_tar_next(&s->tar, err);
        if (!s->loose) s->file = (rt_tree_file){.name = s->tar.name, .place.size = s->tar.size};
        const char *name = s->file.name;
        if (status != RAMET_OK || !name) return status;
        if (!rt_utf8_valid(rt_str(name)))
            return rt_fail(err, RAMET_INVALID, "the name \"%s\" is not UTF-8", name);
        const char *last = rt_base_name(name), *dot = strchr(last, '.');
        bool hidden = s->loose && (*name == '.' || strstr(name, "/."));
        if (dot && dot > last && dot[1] && !hidden) return RAMET_OK;
    }
}

static rt_chars current_key(const shard *s) {
    rt_chars key = {s->file.name, strchr(rt_base_name(s->file.name), '.')};
    rt_eat(&key, "./");
    return key;
}

static ramet_status read_content(shard *s, ramet_error *err) {
    if (!s->loose) return rt_tar_read(&s->tar, &s->content, err);
    size_t len = (size_t)s->file.place.size;
    uint8_t *room = rt_buf_room(&s->content, len);
    if (!room) return rt_no_memory(err);
    s->content.len += len;
    return rt_place_read(&s->file.place, room, err);
}

/* A value with bytes gets only their length here, since `content` may still move. */
static ramet_status read_field(shard *s, rt_arena *arena, ramet_value *out, ramet_error *err) {
    char *column = rt_arena_copy(arena, rt_str(current_key(s).end + 1));
    if (!column) return rt_no_memory(err);
    for (char *at = column; *at; at++) *at = *at >= 'A' && *at <= 'Z' ? (char)(*at + 32) : *at;
    rt_member_kind kind = rt_member_kind_of(column);
    *out = (ramet_value){kind == RT_MEMBER_LABEL  ? RT_VALUE_CELL
                         : kind == RT_MEMBER_TEXT ? RAMET_VALUE_STRING
                                                  : RAMET_VALUE_BINARY,
                         column, .as.bytes = {NULL, 0}};
    if (kind == RT_MEMBER_PAYLOAD && s->loose)
        return rt_place_value(&s->file.place, arena, out) ? RAMET_OK : rt_no_memory(err);
    size_t start = s->content.len;
    bool needed = kind != RT_MEMBER_PAYLOAD || !s->notes;
    if (s->file.place.size > RT_MAX_SAMPLE_BYTES - start) {
        return rt_fail(err, RAMET_INVALID,
                       "the sample of %s has more than 1 GiB; unpack the shard, and import the "
                       "folder",
                       s->file.name);
    }
    ramet_status status = needed ? read_content(s, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    rt_bytes bytes = {s->content.data + start, s->content.len - start};
    if (kind != RT_MEMBER_PAYLOAD && !rt_utf8_valid(bytes))
        return rt_fail(err, RAMET_INVALID, "%s is not UTF-8 text", s->file.name);
    while (kind == RT_MEMBER_LABEL && bytes.len > 0 && bytes.data[bytes.len - 1] <= ' ') {
        bytes.len--;
    }
    s->content.len = start + bytes.len;
    out->as.bytes.len = bytes.len;
    return RAMET_OK;
}

static ramet_status read_sample(shard *s, const char *key, rt_arena *arena, ramet_error *err) {
    s->content.len = s->fields.count = 0;
    ramet_value field = {RAMET_VALUE_STRING, "__key__", .as.bytes = {key, strlen(key)}};
    if (!rt_buf_room(&s->content, 0) || !rt_vec_push(&s->fields, field)) return rt_no_memory(err);
    while (s->file.name) {
        rt_chars other = current_key(s);
        if (!rt_eat(&other, key) || other.at != other.end) break;
        if (s->fields.count == RT_MAX_INPUT_COLUMNS) {
            return rt_fail(err, RAMET_INVALID, "\"%s\" has more than %d files", key,
                           RT_MAX_INPUT_COLUMNS - 1);
        }
        ramet_status status = read_field(s, arena, &field, err);
        if (status == RAMET_OK && !rt_vec_push(&s->fields, field)) status = rt_no_memory(err);
        if (status == RAMET_OK) status = advance(s, err);
        if (status != RAMET_OK) return status;
    }
    const uint8_t *content = s->content.data;
    for (ramet_value *value = s->fields.items + 1; value < s->fields.items + s->fields.count;
         value++) {
        if (value->kind == RT_VALUE_PLACE) continue;
        value->as.bytes.data = content;
        content += value->as.bytes.len;
    }
    return RAMET_OK;
}

static void note_skipped(const shard *s) {
    uint64_t count = s->strays + s->tar.symbolic_links;
    if (count == 0) return;
    rt_note(s->notes,
            "%s: skipped %" PRIu64 " link%s, hidden file%s or file%s without an extension",
            s->base.label, count, rt_plural(count), rt_plural(count), rt_plural(count));
}

static ramet_status shard_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                               ramet_error *err) {
    shard *s = (shard *)reader;
    reader->position++;
    *row = (ramet_value){0};
    ramet_status status = s->started ? RAMET_OK : advance(s, err);
    s->started = true;
    if (status == RAMET_OK && !s->file.name) note_skipped(s);
    if (status != RAMET_OK || !s->file.name) return status;
    rt_chars first = current_key(s);
    const char *key = rt_copy_chars(arena, first.at, rt_chars_len(first));
    status = key ? read_sample(s, key, arena, err) : rt_no_memory(err);
    *row = rt_list_value(RAMET_VALUE_STRUCT, s->fields.items, s->fields.count);
    return status;
}

static void destroy(void *object) {
    shard *s = object;
    rt_tar_close(&s->tar);
    rt_tree_walk_close(&s->walk);
    rt_buf_release(&s->content);
    rt_free(s->fields.items);
}

ramet_status rt_webdataset_open(const rt_input *input, const rt_reading *options,
                                rt_row_reader **out, ramet_error *err) {
    shard *s = rt_object_new(sizeof *s, destroy);
    if (!s) return rt_no_memory(err);
    s->base.next = shard_next;
    s->base.label = input->label;
    s->base.unit = "sample";
    s->notes = options->notes;
    s->loose = !input->place.path;
    s->tar = (rt_tar){.place = &input->place, .label = input->label, .shown = s->notes != NULL};
    s->walk = (rt_tree_walk){.tree = &input->tree,
                             .follow_links = options->follow_links,
                             .store = options->store,
                             .notes = options->notes};
    *out = &s->base;
    return RAMET_OK;
}
