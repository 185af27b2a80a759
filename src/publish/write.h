/* Writing the files of a publication. Each is durable when its call returns. */
#ifndef RT_PUBLISH_WRITE_H
#define RT_PUBLISH_WRITE_H

#include "publish/outline.h"

/* The live rows of some runs, in their published types. */
ramet_status rt_write_copy(const rt_outline *outline, const rt_bases *bases, rt_run *const *runs,
                           size_t count, const char *key, rt_fingerprint *out, ramet_error *err);
/* Iceberg's position deletes, for one data file. `positions` ascend. */
ramet_status rt_write_deletes(rt_storage *storage, const char *data_file,
                              const rt_row_list *positions, const char *key, rt_fingerprint *out,
                              ramet_error *err);
ramet_status rt_write_whole(rt_storage *storage, rt_bytes content, const char *key,
                            rt_fingerprint *out, ramet_error *err);

#endif
