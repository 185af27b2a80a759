/* Anyone's IPC file or stream, as a stream of batches. A file is read by the blocks that its footer
 * lists, dictionaries first, and a stream from one message to the next. */
#include "arrow/select.h"
#include "format/format.h"
#include "format/ipc/batch.h"
#include "format/ipc/message.h"
#include "format/ipc/schema.h"

enum {
    SLICE_ROWS = 1 << 16,
    SLICE_BYTES = 64 << 20,
    FILE_HEAD_BYTES = 8,
    FILE_TAIL_BYTES = 4 + RT_IPC_MAGIC_BYTES
};

typedef struct {
    rt_stream base;
    rt_file *file;
    uint64_t size;
    uint64_t position; /* Of the next message. */
    bool has_footer;
    rt_buffer footer;
    rt_in blocks[2]; /* Those of dictionaries and of batches that are still to read. */
    /* By the number of the dictionary. */
    rt_ipc_ids ids;
    RT_VEC(rt_field) entry_fields; /* Borrowed. Each has the name of its column. */
    rt_column **entries;
    /* The batch being handed out in slices. */
    rt_column *batch;
    size_t next_row;
    size_t slice_rows;
} importer;

/* A message in memory. `parsed` points at `fb`, so it stays in place. */
typedef struct {
    rt_buffer metadata;
    rt_buffer body;
    rt_fb fb;
    rt_ipc_message parsed; /* Of kind 0 at the end. */
} message;

static void release_message(message *m) {
    rt_buffer_release(&m->metadata);
    rt_buffer_release(&m->body);
}

static ramet_status check_left(const importer *im, uint64_t len, ramet_error *err) {
    if (im->position <= im->size && len <= im->size - im->position) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT,
                   "it is cut off or damaged: a message goes on past its end, at byte %" PRIu64,
                   im->size);
}

static ramet_status read_into(importer *im, size_t len, void *dst, ramet_error *err) {
    ramet_status status = check_left(im, len, err);
    if (status == RAMET_OK && len)
        status = im->file->ops->read(im->file, im->position, len, dst, err);
    im->position += len;
    return status;
}

static ramet_status read_buffer(importer *im, uint64_t len, rt_buffer *out, ramet_error *err) {
    ramet_status status = check_left(im, len, err);
    if (status == RAMET_OK) status = rt_buffer_new(len, out, err);
    return status == RAMET_OK ? read_into(im, len, out->data, err) : status;
}

static ramet_status read_message(importer *im, message *m, ramet_error *err) {
    if (im->has_footer) {
        rt_in *blocks = &im->blocks[!im->blocks[0].len];
        if (!blocks->len) return RAMET_OK;
        im->position = rt_load64(rt_get(blocks, RT_IPC_BLOCK_BYTES).data);
    } else if (im->position == im->size) {
        return RAMET_OK; /* The marker that ends a stream is optional. */
    }
    uint32_t length = 0;
    ramet_status status = read_into(im, sizeof length, &length, err);
    if (status == RAMET_OK && length == RT_IPC_MARKER)
        status = read_into(im, sizeof length, &length, err);
    if (status != RAMET_OK) return status;
    if (!length && !im->has_footer) {
        im->position = im->size;
        return RAMET_OK;
    }
    status = read_buffer(im, length, &m->metadata, err);
    if (status != RAMET_OK) return status;
    m->fb = (rt_fb){{m->metadata.data, length}, false};
    status = rt_ipc_message_parse(&m->fb, &m->parsed, err);
    if (status != RAMET_OK) return status;
    if (m->parsed.kind < RT_IPC_SCHEMA || m->parsed.kind > RT_IPC_BATCH) {
        return rt_fail(err, RAMET_CORRUPT, "it has a message that is no part of a table");
    }
    return read_buffer(im, m->parsed.body_bytes, &m->body, err);
}

