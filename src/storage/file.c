/* Reads that work on any file, and the file and sink that need no back end. */
#include "storage/storage.h"

enum {
    JOIN_GAP_BYTES = 256 << 10, /* Skipping less than this is not worth another request. */
    JOIN_SPAN_BYTES = 8 << 20   /* Beyond this, parallel requests beat one long one. */
};

/* Adjacent ranges that one request fetches. */
typedef struct {
    const rt_range *ranges;
    size_t count;
    uint64_t end;
} span;

typedef struct {
    rt_file *file;
    RT_VEC(span) spans;
} span_job;

static ramet_status read_span(void *context, size_t index, ramet_error *err) {
    const span_job *job = context;
    const span *part = &job->spans.items[index];
    rt_file *file = job->file;
    uint64_t start = part->ranges->offset;
    size_t len = part->end - start;
    if (part->count == 1) return file->ops->read(file, start, len, part->ranges->dst, err);
    uint8_t *joined = rt_malloc(len);
    if (!joined) return rt_no_memory(err);
    ramet_status status = file->ops->read(file, start, len, joined, err);
    for (size_t i = 0; status == RAMET_OK && i < part->count; i++) {
        const rt_range *range = &part->ranges[i];
        if (range->len) memcpy(range->dst, joined + (range->offset - start), range->len);
    }
    rt_free(joined);
    return status;
}

static bool joins(const span *part, const rt_range *range) {
    uint64_t start = part->ranges->offset;
    return range->offset >= start && range->offset + range->len - start <= JOIN_SPAN_BYTES &&
           range->offset - RT_MIN(range->offset, part->end) <= JOIN_GAP_BYTES;
}

static ramet_status cut_off(const rt_file *file, uint64_t offset, size_t len, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s ends before the %zu bytes at offset %" PRIu64,
                   file->name, len, offset);
}

static ramet_status plan_spans(span_job *job, const rt_range *ranges, size_t count,
                               ramet_error *err) {
    span *last = NULL;
    for (const rt_range *range = ranges; range < ranges + count; range++) {
        if (range->len == 0) continue;
        uint64_t end = range->offset + range->len;
        if (end < range->offset) return cut_off(job->file, range->offset, range->len, err);
        if (last && joins(last, range)) {
            last->count = (size_t)(range - last->ranges) + 1;
            last->end = RT_MAX(last->end, end);
        } else {
            if (!rt_vec_push(&job->spans, (span){range, 1, end})) return rt_no_memory(err);
            last = &job->spans.items[job->spans.count - 1];
        }
    }
    return RAMET_OK;
}

ramet_status rt_file_read_ranges(rt_file *file, const rt_range *ranges, size_t count,
                                 ramet_error *err) {
    ramet_status status = RAMET_OK;
    if (!file->remote || count == 0) {
        for (size_t i = 0; status == RAMET_OK && i < count; i++) {
            status = file->ops->read(file, ranges[i].offset, ranges[i].len, ranges[i].dst, err);
        }
        return status;
    }
    span_job job = {.file = file};
    status = plan_spans(&job, ranges, count, err);
    if (status == RAMET_OK) status = rt_parallel(RT_POOL_IO, job.spans.count, read_span, &job, err);
    rt_free(job.spans.items);
    return status;
}

ramet_status rt_file_read_footer(rt_file *file, const rt_seal *seal, rt_buffer *out,
                                 ramet_error *err) {
    if (seal->footer_bytes > seal->size) {
        return rt_fail(err, RAMET_CORRUPT, "the footer of %s is longer than the file", file->name);
    }
    rt_buffer footer = {0};
    ramet_status status = rt_buffer_new(seal->footer_bytes, &footer, err);
    if (status != RAMET_OK) return status;
    status = file->ops->read(file, seal->size - footer.len, footer.len, footer.data, err);
    if (status == RAMET_OK && !rt_digest_equal(rt_hash128(footer.data, footer.len), seal->digest)) {
        status = rt_fail(err, RAMET_CORRUPT, "the footer of %s fails its checksum", file->name);
    }
    if (status != RAMET_OK) {
        rt_buffer_release(&footer);
        return status;
    }
    *out = footer;
    return RAMET_OK;
}

typedef struct {
    rt_file file;
    rt_buffer bytes;
    char name[];
} memory_file;

static ramet_status memory_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                ramet_error *err) {
    const rt_buffer *bytes = &((memory_file *)file)->bytes;
    if (offset > bytes->len || len > bytes->len - offset) return cut_off(file, offset, len, err);
    if (len) memcpy(dst, bytes->data + offset, len);
    return RAMET_OK;
}

static ramet_status memory_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((memory_file *)file)->bytes.len;
    return RAMET_OK;
}

static void memory_destroy(void *object) { rt_buffer_release(&((memory_file *)object)->bytes); }

ramet_status rt_memory_file(const rt_buffer *bytes, const char *name, rt_file **out,
                            ramet_error *err) {
    static const struct rt_file_ops ops = {memory_read, memory_size};
    size_t name_bytes = strlen(name) + 1;
    memory_file *self = rt_object_new(sizeof *self + name_bytes, memory_destroy);
    if (!self) return rt_no_memory(err);
    self->file.ops = &ops;
    self->file.name = memcpy(self->name, name, name_bytes);
    self->bytes = rt_buffer_slice(bytes, 0, bytes->len);
    *out = &self->file;
    return RAMET_OK;
}

typedef struct {
    rt_sink sink;
    ramet_write_fn write;
    void *context;
} callback_sink;

static ramet_status callback_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    const callback_sink *self = (callback_sink *)sink;
    int code = len ? self->write(self->context, src, len) : 0;
    if (code) return rt_fail(err, RAMET_IO, "cannot write the output: %s", strerror(code));
    sink->size += len;
    return RAMET_OK;
}

static ramet_status callback_finish(rt_sink *sink, ramet_error *err) {
    (void)sink;
    (void)err;
    return RAMET_OK;
}

ramet_status rt_callback_sink(ramet_write_fn write, void *context, rt_sink **out,
                              ramet_error *err) {
    static const struct rt_sink_ops ops = {callback_write, callback_finish};
    callback_sink *self = rt_object_new(sizeof *self, NULL);
    if (!self) return rt_no_memory(err);
    self->sink.ops = &ops;
    self->write = write;
    self->context = context;
    *out = &self->sink;
    return RAMET_OK;
}
