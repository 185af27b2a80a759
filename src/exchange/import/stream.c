/* A dataset as one stream of batches. */
#include "arrow/appender.h"
#include "arrow/value.h"
#include "base/env.h"
#include "exchange/import/feed.h"

enum { BATCH_ROWS = 16384, BATCH_BYTES = 4 << 20, REMOTE_BATCH_BYTES = 32 << 20 };

/* A file whose bytes are read once its batch is full. */
typedef struct {
    rt_place place;
    size_t column;
    size_t row;
    uint8_t *dst;
} pending_file;

typedef struct {
    rt_stream base;
    const rt_import_plan *plan;
    rt_batching how;
    rt_feed feed;
    rt_stream *shard; /* The current one, where shards are taken in whole batches. */
    size_t next_shard;
    RT_VEC(pending_file) pending;
    rt_arena paths;
    rt_column *ready[RT_MAX_PIECES]; /* The batches of the last pieces. */
    size_t ready_count, ready_taken;
} dataset_stream;

static ramet_status next_of_shards(dataset_stream *s, rt_column **out, ramet_error *err) {
    const rt_inputs *inputs = &s->plan->dataset->inputs;
    for (*out = NULL; s->shard || s->next_shard < inputs->found.count;) {
        ramet_status status = RAMET_OK;
        if (!s->shard)
            status =
                rt_shard_open(s->plan, &inputs->found.items[s->next_shard++], true, &s->shard, err);
        if (status == RAMET_OK) status = s->shard->next(s->shard, out, err);
        if (status != RAMET_OK || *out) return status;
        rt_unref(s->shard);
        s->shard = NULL;
    }
    return RAMET_OK;
}

/* ---- Batches that are made of rows ---- */

static ramet_status name_file(rt_arena *arena, ramet_value *cell, ramet_error *err) {
    const rt_place *place = cell->as.bytes.data;
    ramet_value *parts = rt_arena_alloc(arena, 3, sizeof *parts);
    if (!parts) return rt_no_memory(err);
    parts[0] =
        (ramet_value){RAMET_VALUE_STRING, "file", .as.bytes = {place->path, strlen(place->path)}};
    parts[1] = (ramet_value){RAMET_VALUE_UINT, "position", .as.natural = place->position};
    parts[2] = (ramet_value){RAMET_VALUE_UINT, "size", .as.natural = place->size};
    *cell =
        (ramet_value){RAMET_VALUE_STRUCT, cell->name, .as.list = {parts, place->partial ? 3 : 1}};
    return RAMET_OK;
}

