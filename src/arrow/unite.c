#include "arrow/unite.h"

#include "arrow/join.h"
#include "arrow/shape.h"

typedef enum { UNITE, GROW, COVER } rule;

typedef struct {
    rule rule;
    const char *noun; /* What the fields of the next struct are to the user. */
    ramet_error *err;
} uniting;

/* ---- Types without children ---- */

/* The digits of an integer or decimal type before its point. */
static int32_t whole_digits(const rt_type *type) {
    if (rt_is_decimal(type->id)) return type->precision - type->scale;
    return type->width == 8 ? 19 + (type->id == RT_UINT64) : (int32_t)(5 * type->width + 1) / 2;
}

static rt_type common_number(const rt_type *a, const rt_type *b) {
    bool real = rt_is_float(a->id) || rt_is_float(b->id);
    for (rt_type_id id = real ? RT_FLOAT16 : RT_INT8; id <= (real ? RT_FLOAT64 : RT_INT64); id++) {
        if (rt_type_widens(a, rt_type_of(id)) && rt_type_widens(b, rt_type_of(id)))
            return (rt_type){.id = id};
    }
    if (real) return (rt_type){.id = RT_FLOAT64};
    int32_t scale = RT_MAX(a->scale, b->scale);
    int32_t precision = RT_MIN(RT_MAX(whole_digits(a), whole_digits(b)) + scale, 76);
    bool wide = precision > 38 || a->id == RT_DECIMAL256 || b->id == RT_DECIMAL256;
    return (rt_type){
        .id = wide ? RT_DECIMAL256 : RT_DECIMAL128, .precision = precision, .scale = scale};
}

static rt_type common_bytes(const rt_type *a, const rt_type *b) {
    bool large = (a->layout == RT_LAYOUT_BYTES && a->width == 8) ||
                 (b->layout == RT_LAYOUT_BYTES && b->width == 8);
    if (rt_is_string(a->id) && rt_is_string(b->id)) return (rt_type){.id = RT_LARGE_STRING};
    return (rt_type){.id = large ? RT_LARGE_BINARY : RT_BINARY};
}

static bool is_numeric(rt_type_id id) { return rt_is_number(id) || rt_is_decimal(id); }
static bool is_bytes(rt_type_id id) { return id >= RT_STRING && id <= RT_FIXED_BINARY; }
static bool is_date(rt_type_id id) { return id == RT_DATE32 || id == RT_DATE64; }
static bool is_clock(rt_type_id id) { return id == RT_TIME32 || id == RT_TIME64; }
static bool is_list(rt_type_id id) { return id >= RT_LIST && id <= RT_FIXED_LIST; }

/* Describes a third type for two that do not widen to each other. It is RT_NULL if there is none.
 */
static rt_type common_type(const rt_type *a, const rt_type *b) {
    if (is_numeric(a->id) && is_numeric(b->id)) return common_number(a, b);
    if (is_bytes(a->id) && is_bytes(b->id)) return common_bytes(a, b);
    if (is_date(a->id) && is_date(b->id)) return (rt_type){.id = RT_DATE64};
    rt_type_id id = RT_MAX(a->id, b->id);
    rt_type time = {
        .id = id, .unit = RT_MAX(a->unit, b->unit), .zone = a->zone ? a->zone : b->zone};
    bool alike = a->id == b->id ? id == RT_DURATION || (id == RT_TIMESTAMP && !a->zone == !b->zone)
                                : id == RT_TIMESTAMP && is_date(RT_MIN(a->id, b->id));
    return alike || (is_clock(a->id) && is_clock(b->id)) ? time : (rt_type){.id = RT_NULL};
}

static ramet_status keep(const rt_type *type, const rt_type **out) {
    *out = rt_ref(type);
    return RAMET_OK;
}

static ramet_status mismatch(uniting job, const rt_type *a, const rt_type *b, const rt_type **out) {
    if (job.rule != UNITE) return keep(a, out);
    return rt_fail(job.err, RAMET_INVALID, "no type holds both %s and %s", rt_type_name(a).text,
                   rt_type_name(b).text);
}

