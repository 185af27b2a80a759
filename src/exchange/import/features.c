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

/* Gives NULL if there are none. It is somebody else's metadata, so a fault in it is no error. */
static ramet_status parse_features(rt_bytes metadata, rt_arena *arena, const ramet_value **out,
                                   ramet_error *err) {
    rt_bytes text = rt_metadata_find(metadata, "huggingface");
    *out = NULL;
    if (!text.len) return RAMET_OK;
    ramet_value parsed = {0};
    ramet_status status =
        rt_json_rows_parse((const char *)text.data, text.len, arena, &parsed, err);
    if (status == RAMET_OK) *out = member(member(&parsed, "info"), "features");
    return status == RAMET_INVALID ? RAMET_OK : status;
}

ramet_status rt_find_media_features(const rt_field *schema, rt_arena *arena, rt_names *out,
                                    ramet_error *err) {
    const ramet_value *features;
    ramet_status status = parse_features(schema->metadata, arena, &features, err);
    return status == RAMET_OK ? visit(features, schema->type, "", arena, out, err) : status;
}

static bool is_same_text(const ramet_value *a, const ramet_value *b) {
    return rt_is_text_value(a) && rt_is_text_value(b) &&
           rt_bytes_equal((rt_bytes){a->as.bytes.data, a->as.bytes.len},
                          (rt_bytes){b->as.bytes.data, b->as.bytes.len});
}

/* Whether a number of some ClassLabel in `given` has another name in `kept`, or none. */
static bool renames_classes(const ramet_value *given, const ramet_value *kept) {
    given = without_lists(given);
    kept = without_lists(kept);
    if (!given || !kept || given->kind != RAMET_VALUE_STRUCT) return false;
    const ramet_value *names = member(given, "names"), *known = member(kept, "names");
    bool is_label = member(given, "_type") && names && known && names->kind == RAMET_VALUE_LIST &&
                    known->kind == RAMET_VALUE_LIST;
    const ramet_value *parts = is_label ? names : given;
    for (size_t i = 0; i < parts->as.list.count; i++) {
        const ramet_value *part = &parts->as.list.items[i];
        if (is_label ? i == known->as.list.count || !is_same_text(part, &known->as.list.items[i])
                     : renames_classes(part, member(kept, part->name)))
            return true;
    }
    return false;
}

ramet_status rt_note_class_names(rt_notes *notes, const char *label, rt_bytes given, rt_bytes kept,
                                 ramet_error *err) {
    if (rt_bytes_equal(given, kept)) return RAMET_OK;
    rt_arena arena = {0};
    const ramet_value *own, *others = NULL;
    ramet_status status = parse_features(given, &arena, &own, err);
    if (status == RAMET_OK) status = parse_features(kept, &arena, &others, err);
    for (size_t i = 0; own && own->kind == RAMET_VALUE_STRUCT && i < own->as.list.count; i++) {
        const ramet_value *column = &own->as.list.items[i];
        if (!renames_classes(column, member(others, column->name))) continue;
        rt_note(notes,
                "%s: column \"%s\" numbers its classes otherwise than the rows before it, whose "
                "names the table keeps; its numbers are not changed",
                label, column->name);
    }
    rt_arena_release(&arena);
    return status;
}
