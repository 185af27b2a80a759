#include "segment/read.h"

#include "arrow/select.h"
#include "arrow/shape.h"
#include "format/decodes.h"
#include "segment/write.h"

ramet_status rt_expired_if_gone(ramet_status status, ramet_error *err) {
    if (status != RAMET_NOT_FOUND) return status;
    rt_error_prefix(err,
                    "this version has lost a file, most likely to a cleanup; read a newer one");
    return RAMET_EXPIRED;
}

void rt_run_reader_release(rt_run_reader *reader) {
    rt_unref(reader->reader);
    reader->reader = NULL;
    reader->file = NULL;
}

/* A copy of a store has the same file ids, but must read its own files. A file that takes keys or a
 * permission to open is not even shared with other openers of the same store. */
static rt_cache_key file_key(const rt_run_reader *reader) {
    const rt_file_ref *ref = &reader->file->file;
    const rt_bases *bases = reader->bases;
    const char *uri = bases->storage->uri;
    bool shared = !bases->storage->remote && rt_id_equal(ref->base, bases->own);
    return (rt_cache_key){ref->fingerprint.digest,
                          shared ? rt_hash64(uri, strlen(uri), 0) : rt_bases_serial(bases),
                          rt_load64(ref->id.bytes + 8)};
}

static ramet_status load_file(void *context, void **object, size_t *bytes, ramet_error *err) {
    const rt_run_reader *reader = context;
    const rt_file_ref *ref = &reader->file->file;
    ramet_format format = ref->kind == RT_FILE_ARROW ? RAMET_FORMAT_ARROW : RAMET_FORMAT_PARQUET;
    rt_file *file = NULL;
    rt_format_reader *opened = NULL;
    ramet_status status = rt_file_ref_open(reader->bases, ref, &file, err);
    if (status == RAMET_OK)
        status = rt_format_reader_open(format, file, &ref->fingerprint, &opened, err);
    rt_unref(file);
    if (status != RAMET_OK) return status;
    *object = opened;
    *bytes = opened->footprint;
    return RAMET_OK;
}

static ramet_status open_file(rt_run_reader *reader, const rt_segment_file *file,
                              ramet_error *err) {
    if (reader->file == file) return RAMET_OK;
    rt_run_reader_release(reader);
    reader->file = file;
    reader->origin = rt_bases_origin(reader->bases, file->file.base);
    void *object = NULL;
    ramet_status status =
        rt_cache_get(rt_file_cache(), file_key(reader), load_file, reader, &object, err);
    const rt_format_reader *opened = reader->reader = object;
    uint32_t rows = rt_segment_file_end(reader->run->segment, file) - file->first;
    if (status == RAMET_OK && (opened->schema.type->child_count != file->column_count ||
                               opened->group_starts[opened->group_count] != rows)) {
        status = rt_fail(err, RAMET_CORRUPT, "%s does not hold the rows that the log says it does",
                         rt_file_path_of(file->file.kind, file->file.id).text);
    }
    if (status != RAMET_OK) rt_run_reader_release(reader);
    return rt_expired_if_gone(status, err);
}

/* The chunk of one column that holds some row. */
typedef struct {
    rt_run_reader *from; /* NULL if no file has the cell. */
    uint64_t stamp;      /* If that is a stamp, it may be this constant. */
    uint32_t end;        /* The rows from the one asked for up to here lie in the same place. */
    rt_chunk chunk;
    uint32_t start; /* Its first row in the run. */
    uint32_t rows;
    bool coded;       /* All its rows are read as a dictionary. */
    size_t footprint; /* Of the open file, before it was used. */
} place;

