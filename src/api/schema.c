/* Creating, dropping and changing tables. */
#include "api/handles.h"
#include "index/language.h"
#include "maintain/cleanup/spare.h"
#include "search/ivf/cover.h"
#include "segment/write.h"
#include "state/alter.h"

static ramet_status plan_create(void *schema, rt_draft *draft, ramet_error *err) {
    return rt_draft_create(draft, schema, err);
}

static ramet_status import_field(const struct ArrowSchema *schema, rt_field *out,
                                 ramet_error *err) {
    if (!schema || !schema->release) return rt_fail(err, RAMET_INVALID, "the schema is missing");
    return rt_field_import(schema, out, err);
}

ramet_status ramet_store_create_table(ramet_store *store, const char *name,
                                      const struct ArrowSchema *schema,
                                      const ramet_table_options *table_options,
                                      const ramet_write_options *options, ramet_commit *commit,
                                      ramet_error *err) {
    ramet_table_options given;
    rt_field fields = {0};
    rt_schema *declared = NULL;
    ramet_status status = rt_options(table_options, &given, err);
    if (status == RAMET_OK) status = import_field(schema, &fields, err);
    if (status == RAMET_OK) status = rt_schema_declare(name, &fields, &given, &declared, err);
    if (status == RAMET_OK) {
        rt_write write = {.operation = "create table",
                          .options = options,
                          .plan = plan_create,
                          .context = declared};
        status = rt_store_write(store, write, commit, err);
    }
    rt_unref(declared);
    rt_field_release(&fields);
    return status;
}

static ramet_status plan_drop(void *name, rt_draft *draft, ramet_error *err) {
    const rt_table *table;
    ramet_status status = rt_snapshot_find(draft->snapshot, name, &table, err);
    return status == RAMET_OK ? rt_draft_drop(draft, table->schema->table_id, err) : status;
}

ramet_status ramet_store_drop_table(ramet_store *store, const char *name,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    rt_write write = {
        .operation = "drop table", .options = options, .plan = plan_drop, .context = (void *)name};
    rt_spare spare;
    ramet_status status;
    err = rt_spare_start(&spare, store->branch->repo, err);
    do {
        status = rt_store_write(store, write, commit, err);
    } while (rt_spare_retry(&spare, status));
    return status;
}

typedef struct {
    uint64_t id; /* 0 for a table that is given by name. */
    const char *name;
    rt_alteration change;
} altering;

static ramet_status plan_alter(void *context, rt_draft *draft, ramet_error *err) {
    const altering *job = context;
    const rt_table *table;
    rt_schema *schema = NULL;
    ramet_status status = job->id ? rt_snapshot_get(draft->snapshot, job->id, &table, err)
                                  : rt_snapshot_find(draft->snapshot, job->name, &table, err);
    if (status == RAMET_OK) status = rt_schema_alter(table->schema, &job->change, &schema, err);
    if (status == RAMET_OK) status = rt_draft_alter(draft, schema, err);
    rt_unref(schema);
    return status;
}

ramet_status ramet_store_rename_table(ramet_store *store, const char *name, const char *new_name,
                                      const ramet_write_options *options, ramet_commit *commit,
                                      ramet_error *err) {
    altering job = {0, name, {.kind = RT_ALTER_RENAME_TABLE, .new_name = new_name}};
    rt_write write = {
        .operation = "rename table", .options = options, .plan = plan_alter, .context = &job};
    return rt_store_write(store, write, commit, err);
}

/* `type`, unless it is NULL, is the change's field. */
static ramet_status alter(ramet_table *table, const char *operation, rt_alteration change,
                          const struct ArrowSchema *type, const ramet_write_options *options,
                          ramet_commit *commit, ramet_error *err) {
    rt_field field = {0};
    bool typed = change.kind == RT_ALTER_ADD_COLUMN || change.kind == RT_ALTER_WIDEN_COLUMN;
    ramet_status status = typed ? import_field(type, &field, err) : RAMET_OK;
    change.field = &field;
    altering job = {table->id, NULL, change};
    rt_write write = {
        .operation = operation, .options = options, .plan = plan_alter, .context = &job};
    if (status == RAMET_OK) status = rt_store_write(table->store, write, commit, err);
    rt_field_release(&field);
    return status;
}

ramet_status ramet_table_add_column(ramet_table *table, const struct ArrowSchema *field,
                                    const ramet_value *default_value, const ramet_blob_column *blob,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    rt_alteration change = {
        .kind = RT_ALTER_ADD_COLUMN, .default_value = default_value, .blob = blob};
    return alter(table, "add column", change, field, options, commit, err);
}

ramet_status ramet_table_drop_column(ramet_table *table, const char *name,
                                     const ramet_write_options *options, ramet_commit *commit,
                                     ramet_error *err) {
    rt_alteration change = {.kind = RT_ALTER_DROP_COLUMN, .column = name};
    return alter(table, "drop column", change, NULL, options, commit, err);
}

ramet_status ramet_table_rename_column(ramet_table *table, const char *name, const char *new_name,
                                       const ramet_write_options *options, ramet_commit *commit,
                                       ramet_error *err) {
    rt_alteration change = {.kind = RT_ALTER_RENAME_COLUMN, .column = name, .new_name = new_name};
    return alter(table, "rename column", change, NULL, options, commit, err);
}

ramet_status ramet_table_widen_column(ramet_table *table, const char *name,
                                      const struct ArrowSchema *type,
                                      const ramet_write_options *options, ramet_commit *commit,
                                      ramet_error *err) {
    rt_alteration change = {.kind = RT_ALTER_WIDEN_COLUMN, .column = name};
    return alter(table, "widen column", change, type, options, commit, err);
}

