/* Keeping the key indexes of a branch's tables few. It makes no version, and rewrites no data. */
#ifndef RT_MAINTAIN_REWRITE_SPANS_H
#define RT_MAINTAIN_REWRITE_SPANS_H

#include "commit/branch.h"

/* Commits the spanning indexes that are due at the head. */
ramet_status rt_branch_span_keys(rt_branch *branch, ramet_error *err);

#endif
