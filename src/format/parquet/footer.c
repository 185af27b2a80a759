#include "format/parquet/footer.h"

#include "base/text.h"
#include "format/format.h"

/* Where the two kinds of index start in the file. */
typedef struct {
    uint64_t bounds;
    uint64_t indexes;
} bases;

/* The bytes from `start` to `end` of a buffer that lies at `base`. */
static rt_pq_block block_of(const rt_buf *buf, size_t start, size_t end, uint64_t base) {
    if (start == end || buf->failed) return (rt_pq_block){0};
    return (rt_pq_block){base + start, end - start, rt_hash64(buf->data + start, end - start, 0)};
}

static void put_offset_index(const rt_pq_written_page *pages, size_t count, uint64_t base,
                             rt_buf *out) {
    rt_thrift index = rt_thrift_begin(out);
    rt_thrift_list(&index, 1, RT_THRIFT_STRUCT, count);
    for (size_t i = 0; i < count; i++) {
        rt_thrift location = rt_thrift_begin(out);
        rt_thrift_i64(&location, 1, (int64_t)(base + pages[i].offset));
        rt_thrift_i32(&location, 2, (int64_t)pages[i].bytes);
        rt_thrift_i64(&location, 3, (int64_t)pages[i].first_row);
        rt_thrift_end(&location);
    }
    rt_thrift_end(&index);
}

static void put_indexes(rt_pq_records *records, const rt_pq_node *leaf,
                        const rt_pq_written_page *pages, size_t count, uint64_t base,
                        rt_pq_leaf_record *record) {
    size_t start = records->bounds.len;
    if (record->summary.bounds.state != RT_PQ_UNBOUNDED) {
        rt_pq_put_column_index(leaf, pages, count, &records->bounds);
    }
    record->column_index = (rt_pq_span){start, records->bounds.len - start};
    rt_buf *out = &records->indexes;
    start = out->len;
    put_offset_index(pages, count, base, out);
    record->offset_index = (rt_pq_span){start, out->len - start};
    rt_put_u8(out, record->summary.dense);
    rt_put_u32(out, record->summary.dictionary_crc);
    for (size_t i = 0; i < count; i++) rt_put_u32(out, pages[i].header_crc);
}

ramet_status rt_pq_record_chunk(rt_pq_records *records, const rt_pq_tree *tree,
                                const rt_pq_node *column, const rt_pq_chunk *chunk, uint64_t offset,
                                ramet_error *err) {
    const size_t bounds_start = records->bounds.len;
    const size_t indexes_start = records->indexes.len;
    const rt_pq_written_page *pages = chunk->pages.items;
    const rt_pq_written_page *end = pages + chunk->pages.count;
    for (size_t i = 0; i < column->leaf_count; i++) {
        rt_pq_leaf_record leaf = {.summary = chunk->leaves[i]};
        leaf.summary.offset += offset;
        leaf.summary.data_offset += offset;
        size_t count = 1;
        while (pages + count < end && pages[count].first_row > 0) count++;
        put_indexes(records, tree->leaves[column->first_leaf + i], pages, count, offset, &leaf);
        pages += count;
        if (!rt_vec_push(&records->leaves, leaf)) return rt_no_memory(err);
    }
    rt_pq_chunk_record record = {.digest = chunk->digest, .null_count = chunk->null_count};
    rt_pq_block *blocks = record.blocks;
    const rt_buf *bytes = &chunk->bytes;
    if (bytes->len > chunk->pages_bytes) {
        blocks[RT_PQ_BLOCK_PAGES] = block_of(bytes, 0, chunk->pages_bytes, offset);
        blocks[RT_PQ_BLOCK_EXACT] = block_of(bytes, chunk->pages_bytes, bytes->len, offset);
    }
    blocks[RT_PQ_BLOCK_BOUNDS] = block_of(&records->bounds, bounds_start, records->bounds.len, 0);
    blocks[RT_PQ_BLOCK_INDEX] = block_of(&records->indexes, indexes_start, records->indexes.len, 0);
    bool failed = records->bounds.failed || records->indexes.failed;
    return !failed && rt_vec_push(&records->chunks, record) ? RAMET_OK : rt_no_memory(err);
}

static void put_statistics(const rt_pq_summary *summary, rt_thrift *meta) {
    const rt_pq_bounds *bounds = &summary->bounds;
    rt_thrift statistics = rt_thrift_struct(meta, 12);
    rt_thrift_i64(&statistics, 3, (int64_t)summary->null_count);
    if (bounds->state == RT_PQ_BOUNDED) {
        rt_thrift_binary(&statistics, 5, (rt_bytes){bounds->max.data, bounds->max.len});
        rt_thrift_binary(&statistics, 6, (rt_bytes){bounds->min.data, bounds->min.len});
        rt_thrift_bool(&statistics, 7, !bounds->max.shortened);
        rt_thrift_bool(&statistics, 8, !bounds->min.shortened);
    }
    rt_thrift_end(&statistics);
}

