/* The log of a branch that lives in another store. Its records lie in immutable pieces, which the
 * catalog lists, so they appear with one record of the catalog, and nothing else is ever added. */
#ifndef RT_LOG_MIRROR_H
#define RT_LOG_MIRROR_H

#include "blob/bases.h"
#include "log/catalog.h"
#include "log/read.h"

static inline rt_file_path rt_piece_path(const rt_piece *piece) {
    return rt_file_path_of(RT_FILE_PART, piece->id);
}

void rt_piece_add(rt_buf *bytes, const rt_log_record *record);
/* The checked bytes of a piece of records. */
ramet_status rt_piece_get(rt_storage *storage, const rt_piece *piece, rt_buffer *out,
                          ramet_error *err);
/* The piece that the record at `position` is read from, or NULL. */
const rt_piece *rt_branch_piece_with(const rt_branch_info *branch, uint64_t position);
/* Whether the branch has the state at `position` as a piece. */
bool rt_branch_has_anchor(const rt_branch_info *branch, uint64_t position);

/* rt_log_read() for a mirror, which ends for good wherever it ends now. */
ramet_status rt_mirror_read(rt_log *log, rt_log_cursor *cursor, uint64_t last,
                            rt_log_visit_fn visit, void *context, bool *ended, ramet_error *err);

#endif
