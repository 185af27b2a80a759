/* The folder that an export writes to, on a disk or on S3. Each file appears whole or not at all.
 *
 * Names may come from a stranger's store. So on a disk each is walked one part at a time, without
 * following symbolic links, and a file is written under a hidden name and then renamed. */
#ifndef RT_EXCHANGE_EXPORT_OUTLET_H
#define RT_EXCHANGE_EXPORT_OUTLET_H

#include "exchange/support.h"
#include "storage/storage.h"

/* An rt_object. */
typedef struct rt_outlet rt_outlet;

/* "" is the working folder. With `make`, a missing folder is made. */
ramet_status rt_outlet_open(const char *folder, const rt_storage_config *config, bool make,
                            rt_outlet **out, ramet_error *err);

/* Whether it is a relative path without an empty, "." or ".." part, or a zero byte. */
bool rt_stays_inside(const char *name, size_t len);

typedef struct {
    bool durable;
    const ramet_value *mtime; /* A timestamp, or NULL. */
} rt_file_traits;

/* The name stays inside. Its folders are made as needed. */
ramet_status rt_outlet_create(rt_outlet *outlet, const char *name, rt_file_traits traits,
                              rt_sink **out, ramet_error *err);
/* For files at its top. A failure is ignored. */
void rt_outlet_remove(rt_outlet *outlet, const char *name);
/* RAMET_EXISTS if a file at its top matches the pattern of fnmatch(). */
ramet_status rt_outlet_refuse(rt_outlet *outlet, const char *pattern, ramet_error *err);

#endif
