/* The regular files of a tar archive, in order: ustar, with GNU's long names and pax headers. */
#ifndef CLI_TAR_H
#define CLI_TAR_H

#include "import/input.h"

typedef struct {
    cli_stream stream;
    /* The current file. */
    bool ended;
    cli_text name;
    uint64_t size;
    uint64_t unread; /* Its bytes and padding that are still in the stream. */
    uint64_t links;  /* How many were passed over. */
} cli_tar;

ramet_status cli_tar_next(cli_tar *tar, ramet_error *err);
/* Reads the current file, which takes `size` bytes. */
ramet_status cli_tar_read(cli_tar *tar, void *dst, ramet_error *err);
void cli_tar_close(cli_tar *tar);

#endif