static ramet_status locate(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                           place *out, ramet_error *err) {
    const rt_run *run = reader->run;
    *out = (place){.stamp = column->id == 0 ? run->stamp : 0, .end = run->rows};
    if (!run->segment || out->stamp) return RAMET_OK;
    const rt_segment_file *file =
        rt_segment_supplier(run->segment, column->id, row, &out->chunk.column, &out->end);
    if (file && column->id == 0) out->stamp = file->stamp;
    if (!file || out->stamp) return RAMET_OK;
    ramet_status status = open_file(reader, file, err);
    if (status != RAMET_OK) return status;
    const rt_format_reader *opened = reader->reader;
    size_t group = 0;
    for (size_t span = opened->group_count; span > 1; span -= span / 2) {
        if (opened->group_starts[group + span / 2] <= row - file->first) group += span / 2;
    }
    out->from = reader;
    out->chunk.group = group;
    out->chunk.preloaded = file == run->segment->files ? reader->preloaded : NULL;
    out->start = file->first + (uint32_t)opened->group_starts[group];
    out->rows = (uint32_t)(opened->group_starts[group + 1] - opened->group_starts[group]);
    out->end = RT_MIN(out->end, out->start + out->rows);
    out->footprint = opened->footprint;
    out->coded =
        reader->coded && !column->whole && opened->ops->has_codes &&
        opened->ops->has_codes(reader->reader, out->chunk) &&
        rt_type_equal(opened->schema.type->children[out->chunk.column].type, column->field.type);
    return RAMET_OK;
}

/* Charges the file cache for any page index that the read loaded. */
static ramet_status leave(const place *at, ramet_status status, ramet_error *err) {
    size_t footprint = at->from ? at->from->reader->footprint : 0;
    if (footprint != at->footprint)
        rt_cache_recharge(rt_file_cache(), file_key(at->from), footprint);
    return rt_expired_if_gone(status, err);
}

ramet_status rt_run_stretch(rt_run_reader *reader, const rt_columns *columns, uint32_t first,
                            uint32_t *end, ramet_error *err) {
    *end = RT_MIN(*end, reader->run->rows);
    bool bounded = reader->run->logged;
    uint64_t default_bytes = 0;
    for (size_t i = 0; i < columns->count; i++) {
        const rt_column_def *column = columns->items[i];
        place at;
        ramet_status status = locate(reader, column, first, &at, err);
        if (status != RAMET_OK) return status;
        *end = RT_MIN(*end, at.end);
        bounded = bounded || at.from;
        bool stored =
            at.from || (reader->run->logged && rt_run_has_column(reader->run, column->id));
        if (!stored) default_bytes += rt_column_default_bytes(column);
    }
    if (!bounded) *end = RT_MIN(*end, first + RT_GROUP_ROWS);
    if (default_bytes * (*end - first) > RT_GROUP_BYTES) {
        *end = first + (uint32_t)RT_MAX(RT_GROUP_BYTES / default_bytes, 1);
    }
    return RAMET_OK;
}

ramet_status rt_run_row_bytes(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                              uint64_t *bytes, ramet_error *err) {
    place at;
    ramet_status status = locate(reader, column, row, &at, err);
    if (status != RAMET_OK || !at.from) return status;
    rt_range ranges[2];
    reader->reader->ops->ranges(reader->reader, at.chunk, ranges);
    *bytes += ranges[0].len / at.rows;
    return RAMET_OK;
}

static rt_decode rows_of(const place *at, size_t first, size_t count) {
    rt_decode rows = {at->from->reader, at->chunk, first, count, at->from->origin};
    rows.chunk.coded = at->coded && count == at->rows;
    return rows;
}

static bool caching(const place *at) {
    return !at->from->once && rt_cache_budget(rt_content_cache());
}

/* Rows of a chunk as they were written. */
static ramet_status fetch(const place *at, size_t first, size_t count, rt_column **out,
                          ramet_error *err) {
    rt_format_reader *file = at->from->reader;
    if (at->from->once) return file->ops->read(file, at->chunk, first, count, out, err);
    const rt_decode wanted = rows_of(at, first, count);
    return rt_decode_get(&wanted, out, err);
}

ramet_status rt_stamps_new(uint64_t stamp, size_t count, rt_column **out, ramet_error *err) {
    rt_column *column;
    ramet_status status = rt_column_new(rt_type_of(RT_UINT64), count, &column, err);
    if (status != RAMET_OK) return status;
    status = rt_buffer_new(count * sizeof stamp, &column->values, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        ((uint64_t *)column->values.data)[i] = stamp;
    }
    if (status == RAMET_OK) *out = rt_ref(column);
    rt_unref(column);
    return status;
}

