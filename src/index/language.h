/* What a text index with a language makes of a token: its spelling without accents, and its stems.
 * Indexes store both, so docs/format/text.md states the rules. */
#ifndef RT_INDEX_LANGUAGE_H
#define RT_INDEX_LANGUAGE_H

#include "base/codec.h"

/* Stemmers need the accents that people leave out, so a word is stemmed both with and without them.
 * Two words match if they share a stem. Without a language, every form is the word itself. */
typedef struct {
    rt_bytes folded;
    rt_bytes stems[2];
    size_t stem_count; /* Of distinct ones. */
} rt_forms;

/* For one thread at a time. */
typedef struct {
    bool folds;
    struct sb_stemmer *stemmer;
    rt_buf folded;
    rt_buf stems[2];
} rt_language;

/* Whether it is empty, "none", or one of Snowball's. */
bool rt_language_known(rt_bytes name);
/* RAMET_INVALID, with the choices, unless an index can be made with it. */
ramet_status rt_language_check(const char *name, ramet_error *err);
/* `name` is known. Release it whatever the result. */
ramet_status rt_language_open(rt_language *language, rt_bytes name, ramet_error *err);
/* `word` is a token. The forms last until the next call, and no longer than `word`. */
ramet_status rt_language_forms(rt_language *language, rt_bytes word, rt_forms *out,
                               ramet_error *err);
void rt_language_release(rt_language *language);

#endif
