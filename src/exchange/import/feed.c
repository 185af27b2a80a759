#include "exchange/import/feed.h"

#include "base/pool.h"

ramet_status rt_add_outside(const rt_import_plan *plan, const rt_input *input, const rt_type *types,
                            rt_arena *arena, ramet_value *row, ramet_error *err) {
    size_t own = row->as.list.count, more = input->outside.as.list.count;
    if (more == 0) return RAMET_OK;
    ramet_value *cells = rt_arena_alloc(arena, own + more, sizeof *cells);
    if (!cells) return rt_no_memory(err);
    rt_copy(cells, row->as.list.items, own * sizeof *cells);
    row->as.list.items = cells;
    for (size_t i = 0; i < more; i++) {
        const ramet_value *cell = &input->outside.as.list.items[i];
        bool taken = rt_field_named(types, cell->name) || rt_names_have(&plan->ignored, cell->name);
        for (size_t k = 0; k < own && !taken; k++) taken = strcmp(cells[k].name, cell->name) == 0;
        if (!taken) cells[row->as.list.count++] = *cell;
    }
    return RAMET_OK;
}

static const rt_input *current_input(const rt_feed *feed) {
    return &feed->plan->dataset->inputs.found.items[feed->next_input - 1];
}

static ramet_status resolve_path(rt_feed *feed, ramet_value *cell, ramet_error *err) {
    if (!rt_is_text_value(cell))
        return rt_fail(err, RAMET_INVALID, "--blob needs the path of a file here");
    size_t len = cell->as.bytes.len;
    if (len == 0) {
        cell->kind = RAMET_VALUE_NULL;
        return RAMET_OK;
    }
    const char *name = rt_copy_chars(&feed->arena, cell->as.bytes.data, len);
    if (!name) return rt_no_memory(err);
    if (strlen(name) < len) return rt_fail(err, RAMET_INVALID, "the path holds a zero byte");
    rt_tree_file file;
    ramet_status status = rt_tree_find(&current_input(feed)->tree, name,
                                       &feed->plan->dataset->allowed, &feed->arena, &file, err);
    if (status != RAMET_OK) return status;
    return rt_place_value(&file.place, &feed->arena, cell) ? RAMET_OK : rt_no_memory(err);
}

/* The files of a list are read at once. The first pass only sees that they are there. */
static ramet_status resolve_list(rt_feed *feed, ramet_value *list, ramet_error *err) {
    ramet_value *items = (ramet_value *)list->as.list.items;
    for (ramet_value *item = items; item < items + list->as.list.count; item++) {
        ramet_status status =
            item->kind == RAMET_VALUE_NULL ? RAMET_OK : resolve_path(feed, item, err);
        if (status != RAMET_OK) return status;
        if (item->kind != RT_VALUE_PLACE) continue;
        const rt_place *place = item->as.bytes.data;
        size_t len = feed->options.notes ? 0 : place->size;
        void *bytes = rt_arena_alloc(&feed->arena, len, 1);
        *item = rt_bytes_value(RAMET_VALUE_BINARY, bytes, len);
        status = !bytes ? rt_no_memory(err) : len ? rt_place_read(place, bytes, err) : RAMET_OK;
        if (status != RAMET_OK) return status;
    }
    return RAMET_OK;
}

static bool is_object_id(const ramet_value *cell) {
    return cell->kind == RAMET_VALUE_STRUCT && cell->as.list.count == 1 &&
           strcmp(cell->as.list.items->name, "$oid") == 0 && strcmp(cell->name, RT_ID_COLUMN) == 0;
}

/* A reader's row is ours to change until its next one. */
static ramet_status resolve_cells(rt_feed *feed, bool typed, ramet_error *err) {
    const rt_import_plan *plan = feed->plan;
    ramet_value *cells = (ramet_value *)feed->row.as.list.items;
    for (ramet_value *cell = cells; cell < cells + feed->row.as.list.count; cell++) {
        if (!typed && plan->unwraps_id && is_object_id(cell)) {
            *cell = *cell->as.list.items;
            cell->name = RT_ID_COLUMN;
        }
        if (plan->path_columns.count == 0 || cell->kind == RAMET_VALUE_NULL ||
            cell->kind == RT_VALUE_PLACE || !rt_names_have(&plan->path_columns, cell->name)) {
            continue;
        }
        ramet_status status =
            (cell->kind == RAMET_VALUE_LIST ? resolve_list : resolve_path)(feed, cell, err);
        if (status == RAMET_OK) continue;
        rt_error_prefix(err, "column \"%s\"", cell->name);
        return status;
    }
    return RAMET_OK;
}

