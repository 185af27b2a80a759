/* Arrow types that live in an arena, and their names on the command line. */
#ifndef CLI_TYPES_H
#define CLI_TYPES_H

#include "common/support.h"

enum { CLI_MAX_DEPTH = 32 };

typedef struct ArrowSchema cli_type;

/* A nullable field with room for its children. It borrows its two strings, and releasing it frees
 * nothing. */
cli_type *cli_type_new(cli_arena *arena, const char *format, const char *name, size_t children);
/* A struct that borrows the children of `type`, in an array of its own. */
cli_type *cli_type_with_children(cli_arena *arena, const cli_type *type);
/* NULL if there is no such child. `type` may be NULL. */
cli_type *cli_type_child(const cli_type *type, const char *name);
/* Fails with a suggestion unless the struct has that child. */
ramet_status cli_type_require(const cli_type *type, const char *name, ramet_error *err);
/* The type of the values: that of the dictionary, if there is one. */
const cli_type *cli_type_values(const cli_type *type);
bool cli_type_is_text(const cli_type *type);
bool cli_type_is_binary(const cli_type *type);
bool cli_type_is_list(const cli_type *type);
void cli_type_release(cli_type *type);

/* Parses "name: type, ..." to a struct. */
ramet_status cli_parse_schema(const char *text, cli_arena *arena, cli_type **out, ramet_error *err);

#endif