/* Takes `stored`, which is NULL if the run lacks the column, unless `status` is a failure. */
static ramet_status shape(const place *at, const rt_column_def *column, rt_column *stored,
                          size_t count, ramet_status status, rt_column **out, ramet_error *err) {
    if (status != RAMET_OK) return status;
    if (at->stamp) return rt_stamps_new(at->stamp, count, out, err);
    if (stored && column->whole) {
        rt_column *whole = NULL;
        status = shape(at, column->whole, stored, count, status, &whole, err);
        if (status == RAMET_OK) status = rt_column_follow(whole, column->path, out, err);
        rt_unref(whole);
        return status;
    }
    if (stored && at->coded) {
        *out = stored;
        return RAMET_OK;
    }
    rt_field field = rt_stored_field(column);
    status = rt_shape(stored, count, &field, column->fallback, out, err);
    rt_unref(stored);
    return status;
}

/* A reference to all the rows of a column that are in memory already, or NULL. */
static rt_column *at_hand(const rt_run *run, const rt_column_def *column, const place *at) {
    if (at->from) {
        rt_decode whole = rows_of(at, 0, at->rows);
        bool again = at->from->again || at->from->once;
        rt_column *found = rt_decode_find(&whole, again);
        whole.chunk.coded = false;
        return found || !at->coded ? found : rt_decode_find(&whole, again);
    }
    if (!run->logged || at->stamp) return NULL;
    return rt_ref(rt_log_rows_find(run->logged, column->id));
}

/* From this share of a chunk's rows on, all of it is decoded. */
static bool is_good_share(const place *at, size_t count) { return count >= at->rows / 8; }

ramet_status rt_run_preload(rt_run_reader *reader, const rt_columns *columns, uint32_t row,
                            size_t wanted_rows, rt_file **out, ramet_error *err) {
    rt_range *ranges = rt_calloc(columns->count, 2 * sizeof *ranges);
    if (!ranges) return rt_no_memory(err);
    const rt_segment_file *first = reader->run->segment->files;
    size_t count = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        place at;
        status = locate(reader, columns->items[i], row, &at, err);
        if (!at.from || reader->file != first || !is_good_share(&at, wanted_rows)) continue;
        const rt_decode whole = rows_of(&at, 0, at.rows);
        if (rt_decode_is_cached(&whole)) continue;
        reader->reader->ops->ranges(reader->reader, at.chunk, &ranges[count]);
        count += 2;
    }
    if (status == RAMET_OK && count > 0) status = open_file(reader, first, err);
    if (status == RAMET_OK && count > 0)
        status = rt_file_preload(reader->reader->file, ranges, count, out, err);
    rt_free(ranges);
    return rt_expired_if_gone(status, err);
}

ramet_status rt_run_read(rt_run_reader *reader, const rt_column_def *column, uint32_t first,
                         uint32_t count, rt_column **out, ramet_error *err) {
    place at;
    ramet_status status = locate(reader, column, first, &at, err);
    if (status != RAMET_OK) return status;
    rt_column *whole = at_hand(reader->run, column, &at);
    rt_column *stored = NULL;
    if (whole && whole->length == count) {
        stored = rt_ref(whole);
    } else if (whole) {
        status = rt_column_slice(whole, first - at.start, count, &stored, err);
    } else if (at.from) {
        status = leave(&at, fetch(&at, first - at.start, count, &stored, err), err);
    }
    rt_unref(whole);
    return shape(&at, column, stored, count, status, out, err);
}

static ramet_status fetch_page(const place *at, size_t row, size_t *first, rt_column **out,
                               ramet_error *err) {
    rt_format_reader *file = at->from->reader;
    size_t count;
    ramet_status status = file->ops->page(file, at->chunk, row, first, &count, err);
    return status == RAMET_OK ? fetch(at, *first, count, out, err) : status;
}

static ramet_status take_from_pages(const place *at, const uint32_t *rows, size_t count,
                                    rt_column **out, ramet_error *err) {
    rt_column **pages = rt_calloc(count, sizeof *pages);
    rt_pick *picks = rt_malloc_array(count, sizeof *picks);
    ramet_status status = pages && picks ? RAMET_OK : rt_no_memory(err);
    size_t page_count = 0;
    for (size_t i = 0, first = 0; i < count && status == RAMET_OK; i++) {
        if (page_count == 0 || rows[i] >= first + pages[page_count - 1]->length) {
            status = fetch_page(at, rows[i], &first, &pages[page_count++], err);
        }
        picks[i] = (rt_pick){(uint32_t)page_count - 1, rows[i] - (uint32_t)first};
    }
    if (status == RAMET_OK) {
        status = rt_column_gather(pages[0]->type, pages, page_count, picks, count, out, err);
    }
    rt_free(picks);
    rt_unref_array(pages, page_count);
    return status;
}

