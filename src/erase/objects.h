/* The payload objects of a store, as an erasure weighs and copies them.
 *
 * Nothing says whose the bytes of an object were that no row refers to any more. So an object of a
 * table that is erased from is replaced by a copy with only the bytes that remaining rows use. */
#ifndef RT_ERASE_OBJECTS_H
#define RT_ERASE_OBJECTS_H

#include "blob/nested.h"
#include "blob/staging.h"
#include "maintain/cleanup/inventory.h"

typedef enum {
    RT_ROW_LIVE,
    RT_ROW_DELETED, /* In every retained state that has it. */
    RT_ROW_ERASED,
    RT_ROW_FATES
} rt_row_fate;

typedef struct {
    uint64_t first;
    uint64_t end;
    uint64_t moved_to; /* In the copy. */
} rt_byte_span;

typedef RT_VEC(rt_byte_span) rt_byte_spans;

typedef struct {
    const char *location; /* Its key, if it is `own`. */
    bool own;
    bool external;
    bool packed;
    bool targeted; /* A table that is erased from refers to it. */
    bool moves;
    rt_byte_spans spans[RT_ROW_FATES]; /* Once it is judged, the live ones are those that stay. */
    rt_file_path copy;
} rt_payload_object;

/* All zero is empty. */
typedef struct {
    rt_map indices;
    RT_VEC(rt_payload_object) list;
    size_t moving;
    uint64_t shared; /* Erased payloads that a remaining row has too. */
    rt_buf scratch;
    rt_arena arena;
} rt_payload_objects;

/* The object of a payload that is not inline, borrowed until the next call. Unless `add`, it is
 * NULL for an unknown one. */
ramet_status rt_objects_find(rt_payload_objects *objects, const rt_bases *bases,
                             const rt_descriptor *blob, bool add, rt_payload_object **out,
                             ramet_error *err);
ramet_status rt_objects_note(rt_payload_objects *objects, const rt_bases *bases,
                             const rt_descriptor *blob, bool targeted, rt_row_fate fate,
                             ramet_error *err);
/* Decides which move. `expired` says that the store has lost some of its history. */
ramet_status rt_objects_judge(rt_payload_objects *objects, const rt_inventory *inventory,
                              bool expired, ramet_error *err);
/* Writes the copies. */
ramet_status rt_objects_copy(rt_payload_objects *objects, rt_staging *staging, ramet_error *err);
/* A stored column that refers to the copies; the same one if it names no object that moves. */
ramet_status rt_objects_redirect(rt_payload_objects *objects, const rt_bases *bases,
                                 const rt_column *stored, rt_column **out, ramet_error *err);
void rt_objects_release(rt_payload_objects *objects);

#endif
