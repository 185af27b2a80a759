/* Streaming anyone's Parquet file. Each leaf holds one page at a time, and all advance together a
 * few rows at a step, so a batch stays small even where a few bytes decode to a great many.
 * A file that Ramet wrote is decoded by its exact schema, and from exact copies where it has them.
 */
#include "base/limits.h"
#include "format/parquet/reader.h"

enum {
    BATCH_ROWS = 65536,
    BATCH_BYTES = 16 << 20,
    MAX_STEP_ROWS = 256,
    READ_AHEAD_BYTES = 64 << 10,
    REMOTE_READ_AHEAD_BYTES = 1 << 20,
    MAX_HEADER_BYTES = 16 << 20,
    UNCOUNTED_BYTES = 100 /* Old writers leave the dictionary's header out of a chunk's size. */
};

/* One leaf of the current group. */
typedef struct {
    rt_codec codec;
    uint64_t offset; /* In the file, of the byte after `buffer`. */
    uint64_t end;
    int64_t levels_left; /* In the pages that are not open yet. */
    int64_t row_levels;  /* In the pages that were opened since a row last began. */
    rt_buffer buffer;
    size_t consumed;
    rt_pq_cursor cursor;
} source;

typedef struct {
    rt_stream base;
    rt_file *file;
    uint64_t size;
    rt_buffer footer_bytes;
    rt_arena arena;
    rt_pq_footer footer;
    rt_pq_tree tree;
    rt_pq_reader *own; /* Set if Ramet wrote the file. */
    size_t source_count;
    source *sources;
    rt_pq_rows *rows;
    size_t next_group;
    uint64_t rows_left; /* In the current group. */
    bool failed;
} importer;

/* Makes `wanted` unconsumed bytes available, or as many as the chunk has left. */
static ramet_status fill(rt_file *file, source *s, size_t wanted, ramet_error *err) {
    size_t held = s->buffer.len - s->consumed;
    if (held >= wanted || s->offset == s->end) return RAMET_OK;
    size_t ahead = file->remote ? REMOTE_READ_AHEAD_BYTES : READ_AHEAD_BYTES;
    size_t len = RT_MIN(wanted - held + ahead, s->end - s->offset);
    if (held) memmove(s->buffer.data, s->buffer.data + s->consumed, held);
    s->buffer.len = held;
    s->consumed = 0;
    uint8_t *dst = rt_pq_extend(&s->buffer, len);
    if (!dst) return rt_no_memory(err);
    s->offset += len;
    return file->ops->read(file, s->offset - len, len, dst, err);
}

static ramet_status read_page(rt_file *file, source *s, rt_pq_page *page, ramet_error *err) {
    /* A header does not say how long it is, so one that is cut off is tried again with more. */
    for (size_t wanted = 1;;) {
        ramet_status status = fill(file, s, wanted, err);
        if (status != RAMET_OK) return status;
        size_t held = s->buffer.len - s->consumed;
        rt_in in = {held ? s->buffer.data + s->consumed : NULL, held, false};
        if (rt_pq_page_header_parse(&in, &page->header)) {
            s->consumed += held - in.len;
            break;
        }
        if (s->offset == s->end || held > MAX_HEADER_BYTES) {
            return rt_fail(err, RAMET_CORRUPT, "a page header is cut off or malformed");
        }
        wanted = 2 * held;
    }
    size_t len = (size_t)page->header.stored_bytes;
    ramet_status status = fill(file, s, len, err);
    if (status != RAMET_OK) return status;
    if (len > s->buffer.len - s->consumed) return rt_fail(err, RAMET_CORRUPT, "a page is cut off");
    page->body = (rt_bytes){s->buffer.data + s->consumed, len};
    page->codec = s->codec;
    s->consumed += len;
    return RAMET_OK;
}

/* Reads one page, and opens the cursor on it if it holds data. */
static ramet_status next_page(importer *im, size_t leaf, ramet_error *err) {
    source *s = &im->sources[leaf];
    const rt_pq_node *node = im->tree.leaves[leaf];
    rt_pq_page page;
    ramet_status status = read_page(im->file, s, &page, err);
    if (status != RAMET_OK) return status;
    if (page.header.kind == RT_PQ_DICTIONARY_PAGE) {
        if (im->rows[leaf].dictionary)
            return rt_fail(err, RAMET_CORRUPT, "it has two dictionaries");
        return rt_pq_dictionary_read(node, &page, node->indexed, &im->rows[leaf].dictionary, err);
    }
    if (page.header.kind != RT_PQ_DATA_PAGE && page.header.kind != RT_PQ_DATA_PAGE_V2) {
        return RAMET_OK;
    }
    s->levels_left -= page.header.detail.count;
    s->row_levels += page.header.detail.count;
    if (node->rep && s->row_levels > RT_MAX_ROW_ITEMS) {
        return rt_fail(err, RAMET_UNSUPPORTED, "a row or a page has more than %d list items",
                       RT_MAX_ROW_ITEMS);
    }
    return rt_pq_cursor_open(&s->cursor, node, &page, err);
}