static ramet_status update_dictionary(importer *im, size_t number, const message *m,
                                      ramet_error *err) {
    const rt_type *type;
    ramet_status status = rt_struct_type(&im->entry_fields.items[number], 1, &type, err);
    if (status != RAMET_OK) return status;
    rt_ipc_batch batch = {rt_fb_child(m->parsed.header, RT_ENTRIES_DATA), m->body,
                          im->entries + number + 1};
    rt_column *decoded;
    status = rt_ipc_batch_decode(&batch, type, &decoded, err);
    rt_unref(type);
    if (status != RAMET_OK) return status;

    rt_column *parts[] = {im->entries[number], decoded->children[0]};
    bool is_delta = parts[0] && rt_fb_int(m->parsed.header, RT_ENTRIES_IS_DELTA, 1, 0);
    rt_column *entries = NULL;
    status = rt_column_concat(parts + !is_delta, 1 + is_delta, &entries, err);
    if (status == RAMET_OK && is_delta && entries->length < parts[0]->length + parts[1]->length) {
        status =
            rt_fail(err, RAMET_UNSUPPORTED, "the dictionary of column \"%s\" outgrows its type",
                    im->entry_fields.items[number].name);
    }
    rt_unref(decoded);
    rt_unref(im->entries[number]);
    im->entries[number] = entries;
    return status;
}

/* Several fields may share an id. */
static ramet_status apply_dictionary(importer *im, const message *m, ramet_error *err) {
    int64_t id = rt_fb_int(m->parsed.header, RT_ENTRIES_ID, 8, 0);
    bool known = false;
    ramet_status status = RAMET_OK;
    for (size_t number = 0; number < im->ids.count && status == RAMET_OK; number++) {
        if (im->ids.items[number] != id) continue;
        known = true;
        status = update_dictionary(im, number, m, err);
    }
    return known ? status
                 : rt_fail(err, RAMET_CORRUPT, "no column uses its dictionary %" PRId64, id);
}

/* Reads on to the next batch with rows, and leaves none at the end. */
static ramet_status load_batch(importer *im, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (bool more = true;
         more && status == RAMET_OK && !(im->batch && im->next_row < im->batch->length);) {
        rt_unref(im->batch);
        im->batch = NULL;
        im->next_row = 0;
        message m = {0};
        status = read_message(im, &m, err);
        if (status != RAMET_OK || !m.parsed.kind) {
            more = false;
        } else if (m.parsed.kind == RT_IPC_DICTIONARY) {
            status = apply_dictionary(im, &m, err);
        } else if (m.parsed.kind == RT_IPC_BATCH) {
            status = rt_ipc_batch_decode(&(rt_ipc_batch){m.parsed.header, m.body, im->entries},
                                         im->base.schema.type, &im->batch, err);
        } else {
            status = rt_fail(err, RAMET_CORRUPT, "it has a second schema");
        }
        release_message(&m);
    }
    return status;
}

static ramet_status next_batch(rt_stream *base, rt_column **out, ramet_error *err) {
    importer *im = (importer *)base;
    ramet_status status = load_batch(im, err);
    if (status != RAMET_OK) {
        rt_error_prefix(err, "%s", im->file->name);
        return status;
    }
    if (!im->batch) {
        *out = NULL;
        return RAMET_OK;
    }
    size_t rows = im->batch->length;
    if (!im->next_row)
        im->slice_rows =
            RT_MIN(SLICE_ROWS, RT_MAX(1, rows / (1 + rt_column_bytes(im->batch) / SLICE_BYTES)));
    size_t count = RT_MIN(im->slice_rows, rows - im->next_row);
    status = rt_column_slice(im->batch, im->next_row, count, out, err);
    if (status == RAMET_OK) im->next_row += count;
    return status;
}

