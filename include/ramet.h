/* Ramet: an embedded table store for multimodal data, with git-like branches.
 *
 * Conventions
 * - Arguments run object, inputs, outputs, `err`. `err` may be NULL. Outputs are set only on
 *   RAMET_OK, unless a call says otherwise.
 * - Handles are thread-safe and reference-counted. A table, stream, row or blob keeps alive what it
 *   needs, so it may outlive the store handle that made it. A transaction, a stream and a builder
 *   take one thread at a time. Closing NULL does nothing.
 * - Arrow streams passed in are always released, also on failure. Schemas passed in are borrowed.
 * - Option structs start with their own size, so they can grow. Zero is every field's default, and
 *   NULL stands for all defaults: `RAMET_OPTIONS(ramet_open_options, .read_only = true)`.
 *   In C++, start from `ramet_options<ramet_open_options>()`.
 * - A write that returns RAMET_OK is durable. RAMET_IN_DOUBT means that it may have landed: look
 *   for the commit's id in the log. Every other failure changes nothing.
 * - Reports are JSON text, freed with ramet_free(). Later releases may add members. Times in them
 *   are microseconds since 1970, UTC.
 * - Text is UTF-8.
 */
#ifndef RAMET_H
#define RAMET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RAMET_VERSION "0.1.0"
#define RAMET_API __attribute__((visibility("default")))
#define RAMET_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

/* ---- The Arrow C data and stream interfaces, as their specification lays them out ---- */

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4
struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};
struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* ---- Errors ---- */

typedef enum {
    RAMET_OK = 0,
    RAMET_NOT_FOUND,   /* No such store, table, column, key, ref or file. */
    RAMET_EXISTS,      /* The name or key is taken. */
    RAMET_INVALID,     /* Bad input. */
    RAMET_CONFLICT,    /* Another writer got there first, or a merge has conflicts. */
    RAMET_CORRUPT,     /* Stored bytes are damaged. */
    RAMET_EXPIRED,     /* Cleanup removed that version. */
    RAMET_UNSUPPORTED, /* A type, format version or capability that this build lacks. */
    RAMET_IO,          /* The disk or the object store failed. */
    RAMET_IN_DOUBT,    /* The commit may have landed. */
    RAMET_NO_MEMORY,
    RAMET_CANCELLED, /* A progress callback asked to stop. */
    RAMET_BAD_OPTION /* An option of an import or an export makes no sense. */
} ramet_status;

typedef struct {
    char message[1024];
} ramet_error;

/* ---- Values: keys, parameters, defaults and single rows ---- */

typedef enum {
    RAMET_VALUE_NULL = 0,
    RAMET_VALUE_BOOL,      /* boolean */
    RAMET_VALUE_INT,       /* integer */
    RAMET_VALUE_UINT,      /* natural; a read gives it for uint64 columns only */
    RAMET_VALUE_FLOAT,     /* real */
    RAMET_VALUE_STRING,    /* bytes: UTF-8, not terminated */
    RAMET_VALUE_BINARY,    /* bytes */
    RAMET_VALUE_DECIMAL,   /* bytes: decimal text, such as "-12.50" or "1E+3" */
    RAMET_VALUE_DATE,      /* integer: days since 1970 */
    RAMET_VALUE_TIME,      /* time: since midnight */
    RAMET_VALUE_TIMESTAMP, /* time: since 1970 */
    RAMET_VALUE_DURATION,  /* time */
    RAMET_VALUE_LIST,      /* list; also a composite key */
    RAMET_VALUE_STRUCT,    /* list, whose items have names; also a row */
    RAMET_VALUE_MAP,       /* list: key, value, key, value... */
    RAMET_VALUE_NUMBERS,   /* numbers: a list of numbers without nulls, packed */
    RAMET_VALUE_FILE,      /* bytes: path of a local file to stream into a blob column */
    RAMET_VALUE_READER,    /* reader: a callback to stream into a blob column */
    RAMET_VALUE_EXTERNAL   /* external: a reference for a blob column; nothing is copied */
} ramet_value_kind;

typedef enum {
    RAMET_SECOND = 0,
    RAMET_MILLISECOND,
    RAMET_MICROSECOND,
    RAMET_NANOSECOND
} ramet_time_unit;

/* Gives up to `len` bytes. Returns their count, 0 at the end, or -1 on failure. */
typedef int64_t (*ramet_read_fn)(void *context, void *dst, size_t len);
/* Takes all `len` bytes. Returns 0, or an errno value. */
typedef int (*ramet_write_fn)(void *context, const void *src, size_t len);

#define RAMET_TO_END UINT64_MAX

/* A value borrows everything that it points to. On input it is converted to its column's type when
 * that loses nothing; a float may round to a narrower float, and text is parsed for date, time,
 * timestamp, decimal and UUID columns. A tensor is a flat list, or lists of lists in its shape. */
typedef struct ramet_value {
    ramet_value_kind kind;
    const char *name; /* Set on the items of a struct. */
    union {
        bool boolean;
        int64_t integer;
        uint64_t natural;
        double real;
        struct {
            const void *data;
            size_t len;
        } bytes;
        struct {
            int64_t count;
            ramet_time_unit unit;
            const char *zone; /* NULL for wall-clock time; otherwise `count` is UTC. */
        } time;
        struct {
            const struct ramet_value *items;
            size_t count;
        } list;
        struct {
            const void *data;
            size_t count;
            char format; /* Arrow's letter for the item type: one of "cCsSiIlLefg". */
        } numbers;
        struct {
            ramet_read_fn read;
            void *context;
        } reader;
        struct {
            const char *uri;
            uint64_t position;
            uint64_t size; /* Or RAMET_TO_END. */
        } external;
    } as;
} ramet_value;

/* Owns the values that a read returned. */
typedef struct ramet_row ramet_row;
/* The row as a RAMET_VALUE_STRUCT, valid until the row is closed. */
RAMET_API const ramet_value *ramet_row_value(const ramet_row *row);
RAMET_API void ramet_row_close(ramet_row *row);

/* Reads any Arrow stream row by row. Takes the stream. */
typedef struct ramet_cursor ramet_cursor;
RAMET_API ramet_status ramet_cursor_open(struct ArrowArrayStream *rows, ramet_cursor **out,
                                         ramet_error *err);
/* Gives a struct that is valid until the next call, or NULL at the end. */
RAMET_API ramet_status ramet_cursor_next(ramet_cursor *cursor, const ramet_value **row,
                                         ramet_error *err);
RAMET_API void ramet_cursor_close(ramet_cursor *cursor);

/* Makes Arrow batches of `schema` from rows. */
typedef struct ramet_builder ramet_builder;
RAMET_API ramet_status ramet_builder_open(const struct ArrowSchema *schema, ramet_builder **out,
                                          ramet_error *err);
