#include "publish/parts.h"

#include <stdio.h>

#include "base/text.h"
#include "publish/write.h"
#include "segment/read.h"

void rt_published_locate(const char *root, uint64_t table, const rt_published_file *file,
                         rt_buf *out) {
    if (file->kind == RT_PUBLISHED_SEGMENT) {
        rt_put_format(out, "%s", file->name);
    } else {
        rt_put_format(out, "%s/%s", root, rt_published_key_of(table, file->name).text);
    }
}

ramet_status rt_published_open(rt_storage *storage, uint64_t table, const rt_published_file *file,
                               rt_format_reader **reader, ramet_error *err) {
    rt_file *opened = NULL;
    rt_buffer footer = {0};
    ramet_status status =
        storage->ops->open(storage, rt_published_key_of(table, file->name).text, &opened, err);
    if (status == RAMET_OK) {
        status = reader ? rt_parquet_reader_open(opened, &file->fingerprint, reader, err)
                        : rt_file_read_footer(opened, &file->fingerprint, &footer, err);
    }
    rt_buffer_release(&footer);
    rt_unref(opened);
    return status;
}

static uint64_t table_of(const rt_parts *parts) { return parts->table->schema->table_id; }
static rt_storage *storage_of(const rt_parts *parts) { return parts->state->bases->storage; }

/* A lent file that is lost is made again. */
static bool is_lost(ramet_status status) {
    return status == RAMET_NOT_FOUND || status == RAMET_CORRUPT;
}

typedef struct {
    rt_digest source;
    uint64_t number;
} loan_key;

static rt_bytes bytes_of(const loan_key *key) {
    return (rt_bytes){(const uint8_t *)key, sizeof *key};
}

/* The files with one source are numbered from 0. NULL after the last. */
static const rt_published_file *find_loan(const rt_parts *parts, loan_key key, size_t *lender) {
    const uint64_t *found = rt_map_find(&parts->loans, bytes_of(&key));
    if (!found) return NULL;
    *lender = (*found >> 32) + 1;
    return &parts->records[*found >> 32].files.items[(uint32_t)*found];
}

static bool add_loan(rt_parts *parts, size_t record, size_t index) {
    const rt_published_file *file = &parts->records[record].files.items[index];
    if (file->kind != RT_PUBLISHED_COPY && file->kind != RT_PUBLISHED_DELETES) return true;
    loan_key key = {file->source, 0};
    for (const rt_published_file *other; (other = find_loan(parts, key, &(size_t){0}));
         key.number++) {
        if (strcmp(other->name, file->name) == 0) return true;
    }
    uint64_t *slot = rt_map_insert(&parts->loans, bytes_of(&key), NULL);
    if (slot) *slot = (uint64_t)record << 32 | index;
    return slot;
}

