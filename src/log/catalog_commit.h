/* How a change reaches the store's log. */
#ifndef RT_LOG_CATALOG_COMMIT_H
#define RT_LOG_CATALOG_COMMIT_H

#include "log/refs.h"

/* Checks a request against `refs` and writes its record. It runs again after a lost race.
 * An empty record says that nothing is to be done. */
typedef ramet_status (*rt_catalog_plan_fn)(const void *request, const rt_refs *refs, rt_buf *record,
                                           ramet_error *err);

/* Gives the state that the record made, if there was one, unless `out` is NULL. */
ramet_status rt_catalog_commit(rt_catalog *catalog, rt_catalog_plan_fn plan, const void *request,
                               rt_refs **out, ramet_error *err);

/* While an erasure runs, only a handle that was marked with this commits. */
void rt_catalog_mark_eraser(rt_catalog *catalog);

#endif
