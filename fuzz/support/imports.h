/* What the targets for the importers share. */
#ifndef FUZZ_IMPORTS_H
#define FUZZ_IMPORTS_H

#include "support/harness.h"

/* Makes both passes of an import over `content`: the survey, and the conversion to Arrow. */
void fuzz_import(rt_bytes content, const ramet_source_options *options);

#endif
