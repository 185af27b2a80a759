/* Parquet and Arrow files, which bring their own types. Shards that drift get one schema. */
#include "arrow/join.h"
#include "arrow/scalar.h"
#include "arrow/shape.h"
#include "arrow/unite.h"
#include "base/env.h"
#include "exchange/import/feed.h"

typedef RT_VEC(rt_field) field_list;

/* ---- The schema ---- */

/* The plan's columns so far, each with the number of files that have it. */
typedef struct {
    rt_import_plan *plan;
    field_list fields;
    rt_map positions;
    RT_VEC(size_t) counts;
    rt_field first; /* The first file's schema, for its metadata. */
} uniting;

static bool names_files(const rt_import_plan *plan, const rt_field *field) {
    const rt_type *type = rt_holds_list(field->type) ? field->type->children->type : field->type;
    return rt_holds_text(type) && rt_names_have(&plan->dataset->blobs, field->name) &&
           !rt_field_named(plan->survey.schema, field->name);
}

/* The field for the content of the files that `given` names. */
static ramet_status content_field(rt_import_plan *plan, const rt_field *given, rt_field *out,
                                  ramet_error *err) {
    const rt_field item = {"item", rt_type_of(RT_LARGE_BINARY), true, {0}};
    bool is_list = rt_holds_list(given->type);
    const char *name = rt_arena_copy(&plan->arena, rt_str(given->name));
    ramet_status status = rt_names_add(&plan->path_columns, name, err);
    if (status == RAMET_OK && !is_list) status = rt_names_add(&plan->files, name, err);
    *out = (rt_field){.name = name, .nullable = true};
    const rt_type list = {.id = RT_LIST, .children = &item, .child_count = 1};
    return status == RAMET_OK ? rt_type_new(is_list ? &list : item.type, &out->type, err) : status;
}

/* A table's column decides the type, unless it may grow. A blob column takes text or bytes. */
static ramet_status unite_column(const rt_import_plan *plan, const rt_field *so_far,
                                 const rt_field *given, rt_field *out, ramet_error *err) {
    const rt_column_def *stored = plan->table ? rt_schema_by_name(plan->table, given->name) : NULL;
    const rt_field *fixed = rt_field_named(plan->survey.schema, given->name);
    if (fixed) return rt_field_copy(fixed, out, err);
    if (stored && !(stored->blob && stored->field.type->child_count == 0)) {
        rt_field field = so_far ? *so_far : stored->field;
        field.nullable = true;
        bool grows = plan->survey.evolve || stored->field.type->id == RT_NULL;
        return grows ? rt_field_grow(&field, given, out, err) : rt_field_copy(&field, out, err);
    }
    /* A struct could name any of the user's files. */
    if (stored && given->type->id == RT_STRUCT)
        return rt_fail(err, RAMET_INVALID, "the table has a blob there, and the file a struct");
    if (!stored && plan->table && !plan->survey.evolve) {
        (void)rt_require_column(plan->table->type, given->name, err);
        rt_error_prefix(err, "the table does not fit");
        rt_error_append(err, " (--evolve adds it)");
        return RAMET_INVALID;
    }
    return so_far ? rt_field_unite(so_far, given, out, err) : rt_field_copy(given, out, err);
}

static ramet_status add_column(uniting *job, const rt_field *given, ramet_error *err) {
    bool added;
    uint64_t *position = rt_map_insert(&job->positions, rt_str(given->name), &added);
    if (!position) return rt_no_memory(err);
    if (added) {
        *position = job->fields.count;
        if (!rt_vec_push(&job->counts, 0) || !rt_vec_push(&job->fields, (rt_field){0}))
            return rt_no_memory(err);
    }
    rt_field *slot = &job->fields.items[*position], united = {0};
    ramet_status status = unite_column(job->plan, added ? NULL : slot, given, &united, err);
    if (status == RAMET_INVALID) rt_error_prefix(err, "column \"%s\"", given->name);
    rt_field_release(slot);
    *slot = united;
    job->counts.items[*position]++;
    return status;
}

