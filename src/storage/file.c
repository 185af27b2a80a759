/* Reads that work on any file, and a sink that needs no back end. */
#include <stdlib.h>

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

ramet_status rt_file_cut_off(const rt_file *file, uint64_t offset, size_t len, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s ends before the %zu bytes at offset %" PRIu64,
                   file->name, len, offset);
}

static ramet_status plan_spans(span_job *job, const rt_range *ranges, size_t count,
                               ramet_error *err) {
    span *last = NULL;
    for (const rt_range *range = ranges; range < ranges + count; range++) {
        if (range->len == 0) continue;
        uint64_t end = range->offset + range->len;
        if (end < range->offset) return rt_file_cut_off(job->file, range->offset, range->len, err);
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

ramet_status rt_file_read_footer(rt_file *file, const rt_fingerprint *fingerprint, rt_buffer *out,
                                 ramet_error *err) {
    if (fingerprint->footer_bytes > fingerprint->size) {
        return rt_fail(err, RAMET_CORRUPT, "the footer of %s is longer than the file", file->name);
    }
    rt_buffer footer = {0};
    ramet_status status = rt_buffer_new(fingerprint->footer_bytes, &footer, err);
    if (status != RAMET_OK) return status;
    status = file->ops->read(file, fingerprint->size - footer.len, footer.len, footer.data, err);
    if (status == RAMET_OK &&
        !rt_digest_equal(rt_hash128(footer.data, footer.len), fingerprint->digest)) {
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
    rt_file *source;
    size_t count;
    rt_range held[];
} preloaded_file;

static ramet_status preloaded_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                   ramet_error *err) {
    const preloaded_file *self = (preloaded_file *)file;
    for (const rt_range *held = self->held; held < self->held + self->count; held++) {
        uint64_t within = offset - held->offset;
        if (offset < held->offset || within > held->len || len > held->len - within) continue;
        rt_copy(dst, (const uint8_t *)held->dst + within, len);
        return RAMET_OK;
    }
    return self->source->ops->read(self->source, offset, len, dst, err);
}

static ramet_status preloaded_size(rt_file *file, uint64_t *size, ramet_error *err) {
    rt_file *source = ((preloaded_file *)file)->source;
    return source->ops->size(source, size, err);
}

static void preloaded_destroy(void *object) {
    preloaded_file *self = object;
    for (size_t i = 0; i < self->count; i++) rt_free(self->held[i].dst);
    rt_unref(self->source);
}

static ramet_status preload_span(void *context, size_t index, ramet_error *err) {
    preloaded_file *self = context;
    rt_range *held = &self->held[index];
    if (!(held->dst = rt_malloc(held->len))) return rt_no_memory(err);
    return self->source->ops->read(self->source, held->offset, held->len, held->dst, err);
}

static int compare_ranges(const void *a, const void *b) {
    uint64_t left = ((const rt_range *)a)->offset;
    uint64_t right = ((const rt_range *)b)->offset;
    return (left > right) - (left < right);
}

ramet_status rt_file_preload(rt_file *file, rt_range *ranges, size_t count, rt_file **out,
                             ramet_error *err) {
    static const struct rt_file_ops ops = {preloaded_read, preloaded_size};
    preloaded_file *self =
        rt_object_new(sizeof *self + count * sizeof *self->held, preloaded_destroy);
    if (!self) return rt_no_memory(err);
    self->file.ops = &ops;
    self->file.name = file->name;
    self->source = rt_ref(file);
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    span_job job = {.file = file};
    ramet_status status = plan_spans(&job, ranges, count, err);
    for (; self->count < job.spans.count; self->count++) {
        const span *part = &job.spans.items[self->count];
        uint64_t start = part->ranges->offset;
        self->held[self->count] = (rt_range){start, part->end - start, NULL};
    }
    rt_free(job.spans.items);
    if (status == RAMET_OK) status = rt_parallel(RT_POOL_IO, self->count, preload_span, self, err);
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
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