/* Adds a struct (matched by name) or a list (by position). After a failure, close the builder. */
RAMET_API ramet_status ramet_builder_add(ramet_builder *builder, const ramet_value *row,
                                         ramet_error *err);
/* Hands over the rows added since the last batch. */
RAMET_API ramet_status ramet_builder_batch(ramet_builder *builder, struct ArrowArray *out,
                                           ramet_error *err);
RAMET_API void ramet_builder_close(ramet_builder *builder);

/* ---- The process ---- */

RAMET_API const char *ramet_version(void);
RAMET_API const char *ramet_status_name(ramet_status status);
RAMET_API void ramet_free(void *memory);

/* Sets the budget of the process-wide content cache. 0 turns it off. */
RAMET_API void ramet_set_cache_size(uint64_t bytes);
/* {bytes, entries, hits, misses, budget} */
RAMET_API ramet_status ramet_cache_stats(char **report, ramet_error *err);
/* {reads, read_bytes, writes, write_bytes, syncs, lists, deletes, requests}, and the first four
 * again under each of the prefixes data_, index_, blob_, log_ and checkpoint_. */
RAMET_API ramet_status ramet_io_stats(char **report, ramet_error *err);

/* Called now and then, on the calling thread, during long calls. `total` is 0 when unknown. A
 * non-zero result stops the call with RAMET_CANCELLED. It must not call into Ramet.
 * A call that is held up reports the stage "waiting", with `done` in seconds. If that lasts, it
 * reports, once, a stage that starts "waiting for": a sentence to show to the user. */
typedef int (*ramet_progress_fn)(void *context, const char *stage, uint64_t done, uint64_t total);
/* Sets the callback for calls that this thread makes. NULL removes it. */
RAMET_API void ramet_set_progress(ramet_progress_fn progress, void *context);

/* The status behind the last failure of a stream that Ramet made; RAMET_IO for any other stream. */
RAMET_API ramet_status ramet_stream_status(const struct ArrowArrayStream *stream);

/* Gives the next stream, or leaves `out` as it is after the last. Returns 0, or an errno value. */
typedef int (*ramet_next_stream_fn)(void *context, struct ArrowArrayStream *out);
/* Joins streams whose columns may differ. A write to a table takes each as it is. Any other reader
 * gets the schema of the first, and fails at one that does not widen to that. `context` must
 * outlive the result. */
RAMET_API ramet_status ramet_stream_chain(ramet_next_stream_fn next, void *context,
                                          struct ArrowArrayStream *out, ramet_error *err);

/* ---- Plain files ---- */

typedef enum {
    RAMET_FORMAT_PARQUET = 0,
    RAMET_FORMAT_ARROW,
    RAMET_FORMAT_ARROW_STREAM /* Not a segment format. */
} ramet_format;

/* Reads a Parquet file, or an Arrow IPC file or stream, told apart by content. */
RAMET_API ramet_status ramet_file_read(const char *path, struct ArrowArrayStream *out,
                                       ramet_error *err);
/* Encodes `rows` and passes the bytes to `write` in order. */
RAMET_API ramet_status ramet_file_write(struct ArrowArrayStream *rows, ramet_format format,
                                        ramet_write_fn write, void *context, ramet_error *err);

/* ---- Stores ---- */

/* A view of a store: a branch's moving head, a fixed read-only version, or a transaction. */
typedef struct ramet_store ramet_store;

typedef struct {
    char access_key_id[256];
    char secret_access_key[256];
    char session_token[8192];
    int64_t expires_us; /* 0 if they do not expire. */
} ramet_credentials;
/* Fetches S3 credentials. Returns 0 on success. It may be called from any thread. */
typedef int (*ramet_credentials_fn)(void *context, ramet_credentials *out);

typedef struct {
    size_t size;
    const char *branch; /* Default "main". */
    bool no_create;     /* Fail with RAMET_NOT_FOUND instead of making a store. */
    bool read_only;     /* Implies no_create. */
    bool no_sync;       /* A power cut may lose the newest commits, but never consistency. */
    bool no_auto_maintain;
    const char *const *storage_options; /* Name, value, name, value... NULL. */
    const char *disk_cache;             /* A local folder that caches reads from S3. */
    uint64_t disk_cache_bytes;          /* Default 10 GiB. */
    const char *const *allow_external;  /* Folders and URI prefixes to follow references to. NULL
                                           ends the list. */
    uint64_t memory_bytes;              /* Budget of one load or rewrite. Default 256 MiB. */
    ramet_credentials_fn credentials;
    void *credentials_context;
    void (*credentials_release)(void *context); /* Called once, when no handle needs the context. */
    /* A ref to fix the handle to, as ramet_store_at() would. The branch's head is not read, so this
     * works past damage in a log; "0", the empty store, always does. Implies no_create. */
    const char *at;
    /* How long a write waits for other writers before it fails with RAMET_IO, having changed
     * nothing. Default 5 minutes; UINT64_MAX for no limit. */
    uint64_t lock_timeout_us;
} ramet_open_options;

/* Opens a folder, "s3://bucket/prefix", "memory://name", or a location of a storage plug-in. */
RAMET_API ramet_status ramet_store_open(const char *uri, const ramet_open_options *options,
                                        ramet_store **out, ramet_error *err);
/* Rolls back a transaction that was not committed. */
RAMET_API void ramet_store_close(ramet_store *store);
/* The absolute location, and the branch's name. Valid while the handle is. */
RAMET_API const char *ramet_store_uri(const ramet_store *store);
RAMET_API const char *ramet_store_branch_name(const ramet_store *store);
RAMET_API ramet_status ramet_store_version(ramet_store *store, uint64_t *out, ramet_error *err);
/* {uri, id, branch, version, position, backlog_commits, backlog_rows, backlog_bytes, segments,
 *  maintenance_error, capabilities, tables: {name: what ramet_table_info gives}}, and in a store
 * with remotes, tracking: [{ref, ahead, behind}] */
RAMET_API ramet_status ramet_store_stats(ramet_store *store, char **report, ramet_error *err);
/* [name...], sorted. */
RAMET_API ramet_status ramet_store_tables(ramet_store *store, char **report, ramet_error *err);

typedef struct {
    size_t size;
    const char *message;
    const char *author;
    bool check_version; /* Fail with RAMET_CONFLICT unless the branch is at expected_version. */
    uint64_t expected_version;
    /* For inserts and upserts: adds the columns and fields that the table lacks, and widens types
     * as far as the rows need and no stored value would change, in the same commit. */
    bool evolve;
} ramet_write_options;

/* What a write did; pass NULL to skip it. `id` is also set on RAMET_IN_DOUBT. A write that changes
 * nothing makes no commit, and gives the current version and an empty id. Inside a transaction,
 * `version` is the one it started from. */
