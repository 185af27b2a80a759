/* The newest position that a state has absorbed from each other branch.
 *
 * It is a tree whose copies share all that they have in common, so that the branches which two
 * states have both absorbed cost nothing to compare. An rt_object; NULL is empty. */
#ifndef RT_STATE_ANCESTRY_H
#define RT_STATE_ANCESTRY_H

#include "log/catalog.h"

typedef struct rt_ancestry rt_ancestry;

size_t rt_ancestry_count(const rt_ancestry *ancestry);
/* 0 if it has nothing of that branch. */
uint64_t rt_ancestry_position(const rt_ancestry *ancestry, rt_id branch);
/* Notes `point` unless it has a later one, copying what others share. */
ramet_status rt_ancestry_add(rt_ancestry **ancestry, rt_point point, ramet_error *err);

typedef ramet_status (*rt_point_fn)(void *context, rt_point point, ramet_error *err);
/* Visits the points that `known`, which may be NULL, does not have just so. */
ramet_status rt_ancestry_each(const rt_ancestry *ancestry, const rt_ancestry *known,
                              rt_point_fn visit, void *context, ramet_error *err);

/* Drops the branches that the catalog has forgotten, once those are most of it. Nothing goes by
 * them, so copies may differ in when they do. */
ramet_status rt_ancestry_prune(rt_ancestry **ancestry, rt_catalog *catalog, ramet_error *err);

void rt_ancestry_encode(const rt_ancestry *ancestry, rt_buf *out);
/* Adds to `ancestry`. Malformed input fails `in`. */
ramet_status rt_ancestry_decode(rt_in *in, rt_ancestry **ancestry, ramet_error *err);

#endif
