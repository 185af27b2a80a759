/* The public handles, and what the files that implement ramet.h share. */
#ifndef RT_API_HANDLES_H
#define RT_API_HANDLES_H

#include "arrow/bridge.h"
#include "maintain/rewrite/maintainer.h"

typedef struct {
    rt_draft draft;
    ramet_write_options options; /* Owns its text. */
    uint64_t generation;         /* Only the process that began it may remove its files. */
    bool over;
} rt_transaction;

/* Rolls back what was not committed. */
void rt_transaction_end(rt_transaction *transaction);

/* At most one of `fixed` and `transaction` is set. Without either, it follows the branch's head. */
struct ramet_store {
    rt_object object;
    rt_branch *branch;
    rt_maintainer *maintainer;
    const rt_snapshot *fixed;
    bool uncommitted; /* `fixed` has writes of a transaction, so no ref names it. */
    rt_transaction *transaction;
    rt_maintainer *retired; /* From before its last erasure, for calls that were under way. */
};

struct ramet_table {
    rt_object object;
    ramet_store *store;
    uint64_t id;
};

/* Copies a caller's options, which may be NULL or from an older header, over zeros. */
ramet_status rt_options_copy(const void *options, void *out, size_t size, ramet_error *err);
#define rt_options(options, out, err) rt_options_copy((options), (out), sizeof *(out), (err))

/* A handle on `branch`, fixed unless `fixed` is NULL. It gets a maintainer of its own if
 * `maintainer` is NULL. */
ramet_status rt_store_new(rt_branch *branch, rt_maintainer *maintainer, const rt_snapshot *fixed,
                          ramet_store **out, ramet_error *err);

/* A handle on the head of the living branch of that name. */
ramet_status rt_store_open_branch(rt_repo *repo, const char *name, bool fresh, ramet_store **out,
                                  ramet_error *err);

/* What the handle sees now. It checks the reader capabilities. Unless `fresh`, a head may be stale.
 */
ramet_status rt_store_snapshot(ramet_store *store, bool fresh, rt_snapshot **out, ramet_error *err);
/* The same for a ref; NULL is what the handle sees now. `on` is as for rt_ref_resolve(). */
ramet_status rt_store_resolve(ramet_store *store, const char *ref, rt_snapshot **out, rt_id *on,
                              ramet_error *err);

/* Whether it sees writes that a transaction has not committed. */
bool rt_store_is_uncommitted(const ramet_store *store);
/* rt_store_resolve() for a state that must be in the log, as one that is forked, tagged or cloned.
 */
ramet_status rt_store_committed(ramet_store *store, const char *ref, rt_snapshot **out, rt_id *on,
                                ramet_error *err);

/* Reads from one state of a table. */
typedef ramet_status (*rt_table_read_fn)(void *context, const rt_snapshot *snapshot,
                                         const rt_table *table, ramet_error *err);
/* Calls `read` on what the handle sees now; and again if a cleanup overtook a head that has moved.
 */
ramet_status rt_table_read(ramet_table *table, rt_table_read_fn read, void *context,
                           ramet_error *err);
/* Resolves the payloads of a stored stream (see rt_stream_resolve()), and exports it. */
ramet_status rt_export_rows(rt_stream *stored, const rt_bases *bases, const rt_columns *columns,
                            struct ArrowArrayStream *out, ramet_error *err);

/* RAMET_INVALID, saying why, if the handle takes no writes. With `head_only`, neither does a
 * transaction. */
ramet_status rt_store_check_writable(const ramet_store *store, bool head_only, ramet_error *err);
/* Whether a write may put rows in its record. */
bool rt_store_may_log(const ramet_store *store);
/* The id that the handle's next commit will have: a transaction's own, or a new one. */
rt_id rt_store_commit_id(const ramet_store *store);
/* Commits a write, or adds it to the transaction, and wakes maintenance. `write.options` are the
 * caller's, not yet copied. */
ramet_status rt_store_write(ramet_store *store, rt_write write, ramet_commit *commit,
                            ramet_error *err);

/* Its last step: the commit to the branch. */
ramet_status rt_store_commit(ramet_store *store, const rt_write *write, ramet_commit *commit,
                             ramet_error *err);

#endif