static ramet_status read_rows(importer *im, size_t leaf, size_t count, ramet_error *err) {
    source *s = &im->sources[leaf];
    for (;;) {
        ramet_status status = RAMET_OK;
        const size_t wanted = count;
        if (!rt_pq_cursor_done(&s->cursor)) {
            status = rt_pq_cursor_move(&s->cursor, &count, true, &im->rows[leaf], err);
        }
        if (count < wanted) s->row_levels = 0;
        if (status != RAMET_OK) return status;
        /* The last row of a page may go on in the next. */
        bool may_go_on = im->tree.leaves[leaf]->rep && rt_pq_cursor_done(&s->cursor);
        if (count == 0 && !(may_go_on && s->levels_left > 0)) return RAMET_OK;
        if (s->levels_left <= 0) {
            return rt_fail(err, RAMET_CORRUPT, "it has fewer rows than its group");
        }
        status = next_page(im, leaf, err);
        if (status != RAMET_OK) return status;
    }
}

static ramet_status open_chunk(importer *im, size_t leaf, const rt_pq_column_chunk *chunk,
                               ramet_error *err) {
    const rt_pq_column_meta *meta = &chunk->meta;
    source *s = &im->sources[leaf];
    if (chunk->other_file.len) return rt_fail(err, RAMET_UNSUPPORTED, "it lies in another file");
    /* Some writers give a dictionary offset of 0 to say that there is none. */
    bool dictionary = meta->dictionary_offset > 0 && meta->dictionary_offset < meta->data_offset;
    uint64_t start = (uint64_t)(dictionary ? meta->dictionary_offset : meta->data_offset);
    if (meta->physical != im->tree.leaves[leaf]->storage.physical || start > im->size ||
        (uint64_t)meta->stored_bytes > im->size - start) {
        return rt_fail(err, RAMET_CORRUPT, "its entry in the footer is malformed");
    }
    s->offset = start;
    s->end = RT_MIN(start + (uint64_t)meta->stored_bytes + UNCOUNTED_BYTES, im->size);
    s->levels_left = meta->level_count;
    s->row_levels = 0;
    s->buffer.len = s->consumed = 0;
    s->cursor.levels_left = s->cursor.window_at = s->cursor.window_end = 0;
    rt_pq_rows_release(&im->rows[leaf]);
    im->rows[leaf].stride = im->tree.leaves[leaf]->def == 0;
    return rt_pq_codec_of(meta->codec, &s->codec, err);
}

static ramet_status in_leaf(const importer *im, size_t leaf, ramet_status status,
                            ramet_error *err) {
    if (status == RAMET_OK) return RAMET_OK;
    const rt_pq_node *column = im->tree.leaves[leaf];
    while (column->parent->parent) column = column->parent;
    rt_error_prefix(err, "column \"%s\"", column->field->name);
    return status;
}

static ramet_status open_group(importer *im, ramet_error *err) {
    const rt_pq_row_group *group = &im->footer.groups.items[im->next_group++];
    if (group->rows < 0 || group->leaves.count != im->tree.root.leaf_count) {
        return rt_fail(err, RAMET_CORRUPT, "it does not fit the schema");
    }
    im->rows_left = (uint64_t)group->rows;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < group->leaves.count && im->rows_left && status == RAMET_OK; i++) {
        status = in_leaf(im, i, open_chunk(im, i, &group->leaves.items[i], err), err);
    }
    return status;
}

/* Roughly what `length` rows will take in a column, where a null takes the room of a value. */
static size_t built_bytes(const rt_pq_node *leaf, const rt_pq_rows *rows, size_t length) {
    size_t slots = RT_MAX(rows->def.len, length * rt_pq_stride(leaf));
    return RT_MIN(slots, BATCH_BYTES) * leaf->storage.width + rows->values.bytes.len;
}

static ramet_status build_column(importer *im, size_t column, size_t length, rt_column **out,
                                 ramet_error *err) {
    const rt_pq_node *node = &im->tree.root.children[column];
    rt_chunk chunk = {.group = im->next_group - 1, .column = column};
    const rt_pq_view view = im->own ? rt_pq_view_of(&im->own->base, chunk) : (rt_pq_view){0};
    if (im->own && rt_pq_has_exact_copy(&view)) {
        return im->own->base.ops->read(&im->own->base, chunk, view.rows - im->rows_left, length,
                                       out, err);
    }
    ramet_status status = rt_pq_assemble(node, im->rows + node->first_leaf, length, out, err);
    return in_leaf(im, node->first_leaf, status, err);
}

