/* Opening one of our files, and the calls of the segment interface. */
#include "format/parquet/reader.h"

#include "arrow/pack.h"
#include "arrow/select.h"

enum { STACK_SPANS = 16, MIN_CHUNK_RECORD_BYTES = 21 };

rt_pq_view rt_pq_view_of(rt_format_reader *base, rt_chunk chunk) {
    rt_pq_reader *reader = (rt_pq_reader *)base;
    const rt_pq_node *node = &reader->tree.root.children[chunk.column];
    const rt_pq_row_group *group = &reader->footer.groups.items[chunk.group];
    return (rt_pq_view){reader,
                        node,
                        &reader->chunks[chunk.group * reader->tree.root.child_count + chunk.column],
                        &group->leaves.items[node->first_leaf],
                        (size_t)group->rows,
                        chunk.preloaded ? chunk.preloaded : base->file,
                        chunk.coded};
}

/* Names the chunk in a failure. Whatever our writer never writes is damage. */
static ramet_status in_chunk(const rt_pq_view *view, ramet_status status, ramet_error *err) {
    if (status == RAMET_OK) return RAMET_OK;
    rt_error_prefix(err, "%s, column \"%s\"", view->file->name, view->node->field->name);
    return status == RAMET_UNSUPPORTED ? RAMET_CORRUPT : status;
}

static ramet_status bad_rows(const rt_pq_view *view, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "rows are out of order, or beyond the group's %zu",
                   view->rows);
}

static ramet_status read_exact_copy(const rt_pq_view *view, rt_column **out, ramet_error *err) {
    rt_buffer bytes = {0};
    ramet_status status = rt_pq_block_read(view, RT_PQ_BLOCK_EXACT, &bytes, err);
    if (status != RAMET_OK) return status;
    rt_in in = {bytes.data, bytes.len, false};
    status = rt_column_unpack(&in, view->node->field->type, out, err);
    rt_buffer_release(&bytes);
    if (status != RAMET_OK || (*out)->length == view->rows) return status;
    return rt_fail(err, RAMET_CORRUPT, "the exact copy has the wrong number of rows");
}

static ramet_status read_rows(rt_format_reader *base, rt_chunk chunk, size_t first, size_t count,
                              rt_column **out, ramet_error *err) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    ramet_status status;
    if (first > view.rows || count > view.rows - first) {
        status = bad_rows(&view, err);
    } else if (rt_pq_has_exact_copy(&view)) {
        rt_column *whole = NULL;
        status = read_exact_copy(&view, &whole, err);
        if (status == RAMET_OK) status = rt_column_slice(whole, first, count, out, err);
        rt_unref(whole);
    } else {
        status = rt_pq_read_spans(&view, &(rt_pq_span){first, count}, count > 0, out, err);
    }
    return in_chunk(&view, status, err);
}

static ramet_status take_from_pages(const rt_pq_view *view, const uint32_t *rows, size_t count,
                                    rt_column **out, ramet_error *err) {
    rt_pq_span few[STACK_SPANS];
    rt_pq_span *spans = count <= STACK_SPANS ? few : rt_malloc_array(count, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    size_t span_count = 0;
    spans[0] = (rt_pq_span){0};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || rows[i] != rows[i - 1] + 1) spans[span_count++] = (rt_pq_span){rows[i], 0};
        spans[span_count - 1].count++;
    }
    ramet_status status = rt_pq_read_spans(view, spans, span_count, out, err);
    if (spans != few) rt_free(spans);
    return status;
}

static ramet_status take_rows(rt_format_reader *base, rt_chunk chunk, const uint32_t *rows,
                              size_t count, rt_column **out, ramet_error *err) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    bool ascend = count == 0 || rows[count - 1] < view.rows;
    for (size_t i = 1; i < count; i++) ascend &= rows[i - 1] < rows[i];
    ramet_status status;
    if (!ascend) {
        status = bad_rows(&view, err);
    } else if (rt_pq_has_exact_copy(&view)) {
        rt_column *whole = NULL;
        status = read_exact_copy(&view, &whole, err);
        if (status == RAMET_OK) status = rt_column_take(whole, rows, count, out, err);
        rt_unref(whole);
    } else {
        status = take_from_pages(&view, rows, count, out, err);
    }
    return in_chunk(&view, status, err);
}

