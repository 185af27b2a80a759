/* Which files of a vector index cover which runs, and what to build next.
 *
 * A file spans many segments, because a search of one large file costs far less than that of many
 * small ones. New segments get a file together with those of every file that is not three times as
 * large, so a table has a logarithmic number of files, and a row is coded about as many times. */
#ifndef RT_SEARCH_IVF_COVER_H
#define RT_SEARCH_IVF_COVER_H

#include "commit/draft.h"

typedef struct {
    uint64_t first; /* Its first row in the file's numbering. */
    uint64_t reach; /* The furthest that it or an earlier member ends. Two may share rows. */
    uint32_t run;
} rt_cover_member;

typedef struct {
    const rt_sidecar *sidecar;
    uint64_t rows;
    uint64_t live_rows;
    RT_VEC(rt_cover_member) members; /* By their first rows. */
} rt_cover;

typedef RT_VEC(rt_cover) rt_covers;

/* The vector index of a column or a view, or NULL. */
const rt_index *rt_vector_index_of(const rt_column_def *column);

/* The files that the table's runs use, largest first. They borrow from the table. */
ramet_status rt_covers_find(const rt_table *table, const rt_column_def *column, rt_covers *out,
                            ramet_error *err);
void rt_covers_release(rt_covers *covers);
/* The live row of the table that has that number in the file, if there is one. */
bool rt_cover_resolve(const rt_cover *cover, const rt_table *table, uint64_t row, rt_pick *out);

/* Runs of `table`, and copies of them that use one more file. All zero is empty. */
typedef struct {
    const rt_table *table;
    bool merges; /* It may take runs that have a file already. */
    rt_run_list inputs;
    rt_run_list outputs;
} rt_covering;

/* Builds the next file that some vector index of the table wants. Gives no runs if there is none.
 */
ramet_status rt_covering_build(rt_covering *covering, rt_staging *staging, uint64_t memory_bytes,
                               ramet_error *err);
/* Puts the copies in place of those of the runs that the draft still has, as its plan. */
ramet_status rt_covering_plan(void *covering, rt_draft *draft, ramet_error *err);
void rt_covering_release(rt_covering *covering);

#endif
