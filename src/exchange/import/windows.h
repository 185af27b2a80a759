/* Rows in windows of bounded size, as single values. Unlike a batch, such a row can lack a cell. */
#ifndef RT_EXCHANGE_IMPORT_WINDOWS_H
#define RT_EXCHANGE_IMPORT_WINDOWS_H

#include "exchange/import/feed.h"

/* All zero is empty. */
typedef struct {
    RT_VEC(ramet_value) rows;
    rt_arena arena;
    bool last; /* The feed has ended. */
} rt_row_window;

/* Replaces the rows with the next ones. Their files are not read yet. */
ramet_status rt_row_window_fill(rt_row_window *window, rt_feed *feed, ramet_error *err);
/* For a folder: takes the file out of each row whose path, size and time the table has already.
 * With `any`, it is enough that the table has its key. */
ramet_status rt_row_window_drop_known(rt_row_window *window, ramet_table *table,
                                      const rt_schema *schema, bool any, ramet_error *err);
/* Makes the files values that a blob column takes. */
ramet_status rt_row_window_take_files(rt_row_window *window, ramet_error *err);
void rt_row_window_release(rt_row_window *window);

#endif
