#include "publish/location.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "blob/location.h"

#define SITES "iceberg/"
#define HINT "version-hint.text"
#define OWNER "ramet-store.text"
#define METADATA ".metadata.json"

enum { MAX_SEGMENT_BYTES = 100 };

/* A name as a part of a path, in characters that every reader takes as they are. */
static void put_segment(const char *name, rt_buf *out) {
    static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    size_t len = strlen(name);
    for (size_t i = 0; i < len && i < MAX_SEGMENT_BYTES; i++)
        rt_put_u8(out, strchr(PLAIN, name[i]) ? (uint8_t)name[i] : '_');
    if (len > MAX_SEGMENT_BYTES || strspn(name, PLAIN) < len)
        rt_put_format(out, ".%016" PRIx64, rt_hash64(name, len, 0));
}

static ramet_status check_reachable(const char *uri, ramet_error *err) {
    static const char *const PRIVATE[] = {"memory://", "obstore://"};
    for (size_t i = 0; i < RT_COUNT(PRIVATE); i++) {
        if (strncmp(uri, PRIVATE[i], strlen(PRIVATE[i])) != 0) continue;
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "Iceberg's readers cannot reach %s, which only this process knows; publish "
                       "from a folder, or from a bucket that is opened by its URI",
                       uri);
    }
    if (rt_location_is_uri(uri) && strpbrk(uri, "?#"))
        return rt_fail(err, RAMET_UNSUPPORTED, "Iceberg's readers would cut %s at ? or #", uri);
    if (rt_utf8_valid(rt_str(uri))) return RAMET_OK;
    return rt_fail(err, RAMET_UNSUPPORTED, "Iceberg cannot name %s, which is not UTF-8", uri);
}

static ramet_status default_uri(const char *root, const char *branch, const char *table, char **out,
                                ramet_error *err) {
    rt_buf uri = {0};
    rt_put_format(&uri, "%s/" SITES, root);
    put_segment(branch, &uri);
    rt_put_u8(&uri, '/');
    put_segment(table, &uri);
    *out = rt_strdup(rt_buf_text(&uri));
    ramet_status status = *out ? rt_buf_status(&uri, err) : rt_no_memory(err);
    rt_buf_release(&uri);
    return status;
}

ramet_status rt_site_open(rt_repo *repo, const char *location, const char *branch,
                          const char *table, rt_site *out, ramet_error *err) {
    const char *root = repo->storage->uri;
    *out = (rt_site){0};
    if (location && !*location) return rt_fail(err, RAMET_INVALID, "the location is empty");
    ramet_status status = check_reachable(root, err);
    if (status != RAMET_OK) return status;
    status = location ? rt_location_resolve(location, &out->uri, err)
                      : default_uri(root, branch, table, &out->uri, err);
    if (status == RAMET_OK) status = check_reachable(out->uri, err);
    if (status != RAMET_OK) return status;
    const char *inside = strcmp(out->uri, root) == 0 ? "" : rt_location_within(out->uri, root);
    if (inside && strncmp(inside, SITES, strlen(SITES)) != 0) {
        return rt_fail(err, RAMET_INVALID, "a location in the store must lie under %s/" SITES,
                       root);
    }
    out->note = inside ? inside : out->uri;
    out->folder = inside ? rt_format("%s/metadata/", inside) : rt_strdup("metadata/");
    if (!inside) out->owner = rt_format("%s %s\n", rt_id_format(repo->bases->own).text, root);
    if (!out->folder || (!inside && !out->owner)) return rt_no_memory(err);
    if (!inside) return rt_storage_open(out->uri, rt_bases_config(repo->bases), &out->storage, err);
    out->storage = rt_ref(repo->storage);
    return RAMET_OK;
}

void rt_site_release(rt_site *site) {
    rt_free(site->uri);
    rt_free(site->folder);
    rt_free(site->owner);
    rt_unref(site->storage);
    *site = (rt_site){0};
}

typedef struct {
    char text[48];
} file_name;

static file_name name_of(uint64_t version) {
    file_name name;
    (void)snprintf(name.text, sizeof name.text, "v%" PRIu64 METADATA, version);
    return name;
}

/* 0 for any other name. */
static uint64_t version_of(const char *name) {
    uint64_t version = name[0] == 'v' ? strtoull(name + 1, NULL, 10) : 0;
    return version < INT32_MAX && strcmp(name, name_of(version).text) == 0 ? version : 0;
}

void rt_site_locate(const rt_site *site, uint64_t version, rt_buf *out) {
    rt_put_format(out, "%s/metadata/%s", site->uri, name_of(version).text);
}

