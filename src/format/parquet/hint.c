/* Restoring what Parquet's types lose from a file's ARROW:schema, as far as pyarrow does. The hint
 * is untrusted, so it only ever chooses between types that decode from the same pages. */
#include "format/parquet/schema.h"

static bool same_bytes_kind(rt_type_id a, rt_type_id b) {
    return (rt_is_string(a) && rt_is_string(b)) || (rt_is_binary(a) && rt_is_binary(b));
}

static rt_type hinted_leaf(const rt_type *found, const rt_type *hint) {

    rt_type type = *found;
    if (found->id == RT_TIMESTAMP && hint->id == RT_TIMESTAMP && found->zone && hint->zone) {
        type.zone = hint->zone;
    } else if ((found->id == RT_INT64 && hint->id == RT_DURATION) ||
               same_bytes_kind(found->id, hint->id) ||
               (found->id == RT_DECIMAL128 && hint->id == RT_DECIMAL256 &&
                found->precision == hint->precision && found->scale == hint->scale)) {
        type = *hint;
    }
    return type;
}

static ramet_status hinted_type(const rt_type *found, const rt_type *hint, const rt_type **out,
                                ramet_error *err) {
    if (hint->id == RT_DICTIONARY && same_bytes_kind(found->id, hint->children->type->id)) {
        rt_field values = hint->children[0];
        values.type = found;
        rt_type type = *hint;
        type.children = &values;
        return rt_type_new(&type, out, err);
    }
    if (found->child_count == 0) {
        rt_type type = hinted_leaf(found, hint);
        return rt_type_new(&type, out, err);
    }
    bool list = found->id == RT_LIST && (hint->id == RT_LARGE_LIST || hint->id == RT_FIXED_LIST);
    if (found->child_count != hint->child_count || (found->id != hint->id && !list)) {
        *out = rt_ref(found);
        return RAMET_OK;
    }
    rt_field *children = rt_calloc(found->child_count, sizeof *children);
    if (!children) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < found->child_count && status == RAMET_OK; i++) {
        status = rt_pq_apply_hint(&found->children[i], &hint->children[i], &children[i], err);
    }
    rt_type type = *hint;
    type.children = children;
    if (status == RAMET_OK) status = rt_type_new(&type, out, err);
    for (size_t i = 0; i < found->child_count; i++) rt_field_release(&children[i]);
    rt_free(children);
    return status;
}

static bool has_key(rt_bytes metadata, rt_bytes wanted) {
    rt_in pairs = rt_metadata_pairs(metadata);
    for (rt_bytes key, value; rt_metadata_next(&pairs, &key, &value);) {
        if (rt_bytes_equal(key, wanted)) return true;
    }
    return false;
}

/* Whether an extension type over `hint` can lie over `type`. Names inside them may differ. */
static bool same_storage(const rt_type *type, const rt_type *hint) {
    if (type->child_count == 0) return rt_type_equal(type, hint);
    bool same = type->id == hint->id && type->child_count == hint->child_count;
    for (size_t i = 0; i < type->child_count && same; i++) {
        same = same_storage(type->children[i].type, hint->children[i].type);
    }
    return same;
}

void rt_pq_add_metadata(rt_bytes metadata, bool with_extension, rt_buf *out) {
    static const char prefix[] = "ARROW:extension:";
    rt_in pairs = rt_metadata_pairs(metadata);
    for (rt_bytes key, value; !out->failed && rt_metadata_next(&pairs, &key, &value);) {
        rt_bytes start = {key.data, RT_MIN(key.len, sizeof prefix - 1)};
        if (!with_extension && rt_bytes_equal(start, rt_str(prefix))) continue;
        rt_metadata_add(out, key, value);
    }
}

ramet_status rt_pq_apply_hint(const rt_field *found, const rt_field *hint, rt_field *out,
                              ramet_error *err) {
    rt_field field = *found;
    ramet_status status = hinted_type(found->type, hint->type, &field.type, err);
    if (status != RAMET_OK) return status;
    rt_buf metadata = {0};
    rt_pq_add_metadata(hint->metadata, same_storage(field.type, hint->type), &metadata);
    rt_in pairs = rt_metadata_pairs(found->metadata);
    for (rt_bytes key, value; rt_metadata_next(&pairs, &key, &value);) {
        if (!has_key(hint->metadata, key)) rt_metadata_add(&metadata, key, value);
    }
    field.metadata = rt_buf_bytes(&metadata);
    status = metadata.failed ? rt_no_memory(err) : rt_field_copy(&field, out, err);
    rt_buf_release(&metadata);
    rt_unref(field.type);
    return status;
}