typedef struct {
    uint64_t version;
    uint64_t rows;
    char id[33];
} ramet_commit;

/* Starts a transaction: a store handle that reads a snapshot and its own writes. A write that fails
 * inside it leaves it as it was. */
RAMET_API ramet_status ramet_store_begin(ramet_store *store, const ramet_write_options *options,
                                         ramet_store **out, ramet_error *err);
/* Makes its writes one commit; RAMET_CONFLICT if another commit changed one of its keys first.
 * Whatever the result, the transaction is over, and the handle is still to be closed. */
RAMET_API ramet_status ramet_store_commit(ramet_store *transaction, ramet_commit *commit,
                                          ramet_error *err);

/* ---- History and branches ----
 * A ref is a version ("12"), a tag, a branch, "branch@12", an ISO 8601 time (UTC unless it has an
 * offset), a commit's id or its last 12 digits or more, or the text from ramet_store_ref(). NULL is
 * what the handle sees now. */

/* A read-only handle that is fixed to `ref`. */
RAMET_API ramet_status ramet_store_at(ramet_store *store, const char *ref, ramet_store **out,
                                      ramet_error *err);
/* A ref that names exactly what the handle sees now, in any process. Free it with ramet_free(). */
RAMET_API ramet_status ramet_store_ref(ramet_store *store, char **ref, ramet_error *err);
/* [{version, id, time, author, message, operation, rows, tables, branch, merged}], newest first,
 * back to the oldest retained version. `merged` is null or {branch, version}. `limit` 0 is all.
 * A commit that was pulled or pushed into the branch has a null `version`. */
RAMET_API ramet_status ramet_store_log(ramet_store *store, uint64_t limit, char **report,
                                       ramet_error *err);
/* Makes a branch at `ref`, and a handle on it unless `out` is NULL. */
RAMET_API ramet_status ramet_store_fork(ramet_store *store, const char *name, const char *ref,
                                        ramet_store **out, ramet_error *err);
RAMET_API ramet_status ramet_store_branch(ramet_store *store, const char *name, ramet_store **out,
                                          ramet_error *err);
/* [{name, id, parent, fork_version, time}] */
RAMET_API ramet_status ramet_store_branches(ramet_store *store, char **report, ramet_error *err);
RAMET_API ramet_status ramet_store_delete_branch(ramet_store *store, const char *name,
                                                 ramet_error *err);
RAMET_API ramet_status ramet_store_tag(ramet_store *store, const char *name, const char *ref,
                                       ramet_error *err);
/* The same with a `message`, which may be NULL. */
RAMET_API ramet_status ramet_store_tag_with(ramet_store *store, const char *name, const char *ref,
                                            const char *message, ramet_error *err);
/* [{name, branch, version, time, message}] */
RAMET_API ramet_status ramet_store_tags(ramet_store *store, char **report, ramet_error *err);
RAMET_API ramet_status ramet_store_delete_tag(ramet_store *store, const char *name,
                                              ramet_error *err);
/* Commits a new version whose tables are those of `ref`. */
RAMET_API ramet_status ramet_store_restore(ramet_store *store, const char *ref,
                                           const ramet_write_options *options, ramet_commit *commit,
                                           ramet_error *err);

typedef enum { RAMET_MERGE_ERROR = 0, RAMET_MERGE_OURS, RAMET_MERGE_THEIRS } ramet_merge_policy;

/* Merges `ref` into this branch, three-way by key and column, as one commit. On RAMET_CONFLICT,
 * `conflicts` (which may be NULL) gets [{table, kind, key, column, base, ours, theirs}], or NULL if
 * the cause was expected_version. */
RAMET_API ramet_status ramet_store_merge(ramet_store *store, const char *ref,
                                         ramet_merge_policy policy,
                                         const ramet_write_options *options, ramet_commit *commit,
                                         char **conflicts, ramet_error *err);

typedef struct {
    size_t size;
    ramet_merge_policy on_conflict;
    /* Write nothing, on any handle. The commit then has no id, and the rows that would change. */
    bool dry_run;
} ramet_merge_options;

/* A ref of the newest version that both the handle and `ref` have seen. Free it with ramet_free().
 */
RAMET_API ramet_status ramet_store_merge_base(ramet_store *store, const char *ref, char **base,
                                              ramet_error *err);
/* ramet_store_merge(), with options. */
RAMET_API ramet_status ramet_store_merge_with(ramet_store *store, const char *ref,
                                              const ramet_merge_options *merge,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, char **conflicts,
                                              ramet_error *err);

/* ---- Maintenance. `report` may be NULL. None of these makes a version. A rewrite that keeps
 * losing its rows to other writers gives RAMET_CONFLICT. ---- */

/* Moves logged rows to segments. {rows, segments_written, bytes_written} */
RAMET_API ramet_status ramet_store_flush(ramet_store *store, char **report, ramet_error *err);
/* Merges small segments and drops deleted rows. {rows, segments_removed, segments_written,
 * bytes_written} */
RAMET_API ramet_status ramet_store_compact(ramet_store *store, char **report, ramet_error *err);
/* Rewrites the packs of payloads that are mostly dead, or tiny. {packs_rewritten,
 * segments_updated, bytes_moved, bytes_released} */
RAMET_API ramet_status ramet_store_repack(ramet_store *store, char **report, ramet_error *err);
/* Also rewrites every pack with any dead byte. */
RAMET_API ramet_status ramet_store_repack_full(ramet_store *store, char **report, ramet_error *err);
/* Checks every checksum, digest and reference, of all branches. The report is also set on
 * RAMET_CORRUPT. {records, checkpoints, files, payloads, external, unchecked, bytes,
 *  branches: [{name, head_intact, intact_version, intact_ref}],
 *  problems: [{file, message, branch, version, table, column, rows, keys}]} */
RAMET_API ramet_status ramet_store_verify(ramet_store *store, char **report, ramet_error *err);
/* Live, historical, shared and reclaimable bytes, by table and branch. */
RAMET_API ramet_status ramet_store_du(ramet_store *store, char **report, ramet_error *err);

typedef struct {
    size_t size;
    bool set_older_than; /* Otherwise for the store's retention, or if it has none 7 days. */
    int64_t older_than_us;
    bool set_grace; /* Otherwise files that were never committed are kept for 1 day. */
    int64_t grace_us;
    bool dry_run;
} ramet_cleanup_options;

/* Deletes what no head, tag, pin, merge base or retained version needs, in all branches. {dry_run,
 * versions_expired, files_removed, bytes_removed, files_written, bytes_written, kinds: [{kind,
 * files, bytes}]} */
RAMET_API ramet_status ramet_store_cleanup(ramet_store *store, const ramet_cleanup_options *options,
                                           char **report, ramet_error *err);

#define RAMET_NO_RETENTION ((int64_t)-1)

