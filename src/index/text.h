/* Reading a text index; docs/format/text.md has the bytes. Rows are the segment's own, from 0 to
 * `rows`. Each result is a new reference to an entry of the content cache. */
#ifndef RT_INDEX_TEXT_H
#define RT_INDEX_TEXT_H

#include "index/index.h"
#include "index/matches.h"
#include "index/term.h"

/* The first bytes of the keys that only an index with a language has. No token starts with one. */
enum { RT_TEXT_STEMS = 1, RT_TEXT_FOLDED, RT_TEXT_POSITIONS };

typedef struct {
    const rt_bases *bases;
    const rt_sidecar *sidecar;
    uint64_t rows;
    bool has_language;
} rt_text_index;

ramet_status rt_text_lengths(const rt_text_index *index, rt_lengths **out, ramet_error *err);
ramet_status rt_text_matches(const rt_text_index *index, const rt_lengths *lengths,
                             const rt_term *term, rt_matches **out, ramet_error *err);
/* Only for an index with a language. */
ramet_status rt_text_places(const rt_text_index *index, const rt_term *term, rt_places **out,
                            ramet_error *err);

#endif