static ramet_status open_next(rt_feed *feed, ramet_error *err) {
    feed->next_input++;
    feed->reader_rows = 0;
    const rt_input *input = current_input(feed);
    if (!rt_is_columnar(input->format))
        return rt_rows_open(input, &feed->options, &feed->reader, err);
    rt_stream *stream = NULL;
    ramet_status status = rt_shard_open(feed->plan, input, false, &stream, err);
    return status == RAMET_OK ? rt_batch_rows_open(stream, input->label, &feed->reader, err)
                              : status;
}

static ramet_status read_row(rt_feed *feed, ramet_error *err) {
    rt_arena_release(&feed->arena);
    ramet_status status = feed->reader->next(feed->reader, &feed->arena, &feed->row, err);
    feed->reader_ended = feed->row.kind == RAMET_VALUE_NULL;
    if (status != RAMET_OK || feed->reader_ended) return status;
    feed->rows++;
    feed->reader_rows++;
    const rt_input *input = current_input(feed);
    bool typed = rt_is_columnar(input->format);
    if (!typed) status = rt_add_outside(feed->plan, input, NULL, &feed->arena, &feed->row, err);
    return status == RAMET_OK ? resolve_cells(feed, typed, err) : status;
}

ramet_status rt_feed_next_raw(rt_feed *feed, const ramet_value **row, ramet_error *err) {
    for (*row = NULL; !*row;) {
        if (feed->is_piece && feed->reader_ended) return RAMET_OK;
        if (!feed->reader || feed->reader_ended) {
            rt_unref(feed->reader);
            feed->reader = NULL;
            if (feed->next_input == feed->plan->dataset->inputs.found.count) return RAMET_OK;
            ramet_status status = open_next(feed, err);
            if (status != RAMET_OK) return status;
        }
        ramet_status status = read_row(feed, err);
        if (status != RAMET_OK) {
            rt_row_reader_locate(feed->reader, err);
            return status;
        }
        if (!feed->reader_ended) {
            *row = &feed->row;
        } else if (feed->options.notes && feed->reader_rows == 0 && feed->reader->outline.kind) {
            *row = &feed->reader->outline;
        }
    }
    return RAMET_OK;
}

ramet_status rt_feed_next(rt_feed *feed, const ramet_value **row, ramet_error *err) {
    ramet_status status = rt_feed_next_raw(feed, row, err);
    if (status != RAMET_OK || !*row || rt_is_columnar(current_input(feed)->format)) return status;
    const rt_evidence *root = &feed->plan->survey.root;
    ramet_value raw = feed->row;
    status = rt_convert_cell(&raw, root->field.type, root, &feed->arena, &feed->row, err);
    if (status != RAMET_OK) rt_row_reader_locate(feed->reader, err);
    return status;
}

void rt_feed_close(rt_feed *feed) {
    rt_unref(feed->reader);
    rt_arena_release(&feed->arena);
}

typedef struct {
    const rt_feed *feed;
    const rt_piece_work *work;
    rt_row_reader **readers;
    uint64_t rows[RT_MAX_PIECES];
    bool read[RT_MAX_PIECES];
} pieces;

static ramet_status read_piece(void *context, size_t index, ramet_error *err) {
    pieces *job = context;
    rt_feed piece = {.plan = job->feed->plan,
                     .is_piece = true,
                     .next_input = job->feed->next_input,
                     .reader = job->readers[index]};
    ramet_status status = job->work->read(job->work->context, index, &piece, err);
    job->read[index] = status == RAMET_OK;
    job->rows[index] = piece.rows;
    rt_arena_release(&piece.arena);
    return status;
}

size_t rt_feed_in_pieces(rt_feed *feed, const rt_piece_work *work) {
    rt_row_reader *reader = feed->reader, *readers[RT_MAX_PIECES];
    if (!reader || !reader->split || feed->reader_ended || feed->plan->path_columns.count > 0)
        return 0;
    size_t count = reader->split(reader, readers), done = 0;
    if (count == 0) return 0;
    pieces job = {.feed = feed, .work = work, .readers = readers};
    ramet_error ignored;
    (void)rt_parallel(RT_POOL_CPU, count, read_piece, &job, &ignored);
    for (; done < count && job.read[done] && !readers[done]->unusual; done++) {
        if (work->accept && !work->accept(work->context, done)) break;
        reader->join(reader, readers[done]);
        feed->rows += job.rows[done];
        feed->reader_rows += job.rows[done];
    }
    for (size_t i = 0; i < count; i++) rt_unref(readers[i]);
    return done;
}
