#include "segment/segment.h"

static void destroy_segment(void *object) {
    rt_segment *segment = object;
    rt_key_index_release(&segment->keys);
    rt_arena_release(&segment->arena);
}

static void *copy_array(rt_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = rt_arena_alloc(arena, count, size);
    if (copy) rt_copy(copy, items, count * size);
    return copy;
}

ramet_status rt_segment_new(const rt_segment *description, rt_segment **out, ramet_error *err) {
    rt_segment *segment = rt_object_new(sizeof *segment, destroy_segment);
    if (!segment) return rt_no_memory(err);
    rt_arena *arena = &segment->arena;
    rt_segment_file *files =
        copy_array(arena, description->files, description->file_count, sizeof *files);
    segment->id = description->id;
    segment->rows = description->rows;
    segment->file_count = description->file_count;
    segment->files = files;
    segment->sidecar_count = description->sidecar_count;
    segment->sidecars = copy_array(arena, description->sidecars, description->sidecar_count,
                                   sizeof *segment->sidecars);
    bool copied = files && segment->sidecars;
    for (size_t i = 0; copied && i < segment->file_count; i++) {
        files[i].column_ids =
            copy_array(arena, files[i].column_ids, files[i].column_count, sizeof(uint64_t));
        copied = files[i].column_ids;
    }
    ramet_status status =
        copied ? rt_key_index_copy(&description->keys, &segment->keys, err) : rt_no_memory(err);
    if (status == RAMET_OK) *out = rt_ref(segment);
    rt_unref(segment);
    return status;
}

bool rt_segment_file_has(const rt_segment_file *file, uint64_t column, size_t *index) {
    for (*index = 0; file && *index < file->column_count; ++*index) {
        if (file->column_ids[*index] == column) return true;
    }
    return false;
}

bool rt_segment_has_column(const rt_segment *segment, uint64_t column) {
    for (size_t i = 0, index; i < segment->file_count; i++) {
        if (rt_segment_file_has(&segment->files[i], column, &index)) return true;
    }
    return false;
}

const rt_segment_file *rt_segment_supplier(const rt_segment *segment, uint64_t column, uint32_t row,
                                           size_t *index, uint32_t *end) {
    *end = segment->rows;
    for (size_t i = segment->file_count; i-- > 0;) {
        const rt_segment_file *file = &segment->files[i];
        uint32_t file_end = rt_segment_file_end(segment, file);
        if (file_end <= row || file->first >= *end) continue;
        if (!rt_segment_file_has(file, column, index) && (column != 0 || !file->stamp)) continue;
        *end = RT_MIN(*end, file->first > row ? file->first : file_end);
        if (file->first <= row) return file;
    }
    return NULL;
}

const rt_column_sidecar *rt_segment_sidecar_named(const rt_segment *segment, uint64_t column,
                                                  rt_sidecar_name name) {
    for (size_t i = 0; i < segment->sidecar_count; i++) {
        const rt_column_sidecar *sidecar = &segment->sidecars[i];
        if (sidecar->column == column && sidecar->kind == name.kind &&
            sidecar->variant == name.variant) {
            return sidecar;
        }
    }
    return NULL;
}

const rt_column_sidecar *rt_segment_sidecar(const rt_segment *segment, uint64_t column,
                                            rt_file_kind kind) {
    return rt_segment_sidecar_named(segment, column, (rt_sidecar_name){kind, 0});
}

const rt_column_sidecar *rt_segment_index(const rt_segment *segment, uint64_t column,
                                          rt_index index) {
    return rt_segment_sidecar_named(segment, column, rt_index_sidecar(&index));
}

bool rt_segment_lacks_index(const rt_segment *segment, uint64_t column, const rt_index *index) {
    const rt_index_kind *kind = rt_index_served(index);
    return kind && kind->builder_new &&
           !(segment && rt_segment_sidecar_named(segment, column, rt_index_sidecar(index)));
}

bool rt_sidecar_is_wanted(const rt_column_sidecar *sidecar, const rt_indexes *indexes) {
    for (size_t i = 0; i < rt_indexes_count(indexes); i++) {
        rt_sidecar_name name = rt_index_sidecar(&indexes->items[i]);
        if (name.kind == sidecar->kind && name.variant == sidecar->variant) return true;
    }
    return sidecar->kind == RT_FILE_PAYLOADS;
}

