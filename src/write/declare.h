/* Making a column a derived one, or giving one another version or other inputs. */
#ifndef RT_WRITE_DECLARE_H
#define RT_WRITE_DECLARE_H

#include "commit/draft.h"
#include "segment/derivation.h"

typedef struct {
    uint64_t table;
    const char *name;
    uint64_t seen; /* The id of the column of that name when the caller looked, or 0. */
    const rt_derivation *derivation;
    bool adopt;
    const rt_field *type;    /* For a new column, or for a new version of another type; or NULL. */
    const rt_schema *result; /* Set by the plan. The caller drops it. */
} rt_declaration;

/* Whether the cells that `column`, which may be NULL, has are lost by a declaration. It may then
 * get another type. */
bool rt_declaration_replaces(const rt_declaration *declaration, const rt_column_def *column);
/* Refuses what the plan would, apart from values in an ordinary column. */
ramet_status rt_declaration_check(const rt_declaration *declaration, const rt_table *table,
                                  ramet_error *err);
ramet_status rt_plan_declare(void *declaration, rt_draft *draft, ramet_error *err);

#endif
