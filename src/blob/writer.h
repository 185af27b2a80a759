/* The parts of a blob writer. write.c turns values into payloads, place.c stores those in objects,
 * dedup.c finds the ones that are stored already, and refer.c points at other people's objects. */
#ifndef RT_BLOB_WRITER_H
#define RT_BLOB_WRITER_H

#include "blob/source.h"
#include "blob/write.h"

/* A payload that this write stored. */
typedef struct {
    rt_digest digest;
    const char *path;
    uint64_t size;
    uint32_t position : 31;
    uint32_t packed : 1;
    uint32_t earlier; /* The previous one that matches the same digests, plus one; or 0. */
} rt_stored;

/* Where the bytes of a payload in the unfinished pack, which cannot be read yet, came from. */
typedef struct {
    const char *path; /* A local file, or NULL. */
    uint64_t position;
    const uint8_t *data; /* Memory, or NULL. */
    uint64_t call;       /* The only call in which `data` is valid; 0 for a copy in `kept`. */
} rt_origin;

struct rt_blob_writer {
    rt_object object;
    rt_staging *staging;
    rt_blob_find_fn find;
    void *find_context;
    uint64_t log_bytes; /* What is left of them. */
    uint64_t call;      /* Counts the calls that bring payloads. */
    rt_arena scratch;   /* What the descriptors of the current call point to. */
    rt_arena paths;     /* What `stored`, `moved` and `adopted` point to. */
    rt_buf buffer;      /* For streams. */

    rt_sink *pack;
    const char *pack_path;
    ramet_status broken; /* Descriptors were given out for a pack that could not be written. */

    RT_VEC(rt_stored) stored;
    rt_map by_digest; /* To the last of `stored` that matches, plus one. */
    rt_map origins;   /* From the position in the unfinished pack to an rt_origin in `kept`. */
    rt_arena kept;
    size_t kept_bytes;

    rt_map moved;   /* From a payload's old location to its rt_descriptor in `paths`. */
    rt_map adopted; /* From an object's location to an rt_descriptor in `paths`. */
};

/* The largest payload that goes into a pack. A stream is held in memory up to this size. */
static inline uint64_t rt_blob_packed_limit(const rt_blob_policy *policy) {
    return RT_MIN(policy->packed_bytes, (uint64_t)RT_PACK_BYTES / 4);
}

/* place.c */

/* Stores bytes as a managed payload. `origin` says where they can be found again. */
ramet_status rt_place_bytes(rt_blob_writer *writer, const rt_blob_policy *policy, rt_bytes bytes,
                            rt_origin origin, rt_descriptor *out, ramet_error *err);
/* Stores a source, with what its buffer holds already, in an object of its own. */
ramet_status rt_place_stream(rt_blob_writer *writer, const rt_blob_policy *policy,
                             rt_source *source, rt_descriptor *out, ramet_error *err);

/* dedup.c */

/* A payload that may be stored already. */
typedef struct {
    rt_blob_writer *writer;
    rt_descriptor blob; /* Its size and digest; after a match, the stored payload. */
    rt_extent extent;
    rt_sink *unread; /* If set, the bytes are only in this object, which `blob` names. A comparison
                        finishes it, clears this and opens `extent`. */
    bool found;
} rt_duplicate;

ramet_status rt_dedup_find(rt_duplicate *wanted, ramet_error *err);
/* Notes a payload that was just stored. `origin` is NULL unless it is in the unfinished pack. */
ramet_status rt_dedup_remember(rt_blob_writer *writer, const rt_descriptor *blob, rt_bytes bytes,
                               const rt_origin *origin, ramet_error *err);
/* Says that there is no unfinished pack any more. */
void rt_dedup_forget_origins(rt_blob_writer *writer);

/* refer.c */

typedef struct {
    const char *location;
    uint64_t position;
    uint64_t size; /* Or RAMET_TO_END. */
} rt_reference;

ramet_status rt_refer_external(rt_blob_writer *writer, const rt_reference *reference,
                               rt_descriptor *out, ramet_error *err);
ramet_status rt_refer_adopted(rt_blob_writer *writer, const rt_reference *reference,
                              const char *folder, bool text, rt_descriptor *out, ramet_error *err);

#endif
