#include "read/compact.h"

#include "format/format.h"

enum { MAX_DIGITS = 18 };

static ramet_status compact_type(const rt_column_def *column, const rt_type **out,
                                 ramet_error *err) {
    const rt_type *type = column->field.type;
    if (type->id == RT_DECIMAL128 && type->precision <= MAX_DIGITS) {
        *out = rt_ref(rt_type_of(RT_INT64));
        return RAMET_OK;
    }
    if (type->layout != RT_LAYOUT_BYTES || type->extension || column->blob) {
        return rt_fail(err, RAMET_INVALID,
                       "column \"%s\" has no compact form: only plain text, binary and decimal128 "
                       "of up to %d digits do",
                       column->field.name, MAX_DIGITS);
    }
    return rt_coded_type(type, out, err);
}

static bool is_named(const ramet_read_options *options, const char *name) {
    for (size_t i = 0; options->compact && i < options->compact_count; i++) {
        if (options->compact[i] && strcmp(options->compact[i], name) == 0) return true;
    }
    return false;
}

ramet_status rt_compact_schema(const rt_columns *columns, const ramet_read_options *options,
                               rt_field *schema, ramet_error *err) {
    const rt_type **types = rt_calloc(columns->count, sizeof *types);
    rt_field *fields = rt_memdup(schema->type->children, columns->count * sizeof *fields);
    ramet_status status = types && fields ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        if (!is_named(options, fields[i].name)) continue;
        status = compact_type(columns->items[i], &types[i], err);
        fields[i].type = types[i];
    }
    const rt_type *root = NULL;
    if (status == RAMET_OK) status = rt_struct_type(fields, columns->count, &root, err);
    if (status == RAMET_OK) {
        rt_unref(schema->type);
        schema->type = root;
    }
    rt_free(fields);
    rt_unref_array(types, columns->count);
    return status;
}

/* Each value that is stored apart is an entry of its own. */
static ramet_status fill_codes(const rt_column *values, rt_column *codes, ramet_error *err) {
    if (values->type->id == RT_DICTIONARY) {
        codes->children[0] = rt_ref(values->children[0]);
        codes->values = rt_buffer_slice(&values->values, 0, values->values.len);
        return RAMET_OK;
    }
    codes->children[0] = rt_ref(values);
    ramet_status status = rt_buffer_array(values->length, sizeof(uint32_t), &codes->values, err);
    uint32_t *indices = (uint32_t *)codes->values.data;
    for (size_t i = 0, count = indices ? values->length : 0; i < count; i++)
        indices[i] = (uint32_t)i;
    return status;
}

static inline bool is_short(const uint8_t *decimal) {
    return rt_load64(decimal + 8) + (rt_load64(decimal) >> 63) == 0;
}

static ramet_status fill_unscaled(const rt_column *values, rt_column *numbers, ramet_error *err) {
    const size_t length = values->length;
    ramet_status status = rt_buffer_array(length, sizeof(uint64_t), &numbers->values, err);
    if (status != RAMET_OK) return status;
    const bool coded = values->type->id == RT_DICTIONARY;
    const uint8_t *src = (coded ? values->children[0] : values)->values.data;
    const uint32_t *indices = (const uint32_t *)values->values.data;
    uint64_t *dst = (uint64_t *)numbers->values.data;
    bool fit = true;
    if (values->null_count) memset(dst, 0, numbers->values.len);
    for (size_t row = rt_column_find(values, 0, length, true); row < length;
         row = rt_column_find(values, row, length, true)) {
        for (size_t end = rt_column_find(values, row, length, false); row < end; row++) {
            const uint8_t *decimal = src + 16 * (coded ? indices[row] : row);
            dst[row] = rt_load64(decimal);
            fit &= is_short(decimal);
        }
    }
    return fit ? RAMET_OK
               : rt_fail(err, RAMET_INVALID, "a decimal has more digits than its type allows");
}

ramet_status rt_compact(const rt_column *values, const rt_type *type, rt_column **out,
                        ramet_error *err) {
    rt_column *column = NULL;
    ramet_status status = rt_column_like(values, type, &column, err);
    if (status != RAMET_OK) return status;
    status = (type->id == RT_DICTIONARY ? fill_codes : fill_unscaled)(values, column, err);
    return rt_column_finish(column, status, out);
}
