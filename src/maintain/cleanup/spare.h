/* Freeing space takes a little first: for a record, a checkpoint, a barrier. So a store on a disk
 * keeps a file of zeros, and gives it up when the disk is full. */
#ifndef RT_MAINTAIN_CLEANUP_SPARE_H
#define RT_MAINTAIN_CLEANUP_SPARE_H

#include "state/repo.h"

/* Makes the file as large as a store with that head and so many branches needs, if it can. It costs
 * nothing while the file is known to be. */
void rt_spare_keep(rt_repo *repo, const rt_snapshot *head, size_t branches);

typedef struct {
    rt_storage *storage;
    uint64_t released_bytes;
    ramet_error *err;
    ramet_error unwanted;
} rt_spare;

/* For work that leads to free space, and can be done again after it failed:
 *
 *     err = rt_spare_start(&spare, repo, err);
 *     do {
 *         status = work(err);
 *     } while (rt_spare_retry(&spare, status));
 *
 * If the disk was full, it runs a second time without the file, which is then made again as far as
 * there is room. */
ramet_error *rt_spare_start(rt_spare *spare, rt_repo *repo, ramet_error *err);
bool rt_spare_retry(rt_spare *spare, ramet_status status);

#endif
