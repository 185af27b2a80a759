/* Streams to and from ArrowArrayStream. */
#include "arrow/bridge.h"

#include <errno.h>

#include "arrow/shape.h"

typedef struct {
    rt_stream *stream;
    ramet_status status; /* Of the first failure. */
    bool ended;
    ramet_error error;
} exported_stream;

static int errno_of(ramet_status status) {
    switch (status) {
    case RAMET_OK: return 0;
    case RAMET_INVALID: return EINVAL;
    case RAMET_NO_MEMORY: return ENOMEM;
    case RAMET_UNSUPPORTED: return ENOSYS;
    default: return EIO;
    }
}

static int exported_schema(struct ArrowArrayStream *self, struct ArrowSchema *out) {
    exported_stream *state = self->private_data;
    ramet_status status = rt_field_export(&state->stream->schema, out, &state->error);
    if (status != RAMET_OK) state->status = status;
    return errno_of(status);
}

static int exported_next(struct ArrowArrayStream *self, struct ArrowArray *out) {
    exported_stream *state = self->private_data;
    rt_column *batch = NULL;
    *out = (struct ArrowArray){0};
    if (state->status == RAMET_OK && !state->ended) {
        state->status = state->stream->next(state->stream, &batch, &state->error);
        state->ended = !batch;
    }
    if (state->status == RAMET_OK && batch) {
        state->status = rt_column_export(batch, out, &state->error);
        rt_unref(batch);
    }
    return errno_of(state->status);
}

static const char *exported_error(struct ArrowArrayStream *self) {
    const exported_stream *state = self->private_data;
    return state->status == RAMET_OK ? NULL : state->error.message;
}

static void exported_release(struct ArrowArrayStream *self) {
    exported_stream *state = self->private_data;
    rt_unref(state->stream);
    rt_free(state);
    self->release = NULL;
}

ramet_status rt_stream_export(rt_stream *stream, struct ArrowArrayStream *out, ramet_error *err) {
    exported_stream *state = rt_calloc(1, sizeof *state);
    if (!state) {
        rt_unref(stream);
        return rt_no_memory(err);
    }
    state->stream = stream;
    *out = (struct ArrowArrayStream){exported_schema, exported_next, exported_error,
                                     exported_release, state};
    return RAMET_OK;
}

ramet_status rt_stream_status(const struct ArrowArrayStream *stream) {
    if (!stream || stream->release != exported_release) return RAMET_IO;
    return ((const exported_stream *)stream->private_data)->status;
}

typedef struct {
    rt_stream base;
    struct ArrowArrayStream source;
    bool ended;
} imported_stream;

static ramet_status source_failed(struct ArrowArrayStream *source, int code, ramet_error *err) {
    const char *message = source->get_last_error ? source->get_last_error(source) : NULL;
    if (source->release == exported_release)
        return rt_fail(err, rt_stream_status(source), "%s", message);
    ramet_status status = code == EINVAL   ? RAMET_INVALID
                          : code == ENOMEM ? RAMET_NO_MEMORY
                                           : RAMET_IO;
    return message ? rt_fail(err, status, "the input stream failed: %s", message)
                   : rt_fail(err, status, "the input stream failed with error %d", code);
}

static ramet_status imported_next(rt_stream *base, rt_column **batch, ramet_error *err) {
    imported_stream *stream = (imported_stream *)base;
    while (!stream->ended) {
        struct ArrowArray array = {0};
        int code = stream->source.get_next(&stream->source, &array);
        if (code) return source_failed(&stream->source, code, err);
        stream->ended = !array.release;
        if (stream->ended) break;
        if (array.length) return rt_column_import(base->schema.type, &array, batch, err);
        array.release(&array);
    }
    *batch = NULL;
    return RAMET_OK;
}

static void destroy_imported(void *object) {
    imported_stream *stream = object;
    stream->source.release(&stream->source);
    rt_field_release(&stream->base.schema);
}

/* One of our own streams, taken back. */
typedef struct {
    rt_stream base;
    rt_stream *inner;
} unwrapped_stream;

static ramet_status unwrapped_next(rt_stream *base, rt_column **batch, ramet_error *err) {
    rt_stream *inner = ((unwrapped_stream *)base)->inner;
    for (;;) {
        rt_column *next = NULL;
        ramet_status status = inner->next(inner, &next, err);
        if (status != RAMET_OK) return status;
        if (!next || next->length) return rt_column_finish(next, status, batch);
        rt_unref(next);
    }
}

/* The schema is borrowed from the inner stream. */
static void destroy_unwrapped(void *object) { rt_unref(((unwrapped_stream *)object)->inner); }

static ramet_status unwrap(struct ArrowArrayStream *source, rt_stream **out, ramet_error *err) {
    rt_stream *inner = ((exported_stream *)source->private_data)->stream;
    unwrapped_stream *stream = rt_object_new(sizeof *stream, destroy_unwrapped);
    if (stream) {
        stream->inner = rt_ref(inner);
        stream->base.schema = inner->schema;
        stream->base.next = unwrapped_next;
        *out = &stream->base;
    }
    source->release(source);
    return stream ? RAMET_OK : rt_no_memory(err);
}

