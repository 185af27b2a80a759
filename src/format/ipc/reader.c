/* An IPC segment, open. It works from our index alone, and never parses Arrow's metadata. */
#include "format/format.h"
#include "format/ipc/rows.h"
#include "format/ipc/zones.h"

enum { MIN_GROUP_BYTES = 2, MIN_CHUNK_BYTES = sizeof(rt_digest) + 5 };

typedef struct {
    rt_format_reader base;
    rt_ipc_source source;
    rt_buffer footer;
    rt_ipc_chunk *chunks;
} reader;

/* A chunk that a caller named. */
typedef struct {
    rt_ipc_source source;
    const rt_ipc_chunk *chunk;
    const rt_type *type;
    uint64_t rows;
} target;

/* Also checks that the chunk has the rows `first` to `first + count`. */
static ramet_status find_target(rt_format_reader *base, rt_chunk chunk, size_t first, size_t count,
                                target *out, ramet_error *err) {
    const reader *r = (reader *)base;
    const rt_type *schema = base->schema.type;
    if (chunk.group < base->group_count && chunk.column < schema->child_count) {
        *out = (target){r->source, &r->chunks[chunk.group * schema->child_count + chunk.column],
                        schema->children[chunk.column].type,
                        base->group_starts[chunk.group + 1] - base->group_starts[chunk.group]};
        if (chunk.preloaded) out->source.file = chunk.preloaded;
        if (first <= out->rows && count <= out->rows - first) return RAMET_OK;
    }
    return rt_fail(err, RAMET_INVALID, "%s has no rows %zu to %zu in column %zu of group %zu",
                   r->source.file->name, first, first + count, chunk.column, chunk.group);
}

static ramet_status read_stretch(rt_format_reader *base, rt_chunk chunk, size_t first, size_t count,
                                 rt_column **out, ramet_error *err) {
    target t;
    ramet_status status = find_target(base, chunk, first, count, &t, err);
    if (status != RAMET_OK) return status;
    rt_ipc_runs runs = {&(rt_ipc_run){first, count}, count > 0, count};
    return rt_ipc_read_rows(&t.source, t.chunk, t.type, t.rows, runs, out, err);
}

static ramet_status take_rows(rt_format_reader *base, rt_chunk chunk, const uint32_t *rows,
                              size_t count, rt_column **out, ramet_error *err) {
    if (count <= 1) return read_stretch(base, chunk, count ? rows[0] : 0, count, out, err);
    target t;
    ramet_status status = find_target(base, chunk, rows[count - 1], 1, &t, err);
    if (status != RAMET_OK) return status;
    rt_ipc_run *items = rt_malloc_array(count, sizeof *items);
    if (!items) return rt_no_memory(err);
    rt_ipc_runs runs = {0};
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (i && rows[i] <= rows[i - 1])
            status = rt_fail(err, RAMET_INVALID, "the rows to take do not ascend");
        rt_ipc_runs_add(&runs, items, rows[i], 1);
    }
    if (status == RAMET_OK)
        status = rt_ipc_read_rows(&t.source, t.chunk, t.type, t.rows, runs, out, err);
    rt_free(items);
    return status;
}

static ramet_status find_page(rt_format_reader *base, rt_chunk chunk, size_t row, size_t *first,
                              size_t *count, ramet_error *err) {
    target t;
    ramet_status status = find_target(base, chunk, row, 1, &t, err);
    if (status != RAMET_OK) return status;
    *first = row - row % t.chunk->page_rows;
    *count = RT_MIN(t.chunk->page_rows, t.rows - *first);
    return RAMET_OK;
}

static ramet_status read_zones(rt_format_reader *base, rt_chunk chunk, bool per_page,
                               rt_arena *arena, rt_zone **zones, size_t *count, ramet_error *err) {
    target t;
    ramet_status status = find_target(base, chunk, 0, 0, &t, err);
    if (status != RAMET_OK) return status;
    rt_bytes encoded = t.chunk->zone;
    rt_buffer fetched = {0};
    per_page = per_page && t.chunk->page_rows < t.rows;
    if (per_page) {
        rt_ipc_span span = t.chunk->page_zones;
        rt_ipc_runs runs = {&(rt_ipc_run){0, span.len}, span.len > 0, span.len};
        status = rt_ipc_fetch(&(rt_ipc_fetcher){&t.source, t.chunk->span, {0}}, span.offset, runs,
                              (rt_ipc_items){1, 0}, &fetched, err);
        if (status != RAMET_OK) return status;
        encoded = (rt_bytes){fetched.data, fetched.len};
    }
    status = rt_ipc_zones_decode(encoded, t.type, t.rows, per_page ? t.chunk->page_rows : t.rows,
                                 arena, zones, count, err);
    if (status == RAMET_CORRUPT) rt_error_prefix(err, "%s", t.source.file->name);
    rt_buffer_release(&fetched);
    return status;
}

