/* Running one filter over every version of a table.
 *
 * Its names are looked up once, in the newest schema that has them all. From then on it goes by the
 * ids of those columns: each other schema is stood in for by one that has them under those names.
 */
#include "arrow/shape.h"
#include "base/env.h"
#include "erase/choice.h"
#include "expr/expr.h"
#include "read/selector.h"
#include "state/alter.h"

typedef struct {
    rt_erase_target *target;
    ramet_read_options options;
    rt_columns inputs; /* Of the schema that the names were found in. */
    const rt_schema *seen;
    rt_schema *stand_in; /* For `seen`. */
    uint64_t signature;  /* Of the inputs as `seen` has them. */
    rt_map done;         /* Segments, under a signature, that can give no more keys. */
    rt_buf scratch;
    rt_keys keys;
} filtering;

static ramet_status find_inputs(filtering *job, const rt_schema *schema, ramet_error *err) {
    const ramet_read_options *options = &job->options;
    rt_expr *expr = NULL;
    ramet_status status = rt_expr_compile(options->where, options->params, options->param_count,
                                          schema->type, &expr, err);
    for (size_t i = 0; status == RAMET_OK && i < expr->input_count; i++) {
        const rt_column_def *column = &schema->columns[expr->inputs[i].path.steps[0]];
        if (!rt_columns_have(&job->inputs, column->id) && !rt_vec_push(&job->inputs, column))
            status = rt_no_memory(err);
    }
    rt_unref(expr);
    return status;
}

/* If no schema fits, the error is that of the newest. */
static ramet_status bind_names(filtering *job, ramet_error *err) {
    const rt_schema *const *schemas = job->target->schemas.items;
    size_t left = job->target->schemas.count - 1;
    ramet_status status = find_inputs(job, schemas[left], err);
    while (left-- > 0 && status != RAMET_OK && status != RAMET_NO_MEMORY) {
        ramet_status older = find_inputs(job, schemas[left], NULL);
        if (older == RAMET_NO_MEMORY) return rt_no_memory(err);
        if (older == RAMET_OK) return older;
    }
    return status;
}

/* A column that `schema` lacks is null there. */
static rt_column_def stand_in_column(const rt_column_def *input, const rt_schema *schema) {
    const rt_column_def *own = rt_schema_by_id(schema, input->id);
    bool is_wider = own && !rt_type_widens(own->field.type, input->field.type);
    rt_column_def column = is_wider ? *own : *input;
    column.field.name = input->field.name;
    column.field.nullable = !own || own->field.nullable || input->field.nullable;
    column.indexes = NULL;
    column.derivation = NULL;
    if (!own) column.fallback = NULL;
    return column;
}

static ramet_status stand_in_for(filtering *job, const rt_schema *schema, ramet_error *err) {
    if (job->seen && job->seen->revision == schema->revision) return RAMET_OK;
    rt_column_def *columns = rt_calloc(job->inputs.count + schema->key_count, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    size_t count = 0;
    job->signature = 0;
    for (; count < job->inputs.count; count++) {
        columns[count] = stand_in_column(job->inputs.items[count], schema);
        bool has_default = columns[count].fallback;
        job->signature = rt_hash64(&has_default, sizeof has_default, job->signature);
    }
    rt_id_text names[RT_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < schema->key_count; i++) {
        if (rt_columns_have(&job->inputs, schema->key_ids[i])) continue;
        rt_column_def *key = &columns[count++];
        *key = stand_in_column(schema->key[i], schema);
        names[i] = rt_id_format(rt_id_random()); /* Its own name may be an input's. */
        if (!key->hidden) key->field.name = names[i].text;
    }
    rt_unref(job->stand_in);
    rt_unref(job->seen);
    job->stand_in = NULL;
    job->seen = rt_ref(schema);
    ramet_status status = rt_schema_revise(schema, columns, count, &job->stand_in, err);
    rt_free(columns);
    return status;
}

/* Sets `deleted` if one of the rows is. */
static ramet_status want_rows(filtering *job, rt_run_reader *reader, const rt_stretch *stretch,
                              bool *deleted, ramet_error *err) {
    const rt_schema *schema = job->stand_in;
    rt_column *columns[RT_MAX_KEY_COLUMNS] = {NULL};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < schema->key_count && status == RAMET_OK; i++)
        status = rt_stretch_read(stretch, reader, schema->key[i], &columns[i], err);
    job->keys.bytes.len = job->keys.ends.count = 0;
    if (status == RAMET_OK) status = rt_keys_add(&job->keys, columns, schema->key_count, err);
    for (size_t i = 0; i < stretch->count && status == RAMET_OK; i++) {
        rt_wanted_key *key = rt_target_want(job->target, rt_keys_at(&job->keys, i));
        bool live = !rt_bitmap_has(reader->run->deleted, rt_stretch_row(stretch, i));
        if (!key) status = rt_no_memory(err);
        if (key && live) key->matched = true;
        *deleted = *deleted || !live;
    }
    for (size_t i = 0; i < schema->key_count; i++) rt_unref(columns[i]);
    return status;
}

