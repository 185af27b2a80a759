/* Regular expressions over UTF-8, by PCRE2, with the options and meanings that DuckDB has. */
#ifndef RT_EXPR_REGEX_H
#define RT_EXPR_REGEX_H

#include "base/memory.h"

/* Both are rt_objects. A pattern is immutable and shared; a matcher is for one thread. */
typedef struct rt_regex rt_regex;
typedef struct rt_matcher rt_matcher;

/* With `whole`, all of a text must match. RAMET_INVALID says what is wrong. */
ramet_status rt_regex_new(rt_bytes pattern, rt_bytes options, bool whole, rt_regex **out,
                          ramet_error *err);
/* Makes `matcher` if it is NULL. RAMET_INVALID if the match takes more steps or memory than the
 * limits allow. */
ramet_status rt_regex_match(const rt_regex *regex, rt_matcher **matcher, rt_bytes text, bool *found,
                            ramet_error *err);

#endif
