#include "exchange/import/windows.h"

#include "arrow/value.h"
#include "base/env.h"

enum { WINDOW_ROWS = 1 << 17, WINDOW_BYTES = 32 << 20 };

static bool is_whole_local_file(const rt_place *place) {
    return !place->storage && !place->partial;
}

static size_t count_values(const ramet_value *value) {
    size_t count = 1;
    bool nested = value->kind >= RAMET_VALUE_LIST && value->kind <= RAMET_VALUE_MAP;
    for (size_t i = 0; nested && i < value->as.list.count; i++)
        count += count_values(&value->as.list.items[i]);
    return count;
}

static ramet_status keep_cell(rt_arena *arena, const ramet_value *cell, ramet_value *out,
                              size_t *bytes, ramet_error *err) {
    *bytes += 2 * count_values(cell) * sizeof *cell;
    if (cell->kind != RT_VALUE_PLACE) {
        *bytes += rt_value_bytes(cell);
        return rt_value_copy(cell, arena, out, err);
    }
    const rt_place *place = cell->as.bytes.data;
    *bytes += strlen(place->path) + (is_whole_local_file(place) ? 0 : place->size);
    out->name = rt_arena_copy(arena, rt_str(cell->name));
    return out->name && rt_place_value(place, arena, out) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status keep_row(rt_row_window *window, const ramet_value *row, size_t *bytes,
                             ramet_error *err) {
    size_t count = row->as.list.count;
    ramet_value *cells = rt_arena_alloc(&window->arena, count, sizeof *cells);
    if (!cells || !rt_vec_push(&window->rows, rt_list_value(RAMET_VALUE_STRUCT, cells, count)))
        return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = keep_cell(&window->arena, &row->as.list.items[i], &cells[i], bytes, err);
    return status;
}

ramet_status rt_row_window_fill(rt_row_window *window, rt_feed *feed, ramet_error *err) {
    window->rows.count = 0;
    rt_arena_release(&window->arena);
    for (size_t bytes = 0; window->rows.count < WINDOW_ROWS && bytes < WINDOW_BYTES;) {
        const ramet_value *row;
        ramet_status status = rt_feed_next(feed, &row, err);
        window->last = !row;
        if (status == RAMET_OK && row) status = keep_row(window, row, &bytes, err);
        if (status != RAMET_OK || !row) return status;
    }
    return rt_progress("importing", feed->rows, feed->plan->rows, err);
}

/* A null if the row lacks it. */
static ramet_value *cell_of(const ramet_value *row, const char *name, ramet_value *null) {
    for (size_t i = 0; i < row->as.list.count; i++) {
        if (strcmp(row->as.list.items[i].name, name) == 0)
            return (ramet_value *)&row->as.list.items[i];
    }
    return null;
}

/* Gives NULL if some row lacks a part of its key, which the write then reports. */
static ramet_status make_keys(rt_row_window *window, const rt_schema *schema, ramet_value **out,
                              ramet_error *err) {
    size_t count = window->rows.count, width = schema->key_count;
    ramet_value *keys = rt_arena_alloc(&window->arena, count * (1 + width), sizeof *keys),
                null = {0};
    if (!keys) return rt_no_memory(err);
    for (size_t row = 0; row < count; row++) {
        ramet_value *parts = keys + count + row * width;
        for (size_t i = 0; i < width; i++) {
            parts[i] = *cell_of(&window->rows.items[row], schema->key[i]->field.name, &null);
            if (parts[i].kind == RAMET_VALUE_NULL) return RAMET_OK;
        }
        keys[row] = width == 1 ? *parts : rt_list_value(RAMET_VALUE_LIST, parts, width);
    }
    *out = keys;
    return RAMET_OK;
}

static bool is_same_cell(const ramet_value *a, const ramet_value *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == RAMET_VALUE_INT) return a->as.integer == b->as.integer;
    if (a->kind == RAMET_VALUE_TIMESTAMP)
        return a->as.time.count == b->as.time.count && a->as.time.unit == b->as.time.unit;
    return a->kind == RAMET_VALUE_STRING &&
           rt_bytes_equal((rt_bytes){a->as.bytes.data, a->as.bytes.len},
                          (rt_bytes){b->as.bytes.data, b->as.bytes.len});
}

static void drop_if_known(ramet_value *row, const ramet_value *stored, bool any) {
    ramet_value null = {0};
    bool known = true;
    for (size_t i = 0; i < stored->as.list.count; i++) {
        const ramet_value *old = &stored->as.list.items[i];
        known &=
            any ? old->kind != RAMET_VALUE_NULL : is_same_cell(old, cell_of(row, old->name, &null));
    }
    ramet_value *file = cell_of(row, "data", NULL);
    if (!known || !file) return;
    /* Such a row is skipped whole, but must still be one that could be added. */
    if (any) *file = (ramet_value){RAMET_VALUE_BINARY, file->name, .as.bytes = {"", 0}};
    if (!any) *file = row->as.list.items[--row->as.list.count];
}

ramet_status rt_row_window_drop_known(rt_row_window *window, ramet_table *table,
                                      const rt_schema *schema, bool any, ramet_error *err) {
    const char *const columns[] = {any ? schema->key[0]->field.name : "path", "size", "mtime"};
    const ramet_read_options read = {.size = sizeof read,
                                     .columns = columns,
                                     .column_count = any ? 1 : RT_COUNT(columns),
                                     .missing = RAMET_MISSING_NULL};
    ramet_value *keys = NULL;
    ramet_status status = make_keys(window, schema, &keys, err);
    if (!keys) return status;
    struct ArrowArrayStream rows;
    ramet_cursor *cursor = NULL;
    status = ramet_table_get_many(table, keys, window->rows.count, &read, &rows, err);
    if (status == RAMET_OK) status = ramet_cursor_open(&rows, &cursor, err);
    for (size_t i = 0; i < window->rows.count && status == RAMET_OK; i++) {
        const ramet_value *stored = NULL;
        status = ramet_cursor_next(cursor, &stored, err);
        if (stored && stored->kind == RAMET_VALUE_STRUCT)
            drop_if_known(&window->rows.items[i], stored, any);
    }
    ramet_cursor_close(cursor);
    return status;
}

static ramet_status take_file(rt_arena *arena, ramet_value *cell, ramet_error *err) {
    const rt_place *place = cell->as.bytes.data;
    if (is_whole_local_file(place)) {
        *cell = (ramet_value){RAMET_VALUE_FILE, cell->name,
                              .as.bytes = {place->path, strlen(place->path)}};
        return RAMET_OK;
    }
    void *bytes = rt_arena_alloc(arena, place->size, 1);
    *cell = (ramet_value){RAMET_VALUE_BINARY, cell->name, .as.bytes = {bytes, place->size}};
    return bytes ? rt_place_read(place, bytes, err) : rt_no_memory(err);
}

ramet_status rt_row_window_take_files(rt_row_window *window, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t row = 0; row < window->rows.count; row++) {
        ramet_value *cells = (ramet_value *)window->rows.items[row].as.list.items;
        for (size_t i = 0; i < window->rows.items[row].as.list.count && status == RAMET_OK; i++) {
            if (cells[i].kind == RT_VALUE_PLACE) status = take_file(&window->arena, &cells[i], err);
        }
    }
    return status;
}

void rt_row_window_release(rt_row_window *window) {
    rt_free(window->rows.items);
    rt_arena_release(&window->arena);
}
