/* Writes IPC streams, files and segments. The three share their messages. A stream sends each new
 * dictionary before its batch; the others end with one united dictionary for each column. */
#include "format/format.h"
#include "format/ipc/dictionary.h"
#include "format/ipc/index.h"
#include "format/ipc/message.h"
#include "format/ipc/schema.h"

enum { STAGED_BYTES = 256 << 10, PARALLEL_BYTES = 256 << 10 };

typedef enum { STREAM, PLAIN_FILE, SEGMENT } file_kind;

typedef struct {
    rt_format_writer base;
    file_kind kind;
    rt_field schema;
    rt_sink *sink;
    rt_buf staged; /* Small pieces, on their way to the sink. */
    uint64_t position;
    rt_ipc_dictionary *dictionaries;
    size_t dictionary_count;
    rt_buf batch_blocks;
    rt_buf dictionary_blocks;
    /* The index of a segment. */
    rt_buf groups;
    rt_buf checksums;
    uint32_t crc; /* Of the unfinished block. */
} writer;

static ramet_status flush(writer *w, ramet_error *err) {
    ramet_status status = rt_buf_status(&w->staged, err);
    if (status == RAMET_OK && w->staged.len)
        status = w->sink->ops->write(w->sink, w->staged.data, w->staged.len, err);
    w->staged.len = 0;
    return status;
}

static void add_checksums(writer *w, const uint8_t *src, size_t len) {
    for (size_t done = 0; done < len;) {
        size_t room = RT_IPC_CHECKED_BYTES - (w->position + done) % RT_IPC_CHECKED_BYTES;
        size_t step = RT_MIN(room, len - done);
        w->crc = rt_crc32(w->crc, src + done, step);
        done += step;
        if (step < room) break;
        rt_put_u32(&w->checksums, w->crc);
        w->crc = 0;
    }
}

