#include "blob/location.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "blob/bases.h"

bool rt_path_is_canonical(rt_bytes path) {
    if (path.len == 0 || memchr(path.data, 0, path.len)) return false;
    for (size_t start = 0; start <= path.len;) {
        const uint8_t *part = path.data + start;
        const uint8_t *slash = memchr(part, '/', path.len - start);
        size_t len = slash ? (size_t)(slash - part) : path.len - start;
        /* A scheme's "//" is an empty part too. */
        if (len <= 2 && memcmp(part, "..", len) == 0) return false;
        start += len + 1;
    }
    return true;
}

bool rt_location_is_uri(const char *location) {
    size_t scheme = strspn(location, "abcdefghijklmnopqrstuvwxyz0123456789+-.");
    return scheme > 0 && strncmp(location + scheme, "://", 3) == 0;
}

const char *rt_location_within(const char *location, const char *folder) {
    size_t len = strlen(folder);
    return strncmp(location, folder, len) == 0 && location[len] == '/' ? location + len + 1 : NULL;
}

static void trim_slashes(rt_buf *text) {
    while (text->len && text->data[text->len - 1] == '/') text->len--;
}

static void put_unescaped(const char *text, rt_buf *out) {
    for (; *text; text++) {
        uint8_t byte = (uint8_t)*text;
        if (byte == '%' && text[1] && text[2]) {
            char digits[] = {(char)tolower((uint8_t)text[1]), (char)tolower((uint8_t)text[2]), 0};
            uint8_t escaped = 0;
            if (rt_hex_decode(digits, &escaped, 1) && escaped) {
                byte = escaped;
                text += 2;
            }
        }
        rt_put_u8(out, byte);
    }
}

/* Resolves the longest leading part of an absolute path that exists, and keeps the rest. */
static ramet_status put_real_path(char *path, rt_buf *out, ramet_error *err) {
    char real[PATH_MAX] = "";
    char *rest = path + strlen(path);
    while (rest > path) {
        char saved = *rest;
        *rest = '\0';
        bool found = realpath(path, real) != NULL;
        *rest = saved;
        if (found) break;
        if (errno != ENOENT && errno != ENOTDIR) {
            return rt_fail(err, RAMET_IO, "cannot resolve %s: %s", path, strerror(errno));
        }
        real[0] = '\0';
        rest = memrchr(path, '/', (size_t)(rest - path));
    }
    if (*rest && !rt_path_is_canonical(rt_str(rest + 1))) {
        return rt_fail(err, RAMET_NOT_FOUND, "%s does not exist", path);
    }
    rt_put_format(out, "%s%s", strcmp(real, "/") == 0 ? "" : real, rest);
    return RAMET_OK;
}

static ramet_status put_local(const char *text, rt_buf *out, ramet_error *err) {
    rt_buf path = {0};
    char folder[PATH_MAX];
    if (rt_location_is_uri(text)) {
        const char *rest = text + strlen("file://");
        if (rt_location_within(rest, "localhost")) rest += strlen("localhost");
        if (*rest != '/') return rt_fail(err, RAMET_INVALID, "%s names another host", text);
        put_unescaped(rest, &path);
    } else if (text[0] == '/') {
        rt_put_format(&path, "%s", text);
    } else if (getcwd(folder, sizeof folder)) {
        rt_put_format(&path, "%s/%s", folder, text);
    } else {
        return rt_fail(err, RAMET_IO, "cannot resolve %s: %s", text, strerror(errno));
    }
    trim_slashes(&path);
    rt_buf_text(&path);
    ramet_status status =
        path.failed ? rt_no_memory(err) : put_real_path((char *)path.data, out, err);
    rt_buf_release(&path);
    return status;
}

/* HTTP clients and servers fold "..", so such a key may not be the object that it seems to be. */
static ramet_status put_remote(const char *uri, rt_buf *out, ramet_error *err) {
    rt_put_format(out, "%s", uri);
    trim_slashes(out);
    const char *rest = strstr(rt_buf_text(out), "://");
    if (!rest || rt_path_is_canonical(rt_str(rest + 3))) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "%s has an empty, \".\" or \"..\" part", uri);
}

ramet_status rt_location_resolve(const char *text, char **out, ramet_error *err) {
    if (!text || !*text) return rt_fail(err, RAMET_INVALID, "a path or URI is empty");
    rt_buf location = {0};
    bool remote = rt_location_is_uri(text) && strncmp(text, "file://", strlen("file://")) != 0;
    ramet_status status =
        remote ? put_remote(text, &location, err) : put_local(text, &location, err);
    rt_buf_text(&location);
    if (status == RAMET_OK) status = rt_buf_status(&location, err);
    if (status == RAMET_OK) {
        *out = (char *)location.data;
    } else {
        rt_buf_release(&location);
    }
    return status;
}
