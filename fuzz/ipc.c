/* An Arrow IPC file or stream, as an import and as a segment. */
#include "support/segments.h"

void fuzz_setup(void) {
    fuzz_seed_files(RAMET_FORMAT_ARROW);
    fuzz_seed_files(RAMET_FORMAT_ARROW_STREAM);
}

void fuzz_one(rt_bytes input) {
    const uint8_t *index = memmem(input.data, input.len, "RAMETIPC", strlen("RAMETIPC"));
    fuzz_read_file(input, RAMET_FORMAT_ARROW, index ? input.len - (size_t)(index - input.data) : 0);
}
