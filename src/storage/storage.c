/* Chooses the back end for a URI, and holds the settings that reach it. */
#include "storage/storage.h"

#include <ctype.h>
#include <strings.h>

#include "base/env.h"
#include "base/text.h"
#include "storage/counters.h"
#include "storage/plugin.h"
#include "storage/watch.h"

bool rt_storage_is_temporary(const char *key, rt_id *id) {
    const char *slash = strrchr(key, '/');
    const char *name = slash ? slash + 1 : key;
    rt_id unused;
    return strlen(name) == 36 && strcmp(name + 32, ".tmp") == 0 &&
           rt_id_parse(name, id ? id : &unused);
}

bool rt_path_sound(const char *path) {
    while (*path) {
        size_t len = strcspn(path, "/");
        if (len <= 2 && strspn(path, ".") == len) return false;
        path += len + (path[len] == '/');
    }
    return true;
}

ramet_status rt_storage_check_key(const rt_storage *storage, const char *key, ramet_error *err) {
    if (key[0] && rt_path_sound(key) && key[strlen(key) - 1] != '/') return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "\"%s\" is not the name of an object inside %s", key,
                   storage->uri);
}

ramet_status rt_storage_no_link(rt_storage *storage, const char *path, const char *key,
                                ramet_error *err) {
    return rt_fail(err, RAMET_UNSUPPORTED, "%s cannot become %s/%s without a copy", path,
                   storage->uri, key);
}

void rt_storage_removed(rt_storage *storage, const char *const *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rt_io_count(RT_IO_DELETE);
        rt_watch_note(storage, keys[i], (rt_bytes){0}, true);
    }
}

ramet_status rt_storage_probe(rt_storage *storage,
                              ramet_status (*send)(rt_storage *storage, ramet_error *err),
                              const char *service, ramet_error *err) {
    ramet_status status = send(storage, err);
    if (status == RAMET_OK) status = send(storage, err);
    if (status != RAMET_OK && status != RAMET_UNSUPPORTED)
        return status == RAMET_EXISTS ? RAMET_OK : status;
    return rt_fail(err, RAMET_UNSUPPORTED,
                   "cannot write to %s: the service at %s does not honour conditional writes "
                   "(If-None-Match), so commits could be lost. It can only be read",
                   storage->uri, service);
}

static void destroy_config(void *object) {
    rt_storage_config *config = object;
    for (char **option = config->options; option && *option; option++) {
        explicit_bzero(*option, strlen(*option));
        rt_free(*option);
    }
    rt_free(config->options);
    rt_free(config->disk_cache);
    if (config->credentials_release) config->credentials_release(config->credentials_context);
}

static ramet_status copy_options(const char *const *options, rt_storage_config *config,
                                 ramet_error *err) {
    size_t count = 0;
    while (options && options[count]) count++;
    if (count % 2) return rt_fail(err, RAMET_INVALID, "the last storage option has no value");
    config->options = rt_calloc(count + 1, sizeof *config->options);
    if (!config->options) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        config->options[i] = rt_strdup(options[i]);
        if (!config->options[i]) return rt_no_memory(err);
    }
    return RAMET_OK;
}

ramet_status rt_storage_config_new(const ramet_open_options *options, rt_storage_config **out,
                                   ramet_error *err) {
    static const ramet_open_options defaults = {0};
    if (!options) options = &defaults;
    rt_storage_config *config = rt_object_new(sizeof *config, destroy_config);
    if (!config) {
        if (options->credentials_release) {
            options->credentials_release(options->credentials_context);
        }
        return rt_no_memory(err);
    }
    config->credentials = options->credentials;
    config->credentials_context = options->credentials_context;
    config->credentials_release = options->credentials_release;
    config->disk_cache_bytes =
        options->disk_cache_bytes ? options->disk_cache_bytes : UINT64_C(10) << 30;
    ramet_status status = copy_options(options->storage_options, config, err);
    if (status == RAMET_OK && options->disk_cache) {
        config->disk_cache = rt_strdup(options->disk_cache);
        if (!config->disk_cache) status = rt_no_memory(err);
    }
    if (status != RAMET_OK) {
        rt_unref(config);
        return status;
    }
    *out = config;
    return RAMET_OK;
}

/* The byte that "%XX" at `text` stands for, or 0. */
static char escaped_byte(const char *text) {
    if (text[0] != '%' || !text[1] || !text[2]) return 0;
    char digits[] = {(char)tolower((uint8_t)text[1]), (char)tolower((uint8_t)text[2]), 0};
    char byte = 0;
    if (!rt_hex_decode(digits, &byte, 1)) return 0;
    return byte;
}

static ramet_status open_file_uri(const char *uri, rt_storage **out, ramet_error *err) {
    const char *text = uri + strlen("file://");
    if (strncasecmp(text, "localhost/", strlen("localhost/")) == 0) text += strlen("localhost");
    if (*text != '/') {
        return rt_fail(err, RAMET_INVALID, "'%s' is not of the form file:///absolute/path", uri);
    }
    char *path = rt_strdup(text);
    if (!path) return rt_no_memory(err);
    char *end = path;
    while (*text) {
        char byte = escaped_byte(text);
        *end++ = byte ? byte : *text;
        text += byte ? 3 : 1;
    }
    *end = 0;
    ramet_status status = rt_local_open(path, out, err);
    rt_free(path);
    return status;
}

ramet_status rt_storage_open(const char *uri, const rt_storage_config *config, rt_storage **out,
                             ramet_error *err) {
    if (rt_env.open_storage) return rt_env.open_storage(uri, config, out, err);
    /* A path library makes this of "s3://". */
    if (strncmp(uri, "s3:/", 4) == 0 && uri[4] != '/')
        return rt_fail(err, RAMET_INVALID, "'%s' is not of the form s3://bucket/prefix", uri);
    size_t scheme = 0;
    while (isalnum((uint8_t)uri[scheme]) || uri[scheme] == '+' || uri[scheme] == '-') scheme++;
    if (scheme == 0 || strncmp(uri + scheme, "://", 3) != 0) return rt_local_open(uri, out, err);
    if (strncmp(uri, "s3:", 3) == 0) return rt_s3_open(uri, config, out, err);
    if (strncmp(uri, "file:", 5) == 0) return open_file_uri(uri, out, err);
    const ramet_storage_plugin *plugin = rt_plugin_find((rt_bytes){(const uint8_t *)uri, scheme});
    if (plugin) return rt_plugin_open(plugin, uri, config, out, err);
    return rt_fail(
        err, RAMET_UNSUPPORTED,
        "%.*s:// is not supported; use a path, file://, s3:// or memory://. Others need a "
        "storage plug-in, such as Python's for gs:// and az://",
        (int)scheme, uri);
}
