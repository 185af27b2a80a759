#include "search/text/query.h"

#include "base/map.h"
#include "base/text.h"

typedef struct {
    rt_text_query *query;
    rt_bytes text;
    size_t at;
    rt_tokenizer tokenizer;
    rt_language language;
    rt_buf identity;
    rt_map terms;   /* By identity, to twice the index, plus 1 once it scores as a word alone. */
    uint64_t *last; /* The entry of the newest word. */
    rt_bytes held;  /* A phrase's newest token. It becomes a word once it is known what follows. */
    uint32_t held_offset;
    size_t expansions;
} parser;

static size_t characters(rt_bytes text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++) count += (text.data[i] & 0xc0) != 0x80;
    return count;
}

static ramet_status malformed(const parser *in, size_t at, const char *why, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "query, at character %zu: %s",
                   characters((rt_bytes){in->text.data, at}) + 1, why);
}

/* ---- Terms and phrases ---- */

static bool keep(parser *in, rt_bytes *bytes) {
    bytes->data = (const uint8_t *)rt_arena_copy(&in->query->arena, *bytes);
    return bytes->data != NULL;
}

static ramet_status add_word(parser *in, rt_term term, uint32_t offset, ramet_error *err) {
    rt_text_query *query = in->query;
    ramet_status status = rt_language_forms(&in->language, term.word, &term.forms, err);
    if (status != RAMET_OK) return status;
    if (term.prefix) term.forms.stem_count = 0;
    in->identity.len = 0;
    rt_term_put_identity(&term, &in->identity);
    bool added = false;
    in->last = rt_map_insert(&in->terms, rt_buf_bytes(&in->identity), &added);
    bool stored = in->last && !in->identity.failed;
    if (stored && added) {
        *in->last = 2 * query->terms.count;
        for (size_t i = 0; i < term.forms.stem_count; i++)
            stored = stored && keep(in, &term.forms.stems[i]);
        stored = stored && keep(in, &term.word) && keep(in, &term.forms.folded) &&
                 rt_vec_push(&query->terms, term);
    }
    stored =
        stored && rt_vec_push(&query->words, (rt_phrase_word){(uint32_t)(*in->last / 2), offset});
    return stored ? RAMET_OK : rt_no_memory(err);
}

