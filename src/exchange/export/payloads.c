#include "exchange/export/payloads.h"

#include "blob/descriptor.h"
#include "exchange/mime.h"

bool rt_is_media_type(const rt_type *type) {
    if (rt_holds_list(type)) type = type->children->type;
    return type->child_count == 2 && rt_field_named(type, "bytes") && rt_field_named(type, "path");
}

const char *rt_payload_extension(const char *path, rt_bytes head) {
    const char *dot = path ? strrchr(path, '.') : NULL;
    if (dot && rt_has_known_extension(dot)) return dot + 1;
    const char *found = rt_extension_by_content(head);
    return found ? found : "bin";
}

void rt_put_escaped(rt_buf *out, rt_bytes text, const char *special) {
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ' || strchr(special, byte)) {
            rt_put_format(out, "%%%02X", byte);
        } else {
            rt_put_u8(out, byte);
        }
    }
}

typedef struct {
    rt_place_payload_fn write;
    void *context;
    rt_arena *arena;
    rt_buf member;
} replacing;

/* The text of a struct's "path", or NULL. */
static ramet_status find_path(const ramet_value *value, rt_arena *arena, const char **out,
                              ramet_error *err) {
    *out = NULL;
    for (size_t i = 0; value->kind == RAMET_VALUE_STRUCT && i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        if (item->kind != RAMET_VALUE_STRING || strcmp(item->name, "path") != 0) continue;
        *out = rt_copy_chars(arena, item->as.bytes.data, item->as.bytes.len);
        if (!*out) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static ramet_status replace(replacing *job, const char *path, const rt_type *stored,
                            ramet_value *value, ramet_error *err);

static ramet_status replace_items(replacing *job, const rt_type *stored, ramet_value *value,
                                  ramet_error *err) {
    size_t count = value->as.list.count, len = job->member.len;
    ramet_value *items = rt_arena_alloc(job->arena, count, sizeof *items);
    if (!items) return rt_no_memory(err);
    rt_copy(items, value->as.list.items, count * sizeof *items);
    value->as.list.items = items;
    const char *path;
    ramet_status status = find_path(value, job->arena, &path, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        bool named = value->kind == RAMET_VALUE_STRUCT;
        bool is_content = named && strcmp(items[i].name, "bytes") == 0;
        job->member.len = len;
        if (!named) rt_put_format(&job->member, ".%zu", i);
        if (named && !is_content) {
            rt_put_u8(&job->member, '.');
            rt_put_escaped(&job->member, rt_str(items[i].name), "/%");
        }
        const rt_type *inner =
            stored && stored->id < RT_MAP ? stored->children[named ? i : 0].type : NULL;
        status = replace(job, is_content ? path : NULL, inner, &items[i], err);
    }
    return status;
}

static ramet_status replace(replacing *job, const char *path, const rt_type *stored,
                            ramet_value *value, ramet_error *err) {
    if (value->kind >= RAMET_VALUE_LIST && value->kind <= RAMET_VALUE_MAP)
        return replace_items(job, stored, value, err);
    bool is_text_blob = value->kind == RAMET_VALUE_STRING && stored && rt_is_descriptor(stored);
    if (value->kind != RAMET_VALUE_BINARY && !is_text_blob) return RAMET_OK;
    rt_bytes bytes = {value->as.bytes.data, value->as.bytes.len};
    rt_payload payload = {rt_buf_text(&job->member), rt_payload_extension(path, bytes), bytes};
    const char *name = NULL;
    ramet_status status = rt_buf_status(&job->member, err);
    if (status == RAMET_OK) status = job->write(job->context, &payload, job->arena, &name, err);
    if (status == RAMET_OK)
        *value = (ramet_value){RAMET_VALUE_STRING, value->name, .as.bytes = {name, strlen(name)}};
    return status;
}

ramet_status rt_replace_payloads(const ramet_value *cell, const rt_type *stored,
                                 rt_place_payload_fn write, void *context, rt_arena *arena,
                                 ramet_value *out, ramet_error *err) {
    replacing job = {.write = write, .context = context, .arena = arena};
    rt_put_escaped(&job.member, rt_str(cell->name), "/%");
    *out = *cell;
    ramet_status status = replace(&job, NULL, stored, out, err);
    rt_buf_release(&job.member);
    return status;
}
