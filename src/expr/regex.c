#include "expr/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/lock.h"

enum { MATCH_STEPS = 1000000, STEPS_PER_BYTE = 100, MATCH_KIB = 64 << 10 };

struct rt_regex {
    rt_object object;
    pcre2_code *code;
};

struct rt_matcher {
    rt_object object;
    pcre2_match_context *limits;
    pcre2_match_data *data;
};

static void *allocate(size_t size, void *unused) {
    (void)unused;
    return rt_malloc(size);
}

static void release(void *memory, void *unused) {
    (void)unused;
    rt_free(memory);
}

/* PCRE2 keeps machine code in a heap with a mutex of its own, which a fork must not find taken. */
static void destroy_regex(void *object) {
    rt_regex *regex = object;
    if (!regex->code) return;
    rt_fork_delay();
    pcre2_code_free(regex->code);
    rt_fork_allow();
}

static ramet_status read_options(rt_bytes options, uint32_t *out, ramet_error *err) {
    uint32_t flags = 0;
    for (size_t i = 0; i < options.len; i++) {
        switch (options.data[i]) {
        case 'c': flags &= ~PCRE2_CASELESS; break;
        case 'i': flags |= PCRE2_CASELESS; break;
        case 'l': flags |= PCRE2_LITERAL; break;
        case 'm':
        case 'n':
        case 'p': flags &= ~PCRE2_DOTALL; break;
        case 's': flags |= PCRE2_DOTALL; break;
        default:
            return rt_fail(err, RAMET_INVALID, "a pattern's options are c, i, l, m, n, p and s");
        }
    }
    *out = flags & PCRE2_LITERAL ? flags & ~PCRE2_DOTALL
                                 : flags | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
    return RAMET_OK;
}

static ramet_status compile(rt_regex *regex, rt_bytes pattern, uint32_t flags, ramet_error *err) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int code = PCRE2_ERROR_HEAP_FAILED;
    size_t offset = 0;
    if (context) {
        pcre2_set_newline(context, PCRE2_NEWLINE_LF);
        regex->code = pcre2_compile(pattern.data, pattern.len, flags, &code, &offset, context);
    }
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (regex->code) return RAMET_OK;
    if (code == PCRE2_ERROR_HEAP_FAILED) return rt_no_memory(err);
    PCRE2_UCHAR message[200] = {0};
    pcre2_get_error_message(code, message, sizeof message);
    return rt_fail(err, RAMET_INVALID, "the pattern is not valid at byte %zu: %s", offset,
                   (const char *)message);
}

ramet_status rt_regex_new(rt_bytes pattern, rt_bytes options, bool whole, rt_regex **out,
                          ramet_error *err) {
    uint32_t flags = 0;
    ramet_status status = read_options(options, &flags, err);
    if (status != RAMET_OK) return status;
    rt_regex *regex = rt_object_new(sizeof *regex, destroy_regex);
    if (!regex) return rt_no_memory(err);
    if (whole) flags |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
    status = compile(regex, pattern, flags | PCRE2_UTF, err);
    if (status == RAMET_OK) {
        rt_fork_delay();
        (void)pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE); /* Without, it is only slower. */
        rt_fork_allow();
        *out = rt_ref(regex);
    }
    rt_unref(regex);
    return status;
}

static void destroy_matcher(void *object) {
    rt_matcher *matcher = object;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->limits);
}

static rt_matcher *new_matcher(void) {
    rt_matcher *matcher = rt_object_new(sizeof *matcher, destroy_matcher);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    if (matcher && memory) {
        matcher->limits = pcre2_match_context_create(memory);
        matcher->data = pcre2_match_data_create(1, memory);
    }
    pcre2_general_context_free(memory);
    if (matcher && matcher->limits && matcher->data) {
        pcre2_set_heap_limit(matcher->limits, MATCH_KIB);
        return matcher;
    }
    rt_unref(matcher);
    return NULL;
}

ramet_status rt_regex_match(const rt_regex *regex, rt_matcher **matcher, rt_bytes text, bool *found,
                            ramet_error *err) {
    if (!*matcher) *matcher = new_matcher();
    if (!*matcher) return rt_no_memory(err);
    pcre2_match_context *limits = (*matcher)->limits;
    pcre2_match_data *data = (*matcher)->data;
    size_t steps = MATCH_STEPS + STEPS_PER_BYTE * text.len;
    pcre2_set_match_limit(limits, (uint32_t)RT_MIN(steps, INT32_MAX));
    int result = pcre2_match(regex->code, text.data, text.len, 0, 0, data, limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
        result = pcre2_match(regex->code, text.data, text.len, 0, PCRE2_NO_JIT, data, limits);
    }
    *found = result >= 0;
    if (*found || result == PCRE2_ERROR_NOMATCH) return RAMET_OK;
    if (result == PCRE2_ERROR_NOMEMORY) return rt_no_memory(err);
    return rt_fail(err, RAMET_INVALID,
                   "a regular expression went past its match limit on a text of %zu bytes; avoid "
                   "repeating a group that can match the same text in several ways",
                   text.len);
}
