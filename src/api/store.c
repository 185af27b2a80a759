/* Opening stores and tables, and transactions. */
#include "api/handles.h"
#include "base/lock.h"
#include "commit/commit_ids.h"
#include "commit/ref_names.h"

ramet_status rt_store_open_branch(rt_repo *repo, const char *name, bool fresh, ramet_store **out,
                                  ramet_error *err) {
    rt_refs *refs = NULL;
    const rt_branch_info *info = NULL;
    rt_branch *branch = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, fresh, &refs, err);
    if (status == RAMET_OK) status = rt_refs_find_branch(refs, name, &info, err);
    if (status == RAMET_OK) status = rt_branch_open(repo, info, NULL, &branch, err);
    if (status == RAMET_OK) status = rt_store_new(branch, NULL, NULL, out, err);
    rt_unref(branch);
    rt_unref(refs);
    return status;
}

/* Resolves a ref through no handle, since opening one loads its branch's head. */
static ramet_status resolve_alone(rt_repo *repo, const char *branch, const char *ref,
                                  rt_snapshot **out, rt_id *on, ramet_error *err) {
    if (strcmp(ref, "0") == 0) {
        *on = repo->bases->own;
        return rt_snapshot_empty(repo->bases, out, err);
    }
    rt_branch none = {.repo = repo};
    char *on_branch = rt_format("%s@%s", branch, ref);
    if (!on_branch) return rt_no_memory(err);
    ramet_status status = rt_ref_resolve(&none, on_branch, out, on, err);
    rt_free(on_branch);
    /* What is no version or time needs no branch. */
    bool alone = status == RAMET_INVALID || (status == RAMET_NOT_FOUND && rt_may_be_commit_id(ref));
    return alone ? rt_ref_resolve(&none, ref, out, on, err) : status;
}

static ramet_status open_fixed(rt_repo *repo, const char *name, const char *ref, ramet_store **out,
                               ramet_error *err) {
    rt_snapshot *state = NULL;
    rt_refs *refs = NULL;
    rt_branch *branch = NULL;
    rt_id on;
    ramet_status status = resolve_alone(repo, name, ref, &state, &on, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, false, &refs, err);
    if (status == RAMET_OK) {
        const rt_branch_info *info = rt_refs_branch_by_id(refs, on);
        /* A branch's log cannot go on from a state before its fork point. */
        if (info && state->point.position < info->fork.position) {
            info = rt_refs_branch_by_id(refs, state->point.branch);
        }
        status = rt_branch_open(repo, info, state, &branch, err);
    }
    if (status == RAMET_OK) status = rt_store_new(branch, NULL, state, out, err);
    rt_unref(branch);
    rt_unref(refs);
    rt_unref(state);
    return status;
}

ramet_status ramet_store_open(const char *uri, const ramet_open_options *options, ramet_store **out,
                              ramet_error *err) {
    ramet_open_options given;
    rt_storage_config *config = NULL;
    rt_repo *repo = NULL;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK) status = rt_storage_config_new(&given, &config, err);
    if (status == RAMET_OK && (!uri || !uri[0])) {
        status = rt_fail(err, RAMET_INVALID, "the store's location is missing");
    }
    const char *branch = given.branch ? given.branch : "main";
    /* A new store would have no such branch. */
    bool held_back = !given.no_create && !given.read_only && strcmp(branch, "main") != 0;
    given.no_create = given.no_create || given.at || held_back;
    if (status == RAMET_OK) status = rt_repo_open(uri, &given, config, &repo, err);
    if (status == RAMET_NOT_FOUND && held_back)
        rt_error_append(err, "; a new store has only the branch \"main\"");
    if (status == RAMET_OK) {
        status = given.at ? open_fixed(repo, branch, given.at, out, err)
                          : rt_store_open_branch(repo, branch, false, out, err);
    }
    rt_unref(repo);
    rt_unref(config);
    return status;
}

void ramet_store_close(ramet_store *store) {
    if (!store) return;
    if (store->transaction) {
        rt_transaction_end(store->transaction);
    } else if (!store->fixed) {
        /* A table or a stream may live on, but the process may be about to end. */
        rt_maintainer_pause(store->maintainer);
        rt_maintainer_resume(store->maintainer);
    }
    rt_unref(store);
}

const char *ramet_store_uri(const ramet_store *store) { return store->branch->repo->storage->uri; }

