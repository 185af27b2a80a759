/* Normalisation never joins characters across a space or a control character, so the text is taken
 * in pieces between those, and only pieces that are not ASCII pay for it. */
#include "index/tokens.h"

#include <utf8proc.h>

/* The word being collected, and where tokens go. */
typedef struct {
    rt_tokenizer *tokenizer;
    rt_token_fn visit;
    void *context;
    size_t characters;
    size_t len;
    uint8_t word[RT_MAX_WORD_CHARACTERS * RT_UTF8_LONGEST];
} collector;

static ramet_status end_word(collector *out, ramet_error *err) {
    size_t len = out->len;
    out->len = out->characters = 0;
    if (len == 0) return RAMET_OK;
    out->tokenizer->unspaced = false;
    ramet_status status = out->visit(out->context, (rt_bytes){out->word, len}, err);
    out->tokenizer->position++;
    return status;
}

static ramet_status split_ascii(collector *out, rt_bytes piece, ramet_error *err) {
    for (size_t i = 0; i < piece.len; i++) {
        uint8_t lower = piece.data[i] | 0x20;
        if ((uint8_t)(lower - 'a') < 26 || (uint8_t)(piece.data[i] - '0') < 10) {
            if (out->len < RT_MAX_WORD_CHARACTERS) out->word[out->len++] = lower;
        } else {
            ramet_status status = end_word(out, err);
            if (status != RAMET_OK) return status;
        }
    }
    return end_word(out, err);
}

static bool is_word_character(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

static bool is_cjk(int32_t point) {
    static const int32_t ranges[][2] = {{0x1100, 0x11ff}, {0x3000, 0x31ff}, {0x3400, 0x9fff},
                                        {0xac00, 0xd7ff}, {0xf900, 0xfaff}, {0x20000, 0x3ffff}};
    for (size_t i = 0; i < RT_COUNT(ranges) && point >= ranges[i][0]; i++) {
        if (point <= ranges[i][1]) return true;
    }
    return false;
}

static bool is_southeast_asian(int32_t point) {
    return (point >= 0xe00 && point <= 0xeff) || (point >= 0x1000 && point <= 0x109f) ||
           (point >= 0x1780 && point <= 0x17ff);
}

/* Gives the pair that `point` ends, unless `previous` is 0, and then `point` alone. */
static ramet_status put_unspaced(const collector *out, int32_t previous, int32_t point,
                                 ramet_error *err) {
    uint8_t pair[2 * RT_UTF8_LONGEST];
    size_t first = previous ? (size_t)utf8proc_encode_char(previous, pair) : 0;
    size_t second = (size_t)utf8proc_encode_char(point, pair + first);
    out->tokenizer->unspaced = true;
    ramet_status status =
        first ? out->visit(out->context, (rt_bytes){pair, first + second}, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    status = out->visit(out->context, (rt_bytes){pair + first, second}, err);
    out->tokenizer->position++;
    return status;
}

static ramet_status normalize(rt_tokenizer *tokenizer, rt_bytes piece, ramet_error *err) {
    const utf8proc_option_t options =
        UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
    utf8proc_ssize_t count = (utf8proc_ssize_t)piece.len;
    do {
        if (!rt_vec_reserve(&tokenizer->points, (size_t)count)) return rt_no_memory(err);
        count = utf8proc_decompose(piece.data, (utf8proc_ssize_t)piece.len, tokenizer->points.items,
                                   (utf8proc_ssize_t)tokenizer->points.capacity, options);
    } while (count > (utf8proc_ssize_t)tokenizer->points.capacity);
    if (count >= 0) count = utf8proc_normalize_utf32(tokenizer->points.items, count, options);
    if (count < 0) return rt_fail(err, RAMET_INVALID, "the text is not valid UTF-8");
    tokenizer->points.count = (size_t)count;
    return RAMET_OK;
}

static ramet_status split_unicode(rt_tokenizer *tokenizer, collector *out, rt_bytes piece,
                                  ramet_error *err) {
    ramet_status status = normalize(tokenizer, piece, err);
    int32_t previous = 0;
    for (size_t i = 0; status == RAMET_OK && i < tokenizer->points.count; i++) {
        int32_t point = tokenizer->points.items[i];
        bool in_word = is_word_character(point);
        bool unspaced =
            in_word && (is_cjk(point) || (tokenizer->has_language && is_southeast_asian(point)));
        if (!in_word || unspaced) {
            status = end_word(out, err);
        } else if (out->characters++ < RT_MAX_WORD_CHARACTERS) {
            out->len += (size_t)utf8proc_encode_char(point, out->word + out->len);
        }
        if (status == RAMET_OK && unspaced) status = put_unspaced(out, previous, point, err);
        previous = unspaced ? point : 0;
    }
    return status == RAMET_OK ? end_word(out, err) : status;
}

ramet_status rt_tokenize(rt_tokenizer *tokenizer, rt_bytes text, rt_token_fn visit, void *context,
                         ramet_error *err) {
    collector out = {.tokenizer = tokenizer, .visit = visit, .context = context};
    ramet_status status = RAMET_OK;
    for (size_t start = 0, end; status == RAMET_OK && start < text.len; start = end + 1) {
        uint8_t bits = 0;
        for (end = start; end < text.len && text.data[end] > ' '; end++) bits |= text.data[end];
        rt_bytes piece = {text.data + start, end - start};
        status = bits < 0x80 ? split_ascii(&out, piece, err)
                             : split_unicode(tokenizer, &out, piece, err);
    }
    return status;
}

static bool is_list(const rt_type *type) {
    return type->id == RT_LIST || type->id == RT_LARGE_LIST || type->id == RT_FIXED_LIST;
}

bool rt_holds_text(const rt_type *type) {
    while (type->id == RT_DICTIONARY || is_list(type)) type = type->children[0].type;
    return rt_is_string(type->id);
}

static ramet_status split_value(rt_tokenizer *tokenizer, const rt_column *column, size_t row,
                                rt_token_fn visit, void *context, ramet_error *err) {
    if (!rt_column_valid(column, row)) return RAMET_OK;
    if (column->type->id == RT_DICTIONARY) {
        return split_value(tokenizer, column->children[0], rt_column_index(column, row), visit,
                           context, err);
    }
    ramet_status status = RAMET_OK;
    if (!is_list(column->type)) {
        status = rt_tokenize(tokenizer, rt_column_item(column, row), visit, context, err);
        tokenizer->position++; /* No phrase runs on into the next item of a list. */
        return status;
    }
    size_t end = rt_column_start(column, row + 1);
    for (size_t item = rt_column_start(column, row); item < end && status == RAMET_OK; item++)
        status = split_value(tokenizer, column->children[0], item, visit, context, err);
    return status;
}

ramet_status rt_tokenize_row(rt_tokenizer *tokenizer, const rt_column *column, size_t row,
                             rt_token_fn visit, void *context, ramet_error *err) {
    tokenizer->position = 0;
    return split_value(tokenizer, column, row, visit, context, err);
}

void rt_tokenizer_release(rt_tokenizer *tokenizer) {
    rt_free(tokenizer->points.items);
    *tokenizer = (rt_tokenizer){0};
}