static ramet_status unite_leaves(uniting job, const rt_type *a, const rt_type *b,
                                 const rt_type **out) {
    /* Wider offsets are a matter of batches, and not of values. */
    if (rt_type_widens(b, a) || (job.rule == GROW && is_bytes(a->id))) return keep(a, out);
    if (rt_type_widens(a, b)) return keep(b, out);
    rt_type third = common_type(a, b);
    if (third.id == RT_NULL || job.rule == COVER) return mismatch(job, a, b, out);
    ramet_status status = rt_type_new(&third, out, job.err);
    if (status != RAMET_OK || job.rule == UNITE || rt_type_widens(a, *out)) return status;
    rt_unref(*out);
    return keep(a, out);
}

/* ---- Nested types ---- */

static ramet_status unite_types(uniting job, const rt_type *a, const rt_type *b,
                                const rt_type **out);

/* `field` borrows all but its type. `b` is NULL if that side lacks the field. */
static ramet_status unite_fields(uniting job, const rt_field *a, const rt_field *b,
                                 rt_field *field) {
    *field = (rt_field){a->name, NULL, a->nullable, a->metadata};
    if (job.rule != GROW) field->nullable |= !b || b->nullable;
    if (!b) return keep(a->type, &field->type);
    bool untyped = a->type->id == RT_NULL;
    if (untyped ? b->metadata.len : job.rule == UNITE && !a->metadata.len)
        field->metadata = b->metadata;
    if (job.rule == UNITE && b->type->extension && !a->type->extension)
        field->metadata = b->metadata;
    return unite_types(job, a->type, b->type, &field->type);
}

static ramet_status finish(const rt_type *description, ramet_status status, const rt_type **out,
                           ramet_error *err) {
    if (status == RAMET_OK) status = rt_type_new(description, out, err);
    for (size_t i = 0; i < description->child_count; i++) rt_unref(description->children[i].type);
    return status;
}

/* The entries of maps match by position, whatever their names. */
static ramet_status unite_structs(uniting job, const rt_type *a, const rt_type *b, bool by_name,
                                  const rt_type **out) {
    rt_field *fields = rt_calloc(a->child_count + b->child_count, sizeof *fields);
    if (!fields) return rt_no_memory(job.err);
    rt_type parts = {.id = RT_STRUCT, .children = fields};
    uniting inner = {job.rule, "field", job.err};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < a->child_count && status == RAMET_OK; i++) {
        ptrdiff_t twin = by_name ? rt_type_find_from(b, a->children[i].name, i) : (ptrdiff_t)i;
        status = unite_fields(inner, &a->children[i], twin < 0 ? NULL : &b->children[twin],
                              &fields[parts.child_count++]);
        if (status == RAMET_INVALID)
            rt_error_prefix(job.err, "%s \"%.100s\"", job.noun, fields[i].name);
    }
    for (size_t i = 0; by_name && i < b->child_count; i++) {
        const rt_field *added = &b->children[i];
        if (rt_type_find_from(a, added->name, i) >= 0) continue;
        fields[parts.child_count++] =
            (rt_field){added->name, rt_ref(added->type), true, added->metadata};
    }
    status = finish(&parts, status, out, job.err);
    rt_free(fields);
    return status;
}

static ramet_status unite_lists(uniting job, const rt_type *a, const rt_type *b,
                                const rt_type **out) {
    rt_field item = {0};
    rt_type parts = {.id = a->id, .size = a->size, .children = &item, .child_count = 1};
    bool large = a->id == RT_LARGE_LIST || b->id == RT_LARGE_LIST;
    bool unlike = a->id != b->id || a->size != b->size;
    if (unlike && (job.rule == UNITE || (job.rule == COVER && a->id == RT_LIST)))
        parts.id = large ? RT_LARGE_LIST : RT_LIST;
    return finish(&parts, unite_fields(job, a->children, b->children, &item), out, job.err);
}

