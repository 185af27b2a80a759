/* What the Parquet and IPC targets share. An input is a whole file. */
#ifndef FUZZ_SEGMENTS_H
#define FUZZ_SEGMENTS_H

#include "support/harness.h"

/* Small files with a column of each type, and longer ones with several pages. */
void fuzz_seed_files(ramet_format format);
/* Imports the file as anyone's. Then fingerprints its last `footer_bytes`, unless that is 0, and
 * reads it as a segment in every way. */
void fuzz_read_file(rt_bytes input, ramet_format format, size_t footer_bytes);

#endif