static ramet_status put(const rt_site *site, const char *name, rt_bytes body, rt_put_mode mode,
                        ramet_error *err) {
    char *key = rt_format("%s%s", site->folder, name);
    if (!key) return rt_no_memory(err);
    ramet_status status = site->storage->ops->put(site->storage, key, body, mode, err);
    rt_free(key);
    return status;
}

ramet_status rt_site_put(const rt_site *site, uint64_t version, rt_bytes metadata,
                         ramet_error *err) {
    return put(site, name_of(version).text, metadata, RT_PUT_REPLACE, err);
}

ramet_status rt_site_hint(const rt_site *site, uint64_t version, ramet_error *err) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, version);
    return put(site, HINT, rt_str(text), RT_PUT_REPLACE, err);
}

typedef struct {
    const rt_site *site;
    uint64_t oldest; /* UINT64_MAX dooms every metadata file. */
    uint64_t highest;
    size_t files;
    RT_VEC(const char *) doomed;
    rt_arena arena;
} listing;

static ramet_status see_file(void *context, const rt_entry *entry, ramet_error *err) {
    listing *job = context;
    const char *name = entry->key + strlen(job->site->folder);
    const char *suffix = strstr(name, METADATA);
    uint64_t version = version_of(name);
    job->files += !rt_storage_is_temporary(entry->key, NULL);
    job->highest = RT_MAX(job->highest, version);
    bool is_metadata = (suffix && strcmp(suffix, METADATA) == 0) || strcmp(name, HINT) == 0;
    bool goes = job->oldest == UINT64_MAX ? is_metadata : version > 0 && version < job->oldest;
    if (!goes || strchr(name, '/')) return RAMET_OK;
    const char *key = rt_arena_copy(&job->arena, rt_str(entry->key));
    return key && rt_vec_push(&job->doomed, key) ? RAMET_OK : rt_no_memory(err);
}

/* Lists the folder, and removes what is doomed. Only the counts of `job` are left. */
static ramet_status visit(listing *job, ramet_error *err) {
    rt_storage *storage = job->site->storage;
    ramet_status status =
        storage->ops->list(storage, job->site->folder, NULL, 0, see_file, job, err);
    if (status == RAMET_OK && job->doomed.count > 0)
        status = storage->ops->remove(storage, job->doomed.items, job->doomed.count, err);
    rt_free(job->doomed.items);
    rt_arena_release(&job->arena);
    return status;
}

/* RAMET_NOT_FOUND if it has no owner, and RAMET_EXISTS if it has another. */
static ramet_status check_owner(const rt_site *site, ramet_error *err) {
    if (!site->owner) return RAMET_OK;
    rt_buffer found = {0};
    ramet_status status = site->storage->ops->get(site->storage, "metadata/" OWNER, &found, err);
    if (status == RAMET_OK &&
        !rt_bytes_equal((rt_bytes){found.data, found.len}, rt_str(site->owner))) {
        status = rt_fail(err, RAMET_EXISTS,
                         "%s was published by another store, or by this one before it was moved; "
                         "choose another location, or delete its folder \"metadata\"",
                         site->uri);
    }
    rt_buffer_release(&found);
    return status;
}

ramet_status rt_site_claim(const rt_site *site, uint64_t *highest, ramet_error *err) {
    listing job = {.site = site};
    ramet_status status = visit(&job, err);
    if (status != RAMET_OK) return status;
    *highest = job.highest;
    status = check_owner(site, err);
    if (status != RAMET_NOT_FOUND) return status;
    if (job.files > 0) {
        return rt_fail(err, RAMET_EXISTS,
                       "%s/metadata holds files that this store did not publish; choose another "
                       "location",
                       site->uri);
    }
    status = put(site, OWNER, rt_str(site->owner), RT_PUT_NEW, err);
    return status == RAMET_EXISTS ? check_owner(site, err) : status;
}

ramet_status rt_site_prune(const rt_site *site, uint64_t oldest, ramet_error *err) {
    return visit(&(listing){.site = site, .oldest = oldest}, err);
}

ramet_status rt_site_clear(const rt_site *site, bool *found, ramet_error *err) {
    ramet_status status = check_owner(site, err);
    if (status == RAMET_NOT_FOUND || status == RAMET_EXISTS) return RAMET_OK;
    listing job = {.site = site, .oldest = UINT64_MAX};
    if (status == RAMET_OK) status = visit(&job, err);
    if (job.doomed.count > 0) *found = true;
    if (status != RAMET_OK || !site->owner) return status;
    return site->storage->ops->remove(site->storage, &(const char *){"metadata/" OWNER}, 1, err);
}
