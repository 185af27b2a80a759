/* A small store with every kind of file, on simulated storage, for tests that go through it again
 * and again. While one exists, the clock and the randomness are fixed, and no thread starts.
 *
 * Table "t" (Parquet) has the key `id`, an indexed number `x`, an indexed text `s`, a vector `e`,
 * a blob `v`, and blobs `c.f` in lists of structs of lists. Its keys 1, 3 and 5 are in a segment, 2
 * is deleted and 4 is in the log. Table "a" is in Arrow IPC. The tag "old" is from before 2 and 4
 * changed, as is the branch "side". */
#ifndef RT_TEST_SAMPLE_H
#define RT_TEST_SAMPLE_H

#include "support/check.h"
#include "support/literals.h"
#include "support/sim_storage.h"

#define SAMPLE_ON_DISK "/disk/store"
#define SAMPLE_ON_S3 "s3://bucket/store"

typedef struct {
    char *path;
    rt_bytes bytes;
} sample_file;

typedef struct {
    const char *uri;
    RT_VEC(sample_file) files;
} sample;

sample sample_make(const char *uri);
void sample_release(sample *store);
/* A new sim that holds the store, with the clock and the randomness as they were each time. */
sim_storage *sample_load(const sample *store);
void sample_clear_caches(void);

/* Open handles, what an operation was given, and what it has read. */
typedef struct {
    const char *uri;
    ramet_store *store;
    ramet_table *table; /* "t" */
    rt_arena arena;
    ramet_value value;
    struct ArrowSchema schema;
    struct ArrowArrayStream rows;
    uint64_t digest;
} sample_session;

ramet_status sample_open(sample_session *session, const char *uri, bool read_only);
void sample_close(sample_session *session);
/* As test_value() spells it. */
ramet_value sample_value(sample_session *session, const char *json);

/* Each adds a result to the digest and frees it, if `status` is success. Errors go to test_err. */
void sample_digest_value(sample_session *session, const ramet_value *value);
ramet_status sample_digest_text(sample_session *session, ramet_status status, char **text);
ramet_status sample_digest_rows(sample_session *session, ramet_status status,
                                struct ArrowArrayStream *rows);
/* Every column of a table of `store`. */
ramet_status sample_digest_table(sample_session *session, ramet_store *store, const char *name);

typedef struct {
    const char *name;
    ramet_status (*run)(sample_session *session);
    void (*prepare)(sample_session *session); /* May be NULL. */
} sample_operation;

/* Every way to read the store. A NULL name ends the list. */
extern const sample_operation SAMPLE_READS[];

#endif
