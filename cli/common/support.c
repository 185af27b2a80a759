#include "common/support.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#include <utf8proc.h>

void cli_set_error(ramet_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
}

ramet_status cli_fail_errno(ramet_error *err, const char *verb, const char *path) {
    int cause = errno;
    cli_set_error(err, "cannot %s %s: %s", verb, path, strerror(cause));
    return cause == ENOENT ? RAMET_NOT_FOUND : RAMET_IO;
}

void cli_prefix(ramet_error *err, const char *format, ...) {
    ramet_error cause = *err;
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    cli_set_error(err, "%s: %s", context, cause.message);
}

static void *or_exit(void *memory) {
    if (memory) return memory;
    fputs("ramet: out of memory\n", stderr);
    _exit(1);
}

void *cli_alloc(size_t count, size_t size) { return or_exit(calloc(count ? count : 1, size)); }

void *cli_resize(void *memory, size_t count, size_t size) {
    return or_exit(reallocarray(memory, count ? count : 1, size));
}

void *cli_grow(void *items, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0;
    return full || !items ? cli_resize(items, 2 * count + 1, size) : items;
}

char *cli_text_room(cli_text *text, size_t len) {
    if (!text->data || text->capacity - text->len <= len) {
        text->capacity = text->len + len + text->capacity + 64;
        text->data = cli_resize(text->data, text->capacity, 1);
    }
    return text->data + text->len;
}

void cli_add(cli_text *text, const void *data, size_t len) {
    char *room = cli_text_room(text, len);
    if (len) memcpy(room, data, len);
    text->len += len;
}

void cli_addf(cli_text *text, const char *format, ...) {
    for (size_t wanted = 64;;) {
        va_list arguments;
        va_start(arguments, format);
        size_t len = (size_t)vsnprintf(cli_text_room(text, wanted), wanted + 1, format, arguments);
        va_end(arguments);
        if (len <= wanted) {
            text->len += len;
            return;
        }
        wanted = len;
    }
}

void cli_repeat(cli_text *text, char byte, size_t count) {
    memset(cli_text_room(text, count), byte, count);
    text->len += count;
}

char *cli_str(cli_text *text) {
    *cli_text_room(text, 0) = '\0';
    return text->data;
}

void cli_text_free(cli_text *text) {
    free(text->data);
    *text = (cli_text){0};
}

struct cli_block {
    struct cli_block *older;
    size_t size;
    _Alignas(16) char data[];
};

void *cli_take(cli_arena *arena, size_t count, size_t size) {
    size_t len = (count * size + 15) & ~(size_t)15;
    if (!arena->block || len > arena->block->size - arena->used) {
        size_t block_size = len + (arena->block ? arena->block->size : 0) + 4096;
        struct cli_block *block = cli_resize(NULL, sizeof *block + block_size, 1);
        block->older = arena->block;
        block->size = block_size;
        *arena = (cli_arena){.block = block};
    }
    arena->used += len;
    return memset(arena->block->data + arena->used - len, 0, len);
}

char *cli_copy(cli_arena *arena, const void *data, size_t len) {
    char *copy = cli_take(arena, len + 1, 1);
    if (len) memcpy(copy, data, len);
    return copy;
}

void cli_arena_reset(cli_arena *arena) {
    while (arena->block && arena->block->older) {
        struct cli_block *older = arena->block->older;
        arena->block->older = older->older;
        free(older);
    }
    arena->used = 0;
}

void cli_arena_free(cli_arena *arena) {
    cli_arena_reset(arena);
    free(arena->block);
    arena->block = NULL;
}

void cli_names_add(cli_names *names, const char *name) {
    names->items = cli_grow(names->items, names->count + 1, sizeof *names->items);
    names->items[names->count++] = name;
    names->items[names->count] = NULL;
}

bool cli_names_has(const cli_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0) return true;
    }
    return false;
}

void cli_names_free(cli_names *names) {
    free(names->items);
    *names = (cli_names){0};
}

/* Whether at most `budget` insertions, deletions, changes and swaps turn one into the other. */
static bool within_edits(const char *a, const char *b, int budget) {
    while (*a && strncasecmp(a, b, 1) == 0) a++, b++;
    if (!*a || !*b) return strlen(a) + strlen(b) <= (size_t)budget;
    if (budget-- == 0) return false;
    if (a[0] == b[1] && a[1] == b[0] && within_edits(a + 2, b + 2, budget)) return true;
    return within_edits(a + 1, b + 1, budget) || within_edits(a + 1, b, budget) ||
           within_edits(a, b + 1, budget);
}

const char *cli_nearest(const char *word, const cli_names *candidates) {
    size_t len = strlen(word);
    for (int budget = 0; budget <= (len > 4 ? 2 : 1); budget++) {
        for (size_t i = 0; i < candidates->count; i++) {
            const char *candidate = candidates->items[i];
            if (within_edits(word, candidate, budget)) return candidate;
            if (budget == 1 && len >= 3 && strncmp(word, candidate, len) == 0) return candidate;
        }
    }
    return NULL;
}

bool cli_ends_with(const char *text, const char *suffix) {
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcasecmp(text + len - suffix_len, suffix) == 0;
}

int cli_word_index(const char *text, size_t len, const char *words) {
    for (int index = 0;; index++) {
        const char *end = strchrnul(words, '|');
        if ((size_t)(end - words) == len && strncasecmp(words, text, len) == 0) return index;
        if (!*end) return -1;
        words = end + 1;
    }
}

size_t cli_utf8_prefix(const char *text, size_t len) {
    size_t at = 0;
    while (at < len) {
        utf8proc_int32_t point;
        utf8proc_ssize_t step = (uint8_t)text[at] < 0x80
                                    ? 1
                                    : utf8proc_iterate((const uint8_t *)text + at,
                                                       (utf8proc_ssize_t)(len - at), &point);
        if (step < 0) break;
        at += (size_t)step;
    }
    return at;
}

bool cli_lies_under(const char *real_path, const char *folder) {
    char root[PATH_MAX];
    if (!realpath(folder, root)) return false;
    size_t len = strlen(root);
    return len == 1 || (strncmp(real_path, root, len) == 0 && real_path[len] == '/');
}