static ramet_status add_own_column(uniting *job, const rt_field *given, ramet_error *err) {
    if (!names_files(job->plan, given)) return add_column(job, given, err);
    rt_field content;
    ramet_status status = content_field(job->plan, given, &content, err);
    if (status == RAMET_OK) status = add_column(job, &content, err);
    rt_unref(content.type);
    return status;
}

static ramet_status add_file(uniting *job, const rt_input *input, ramet_error *err) {
    rt_import_plan *plan = job->plan;
    rt_stream *stream = NULL;
    ramet_status status = rt_input_batches(input, &stream, err);
    if (status != RAMET_OK) return status;
    const rt_type *type = stream->schema.type;
    if (!job->first.type) status = rt_field_copy(&stream->schema, &job->first, err);
    if (status == RAMET_OK) {
        rt_bytes kept = plan->table ? plan->table->metadata : job->first.metadata;
        status = rt_note_class_names(plan->survey.notes, input->label, stream->schema.metadata,
                                     kept, err);
    }
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        const char *name = type->children[i].name;
        status = rt_type_find_from(type, name, 0) == (ptrdiff_t)i
                     ? add_own_column(job, &type->children[i], err)
                     : rt_fail(err, RAMET_INVALID, "column \"%s\" is given twice", name);
    }
    const rt_row_reader place = {.label = input->label};
    ramet_value outside = rt_list_value(RAMET_VALUE_STRUCT, NULL, 0);
    if (status == RAMET_OK) status = rt_add_outside(plan, input, type, &plan->arena, &outside, err);
    if (status == RAMET_OK) status = rt_survey_add(&plan->survey, &place, &outside, err);
    if (status != RAMET_OK) rt_error_prefix(err, "%s", input->label);
    rt_unref(stream);
    return status;
}

static ramet_status add_outside_columns(uniting *job, ramet_error *err) {
    const rt_evidence *root = &job->plan->survey.root;
    ramet_status status = rt_survey_decide(&job->plan->survey, err);
    for (size_t i = 0; i < root->fields.count && status == RAMET_OK; i++) {
        const rt_evidence *column = root->fields.items[i];
        for (uint64_t file = 0; file < column->tally.given && status == RAMET_OK; file++)
            status = add_column(job, &column->field, err);
    }
    return status;
}

static ramet_status make_schema(uniting *job, ramet_error *err) {
    rt_import_plan *plan = job->plan;
    for (size_t i = 0; i < job->fields.count; i++) {
        bool lacked = job->counts.items[i] < plan->dataset->inputs.found.count;
        job->fields.items[i].nullable |= lacked;
        plan->uneven |= lacked;
    }
    return rt_schema_field(job->fields.items, job->fields.count, job->first.metadata, &plan->schema,
                           err);
}

static ramet_status choose_media(rt_import_plan *plan, ramet_error *err) {
    const rt_dataset *dataset = plan->dataset;
    ramet_status status = rt_find_media_features(&plan->schema, &plan->arena, &plan->blobs, err);
    if (!dataset->plain_files || dataset->inputs.found.items->name) return status;
    if (plan->blobs.count > 0 && !plan->table && dataset->blobs.count == 0) {
        rt_note(plan->survey.notes,
                "\"%s\" holds media, which each edit of a row copies; --blob %s stores it apart",
                plan->blobs.items[0], plan->blobs.items[0]);
    }
    plan->blobs.count = 0;
    return status;
}