/* Stores how long old versions are kept. From then on, handles that commit run cleanups by
 * themselves. A new store has RAMET_NO_RETENTION, which turns that off. */
RAMET_API ramet_status ramet_store_set_retention(ramet_store *store, int64_t older_than_us,
                                                 ramet_error *err);
RAMET_API ramet_status ramet_store_retention(ramet_store *store, int64_t *older_than_us,
                                             ramet_error *err);

/* Makes a new store at `dest` from what this handle sees; RAMET_EXISTS if anything is there.
 * {uri, source_version, pin, files_copied, bytes_copied, warnings: [text...]} */
RAMET_API ramet_status ramet_store_clone(ramet_store *store, const char *dest, bool deep,
                                         char **report, ramet_error *err);
typedef struct {
    size_t size;
    bool deep; /* Copy every file, so that the clone stands alone. */
    /* Take all branches, tags and history, and the remote "origin". The report is then that of
     * ramet_store_fetch(), with uri, source_version and warnings. */
    bool track;
    bool lazy; /* The same, but fetch each payload when it is first read. */
} ramet_clone_options;

/* The same, with options. */
RAMET_API ramet_status ramet_store_clone_with(ramet_store *store, const char *dest,
                                              const ramet_clone_options *options, char **report,
                                              ramet_error *err);
/* [{name, branch, version, time, note}]: what shallow clones and publications hold here. */
RAMET_API ramet_status ramet_store_pins(ramet_store *store, char **report, ramet_error *err);
RAMET_API ramet_status ramet_store_unpin(ramet_store *store, const char *name, ramet_error *err);

/* ---- Remotes: other stores, which are reached with this one's storage options. "origin/main" is a
 * ref of a remote's branch, as it was last fetched. A transfer that fails can be repeated, and goes
 * on from the files that arrived. `report` may be NULL. ---- */

RAMET_API ramet_status ramet_store_add_remote(ramet_store *store, const char *name, const char *uri,
                                              ramet_error *err);
/* [{name, uri, lazy, branches}] */
RAMET_API ramet_status ramet_store_remotes(ramet_store *store, char **report, ramet_error *err);
RAMET_API ramet_status ramet_store_remove_remote(ramet_store *store, const char *name,
                                                 ramet_error *err);

typedef struct {
    size_t size;
    const char *remote;             /* Default "origin". */
    ramet_merge_policy on_conflict; /* For a pull. */
    bool all;                       /* Push every branch and tag. */
} ramet_remote_options;

/* Brings the remote's branches and tags. {remote, bytes, files, tags, branches: [name...]} */
RAMET_API ramet_status ramet_store_fetch(ramet_store *store, const ramet_remote_options *remote,
                                         char **report, ramet_error *err);
/* Fetches, and merges the remote's branch of the same name. The report also has `version` and
 * `commit`. On RAMET_CONFLICT it is instead the `conflicts` of ramet_store_merge(), or NULL. */
RAMET_API ramet_status ramet_store_pull(ramet_store *store, const ramet_remote_options *remote,
                                        const ramet_write_options *options, char **report,
                                        ramet_error *err);
/* Gives the remote's branch of the same name this one's tables and history, making the branch or
 * the store if need be. RAMET_CONFLICT if it has commits that this one lacks. */
RAMET_API ramet_status ramet_store_push(ramet_store *store, const ramet_remote_options *remote,
                                        const ramet_write_options *options, char **report,
                                        ramet_error *err);

/* ---- Tables ---- */

/* Follows one table through renames, and sees what its store handle sees. */
typedef struct ramet_table ramet_table;

typedef struct {
    /* A column or a path, such as "image.bytes", of a binary or string type. Lists stand for their
     * items, maps for their values, and a struct for all its binary fields. */
    const char *column;
    bool set_limits;       /* Otherwise 4 KiB and 4 MiB. */
    uint64_t inline_bytes; /* Payloads up to this size lie in the segment. */
    uint64_t packed_bytes; /* Those up to this size share a pack; larger ones get an object each. */
    bool no_dedup;
    uint64_t reserved[2]; /* Zero. These come in arrays, so the struct cannot grow. */
} ramet_blob_column;

typedef struct {
    size_t size;
    const char *const *key; /* Column names. Without any, the table gets the hidden key "_id". */
    size_t key_count;
    const ramet_blob_column *blobs;
    size_t blob_count;
    ramet_format format;
} ramet_table_options;

