/* What the targets for the command's readers share. */
#ifndef FUZZ_IMPORTS_H
#define FUZZ_IMPORTS_H

#include "import/feed.h"
#include "support/harness.h"

/* Makes both passes of an import over `content`: the survey, and the conversion to Arrow. */
void fuzz_import(rt_bytes content, cli_input_format format, cli_reader_options options);

#endif
