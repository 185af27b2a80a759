/* Writing a plan's rows to a table. */
#ifndef RT_EXCHANGE_IMPORT_LOAD_H
#define RT_EXCHANGE_IMPORT_LOAD_H

#include "exchange/import/plan.h"

/* Makes the table, or grows it as the plan needs, and fills it. That is several writes. */
ramet_status rt_import_load(ramet_store *transaction, const char *name, const rt_import_plan *plan,
                            const ramet_import_options *options, ramet_error *err);

/* Whether the table would have a key, as some modes need. */
ramet_status rt_import_check_key(const rt_import_plan *plan, const ramet_import_options *options,
                                 ramet_error *err);

#endif
