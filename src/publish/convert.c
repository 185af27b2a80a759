/* Giving stored values their published types. */
#include "arrow/convert.h"
#include "arrow/appender.h"
#include "arrow/join.h"
#include "arrow/select.h"
#include "blob/descriptor.h"
#include "publish/types.h"

enum { DAY_MS = 24 * 60 * 60 * 1000 };

static ramet_status add_reference(rt_column *references, const rt_descriptor *blob,
                                  const rt_bases *bases, rt_buf *uri, ramet_error *err) {
    const rt_field field = {"", references->type, true, {0}};
    ramet_value items[RT_REFERENCE_FIELDS] = {0};
    for (size_t i = 0; i < RT_REFERENCE_FIELDS; i++) items[i].name = field.type->children[i].name;
    items[RT_REFERENCE_SIZE].kind = RAMET_VALUE_INT;
    items[RT_REFERENCE_SIZE].as.integer = (int64_t)blob->size;
    bool is_inline = blob->kind == RT_BLOB_INLINE;
    rt_bytes bytes = blob->data;
    if (!is_inline) {
        uri->len = 0;
        ramet_status status = rt_bases_locate(bases, blob->base, blob->path, uri, err);
        if (status != RAMET_OK) return status;
        bytes = rt_buf_bytes(uri);
        items[RT_REFERENCE_OFFSET].kind = RAMET_VALUE_INT;
        items[RT_REFERENCE_OFFSET].as.integer = (int64_t)blob->position;
    }
    ramet_value *holder = &items[is_inline ? RT_REFERENCE_DATA : RT_REFERENCE_URI];
    holder->kind = is_inline ? RAMET_VALUE_BINARY : RAMET_VALUE_STRING;
    holder->as.bytes.data = bytes.data;
    holder->as.bytes.len = bytes.len;
    const ramet_value value = {.kind = RAMET_VALUE_STRUCT, .as.list = {items, RT_COUNT(items)}};
    return rt_appender_add(references, &field, &value, err);
}

static ramet_status make_references(const rt_column *descriptors, const rt_type *type,
                                    const rt_bases *bases, rt_column **out, ramet_error *err) {
    rt_column *made = NULL;
    rt_buf uri = {0};
    ramet_status status = rt_appender_new(type, descriptors->length, &made, err);
    for (size_t row = 0; row < descriptors->length && status == RAMET_OK; row++) {
        rt_descriptor blob;
        if (!rt_column_valid(descriptors, row)) {
            status =
                rt_appender_add(made, &(rt_field){"", type, true, {0}}, &(ramet_value){0}, err);
        } else if ((status = rt_descriptor_at(descriptors, row, &blob, err)) == RAMET_OK) {
            status = add_reference(made, &blob, bases, &uri, err);
        }
    }
    rt_buf_release(&uri);
    return rt_appender_finish(made, status, out, err);
}

static ramet_status make_booleans(const rt_column *bytes, rt_column *made, ramet_error *err) {
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(bytes->length), &made->values, err);
    for (size_t row = 0; row < bytes->length && status == RAMET_OK; row++) {
        if (bytes->values.data[row]) rt_bit_set(made->values.data, row);
    }
    return status;
}

/* A conversion would drop the time of day, which Arrow forbids and yet stores. */
static ramet_status check_whole_days(const rt_column *dates, ramet_error *err) {
    for (size_t row = 0; row < dates->length; row++) {
        int64_t ms = rt_int_at(dates->values.data, sizeof ms, row);
        if (ms % DAY_MS != 0 && rt_column_valid(dates, row))
            return rt_fail(err, RAMET_INVALID, "the date64 %" PRId64 " is not a whole day", ms);
    }
    return RAMET_OK;
}

/* The same values with no dictionary, offsets in place of a fixed size, and under a null nothing
 * that could fail a conversion. */
static ramet_status lay_out(const rt_column *column, rt_column **out, ramet_error *err) {
    const rt_type *type = column->type;
    if (type->id == RT_DICTIONARY) return rt_dictionary_decode(column, out, err);
    if (type->id == RT_STRUCT && column->null_count) return rt_column_blank(column, out, err);
    if (type->id != RT_FIXED_LIST) {
        *out = rt_ref(column);
        return RAMET_OK;
    }
    const rt_type *list = NULL;
    ramet_status status = rt_type_new(
        &(rt_type){.id = RT_LIST, .child_count = 1, .children = type->children}, &list, err);
    if (status == RAMET_OK)
        status = rt_column_convert(column, list, out, &(size_t){RT_NO_ROW}, err);
    rt_unref(list);
    return status;
}

static ramet_status convert(const rt_column *column, const rt_type *stored,
                            const rt_type *published, const rt_bases *bases, rt_column **out,
                            ramet_error *err) {
    if (stored->id == RT_DICTIONARY)
        return rt_published_column(column, stored->children[0].type, published, bases, out, err);
    if (rt_is_descriptor(stored) && published->child_count == RT_REFERENCE_FIELDS)
        return make_references(column, published, bases, out, err);
    bool is_bool8 = stored->extension == RT_EXTENSION_BOOL8;
    if (stored->child_count == 0 && stored->id != RT_DURATION && !is_bool8)
        return rt_column_convert(column, published, out, &(size_t){RT_NO_ROW}, err);
    rt_column *made = NULL;
    ramet_status status = rt_column_like(column, published, &made, err);
    if (status != RAMET_OK) return status;
    if (is_bool8) return rt_column_finish(made, make_booleans(column, made, err), out);
    made->offsets = rt_buffer_slice(&column->offsets, 0, column->offsets.len);
    made->values = rt_buffer_slice(&column->values, 0, column->values.len);
    for (size_t i = 0; i < stored->child_count && status == RAMET_OK; i++) {
        status = rt_published_column(column->children[i], stored->children[i].type,
                                     published->children[i].type, bases, &made->children[i], err);
    }
    return rt_column_finish(made, status, out);
}

ramet_status rt_published_column(const rt_column *column, const rt_type *stored,
                                 const rt_type *published, const rt_bases *bases, rt_column **out,
                                 ramet_error *err) {
    rt_column *plain = NULL;
    ramet_status status = stored->id == RT_DATE64 ? check_whole_days(column, err) : RAMET_OK;
    if (status == RAMET_OK) status = lay_out(column, &plain, err);
    if (status == RAMET_OK) status = convert(plain, stored, published, bases, out, err);
    rt_unref(plain);
    return status;
}
