/* What one column of one run holds of a query: the same, whether a sidecar tells or the text. */
#ifndef RT_SEARCH_TEXT_FOUND_H
#define RT_SEARCH_TEXT_FOUND_H

#include "search/text/scan.h"

typedef struct {
    rt_matches *matches;
    uint64_t live; /* How many of them are not deleted. */
} rt_found_phrase;

typedef struct {
    rt_lengths *lengths;
    uint64_t documents; /* Those of the lengths, without deleted rows. */
    uint64_t tokens;
    rt_found_phrase *phrases;
    size_t count;
} rt_found_text;

/* `index` is the column's text index, or NULL. Release `out`, which starts as zeros, whatever the
 * result. */
ramet_status rt_find_text(const rt_text_source *source, const rt_index *index, rt_found_text *out,
                          ramet_error *err);
void rt_found_text_release(rt_found_text *found);

#endif