/* To create and fill a table in one commit, use a transaction. */
RAMET_API ramet_status ramet_store_create_table(ramet_store *store, const char *name,
                                                const struct ArrowSchema *schema,
                                                const ramet_table_options *table_options,
                                                const ramet_write_options *options,
                                                ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_store_drop_table(ramet_store *store, const char *name,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_store_rename_table(ramet_store *store, const char *name,
                                                const char *new_name,
                                                const ramet_write_options *options,
                                                ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_open(ramet_store *store, const char *name, ramet_table **out,
                                        ramet_error *err);
/* A read-only handle on the same table, fixed to what `table` sees now, and one on its store unless
 * `store` is NULL. */
RAMET_API ramet_status ramet_table_freeze(ramet_table *table, ramet_table **out,
                                          ramet_store **store, ramet_error *err);
RAMET_API void ramet_table_close(ramet_table *table);
/* The declared columns, blobs included. */
RAMET_API ramet_status ramet_table_schema(ramet_table *table, struct ArrowSchema *out,
                                          ramet_error *err);
/* {name, format, rows, deleted_rows, log_rows, segments, bytes, key: [name...], blobs: [name...],
 *  columns: [{name, type, nullable, blob}], indexes: [{column, kind}], files: [path...],
 *  derived: [{column, inputs: [name...], version, left}], ids: {table, columns: [id...]}}
 * An id is text that stays the same through renames, forks and merges. */
RAMET_API ramet_status ramet_table_info(ramet_table *table, char **report, ramet_error *err);

/* Schema changes touch metadata only. `default_value` and `blob` may be NULL. A column that is not
 * nullable needs a default. */
RAMET_API ramet_status ramet_table_add_column(ramet_table *table, const struct ArrowSchema *field,
                                              const ramet_value *default_value,
                                              const ramet_blob_column *blob,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_drop_column(ramet_table *table, const char *name,
                                               const ramet_write_options *options,
                                               ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_rename_column(ramet_table *table, const char *name,
                                                 const char *new_name,
                                                 const ramet_write_options *options,
                                                 ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_widen_column(ramet_table *table, const char *name,
                                                const struct ArrowSchema *type,
                                                const ramet_write_options *options,
                                                ramet_commit *commit, ramet_error *err);

/* Computes one value for each row of `batch`. It owns its two inputs, and fills its two outputs
 * when it returns RAMET_OK. */
typedef ramet_status (*ramet_fill_fn)(void *context, struct ArrowSchema *schema,
                                      struct ArrowArray *batch, struct ArrowSchema *out_type,
                                      struct ArrowArray *out_values, ramet_error *err);
/* Sets a column from `inputs`, writing only that column. An absent column is added, with the type
 * of the first result. Rows that others write meanwhile are filled too. For the last of those,
 * `fill` may be called while other writers wait, so it must not itself give rows new inputs. */
RAMET_API ramet_status ramet_table_fill_column(ramet_table *table, const char *name,
                                               const char *const *inputs, size_t input_count,
                                               ramet_fill_fn fill, void *context,
                                               const ramet_write_options *options,
                                               ramet_commit *commit, ramet_error *err);

typedef struct {
    size_t size;
    const char *const *inputs; /* At least one. */
    size_t input_count;
    const char *version; /* Another than the stored one makes every cell null. NULL keeps that. */
    const char *where;   /* Only these rows. */
    const ramet_value *params;
    size_t param_count;
    size_t batch_rows; /* The most for one call. By default 1,024, and more if calls are quick. */
    bool set_commit_interval; /* Otherwise 30 seconds. */
    int64_t commit_interval_us;
    bool adopt;        /* Take the values of an ordinary column as computed. */
    bool declare_only; /* Compute no more than it takes to learn the type. */
} ramet_derive_options;

/* Computes the null cells of a derived column, and commits them as it goes; after a failure too.
 * From then on, a write that changes a row's inputs makes its cell null. An absent column is added,
 * with the type of the first result that has a value. `commit` is set whatever the result: it is
 * the last one, but counts all the rows that were computed. Only the first checks expected_version.
 */
RAMET_API ramet_status ramet_table_derive(ramet_table *table, const char *name,
                                          ramet_fill_fn function, void *context,
                                          const ramet_derive_options *derive,
                                          const ramet_write_options *options, ramet_commit *commit,
                                          ramet_error *err);
/* For deriving in other processes, which read the inputs from the fixed table `seen`, and give keys
 * and results to ramet_table_stage(). Stores the results for the rows whose inputs and cells are
 * still as they were in `seen`. */
RAMET_API ramet_status ramet_table_commit_derived(ramet_table *table, const char *name,
                                                  ramet_table *seen, const ramet_value *tickets,
                                                  size_t count, const ramet_write_options *options,
                                                  ramet_commit *commit, ramet_error *err);

typedef enum { RAMET_INDEX_BTREE = 0, RAMET_INDEX_TEXT, RAMET_INDEX_VECTOR } ramet_index_kind;
typedef enum { RAMET_METRIC_L2 = 0, RAMET_METRIC_COSINE, RAMET_METRIC_DOT } ramet_metric;

RAMET_API ramet_status ramet_table_create_index(ramet_table *table, const char *column,
                                                ramet_index_kind kind,
                                                const ramet_write_options *options,
                                                ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_drop_index(ramet_table *table, const char *column,
                                              ramet_index_kind kind,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, ramet_error *err);

typedef struct {
    size_t size;
    ramet_index_kind kind;
    const char *column;  /* Or a path. */
    ramet_metric metric; /* Of a vector index: the searches that it serves. */
    /* Of a text index: one of Snowball's, such as "english", or "none". Searches of the column then
     * ignore accents and match stems, and the index has positions. */
    const char *language;
} ramet_index_options;

/* The same two, with room for options. */
RAMET_API ramet_status ramet_table_create_index_with(ramet_table *table,
                                                     const ramet_index_options *index,
                                                     const ramet_write_options *options,
                                                     ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_drop_index_with(ramet_table *table,
                                                   const ramet_index_options *index,
                                                   const ramet_write_options *options,
                                                   ramet_commit *commit, ramet_error *err);

/* ---- Writing rows ---- */

typedef enum {
    RAMET_INSERT = 0, /* RAMET_EXISTS for a key that is taken, or repeated in the input. */
    RAMET_UPSERT, /* Keeps the columns that a row leaves out. Of a repeated key, the last wins. */
    RAMET_INSERT_NEW /* Skips the rows whose keys are taken. Of a repeated key, the first wins. */
} ramet_write_mode;

/* Columns match by name. A blob, at any depth, takes binary or string values, or a struct with any
 * of these fields, of which one of the first three is set in each row:
 *   data: the bytes       file: a local file to stream in       uri: an external object
 *   position, size: the range of `file` or `uri`
 *   adopt: a folder that holds `file`, a payload object to take over without copying it */
RAMET_API ramet_status ramet_table_write(ramet_table *table, ramet_write_mode mode,
                                         struct ArrowArrayStream *rows,
                                         const ramet_write_options *options, ramet_commit *commit,
                                         ramet_error *err);
/* The same from structs, which may differ in their fields. */
RAMET_API ramet_status ramet_table_write_rows(ramet_table *table, ramet_write_mode mode,
                                              const ramet_value *rows, size_t count,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, ramet_error *err);

/* Rows chosen by exactly one of `where` and `keys`. Absent keys are skipped. */
typedef struct {
    size_t size;
    const char *where;
    const ramet_value *params;
    size_t param_count;
    const ramet_value *keys;
    size_t key_count;
} ramet_selection;

typedef struct {
    size_t size;
    const char *message; /* Recorded in the store, so it should not name what is erased. */
    bool dry_run;
    bool break_clones; /* Goes on although a shallow or lazy clone reads a file that is to go. */
} ramet_erase_options;

/* Removes every version of some keys from all branches, tags, pins and files, and keeps the rest of
 * history. A filter selects a key if any retained version of its row matches. After a failure the
 * store is whole, with or without those rows, and the same call finishes the work.
 * `store` and its tables go on working, but no other call may use them meanwhile. Every other
 * handle fails with RAMET_IO from then on. docs/erasing.md describes the report. {dry_run, table,
 * keys, ambiguous_keys, branches, tags, broken_clones, publications_withdrawn, files, bytes,
 * bytes_written, unreachable: {shared_payloads, external, clones, remotes, files, tables, notes}}
 */
RAMET_API ramet_status ramet_store_erase(ramet_store *store, const char *table,
                                         const ramet_selection *selection,
                                         const ramet_erase_options *options, char **report,
                                         ramet_error *err);
/* The erasures so far, oldest first: [{time, message, finished}] */
RAMET_API ramet_status ramet_store_erasures(ramet_store *store, char **report, ramet_error *err);

/* Sets the columns, or fields such as "doc.body", that the struct `values` names. */
RAMET_API ramet_status ramet_table_update(ramet_table *table, const ramet_value *values,
                                          const ramet_selection *selection,
                                          const ramet_write_options *options, ramet_commit *commit,
                                          ramet_error *err);
/* The same, and sets those that the struct `expressions` names to its strings, which are SQL over
 * the row as it was, such as "n + ?". Either struct may be NULL. The expressions take the first of
 * the selection's parameters, in their order. If one fails on any row, nothing changes. */
RAMET_API ramet_status ramet_table_update_set(ramet_table *table, const ramet_value *values,
                                              const ramet_value *expressions,
                                              const ramet_selection *selection,
                                              const ramet_write_options *options,
                                              ramet_commit *commit, ramet_error *err);
RAMET_API ramet_status ramet_table_delete(ramet_table *table, const ramet_selection *selection,
                                          const ramet_write_options *options, ramet_commit *commit,
                                          ramet_error *err);

/* Makes the rows of `scope`, by default all, equal `rows`: upserts those that are new or differ,
 * and deletes those whose keys are not given. Columns that a row leaves out are left alone, and
 * equal rows are not written. The commit counts the rows that were added, changed or deleted. */
RAMET_API ramet_status ramet_table_sync(ramet_table *table, struct ArrowArrayStream *rows,
                                        const ramet_selection *scope,
                                        const ramet_write_options *options, ramet_commit *commit,
                                        ramet_error *err);
/* The same from structs, which may differ in their fields. */
RAMET_API ramet_status ramet_table_sync_rows(ramet_table *table, const ramet_value *rows,
                                             size_t count, const ramet_selection *scope,
                                             const ramet_write_options *options,
                                             ramet_commit *commit, ramet_error *err);

/* A write in two steps. Any process stages rows, which writes their files and commits nothing, and
 * gets a ticket (a RAMET_VALUE_BINARY's bytes, to be freed with ramet_free()). One process then
 * commits the tickets together, on the same branch. Cleanup removes the files of tickets that were
 * never committed. */
RAMET_API ramet_status ramet_table_stage(ramet_table *table, struct ArrowArrayStream *rows,
                                         void **ticket, size_t *ticket_len, ramet_error *err);
/* Each change in the columns that the rows give starts a file. After 8 of them, the cells that rows
 * leave out are staged as nulls, and the ticket cannot be committed as an upsert. */
RAMET_API ramet_status ramet_table_stage_rows(ramet_table *table, const ramet_value *rows,
                                              size_t count, void **ticket, size_t *ticket_len,
                                              ramet_error *err);
RAMET_API ramet_status ramet_table_commit_staged(ramet_table *table, ramet_write_mode mode,
                                                 const ramet_value *tickets, size_t count,
                                                 const ramet_write_options *options,
                                                 ramet_commit *commit, ramet_error *err);

/* ---- Reading rows ---- */

typedef enum { RAMET_MISSING_ERROR = 0, RAMET_MISSING_SKIP, RAMET_MISSING_NULL } ramet_missing;

typedef struct {
    size_t size;
    /* Names, or paths to fields such as "doc.body". NULL: all columns but the blobs and "_id". */
    const char *const *columns;
    size_t column_count;
    const char *where; /* For scan, count and search. */
    const ramet_value *params;
    size_t param_count;
    bool set_limit; /* For scan. */
    uint64_t limit;
    uint64_t offset;
    uint32_t part; /* For scan and count: only that one of `parts` even stretches of the table. */
    uint32_t parts;
    ramet_missing missing; /* For get_many. */
    /* For scan: those of its columns to give in the form that an engine reads fastest. Text and
     * binary come as dictionaries with int32 indices, whose entries may repeat and differ from
     * batch to batch; a decimal128 of up to 18 digits as its unscaled int64. Other types are
     * refused. */
    const char *const *compact;
    size_t compact_count;
} ramet_read_options;

/* Rows in the order of their last write, from the snapshot at this call. */
RAMET_API ramet_status ramet_table_scan(ramet_table *table, const ramet_read_options *options,
                                        struct ArrowArrayStream *out, ramet_error *err);
RAMET_API ramet_status ramet_table_count(ramet_table *table, const ramet_read_options *options,
                                         uint64_t *out, ramet_error *err);
/* Sets `out` to NULL if there is no such key. */
RAMET_API ramet_status ramet_table_get(ramet_table *table, const ramet_value *key,
                                       const ramet_read_options *options, ramet_row **out,
                                       ramet_error *err);
/* Rows in the order asked. */
RAMET_API ramet_status ramet_table_get_many(ramet_table *table, const ramet_value *keys,
                                            size_t count, const ramet_read_options *options,
                                            struct ArrowArrayStream *out, ramet_error *err);
/* Rows by their positions in scan order, in the order asked. */
RAMET_API ramet_status ramet_table_take(ramet_table *table, const int64_t *positions, size_t count,
                                        const ramet_read_options *options,
                                        struct ArrowArrayStream *out, ramet_error *err);
/* The changes from `ref` to here: the key, the chosen columns, and `_change`, which is "insert",
 * "update" or "delete". A deleted row shows its old values. */
RAMET_API ramet_status ramet_table_diff(ramet_table *table, const char *ref,
                                        const ramet_read_options *options,
                                        struct ArrowArrayStream *out, ramet_error *err);

typedef struct {
    size_t size;
    bool
        from_base; /* From the merge base with `ref`: what merging this handle there would bring. */
    bool old; /* Add `_old`, a struct of the shown columns before the change, and `_changed`, a list
                 of the names of all the columns that an update changed. */
} ramet_diff_options;

/* The same, with options. */
RAMET_API ramet_status ramet_table_diff_with(ramet_table *table, const char *ref,
                                             const ramet_diff_options *diff,
                                             const ramet_read_options *options,
                                             struct ArrowArrayStream *out, ramet_error *err);
/* {inserted, updated, deleted, columns_added, columns_dropped, columns_updated: {name: rows}} */
RAMET_API ramet_status ramet_table_diff_stat(ramet_table *table, const char *ref,
                                             const ramet_diff_options *diff, char **report,
                                             ramet_error *err);
/* Each retained change to one row, oldest first: the chosen columns, then `_change`, `_version`,
 * `_time`, `_author` and `_message`. */
RAMET_API ramet_status ramet_table_history(ramet_table *table, const ramet_value *key,
                                           const ramet_read_options *options,
                                           struct ArrowArrayStream *out, ramet_error *err);

typedef struct {
    size_t size;
    const float *vectors; /* `vector_count` queries (default 1) of `dimensions` numbers each. */
    size_t dimensions;
    size_t vector_count;
    const char
        *vector_column; /* Default: the only one with an index, or fixed-size list of floats. */
    ramet_metric metric;
    const char *text;
    const char *text_column; /* Default: the only column with a text index. */
    uint32_t k;              /* Default 10. */
    /* With a vector index for the metric: the share of the nearest rows to find, on average.
     * Default 0.95. Distances are always exact. */
    double recall;
    bool exact; /* Use no vector index. */
    /* In place of `text`: words, "a phrase", +required, -excluded, prefix* and typo~. */
    const char *query;
    const char *const *text_columns; /* In place of `text_column`. Their scores add up. */
    size_t text_column_count;
    const double *text_weights; /* One for each of those. Default 1. */
    const double *weights;      /* Two, for the ranks by vector and by text. Default 1. */
    uint32_t offset;            /* How many of the best rows to leave out before the `k`. */
} ramet_search_options;

/* The best rows, best first. A vector search adds `_distance` (squared L2, 1 - cosine, or 1 - dot).
 * A text search adds `_score` (BM25), as does one with both (reciprocal rank). Several vectors add
 * `_query`, the index of each row's query. */
RAMET_API ramet_status ramet_table_search(ramet_table *table, const ramet_search_options *search,
                                          const ramet_read_options *options,
                                          struct ArrowArrayStream *out, ramet_error *err);

/* ---- Payloads ---- */

/* One payload. Opening reads its descriptor only. */
typedef struct ramet_blob ramet_blob;

/* Fills `out[0..count)`, with NULL for a null. RAMET_NOT_FOUND if a key is absent. `column` may be
 * a path, such as "image.bytes", or name a struct that has one blob. */
RAMET_API ramet_status ramet_table_open_blobs(ramet_table *table, const ramet_value *keys,
                                              size_t count, const char *column, ramet_blob **out,
                                              ramet_error *err);
/* The same within lists. `indexes` has one for each list or map on the path, from the outside in,
 * and a negative one counts from the end. RAMET_NOT_FOUND if a row lacks that item. */
RAMET_API ramet_status ramet_table_open_blobs_at(ramet_table *table, const ramet_value *keys,
                                                 size_t count, const char *column,
                                                 const int64_t *indexes, size_t index_count,
                                                 ramet_blob **out, ramet_error *err);
/* The length of the next list on the path after those `indexes`, or -1 for a null. */
RAMET_API ramet_status ramet_table_count_blobs(ramet_table *table, const ramet_value *key,
                                               const char *column, const int64_t *indexes,
                                               size_t index_count, int64_t *out, ramet_error *err);
RAMET_API uint64_t ramet_blob_size(const ramet_blob *blob);
/* Reads exactly that range. To check it, a managed payload is read in blocks of 128 KiB. */
RAMET_API ramet_status ramet_blob_read(ramet_blob *blob, uint64_t offset, void *dst, size_t len,
                                       ramet_error *err);
/* Reads each payload whole into `dst[i]`, in parallel. NULL blobs are skipped. */
RAMET_API ramet_status ramet_blob_read_many(ramet_blob *const *blobs, void *const *dst,
                                            size_t count, ramet_error *err);
RAMET_API void ramet_blob_close(ramet_blob *blob);

/* A whole object outside the store, at a path or URI under `allow_external`. It is reached with the
 * store's options, and never cached. `write` is called once, with all of it. */
RAMET_API ramet_status ramet_store_get_external(ramet_store *store, const char *location,
                                                ramet_write_fn write, void *context,
                                                ramet_error *err);
/* Makes such an object appear whole and durable, in place of any that is there. */
RAMET_API ramet_status ramet_store_put_external(ramet_store *store, const char *location,
                                                const void *src, size_t len, ramet_error *err);

/* ---- Publishing a table as Iceberg. The library chooses, writes and pins the files of a snapshot;
 * the caller describes them in Iceberg's manifests and metadata. See docs/format/iceberg.md. ----
 */

/* One snapshot in the making, for one thread at a time. */
typedef struct ramet_publication ramet_publication;

typedef struct {
    size_t size;
    const char *location; /* Of the Iceberg table; default iceberg/BRANCH/TABLE in the store. */
    uint64_t keep;        /* How many of its snapshots stay readable; default 3. */
    const char *const *columns; /* Default all, with the blobs. */
    size_t column_count;
} ramet_publish_options;

/* Begins a snapshot of what the handle sees. RAMET_UNSUPPORTED names a column that Iceberg cannot
 * hold. If this call or one of the next two gives RAMET_CONFLICT, close it and begin again. `plan`
 * gets {location, prefix, pin, snapshot, sequence, table, branch, version, fields, kept, previous,
 * files: [{path, deletes, rows, bytes, snapshot, sequence, statistics or of}]}. */
RAMET_API ramet_status ramet_table_publish(ramet_table *table, const ramet_publish_options *options,
                                           ramet_publication **out, char **plan, ramet_error *err);
/* Stores a manifest or a manifest list, at the plan's `prefix` followed by `name`. */
RAMET_API ramet_status ramet_publication_add(ramet_publication *publication, const char *name,
                                             const void *data, size_t len, ramet_error *err);
/* Pins the snapshot, and gives readers the table's JSON. {metadata, bytes_written} */
RAMET_API ramet_status ramet_publication_commit(ramet_publication *publication,
                                                const char *metadata, char **report,
                                                ramet_error *err);
/* After the commit: releases the snapshots that are no longer kept, and their files. */
RAMET_API ramet_status ramet_publication_trim(ramet_publication *publication, ramet_error *err);
/* Removes what was written for a snapshot that is not committed. Accepts NULL. */
RAMET_API void ramet_publication_close(ramet_publication *publication);
/* Ends the publication at `location`, or with NULL at the default one of the table of that name,
 * which may be gone. {location, snapshots, files_removed, bytes_removed} */
RAMET_API ramet_status ramet_store_unpublish(ramet_store *store, const char *table,
                                             const char *location, char **report, ramet_error *err);

/* ---- Other storage ---- */

/* Takes an object of a listing, and says whether to go on. */
typedef bool (*ramet_storage_visit_fn)(void *context, const char *key, uint64_t size);

/* An object store of your own; see docs/storage.md. Keys are paths from the opened location. Any
 * threads may call at once, and `err` is never NULL. */
typedef struct {
    size_t size;
    void *context;
    /* `options` are the storage options. Set `server` if one URI may mean several places. */
    ramet_status (*open)(void *context, const char *uri, const char *const *options, void **place,
                         uint64_t *server, ramet_error *err);
    void (*close)(void *place);
    /* Passes what the object has of that range to `write`, and sets the object's size. `len` may be
     * RAMET_TO_END. RAMET_NOT_FOUND if it is absent. */
    ramet_status (*read)(void *place, const char *key, uint64_t offset, uint64_t len,
                         ramet_write_fn write, void *to, uint64_t *size, ramet_error *err);
    /* Makes an object appear whole and durable. With `if_absent`, RAMET_EXISTS if the key is taken.
     * Do not retry: give RAMET_IN_DOUBT if it may have landed, or if a retry may help. */
    ramet_status (*put)(void *place, const char *key, const void *body, size_t len, bool if_absent,
                        ramet_error *err);
    /* Visits the objects at any depth under `folder` ("" or ending in "/") in byte order. It may
     * skip keys up to `after`. */
    ramet_status (*list)(void *place, const char *folder, const char *after,
                         ramet_storage_visit_fn visit, void *context, ramet_error *err);
    /* Absent keys are no error. */
    ramet_status (*remove)(void *place, const char *const *keys, size_t count, ramet_error *err);
    /* A large object, in parts. Without these it is gathered in memory, and put. */
    ramet_status (*upload_begin)(void *place, const char *key, void **upload, ramet_error *err);
    ramet_status (*upload_write)(void *upload, const void *src, size_t len, ramet_error *err);
    ramet_status (*upload_end)(void *upload, bool keep, ramet_error *err); /* Always frees it. */
} ramet_storage_plugin;

/* Serves every later use of "scheme://..." in this process. `context` must last as long. */
RAMET_API ramet_status ramet_storage_register(const char *scheme,
                                              const ramet_storage_plugin *plugin, ramet_error *err);
/* Frees the stores at and under "memory://name". Their open handles fail from then on. */
RAMET_API ramet_status ramet_memory_remove(const char *uri, ramet_error *err);

/* ---- Datasets: files as people publish them. docs/importing.md and exporting.md have the rules.
 * Notes and errors spell an option as the command does, as in "--label-folders". ---- */

#define RAMET_IMPORT_FORMATS "csv|tsv|json|jsonl|parquet|arrow|tar|folder|media"
#define RAMET_EXPORT_FORMATS "folder|jsonl|csv|tsv|parquet|arrow|tar|media"

/* Files of one kind that make one table. It takes one thread at a time. */
typedef struct ramet_source ramet_source;

typedef struct {
    size_t size;
    const char *format;     /* One of RAMET_IMPORT_FORMATS. Default: by name and content. */
    const char *const *key; /* Of a new table. */
    size_t key_count;
    const char *const *blobs; /* Columns that name files to ingest, or that hold payloads. */
    size_t blob_count;
    const char *schema;    /* Types for some columns, as ramet_schema_parse() takes them. */
    const char *delimiter; /* A character, or "tab". */
    const char *quote;     /* A character, or "none". */
    const char *escape;
    const char *decimal; /* "point" or "comma". */
    const char *dates;   /* "dmy", "mdy" or "ymd". */
    const char *encoding;
    bool set_header;
    uint64_t header_line; /* From 1; 0 if there is none. */
    bool follow_links;
    bool label_folders; /* Adds "label", the name of each file's folder. */
    bool evolve;        /* A table may gain columns and fields, and wider types. */
    bool plain_files;   /* Hugging Face's media become blobs only in a folder or a glob. */
    /* For s3:// and allow_external. Its credentials context is taken over, also on failure. */
    const ramet_open_options *storage;
} ramet_source_options;

/* Finds the inputs. A path is a file, a folder, a glob, one of those on S3, or "-". */
RAMET_API ramet_status ramet_source_open(const char *const *paths, size_t count,
                                         const ramet_source_options *options, ramet_source **out,
                                         ramet_error *err);
/* All rows, with the types that a new table would get. The stream may outlive the source. */
RAMET_API ramet_status ramet_source_read(ramet_source *source, struct ArrowArrayStream *out,
                                         ramet_error *err);
/* {notes: [text...]}: the choices that were made for the user since the last call. */
RAMET_API ramet_status ramet_source_notes(ramet_source *source, char **report, ramet_error *err);
RAMET_API void ramet_source_close(ramet_source *source);
/* Opens and reads one path, and drops the notes. */
RAMET_API ramet_status ramet_file_read_with(const char *path, const ramet_source_options *options,
                                            struct ArrowArrayStream *out, ramet_error *err);

typedef struct {
    size_t size;
    ramet_write_mode mode;
    bool sync; /* As ramet_table_sync() does; of a folder, only files that changed are read. */
    const ramet_selection *scope; /* Of a sync. */
    bool only_new;                /* RAMET_EXISTS if the table exists. */
    /* For a new table. Its key replaces the source's, and its blobs add to them. */
    const ramet_table_options *table;
} ramet_import_options;

/* Loads a source into the table `name`, which it makes if there is none, as one commit or one write
 * of a transaction. Text is read as the table's types. */
RAMET_API ramet_status ramet_store_import(ramet_store *store, const char *name,
                                          ramet_source *source,
                                          const ramet_import_options *import_options,
                                          const ramet_write_options *options, ramet_commit *commit,
                                          ramet_error *err);
/* Examines the source as an import into a new table would, which then need not do it again. */
RAMET_API ramet_status ramet_source_check(ramet_source *source, const ramet_import_options *options,
                                          ramet_error *err);

typedef struct {
    size_t size;
    const char *format;      /* One of RAMET_EXPORT_FORMATS. Default: by the destination's name. */
    uint64_t shard_bytes;    /* Writes a folder of files of about this size at most. */
    const char *name_column; /* What names files and samples. Default: the key. */
    bool guard_formulas;     /* Puts an apostrophe before CSV text that a spreadsheet would run. */
    ramet_write_fn write; /* Takes the bytes if there is no destination. Arrow is then a stream. */
    void *context;
    const ramet_open_options *storage; /* As in ramet_source_options. */
} ramet_export_options;

/* Writes the chosen rows to a path or to S3; by default all columns, blobs too. `dest` and `report`
 * may be NULL. {layout: "file", "shards" or "folder", rows, files, bytes, notes: [text...]} */
RAMET_API ramet_status ramet_table_export(ramet_table *table, const char *dest,
                                          const ramet_read_options *read,
                                          const ramet_export_options *options, char **report,
                                          ramet_error *err);
/* Passes any rows to `options->write`, as "parquet", "arrow", "jsonl", "csv" or "tsv". */
RAMET_API ramet_status ramet_file_write_with(struct ArrowArrayStream *rows,
                                             const ramet_export_options *options, ramet_error *err);

/* A value as a CSV cell holds it, to be freed with ramet_free(). `type` may be NULL. */
RAMET_API ramet_status ramet_value_text(const ramet_value *value, const struct ArrowSchema *type,
                                        char **text, size_t *len, ramet_error *err);
/* The other way. */
RAMET_API ramet_status ramet_value_parse(const char *text, const struct ArrowSchema *type,
                                         ramet_value **out, ramet_error *err);
RAMET_API void ramet_value_free(ramet_value *value);
/* A struct of the columns in text such as "zip:string,tags:list<string>". */
RAMET_API ramet_status ramet_schema_parse(const char *text, struct ArrowSchema *out,
                                          ramet_error *err);

#ifdef __cplusplus
}

/* C++ has no compound literals for RAMET_OPTIONS. This gives the defaults, to change and pass. */
template <typename Options> inline Options ramet_options() {
    Options options = Options();
    options.size = sizeof options;
    return options;
}
#endif

#endif
