#include "import/feed.h"

#include "common/terminal.h"

#include <errno.h>

enum { BATCH_ROWS = 16384, BATCH_BYTES = 4 << 20 };

cli_type *cli_file_type(cli_arena *arena, const char *name) {
    cli_type *type = cli_type_new(arena, "+s", name, 1);
    type->children[0] = cli_type_new(arena, "u", "file", 0);
    return type;
}

static ramet_value *copy_cells(cli_feed *feed, ramet_value *row) {
    ramet_value *cells = cli_take(&feed->row_arena, row->as.list.count, sizeof *cells);
    memcpy(cells, row->as.list.items, row->as.list.count * sizeof *cells);
    row->as.list.items = cells;
    return cells;
}

static ramet_status resolve_paths(cli_feed *feed, ramet_value *row, ramet_error *err) {
    if (!feed->path_columns || feed->path_columns->count == 0) return RAMET_OK;
    const char *folder = feed->sources[feed->next_source - 1].folder;
    ramet_value *cells = copy_cells(feed, row);
    for (size_t i = 0; i < row->as.list.count; i++) {
        ramet_value cell = cells[i];
        if (cell.kind == RAMET_VALUE_NULL || cell.kind == RAMET_VALUE_FILE ||
            !cli_names_has(feed->path_columns, cell.name))
            continue;
        cells[i] = (ramet_value){.name = cell.name};
        ramet_status status = RAMET_OK;
        if (!cli_is_text_value(&cell)) {
            status = cli_fail(err, RAMET_INVALID, "--blob needs the path of a file here");
        } else if (cell.as.bytes.len > 0) {
            status =
                cli_resolve_file(folder, &cell, feed->allowed, &feed->row_arena, &cells[i], err);
        }
        if (status == RAMET_OK) continue;
        cli_prefix(err, "column \"%s\"", cell.name);
        return status;
    }
    return RAMET_OK;
}

static void close_reader(cli_feed *feed) {
    if (feed->reader) feed->reader->close(feed->reader);
    feed->reader = NULL;
}

/* Gives a null at the end of the current source. */
static ramet_status read_row(cli_feed *feed, ramet_value *row, ramet_error *err) {
    cli_arena_reset(&feed->row_arena);
    ramet_status status = cli_check_interrupt(err);
    if (status == RAMET_OK) status = feed->reader->next(feed->reader, &feed->row_arena, row, err);
    if (status != RAMET_OK || row->kind == RAMET_VALUE_NULL) return status;
    feed->rows++;
    return resolve_paths(feed, row, err);
}

static ramet_status open_next(cli_feed *feed, ramet_error *err) {
    return cli_reader_open(&feed->sources[feed->next_source++], &feed->options, &feed->reader, err);
}

static ramet_status survey_source(cli_feed *feed, cli_survey *survey, ramet_error *err) {
    for (uint64_t before = feed->rows;;) {
        ramet_value row = {0};
        ramet_status status = read_row(feed, &row, err);
        if (status != RAMET_OK) return status;
        if (row.kind == RAMET_VALUE_NULL) {
            return feed->rows > before
                       ? RAMET_OK
                       : cli_survey_add(survey, feed->reader, &feed->reader->outline, err);
        }
        if (!feed->reader->unit) cli_progress("listing", feed->rows, 0);
        status = cli_survey_add(survey, feed->reader, &row, err);
        if (status != RAMET_OK) return status;
    }
}

ramet_status cli_feed_survey(cli_feed *feed, cli_survey *survey, ramet_error *err) {
    while (feed->next_source < feed->source_count) {
        ramet_status status = open_next(feed, err);
        if (status != RAMET_OK) return status;
        status = survey_source(feed, survey, err);
        if (status != RAMET_OK) cli_reader_locate(feed->reader, err);
        close_reader(feed);
        if (status != RAMET_OK) return status;
    }
    feed->total_rows = feed->rows;
    feed->options.repeated = true;
    feed->next_source = feed->rows = 0;
    return RAMET_OK;
}

