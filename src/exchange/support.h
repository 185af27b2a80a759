/* What importers and exporters share: words, lists of names, notes, and the errors of a disk. */
#ifndef RT_EXCHANGE_SUPPORT_H
#define RT_EXCHANGE_SUPPORT_H

#include "arrow/type.h"
#include "base/text.h"

/* Both ignore the case of ASCII letters. */
bool rt_ends_with(const char *text, const char *suffix);
/* The position of the text among `words`, which '|' separates, or -1. */
int rt_word_index(const char *text, size_t len, const char *words);

static inline bool rt_is_word(const char *text, const char *words) {
    return rt_word_index(text, strlen(text), words) >= 0;
}

static inline bool rt_is_digit(int byte) { return byte >= '0' && byte <= '9'; }
static inline const char *rt_plural(uint64_t count) { return count == 1 ? "" : "s"; }
static inline void rt_put_chars(rt_buf *buf, const char *text) { rt_put(buf, text, strlen(text)); }

static inline char *rt_copy_chars(rt_arena *arena, const void *data, size_t len) {
    return rt_arena_copy(arena, (rt_bytes){data, len});
}

/* The length of the longest prefix that is well-formed UTF-8. */
static inline size_t rt_whole_chars(const char *text, size_t len) {
    return rt_utf8_prefix((rt_bytes){(const uint8_t *)text, len});
}

/* "folder/name", or NULL if memory ran out. The folder may end in a slash, or be empty. */
char *rt_join_path(rt_arena *arena, const char *folder, const char *name);
/* The path on a disk that a path or a "file://" URI names; NULL for any other URI. */
const char *rt_path_on_disk(const char *location);
/* The last part of a path. */
const char *rt_base_name(const char *path);
/* Whether a path without links is below `folder`, which may have some. */
bool rt_lies_under(const char *real_path, const char *folder);
/* Fails with "cannot <verb> <path>" and the reason in errno. */
ramet_status rt_fail_path(ramet_error *err, const char *verb, const char *path);
/* `label` names the file in errors. */
ramet_status rt_write_all(int fd, const void *src, size_t len, const char *label, ramet_error *err);

static inline ramet_value rt_bytes_value(ramet_value_kind kind, const void *data, size_t len) {
    return (ramet_value){.kind = kind, .as.bytes = {data, len}};
}

static inline ramet_value rt_list_value(ramet_value_kind kind, const ramet_value *items,
                                        size_t count) {
    return (ramet_value){.kind = kind, .as.list = {items, count}};
}

/* Borrowed strings. All zero is empty. */
typedef RT_VEC(const char *) rt_names;

bool rt_names_have(const rt_names *names, const char *name);
/* Adds it unless it is there. NULL is a copy for which memory ran out. */
ramet_status rt_names_add(rt_names *names, const char *name, ramet_error *err);
/* The position of an option's value among `words`, or -1 for NULL. */
ramet_status rt_option_index(const char *option, const char *value, const char *words, int *out,
                             ramet_error *err);

/* The type of the values: that of the entries, for a dictionary. */
static inline const rt_type *rt_value_type(const rt_type *type) {
    return type->id == RT_DICTIONARY ? type->children[0].type : type;
}

static inline bool rt_holds_text(const rt_type *type) {
    return rt_is_string(rt_value_type(type)->id);
}

static inline bool rt_holds_binary(const rt_type *type) {
    return rt_is_binary(rt_value_type(type)->id) || rt_value_type(type)->id == RT_FIXED_BINARY;
}

static inline bool rt_holds_list(const rt_type *type) {
    return type->id == RT_LIST || type->id == RT_LARGE_LIST || type->id == RT_FIXED_LIST;
}

/* NULL if there is no such field. `type` may be NULL. */
const rt_field *rt_field_named(const rt_type *type, const char *name);
/* RAMET_NOT_FOUND, with a suggestion, unless the struct has that column. */
ramet_status rt_require_column(const rt_type *type, const char *name, ramet_error *err);
/* A schema of copies of `fields`. */
ramet_status rt_schema_field(const rt_field *fields, size_t count, rt_bytes metadata, rt_field *out,
                             ramet_error *err);

/* What a user should know about the choices that were made for them. All zero is empty. */
typedef struct {
    rt_buf texts; /* Each ends with a zero. */
    size_t count;
} rt_notes;

/* `notes` may be NULL, which drops it. If memory runs out, `notes->texts` has failed. */
void rt_note(rt_notes *notes, const char *format, ...) RT_PRINTF(2, 3);
/* Moves them to the member "notes" of a report. */
ramet_status rt_notes_report(rt_notes *notes, rt_buf *json, ramet_error *err);

#endif
