/* A payload object that a lazy clone has left at its remote. Each range that is read is kept in a
 * file of its own under borrowed/, so it is fetched once. */
#ifndef RT_BLOB_BORROWED_H
#define RT_BLOB_BORROWED_H

#include "storage/storage.h"

/* Whether `key` may name a payload object. */
bool rt_key_is_payloads(const char *key);
/* Gives the store's own object if it has that, and otherwise one that reads from `lender`. */
ramet_status rt_borrowed_open(rt_storage *own, rt_storage *lender, const char *key, rt_file **out,
                              ramet_error *err);

#endif