static ramet_status list_loans(rt_parts *parts, ramet_error *err) {
    for (size_t i = 0; i < parts->record_count; i++) {
        if (!rt_published_record_is_in_place(&parts->records[i], parts->state->bases)) continue;
        for (size_t j = 0; j < parts->records[i].files.count; j++) {
            if (!add_loan(parts, i, j)) return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}

/* Releases `bytes`. */
static ramet_status digest_of(rt_buf *bytes, rt_digest *out, ramet_error *err) {
    ramet_status status = rt_buf_status(bytes, err);
    *out = rt_hash128(bytes->data, bytes->len);
    rt_buf_release(bytes);
    return status;
}

/* All that decides the values of a copy. Rows in the log have no name but their state. */
static ramet_status source_of(const rt_parts *parts, const rt_part *part, rt_digest *out,
                              ramet_error *err) {
    const rt_segment *segment = part->runs[0]->segment;
    rt_buf bytes = {0};
    rt_put(&bytes, &parts->outline->defaults, sizeof(rt_digest));
    if (!segment) {
        rt_put(&bytes, &parts->state->point, sizeof(rt_point));
        rt_put_u64(&bytes, part->runs[0]->serial);
    }
    for (size_t i = 0; segment && i < segment->file_count; i++) {
        const rt_segment_file *file = &segment->files[i];
        rt_put_id(&bytes, file->file.id);
        rt_put(&bytes, &file->file.fingerprint.digest, sizeof(rt_digest));
        rt_put_u32(&bytes, file->first);
        rt_put(&bytes, file->column_ids, file->column_count * sizeof *file->column_ids);
    }
    return digest_of(&bytes, out, err);
}

/* Makes `file` the part's data file, if readers can take it. */
static ramet_status offer(const rt_parts *parts, rt_part *part, const rt_published_file *file,
                          rt_format_reader *reader, ramet_error *err) {
    bool taken = reader->group_starts[reader->group_count] == file->rows;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < part->run_count && taken && status == RAMET_OK; i++) {
        status = rt_outline_takes_file(parts->outline, part->runs[i], reader, file->column_ids,
                                       &taken, err);
    }
    if (status != RAMET_OK || !taken) return status;
    part->data = *file;
    part->statistics.len = 0;
    return rt_outline_statistics(parts->outline, reader, file->column_ids, &part->statistics, err);
}

static ramet_status offer_segment(const rt_parts *parts, rt_part *part, ramet_error *err) {
    const rt_run *run = part->runs[0];
    const rt_segment_file *own = run->segment ? run->segment->files : NULL;
    if (!own || run->segment->file_count > 1 || own->file.kind != RT_FILE_PARQUET) return RAMET_OK;
    rt_run_reader reader = rt_run_reader_of(parts->state->bases, run);
    const rt_columns key = rt_schema_key(parts->table->schema);
    rt_buf location = {0};
    ramet_status status = rt_run_stretch(&reader, &key, 0, &(uint32_t){run->rows}, err);
    if (status == RAMET_OK) {
        rt_file_path path = rt_file_path_of(own->file.kind, own->file.id);
        status = rt_bases_locate(reader.bases, own->file.base, rt_str(path.text), &location, err);
    }
    if (status == RAMET_OK && reader.reader && rt_utf8_valid(rt_buf_bytes(&location))) {
        const rt_published_file file = {
            .kind = RT_PUBLISHED_SEGMENT,
            .name = rt_arena_copy(&part->arena, rt_buf_bytes(&location)),
            .rows = run->rows,
            .fingerprint = own->file.fingerprint,
            .column_ids = {(const uint8_t *)own->column_ids, own->column_count * sizeof(uint64_t)}};
        status = file.name ? offer(parts, part, &file, reader.reader, err) : rt_no_memory(err);
        part->data.column_ids = (rt_bytes){0};
    }
    rt_buf_release(&location);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status offer_copy(const rt_parts *parts, rt_part *part, const rt_published_file *copy,
                               ramet_error *err) {
    rt_format_reader *reader = NULL;
    ramet_status status = rt_published_open(storage_of(parts), table_of(parts), copy, &reader, err);
    if (status == RAMET_OK) status = offer(parts, part, copy, reader, err);
    rt_unref(reader);
    return status;
}

/* Where the deleted rows of a run lie in its data file. RAMET_NOT_FOUND if that lacks a live one.
 */
static ramet_status find_positions(const rt_run *run, const rt_published_file *data,
                                   rt_row_list *out, ramet_error *err) {
    if (!run->segment) return RAMET_OK;
    rt_bitmap *omitted = NULL;
    rt_row_list gaps = {0};
    rt_in in = rt_in_of(data->omitted);
    ramet_status status = in.len ? rt_bitmap_decode(&in, run->rows, &omitted, err) : RAMET_OK;
    if (status == RAMET_OK) status = rt_bitmap_subtract(omitted, NULL, &gaps, err);
    if (status == RAMET_OK) status = rt_bitmap_subtract(run->deleted, omitted, out, err);
    if (status == RAMET_OK && (gaps.count + out->count != rt_bitmap_count(run->deleted) ||
                               gaps.count + data->rows != run->rows)) {
        status = rt_fail(err, RAMET_NOT_FOUND, "%s lacks some rows", data->name);
    }
    for (size_t i = 0, passed = 0; i < out->count; i++) {
        while (passed < gaps.count && gaps.items[passed] < out->items[i]) passed++;
        out->items[i] -= (uint32_t)passed;
    }
    rt_free(gaps.items);
    rt_unref(omitted);
    return status;
}

static ramet_status choose_data(void *context, size_t index, ramet_error *err) {
    const rt_parts *parts = context;
    rt_part *part = &parts->list.items[index];
    loan_key key = {{0}, 0};
    ramet_status status = offer_segment(parts, part, err);
    if (status == RAMET_OK) status = source_of(parts, part, &key.source, err);
    for (; status == RAMET_OK && !part->data.name; key.number++) {
        size_t lender = 0;
        const rt_published_file *copy = find_loan(parts, key, &lender);
        if (!copy) break;
        rt_row_list positions = {0};
        status = find_positions(part->runs[0], copy, &positions, err);
        rt_free(positions.items);
        if (status == RAMET_OK) status = offer_copy(parts, part, copy, err);
        if (part->data.name) part->lenders[0] = lender;
        if (is_lost(status)) status = RAMET_OK;
    }
    return status;
}

/* Two runs may have one segment, but a snapshot has a file only once. */
static ramet_status part_twins(rt_parts *parts, ramet_error *err) {
    rt_map seen = {0};
    bool room = true;
    for (size_t i = 0; i < parts->list.count && room; i++) {
        rt_part *part = &parts->list.items[i];
        bool added = true;
        room = !part->data.name || rt_map_insert(&seen, rt_str(part->data.name), &added);
        if (added) continue;
        part->data = (rt_published_file){0};
        part->lenders[0] = 0;
    }
    rt_map_release(&seen);
    return room ? RAMET_OK : rt_no_memory(err);
}

static uint64_t live_rows(const rt_part *part) {
    uint64_t rows = 0;
    for (size_t i = 0; i < part->run_count; i++) rows += rt_run_live(part->runs[i]);
    return rows;
}

ramet_status rt_parts_survey(rt_parts *parts, ramet_error *err) {
    const rt_run_list *runs = &parts->table->runs;
    for (size_t first = 0, end; first < runs->count; first = end) {
        end = first + 1;
        while (end < runs->count && runs->items[first]->logged && runs->items[end]->logged) end++;
        const rt_part part = {.runs = runs->items + first, .run_count = end - first};
        if (live_rows(&part) > 0 && !rt_vec_push(&parts->list, part)) return rt_no_memory(err);
    }
    rt_pool pool = parts->state->bases->remote ? RT_POOL_IO : RT_POOL_CPU;
    ramet_status status = list_loans(parts, err);
    if (status == RAMET_OK) status = rt_parallel(pool, parts->list.count, choose_data, parts, err);
    return status == RAMET_OK ? part_twins(parts, err) : status;
}

static const char *new_name(const rt_parts *parts, size_t index, const char *role) {
    char name[RT_PUBLISHED_NAME_BYTES];
    (void)snprintf(name, sizeof name, "%s-%s-%zu.parquet", rt_id_format(parts->attempt).text, role,
                   index);
    return rt_arena_copy(&parts->list.items[index].arena, rt_str(name));
}

static ramet_status make_copy(const rt_parts *parts, size_t index, ramet_error *err) {
    rt_part *part = &parts->list.items[index];
    const rt_outline *outline = parts->outline;
    rt_buf omitted = {0};
    if (part->runs[0]->segment) rt_bitmap_encode(part->runs[0]->deleted, &omitted);
    rt_published_file copy = {
        .kind = RT_PUBLISHED_COPY,
        .name = new_name(parts, index, "rows"),
        .rows = live_rows(part),
        .column_ids = {(const uint8_t *)outline->aliases,
                       outline->columns.count * sizeof(uint64_t)},
        .omitted = {(const uint8_t *)rt_arena_copy(&part->arena, rt_buf_bytes(&omitted)),
                    omitted.len}};
    bool room = copy.name && copy.omitted.data && !omitted.failed;
    rt_buf_release(&omitted);
    ramet_status status = room ? source_of(parts, part, &copy.source, err) : rt_no_memory(err);
    if (status == RAMET_OK) {
        status = rt_write_copy(outline, parts->state->bases, part->runs, part->run_count,
                               rt_published_key_of(table_of(parts), copy.name).text,
                               &copy.fingerprint, err);
    }
    if (status == RAMET_OK) status = offer_copy(parts, part, &copy, err);
    if (status != RAMET_OK || part->data.name) return status;
    return rt_fail(err, RAMET_UNSUPPORTED, "a decimal has more digits than its type allows");
}

static ramet_status find_deletes(const rt_parts *parts, rt_part *part, rt_digest source,
                                 ramet_error *err) {
    for (loan_key key = {source, 0};; key.number++) {
        size_t lender = 0;
        const rt_published_file *lent = find_loan(parts, key, &lender);
        if (!lent) return RAMET_OK;
        ramet_status status =
            rt_published_open(storage_of(parts), table_of(parts), lent, NULL, err);
        if (is_lost(status)) continue;
        part->deletes = *lent;
        part->lenders[1] = lender;
        return status;
    }
}

static ramet_status choose_deletes(void *context, size_t index, ramet_error *err) {
    const rt_parts *parts = context;
    rt_part *part = &parts->list.items[index];
    rt_row_list positions = {0};
    rt_buf location = {0};
    ramet_status status = find_positions(part->runs[0], &part->data, &positions, err);
    if (status != RAMET_OK || positions.count == 0) goto done;
    rt_published_locate(storage_of(parts)->uri, table_of(parts), &part->data, &location);
    const char *data_file = rt_buf_text(&location);
    rt_buf bytes = {.failed = location.failed};
    rt_put_string(&bytes, data_file);
    rt_put(&bytes, positions.items, positions.count * sizeof *positions.items);
    rt_published_file made = {.kind = RT_PUBLISHED_DELETES,
                              .name = new_name(parts, index, "deletes"),
                              .rows = positions.count};
    bytes.failed = bytes.failed || !made.name;
    status = digest_of(&bytes, &made.source, err);
    if (status == RAMET_OK) status = find_deletes(parts, part, made.source, err);
    if (status != RAMET_OK || part->deletes.name) goto done;
    status = rt_write_deletes(storage_of(parts), data_file, &positions,
                              rt_published_key_of(table_of(parts), made.name).text,
                              &made.fingerprint, err);
    part->deletes = made;
done:
    rt_buf_release(&location);
    rt_free(positions.items);
    return status;
}

ramet_status rt_parts_complete(rt_parts *parts, ramet_error *err) {
    for (size_t i = 0; i < parts->list.count; i++) {
        ramet_status status = parts->list.items[i].data.name ? RAMET_OK : make_copy(parts, i, err);
        if (status != RAMET_OK) return status;
    }
    return rt_parallel(rt_storage_pool(storage_of(parts)), parts->list.count, choose_deletes, parts,
                       err);
}

void rt_parts_release(rt_parts *parts) {
    for (size_t i = 0; i < parts->list.count; i++) {
        rt_buf_release(&parts->list.items[i].statistics);
        rt_arena_release(&parts->list.items[i].arena);
    }
    rt_free(parts->list.items);
    rt_map_release(&parts->loans);
    *parts = (rt_parts){0};
}