static ramet_status emit(writer *w, const void *src, size_t len, ramet_error *err) {
    if (w->kind == SEGMENT) add_checksums(w, src, len);
    w->position += len;
    ramet_status status = w->staged.len + len > STAGED_BYTES ? flush(w, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    if (len >= STAGED_BYTES) return w->sink->ops->write(w->sink, src, len, err);
    rt_put(&w->staged, src, len);
    return rt_buf_status(&w->staged, err);
}

/* Takes `metadata`, and adds the message to `blocks`. */
static ramet_status emit_message(writer *w, rt_buf *metadata, const rt_ipc_body *body,
                                 rt_buf *blocks, ramet_error *err) {
    static const uint8_t padding[RT_IPC_ALIGNMENT];
    rt_buf framed = {0};
    ramet_status status = rt_ipc_body_status(body, err);
    if (status == RAMET_OK) status = rt_ipc_message_frame(metadata, w->position, &framed, err);
    if (w->kind != STREAM) {
        uint64_t block[] = {w->position, framed.len, body->size};
        rt_put(blocks, block, sizeof block);
    }
    if (status == RAMET_OK) status = emit(w, framed.data, framed.len, err);
    for (size_t i = 0; i < body->pieces.count && status == RAMET_OK; i++) {
        const rt_buffer *piece = &body->pieces.items[i];
        status = emit(w, piece->data, piece->len, err);
        if (status == RAMET_OK) status = emit(w, padding, -piece->len % RT_IPC_ALIGNMENT, err);
    }
    rt_buf_release(&framed);
    rt_buf_release(metadata);
    return status;
}

static ramet_status emit_entries(writer *w, size_t number, const rt_ipc_body *body, size_t rows,
                                 bool is_delta, ramet_error *err) {
    rt_buf metadata = {0};
    rt_fb_field fields[] = {rt_fb_scalar(8, (int64_t)number), rt_fb_link(true),
                            rt_fb_scalar(1, is_delta)};
    rt_fb_put_table(&metadata, rt_ipc_message_start(&metadata, RT_IPC_DICTIONARY, body->size),
                    fields, RT_COUNT(fields));
    rt_ipc_body_describe(body, rows, &metadata, fields[RT_ENTRIES_DATA].at);
    return emit_message(w, &metadata, body, &w->dictionary_blocks, err);
}

static ramet_status encode_indices(void *context, size_t number, const rt_column *column,
                                   rt_buffer *indices, ramet_error *err) {
    writer *w = context;
    rt_ipc_dictionary *dictionary = &w->dictionaries[number];
    bool roomy = w->kind == SEGMENT;
    bool changed = false;
    ramet_status status = rt_ipc_dictionary_follow(dictionary, column, &changed, err);
    if (changed && w->kind == STREAM) {
        rt_ipc_body body = {0};
        status = rt_ipc_body_add(&body, dictionary->latest,
                                 &(rt_ipc_walk){encode_indices, w, number + 1}, err);
        if (status == RAMET_OK)
            status = emit_entries(w, number, &body, dictionary->latest->length, false, err);
        rt_ipc_body_release(&body);
    } else if (changed) {
        status = rt_ipc_dictionary_unite(dictionary, column->type->ordered && !roomy, err);
    }
    if (status != RAMET_OK) return status;
    return rt_ipc_dictionary_indices(dictionary, column, rt_ipc_index_type(column->type, roomy),
                                     indices, err);
}

/* Writes the united dictionaries. Laying one out adds to those nested in it, which have higher
 * numbers; and readers want the nested ones first. */
static ramet_status emit_unions(writer *w, ramet_error *err) {
    typedef struct {
        rt_ipc_body body;
        size_t number;
        size_t rows;
        bool is_delta;
    } pending;
    RT_VEC(pending) all = {0};
    ramet_status status = RAMET_OK;
    for (size_t number = 0; number < w->dictionary_count; number++) {
        for (size_t part = 0; part < w->dictionaries[number].parts.count && status == RAMET_OK;) {
            if (!rt_vec_push(&all, (pending){.number = number, .is_delta = part > 0})) {
                status = rt_no_memory(err);
                break;
            }
            pending *item = &all.items[all.count - 1];
            rt_column *entries;
            status = rt_ipc_dictionary_join(&w->dictionaries[number], &part, &entries, err);
            if (status != RAMET_OK) break;
            item->rows = entries->length;
            status = rt_ipc_body_add(&item->body, entries,
                                     &(rt_ipc_walk){encode_indices, w, number + 1}, err);
            rt_unref(entries);
        }
    }
    for (size_t end = all.count, first = end; first-- && status == RAMET_OK;) {
        if (all.items[first].is_delta) continue;
        for (const pending *item = all.items + first; item < all.items + end && status == RAMET_OK;
             item++) {
            status = emit_entries(w, item->number, &item->body, item->rows, item->is_delta, err);
        }
        end = first;
    }
    for (size_t i = 0; i < all.count; i++) rt_ipc_body_release(&all.items[i].body);
    rt_free(all.items);
    return status;
}

typedef struct {
    const rt_column *batch;
    rt_ipc_summary *summaries; /* Only for a segment. */
    rt_ipc_body body;
    rt_buf chunks;
} group;

static ramet_status summarize_column(void *context, size_t index, ramet_error *err) {
    group *g = context;
    return rt_ipc_summarize(g->batch->children[index], &g->summaries[index], err);
}

static ramet_status lay_out_group(writer *w, group *g, ramet_error *err) {
    const rt_type *type = w->schema.type;
    ramet_status status = RAMET_OK;
    if (w->kind == SEGMENT) {
        g->summaries = rt_calloc(type->child_count, sizeof *g->summaries);
        if (!g->summaries) return rt_no_memory(err);
        rt_pool pool = rt_column_bytes(g->batch) < PARALLEL_BYTES ? RT_POOL_NONE : RT_POOL_CPU;
        status = rt_parallel(pool, type->child_count, summarize_column, g, err);
    }
    rt_ipc_walk walk = {encode_indices, w, 0};
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        const rt_column *column = g->batch->children[i];
        uint64_t start = g->body.size;
        status = rt_ipc_body_add(&g->body, column, &walk, err);
        if (status == RAMET_OK && g->summaries)
            status =
                rt_ipc_index_put_chunk(&g->body, start, column, &g->summaries[i], &g->chunks, err);
        if (status == RAMET_INVALID) rt_error_prefix(err, "column \"%s\"", type->children[i].name);
    }
    return status;
}

static ramet_status write_group(rt_format_writer *base, const rt_column *batch, ramet_error *err) {
    writer *w = (writer *)base;
    if (!batch->length || batch->length > UINT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "a row group cannot have %zu rows", batch->length);
    }
    group g = {.batch = batch};
    ramet_status status = lay_out_group(w, &g, err);
    if (status == RAMET_OK) {
        rt_buf metadata = {0};
        rt_ipc_body_describe(&g.body, batch->length, &metadata,
                             rt_ipc_message_start(&metadata, RT_IPC_BATCH, g.body.size));
        status = emit_message(w, &metadata, &g.body, &w->batch_blocks, err);
    }
    if (status == RAMET_OK && w->kind == SEGMENT) {
        rt_put_varint(&w->groups, batch->length);
        rt_put_varint(&w->groups, w->position - g.body.size);
        rt_put(&w->groups, g.chunks.data, g.chunks.len);
    }
    for (size_t i = 0; g.summaries && i < w->schema.type->child_count; i++)
        rt_ipc_summary_release(&g.summaries[i]);
    rt_free(g.summaries);
    rt_buf_release(&g.chunks);
    rt_ipc_body_release(&g.body);
    /* A stream's reader may be waiting for this batch. */
    return status == RAMET_OK && w->kind == STREAM ? flush(w, err) : status;
}

static void put_index(writer *w, rt_buf *out) {
    if (w->position % RT_IPC_CHECKED_BYTES) rt_put_u32(&w->checksums, w->crc);
    rt_put(out, RT_IPC_INDEX_MAGIC, strlen(RT_IPC_INDEX_MAGIC));
    rt_put_u32(out, RT_IPC_INDEX_VERSION);
    rt_put(out, w->checksums.data, w->checksums.len);
    rt_field_encode(&w->schema, out);
    rt_put_varint(out, w->batch_blocks.len / RT_IPC_BLOCK_BYTES);
    rt_put(out, w->groups.data, w->groups.len);
    rt_put_zeros(out, -out->len % 8);
    out->failed |= w->checksums.failed || w->groups.failed;
}

