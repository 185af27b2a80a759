/* ramet.json, which makes a folder a store. Only its format version ever changes. */
#ifndef RT_LOG_IDENTITY_H
#define RT_LOG_IDENTITY_H

#include "storage/storage.h"

/* A store stays in the oldest version that has all that it uses. */
enum {
    RT_FORMAT_FIRST = 1,
    RT_FORMAT_BOUNDED = 2, /* Retention, trails, forgotten branches, and a catalog that expires. */
    RT_FORMAT_SHARED = 3,  /* Remotes and mirrors. */
    RT_FORMAT_ERASED = 4,  /* Eras, and what else an erasure leaves. */
    RT_FORMAT_NEWEST = RT_FORMAT_ERASED
};

typedef struct {
    rt_id id;
    int64_t created_us;
    unsigned format;
} rt_identity;

rt_identity rt_identity_new(void);
/* Makes a folder that was filled beforehand a store. RAMET_EXISTS if it is another one by now.
 * After any failure but RAMET_IN_DOUBT, nobody has opened it as this one. */
ramet_status rt_identity_publish(rt_storage *storage, const rt_identity *identity,
                                 ramet_error *err);
/* Reads it, or with `create` writes it if the folder is empty. */
ramet_status rt_identity_open(rt_storage *storage, bool create, rt_identity *out, ramet_error *err);
/* Raises the stored version to `format`, unless it is that high. */
ramet_status rt_identity_raise(rt_storage *storage, unsigned format, ramet_error *err);

#endif