/* The cell becomes an empty payload for now. */
static ramet_status defer_file(dataset_stream *s, size_t row, ramet_value *cell, size_t *bytes,
                               ramet_error *err) {
    pending_file file = {*(const rt_place *)cell->as.bytes.data,
                         (size_t)rt_type_find(s->base.schema.type, cell->name), row, NULL};
    file.place.path = rt_arena_copy(&s->paths, rt_str(file.place.path));
    *bytes += file.place.size / (file.place.storage ? REMOTE_BATCH_BYTES / BATCH_BYTES : 1);
    *cell = (ramet_value){RAMET_VALUE_BINARY, cell->name, .as.bytes = {"", 0}};
    return file.place.path && rt_vec_push(&s->pending, file) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_row(dataset_stream *s, rt_column *appender, ramet_value row, size_t *bytes,
                            ramet_error *err) {
    ramet_value *cells = (ramet_value *)row.as.list.items;
    for (size_t i = 0; (s->how.only || s->plan->files.count > 0) && i < row.as.list.count; i++) {
        if (s->how.only && !rt_names_have(s->how.only, cells[i].name)) {
            cells[i--] = cells[--row.as.list.count];
        } else if (cells[i].kind == RT_VALUE_PLACE) {
            ramet_status status = s->how.files == RT_FILES_BY_NAME
                                      ? name_file(&s->feed.arena, &cells[i], err)
                                      : defer_file(s, appender->length, &cells[i], bytes, err);
            if (status != RAMET_OK) return status;
        }
    }
    /* Columns that the row leaves out take room too. */
    *bytes += rt_value_bytes(&row) + 8 * (appender->type->child_count - row.as.list.count);
    return rt_appender_add(appender, &s->base.schema, &row, err);
}

static ramet_status read_file(void *context, size_t index, ramet_error *err) {
    const pending_file *pending = &((dataset_stream *)context)->pending.items[index];
    return rt_place_read(&pending->place, pending->dst, err);
}

/* Gives a new column of empty payloads the room for its files. */
static ramet_status make_room(dataset_stream *s, size_t index, rt_column *column,
                              ramet_error *err) {
    pending_file *first = s->pending.items, *end = first + s->pending.count;
    uint64_t *offsets = (uint64_t *)column->offsets.data;
    for (const pending_file *file = first; file < end; file++) {
        if (file->column == index) offsets[file->row + 1] = file->place.size;
    }
    for (size_t row = 0; row < column->length; row++) offsets[row + 1] += offsets[row];
    ramet_status status = rt_buffer_resize(&column->values, offsets[column->length], err);
    for (pending_file *file = first; file < end && status == RAMET_OK; file++) {
        if (file->column == index) file->dst = column->values.data + offsets[file->row];
    }
    return status;
}

static ramet_status read_files(dataset_stream *s, rt_column *batch, ramet_error *err) {
    for (size_t i = 0; i < s->plan->files.count; i++) {
        ptrdiff_t index = rt_type_find(batch->type, s->plan->files.items[i]);
        ramet_status status =
            index < 0 ? RAMET_OK : make_room(s, (size_t)index, batch->children[index], err);
        if (status != RAMET_OK) return status;
    }
    rt_pool pool = s->pending.items->place.storage ? RT_POOL_IO : RT_POOL_CPU;
    return rt_parallel(pool, s->pending.count, read_file, s, err);
}

static bool is_in_order(const ramet_value *row, const rt_type *type) {
    bool same = row->as.list.count == type->child_count;
    for (size_t i = 0; same && i < type->child_count; i++)
        same = strcmp(row->as.list.items[i].name, type->children[i].name) == 0;
    return same;
}

/* A piece has no files, and is bounded in size already. */
static ramet_status batch_piece(void *context, size_t index, rt_feed *piece, ramet_error *err) {
    dataset_stream *s = context;
    rt_unref(s->ready[index]);
    s->ready[index] = NULL;
    rt_column *appender = NULL;
    ramet_status status = rt_appender_new(s->base.schema.type, 0, &appender, err);
    const ramet_value *row;
    bool in_order = false; /* All rows of a piece have the same cells, so names need one check. */
    while (status == RAMET_OK && (status = rt_feed_next(piece, &row, err)) == RAMET_OK && row) {
        if (piece->rows == 1) in_order = !s->how.only && is_in_order(row, appender->type);
        if (in_order) piece->row.kind = RAMET_VALUE_LIST;
        status = in_order ? rt_appender_add(appender, &s->base.schema, row, err)
                          : add_row(s, appender, *row, &(size_t){0}, err);
    }
    return rt_appender_finish(appender, status, &s->ready[index], err);
}

/* Adds the rows up to the next pieces. */
static ramet_status fill(dataset_stream *s, rt_column *appender, ramet_error *err) {
    s->ready_count = s->ready_taken = 0;
    for (size_t bytes = 0; appender->length < BATCH_ROWS && bytes < BATCH_BYTES;) {
        if (appender->length > 0 && s->plan->files.count == 0)
            s->ready_count = rt_feed_in_pieces(&s->feed, &(rt_piece_work){batch_piece, NULL, s});
        if (s->ready_count > 0) break;
        const ramet_value *row;
        ramet_status status = rt_feed_next(&s->feed, &row, err);
        if (status != RAMET_OK || !row) return status;
        status = add_row(s, appender, *row, &bytes, err);
        if (status == RAMET_OK) continue;
        rt_row_reader_locate(s->feed.reader, err);
        return status;
    }
    return RAMET_OK;
}

static ramet_status next_of_rows(dataset_stream *s, rt_column **out, ramet_error *err) {
    while (s->ready_taken < s->ready_count) {
        rt_column *ready = s->ready[s->ready_taken++];
        if (ready->length == 0) continue;
        *out = rt_ref(ready);
        return RAMET_OK;
    }
    rt_column *appender = NULL, *batch = NULL;
    s->pending.count = 0;
    rt_arena_release(&s->paths);
    ramet_status status = rt_appender_new(s->base.schema.type, 0, &appender, err);
    if (status == RAMET_OK) status = fill(s, appender, err);
    status = rt_appender_finish(appender, status, &batch, err);
    if (status == RAMET_OK && s->pending.count > 0) status = read_files(s, batch, err);
    if (status == RAMET_OK) status = rt_progress("importing", s->feed.rows, s->plan->rows, err);
    if (status == RAMET_OK) *out = batch->length ? rt_ref(batch) : NULL;
    rt_unref(batch);
    return status;
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    dataset_stream *s = (dataset_stream *)stream;
    bool whole = rt_is_columnar(rt_dataset_format(s->plan->dataset)) &&
                 s->plan->path_columns.count == 0 && !s->how.only;
    ramet_status status = (whole ? next_of_shards : next_of_rows)(s, out, err);
    if (status != RAMET_OK && s->how.failed) *s->how.failed = true;
    return status;
}

static void destroy(void *object) {
    dataset_stream *s = object;
    rt_feed_close(&s->feed);
    rt_unref(s->shard);
    for (size_t i = 0; i < RT_MAX_PIECES; i++) rt_unref(s->ready[i]);
    rt_free(s->pending.items);
    rt_arena_release(&s->paths);
    rt_field_release(&s->base.schema);
    rt_unref(s->plan);
}

static ramet_status make_schema(dataset_stream *s, ramet_error *err) {
    const rt_field parts[] = {{"file", rt_type_of(RT_STRING), true, {0}},
                              {"position", rt_type_of(RT_UINT64), true, {0}},
                              {"size", rt_type_of(RT_UINT64), true, {0}}};
    const rt_type *all = s->plan->schema.type, *by_name = NULL;
    rt_field *fields = rt_arena_alloc(&s->paths, all->child_count, sizeof *fields);
    ramet_status status =
        fields ? rt_struct_type(parts, RT_COUNT(parts), &by_name, err) : rt_no_memory(err);
    if (status != RAMET_OK) return status;
    size_t count = 0;
    for (const rt_field *field = all->children; field < all->children + all->child_count; field++) {
        if (s->how.only && !rt_names_have(s->how.only, field->name)) continue;
        fields[count] = *field;
        if (s->how.files == RT_FILES_BY_NAME && rt_names_have(&s->plan->files, field->name))
            fields[count].type = by_name;
        count++;
    }
    status = rt_schema_field(fields, count, s->plan->schema.metadata, &s->base.schema, err);
    rt_unref(by_name);
    return status;
}

ramet_status rt_import_stream(const rt_import_plan *plan, rt_batching how, rt_stream **out,
                              ramet_error *err) {
    dataset_stream *s = rt_object_new(sizeof *s, destroy);
    if (!s) return rt_no_memory(err);
    s->base.next = next_batch;
    s->plan = rt_ref(plan);
    s->how = how;
    if (plan->dataset->inputs.buckets.count > 0) s->how.files = RT_FILES_AS_BYTES;
    s->feed = (rt_feed){.plan = plan, .options = plan->dataset->reading};
    s->feed.options.store = how.store;
    ramet_status status = make_schema(s, err);
    if (status == RAMET_OK) *out = rt_ref(s);
    rt_unref(s);
    return status;
}
