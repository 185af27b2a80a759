/* An erasure's hold on the store; log/erasing.h says how it works. */
#ifndef RT_ERASE_CLAIM_H
#define RT_ERASE_CLAIM_H

#include "base/env.h"
#include "erase/era.h"
#include "log/erasing.h"

/* It must not be moved. All zero may be released. */
typedef struct {
    rt_repo *repo; /* Nobody else has it. It is replaced when the era is. */
    uint64_t era;  /* The one to be. */
    char name[2 * sizeof(uint64_t) + 1];
    rt_disk_lock *lock;
    bool labelled; /* The label may be in the catalog. */
    int64_t renewed_us;
    bool watching;
    rt_watcher watcher; /* The caller's own. */
    ramet_status lost;  /* Why the label could not be renewed... */
    ramet_error cause;  /* ...and the message. */
} rt_claim;

/* Opens the store for it, and changes nothing. */
ramet_status rt_claim_open(rt_claim *claim, rt_repo *repo, ramet_error *err);
/* Shuts the others out, and says whether `plan` still describes the store. Until the release, the
 * progress that this thread reports renews the claim, and is cancelled if that fails. */
ramet_status rt_claim_take(rt_claim *claim, const rt_erase_plan *plan, bool *current,
                           ramet_error *err);
/* The one step that makes the new era the store's. It may have been taken if the result is
 * RAMET_IN_DOUBT, and otherwise only on success. */
ramet_status rt_claim_switch(rt_claim *claim, const rt_era *era, ramet_error *err);
/* Opens the store in that era. */
ramet_status rt_claim_follow(rt_claim *claim, ramet_error *err);
/* Lets the others in again, and with `finished` records that nothing is left to delete. */
ramet_status rt_claim_end(rt_claim *claim, bool finished, ramet_error *err);
void rt_claim_release(rt_claim *claim);

#endif
