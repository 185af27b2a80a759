/* Descriptors over objects that exist already: external references, and adopted objects. Naming an
 * object in a write is the user's permission to read that object, and nothing beside it. */
#include "base/text.h"
#include "blob/location.h"
#include "blob/writer.h"

/* Binds `folder` and points `blob` at `location`, which lies under it. The path is in `arena`. */
static ramet_status bind_object(rt_staging *staging, const char *location, const char *folder,
                                rt_arena *arena, rt_descriptor *blob, ramet_error *err) {
    if (!rt_utf8_valid(rt_str(location))) {
        return rt_fail(err, RAMET_INVALID, "cannot refer to %s: its name is not UTF-8", location);
    }
    const char *path = rt_arena_copy(arena, rt_str(rt_location_within(location, folder)));
    if (!path) return rt_no_memory(err);
    blob->path = rt_str(path);
    ramet_status status = rt_bases_allow(staging->bases, location, err);
    if (status != RAMET_OK) return status;
    return rt_staging_bind(staging, *folder ? folder : "/", &blob->base, err);
}

static ramet_status open_range(const rt_bases *bases, const rt_descriptor *blob,
                               const rt_reference *reference, rt_extent *extent, bool *whole,
                               ramet_error *err) {
    ramet_status status = rt_extent_open(bases, blob, extent, err);
    if (status != RAMET_OK) return status;
    return rt_extent_narrow(extent, reference->position, reference->size, whole, err);
}

ramet_status rt_refer_external(rt_blob_writer *writer, const rt_reference *reference,
                               rt_descriptor *out, ramet_error *err) {
    char *location;
    ramet_status status = rt_location_resolve(reference->location, &location, err);
    if (status != RAMET_OK) return status;
    rt_descriptor blob = {.kind = RT_BLOB_EXTERNAL};
    rt_extent extent = {0};
    const char *slash = strrchr(location, '/');
    char *folder = rt_strndup(location, slash ? (size_t)(slash - location) : 0);
    if (!folder) {
        status = rt_no_memory(err);
    } else if (!slash || (slash > location && slash[-1] == '/')) {
        status = rt_fail(err, RAMET_INVALID, "%s names no object", reference->location);
    } else if (rt_location_within(location, writer->staging->bases->storage->uri)) {
        /* Cleanup could not tell it from a payload that is no longer needed. */
        status = rt_fail(err, RAMET_INVALID,
                         "%s is inside the store; an external object lies outside it", location);
    } else {
        status = bind_object(writer->staging, location, folder, &writer->scratch, &blob, err);
    }
    if (status == RAMET_OK) {
        status = open_range(writer->staging->bases, &blob, reference, &extent, NULL, err);
    }
    if (status == RAMET_OK) {
        blob.position = extent.position;
        blob.size = extent.size;
        writer->staging->uses_external = true;
        *out = blob;
    }
    rt_unref(extent.file);
    rt_free(folder);
    rt_free(location);
    return status;
}

static ramet_status link_object(rt_blob_writer *writer, const char *location, rt_descriptor *blob,
                                ramet_error *err) {
    rt_storage *storage = writer->staging->bases->storage;
    if (storage->remote || rt_location_is_uri(location)) return RAMET_UNSUPPORTED;
    rt_file_path *path = rt_arena_alloc(&writer->paths, 1, sizeof *path);
    if (!path) return rt_no_memory(err);
    rt_file_ref ref;
    ramet_status status = rt_staging_name(writer->staging, RT_FILE_BLOB, &ref, err);
    if (status != RAMET_OK) return status;
    *path = rt_file_path_of(RT_FILE_BLOB, ref.id);
    blob->base = ref.base;
    blob->path = rt_str(path->text);
    status = storage->ops->link(storage, location, path->text, err);
    if (status == RAMET_UNSUPPORTED) (void)rt_staging_remove(writer->staging, path->text, NULL);
    return status;
}

/* Sets the base and path under which this write knows the object. */
static ramet_status adopt_object(rt_blob_writer *writer, const char *location, const char *folder,
                                 rt_descriptor *out, ramet_error *err) {
    uint64_t *slot = rt_map_insert(&writer->adopted, rt_str(location), NULL);
    if (!slot) return rt_no_memory(err);
    if (!*slot) {
        rt_descriptor *blob = rt_arena_alloc(&writer->paths, 1, sizeof *blob);
        if (!blob) return rt_no_memory(err);
        blob->kind = RT_BLOB_PACKED;
        ramet_status status = link_object(writer, location, blob, err);
        if (status == RAMET_UNSUPPORTED) {
            status = bind_object(writer->staging, location, folder, &writer->paths, blob, err);
        }
        if (status != RAMET_OK) return status;
        *slot = (uintptr_t)blob;
    }
    *out = *(const rt_descriptor *)(uintptr_t)*slot;
    return RAMET_OK;
}

ramet_status rt_refer_adopted(rt_blob_writer *writer, const rt_reference *reference,
                              const char *folder, bool text, rt_descriptor *out, ramet_error *err) {
    char *location = NULL;
    char *root = NULL;
    rt_block_summer summer = {0};
    rt_source source = {.text = text, .buffer = &writer->buffer, .summer = &summer};
    rt_descriptor blob;
    bool whole = false;
    ramet_status status = rt_location_resolve(reference->location, &location, err);
    if (status == RAMET_OK) status = rt_location_resolve(folder, &root, err);
    if (status == RAMET_OK && !rt_location_within(location, root)) {
        status = rt_fail(err, RAMET_INVALID, "cannot adopt %s: it is not in %s", location, root);
    }
    if (status == RAMET_OK) status = adopt_object(writer, location, root, &blob, err);
    if (status == RAMET_OK) {
        status = open_range(writer->staging->bases, &blob, reference, &source.extent, &whole, err);
    }
    if (status == RAMET_OK) status = rt_source_drain(&source, NULL, &blob.digest, err);
    status = rt_block_summer_end(&summer, status, &writer->scratch, &blob, err);
    if (status == RAMET_OK) {
        blob.kind = whole ? RT_BLOB_DEDICATED : RT_BLOB_PACKED;
        blob.position = source.extent.position;
        blob.size = source.extent.size;
        writer->staging->uses_managed = true;
        *out = blob;
    }
    rt_unref(source.extent.file);
    rt_free(root);
    rt_free(location);
    return status;
}