static ramet_status describe_index(const ramet_index_options *index, rt_alteration *change,
                                   ramet_error *err) {
    ramet_index_options given;
    ramet_status status = rt_options(index, &given, err);
    if (status != RAMET_OK) return status;
    if (!rt_index_kind_of(given.kind)) {
        return rt_fail(err, RAMET_INVALID, "an index is a btree, a text or a vector index");
    }
    static const uint8_t metrics[] = {RAMET_METRIC_L2, RAMET_METRIC_COSINE, RAMET_METRIC_DOT};
    bool measures = given.kind == RAMET_INDEX_VECTOR;
    if ((unsigned)given.metric >= (measures ? RT_COUNT(metrics) : 1)) {
        return rt_fail(err, RAMET_INVALID,
                       measures ? "there is no such metric" : "only a vector index has a metric");
    }
    change->column = given.column;
    change->index =
        (rt_index){.kind = (uint8_t)given.kind, .parameters = {&metrics[given.metric], measures}};
    if (!given.language) return RAMET_OK;
    if (given.kind != RAMET_INDEX_TEXT)
        return rt_fail(err, RAMET_INVALID, "only a text index has a language");
    change->index.parameters = rt_str(given.language);
    return rt_language_check(given.language, err);
}

ramet_status ramet_table_drop_index_with(ramet_table *table, const ramet_index_options *index,
                                         const ramet_write_options *options, ramet_commit *commit,
                                         ramet_error *err) {
    rt_alteration change = {.kind = RT_ALTER_DROP_INDEX};
    ramet_status status = describe_index(index, &change, err);
    if (status != RAMET_OK) return status;
    return alter(table, "drop index", change, NULL, options, commit, err);
}

ramet_status ramet_table_drop_index(ramet_table *table, const char *column, ramet_index_kind kind,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    ramet_error *err) {
    ramet_index_options index = {.size = sizeof index, .kind = kind, .column = column};
    return ramet_table_drop_index_with(table, &index, options, commit, err);
}

/* A plan that replaces runs loses to any rewrite of them, so this handle's own are held off, and
 * those of other processes are met with a few more tries. */
static ramet_status write_replacing(ramet_store *store, rt_write write, ramet_commit *commit,
                                    ramet_error *err) {
    ramet_write_options options;
    ramet_status status = rt_options(write.options, &options, err);
    if (status != RAMET_OK) return status;
    write.mode = RT_PLAN_ONCE;
    rt_maintainer_pause(store->maintainer);
    for (int tries = options.check_version ? 1 : 5; tries > 0; tries--) {
        status = rt_store_write(store, write, commit, err);
        if (status != RAMET_CONFLICT && status != RAMET_EXPIRED) break;
    }
    rt_maintainer_resume(store->maintainer);
    return status;
}

typedef struct {
    altering alter;
    uint64_t memory_bytes;
} indexing;

static ramet_status cover_vectors(const indexing *job, rt_draft *draft, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (bool more = true; more && status == RAMET_OK;) {
        rt_covering covering = {.table = rt_ref(rt_snapshot_table(draft->snapshot, job->alter.id))};
        status = rt_covering_build(&covering, &draft->staging, job->memory_bytes, err);
        if (status == RAMET_OK) status = rt_covering_plan(&covering, draft, err);
        more = covering.inputs.count > 0;
        rt_unref(covering.table);
        rt_covering_release(&covering);
    }
    return status;
}

/* Builds the sidecars in the same commit, so that the index either exists whole or not at all. */
static ramet_status plan_index(void *context, rt_draft *draft, ramet_error *err) {
    indexing *job = context;
    ramet_status status = plan_alter(&job->alter, draft, err);
    if (status != RAMET_OK) return status;
    const rt_table *table = rt_ref(rt_snapshot_table(draft->snapshot, job->alter.id));
    const rt_destination to = {table->schema, &draft->staging, NULL, job->memory_bytes};
    for (size_t i = 0; i < table->runs.count && status == RAMET_OK; i++) {
        rt_run *run = table->runs.items[i];
        if (!rt_run_lacks_index(run, table->schema)) continue;
        rt_run *indexed = NULL;
        status = rt_run_index(&to, run, &indexed, err);
        if (status == RAMET_OK) status = rt_draft_replace(draft, table, &run, 1, &indexed, 1, err);
        rt_unref(indexed);
    }
    rt_unref(table);
    return status == RAMET_OK ? cover_vectors(job, draft, err) : status;
}

ramet_status ramet_table_create_index_with(ramet_table *table, const ramet_index_options *index,
                                           const ramet_write_options *options, ramet_commit *commit,
                                           ramet_error *err) {
    indexing job = {{table->id, NULL, {.kind = RT_ALTER_CREATE_INDEX}},
                    table->store->branch->repo->memory_bytes};
    ramet_status status = describe_index(index, &job.alter.change, err);
    if (status != RAMET_OK) return status;
    rt_write write = {
        .operation = "create index", .options = options, .plan = plan_index, .context = &job};
    return write_replacing(table->store, write, commit, err);
}

ramet_status ramet_table_create_index(ramet_table *table, const char *column, ramet_index_kind kind,
                                      const ramet_write_options *options, ramet_commit *commit,
                                      ramet_error *err) {
    ramet_index_options index = {.size = sizeof index, .kind = kind, .column = column};
    return ramet_table_create_index_with(table, &index, options, commit, err);
}
