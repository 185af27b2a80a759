/* Splits text into the tokens that text search goes by, in documents and queries alike. Indexes
 * store them, so the rules are part of the format: docs/format/sidecars.md states them. */
#ifndef RT_INDEX_TOKENS_H
#define RT_INDEX_TOKENS_H

#include "base/codec.h"

/* Scratch space, for one thread at a time. All zero is ready. */
typedef struct {
    RT_VEC(int32_t) points;
} rt_tokenizer;

/* `token` is UTF-8, never empty, and valid during the call. */
typedef ramet_status (*rt_token_fn)(void *context, rt_bytes token, ramet_error *err);

/* Visits every token, repeats included. RAMET_INVALID if the text is not UTF-8. */
ramet_status rt_tokenize(rt_tokenizer *tokenizer, rt_bytes text, rt_token_fn visit, void *context,
                         ramet_error *err);
void rt_tokenizer_release(rt_tokenizer *tokenizer);

#endif
