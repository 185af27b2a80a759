/* Deciding which listed files go, and deleting them. */
#ifndef RT_MAINTAIN_CLEANUP_SWEEP_H
#define RT_MAINTAIN_CLEANUP_SWEEP_H

#include "maintain/cleanup/roots.h"

typedef struct {
    uint64_t files;
    uint64_t bytes;
} rt_file_count;

/* Dooms what nothing protected needs: at once if it was ever committed, and otherwise if it was
 * named before `grace_cutoff_us`. */
ramet_status rt_sweep_plan(rt_roots *roots, int64_t grace_cutoff_us, ramet_error *err);
/* Decides again, after more has been protected. */
void rt_sweep_judge(rt_roots *roots, int64_t grace_cutoff_us);
/* Whether any branch is to be without its folder, which takes RT_FORMAT_BOUNDED. */
bool rt_sweep_sheds(const rt_roots *roots);
/* Adds the doomed files to the count of their kind. */
void rt_sweep_count(const rt_roots *roots, rt_file_count counts[RT_STORED_KINDS]);
/* The same, deleting them. */
ramet_status rt_sweep(const rt_roots *roots, rt_file_count counts[RT_STORED_KINDS],
                      ramet_error *err);

#endif
