/* A table whose first segment has one sidecar, which each input replaces. */
#ifndef FUZZ_INDEXED_H
#define FUZZ_INDEXED_H

#include "base/codec.h"
#include "support/searched.h"

/* An empty one, as test_searched_table() makes it, on simulated storage. */
ramet_table *fuzz_indexed_open(ramet_store **store);
/* Fixes the state to search. Appends its sidecar: a u16 for the length of the footer, and the file.
 */
void fuzz_indexed_keep(ramet_table *handle, rt_buf *sidecar);
/* Puts such a sidecar in place. False if it is cut off. */
bool fuzz_indexed_replace(rt_bytes sidecar);
ramet_status fuzz_indexed_search(const ramet_search_options *search, const char *where);

#endif