static ramet_status check_file(rt_format_reader *base, ramet_error *err) {
    return rt_ipc_check_blocks(&((reader *)base)->source, err);
}

static void find_ranges(rt_format_reader *base, rt_chunk chunk, rt_range out[2]) {
    target t;
    out[0] = out[1] = (rt_range){0};
    if (find_target(base, chunk, 0, 0, &t, NULL) == RAMET_OK)
        out[0] = rt_ipc_cover(&t.source, t.chunk->span);
}

static const struct rt_format_reader_ops reader_ops = {
    read_stretch, take_rows, find_page, read_zones, check_file, find_ranges, NULL};

static void destroy_reader(void *object) {
    reader *r = object;
    rt_field_release(&r->base.schema);
    rt_free((void *)r->base.group_starts);
    rt_free((void *)r->base.digests);
    rt_free(r->chunks);
    rt_buffer_release(&r->footer);
    rt_unref(r->source.file);
}

static ramet_status parse_groups(reader *r, rt_in *in, ramet_error *err) {
    size_t columns = r->base.schema.type->child_count;
    size_t groups = rt_get_count(in, MIN_GROUP_BYTES + columns * MIN_CHUNK_BYTES);
    uint64_t *starts = rt_calloc(groups + 1, sizeof *starts);
    rt_digest *digests = rt_calloc(groups * columns, sizeof *digests);
    r->chunks = rt_calloc(groups * columns, sizeof *r->chunks);
    r->base.group_count = groups;
    r->base.group_starts = starts;
    r->base.digests = digests;
    if (!starts || !digests || !r->chunks) return rt_no_memory(err);
    for (size_t group = 0; group < groups && !in->failed; group++) {
        uint64_t rows = rt_get_varint(in);
        uint64_t offset = rt_get_varint(in);
        if (!rows || rows > UINT32_MAX || offset > r->source.size || offset % 8) rt_in_fail(in);
        starts[group + 1] = starts[group] + rows;
        for (size_t i = group * columns; i < (group + 1) * columns; i++) {
            rt_ipc_index_get_chunk(in, (rt_ipc_span){offset, r->source.size - offset},
                                   &r->chunks[i], &digests[i]);
        }
    }
    atomic_init(&r->base.footprint, sizeof *r + rt_buffer_footprint(&r->footer) +
                                        groups * sizeof *starts + columns * sizeof(rt_field) +
                                        groups * columns * (sizeof *digests + sizeof *r->chunks));
    return rt_in_status(in, "its index", err);
}

static ramet_status parse_index(reader *r, ramet_error *err) {
    rt_in in = {r->footer.data, r->footer.len, false};
    rt_bytes magic = rt_str(RT_IPC_INDEX_MAGIC);
    if (!rt_bytes_equal(rt_get(&in, magic.len), magic))
        return rt_fail(err, RAMET_CORRUPT, "it is not an Arrow segment");
    uint32_t version = rt_get_u32(&in);
    if (version != RT_IPC_INDEX_VERSION) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "its index has version %" PRIu32 "; upgrade Ramet to read it", version);
    }
    uint64_t blocks =
        r->source.size / RT_IPC_CHECKED_BYTES + (r->source.size % RT_IPC_CHECKED_BYTES != 0);
    r->source.checksums = rt_get(&in, blocks * sizeof(uint32_t)).data;
    ramet_status status = rt_field_decode(&in, &r->base.schema, err);
    if (status != RAMET_OK) return status;
    if (r->base.schema.type->id != RT_STRUCT)
        return rt_fail(err, RAMET_CORRUPT, "its schema is no struct");
    return parse_groups(r, &in, err);
}

ramet_status rt_ipc_reader_open(rt_file *file, const rt_fingerprint *fingerprint,
                                rt_format_reader **out, ramet_error *err) {
    reader *r = rt_object_new(sizeof *r, destroy_reader);
    if (!r) return rt_no_memory(err);
    r->base.ops = &reader_ops;
    r->base.file = file;
    r->source = (rt_ipc_source){.file = rt_ref(file),
                                .size = fingerprint->size - fingerprint->footer_bytes};
    ramet_status status = rt_file_read_footer(file, fingerprint, &r->footer, err);
    if (status == RAMET_OK) {
        status = parse_index(r, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s", file->name);
    }
    if (status != RAMET_OK) {
        rt_unref(r);
        return status;
    }
    *out = &r->base;
    return RAMET_OK;
}