static void put_column_meta(const rt_pq_node *leaf, const rt_pq_summary *summary,
                            rt_thrift *chunk) {
    bool has_dictionary = summary->encoding == RT_PQ_RLE_DICTIONARY;
    rt_thrift meta = rt_thrift_struct(chunk, 3);
    rt_thrift_i32(&meta, 1, leaf->storage.physical);
    rt_thrift_list(&meta, 2, RT_THRIFT_I32, 1 + has_dictionary + (summary->encoding != RT_PQ_RLE));
    if (has_dictionary) rt_put_varint(meta.out, rt_zigzag(RT_PQ_PLAIN));
    if (summary->encoding != RT_PQ_RLE) rt_put_varint(meta.out, rt_zigzag(RT_PQ_RLE));
    rt_put_varint(meta.out, rt_zigzag(summary->encoding));
    rt_pq_put_path(leaf, &meta, 3);
    rt_thrift_i32(&meta, 4, rt_pq_codec_number(summary->codec));
    rt_thrift_i64(&meta, 5, (int64_t)summary->level_count);
    rt_thrift_i64(&meta, 6, (int64_t)summary->raw_bytes);
    rt_thrift_i64(&meta, 7, (int64_t)summary->stored_bytes);
    rt_thrift_i64(&meta, 9, (int64_t)summary->data_offset);
    if (has_dictionary) rt_thrift_i64(&meta, 11, (int64_t)summary->offset);
    put_statistics(summary, &meta);
    if (summary->array_bytes) {
        rt_thrift sizes = rt_thrift_struct(&meta, 16);
        rt_thrift_i64(&sizes, 1, (int64_t)summary->array_bytes);
        rt_thrift_end(&sizes);
    }
    rt_thrift_end(&meta);
}

static void put_group(const rt_pq_records *records, const rt_pq_tree *tree, size_t index, bases at,
                      rt_buf *out) {
    const size_t leaf_count = tree->root.leaf_count;
    uint64_t raw_bytes = 0;
    rt_thrift group = rt_thrift_begin(out);
    rt_thrift_list(&group, 1, RT_THRIFT_STRUCT, leaf_count);
    for (size_t i = 0; i < leaf_count; i++) {
        const rt_pq_leaf_record *record = &records->leaves.items[index * leaf_count + i];
        rt_thrift chunk = rt_thrift_begin(out);
        rt_thrift_i64(&chunk, 2, 0);
        put_column_meta(tree->leaves[i], &record->summary, &chunk);
        rt_thrift_i64(&chunk, 4, (int64_t)(at.indexes + record->offset_index.first));
        rt_thrift_i32(&chunk, 5, (int64_t)record->offset_index.count);
        if (record->column_index.count) {
            rt_thrift_i64(&chunk, 6, (int64_t)(at.bounds + record->column_index.first));
            rt_thrift_i32(&chunk, 7, (int64_t)record->column_index.count);
        }
        rt_thrift_end(&chunk);
        raw_bytes += record->summary.raw_bytes;
    }
    rt_thrift_i64(&group, 2, (int64_t)raw_bytes);
    rt_thrift_i64(&group, 3, (int64_t)records->group_rows.items[index]);
    rt_thrift_end(&group);
}

static void put_own_metadata(const rt_pq_records *records, const rt_field *schema, bases at,
                             rt_buf *out) {
    const uint64_t base[RT_PQ_BLOCK_COUNT] = {
        [RT_PQ_BLOCK_BOUNDS] = at.bounds, [RT_PQ_BLOCK_INDEX] = at.indexes};
    rt_put_varint(out, RT_PQ_VERSION);
    rt_field_encode(schema, out);
    for (size_t i = 0; i < records->chunks.count; i++) {
        const rt_pq_chunk_record *chunk = &records->chunks.items[i];
        rt_put(out, &chunk->digest, sizeof chunk->digest);
        rt_put_varint(out, chunk->null_count);
        for (size_t k = 0; k < RT_PQ_BLOCK_COUNT; k++) {
            rt_put_varint(out, chunk->blocks[k].len);
            if (chunk->blocks[k].len == 0) continue;
            rt_put_varint(out, base[k] + chunk->blocks[k].offset);
            rt_put_u64(out, chunk->blocks[k].hash);
        }
    }
}

