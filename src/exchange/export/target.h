/* A file that appears whole or not at all. It is written under a hidden name, then renamed, which
 * replaces a symbolic link instead of following it. */
#ifndef CLI_DRAFT_H
#define CLI_DRAFT_H

#include "common/terminal.h"

typedef struct {
    cli_sink sink;
    int folder; /* Borrowed. */
    char hidden[48];
} cli_draft;

/* `label` names the file in errors. */
ramet_status cli_draft_open(cli_draft *draft, int folder, const char *label, ramet_error *err);
/* Gives the file its name if `status` is RAMET_OK, and otherwise removes it. */
ramet_status cli_draft_finish(cli_draft *draft, ramet_status status, const char *name,
                              ramet_error *err);

#endif
