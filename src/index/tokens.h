/* Splits text into the tokens that text search goes by, in documents and queries alike. Indexes
 * store them, so the rules are part of the format: docs/format/text.md states them. */
#ifndef RT_INDEX_TOKENS_H
#define RT_INDEX_TOKENS_H

#include "arrow/column.h"
#include "base/codec.h"

enum { RT_MAX_WORD_CHARACTERS = 64, RT_UTF8_LONGEST = 4 };

/* Scratch space, for one thread at a time. All zero is ready. */
typedef struct {
    RT_VEC(int32_t) points;
    bool has_language; /* Thai, Lao, Khmer and Myanmar are then split as CJK is. */
    /* These two describe the token that is being visited. */
    uint32_t position; /* It goes on counting from one text to the next. */
    bool unspaced;     /* It is one or two characters of a script without spaces. */
} rt_tokenizer;

/* `token` is UTF-8, never empty, and valid during the call. */
typedef ramet_status (*rt_token_fn)(void *context, rt_bytes token, ramet_error *err);

/* Visits every token, repeats included. RAMET_INVALID if the text is not UTF-8. */
ramet_status rt_tokenize(rt_tokenizer *tokenizer, rt_bytes text, rt_token_fn visit, void *context,
                         ramet_error *err);
/* Whether it is a string type, or lists of one. */
bool rt_holds_text(const rt_type *type);
/* The same for a row of such a column, with positions from 0. */
ramet_status rt_tokenize_row(rt_tokenizer *tokenizer, const rt_column *column, size_t row,
                             rt_token_fn visit, void *context, ramet_error *err);
void rt_tokenizer_release(rt_tokenizer *tokenizer);

#endif
