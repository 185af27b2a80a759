/* Deleting what a new era has left behind. */
#ifndef RT_ERASE_SWEEP_H
#define RT_ERASE_SWEEP_H

#include "erase/plan.h"

typedef enum {
    RT_VERDICT_STAYS,
    RT_VERDICT_GOES,
    RT_VERDICT_FOREIGN /* It lies among the store's data, and Ramet did not put it there. */
} rt_verdict_on_file;

/* For any file outside the folders of branches. One that was never committed may hold anything. */
rt_verdict_on_file rt_erase_verdict(const rt_erase_plan *plan, const rt_stored_file *file);
/* Deletes the files of `inventory` that go. */
ramet_status rt_erase_sweep_files(const rt_erase_plan *plan, const rt_inventory *inventory,
                                  ramet_error *err);

/* Empties the folders of the eras from `first` to `last`. A log that a handle may still try to
 * write keeps a marker for each of its files: that of the era `left`, that of the first era, whose
 * writers may be of any release, and with `recent` those between them. */
typedef struct {
    uint64_t first;
    uint64_t last;
    uint64_t left;
    bool recent;
} rt_old_eras;

ramet_status rt_erase_sweep_eras(rt_storage *storage, rt_old_eras eras, ramet_error *err);

#endif