const char *ramet_store_branch_name(const ramet_store *store) { return store->branch->name; }

ramet_status ramet_store_version(ramet_store *store, uint64_t *out, ramet_error *err) {
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_store_snapshot(store, true, &snapshot, err);
    if (status == RAMET_OK) *out = snapshot->version;
    rt_unref(snapshot);
    return status;
}

static ramet_status start_transaction(rt_transaction *transaction, const rt_snapshot *base,
                                      const ramet_write_options *options, ramet_error *err) {
    ramet_write_options *kept = &transaction->options;
    ramet_status status = rt_options(options, kept, err);
    const char *author = kept->author;
    const char *message = kept->message;
    kept->author = rt_strdup(author ? author : "");
    kept->message = rt_strdup(message ? message : "");
    transaction->generation = rt_fork_generation();
    if (status == RAMET_OK && (!kept->author || !kept->message)) status = rt_no_memory(err);
    return status == RAMET_OK ? rt_draft_start(&transaction->draft, base, rt_id_timed(), err)
                              : status;
}

ramet_status ramet_store_begin(ramet_store *store, const ramet_write_options *options,
                               ramet_store **out, ramet_error *err) {
    rt_snapshot *base = NULL;
    ramet_store *handle = NULL;
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, true, &base, err);
    if (status == RAMET_OK)
        status = rt_store_new(store->branch, store->maintainer, NULL, &handle, err);
    if (status == RAMET_OK) {
        handle->transaction = rt_calloc(1, sizeof *handle->transaction);
        status = handle->transaction ? start_transaction(handle->transaction, base, options, err)
                                     : rt_no_memory(err);
    }
    if (status == RAMET_OK) *out = rt_ref(handle);
    rt_unref(handle);
    rt_unref(base);
    return status;
}

static ramet_status plan_transaction(void *context, rt_draft *draft, ramet_error *err) {
    return rt_draft_rebase(draft, context, err);
}

ramet_status ramet_store_commit(ramet_store *transaction, ramet_commit *commit, ramet_error *err) {
    rt_transaction *open = transaction->transaction;
    if (!open) return rt_fail(err, RAMET_INVALID, "the handle is not a transaction");
    ramet_status status = rt_store_check_writable(transaction, false, err);
    if (status == RAMET_OK) {
        rt_draft *draft = &open->draft;
        rt_write write = {.operation = "transaction",
                          .options = &open->options,
                          .id = draft->id,
                          .plan = plan_transaction,
                          .context = draft,
                          .staging = &draft->staging,
                          .staged_at = draft->borrowed_at};
        status = rt_store_commit(transaction, &write, commit, err);
    }
    rt_transaction_end(open);
    return status;
}

static void destroy_table(void *object) { rt_unref(((ramet_table *)object)->store); }

static ramet_status new_table(ramet_store *store, uint64_t id, ramet_table **out,
                              ramet_error *err) {
    ramet_table *table = rt_object_new(sizeof *table, destroy_table);
    if (!table) return rt_no_memory(err);
    table->store = rt_ref(store);
    table->id = id;
    *out = table;
    return RAMET_OK;
}

ramet_status ramet_table_open(ramet_store *store, const char *name, ramet_table **out,
                              ramet_error *err) {
    rt_snapshot *snapshot = NULL;
    const rt_table *table = NULL;
    ramet_status status = rt_store_snapshot(store, true, &snapshot, err);
    if (status == RAMET_OK) status = rt_snapshot_find(snapshot, name, &table, err);
    if (status == RAMET_OK) status = new_table(store, table->schema->table_id, out, err);
    rt_unref(snapshot);
    return status;
}

ramet_status ramet_table_freeze(ramet_table *table, ramet_table **out, ramet_store **store,
                                ramet_error *err) {
    ramet_store *fixed = NULL;
    const rt_table *state;
    ramet_status status = ramet_store_at(table->store, NULL, &fixed, err);
    if (status == RAMET_OK) status = rt_snapshot_get(fixed->fixed, table->id, &state, err);
    if (status == RAMET_OK) status = new_table(fixed, table->id, out, err);
    if (status == RAMET_OK && store) *store = rt_ref(fixed);
    rt_unref(fixed);
    return status;
}

void ramet_table_close(ramet_table *table) { rt_unref(table); }
