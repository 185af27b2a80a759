#include "exchange/support.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/json.h"

enum { MAX_NOTES = 200 };

bool rt_ends_with(const char *text, const char *suffix) {
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcasecmp(text + len - suffix_len, suffix) == 0;
}

int rt_word_index(const char *text, size_t len, const char *words) {
    for (int index = 0;; index++) {
        const char *end = strchrnul(words, '|');
        if ((size_t)(end - words) == len && strncasecmp(words, text, len) == 0) return index;
        if (!*end) return -1;
        words = end + 1;
    }
}

char *rt_join_path(rt_arena *arena, const char *folder, const char *name) {
    char *path = rt_arena_alloc(arena, strlen(folder) + strlen(name) + 2, 1);
    const char *slash = !*folder || rt_ends_with(folder, "/") ? "" : "/";
    if (path) stpcpy(stpcpy(stpcpy(path, folder), slash), name);
    return path;
}

const char *rt_path_on_disk(const char *location) {
    size_t scheme = strspn(location, "abcdefghijklmnopqrstuvwxyz0123456789+-");
    if (scheme == 0 || strncmp(location + scheme, "://", 3) != 0) return location;
    return strncmp(location, "file:", 5) == 0 ? location + strlen("file://") : NULL;
}

const char *rt_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool rt_lies_under(const char *real_path, const char *folder) {
    char root[PATH_MAX];
    if (!realpath(folder, root)) return false;
    size_t len = strlen(root);
    return len == 1 || (strncmp(real_path, root, len) == 0 && real_path[len] == '/');
}

ramet_status rt_fail_path(ramet_error *err, const char *verb, const char *path) {
    int cause = errno;
    char reason[128];
    rt_error_set(err, "cannot %s %s: %s", verb, path, strerror_r(cause, reason, sizeof reason));
    return cause == ENOENT ? RAMET_NOT_FOUND : RAMET_IO;
}

ramet_status rt_write_all(int fd, const void *src, size_t len, const char *label,
                          ramet_error *err) {
    for (size_t done = 0; done < len;) {
        ssize_t written = write(fd, (const char *)src + done, len - done);
        if (written < 0 && errno != EINTR) return rt_fail_path(err, "write", label);
        if (written > 0) done += (size_t)written;
    }
    return RAMET_OK;
}

bool rt_names_have(const rt_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0) return true;
    }
    return false;
}

ramet_status rt_names_add(rt_names *names, const char *name, ramet_error *err) {
    bool kept = name && (rt_names_have(names, name) || rt_vec_push(names, name));
    return kept ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_option_index(const char *option, const char *value, const char *words, int *out,
                             ramet_error *err) {
    *out = value ? rt_word_index(value, strlen(value), words) : -1;
    if (*out >= 0 || !value) return RAMET_OK;
    return rt_fail(err, RAMET_BAD_OPTION, "--%s takes %s, not \"%s\"", option, words, value);
}

const rt_field *rt_field_named(const rt_type *type, const char *name) {
    ptrdiff_t index = type && type->id == RT_STRUCT ? rt_type_find(type, name) : -1;
    return index < 0 ? NULL : &type->children[index];
}

ramet_status rt_require_column(const rt_type *type, const char *name, ramet_error *err) {
    if (rt_field_named(type, name)) return RAMET_OK;
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < type->child_count; i++) rt_suggest_offer(&near, type->children[i].name);
    rt_error_set(err, "there is no column \"%s\"", name);
    rt_suggest_finish(&near, err);
    for (size_t i = 0; !near.best[0] && i < RT_MIN(type->child_count, 30); i++)
        rt_error_append(err, "%s\"%s\"", i ? ", " : " among ", type->children[i].name);
    return RAMET_NOT_FOUND;
}

ramet_status rt_schema_field(const rt_field *fields, size_t count, rt_bytes metadata, rt_field *out,
                             ramet_error *err) {
    rt_field schema = {.name = "", .metadata = metadata};
    ramet_status status = rt_struct_type(fields, count, &schema.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&schema, out, err);
    rt_unref(schema.type);
    return status;
}

ramet_status rt_notes_report(rt_notes *notes, rt_buf *json, ramet_error *err) {
    const char *text = (const char *)notes->texts.data;
    rt_json_open(json, "notes", '[');
    for (size_t at = 0; !notes->texts.failed && at < notes->texts.len; at += strlen(text + at) + 1)
        rt_json_string(json, NULL, text + at);
    rt_json_close(json, ']');
    ramet_status status = rt_buf_status(&notes->texts, err);
    rt_buf_release(&notes->texts);
    *notes = (rt_notes){0};
    return status;
}

void rt_note(rt_notes *notes, const char *format, ...) {
    if (!notes || notes->count > MAX_NOTES) return;
    char text[sizeof(ramet_error)] = "there are more notes, which are left out";
    va_list arguments;
    va_start(arguments, format);
    if (notes->count++ < MAX_NOTES) (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rt_put(&notes->texts, text, strlen(text) + 1);
}
