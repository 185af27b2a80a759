/* A Parquet file, as an import and as a segment. */
#include "support/segments.h"

enum { TAIL_BYTES = 8 };

void fuzz_setup(void) { fuzz_seed_files(RAMET_FORMAT_PARQUET); }

void fuzz_one(rt_bytes input) {
    if (input.len < TAIL_BYTES) return;
    size_t footer_bytes = (size_t)rt_load32(input.data + input.len - TAIL_BYTES) + TAIL_BYTES;
    fuzz_read_file(input, RAMET_FORMAT_PARQUET, footer_bytes);
}
