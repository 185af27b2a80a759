/* The features that Hugging Face's `datasets` keeps in a schema's metadata. */
#include "exchange/import/plan.h"

static const ramet_value *member(const ramet_value *object, const char *name) {
    if (!object || object->kind != RAMET_VALUE_STRUCT) return NULL;
    for (size_t i = 0; i < object->as.list.count; i++) {
        if (strcmp(object->as.list.items[i].name, name) == 0) return &object->as.list.items[i];
    }
    return NULL;
}

/* Lists have been spelled in several ways, and one of them turns a list of structs into a struct of
 * lists. A path has no part for a list, so they can all be passed over. */
static const ramet_value *without_lists(const ramet_value *feature) {
    for (;;) {
        if (feature && feature->kind == RAMET_VALUE_LIST && feature->as.list.count == 1) {
            feature = feature->as.list.items;
            continue;
        }
        const ramet_value *kind = member(feature, "_type"), *item = member(feature, "feature");
        if (!kind || !rt_is_text_value(kind) || !item) return feature;
        feature = item;
    }
}

static ramet_status visit(const ramet_value *feature, const rt_type *type, const char *path,
                          rt_arena *arena, rt_names *out, ramet_error *err) {
    feature = without_lists(feature);
    while (rt_holds_list(type)) type = type->children->type;
    if (!feature || type->id != RT_STRUCT) return RAMET_OK;
    const ramet_value *kind = member(feature, "_type");
    bool is_media =
        kind && rt_is_text_value(kind) &&
        rt_word_index(kind->as.bytes.data, kind->as.bytes.len, "Image|Audio|Video|Pdf|Nifti") >= 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        const rt_field *field = &type->children[i];
        char *inner = rt_arena_alloc(arena, strlen(path) + strlen(field->name) + 2, 1);
        if (!inner) return rt_no_memory(err);
        stpcpy(stpcpy(stpcpy(inner, path), *path ? "." : ""), field->name);
        if (!is_media) {
            status = visit(member(feature, field->name), field->type, inner, arena, out, err);
        } else if (strcmp(field->name, "bytes") == 0 && rt_is_binary(field->type->id)) {
            status = rt_names_add(out, inner, err);
        }
    }
    return status;
}

ramet_status rt_find_media_features(const rt_field *schema, rt_arena *arena, rt_names *out,
                                    ramet_error *err) {
    rt_bytes text = rt_metadata_find(schema->metadata, "huggingface");
    if (!text.len) return RAMET_OK;
    ramet_value parsed = {0};
    ramet_status status =
        rt_json_rows_parse((const char *)text.data, text.len, arena, &parsed, err);
    /* It is somebody else's metadata, and is kept as it is either way. */
    if (status != RAMET_OK) return status == RAMET_INVALID ? RAMET_OK : status;
    return visit(member(member(&parsed, "info"), "features"), schema->type, "", arena, out, err);
}