static ramet_status find_page(rt_format_reader *base, rt_chunk chunk, size_t row, size_t *first,
                              size_t *count, ramet_error *err) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    rt_pq_leaf_index *index = NULL;
    ramet_status status = row < view.rows ? RAMET_OK : bad_rows(&view, err);
    if (status == RAMET_OK && !rt_pq_has_exact_copy(&view)) {
        status = rt_pq_index_load(&view, &index, err);
    }
    if (status != RAMET_OK) return in_chunk(&view, status, err);
    size_t start = 0;
    size_t end = view.rows;
    for (size_t i = 0; index && i < view.node->leaf_count; i++) {
        const rt_pq_place *page = rt_pq_page_of(&index[i], row);
        start = RT_MAX(start, page[0].first_row);
        end = RT_MIN(end, page[1].first_row);
    }
    *first = start;
    *count = end - start;
    return RAMET_OK;
}

static ramet_status find_zones(rt_format_reader *base, rt_chunk chunk, bool per_page,
                               rt_arena *arena, rt_zone **zones, size_t *count, ramet_error *err) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    return in_chunk(&view, rt_pq_zones(&view, per_page, arena, zones, count, err), err);
}

static ramet_status check(rt_format_reader *base, ramet_error *err) {
    static const int unread[] = {RT_PQ_BLOCK_PAGES, RT_PQ_BLOCK_BOUNDS, RT_PQ_BLOCK_INDEX};
    rt_pq_reader *reader = (rt_pq_reader *)base;
    char magic[RT_PQ_MAGIC_BYTES];
    ramet_status status =
        reader->base.file->ops->read(reader->base.file, 0, sizeof magic, magic, err);
    if (status == RAMET_OK && memcmp(magic, RT_PQ_MAGIC, sizeof magic) != 0) {
        return rt_fail(err, RAMET_CORRUPT, "%s does not start as Parquet does",
                       reader->base.file->name);
    }
    const size_t columns = reader->tree.root.child_count;
    for (size_t i = 0; i < reader->chunk_count && status == RAMET_OK; i++) {
        const rt_pq_view view =
            rt_pq_view_of(base, (rt_chunk){.group = i / columns, .column = i % columns});
        for (size_t k = 0; k < RT_COUNT(unread) && status == RAMET_OK; k++) {
            rt_buffer bytes = {0};
            status = in_chunk(&view, rt_pq_block_read(&view, unread[k], &bytes, err), err);
            rt_buffer_release(&bytes);
        }
    }
    return status;
}

static rt_range range_of_block(const rt_pq_view *view, int which) {
    return (rt_range){view->info->blocks[which].offset, view->info->blocks[which].len, NULL};
}

static void find_ranges(rt_format_reader *base, rt_chunk chunk, rt_range out[2]) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    out[0] = range_of_block(&view, RT_PQ_BLOCK_EXACT);
    out[1] = (rt_range){0};
    if (rt_pq_has_exact_copy(&view) || view.node->leaf_count == 0) return;
    if (!view.info->index) out[1] = range_of_block(&view, RT_PQ_BLOCK_INDEX);
    const rt_pq_column_meta *first = &view.leaves->meta;
    uint64_t start = first->dictionary_offset > 0 ? first->dictionary_offset : first->data_offset;
    uint64_t len = 0;
    for (size_t i = 0; i < view.node->leaf_count; i++) len += view.leaves[i].meta.stored_bytes;
    uint64_t size = view.reader->size;
    if (start <= size && len <= size - start) out[0] = (rt_range){start, len, NULL};
}

static bool has_codes(rt_format_reader *base, rt_chunk chunk) {
    const rt_pq_view view = rt_pq_view_of(base, chunk);
    return rt_pq_expands(view.node) && view.node->type == view.node->field->type &&
           !rt_pq_has_exact_copy(&view) && view.leaves->meta.dictionary_offset > 0;
}

static ramet_status parse_groups(rt_pq_reader *reader, ramet_error *err) {
    const size_t count = reader->footer.groups.count;
    uint64_t *starts = rt_arena_alloc(&reader->arena, count + 1, sizeof *starts);
    if (!starts) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const rt_pq_row_group *group = &reader->footer.groups.items[i];
        if (group->rows <= 0 || group->rows > INT32_MAX ||
            group->leaves.count != reader->tree.root.leaf_count) {
            return rt_fail(err, RAMET_CORRUPT, "row group %zu is malformed", i);
        }
        starts[i + 1] = starts[i] + (uint64_t)group->rows;
    }
    reader->base.group_count = count;
    reader->base.group_starts = starts;
    return RAMET_OK;
}

