/* Views: the fields of a schema's columns, described as columns. Each is made when it is first
 * named, and lasts as long as the schema. */
#include "blob/nested.h"
#include "segment/schema.h"

typedef struct rt_view {
    rt_column_def column;
    rt_field_path path;
    struct rt_view *next;
} view;

static void free_view(view *field) {
    rt_field_release(&field->column.field);
    rt_unref(field->column.stored);
    rt_unref(field->column.fallback);
    rt_free((void *)field->column.names.data);
    rt_free(field);
}

void rt_schema_release_views(rt_schema *schema) {
    for (view *field = atomic_load(&schema->views), *next; field; field = next) {
        next = field->next;
        free_view(field);
    }
}

/* A view has blobs if a leaf lies at its path or below. */
static ramet_status find_blobs(view *field, ramet_error *err) {
    rt_column_def *column = &field->column;
    const rt_field whole = rt_stored_field(column->whole);
    rt_field stored = {0};
    ramet_status status = rt_field_follow(&whole, &field->path, &stored, err);
    column->blob = status == RAMET_OK && rt_descriptor_leaves(stored.type) > 0;
    if (column->blob) column->stored = rt_ref(stored.type);
    rt_field_release(&stored);
    return status;
}

static ramet_status describe(view *field, ramet_error *err) {
    rt_column_def *column = &field->column;
    const rt_column_def *whole = column->whole;
    rt_buf names = {0};
    rt_buf name = {0};
    rt_field_path_encode(whole->field.type, &field->path, &names);
    column->names = rt_buf_bytes(&names);
    rt_put_format(&name, "%s", whole->field.name);
    if (!names.failed) rt_field_path_describe(column->names, &name);
    rt_field named = whole->field;
    named.name = rt_buf_text(&name);
    ramet_status status = names.failed || name.failed
                              ? rt_no_memory(err)
                              : rt_field_follow(&named, &field->path, &column->field, err);
    rt_buf_release(&name);
    if (status == RAMET_OK && whole->blob) status = find_blobs(field, err);
    if (status != RAMET_OK || !whole->fallback) return status;
    return rt_column_follow(whole->fallback, &field->path, (rt_column **)&column->fallback, err);
}

/* The view of that field among those from `first` up to `end`, or NULL. */
static const view *find(const view *first, const view *end, const rt_column_def *whole,
                        const rt_field_path *path) {
    for (; first != end; first = first->next) {
        if (first->column.whole == whole && first->path.count == path->count &&
            memcmp(first->path.steps, path->steps, path->count * sizeof *path->steps) == 0) {
            return first;
        }
    }
    return NULL;
}

ramet_status rt_schema_field_at(const rt_schema *schema, const rt_field_path *path,
                                const rt_column_def **out, ramet_error *err) {
    const rt_column_def *whole = &schema->columns[path->steps[0]];
    *out = whole;
    if (path->count == 1) return RAMET_OK;
    _Atomic(view *) *list = &((rt_schema *)schema)->views;
    const rt_field_path inner = rt_field_path_rest(path);
    view *first = atomic_load(list);
    const view *known = find(first, NULL, whole, &inner);
    if (known) {
        *out = &known->column;
        return RAMET_OK;
    }
    view *field = rt_malloc(sizeof *field);
    if (!field) return rt_no_memory(err);
    *field = (view){.column = {.id = whole->id,
                               .indexes = whole->indexes,
                               .whole = whole,
                               .path = &field->path},
                    .path = inner};
    ramet_status status = describe(field, err);
    while (status == RAMET_OK && !known) {
        field->next = first;
        known = atomic_compare_exchange_strong(list, &first, field)
                    ? field
                    : find(first, field->next, whole, &inner);
    }
    if (known != field) free_view(field);
    if (known) *out = &known->column;
    return status;
}

ramet_status rt_schema_find_field(const rt_schema *schema, const char *name, ramet_status missing,
                                  const rt_column_def **out, ramet_error *err) {
    if (!name || !strchr(name, '.') || rt_schema_by_name(schema, name)) {
        return rt_schema_find(schema, name, missing, out, err);
    }
    rt_field_path path;
    if (rt_field_path_find(schema->type, name, &path, err) == RAMET_OK) {
        return rt_schema_field_at(schema, &path, out, err);
    }
    rt_error_prefix(err, "table \"%s\"", schema->name);
    return missing == RAMET_INVALID ? RAMET_INVALID : RAMET_NOT_FOUND;
}

const rt_type *rt_column_type_at(const rt_column_def *column, rt_bytes names) {
    rt_field_path path;
    if (!rt_field_path_decode(column->field.type, names, &path)) return NULL;
    return path.count ? rt_field_path_field(column->field.type, &path)->type : column->field.type;
}