static ramet_status import_schema(imported_stream *stream, ramet_error *err) {
    struct ArrowSchema schema = {0};
    int code = stream->source.get_schema(&stream->source, &schema);
    if (code) return source_failed(&stream->source, code, err);
    ramet_status status = rt_field_import(&schema, &stream->base.schema, err);
    if (schema.release) schema.release(&schema);
    if (status == RAMET_OK && stream->base.schema.type->id != RT_STRUCT) {
        return rt_fail(err, RAMET_INVALID,
                       "the stream holds values of type %s, not rows with named columns",
                       rt_type_name(stream->base.schema.type).text);
    }
    return status;
}

ramet_status rt_stream_import(struct ArrowArrayStream *source, rt_stream **out, ramet_error *err) {
    if (!source || !source->release)
        return rt_fail(err, RAMET_INVALID, "the Arrow stream is missing or was released");
    if (source->release == exported_release) {
        const exported_stream *state = source->private_data;
        if (state->status == RAMET_OK && !state->ended) return unwrap(source, out, err);
    }
    imported_stream *stream = rt_object_new(sizeof *stream, destroy_imported);
    if (!stream) {
        source->release(source);
        return rt_no_memory(err);
    }
    stream->source = *source;
    source->release = NULL;
    stream->base.next = imported_next;
    ramet_status status = import_schema(stream, err);
    if (status == RAMET_OK) *out = rt_ref(stream);
    rt_unref(stream);
    return status;
}

typedef struct {
    rt_stream base;
    ramet_next_stream_fn next;
    void *context;
    rt_stream *part; /* NULL after the last. */
    bool drifts;
} chained_stream;

static ramet_status next_part(chained_stream *chain, ramet_error *err) {
    struct ArrowArrayStream source = {0};
    rt_stream *part = NULL;
    int code = chain->next(chain->context, &source);
    if (code) return source_failed(&(struct ArrowArrayStream){0}, code, err);
    ramet_status status = source.release ? rt_stream_import(&source, &part, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    rt_unref(chain->part);
    chain->part = part;
    return RAMET_OK;
}

static ramet_status chained_next(rt_stream *base, rt_column **batch, ramet_error *err) {
    chained_stream *chain = (chained_stream *)base;
    rt_column *given = NULL;
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && chain->part && !given) {
        status = chain->part->next(chain->part, &given, err);
        if (status == RAMET_OK && !given) status = next_part(chain, err);
    }
    if (!given || chain->drifts) return rt_column_finish(given, status, batch);
    const rt_type *type = base->schema.type;
    if (given->type->child_count == type->child_count && rt_type_widens(given->type, type)) {
        status = rt_shape(given, given->length, &base->schema, NULL, batch, err);
    } else {
        status =
            rt_fail(err, RAMET_INVALID, "a batch has the columns %s, but those before it have %s",
                    rt_type_name(given->type).text, rt_type_name(type).text);
    }
    rt_unref(given);
    return status;
}

static void destroy_chained(void *object) {
    chained_stream *chain = object;
    rt_unref(chain->part);
    rt_field_release(&chain->base.schema);
}

ramet_status rt_stream_chain(ramet_next_stream_fn next, void *context, rt_stream **out,
                             ramet_error *err) {
    chained_stream *chain = rt_object_new(sizeof *chain, destroy_chained);
    if (!chain) return rt_no_memory(err);
    chain->base.next = chained_next;
    chain->next = next;
    chain->context = context;
    ramet_status status = next ? next_part(chain, err) : RAMET_OK;
    if (status == RAMET_OK) {
        status = chain->part ? rt_field_copy(&chain->part->schema, &chain->base.schema, err)
                             : rt_fail(err, RAMET_INVALID, "a chain needs at least one stream");
    }
    if (status == RAMET_OK) *out = rt_ref(chain);
    rt_unref(chain);
    return status;
}

void rt_stream_let_drift(rt_stream *stream) {
    if (stream->next == unwrapped_next) stream = ((unwrapped_stream *)stream)->inner;
    if (stream->next == chained_next) ((chained_stream *)stream)->drifts = true;
}

typedef struct {
    rt_stream base;
    size_t count;
    size_t position;
    rt_column *batches[];
} listed_stream;

static ramet_status listed_next(rt_stream *base, rt_column **batch, ramet_error *err) {
    (void)err;
    listed_stream *stream = (listed_stream *)base;
    *batch = stream->position < stream->count ? stream->batches[stream->position++] : NULL;
    return RAMET_OK;
}

static void destroy_listed(void *object) {
    listed_stream *stream = object;
    for (size_t i = stream->position; i < stream->count; i++) rt_unref(stream->batches[i]);
    rt_field_release(&stream->base.schema);
}

ramet_status rt_stream_of(const rt_field *schema, rt_column *const *batches, size_t count,
                          rt_stream **out, ramet_error *err) {
    listed_stream *stream = rt_object_new(sizeof *stream + count * sizeof *batches, destroy_listed);
    if (!stream) return rt_no_memory(err);
    stream->base.next = listed_next;
    stream->count = count;
    for (size_t i = 0; i < count; i++) stream->batches[i] = rt_ref(batches[i]);
    ramet_status status = rt_field_copy(schema, &stream->base.schema, err);
    if (status == RAMET_OK) *out = rt_ref(stream);
    rt_unref(stream);
    return status;
}
