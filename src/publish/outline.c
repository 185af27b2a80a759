#include "publish/outline.h"

#include "arrow/pack.h"
#include "base/json.h"
#include "segment/derivation.h"

enum { MAX_ALIASES = 1000 };

static rt_bytes key_of(const int32_t *id) { return (rt_bytes){(const uint8_t *)id, sizeof *id}; }

/* Whether the ids from `first` on differ from each other, and from those in `taken`. */
static ramet_status check_distinct(const rt_field_ids *ids, size_t first, const rt_map *taken,
                                   bool *distinct, ramet_error *err) {
    rt_map seen = {0};
    bool room = true;
    *distinct = true;
    for (size_t i = first; i < ids->count && room && *distinct; i++) {
        room = rt_map_insert(&seen, key_of(&ids->items[i]), distinct);
        *distinct = *distinct && !rt_map_find(taken, key_of(&ids->items[i]));
    }
    rt_map_release(&seen);
    return room ? RAMET_OK : rt_no_memory(err);
}

static ramet_status choose_ids(rt_outline *outline, size_t place, const rt_type *type,
                               ramet_error *err) {
    uint64_t *alias = &outline->aliases[place];
    size_t first = outline->ids.count;
    bool distinct = false;
    for (uint64_t tries = 0; !distinct; tries++) {
        if (tries == MAX_ALIASES)
            return rt_fail(err, RAMET_UNSUPPORTED, "its fields cannot be given distinct ids");
        *alias = tries ? rt_next_column_id(*alias, tries) : outline->columns.items[place]->id;
        outline->ids.count = first;
        ramet_status status = rt_field_ids_add(&outline->ids, type, *alias, err);
        if (status == RAMET_OK)
            status = check_distinct(&outline->ids, first, &outline->id_set, &distinct, err);
        if (status != RAMET_OK) return status;
    }
    for (size_t i = first; i < outline->ids.count; i++) {
        if (!rt_map_insert(&outline->id_set, key_of(&outline->ids.items[i]), NULL))
            return rt_no_memory(err);
    }
    uint64_t *slot =
        rt_map_insert(&outline->by_alias, (rt_bytes){(const uint8_t *)alias, sizeof *alias}, NULL);
    if (slot) *slot = place;
    return slot ? RAMET_OK : rt_no_memory(err);
}

static ramet_status choose_columns(rt_outline *outline, const char *const *names, size_t count,
                                   ramet_error *err) {
    const rt_schema *schema = outline->schema;
    for (size_t i = 0; i < (names ? count : schema->count); i++) {
        const rt_column_def *column = names ? NULL : &schema->columns[i];
        ramet_status status =
            names ? rt_schema_find(schema, names[i], RAMET_INVALID, &column, err) : RAMET_OK;
        if (status != RAMET_OK) return status;
        if (names && rt_columns_have(&outline->columns, column->id))
            return rt_fail(err, RAMET_INVALID, "column \"%s\" is named twice", names[i]);
        if ((names || !column->hidden) && !rt_vec_push(&outline->columns, column))
            return rt_no_memory(err);
    }
    if (outline->columns.count > 0) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "there is no column to publish");
}

static ramet_status digest_defaults(rt_outline *outline, ramet_error *err) {
    rt_buf bytes = {0};
    for (size_t i = 0; i < outline->columns.count; i++) {
        const rt_column_def *column = outline->columns.items[i];
        if (!column->fallback) continue;
        rt_put_u64(&bytes, column->id);
        rt_column_pack(column->fallback, &bytes);
    }
    outline->defaults = rt_hash128(bytes.data, bytes.len);
    ramet_status status = rt_buf_status(&bytes, err);
    rt_buf_release(&bytes);
    return status;
}