/* Deleted rows are tested too, since their bytes are still there. */
static ramet_status select_all_rows(filtering *job, const rt_bases *bases, const rt_run *run,
                                    rt_selector **out, ramet_error *err) {
    const rt_columns key = rt_schema_key(job->stand_in);
    rt_run whole = *run;
    whole.deleted = NULL;
    rt_run *copy = NULL;
    rt_table *table = NULL;
    ramet_status status = rt_table_new(job->stand_in, 0, &table, err);
    if (status == RAMET_OK) status = rt_run_new(&whole, &copy, err);
    if (status == RAMET_OK) status = rt_run_list_add(&table->runs, copy, err);
    if (status == RAMET_OK) status = rt_selector_new(bases, table, &job->options, &key, out, err);
    rt_unref(table);
    return status;
}

static ramet_status filter_run(filtering *job, const rt_bases *bases, const rt_run *run,
                               bool *deleted, ramet_error *err) {
    rt_selector *selector = NULL;
    rt_run_reader reader = rt_run_reader_of(bases, run);
    ramet_status status = select_all_rows(job, bases, run, &selector, err);
    for (bool found = true; found && status == RAMET_OK;) {
        rt_stretch stretch = {0};
        status = rt_selector_next(selector, &stretch, &found, err);
        if (status == RAMET_OK && found) status = rt_selector_refine(selector, &stretch, err);
        if (status == RAMET_OK && found && stretch.count > 0)
            status = want_rows(job, &reader, &stretch, deleted, err);
        if (status == RAMET_OK && run->segment)
            status = rt_progress("filter", stretch.end, run->rows, err);
        rt_stretch_release(&stretch);
    }
    rt_run_reader_release(&reader);
    rt_unref(selector);
    return status;
}

static ramet_status see_run(void *context, const rt_sighting *seen, ramet_error *err) {
    filtering *job = context;
    if (!seen->run || seen->schema->table_id != job->target->id) return RAMET_OK;
    ramet_status status = stand_in_for(job, seen->schema, err);
    if (status != RAMET_OK) return status;
    uint64_t *done = NULL;
    if (seen->run->segment) {
        job->scratch.len = 0;
        rt_put_u64(&job->scratch, job->signature);
        rt_segment_encode(seen->run->segment, &job->scratch);
        rt_digest name = rt_hash128(job->scratch.data, job->scratch.len);
        done = rt_map_insert(&job->done, (rt_bytes){(const uint8_t *)&name, sizeof name}, NULL);
        if (!done || job->scratch.failed) return rt_no_memory(err);
        if (*done) return RAMET_OK;
    }
    bool deleted = false;
    status = filter_run(job, seen->step->state->bases, seen->run, &deleted, err);
    if (done) *done = !deleted;
    return status;
}

ramet_status rt_choice_filter(rt_erase_choice *choice, rt_history *history,
                              const rt_erase_request *request, ramet_error *err) {
    const ramet_selection *selection = &request->selection;
    ramet_status unfit = RAMET_OK;
    bool any = false;
    for (size_t i = choice->targets.count; i-- > 0;) {
        filtering job = {.target = &choice->targets.items[i],
                         .options = {.where = selection->where,
                                     .params = selection->params,
                                     .param_count = selection->param_count}};
        ramet_status status = unfit = bind_names(&job, err);
        job.target->unsearched = status != RAMET_OK && status != RAMET_NO_MEMORY;
        any = any || status == RAMET_OK;
        if (status == RAMET_OK) status = rt_history_each_run(history, see_run, &job, err);
        rt_free(job.inputs.items);
        rt_unref(job.seen);
        rt_unref(job.stand_in);
        rt_map_release(&job.done);
        rt_buf_release(&job.scratch);
        rt_keys_release(&job.keys);
        if (status != RAMET_OK && !job.target->unsearched) return status;
    }
    return any ? RAMET_OK : unfit;
}