static ramet_status build_batch(importer *im, size_t length, rt_column **out, ramet_error *err) {
    rt_column *batch = NULL;
    ramet_status status = rt_column_new(im->base.schema.type, length, &batch, err);
    for (size_t i = 0; i < im->tree.root.child_count && status == RAMET_OK; i++) {
        status = build_column(im, i, length, &batch->children[i], err);
    }
    return rt_column_finish(batch, status, out);
}

static ramet_status read_batch(importer *im, rt_column **batch, ramet_error *err) {
    const size_t leaf_count = im->tree.root.leaf_count;
    const size_t most = RT_MIN(im->rows_left, BATCH_ROWS);
    size_t length = 0;
    for (size_t bytes = 0; length < most && bytes < BATCH_BYTES;) {
        size_t fitting = bytes ? (BATCH_BYTES - bytes) * length / bytes : length;
        size_t step = RT_MIN(RT_MIN(most - length, MAX_STEP_ROWS), RT_MIN(fitting, length) + 1);
        bytes = 0;
        for (size_t i = 0; i < leaf_count; i++) {
            ramet_status status = in_leaf(im, i, read_rows(im, i, step, err), err);
            if (status != RAMET_OK) return status;
            bytes += built_bytes(im->tree.leaves[i], &im->rows[i], length + step);
        }
        length += step;
    }
    ramet_status status = build_batch(im, length, batch, err);
    im->rows_left -= length;
    for (size_t i = 0; i < leaf_count; i++) {
        rt_pq_values_release(&im->rows[i].values);
        im->rows[i].def.len = im->rows[i].rep.len = 0;
    }
    return status;
}

static ramet_status next(rt_stream *stream, rt_column **batch, ramet_error *err) {
    importer *im = (importer *)stream;
    if (im->failed) return rt_fail(err, RAMET_INVALID, "%s failed before", im->file->name);
    ramet_status status = RAMET_OK;
    while (im->rows_left == 0 && im->next_group < im->footer.groups.count && status == RAMET_OK) {
        status = open_group(im, err);
    }
    if (status == RAMET_OK && im->rows_left == 0) {
        *batch = NULL;
        return RAMET_OK;
    }
    if (status == RAMET_OK) status = read_batch(im, batch, err);
    im->failed = status != RAMET_OK;
    if (im->failed) rt_error_prefix(err, "%s, row group %zu", im->file->name, im->next_group - 1);
    return status;
}

static ramet_status read_footer(importer *im, ramet_error *err) {
    rt_file *file = im->file;
    uint8_t tail[RT_PQ_TAIL_BYTES] = {0};
    ramet_status status = file->ops->size(file, &im->size, err);
    if (status == RAMET_OK && im->size >= RT_PQ_MAGIC_BYTES + sizeof tail) {
        status = file->ops->read(file, im->size - sizeof tail, sizeof tail, tail, err);
    }
    if (status != RAMET_OK) return status;
    if (memcmp(tail + 4, "PARE", RT_PQ_MAGIC_BYTES) == 0) {
        return rt_fail(err, RAMET_UNSUPPORTED, "%s is encrypted, which is not supported",
                       file->name);
    }
    size_t len = rt_load32(tail);
    if (memcmp(tail + 4, RT_PQ_MAGIC, RT_PQ_MAGIC_BYTES) != 0 || len > im->size - sizeof tail) {
        return rt_fail(err, RAMET_CORRUPT, "%s has no Parquet footer; it may be cut off",
                       file->name);
    }
    len += sizeof tail;
    status = rt_buffer_new(len, &im->footer_bytes, err);
    if (status != RAMET_OK) return status;
    return file->ops->read(file, im->size - len, len, im->footer_bytes.data, err);
}

/* Other writers may carry our metadata over to files that it no longer describes, so it counts only
 * beside our name. Metadata that this build cannot use leaves a plain Parquet file. */
static ramet_status open_as_own(importer *im, ramet_error *err) {
    rt_bytes creator = im->footer.created_by;
    creator.len = RT_MIN(creator.len, strlen(RT_PQ_CREATOR));
    if (!rt_bytes_equal(creator, rt_str(RT_PQ_CREATOR))) return RAMET_OK;
    const rt_buffer *footer = &im->footer_bytes;
    rt_fingerprint fingerprint = {im->size, (uint32_t)footer->len,
                                  rt_hash128(footer->data, footer->len)};
    rt_format_reader *reader = NULL;
    ramet_status status = rt_parquet_reader_open(im->file, &fingerprint, &reader, err);
    if (status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED) return RAMET_OK;
    if (status != RAMET_OK) return status;
    im->own = (rt_pq_reader *)reader;
    im->tree = im->own->tree;
    return rt_field_copy(&reader->schema, &im->base.schema, err);
}

