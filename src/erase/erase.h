/* Removing every version of some keys from all of a store's history. */
#ifndef RT_ERASE_ERASE_H
#define RT_ERASE_ERASE_H

#include "state/repo.h"

/* Borrows everything. */
typedef struct {
    const rt_snapshot *view; /* What the caller sees, which gives names their meaning. */
    const char *table;
    ramet_selection selection;
    ramet_erase_options options;
} rt_erase_request;

/* Sets `next` to the store in its new era, if it came so far, whatever the result. */
ramet_status rt_erase(rt_repo *repo, const rt_erase_request *request, rt_buf *report,
                      rt_repo **next, ramet_error *err);

#endif