ramet_status rt_outline_of(const rt_schema *schema, const char *const *names, size_t count,
                           rt_outline *out, ramet_error *err) {
    *out = (rt_outline){.schema = schema};
    ramet_status status = choose_columns(out, names, count, err);
    if (status != RAMET_OK) return status;
    count = out->columns.count;
    rt_field *fields = rt_calloc(count, sizeof *fields);
    out->aliases = rt_calloc(count, sizeof *out->aliases);
    if (!fields || !out->aliases) status = rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const rt_column_def *column = out->columns.items[i];
        const rt_field stored = rt_stored_field(column);
        status = rt_published_field(&stored, column->blob, &fields[i], err);
        if (status == RAMET_OK) status = choose_ids(out, i, fields[i].type, err);
        if (status != RAMET_UNSUPPORTED) continue;
        rt_error_prefix(err, "column \"%s\"", stored.name);
        rt_error_append(err, "; to publish the other columns, name them");
    }
    rt_field batch = {0};
    if (status == RAMET_OK) status = rt_struct_type(fields, count, &batch.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&batch, &out->batch, err);
    rt_unref(batch.type);
    for (size_t i = 0; fields && i < count; i++) rt_field_release(&fields[i]);
    rt_free(fields);
    return status == RAMET_OK ? digest_defaults(out, err) : status;
}

void rt_outline_release(rt_outline *outline) {
    rt_free(outline->columns.items);
    rt_field_release(&outline->batch);
    rt_free(outline->aliases);
    rt_free(outline->ids.items);
    rt_map_release(&outline->id_set);
    rt_map_release(&outline->by_alias);
    *outline = (rt_outline){0};
}

void rt_outline_json(const rt_outline *outline, const char *name, rt_buf *json) {
    const int32_t *ids = outline->ids.items;
    rt_json_open(json, name, '[');
    for (size_t i = 0; i < outline->columns.count; i++)
        rt_published_field_json(&outline->batch.type->children[i], &ids, json);
    rt_json_close(json, ']');
}

/* The published field of a file's column; NULL if readers do not ask for it. */
static const rt_field *published_as(const rt_outline *outline, uint64_t column_id) {
    const uint64_t *place = rt_outline_place(outline, column_id);
    return place ? &outline->batch.type->children[*place] : NULL;
}

bool rt_outline_takes_rewrite(const rt_outline *outline, const rt_run *run) {
    bool taken = outline->schema->format == RAMET_FORMAT_PARQUET;
    for (size_t i = 0; i < outline->columns.count && taken; i++) {
        const rt_column_def *column = outline->columns.items[i];
        taken = outline->aliases[i] == column->id &&
                (!column->fallback || rt_run_has_column(run, column->id));
    }
    for (size_t i = 0; i < outline->schema->count && taken; i++) {
        const rt_column_def *column = &outline->schema->columns[i];
        const rt_field stored = rt_stored_field(column);
        taken = !rt_run_has_column(run, column->id) ||
                rt_readers_take(&stored, published_as(outline, column->id));
    }
    return taken;
}

/* Readers take a column that a file lacks for nulls. */
static bool lacks_values(const rt_outline *outline, const rt_run *run, const bool *held) {
    for (size_t i = 0; i < outline->columns.count; i++) {
        const rt_column_def *column = outline->columns.items[i];
        if (!held[i] && (column->fallback || rt_run_has_column(run, column->id))) return true;
    }
    return false;
}

ramet_status rt_outline_takes_file(const rt_outline *outline, const rt_run *run,
                                   const rt_format_reader *file, rt_bytes column_ids, bool *taken,
                                   ramet_error *err) {
    const rt_type *type = file->schema.type;
    rt_field_ids all = {0};
    rt_field_ids others = {0};
    bool *held = rt_calloc(outline->columns.count, sizeof *held);
    ramet_status status = held ? RAMET_OK : rt_no_memory(err);
    bool shares_a_column = false;
    *taken = column_ids.len == type->child_count * sizeof(uint64_t);
    for (size_t i = 0; i < type->child_count && *taken && status == RAMET_OK; i++) {
        uint64_t id = rt_load64(column_ids.data + i * sizeof id);
        const rt_field *field = &type->children[i];
        const uint64_t *place = rt_outline_place(outline, id);
        if (place) held[*place] = shares_a_column = true;
        *taken = id == rt_stamp_column()->id || rt_readers_take(field, published_as(outline, id));
        status = rt_field_ids_add(&all, field->type, id, err);
        if (status == RAMET_OK && !place) status = rt_field_ids_add(&others, field->type, id, err);
    }
    *taken = status == RAMET_OK && *taken && shares_a_column && !lacks_values(outline, run, held) &&
             rt_parquet_shows(file, &all);
    if (*taken) status = check_distinct(&others, 0, &outline->id_set, taken, err);
    rt_free(all.items);
    rt_free(others.items);
    rt_free(held);
    return status;
}
