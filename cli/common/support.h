/* Errors, memory and growing text for the command.
 *
 * Unlike the library, the command ends when memory runs out, so allocation never fails here. That
 * is safe at any point, because a store survives the sudden death of its writer. */
#ifndef CLI_SUPPORT_H
#define CLI_SUPPORT_H

#include <ramet.h>
#include <string.h>

#define CLI_PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* The status of a command line that makes no sense. */
#define CLI_USAGE RAMET_BAD_OPTION

void cli_set_error(ramet_error *err, const char *format, ...) CLI_PRINTF(2);
/* Sets the message and gives `status`. */
#define cli_fail(err, status, ...) (cli_set_error(err, __VA_ARGS__), (status))
/* Fails with "cannot <verb> <path>" and the reason in errno. */
ramet_status cli_fail_errno(ramet_error *err, const char *verb, const char *path);
/* Puts the text and ": " before the message. */
void cli_prefix(ramet_error *err, const char *format, ...) CLI_PRINTF(2);

/* Never NULL. cli_alloc() gives zeroes. */
void *cli_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *cli_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for item number `count` in an array that only this function has sized. */
void *cli_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Growing bytes. All zero is empty. */
typedef struct {
    char *data;
    size_t len;
    size_t capacity;
} cli_text;

/* Room for `len` more bytes and a terminator. */
char *cli_text_room(cli_text *text, size_t len) __attribute__((returns_nonnull));
void cli_add(cli_text *text, const void *data, size_t len);
void cli_addf(cli_text *text, const char *format, ...) CLI_PRINTF(2);
void cli_repeat(cli_text *text, char byte, size_t count);
/* Such as "1.5 MiB". */
void cli_add_size(cli_text *text, uint64_t bytes);
/* As a CSV cell holds it. `type` may be NULL. */
void cli_add_value(cli_text *text, const ramet_value *value, const struct ArrowSchema *type);
/* Terminates the text. */
char *cli_str(cli_text *text) __attribute__((returns_nonnull));
void cli_text_free(cli_text *text);

static inline void cli_adds(cli_text *text, const char *string) {
    cli_add(text, string, strlen(string));
}

static inline void cli_addc(cli_text *text, char byte) {
    if (text->len + 1 >= text->capacity) cli_text_room(text, 1);
    text->data[text->len++] = byte;
}

/* Memory that is freed all at once. All zero is empty. */
typedef struct {
    struct cli_block *block;
    size_t used;
} cli_arena;

void *cli_take(cli_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
/* A terminated copy. */
char *cli_copy(cli_arena *arena, const void *data, size_t len) __attribute__((returns_nonnull));
void cli_arena_free(cli_arena *arena);

/* Borrowed strings, ended by NULL once there is one. All zero is empty. */
typedef struct {
    const char **items;
    size_t count;
} cli_names;

void cli_names_add(cli_names *names, const char *name);
void cli_names_free(cli_names *names);
/* The candidate that `word` is most likely a slip for, or NULL. */
const char *cli_nearest(const char *word, const cli_names *candidates);

/* Both ignore the case of ASCII letters. */
bool cli_ends_with(const char *text, const char *suffix);
/* The position of the text among `words`, which '|' separates, or -1. */
int cli_word_index(const char *text, size_t len, const char *words);

static inline bool cli_is_digit(int byte) { return byte >= '0' && byte <= '9'; }
static inline const char *cli_plural(uint64_t count) { return count == 1 ? "" : "s"; }

/* The child of a struct, or NULL. */
const struct ArrowSchema *cli_type_child(const struct ArrowSchema *type, const char *name);
void cli_type_release(struct ArrowSchema *type);

#endif
