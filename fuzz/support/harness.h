/* What the fuzz targets share. A run is single-threaded and has a fixed clock and randomness, and
 * each input starts with empty caches, so an input replays exactly. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "arrow/bridge.h"
#include "support/check.h"

/* Each target defines these two. The first runs once, and passes its seeds to fuzz_seed(). */
void fuzz_setup(void);
void fuzz_one(rt_bytes input);

/* Saves a seed if RAMET_FUZZ_SEEDS names a folder, and releases it. */
void fuzz_seed(rt_buf *seed);
/* A seed of one byte that selects a mode, and then `content`. */
void fuzz_seed_mode(uint8_t mode, rt_bytes content);
/* A ramet_write_fn that appends to an rt_buf. */
int fuzz_append(void *buf, const void *src, size_t len);

/* Checks that a column from a parser is canonical, and uses its values. */
void fuzz_use_column(const rt_column *column);
/* Uses the first batches of a stream, and drops it. */
void fuzz_use_stream(rt_stream *stream);
void fuzz_use_rows(struct ArrowArrayStream *rows);

/* The constant checksums that CMakeLists.txt explains. */
uint64_t fuzz_hash64(const void *data, size_t len, uint64_t seed);
uint32_t fuzz_crc32(uint32_t crc, const void *data, size_t len);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
