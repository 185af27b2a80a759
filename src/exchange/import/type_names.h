/* Types as people spell them. */
#ifndef RT_EXCHANGE_IMPORT_TYPE_NAMES_H
#define RT_EXCHANGE_IMPORT_TYPE_NAMES_H

#include "arrow/type.h"

/* Parses "name: type, ..." to a struct. */
ramet_status rt_parse_schema(const char *text, rt_field *out, ramet_error *err);

#endif
