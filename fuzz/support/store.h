/* What the log and checkpoint targets share: a small store that uses every kind of record, on a
 * simulated disk. Each input damages a fresh copy of it. */
#ifndef FUZZ_STORE_H
#define FUZZ_STORE_H

#include "support/harness.h"
#include "support/sim_storage.h"

#define FUZZ_STORE "/store"

typedef struct {
    const char *path;
    rt_bytes bytes;
} fuzz_file;

/* Writes the store, and gives its files in the order of their paths. */
const fuzz_file *fuzz_store_make(size_t *count);
/* A disk with those of the files whose paths do not hold `without`. */
sim_storage *fuzz_store_copy(const char *without);
/* Reads the store in every way, perhaps writes to it, and frees the disk. A `remote` store is first
 * copied to the simulated S3. */
void fuzz_store_use(sim_storage *sim, bool write, bool remote);

#endif
