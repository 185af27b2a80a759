/* Values as text. What is written here, import reads back. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "common/types.h"

/* `type` may be NULL. It lets a float32 have the few digits that tell it from its neighbours. */
void cli_add_json(cli_text *out, const ramet_value *value, const cli_type *type);
/* The same, but text, times and base64 have no quotes around them, and null is nothing. */
void cli_add_plain(cli_text *out, const ramet_value *value, const cli_type *type);
void cli_add_json_string(cli_text *out, const char *text, size_t len);
/* Such as "1.5 MiB". */
void cli_add_size(cli_text *out, uint64_t bytes);

#endif
