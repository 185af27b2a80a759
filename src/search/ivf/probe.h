/* Searching the files of a vector index. */
#ifndef RT_SEARCH_IVF_PROBE_H
#define RT_SEARCH_IVF_PROBE_H

#include "search/exact.h"
#include "search/ivf/cover.h"
#include "search/ivf/file.h"

/* A file, as one search uses it. */
typedef struct {
    const rt_cover *cover;
    rt_ivf_file file;
    uint64_t *passing; /* A bit for each of its rows; NULL if there is no filter. */
} rt_probed_file;

/* Whether files can answer it. They measure by direction under two metrics, and zeros have none. */
bool rt_probe_takes(const rt_vector_search *search, size_t query);
/* For each query that they can answer, offers the rows of `files` that seem to be among the
 * nearest, at their exact distances. */
ramet_status rt_probe(const rt_vector_search *search, const rt_probed_file *files, size_t count,
                      double recall, ramet_error *err);

#endif