/* Whether it is cheaper to decode the whole chunk. For the cache it is as soon as most pages would
 * be touched; otherwise only when stopping at each row would cost more than those between them. */
static ramet_status is_dense(const place *at, size_t row, size_t count, bool *dense,
                             ramet_error *err) {
    enum { ROWS_PER_STOP = 128, STOPS_PER_PAGE = 8 };
    *dense = is_good_share(at, count);
    if (*dense || count < 4 || (!caching(at) && count < at->rows / ROWS_PER_STOP)) return RAMET_OK;
    rt_format_reader *file = at->from->reader;
    size_t first;
    size_t page_rows;
    ramet_status status = file->ops->page(file, at->chunk, row, &first, &page_rows, err);
    *dense =
        status == RAMET_OK && count * page_rows / (caching(at) ? 1 : STOPS_PER_PAGE) >= at->rows;
    return status;
}

/* Whether the pages of a few rows are cached already, as after a search has looked at each. */
static bool has_pages(const place *at, const uint32_t *rows, size_t count) {
    rt_format_reader *file = at->from->reader;
    bool has = caching(at) && !is_good_share(at, count);
    for (size_t i = 0, first, page_rows; i < count && has; i++) {
        if (file->ops->page(file, at->chunk, rows[i], &first, &page_rows, NULL) != RAMET_OK)
            return false;
        const rt_decode page = rows_of(at, first, page_rows);
        has = rt_decode_is_cached(&page);
    }
    return has;
}

static ramet_status take_from_file(const place *at, const uint32_t *rows, size_t count,
                                   rt_column **out, ramet_error *err) {
    rt_format_reader *file = at->from->reader;
    if (count > 1 && has_pages(at, rows, count)) return take_from_pages(at, rows, count, out, err);
    bool dense = false;
    ramet_status status = count > 1 ? is_dense(at, rows[0], count, &dense, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    if (dense) {
        rt_column *whole = NULL;
        status = fetch(at, 0, at->rows, &whole, err);
        if (status == RAMET_OK) status = rt_column_take(whole, rows, count, out, err);
        rt_unref(whole);
        return status;
    }
    /* Page by page, a remote file would get a request for each. */
    if (caching(at) &&
        (count == 1 || !rt_bases_is_remote(at->from->bases, at->from->file->file.base))) {
        return take_from_pages(at, rows, count, out, err);
    }
    return file->ops->take(file, at->chunk, rows, count, out, err);
}

ramet_status rt_run_take(rt_run_reader *reader, const rt_column_def *column, const uint32_t *rows,
                         size_t count, rt_column **out, ramet_error *err) {
    place at;
    ramet_status status = locate(reader, column, rows[0], &at, err);
    if (status != RAMET_OK) return status;
    uint32_t *shifted = NULL;
    if (at.start > 0) {
        shifted = rt_malloc_array(count, sizeof *shifted);
        if (!shifted) return rt_no_memory(err);
        for (size_t i = 0; i < count; i++) shifted[i] = rows[i] - at.start;
        rows = shifted;
    }
    rt_column *whole = at_hand(reader->run, column, &at);
    rt_column *stored = NULL;
    if (whole) {
        status = rt_column_take(whole, rows, count, &stored, err);
    } else if (at.from) {
        status = leave(&at, take_from_file(&at, rows, count, &stored, err), err);
    }
    rt_unref(whole);
    rt_free(shifted);
    return shape(&at, column, stored, count, status, out, err);
}

ramet_status rt_run_cell(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                         rt_column **holder, size_t *index, ramet_error *err) {
    place at;
    ramet_status status = locate(reader, column, row, &at, err);
    if (status != RAMET_OK) return status;
    rt_column *stored = at_hand(reader->run, column, &at);
    size_t first = 0;
    if (!stored && at.from && caching(&at)) {
        status = leave(&at, fetch_page(&at, row - at.start, &first, &stored, err), err);
        if (status != RAMET_OK) return status;
    }
    if (stored && !column->whole && rt_type_equal(stored->type, rt_stored_field(column).type)) {
        *holder = stored;
        *index = row - at.start - first;
        return RAMET_OK;
    }
    rt_unref(stored);
    *index = 0;
    return rt_run_take(reader, column, &row, 1, holder, err);
}

/* Finds the cached cells among those that the segment's first file holds as they are declared. */
static ramet_status find_cells(rt_run_reader *reader, const rt_column_def *const *columns,
                               size_t count, uint32_t row, rt_column **holders, size_t *indices,
                               ramet_error *err) {
    const rt_segment_file *first = reader->run->segment->files;
    rt_decode wanted[RT_DECODES_AT_ONCE];
    place last = {0};
    rt_format_reader *file = NULL;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        place at;
        wanted[i].file = NULL;
        status = locate(reader, columns[i], row, &at, err);
        if (!at.from || reader->file != first || columns[i]->whole) continue;
        if (!file) file = rt_ref(reader->reader);
        const rt_type *stored = file->schema.type->children[at.chunk.column].type;
        if (file != reader->reader || !rt_type_equal(stored, rt_stored_field(columns[i]).type))
            continue;
        wanted[i] = rows_of(&at, 0, at.rows);
        last = at;
    }
    if (status == RAMET_OK && last.from) {
        rt_decode_find_many(wanted, count, holders);
        for (size_t i = 0; i < count && status == RAMET_OK; i++) {
            if (!wanted[i].file) continue;
            if (!holders[i])
                status = file->ops->page(file, wanted[i].chunk, row - last.start, &wanted[i].first,
                                         &wanted[i].count, err);
            indices[i] = row - last.start - wanted[i].first;
        }
        if (status == RAMET_OK) rt_decode_find_many(wanted, count, holders);
        if (status == RAMET_OK) status = open_file(reader, first, err);
        if (status == RAMET_OK) status = leave(&last, status, err);
    }
    rt_unref(file);
    return rt_expired_if_gone(status, err);
}

