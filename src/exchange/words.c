/* The public calls that turn single values and types to text and back. */
#include "arrow/bridge.h"
#include "exchange/import/survey.h"
#include "exchange/import/type_names.h"
#include "exchange/values.h"

ramet_status ramet_value_text(const ramet_value *value, const struct ArrowSchema *type, char **text,
                              size_t *len, ramet_error *err) {
    rt_field field = {0};
    rt_buf out = {0};
    ramet_status status = type ? rt_field_import(type, &field, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    rt_put_plain(&out, value, field.type);
    rt_field_release(&field);
    (void)rt_buf_text(&out);
    if (out.failed) {
        rt_buf_release(&out);
        return rt_no_memory(err);
    }
    *text = (char *)out.data;
    *len = out.len;
    return RAMET_OK;
}

typedef struct {
    ramet_value value;
    rt_field field; /* The value borrows its names and its zone. */
    rt_arena arena;
} parsed_value;

void ramet_value_free(ramet_value *value) {
    parsed_value *parsed = (parsed_value *)value;
    if (!parsed) return;
    rt_field_release(&parsed->field);
    rt_arena_release(&parsed->arena);
    rt_free(parsed);
}

ramet_status ramet_value_parse(const char *text, const struct ArrowSchema *type, ramet_value **out,
                               ramet_error *err) {
    parsed_value *parsed = rt_calloc(1, sizeof *parsed);
    if (!parsed) return rt_no_memory(err);
    const char *copy = rt_arena_copy(&parsed->arena, rt_str(text));
    ramet_status status = copy ? rt_field_import(type, &parsed->field, err) : rt_no_memory(err);
    if (status == RAMET_OK)
        status = rt_convert_word(copy, parsed->field.type, &parsed->arena, &parsed->value, err);
    if (status != RAMET_OK) {
        ramet_value_free(&parsed->value);
        return status;
    }
    *out = &parsed->value;
    return RAMET_OK;
}

ramet_status ramet_schema_parse(const char *text, struct ArrowSchema *out, ramet_error *err) {
    rt_field schema = {0};
    ramet_status status = rt_parse_schema(text, &schema, err);
    if (status == RAMET_OK) status = rt_field_export(&schema, out, err);
    rt_field_release(&schema);
    return status;
}