/* Roughly what the value takes in a batch. */
static size_t weigh(const ramet_value *value) {
    size_t bytes = 8;
    if (value->kind == RAMET_VALUE_STRING || value->kind == RAMET_VALUE_BINARY)
        return bytes + value->as.bytes.len;
    if (value->kind == RAMET_VALUE_NUMBERS) return bytes + 4 * value->as.numbers.count;
    if (value->kind < RAMET_VALUE_LIST || value->kind > RAMET_VALUE_MAP) return bytes;
    for (size_t i = 0; i < value->as.list.count; i++) bytes += weigh(&value->as.list.items[i]);
    return bytes;
}

static ramet_status add_row(cli_feed *feed, const ramet_value *raw, size_t *bytes,
                            ramet_error *err) {
    ramet_value row = *raw;
    if (feed->shape) {
        ramet_status status =
            cli_convert(raw, feed->shape->type, feed->shape, &feed->row_arena, &row, err);
        if (status != RAMET_OK) return status;
    }
    ramet_value *cells = copy_cells(feed, &row);
    for (size_t i = 0; i < row.as.list.count; i++) {
        if (cells[i].kind != RAMET_VALUE_FILE) continue;
        ramet_value *file = cli_take(&feed->row_arena, 1, sizeof *file);
        *file = (ramet_value){RAMET_VALUE_STRING, "file", .as = cells[i].as};
        cells[i] = (ramet_value){RAMET_VALUE_STRUCT, cells[i].name, .as.list = {file, 1}};
    }
    /* Columns that the row leaves out take room too. */
    *bytes += weigh(&row) + 8 * ((size_t)feed->schema->n_children - row.as.list.count);
    return ramet_builder_add(feed->builder, &row, err);
}

static ramet_status fill_batch(cli_feed *feed, struct ArrowArray *out, ramet_error *err) {
    size_t rows = 0, bytes = 0;
    while (rows < BATCH_ROWS && bytes < BATCH_BYTES &&
           (feed->reader || feed->next_source < feed->source_count)) {
        ramet_status status = feed->reader ? RAMET_OK : open_next(feed, err);
        if (status != RAMET_OK) return status;
        ramet_value row = {0};
        status = read_row(feed, &row, err);
        if (status == RAMET_OK && row.kind == RAMET_VALUE_NULL) {
            close_reader(feed);
            continue;
        }
        if (status == RAMET_OK) status = add_row(feed, &row, &bytes, err);
        if (status != RAMET_OK) {
            cli_reader_locate(feed->reader, err);
            return status;
        }
        rows++;
    }
    cli_progress("importing", feed->rows, feed->total_rows);
    *out = (struct ArrowArray){0};
    return rows > 0 ? ramet_builder_batch(feed->builder, out, err) : RAMET_OK;
}

static int stream_schema(struct ArrowArrayStream *stream, cli_type *out) {
    *out = *((cli_feed *)stream->private_data)->schema;
    return 0;
}

static int stream_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    cli_feed *feed = stream->private_data;
    if (feed->status == RAMET_OK) feed->status = fill_batch(feed, out, &feed->error);
    return feed->status == RAMET_OK ? 0 : EINVAL;
}

static const char *stream_error(struct ArrowArrayStream *stream) {
    return ((cli_feed *)stream->private_data)->error.message;
}

static void stream_release(struct ArrowArrayStream *stream) { stream->release = NULL; }

ramet_status cli_feed_stream(cli_feed *feed, cli_type *schema, const cli_shape *shape,
                             struct ArrowArrayStream *out, ramet_error *err) {
    feed->schema = schema;
    feed->shape = shape;
    *out =
        (struct ArrowArrayStream){stream_schema, stream_next, stream_error, stream_release, feed};
    return ramet_builder_open(schema, &feed->builder, err);
}

void cli_feed_close(cli_feed *feed) {
    close_reader(feed);
    if (feed->builder) ramet_builder_close(feed->builder);
    cli_arena_free(&feed->row_arena);
}
