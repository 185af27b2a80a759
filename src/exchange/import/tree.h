/* The row that describes a file, which plain folders and media folders share. */
#ifndef CLI_FOLDER_H
#define CLI_FOLDER_H

#include "import/reader.h"

#include <sys/stat.h>

enum { CLI_FILE_COLUMNS = 5 };

/* Sets path, size, mtime, mime and data. It borrows `path`, the key, and `location`. */
void cli_describe_file(const char *path, const char *location, const struct stat *info,
                       ramet_value out[CLI_FILE_COLUMNS]);

#endif
