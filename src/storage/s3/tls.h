/* The use of OpenSSL, and of libcurl above it. */
#ifndef RT_STORAGE_S3_TLS_H
#define RT_STORAGE_S3_TLS_H

#include <curl/curl.h>

#include "base/hash.h"

/* Every call into either library goes between these two, which do not nest. Both have locks of
 * their own, which the child of a fork() would find taken for ever by a thread that it lacks. */
void rt_tls_enter(void);
void rt_tls_leave(void);

/* The authorities in a file of certificates. A system's takes tens of milliseconds to parse, so all
 * connections and stores share one copy for as long as the file is unchanged. */
typedef struct {
    rt_object object;
    rt_digest name;
    struct x509_store_st *store; /* NULL where libcurl has to read the file itself. */
    char path[];
} rt_trust;

ramet_status rt_trust_open(const char *path, rt_trust **out, ramet_error *err);
/* Makes `curl` trust those alone. False if memory ran out. */
bool rt_trust_apply(const rt_trust *trust, CURL *curl);

#endif
