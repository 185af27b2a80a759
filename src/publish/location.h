/* A publication's location: the folder in which readers find its metadata files. Those hold no
 * value of any row, so it may lie outside the store. */
#ifndef RT_PUBLISH_LOCATION_H
#define RT_PUBLISH_LOCATION_H

#include "state/repo.h"

/* All zero is closed. */
typedef struct {
    char *uri;
    const char *note; /* The end of `uri`: all of it, or in the store its path from the root. */
    rt_storage *storage;
    char *folder; /* The key of "metadata/" in `storage`. */
    char *owner;  /* What tells that it is this store's; NULL in the store. */
} rt_site;

/* Without a `location`, it follows from the two names. Nothing is touched. To be released whatever
 * the result. */
ramet_status rt_site_open(rt_repo *repo, const char *location, const char *branch,
                          const char *table, rt_site *out, ramet_error *err);
void rt_site_release(rt_site *site);

/* RAMET_EXISTS if it holds another's table. Gives the highest version there, or 0. */
ramet_status rt_site_claim(const rt_site *site, uint64_t *highest, ramet_error *err);
/* Appends the absolute location of a version's metadata file. */
void rt_site_locate(const rt_site *site, uint64_t version, rt_buf *out);
ramet_status rt_site_put(const rt_site *site, uint64_t version, rt_bytes metadata,
                         ramet_error *err);
/* Tells readers that a version is the newest. */
ramet_status rt_site_hint(const rt_site *site, uint64_t version, ramet_error *err);
/* Removes the metadata files of the versions before `oldest`. */
ramet_status rt_site_prune(const rt_site *site, uint64_t oldest, ramet_error *err);
/* Removes them all, and those of catalogs, if it is this store's. Sets `found` if there were any.
 */
ramet_status rt_site_clear(const rt_site *site, bool *found, ramet_error *err);

#endif
