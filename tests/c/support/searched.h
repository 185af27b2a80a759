/* A table to search: "t", with the key "id", the text "body", and vectors of two floats in "v". */
#ifndef RT_TEST_SEARCHED_H
#define RT_TEST_SEARCHED_H

#include "check.h"

enum { TEST_GRID_ROWS = 1100 };

/* The store has no automatic maintenance. */
ramet_table *test_searched_table(const char *uri, ramet_store **store);
/* Upserts a row, which lies at (id, 0). */
void test_searched_insert(ramet_table *table, int64_t id, const char *body);
/* Adds and flushes enough rows for a vector index. Row `n` lies at (n % 10, n / 10 % 10). */
void test_searched_grid(ramet_store *store, ramet_table *table);

#endif
