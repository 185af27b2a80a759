/* What later merges could need of other branches, and what they cannot. */
#ifndef RT_MAINTAIN_CLEANUP_ANCESTORS_H
#define RT_MAINTAIN_CLEANUP_ANCESTORS_H

#include "maintain/cleanup/roots.h"

/* Visits, once each, the points that a merge between two living branches could have as its base. */
ramet_status rt_ancestors_each_base(rt_roots *roots, rt_point_fn visit, void *context,
                                    ramet_error *err);

typedef RT_VEC(rt_id) rt_id_list;

/* Fills an empty list with the branches that shed their folders, and that no retained state will
 * ever need to know of again. */
ramet_status rt_ancestors_forgettable(const rt_roots *roots, rt_id_list *out, ramet_error *err);

#endif