/* Of the words from `first` on. */
static ramet_status add_phrase(parser *in, rt_demand demand, size_t first, ramet_error *err) {
    rt_text_query *query = in->query;
    rt_phrase phrase = {demand, demand != RT_MUST_LACK, first, query->words.count - first};
    if (phrase.scores && phrase.count == 1) {
        phrase.scores = !(*in->last & 1);
        *in->last |= 1;
    }
    if (demand == RT_MAY_HAVE && !phrase.scores) return RAMET_OK;
    query->required += demand == RT_MUST_HAVE;
    return rt_vec_push(&query->phrases, phrase) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_plain_word(void *context, rt_bytes token, ramet_error *err) {
    parser *in = context;
    ramet_status status = add_word(in, (rt_term){.word = token}, 0, err);
    if (status != RAMET_OK) return status;
    return add_phrase(in, RT_MAY_HAVE, in->query->words.count - 1, err);
}

static ramet_status hold_token(void *context, rt_bytes token, ramet_error *err) {
    parser *in = context;
    ramet_status status =
        in->held.len ? add_word(in, (rt_term){.word = in->held}, in->held_offset, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    if (in->query->words.count >= RT_MAX_QUERY_TOKENS) {
        return rt_fail(err, RAMET_INVALID, "a query has at most %d tokens", RT_MAX_QUERY_TOKENS);
    }
    in->held = token;
    in->held_offset = in->tokenizer.position;
    return keep(in, &in->held) ? RAMET_OK : rt_no_memory(err);
}

/* ---- Syntax ---- */

/* The length of the space that comes next, or 0. */
static size_t space_at(const parser *in) {
    static const char *const wide[] = {"\u00a0", "\u3000"};
    size_t left = in->text.len - in->at;
    for (size_t i = 0; i < RT_COUNT(wide); i++) {
        size_t len = strlen(wide[i]);
        if (len <= left && memcmp(in->text.data + in->at, wide[i], len) == 0) return len;
    }
    return left && in->text.data[in->at] <= ' ';
}

static bool is_at_gap(const parser *in) { return in->at == in->text.len || space_at(in); }

static bool accept(parser *in, char byte) {
    bool found = in->at < in->text.len && in->text.data[in->at] == (uint8_t)byte;
    in->at += found;
    return found;
}

static ramet_status read_body(parser *in, rt_bytes *body, ramet_error *err) {
    bool quoted = accept(in, '"');
    size_t start = in->at;
    while (quoted ? in->at < in->text.len && in->text.data[in->at] != '"'
                  : !is_at_gap(in) && !strchr("\"*~", in->text.data[in->at])) {
        in->at++;
    }
    *body = (rt_bytes){in->text.data + start, in->at - start};
    if (!quoted || accept(in, '"')) return RAMET_OK;
    return malformed(in, start - 1, "this quote is never closed", err);
}

/* Reads the * or ~ that may follow a body of `count` tokens, of which `term` has the last. */
static ramet_status read_suffix(parser *in, size_t count, rt_term *term, ramet_error *err) {
    size_t at = in->at;
    term->prefix = accept(in, '*');
    if (!term->prefix && !accept(in, '~')) return RAMET_OK;
    if (!term->prefix) term->typos = accept(in, '1') || !accept(in, '2') ? 1 : RT_MAX_TYPOS;
    const char *why = NULL;
    if (count == 0) {
        why = "* and ~ must follow a word";
    } else if (!is_at_gap(in)) {
        why = term->prefix ? "* must end its word" : "a word with typos must end in ~, ~1 or ~2";
    } else if (term->typos && count > 1) {
        why = "~ takes one word, not a phrase or text without spaces";
    } else if (characters(term->word) <= term->typos) {
        why = "a word needs more characters than typos";
    } else if (++in->expansions > RT_MAX_QUERY_EXPANSIONS) {
        why = "a query has at most 32 words with * or ~";
    }
    /* Text without spaces is found inside words anyway. */
    if (in->tokenizer.unspaced) term->prefix = false;
    return why ? malformed(in, at, why, err) : RAMET_OK;
}

static ramet_status read_clause(parser *in, ramet_error *err) {
    size_t start = in->at;
    size_t first = in->query->words.count;
    rt_demand demand = accept(in, '+')   ? RT_MUST_HAVE
                       : accept(in, '-') ? RT_MUST_LACK
                                         : RT_MAY_HAVE;
    rt_bytes body;
    in->held.len = in->tokenizer.position = 0;
    ramet_status status = read_body(in, &body, err);
    if (status == RAMET_OK) status = rt_tokenize(&in->tokenizer, body, hold_token, in, err);
    if (status != RAMET_OK) return status;
    rt_term last = {.word = in->held};
    status = read_suffix(in, in->query->words.count - first + (in->held.len > 0), &last, err);
    if (status != RAMET_OK) return status;
    if (in->held.len == 0) {
        if (demand != RT_MAY_HAVE) return malformed(in, start, "a word must follow + or -", err);
        if (in->text.data[start] != '"') return RAMET_OK;
        return malformed(in, start, "this phrase has no word", err);
    }
    status = add_word(in, last, in->held_offset, err);
    if (status == RAMET_OK) status = add_phrase(in, demand, first, err);
    /* The word as it was typed scores once more, so that it ranks above its neighbours. */
    if (status != RAMET_OK || !last.typos || demand == RT_MUST_LACK) return status;
    return add_plain_word(in, last.word, err);
}

static ramet_status read_clauses(parser *in, ramet_error *err) {
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && in->at < in->text.len) {
        size_t space = space_at(in);
        in->at += space;
        if (!space) status = read_clause(in, err);
    }
    const rt_text_query *query = in->query;
    bool finds = query->phrases.count == 0;
    for (size_t i = 0; i < query->phrases.count; i++) finds |= query->phrases.items[i].scores;
    if (status != RAMET_OK || finds) return status;
    return malformed(in, in->at, "it only excludes; add a word to find", err);
}

ramet_status rt_text_query_parse(rt_text_query *query, rt_bytes language, rt_bytes text,
                                 bool syntax, ramet_error *err) {
    *query = (rt_text_query){.language = language};
    if (!rt_utf8_valid(text)) return rt_fail(err, RAMET_INVALID, "the query text is not UTF-8");
    parser in = {.query = query, .text = text, .tokenizer.has_language = language.len > 0};
    ramet_status status = rt_language_open(&in.language, language, err);
    if (status == RAMET_OK) {
        status = syntax ? read_clauses(&in, err)
                        : rt_tokenize(&in.tokenizer, text, add_plain_word, &in, err);
    }
    rt_language_release(&in.language);
    rt_tokenizer_release(&in.tokenizer);
    rt_buf_release(&in.identity);
    rt_map_release(&in.terms);
    return status;
}

void rt_text_query_release(rt_text_query *query) {
    rt_free(query->terms.items);
    rt_free(query->words.items);
    rt_free(query->phrases.items);
    rt_arena_release(&query->arena);
}
