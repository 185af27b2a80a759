#include "support/literals.h"

#include <jansson.h>

#include "arrow/bridge.h"
#include "arrow/value.h"
#include "support/check.h"
#include "support/columns.h"

enum { MOST_MEMBERS = 16 };

static bool take(const char **text, char wanted) {
    bool found = **text == wanted;
    *text += found;
    return found;
}

static const char *take_word(const char **text, rt_arena *arena) {
    size_t len = strcspn(*text, "=(){}<! ");
    const char *word = rt_arena_copy(arena, (rt_bytes){(const uint8_t *)*text, len});
    *text += len;
    return word;
}

static void release_nothing(struct ArrowSchema *schema) { schema->release = NULL; }

static struct ArrowSchema *parse_schema(const char **text, rt_arena *arena) {
    struct ArrowSchema *schema = rt_arena_alloc(arena, 1, sizeof *schema);
    CHECK(schema);
    *schema = (struct ArrowSchema){
        .name = "item", .format = take_word(text, arena), .release = release_nothing};
    if (take(text, '=')) {
        schema->name = schema->format;
        schema->format = take_word(text, arena);
    }
    if (take(text, '<')) schema->flags |= ARROW_FLAG_DICTIONARY_ORDERED;
    if (take(text, '{')) {
        schema->dictionary = parse_schema(text, arena);
        CHECK(take(text, '}'));
    }
    if (take(text, '(')) {
        schema->children = rt_arena_alloc(arena, MOST_MEMBERS, sizeof *schema->children);
        do {
            CHECK(schema->children && schema->n_children < MOST_MEMBERS);
            schema->children[schema->n_children++] = parse_schema(text, arena);
        } while (take(text, ' '));
        CHECK(take(text, ')'));
    }
    if (!take(text, '!')) schema->flags |= ARROW_FLAG_NULLABLE;
    return schema;
}

rt_field test_field(const char *description) {
    rt_arena arena = {0};
    rt_field field;
    CHECK_OK(rt_field_import(parse_schema(&description, &arena), &field, &test_err));
    CHECK(*description == '\0');
    rt_arena_release(&arena);
    return field;
}

static ramet_value value_of(json_t *json, rt_arena *arena) {
    if (json_is_boolean(json))
        return (ramet_value){.kind = RAMET_VALUE_BOOL, .as.boolean = json_is_true(json)};
    if (json_is_integer(json))
        return (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = json_integer_value(json)};
    if (json_is_real(json))
        return (ramet_value){.kind = RAMET_VALUE_FLOAT, .as.real = json_real_value(json)};
    if (json_is_string(json)) {
        rt_bytes text = {(const uint8_t *)json_string_value(json), json_string_length(json)};
        return (ramet_value){.kind = RAMET_VALUE_STRING,
                             .as.bytes = {rt_arena_copy(arena, text), text.len}};
    }
    if (json_is_null(json)) return (ramet_value){0};
    size_t count = json_array_size(json) + json_object_size(json);
    ramet_value *items = rt_arena_alloc(arena, count, sizeof *items);
    CHECK(items);
    void *member = json_object_iter(json);
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(json, member)) {
        items[i] =
            value_of(member ? json_object_iter_value(member) : json_array_get(json, i), arena);
        if (member) items[i].name = rt_arena_copy(arena, rt_str(json_object_iter_key(member)));
    }
    return (ramet_value){.kind = json_is_array(json) ? RAMET_VALUE_LIST : RAMET_VALUE_STRUCT,
                         .as.list = {items, count}};
}

ramet_value test_value(const char *json, rt_arena *arena) {
    json_t *parsed = json_loads(json, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    CHECK(parsed);
    ramet_value value = value_of(parsed, arena);
    json_decref(parsed);
    return value;
}

rt_column *test_column(const char *description, const char *json) {
    rt_arena arena = {0};
    rt_field field = test_field(description);
    ramet_value list = test_value(json, &arena);
    const ramet_value **values = rt_arena_alloc(&arena, list.as.list.count, sizeof *values);
    CHECK(values);
    for (size_t i = 0; i < list.as.list.count; i++) values[i] = &list.as.list.items[i];
    rt_column *column;
    CHECK_OK(rt_column_from_values(&field, values, list.as.list.count, &column, NULL, &test_err));
    rt_field_release(&field);
    rt_arena_release(&arena);
    return column;
}

void test_assert_json(const rt_column *column, const char *json) {
    test_assert_columns_equal(column, column);
    rt_arena arena = {0};
    rt_buf text = {0};
    rt_put_u8(&text, '[');
    for (size_t row = 0; row < column->length; row++) {
        ramet_value value;
        CHECK_OK(rt_column_value(column, row, &arena, &value, &test_err));
        rt_value_json(&value, NULL, &text);
    }
    rt_put_u8(&text, ']');
    assert_string_equal(rt_buf_text(&text), json);
    rt_buf_release(&text);
    rt_arena_release(&arena);
}

struct ArrowSchema test_schema(const char *description) {
    rt_field field = test_field(description);
    struct ArrowSchema schema;
    CHECK_OK(rt_field_export(&field, &schema, &test_err));
    rt_field_release(&field);
    return schema;
}