bool rt_segment_relies_on(const rt_segment *segment, rt_id file, uint64_t column, uint32_t first,
                          uint32_t count) {
    size_t index;
    for (uint32_t row = first; row < RT_MIN(first + count, segment->rows);) {
        const rt_segment_file *supplier = rt_segment_supplier(segment, column, row, &index, &row);
        if (supplier && rt_id_equal(supplier->file.id, file)) return true;
    }
    return false;
}

static bool supplies_cell(const rt_segment *segment, const rt_segment_file *file) {
    uint32_t rows = rt_segment_file_end(segment, file) - file->first;
    for (size_t i = 0; i < file->column_count + !!file->stamp; i++) {
        uint64_t column = i < file->column_count ? file->column_ids[i] : 0;
        if (rt_segment_relies_on(segment, file->file.id, column, file->first, rows)) return true;
    }
    return false;
}

ramet_status rt_segment_extend(const rt_segment *segment, const rt_segment_file *file,
                               const rt_column_sidecar *sidecars, size_t sidecar_count,
                               rt_segment **out, ramet_error *err) {
    rt_segment_file *files = rt_malloc_array(segment->file_count + 1, sizeof *files);
    rt_column_sidecar *kept = rt_malloc_array(segment->sidecar_count + sidecar_count, sizeof *kept);
    rt_segment copy = {.id = segment->id,
                       .rows = segment->rows,
                       .keys = segment->keys,
                       .files = files,
                       .sidecars = kept,
                       .sidecar_count = sidecar_count};
    ramet_status status = files && kept ? RAMET_OK : rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    rt_copy(files, segment->files, segment->file_count * sizeof *files);
    if (file) files[segment->file_count] = *file;
    /* Only later files count against one, so this can go on while the list closes up. */
    rt_segment all = {
        .rows = copy.rows, .files = files, .file_count = segment->file_count + !!file};
    for (size_t i = 0; i < all.file_count; i++) {
        if (supplies_cell(&all, &files[i])) files[copy.file_count++] = files[i];
    }
    rt_copy(kept, sidecars, sidecar_count * sizeof *kept);
    for (size_t i = 0, index; i < segment->sidecar_count; i++) {
        const rt_column_sidecar *old = &segment->sidecars[i];
        if (!rt_segment_file_has(file, old->column, &index) &&
            !rt_segment_sidecar_named(&copy, old->column,
                                      (rt_sidecar_name){old->kind, old->variant})) {
            kept[copy.sidecar_count++] = *old;
        }
    }
    status = rt_segment_new(&copy, out, err);
done:
    rt_free(kept);
    rt_free(files);
    return status;
}

ramet_status rt_segment_restamp(const rt_segment *segment, uint64_t stamp, rt_segment **out,
                                ramet_error *err) {
    ramet_status status = rt_segment_new(segment, out, err);
    for (size_t i = 0; i < segment->file_count && status == RAMET_OK; i++) {
        ((rt_segment_file *)(*out)->files)[i].stamp = stamp;
    }
    return status;
}

bool rt_segment_has_ranges(const rt_segment *segment) {
    for (size_t i = 0; i < segment->file_count; i++) {
        if (segment->files[i].rows || segment->files[i].stamp) return true;
    }
    return false;
}

bool rt_segment_has_index_records(const rt_segment *segment) {
    for (size_t i = 0; i < segment->sidecar_count; i++) {
        if (segment->sidecars[i].kind == RT_FILE_INDEX) return true;
    }
    return false;
}

void rt_segment_encode(const rt_segment *segment, rt_buf *out) {
    rt_put_id(out, segment->id);
    rt_put_varint(out, segment->rows);
    bool ranged = rt_segment_has_ranges(segment);
    if (ranged) rt_put_varint(out, 0);
    rt_put_varint(out, segment->file_count);
    for (size_t i = 0; i < segment->file_count; i++) {
        const rt_segment_file *file = &segment->files[i];
        rt_file_ref_encode(&file->file, out);
        rt_put_varint(out, file->column_count);
        rt_put(out, file->column_ids, file->column_count * sizeof(uint64_t));
        if (!ranged) continue;
        rt_put_varint(out, file->first);
        rt_put_varint(out, rt_segment_file_end(segment, file) - file->first);
        rt_put_u64(out, file->stamp);
    }
    rt_put_varint(out, segment->sidecar_count);
    for (size_t i = 0; i < segment->sidecar_count; i++) {
        const rt_column_sidecar *sidecar = &segment->sidecars[i];
        rt_put_u64(out, sidecar->column);
        rt_put_u8(out, (uint8_t)sidecar->kind);
        if (sidecar->kind == RT_FILE_INDEX) rt_put_u64(out, sidecar->variant);
        rt_put_u8(out, sidecar->written);
        if (!sidecar->written) continue;
        rt_file_ref_encode(&sidecar->sidecar.file, out);
        rt_put_varint(out, sidecar->sidecar.first_row);
    }
    rt_key_index_encode(&segment->keys, out);
}