ramet_status rt_plan_shards(rt_import_plan *plan, ramet_error *err) {
    const rt_inputs *inputs = &plan->dataset->inputs;
    uniting job = {.plan = plan};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < inputs->found.count && status == RAMET_OK; i++) {
        status = add_file(&job, &inputs->found.items[i], err);
        if (status == RAMET_OK) status = rt_progress("examining", i, inputs->found.count, err);
    }
    if (status == RAMET_OK) status = add_outside_columns(&job, err);
    if (status == RAMET_OK) status = make_schema(&job, err);
    if (status == RAMET_OK) status = choose_media(plan, err);
    for (size_t i = 0; i < job.fields.count; i++) rt_field_release(&job.fields.items[i]);
    rt_free(job.fields.items);
    rt_free(job.counts.items);
    rt_map_release(&job.positions);
    rt_field_release(&job.first);
    return status;
}

/* ---- The batches ---- */

typedef struct {
    rt_stream base;
    const rt_import_plan *plan;
    const char *label;
    rt_stream *file;
    rt_column *outside; /* One row. */
    uint64_t rows;
} shard;

/* The first row with a float that `to` would round, or the length. */
static size_t find_rounded(const rt_column *column, const rt_type *to) {
    const rt_type *from = column->type;
    to = rt_value_type(to);
    if (rt_is_float(from->id) && rt_is_float(to->id) && to->width < from->width) {
        for (size_t row = 0; row < column->length; row++) {
            double real = rt_float_at(column->values.data, from->width, row);
            double kept =
                to->width == 4 ? (float)real : rt_half_to_float(rt_half_from_double(real));
            if (kept != real && real == real && rt_column_valid(column, row)) return row;
        }
    }
    for (size_t i = 0; i < from->child_count && !rt_type_widens(from, to); i++) {
        const rt_field *twin = to->id == RT_STRUCT ? rt_field_named(to, from->children[i].name)
                                                   : (to->child_count ? to->children : NULL);
        bool coded = from->id == RT_DICTIONARY;
        const rt_column *child = column->children[i];
        size_t item = coded || twin ? find_rounded(child, coded ? to : twin->type) : child->length;
        if (item < child->length) return coded ? 0 : rt_column_row_of(column, item);
    }
    return column->length;
}

static ramet_status check_exact(const rt_column *column, const rt_field *field, size_t *bad_row,
                                ramet_error *err) {
    if (find_rounded(column, field->type) == column->length) return RAMET_OK;
    /* What lies under a null does not count. */
    rt_column *blank = NULL;
    ramet_status status = rt_column_blank(column, &blank, err);
    size_t row = status == RAMET_OK ? find_rounded(blank, field->type) : column->length;
    rt_unref(blank);
    if (row == column->length) return status;
    *bad_row = row;
    return rt_fail(
        err, RAMET_INVALID,
        "the table's %s would round this value; --evolve widens the column, and --schema "
        "with its type allows rounding",
        rt_type_name(field->type).text);
}

static ramet_status make_column(const shard *s, const rt_column *batch, size_t index,
                                rt_column **out, ramet_error *err) {
    const rt_field *field = &s->base.schema.type->children[index];
    ptrdiff_t own = rt_type_find_from(batch->type, field->name, index);
    if (own < 0) return rt_shape(NULL, batch->length, field, s->outside->children[index], out, err);
    const rt_column *column = batch->children[own];
    size_t row = SIZE_MAX;
    bool may_round = rt_field_named(s->plan->survey.schema, field->name);
    ramet_status status = may_round ? RAMET_OK : check_exact(column, field, &row, err);
    if (status == RAMET_OK) status = rt_conform(column, field, out, &row, err);
    if (status == RAMET_OK) return status;
    if (row == SIZE_MAX) {
        rt_error_prefix(err, "%s: column \"%s\"", s->label, field->name);
    } else {
        rt_error_prefix(err, "%s: column \"%s\", row %" PRIu64, s->label, field->name,
                        s->rows + row);
    }
    return status;
}