/* Clears the bit of each unit that cannot hold some INT96 value of a leaf in one group. */
static ramet_status survey_chunk(importer *im, size_t leaf, const rt_pq_row_group *group,
                                 unsigned *units, ramet_error *err) {
    if (group->rows <= 0 || group->leaves.count != im->tree.root.leaf_count) return RAMET_OK;
    rt_pq_rows *rows = &im->rows[leaf];
    ramet_status status = open_chunk(im, leaf, &group->leaves.items[leaf], err);
    for (int64_t left = group->rows; left > 0 && status == RAMET_OK; left -= MAX_STEP_ROWS) {
        status = read_rows(im, leaf, (size_t)RT_MIN(left, MAX_STEP_ROWS), err);
        for (size_t i = 0; status == RAMET_OK && i < rows->values.count; i++) {
            for (unsigned unit = RAMET_MILLISECOND; unit <= RAMET_NANOSECOND; unit++) {
                int64_t count;
                if (*units >> unit & 1 &&
                    !rt_pq_int96_in(rows->values.items.data + i * 12, unit, &count)) {
                    *units &= ~(1U << unit);
                }
            }
        }
        rows->values.count = rows->values.items.len = rows->def.len = rows->rep.len = 0;
    }
    return status;
}

/* The finest unit that holds every value of an INT96 leaf, which takes a pass over it. */
static ramet_status find_unit(importer *im, size_t leaf, ramet_time_unit *out, ramet_error *err) {
    unsigned units = 1U << RAMET_MILLISECOND | 1U << RAMET_MICROSECOND | 1U << RAMET_NANOSECOND;
    for (size_t i = 0; i < im->footer.groups.count; i++) {
        ramet_status status = survey_chunk(im, leaf, &im->footer.groups.items[i], &units, err);
        if (status != RAMET_OK) return status;
    }
    if (!units) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "no timestamp type holds all its values: some lie outside the years 1678 to "
                       "2261, and some need a finer unit than such dates allow");
    }
    *out = (ramet_time_unit)(rt_pq_bit_width(units) - 1);
    return RAMET_OK;
}

static ramet_status fit_int96(importer *im, ramet_error *err) {
    ramet_time_unit *units = NULL;
    for (size_t i = 0; i < im->tree.root.leaf_count; i++) {
        const rt_pq_node *leaf = im->tree.leaves[i];
        if (leaf->storage.physical != RT_PQ_INT96 || leaf->type->id != RT_TIMESTAMP) continue;
        if (!units) units = rt_arena_alloc(&im->arena, im->tree.root.leaf_count, sizeof *units);
        if (!units) return rt_no_memory(err);
        ramet_status status = in_leaf(im, i, find_unit(im, i, &units[i], err), err);
        if (status != RAMET_OK) return status;
    }
    if (!units) return RAMET_OK;
    rt_field_release(&im->base.schema);
    return rt_pq_schema_import(&im->footer, units, &im->arena, &im->base.schema, &im->tree, err);
}

static ramet_status parse_footer(importer *im, ramet_error *err) {
    rt_bytes bytes = {im->footer_bytes.data, im->footer_bytes.len - RT_PQ_TAIL_BYTES};
    ramet_status status = rt_pq_footer_parse(bytes, &im->arena, &im->footer, err);
    if (status == RAMET_OK) status = open_as_own(im, err);
    if (status == RAMET_OK && !im->own) {
        status =
            rt_pq_schema_import(&im->footer, NULL, &im->arena, &im->base.schema, &im->tree, err);
    }
    if (status != RAMET_OK) return status;
    size_t count = im->tree.root.leaf_count;
    im->rows = rt_arena_alloc(&im->arena, count, sizeof *im->rows);
    im->sources = im->rows ? rt_arena_alloc(&im->arena, count, sizeof *im->sources) : NULL;
    if (!im->sources) return rt_no_memory(err);
    im->source_count = count;
    return fit_int96(im, err);
}

static void destroy(void *object) {
    importer *im = object;
    for (size_t i = 0; i < im->source_count; i++) {
        rt_buffer_release(&im->sources[i].buffer);
        rt_pq_cursor_release(&im->sources[i].cursor);
        rt_pq_rows_release(&im->rows[i]);
    }
    rt_field_release(&im->base.schema);
    rt_arena_release(&im->arena);
    rt_buffer_release(&im->footer_bytes);
    rt_unref(im->own);
    rt_unref(im->file);
}

ramet_status rt_parquet_import(rt_file *file, rt_stream **out, ramet_error *err) {
    importer *im = rt_object_new(sizeof *im, destroy);
    if (!im) return rt_no_memory(err);
    im->base.next = next;
    im->file = rt_ref(file);
    ramet_status status = read_footer(im, err);
    if (status == RAMET_OK) {
        status = parse_footer(im, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s", file->name);
    }
    if (status == RAMET_OK) *out = rt_ref(im);
    rt_unref(im);
    return status;
}