static ramet_status open_file(importer *im, ramet_error *err) {
    uint8_t tail[FILE_TAIL_BYTES] = {0};
    ramet_status status = RAMET_OK;
    if (im->size >= FILE_HEAD_BYTES + sizeof tail) {
        im->position = im->size - sizeof tail;
        status = read_into(im, sizeof tail, tail, err);
    }
    if (status != RAMET_OK) return status;
    uint32_t length = rt_load32(tail);
    if (memcmp(tail + 4, RT_IPC_MAGIC, RT_IPC_MAGIC_BYTES) != 0 ||
        length > im->size - FILE_HEAD_BYTES - sizeof tail) {
        return rt_fail(err, RAMET_CORRUPT,
                       "it is cut off or damaged: it starts as an Arrow file, but has no footer");
    }
    im->position = im->size - sizeof tail - length;
    status = read_buffer(im, length, &im->footer, err);
    if (status != RAMET_OK) return status;
    rt_fb fb = {{im->footer.data, length}, false};
    rt_fb_table footer = rt_fb_root(&fb);
    for (size_t i = 0; i < RT_COUNT(im->blocks); i++) {
        rt_fb_vector blocks = rt_fb_items(footer, RT_FOOTER_DICTIONARIES + i, RT_IPC_BLOCK_BYTES);
        im->blocks[i] = (rt_in){blocks.items, blocks.count * RT_IPC_BLOCK_BYTES, false};
    }
    return rt_ipc_schema_get(rt_fb_child(footer, RT_FOOTER_SCHEMA), &im->base.schema, &im->ids,
                             err);
}

static ramet_status open_stream(importer *im, ramet_error *err) {
    message m = {0};
    im->position = 0;
    ramet_status status = read_message(im, &m, err);
    if (status == RAMET_OK && m.parsed.kind != RT_IPC_SCHEMA)
        status = rt_fail(err, RAMET_CORRUPT, "the Arrow stream does not start with a schema");
    if (status == RAMET_OK)
        status = rt_ipc_schema_get(m.parsed.header, &im->base.schema, &im->ids, err);
    release_message(&m);
    return status;
}

static bool list_dictionaries(importer *im, const rt_type *type, const char *column) {
    if (type->id == RT_DICTIONARY &&
        !rt_vec_push(
            &im->entry_fields,
            (rt_field){.name = column, .type = type->children[0].type, .nullable = true})) {
        return false;
    }
    for (size_t i = 0; i < type->child_count; i++) {
        if (!list_dictionaries(im, type->children[i].type,
                               column ? column : type->children[i].name))
            return false;
    }
    return true;
}

static ramet_status start(importer *im, ramet_error *err) {
    uint8_t magic[RT_IPC_MAGIC_BYTES];
    ramet_status status = read_into(im, sizeof magic, magic, err);
    if (status != RAMET_OK) return status;
    im->has_footer = memcmp(magic, RT_IPC_MAGIC, sizeof magic) == 0;
    status = im->has_footer ? open_file(im, err) : open_stream(im, err);
    if (status != RAMET_OK) return status;
    im->entries = rt_calloc(im->ids.count, sizeof *im->entries);
    return im->entries && list_dictionaries(im, im->base.schema.type, NULL) ? RAMET_OK
                                                                            : rt_no_memory(err);
}

static void destroy_importer(void *object) {
    importer *im = object;
    rt_unref(im->batch);
    rt_unref_array(im->entries, im->ids.count);
    rt_free(im->entry_fields.items);
    rt_free(im->ids.items);
    rt_buffer_release(&im->footer);
    rt_field_release(&im->base.schema);
    rt_unref(im->file);
}

ramet_status rt_ipc_import(rt_file *file, rt_stream **out, ramet_error *err) {
    uint64_t size;
    ramet_status status = file->ops->size(file, &size, err);
    if (status != RAMET_OK) return status;
    importer *im = rt_object_new(sizeof *im, destroy_importer);
    if (!im) return rt_no_memory(err);
    im->base.next = next_batch;
    im->file = rt_ref(file);
    im->size = size;
    status = start(im, err);
    if (status != RAMET_OK) {
        rt_error_prefix(err, "%s", file->name);
        rt_unref(im);
        return status;
    }
    *out = &im->base;
    return RAMET_OK;
}
