/* Locations outside a store, in the one spelling that permissions compare: an absolute path without
 * symbolic links, or a URI. Neither has a "." or ".." part or a trailing slash, so the root folder
 * is the empty text. */
#ifndef RT_BLOB_LOCATION_H
#define RT_BLOB_LOCATION_H

#include "base/codec.h"

bool rt_location_is_uri(const char *location);
/* From a path or URI, which need not exist. The caller frees the result. */
ramet_status rt_location_resolve(const char *text, char **out, ramet_error *err);
/* The rest of `location` if it lies under `folder`, or NULL. */
const char *rt_location_within(const char *location, const char *folder);

#endif
