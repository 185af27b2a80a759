/* The one description of the commands. Parsing, help, the manual and completion all read it. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "common/terminal.h"

typedef enum {
    OPT_KEY,
    OPT_BLOB,
    OPT_UPSERT,
    OPT_SKIP_EXISTING,
    OPT_SYNC,
    OPT_EVOLVE,
    OPT_SCHEMA,
    OPT_INPUT_FORMAT,
    OPT_SEGMENTS,
    OPT_DELIMITER,
    OPT_QUOTE,
    OPT_ESCAPE,
    OPT_HEADER,
    OPT_DECIMAL,
    OPT_DATES,
    OPT_ENCODING,
    OPT_FOLLOW_LINKS,
    OPT_LABEL_FOLDERS,
    OPT_ADD,
    OPT_DEFAULT,
    OPT_AS_BLOB,
    OPT_DROP,
    OPT_RENAME,
    OPT_WIDEN,
    OPT_NAME,
    OPT_TEXT,
    OPT_QUERY,
    OPT_VECTOR,
    OPT_TEXT_COLUMN,
    OPT_TEXT_COLUMNS,
    OPT_WEIGHTS,
    OPT_VECTOR_COLUMN,
    OPT_METRIC,
    OPT_RECALL,
    OPT_EXACT,
    OPT_SET,
    OPT_COLUMNS,
    OPT_WHERE,
    OPT_LIMIT,
    OPT_OFFSET,
    OPT_COUNT,
    OPT_INDEX,
    OPT_FORMAT,
    OPT_EXPORT_FORMAT,
    OPT_SHARD_BYTES,
    OPT_NAME_COLUMN,
    OPT_GUARD_FORMULAS,
    OPT_ALL,
    OPT_KIND,
    OPT_LANGUAGE,
    OPT_LOCATION,
    OPT_CATALOG,
    OPT_CATALOG_NAME,
    OPT_SNAPSHOTS,
    OPT_DELETE,
    OPT_FROM_BASE,
    OPT_OLD,
    OPT_STAT,
    OPT_ON_CONFLICT,
    OPT_OLDER_THAN,
    OPT_GRACE,
    OPT_KEEP,
    OPT_DRY_RUN,
    OPT_YES,
    OPT_BREAK_CLONES,
    OPT_FULL,
    OPT_DEEP,
    OPT_TRACK,
    OPT_LAZY,
    OPT_WRITE,
    OPT_RECORDS,
    OPT_HOST,
    OPT_PORT,
    OPT_TOKEN_FILE,
    OPT_NO_TOKEN,
    OPT_ALLOW_HOST,
    OPT_MESSAGE,
    OPT_AUTHOR,
    OPT_AT,
    OPT_JSON,
    OPT_BRANCH,
    OPT_ALLOW_EXTERNAL,
    OPT_STORAGE_OPTION,
    OPT_LOCK_TIMEOUT,
    OPT_DISK_CACHE,
    OPT_DISK_CACHE_BYTES,
    OPT_QUIET,
    OPT_HELP,
    OPT_END
} cli_option_id;

typedef struct {
    const char *name;
    char letter;       /* Or 0. */
    const char *value; /* NULL for a switch; with '|' in it, the only values allowed. */
    const char *help;
} cli_option;

/* A bit for each cli_option_id. */
typedef unsigned __int128 cli_option_set;
_Static_assert(OPT_END <= 128, "a set of options has 128 bits");

typedef struct cli_call cli_call;

typedef struct {
    const char *name;
    /* One in brackets may be left out, and one with "..." may repeat. */
    const char *operands;
    const char *summary;
    const char *details;
    const char *examples; /* One a line. */
    cli_option_set options;
    ramet_status (*run)(cli_call *call, ramet_error *err);
    /* For one that is the program "ramet-NAME", what pip installs that with. */
    const char *package;
} cli_command;

typedef struct {
    int code;
    ramet_status statuses[2];
    const char *meaning;
} cli_exit_code;

extern const cli_option cli_options[OPT_END];
/* Each ends with an entry whose text is NULL. */
extern const cli_command cli_commands[];
extern const cli_exit_code cli_exit_codes[];

static inline bool cli_takes(const cli_command *command, cli_option_id id) {
    return command->options >> id & 1;
}

static inline bool cli_has_choices(const cli_option *option) {
    return option->value && strchr(option->value, '|');
}

#endif
