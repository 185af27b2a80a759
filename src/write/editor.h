/* What rows become when some of their columns are given new values. Every write that changes a
 * stored row comes through here, so apart from a merge this is the one place that makes stale
 * derived cells null. */
#ifndef RT_WRITE_EDITOR_H
#define RT_WRITE_EDITOR_H

#include "segment/write.h"
#include "write/cursor.h"
#include "write/match.h"

/* All columns are those of one schema, which is the table's. All zero is closed. */
typedef struct {
    const rt_schema *schema;
    rt_columns changed; /* Those that may get another value: the given ones, and `stale`. */
    rt_columns stale;   /* The derived ones with an input that may, each after its inputs. */
    struct rt_edited_column *columns; /* For each of the schema. */
    rt_batch_cursor given;
    /* The rest is for the rows that are being read. */
    rt_rows rows;
    const rt_columns *wanted;
    rt_batch_cursor old;
} rt_editor;

typedef enum {
    RT_GIVEN_VALUES,
    RT_GIVEN_ROWS,  /* Those of the key are known to be the old ones. */
    RT_GIVEN_MERGED /* The same, and a merge has seen to the derived cells. */
} rt_given_kind;

/* `values` has the stored values of `given`, for all the rows that will be read, and is NULL if
 * there are no such columns. Takes
 * the reference to `values`, and is to be released whatever the result. */
ramet_status rt_editor_open(rt_editor *editor, const rt_schema *schema, const rt_columns *given,
                            rt_stream *values, rt_given_kind kind, ramet_error *err);
void rt_editor_release(rt_editor *editor);

/* Goes on to `rows`, which take the next of the given values. A null pick is a new row. Borrows
 * both until they have been read. */
ramet_status rt_editor_start(rt_editor *editor, rt_rows rows, const rt_columns *wanted,
                             ramet_error *err);
/* Gives the wanted columns of the next rows, which are bounded in bytes, and lowers `count` to how
 * many those are. The caller drops `values`, also after a failure. */
ramet_status rt_editor_next(rt_editor *editor, size_t *count, rt_column **values, ramet_error *err);
/* Both, into a writer of the wanted columns. */
ramet_status rt_editor_write(rt_editor *editor, rt_rows rows, const rt_columns *wanted,
                             rt_run_writer *writer, ramet_error *err);

#endif