static ramet_status unite_maps(uniting job, const rt_type *a, const rt_type *b,
                               const rt_type **out) {
    rt_field entries = {a->children->name, NULL, false, a->children->metadata};
    bool ordered = a->ordered && (b->ordered || job.rule == GROW);
    rt_type parts = {.id = RT_MAP, .ordered = ordered, .children = &entries, .child_count = 1};
    ramet_status status =
        unite_structs(job, a->children->type, b->children->type, false, &entries.type);
    return finish(&parts, status, out, job.err);
}

/* At least one is a dictionary. */
static ramet_status unite_dictionaries(uniting job, const rt_type *a, const rt_type *b,
                                       const rt_type **out) {
    bool both = a->id == b->id;
    if (a->id != RT_DICTIONARY) return unite_types(job, a, b->children->type, out);
    if (job.rule == UNITE && (!both || a->ordered != b->ordered))
        return unite_types(job, a->children->type, b, out);
    rt_field values = {0};
    bool wider = both && rt_dictionary_limit(b) > rt_dictionary_limit(a);
    rt_type parts = {.id = RT_DICTIONARY,
                     .ordered = a->ordered,
                     .index = wider ? b->index : a->index,
                     .children = &values,
                     .child_count = 1};
    ramet_status status =
        unite_fields(job, a->children, both ? b->children : &(rt_field){.type = b}, &values);
    return finish(&parts, status, out, job.err);
}

/* Whether its extension still means the same over a wider type. */
static bool may_widen(const rt_type *type) {
    return type->extension == RT_EXTENSION_NONE || type->extension == RT_EXTENSION_JSON ||
           type->extension == RT_EXTENSION_TENSOR;
}

static ramet_status unite_types(uniting job, const rt_type *a, const rt_type *b,
                                const rt_type **out) {
    if (a->id == RT_NULL) return keep(b, out);
    if (b->id == RT_NULL || rt_type_equal(a, b)) return keep(a, out);
    if (job.rule == GROW && !may_widen(a)) return keep(a, out);
    if (job.rule == UNITE && (!may_widen(a) || !may_widen(b))) return mismatch(job, a, b, out);
    if (a->id == RT_DICTIONARY || b->id == RT_DICTIONARY) return unite_dictionaries(job, a, b, out);
    if (a->id == RT_STRUCT && b->id == RT_STRUCT) return unite_structs(job, a, b, true, out);
    job.noun = "field";
    if (a->id == RT_MAP && b->id == RT_MAP) return unite_maps(job, a, b, out);
    if (is_list(a->id) && is_list(b->id)) return unite_lists(job, a, b, out);
    return unite_leaves(job, a, b, out);
}

static ramet_status unite(rule how, const rt_field *a, const rt_field *b, rt_field *out,
                          ramet_error *err) {
    rt_field field;
    bool schema = !a->name || !*a->name;
    ramet_status status =
        unite_fields((uniting){how, schema ? "column" : "field", err}, a, b, &field);
    if (status == RAMET_OK) status = rt_field_copy(&field, out, err);
    rt_unref(field.type);
    return status;
}

ramet_status rt_field_unite(const rt_field *a, const rt_field *b, rt_field *out, ramet_error *err) {
    return unite(UNITE, a, b, out, err);
}

ramet_status rt_field_grow(const rt_field *stored, const rt_field *given, rt_field *out,
                           ramet_error *err) {
    return unite(GROW, stored, given, out, err);
}

ramet_status rt_type_cover(const rt_type *a, const rt_type *b, const rt_type **out,
                           ramet_error *err) {
    if (rt_type_widens(b, a)) return keep(a, out);
    if (rt_type_widens(a, b)) return keep(b, out);
    const rt_type *both = NULL;
    ramet_status status = unite_types((uniting){COVER, "field", err}, a, b, &both);
    *out = status == RAMET_OK && rt_type_widens(b, both) ? rt_ref(both) : NULL;
    rt_unref(both);
    return status;
}
