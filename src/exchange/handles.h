/* What importers and exporters need of the public handles and options. */
#ifndef RT_EXCHANGE_HANDLES_H
#define RT_EXCHANGE_HANDLES_H

#include "api/handles.h"

/* Copies the options, which may be NULL, and takes over their credentials context. */
ramet_status rt_take_storage(const ramet_open_options *given, ramet_open_options *options,
                             rt_storage_config **out, ramet_error *err);

/* A reference to the table's schema as it is now. */
ramet_status rt_schema_of(ramet_table *table, const rt_schema **out, ramet_error *err);

typedef ramet_status (*rt_writes_fn)(void *context, ramet_store *transaction, ramet_error *err);
/* Makes several writes one: a commit, or a step of the transaction that `store` is. */
ramet_status rt_store_atomically(ramet_store *store, rt_writes_fn writes, void *context,
                                 const ramet_write_options *options, ramet_commit *commit,
                                 ramet_error *err);

#endif