static ramet_status shard_next(rt_stream *stream, rt_column **out, ramet_error *err) {
    shard *s = (shard *)stream;
    rt_column *batch = NULL, *made = NULL;
    ramet_status status = s->file->next(s->file, &batch, err);
    if (status == RAMET_OK && batch) {
        status = rt_column_like(batch, stream->schema.type, &made, err);
        for (size_t i = 0; status == RAMET_OK && i < made->type->child_count; i++)
            status = make_column(s, batch, i, &made->children[i], err);
        s->rows += batch->length;
    }
    rt_unref(batch);
    return rt_column_finish(made, status, out);
}

static void destroy_shard(void *object) {
    shard *s = object;
    rt_field_release(&s->base.schema);
    rt_unref(s->outside);
    rt_unref(s->file);
}

/* A row of the shard's columns that is null but for the cells outside the file. */
static ramet_status make_outside(shard *s, const ramet_value *cells, rt_arena *arena,
                                 ramet_error *err) {
    const rt_type *type = s->base.schema.type;
    ramet_status status = rt_column_new(type, 1, &s->outside, err);
    for (size_t i = 0; i < cells->as.list.count && status == RAMET_OK; i++) {
        const ramet_value *cell = &cells->as.list.items[i];
        ptrdiff_t index = rt_type_find(type, cell->name);
        if (index < 0) continue;
        const rt_field *field = &type->children[index];
        const rt_evidence *evidence = rt_evidence_field(&s->plan->survey.root, cell->name, i);
        ramet_value value;
        const ramet_value *values = &value;
        status = rt_convert_cell(cell, field->type, evidence, arena, &value, err);
        if (status == RAMET_OK)
            status =
                rt_column_from_values(field, &values, 1, &s->outside->children[index], NULL, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s: column \"%s\"", s->label, cell->name);
    }
    return status;
}

static bool has_cell(const ramet_value *row, const char *name) {
    for (size_t i = 0; i < row->as.list.count; i++) {
        if (strcmp(row->as.list.items[i].name, name) == 0) return true;
    }
    return false;
}

static ramet_status lay_out(shard *s, const rt_input *input, bool padded, rt_arena *arena,
                            ramet_error *err) {
    const rt_type *all = s->plan->schema.type, *own = s->file->schema.type;
    ramet_value cells = rt_list_value(RAMET_VALUE_STRUCT, NULL, 0);
    ramet_status status = rt_add_outside(s->plan, input, own, arena, &cells, err);
    rt_field *fields = rt_arena_alloc(arena, all->child_count, sizeof *fields);
    if (status != RAMET_OK || !fields) return rt_no_memory(err);
    size_t count = 0, matched = 0;
    for (size_t i = 0; i < all->child_count; i++) {
        const rt_field *field = &all->children[i];
        ptrdiff_t index = rt_type_find_from(own, field->name, matched);
        matched += index >= 0;
        if (index < 0 && !padded && !has_cell(&cells, field->name)) continue;
        bool has_paths = index >= 0 && rt_names_have(&s->plan->path_columns, field->name);
        fields[count++] = has_paths ? own->children[index] : *field;
    }
    if (matched < own->child_count)
        return rt_fail(err, RAMET_INVALID, "%s changed while it was read", s->label);
    status = rt_schema_field(fields, count, s->plan->schema.metadata, &s->base.schema, err);
    return status == RAMET_OK ? make_outside(s, &cells, arena, err) : status;
}

ramet_status rt_shard_open(const rt_import_plan *plan, const rt_input *input, bool padded,
                           rt_stream **out, ramet_error *err) {
    shard *s = rt_object_new(sizeof *s, destroy_shard);
    if (!s) return rt_no_memory(err);
    s->base.next = shard_next;
    s->plan = plan;
    s->label = input->label;
    rt_arena arena = {0};
    ramet_status status = rt_input_batches(input, &s->file, err);
    if (status == RAMET_OK) status = lay_out(s, input, padded, &arena, err);
    if (status == RAMET_OK) *out = rt_ref(s);
    rt_arena_release(&arena);
    rt_unref(s);
    return status;
}
