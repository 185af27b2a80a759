/* A query by text, as one column's language reads it. docs/search.md has the syntax. */
#ifndef RT_SEARCH_TEXT_QUERY_H
#define RT_SEARCH_TEXT_QUERY_H

#include "index/matches.h"
#include "index/term.h"

enum { RT_MAX_QUERY_TOKENS = 1024, RT_MAX_QUERY_EXPANSIONS = 32 };

typedef enum { RT_MAY_HAVE, RT_MUST_HAVE, RT_MUST_LACK } rt_demand;

/* One word, or several in a row. */
typedef struct {
    rt_demand demand;
    bool scores;  /* False if it is to be lacking, or repeats a word. */
    size_t first; /* Of the query's words. */
    size_t count;
} rt_phrase;

typedef struct {
    rt_bytes language;
    RT_VEC(rt_term) terms; /* Distinct. */
    RT_VEC(rt_phrase_word) words;
    RT_VEC(rt_phrase) phrases;
    size_t required; /* How many phrases a row must have: the same ones in every language. */
    rt_arena arena;
} rt_text_query;

/* Without `syntax`, each token is a phrase that a row may have. `language`, which is borrowed, is
 * known. Release the query whatever the result. */
ramet_status rt_text_query_parse(rt_text_query *query, rt_bytes language, rt_bytes text,
                                 bool syntax, ramet_error *err);
void rt_text_query_release(rt_text_query *query);

#endif
