/* Building the files that vector indexes lack. It makes no version. */
#ifndef RT_MAINTAIN_REWRITE_VECTORS_H
#define RT_MAINTAIN_REWRITE_VECTORS_H

#include "commit/branch.h"

/* With `merges`, it also joins files of like size. RAMET_CONFLICT if other writers keep replacing
 * the rows. */
ramet_status rt_branch_index_vectors(rt_branch *branch, bool merges, ramet_error *err);

#endif