/* Copies the schema's own metadata, as far as it is text, for readers that ignore Arrow's hint.
 * Only counts it if `out` is NULL. */
static size_t put_user_metadata(const rt_field *schema, rt_buf *out) {
    size_t count = 0;
    rt_in pairs = rt_metadata_pairs(schema->metadata);
    for (rt_bytes key, value; rt_metadata_next(&pairs, &key, &value);) {
        if (!rt_utf8_valid(key) || !rt_utf8_valid(value) ||
            rt_bytes_equal(key, rt_str(RT_PQ_ARROW_KEY)) ||
            rt_bytes_equal(key, rt_str(RT_PQ_RAMET_KEY))) {
            continue;
        }
        if (out) rt_pq_put_pair(out, key, value);
        count++;
    }
    return count;
}

static ramet_status put_metadata(const rt_pq_records *records, const rt_pq_tree *tree, bases at,
                                 rt_thrift *footer, ramet_error *err) {
    rt_field shown = {0};
    rt_buf value = {0};
    ramet_status status = rt_pq_advertise(&tree->root, &shown, err);
    if (status == RAMET_OK) status = rt_ipc_schema_encode(&shown, &value, err);
    rt_thrift_list(footer, 5, RT_THRIFT_STRUCT, 2 + put_user_metadata(tree->root.field, NULL));
    put_user_metadata(tree->root.field, footer->out);
    rt_pq_put_encoded(footer->out, RT_PQ_ARROW_KEY, rt_buf_bytes(&value));
    value.len = 0;
    put_own_metadata(records, tree->root.field, at, &value);
    rt_pq_put_encoded(footer->out, RT_PQ_RAMET_KEY, rt_buf_bytes(&value));
    if (status == RAMET_OK) status = rt_buf_status(&value, err);
    rt_buf_release(&value);
    rt_field_release(&shown);
    return status;
}

static ramet_status put_footer(const rt_pq_records *records, const rt_pq_tree *tree, bases at,
                               rt_buf *out, ramet_error *err) {
    const size_t group_count = records->group_rows.count;
    uint64_t rows = 0;
    for (size_t i = 0; i < group_count; i++) rows += records->group_rows.items[i];
    rt_thrift footer = rt_thrift_begin(out);
    rt_thrift_i32(&footer, 1, 2);
    rt_pq_put_schema(tree, &footer, 2);
    rt_thrift_i64(&footer, 3, (int64_t)rows);
    rt_thrift_list(&footer, 4, RT_THRIFT_STRUCT, group_count);
    for (size_t i = 0; i < group_count; i++) put_group(records, tree, i, at, out);
    ramet_status status = put_metadata(records, tree, at, &footer, err);
    rt_thrift_binary(&footer, 6, rt_str(RT_PQ_CREATOR RAMET_VERSION));
    /* Readers trust the statistics only of leaves that declare their order. */
    rt_thrift_list(&footer, 7, RT_THRIFT_STRUCT, tree->root.leaf_count);
    for (size_t i = 0; i < tree->root.leaf_count; i++) {
        rt_thrift order = rt_thrift_begin(out);
        rt_thrift_empty(&order, 1);
        rt_thrift_end(&order);
    }
    rt_thrift_end(&footer);
    rt_put_u32(out, (uint32_t)out->len);
    rt_put(out, RT_PQ_MAGIC, RT_PQ_MAGIC_BYTES);
    if (status == RAMET_OK && out->len > INT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "the file has too many groups for a Parquet footer");
    }
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}

ramet_status rt_pq_write_footer(const rt_pq_records *records, const rt_pq_tree *tree, rt_sink *sink,
                                rt_fingerprint *fingerprint, ramet_error *err) {
    rt_buf footer = {0};
    bases at = {sink->size, sink->size + records->bounds.len};
    ramet_status status = put_footer(records, tree, at, &footer, err);
    const rt_buf *parts[] = {&records->bounds, &records->indexes, &footer};
    for (size_t i = 0; i < RT_COUNT(parts) && status == RAMET_OK; i++) {
        if (parts[i]->len) status = sink->ops->write(sink, parts[i]->data, parts[i]->len, err);
    }
    if (status == RAMET_OK) {
        *fingerprint =
            (rt_fingerprint){sink->size, (uint32_t)footer.len, rt_hash128(footer.data, footer.len)};
    }
    rt_buf_release(&footer);
    return status;
}

void rt_pq_records_release(rt_pq_records *records) {
    rt_free(records->group_rows.items);
    rt_free(records->chunks.items);
    rt_free(records->leaves.items);
    rt_buf_release(&records->bounds);
    rt_buf_release(&records->indexes);
}
