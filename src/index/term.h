/* A term is a word of a query. It stands for every token that shares a stem with it, and perhaps
 * for those that start with it, or are spelt nearly as it is. Each token passes or fails by itself,
 * so what a term finds in a row never depends on the other rows. */
#ifndef RT_INDEX_TERM_H
#define RT_INDEX_TERM_H

#include "index/language.h"
#include "index/tokens.h"

enum { RT_MAX_TYPOS = 2 };

typedef struct {
    rt_bytes word;
    rt_forms forms; /* A prefix has no stems. */
    bool prefix;
    uint8_t typos;
} rt_term;

/* Appends bytes that are equal for terms that stand for the same tokens. */
void rt_term_put_identity(const rt_term *term, rt_buf *out);

/* Tests the folded spellings of tokens against a prefix, or a word with typos. */
typedef struct {
    const rt_term *term;
    size_t count;
    int32_t points[2 * RT_MAX_WORD_CHARACTERS]; /* Folding at most doubles a word. */
} rt_speller;

void rt_speller_start(rt_speller *speller, const rt_term *term);
/* If it fails, this may append a greater text to `next`, below which all greater ones fail too.
 * `next` may be NULL. */
bool rt_speller_accepts(const rt_speller *speller, rt_bytes folded, rt_buf *next);

#endif
