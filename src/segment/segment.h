/* Segments: immutable files with the same rows, and their sidecars. */
#ifndef RT_SEGMENT_SEGMENT_H
#define RT_SEGMENT_SEGMENT_H

#include "index/keys.h"
#include "index/kinds.h"

typedef struct {
    rt_file_ref file;
    size_t column_count;
    const uint64_t *column_ids; /* Of its top-level columns, in order. */
    uint32_t first;             /* It holds `rows` of the segment's rows from here, or all if 0. */
    uint32_t rows;
    uint64_t stamp; /* Unless 0, it stands for a column of stamps with that one value. */
} rt_segment_file;

typedef struct {
    uint64_t column;
    rt_file_kind kind;
    bool written; /* False if the column was indexed and needed no file. */
    rt_sidecar sidecar;
    uint64_t variant; /* As in rt_sidecar_name. */
} rt_column_sidecar;

/* Immutable and shared. */
typedef struct {
    rt_object object;
    rt_id id; /* Stays when files are added, so equal ids mean the same keys in the same rows. */
    uint32_t rows;
    size_t file_count;
    const rt_segment_file *files; /* Of two that hold a cell, the later counts. */
    rt_key_index keys;
    size_t sidecar_count;
    const rt_column_sidecar *sidecars;
    rt_arena arena;
} rt_segment;

/* Copies a borrowed description. */
ramet_status rt_segment_new(const rt_segment *description, rt_segment **out, ramet_error *err);
/* A copy with one more file (or NULL) and more sidecars. It drops the sidecars that those outdate,
 * and any file that no longer supplies a cell. */
ramet_status rt_segment_extend(const rt_segment *segment, const rt_segment_file *file,
                               const rt_column_sidecar *sidecars, size_t sidecar_count,
                               rt_segment **out, ramet_error *err);
/* A copy whose files all have that `stamp`. */
ramet_status rt_segment_restamp(const rt_segment *segment, uint64_t stamp, rt_segment **out,
                                ramet_error *err);
/* Whether its stored form needs RT_CAN_RANGED_FILES. */
bool rt_segment_has_ranges(const rt_segment *segment);
/* Whether its stored form needs RT_CAN_INDEX_RECORDS. */
bool rt_segment_has_index_records(const rt_segment *segment);
void rt_segment_encode(const rt_segment *segment, rt_buf *out);
ramet_status rt_segment_decode(rt_in *in, rt_segment **out, ramet_error *err);

static inline uint32_t rt_segment_file_end(const rt_segment *segment, const rt_segment_file *file) {
    return file->rows ? file->first + file->rows : segment->rows;
}

/* Whether a file holds a column, and its place there. */
bool rt_segment_file_has(const rt_segment_file *file, uint64_t column, size_t *index);
/* Whether any file does. */
bool rt_segment_has_column(const rt_segment *segment, uint64_t column);
/* The file that supplies a cell, or NULL. Sets the column's place there, and a row up to which the
 * answer is the same. */
const rt_segment_file *rt_segment_supplier(const rt_segment *segment, uint64_t column, uint32_t row,
                                           size_t *index, uint32_t *end);
/* Whether the file with that id supplies any of `count` cells of a column, from row `first` on. */
bool rt_segment_relies_on(const rt_segment *segment, rt_id file, uint64_t column, uint32_t first,
                          uint32_t count);
/* NULL if the column has not been indexed that way. The second is for the variant 0. */
const rt_column_sidecar *rt_segment_sidecar_named(const rt_segment *segment, uint64_t column,
                                                  rt_sidecar_name name);
const rt_column_sidecar *rt_segment_sidecar(const rt_segment *segment, uint64_t column,
                                            rt_file_kind kind);
const rt_column_sidecar *rt_segment_index(const rt_segment *segment, uint64_t column,
                                          rt_index index);
/* Whether this build makes that index of a column for each segment, and `segment` is NULL or has no
 * sidecar for it. */
bool rt_segment_lacks_index(const rt_segment *segment, uint64_t column, const rt_index *index);
/* Whether it is a blob list, or belongs to one of its column's `indexes`. */
bool rt_sidecar_is_wanted(const rt_column_sidecar *sidecar, const rt_indexes *indexes);
/* The size of its data files. */
uint64_t rt_segment_bytes(const rt_segment *segment);

typedef ramet_status (*rt_file_ref_fn)(void *context, const rt_file_ref *file, ramet_error *err);
/* Visits its data files and sidecars. */
ramet_status rt_segment_each_file(const rt_segment *segment, rt_file_ref_fn visit, void *context,
                                  ramet_error *err);

#endif