static ramet_status parse_chunks(rt_pq_reader *reader, rt_in *in, ramet_error *err) {
    const size_t columns = reader->tree.root.child_count;
    size_t count = reader->base.group_count * columns;
    if (count > in->len / MIN_CHUNK_RECORD_BYTES) {
        rt_in_fail(in);
        count = 0;
    }
    rt_digest *digests = rt_arena_alloc(&reader->arena, count, sizeof *digests);
    reader->chunks = rt_arena_alloc(&reader->arena, count, sizeof *reader->chunks);
    if (!digests || !reader->chunks) return rt_no_memory(err);
    reader->base.digests = digests;
    reader->chunk_count = count;
    for (size_t i = 0; i < count; i++) {
        rt_pq_chunk_info *chunk = &reader->chunks[i];
        rt_get_into(in, &digests[i], sizeof *digests);
        chunk->null_count = rt_get_varint(in);
        if (chunk->null_count > (uint64_t)reader->footer.groups.items[i / columns].rows) {
            rt_in_fail(in);
        }
        for (rt_pq_block *block = chunk->blocks; block < chunk->blocks + RT_PQ_BLOCK_COUNT;
             block++) {
            block->len = rt_get_varint(in);
            if (block->len == 0) continue;
            block->offset = rt_get_varint(in);
            block->hash = rt_get_u64(in);
            if (block->len > reader->size || block->offset > reader->size - block->len) {
                rt_in_fail(in);
            }
        }
    }
    return rt_in_status(in, "the list of chunks", err);
}

static ramet_status parse_footer(rt_pq_reader *reader, ramet_error *err) {
    const rt_buffer *tail = &reader->footer_bytes;
    rt_bytes thrift = {tail->data, tail->len - RT_MIN(tail->len, RT_PQ_TAIL_BYTES)};
    rt_bytes own;
    ramet_status status = rt_pq_footer_parse(thrift, &reader->arena, &reader->footer, err);
    if (status != RAMET_OK) return status;
    status = rt_pq_find_encoded(&reader->footer, RT_PQ_RAMET_KEY, &reader->arena, &own, err);
    if (status != RAMET_OK) return status;
    rt_in in = rt_in_of(own);
    uint64_t version = rt_get_varint(&in);
    if (version == 0) return rt_fail(err, RAMET_CORRUPT, "Ramet did not write this file");
    if (version > RT_PQ_VERSION) {
        return rt_fail(err, RAMET_UNSUPPORTED, "the file has version %" PRIu64 "; upgrade Ramet",
                       version);
    }
    rt_field *schema = &reader->base.schema;
    status = rt_field_decode(&in, schema, err);
    if (status != RAMET_OK) return status;
    if (schema->type->id != RT_STRUCT)
        return rt_fail(err, RAMET_CORRUPT, "the schema is no struct");
    status = rt_pq_tree_build(schema, NULL, &reader->arena, &reader->tree, err);
    if (status == RAMET_OK) status = parse_groups(reader, err);
    return status == RAMET_OK ? parse_chunks(reader, &in, err) : status;
}

static size_t footprint_of(const rt_pq_reader *reader) {
    const rt_pq_footer *footer = &reader->footer;
    return sizeof *reader + 2 * reader->footer_bytes.len +
           footer->schema.count * (sizeof(rt_pq_element) + sizeof(rt_pq_node) + sizeof(rt_type)) +
           footer->groups.count * reader->tree.root.leaf_count * sizeof(rt_pq_column_chunk) +
           reader->chunk_count * (sizeof(rt_pq_chunk_info) + sizeof(rt_digest));
}

static void destroy(void *object) {
    rt_pq_reader *reader = object;
    const rt_pq_node *root = &reader->tree.root;
    for (size_t i = 0; i < reader->chunk_count; i++) {
        rt_pq_index_free(reader->chunks[i].index, root->children[i % root->child_count].leaf_count);
    }
    rt_field_release(&reader->base.schema);
    rt_arena_release(&reader->arena);
    rt_buffer_release(&reader->footer_bytes);
    rt_unref(reader->base.file);
}

ramet_status rt_parquet_reader_open(rt_file *file, const rt_fingerprint *fingerprint,
                                    rt_format_reader **out, ramet_error *err) {
    static const struct rt_format_reader_ops ops = {read_rows, take_rows,   find_page, find_zones,
                                                    check,     find_ranges, has_codes};
    rt_pq_reader *reader = rt_object_new(sizeof *reader, destroy);
    if (!reader) return rt_no_memory(err);
    reader->base.ops = &ops;
    reader->base.file = rt_ref(file);
    reader->size = fingerprint->size;
    ramet_status status = rt_file_read_footer(file, fingerprint, &reader->footer_bytes, err);
    if (status == RAMET_OK) {
        status = parse_footer(reader, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s", file->name);
    }
    if (status == RAMET_OK) {
        reader->base.footprint = footprint_of(reader);
        *out = rt_ref(reader);
    }
    rt_unref(reader);
    return status;
}