static void decode_range(rt_in *in, const rt_segment *segment, rt_segment_file *file) {
    uint64_t first = rt_get_varint(in);
    uint64_t rows = rt_get_varint(in);
    if (first >= segment->rows || rows == 0 || rows > segment->rows - first) rt_in_fail(in);
    file->first = (uint32_t)first;
    file->rows = rows == segment->rows ? 0 : (uint32_t)rows;
    file->stamp = rt_get_u64(in);
}

static bool decode_files(rt_in *in, rt_segment *segment) {
    size_t count = rt_get_count(in, sizeof(rt_id));
    bool ranged = count == 0;
    if (ranged) count = rt_get_count(in, sizeof(rt_id));
    rt_segment_file *files = rt_arena_alloc(&segment->arena, count, sizeof *files);
    if (!files) return false;
    if (count == 0) rt_in_fail(in);
    for (size_t i = 0; i < count; i++) {
        files[i].file = rt_file_ref_decode(in);
        if (files[i].file.kind > RT_FILE_ARROW) rt_in_fail(in);
        files[i].column_count = rt_get_count(in, sizeof(uint64_t));
        rt_bytes ids = rt_get(in, files[i].column_count * sizeof(uint64_t));
        files[i].column_ids = (const uint64_t *)rt_arena_copy(&segment->arena, ids);
        if (!files[i].column_ids) return false;
        if (ranged) decode_range(in, segment, &files[i]);
    }
    segment->files = files;
    segment->file_count = count;
    return true;
}

static bool decode_sidecars(rt_in *in, rt_segment *segment) {
    size_t count = rt_get_count(in, sizeof(uint64_t));
    rt_column_sidecar *sidecars = rt_arena_alloc(&segment->arena, count, sizeof *sidecars);
    if (!sidecars) return false;
    for (rt_column_sidecar *sidecar = sidecars; sidecar < sidecars + count; sidecar++) {
        sidecar->column = rt_get_u64(in);
        sidecar->kind = rt_get_u8(in);
        if (sidecar->kind == RT_FILE_INDEX) {
            sidecar->variant = rt_get_u64(in);
        } else if (sidecar->kind < RT_FILE_SECONDARY || sidecar->kind > RT_FILE_PAYLOADS) {
            rt_in_fail(in);
        }
        sidecar->written = rt_get_u8(in);
        if (!sidecar->written) continue;
        sidecar->sidecar.file = rt_file_ref_decode(in);
        sidecar->sidecar.first_row = rt_get_varint(in);
        if (sidecar->sidecar.file.kind != sidecar->kind) rt_in_fail(in);
    }
    segment->sidecars = sidecars;
    segment->sidecar_count = count;
    return true;
}

ramet_status rt_segment_decode(rt_in *in, rt_segment **out, ramet_error *err) {
    rt_segment *segment = rt_object_new(sizeof *segment, destroy_segment);
    if (!segment) return rt_no_memory(err);
    segment->id = rt_get_id(in);
    uint64_t rows = rt_get_varint(in);
    if (rows == 0 || rows > INT32_MAX) rt_in_fail(in);
    segment->rows = (uint32_t)rows;
    ramet_status status = decode_files(in, segment) && decode_sidecars(in, segment)
                              ? rt_in_status(in, "a segment's description", err)
                              : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_key_index_decode(in, &segment->keys, err);
    if (status == RAMET_OK) *out = rt_ref(segment);
    rt_unref(segment);
    return status;
}

uint64_t rt_segment_bytes(const rt_segment *segment) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < segment->file_count; i++)
        bytes += segment->files[i].file.fingerprint.size;
    return bytes;
}

ramet_status rt_segment_each_file(const rt_segment *segment, rt_file_ref_fn visit, void *context,
                                  ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < segment->file_count && status == RAMET_OK; i++) {
        status = visit(context, &segment->files[i].file, err);
    }
    if (status == RAMET_OK && segment->keys.has_sidecar) {
        status = visit(context, &segment->keys.sidecar.file, err);
    }
    for (size_t i = 0; i < segment->sidecar_count && status == RAMET_OK; i++) {
        const rt_column_sidecar *sidecar = &segment->sidecars[i];
        if (sidecar->written) status = visit(context, &sidecar->sidecar.file, err);
    }
    return status;
}