/* Inlined, or gcc drops the call as one without effect. */
static inline __attribute__((always_inline)) void
prefetch_cells(rt_column *const *holders, const size_t *indices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const rt_column *column = holders[i];
        const uint8_t *items = column->offsets.data ? column->offsets.data : column->values.data;
        if (items) __builtin_prefetch(items + indices[i] * column->type->width);
        if (column->validity.data) __builtin_prefetch(column->validity.data + indices[i] / 8);
    }
    for (size_t i = 0; i < count; i++) {
        if (holders[i]->type->layout == RT_LAYOUT_BYTES)
            __builtin_prefetch(rt_column_item(holders[i], indices[i]).data);
    }
}

ramet_status rt_run_cells(rt_run_reader *reader, const rt_columns *columns, uint32_t row,
                          rt_column **holders, size_t *indices, ramet_error *err) {
    bool cached = reader->run->segment && !reader->once && rt_cache_budget(rt_content_cache());
    ramet_status status = RAMET_OK;
    for (size_t done = 0, count; done < columns->count && status == RAMET_OK; done += count) {
        count = RT_MIN(columns->count - done, RT_DECODES_AT_ONCE);
        if (cached)
            status = find_cells(reader, columns->items + done, count, row, holders + done,
                                indices + done, err);
        for (size_t i = done; i < done + count && status == RAMET_OK; i++) {
            if (!holders[i])
                status = rt_run_cell(reader, columns->items[i], row, &holders[i], &indices[i], err);
        }
        if (status == RAMET_OK) prefetch_cells(holders + done, indices + done, count);
    }
    return status;
}

ramet_status rt_run_zones(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                          bool per_page, rt_arena *arena, rt_zone **zones, size_t *count,
                          ramet_error *err) {
    place at;
    *count = 0;
    ramet_status status = locate(reader, column, row, &at, err);
    if (status != RAMET_OK || !at.from || column->whole) return status;
    rt_format_reader *file = reader->reader;
    status = file->ops->zones(file, at.chunk, per_page, arena, zones, count, err);
    for (size_t i = 0; status == RAMET_OK && i < *count; i++) (*zones)[i].first += at.start;
    return leave(&at, status, err);
}
