/* Making one file of a vector index. */
#ifndef RT_SEARCH_IVF_BUILD_H
#define RT_SEARCH_IVF_BUILD_H

#include "search/ivf/source.h"

/* Writes a durable file. Sets `written` to false if the vectors are too few, or too large. */
ramet_status rt_ivf_build(const rt_source *source, ramet_metric metric, rt_staging *staging,
                          rt_sidecar *out, bool *written, ramet_error *err);

#endif
