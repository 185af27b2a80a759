/* The profiles of ~/.aws/credentials and ~/.aws/config. */
#ifndef RT_STORAGE_S3_PROFILE_H
#define RT_STORAGE_S3_PROFILE_H

#include "base/memory.h"

/* Its names and values are in an arena. */
typedef struct {
    struct rt_s3_profile_entry *entries;
    bool found;
} rt_s3_profile;

/* Reads one profile from both files. A file that cannot be opened counts as empty. */
ramet_status rt_s3_profile_load(const char *name, rt_arena *arena, rt_s3_profile *profile,
                                ramet_error *err);
/* NULL if the key is absent or empty. What is nested under "s3 =", in the profile or in the section
 * that its "services" names, has "s3." before its name. */
const char *rt_s3_profile_get(const rt_s3_profile *profile, const char *key);

/* An environment variable; NULL if it is unset or empty. */
const char *rt_s3_variable(const char *name);

#endif
