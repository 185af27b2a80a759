#include "storage/s3/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/lock.h"
#include "storage/s3/profile.h"

/* What glibc runs C++'s thread-local destructors with. They precede those of pthread keys. */
int __cxa_thread_atexit_impl(void (*run)(void *context), void *context, void *library);
extern void *__dso_handle;

static _Thread_local bool thread_known;

/* Left to itself, OpenSSL would do this when the thread ends, under a lock and outside the gate. */
static void forget_thread(void *context) {
    (void)context;
    rt_fork_delay();
    OPENSSL_thread_stop();
    rt_fork_allow();
}

/* If this fails, so does curl_easy_init(). */
static void start_curl(void) { (void)curl_global_init(CURL_GLOBAL_DEFAULT); }

void rt_tls_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    rt_fork_delay();
    if (thread_known) return;
    thread_known = true;
    pthread_once(&once, start_curl);
    __cxa_thread_atexit_impl(forget_thread, NULL, &__dso_handle);
}

void rt_tls_leave(void) { rt_fork_allow(); }

static void destroy_trust(void *object) {
    rt_tls_enter();
    X509_STORE_free(((rt_trust *)object)->store);
    rt_tls_leave();
}

/* libcurl must be built on our OpenSSL. It would also check a proxy that speaks TLS against the
 * shared copy, where it otherwise takes the system's authorities. */
static bool can_share(void) {
    static const char ours[] = "OpenSSL/" OPENSSL_MSTR(OPENSSL_VERSION_MAJOR) ".";
    static const char *const proxies[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};
    for (size_t i = 0; i < RT_COUNT(proxies); i++) {
        const char *proxy = rt_s3_variable(proxies[i]);
        if (proxy && strncasecmp(proxy, "https:", strlen("https:")) == 0) return false;
    }
    const char *theirs = curl_version_info(CURLVERSION_NOW)->ssl_version;
    return theirs && strncmp(theirs, ours, strlen(ours)) == 0;
}

/* A file that cannot be parsed is left to libcurl, which says what is wrong with it. */
static X509_STORE *parse(const char *path) {
    rt_tls_enter();
    X509_STORE *store = can_share() ? X509_STORE_new() : NULL;
    if (store && !(X509_STORE_load_locations(store, path, NULL) &&
                   X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN))) {
        X509_STORE_free(store);
        store = NULL;
    }
    if (!store) ERR_clear_error();
    rt_tls_leave();
    return store;
}

typedef struct {
    const char *path;
    rt_digest name;
    size_t file_bytes;
} bundle;

static ramet_status load_trust(void *context, void **object, size_t *bytes, ramet_error *err) {
    const bundle *file = context;
    size_t path_bytes = strlen(file->path) + 1;
    rt_trust *trust = rt_object_new(sizeof *trust + path_bytes, destroy_trust);
    if (!trust) return rt_no_memory(err);
    trust->name = file->name;
    trust->store = parse(memcpy(trust->path, file->path, path_bytes));
    *object = trust;
    *bytes = 4 * file->file_bytes;
    return RAMET_OK;
}

ramet_status rt_trust_open(const char *path, rt_trust **out, ramet_error *err) {
    struct stat info = {0};
    (void)stat(path, &info);
    uint64_t identity[] = {rt_hash64(path, strlen(path), 0),
                           info.st_dev,
                           info.st_ino,
                           (uint64_t)info.st_size,
                           (uint64_t)info.st_ctim.tv_sec,
                           (uint64_t)info.st_ctim.tv_nsec};
    bundle file = {path, rt_hash128(identity, sizeof identity), (size_t)info.st_size};
    void *trust = NULL;
    ramet_status status = rt_cache_get(rt_file_cache(), (rt_cache_key){file.name, 0, UINT64_MAX},
                                       load_trust, &file, &trust, err);
    if (status == RAMET_OK) *out = trust;
    return status;
}

/* libcurl goes on to change the context's own store, so ours goes beside it. */
static CURLcode on_context(CURL *curl, void *context, void *store) {
    (void)curl;
    return SSL_CTX_set1_verify_cert_store((SSL_CTX *)context, store) ? CURLE_OK
                                                                     : CURLE_OUT_OF_MEMORY;
}

bool rt_trust_apply(const rt_trust *trust, CURL *curl) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    if (trust->store) {
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, on_context);
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, trust->store);
    }
    return curl_easy_setopt(curl, CURLOPT_CAINFO, trust->store ? NULL : trust->path) == CURLE_OK;
}
