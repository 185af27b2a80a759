#include "common/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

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

void cli_add_size(cli_text *text, uint64_t bytes) {
    if (bytes < 1024) {
        cli_addf(text, "%" PRIu64 " B", bytes);
        return;
    }
    double size = (double)bytes / 1024;
    const char *prefix = "KMGTPE";
    for (; size >= 1024; prefix++) size /= 1024;
    cli_addf(text, "%.1f %ciB", size, *prefix);
}

void cli_add_value(cli_text *text, const ramet_value *value, const struct ArrowSchema *type) {
    char *spelled = NULL;
    size_t len = 0;
    /* The type is one that the library gave, so only memory can fail. */
    (void)ramet_value_text(value, type, &spelled, &len, NULL);
    cli_add(text, or_exit(spelled), len);
    ramet_free(spelled);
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

void cli_arena_free(cli_arena *arena) {
    while (arena->block) {
        struct cli_block *older = arena->block->older;
        free(arena->block);
        arena->block = older;
    }
}

void cli_names_add(cli_names *names, const char *name) {
    names->items = cli_grow(names->items, names->count + 1, sizeof *names->items);
    names->items[names->count++] = name;
    names->items[names->count] = NULL;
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

const struct ArrowSchema *cli_type_child(const struct ArrowSchema *type, const char *name) {
    for (int64_t i = 0; i < type->n_children; i++) {
        if (strcmp(type->children[i]->name, name) == 0) return type->children[i];
    }
    return NULL;
}

void cli_type_release(struct ArrowSchema *type) {
    if (type->release) type->release(type);
}
