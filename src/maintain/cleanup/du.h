/* Where a store's bytes are, by the marks of a cleanup with the default retention. */
#ifndef RT_MAINTAIN_CLEANUP_DU_H
#define RT_MAINTAIN_CLEANUP_DU_H

#include "state/repo.h"

/* Gives the report of ramet_store_du(). */
ramet_status rt_du(rt_repo *repo, char **report, ramet_error *err);

#endif