static void put_footer(const writer *w, rt_buf *out) {
    rt_buf footer = {0};
    rt_fb_field fields[] = {rt_fb_scalar(2, RT_IPC_V5), rt_fb_link(true), rt_fb_link(true),
                            rt_fb_link(true)};
    rt_fb_start(&footer);
    rt_fb_put_table(&footer, 0, fields, RT_COUNT(fields));
    rt_ipc_schema_put(&footer, fields[RT_FOOTER_SCHEMA].at, &w->schema, w->kind == SEGMENT);
    rt_fb_put_structs(&footer, fields[RT_FOOTER_DICTIONARIES].at,
                      rt_buf_bytes(&w->dictionary_blocks), RT_IPC_BLOCK_BYTES);
    rt_fb_put_structs(&footer, fields[RT_FOOTER_BATCHES].at, rt_buf_bytes(&w->batch_blocks),
                      RT_IPC_BLOCK_BYTES);
    rt_put(out, footer.data, footer.len);
    rt_put_u32(out, (uint32_t)footer.len);
    rt_put(out, RT_IPC_MAGIC, RT_IPC_MAGIC_BYTES);
    out->failed |= footer.failed || w->dictionary_blocks.failed || w->batch_blocks.failed;
    rt_buf_release(&footer);
}

static ramet_status finish(rt_format_writer *base, rt_fingerprint *fingerprint, ramet_error *err) {
    static const uint32_t end_of_stream[] = {RT_IPC_MARKER, 0};
    writer *w = (writer *)base;
    ramet_status status = emit_unions(w, err);
    if (status == RAMET_OK) status = emit(w, end_of_stream, sizeof end_of_stream, err);
    if (status != RAMET_OK) return status;

    rt_buf tail = {0};
    if (w->kind == SEGMENT) put_index(w, &tail);
    if (w->kind != STREAM) put_footer(w, &tail);
    status = rt_buf_status(&tail, err);
    if (tail.len > INT32_MAX)
        status = rt_fail(err, RAMET_INVALID, "the footer of an Arrow file is over 2 GiB");
    if (status == RAMET_OK) status = emit(w, tail.data, tail.len, err);
    if (status == RAMET_OK) status = flush(w, err);
    if (status == RAMET_OK && fingerprint)
        *fingerprint =
            (rt_fingerprint){w->position, (uint32_t)tail.len, rt_hash128(tail.data, tail.len)};
    rt_buf_release(&tail);
    return status;
}

static void destroy_writer(void *object) {
    writer *w = object;
    for (size_t i = 0; w->dictionaries && i < w->dictionary_count; i++)
        rt_ipc_dictionary_release(&w->dictionaries[i]);
    rt_free(w->dictionaries);
    rt_field_release(&w->schema);
    rt_unref(w->sink);
    rt_buf_release(&w->staged);
    rt_buf_release(&w->batch_blocks);
    rt_buf_release(&w->dictionary_blocks);
    rt_buf_release(&w->groups);
    rt_buf_release(&w->checksums);
}

static ramet_status open_writer(const rt_field *schema, file_kind kind, rt_sink *sink,
                                rt_format_writer **out, ramet_error *err) {
    writer *w = rt_object_new(sizeof *w, destroy_writer);
    if (!w) return rt_no_memory(err);
    w->base.write = write_group;
    w->base.finish = finish;
    w->kind = kind;
    w->sink = rt_ref(sink);
    w->dictionary_count = rt_ipc_dictionary_count(schema->type);
    w->dictionaries = rt_calloc(w->dictionary_count, sizeof *w->dictionaries);

    rt_buf head = {0};
    if (kind != STREAM) rt_put(&head, RT_IPC_MAGIC "\0", RT_IPC_MAGIC_BYTES + 2);
    ramet_status status =
        w->dictionaries ? rt_field_copy(schema, &w->schema, err) : rt_no_memory(err);
    if (status == RAMET_OK)
        status = rt_ipc_schema_message(schema, kind == SEGMENT, head.len, &head, err);
    if (status == RAMET_OK) status = emit(w, head.data, head.len, err);
    rt_buf_release(&head);
    if (status != RAMET_OK) {
        rt_unref(w);
        return status;
    }
    *out = &w->base;
    return RAMET_OK;
}

ramet_status rt_ipc_writer_open(const rt_field *schema, bool as_stream, rt_sink *sink,
                                rt_format_writer **out, ramet_error *err) {
    return open_writer(schema, as_stream ? STREAM : SEGMENT, sink, out, err);
}

ramet_status rt_ipc_export_open(const rt_field *schema, rt_sink *sink, rt_format_writer **out,
                                ramet_error *err) {
    return open_writer(schema, PLAIN_FILE, sink, out, err);
}
