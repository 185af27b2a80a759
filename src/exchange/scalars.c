#include "common/scalars.h"

#include <math.h>

bool cli_eat(cli_span *span, const char *word) {
    if (span->at == span->end || *span->at != *word) return false;
    size_t len = strlen(word);
    if (cli_span_len(*span) < len || memcmp(span->at, word, len) != 0) return false;
    span->at += len;
    return true;
}

cli_span cli_trim(cli_span span) {
    while (cli_eat(&span, " ") || cli_eat(&span, "\t") || cli_eat(&span, "\u00a0")) continue;
    while (span.at < span.end) {
        if (span.end[-1] == ' ' || span.end[-1] == '\t') {
            span.end--;
        } else if (cli_span_len(span) >= 2 && memcmp(span.end - 2, "\u00a0", 2) == 0) {
            span.end -= 2;
        } else {
            break;
        }
    }
    return span;
}

int cli_parse_bool(cli_span span) {
    return cli_word_index(span.at, cli_span_len(span), "false|true");
}

bool cli_is_missing(cli_span span) {
    size_t len = cli_span_len(span);
    return len <= 4 && cli_word_index(span.at, len, "|na|n/a|#n/a|<na>|null|none|nat|-|–|—") >= 0;
}

bool cli_parse_nonfinite(cli_span span, double *out) {
    bool negative = cli_eat(&span, "-");
    int index = cli_word_index(span.at, cli_span_len(span), "nan|inf|infinity");
    if (index >= 0) *out = index == 0 ? NAN : negative ? -INFINITY : INFINITY;
    return index >= 0;
}

static size_t copy_digits(cli_span *span, char **out) {
    const char *start = span->at;
    while (span->at < span->end && cli_is_digit(*span->at)) *(*out)++ = *span->at++;
    return (size_t)(span->at - start);
}

/* Copies the groups of three that follow the first digits. One separator serves throughout. */
static bool copy_groups(cli_span *span, char mark, char **out) {
    const char *separators[] = {mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "’"};
    for (size_t i = 0; i < CLI_COUNT(separators); i++) {
        if (!cli_eat(span, separators[i])) continue;
        do {
            if (copy_digits(span, out) != 3) return false;
        } while (cli_eat(span, separators[i]));
        break;
    }
    return true;
}

/* Strips the (1.50) or 1.50- of accounts. Whole numbers spelled so are as likely to be labels. */
static bool eat_minus(cli_span *span, char mark) {
    if (cli_eat(span, "-") || cli_eat(span, "−")) return true;
    if (span->at == span->end) return false;
    char last = span->end[-1];
    if ((last != '-' && last != ')') || !memchr(span->at, mark, cli_span_len(*span))) return false;
    if (last == ')' && !cli_eat(span, "(")) return false;
    span->end--;
    return true;
}

static bool is_ip_address(cli_span span) {
    for (int part = 0; part < 4; part++) {
        if (part > 0 && !cli_eat(&span, ".")) return false;
        int value = 0;
        for (; span.at < span.end && cli_is_digit(*span.at); span.at++) {
            value = value * 10 + (*span.at - '0');
            if (value > 255) return false;
        }
    }
    return span.at == span.end;
}

bool cli_parse_number(cli_span span, char mark, cli_number *out) {
    if (cli_span_len(span) >= sizeof out->plain) return false;
    char *end = out->plain;
    bool plus = cli_eat(&span, "+");
    if (!plus && eat_minus(&span, mark)) *end++ = '-';
    const char *first = end;
    bool address = mark == ',' && is_ip_address(span);
    size_t digits = copy_digits(&span, &end);
    if (digits >= 1 && digits <= 3 && *first != '0' && span.at < span.end &&
        !copy_groups(&span, mark, &end)) {
        return false;
    }
    out->like_a_code = address || (digits > 1 && *first == '0');
    out->whole = span.at == span.end;
    if (plus && out->whole && end - first >= 7) out->like_a_code = true;
    if (cli_eat(&span, mark == '.' ? "." : ",")) {
        *end++ = '.';
        size_t decimals = copy_digits(&span, &end);
        if (decimals == 0) return false;
        digits += decimals;
    }
    if (cli_eat(&span, "e") || cli_eat(&span, "E")) {
        *end++ = 'e';
        if (!cli_eat(&span, "+") && cli_eat(&span, "-")) *end++ = '-';
        if (copy_digits(&span, &end) == 0) return false;
    }
    *end = '\0';
    return digits > 0 && span.at == span.end;
}

static const char base64_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void cli_add_base64(cli_text *out, const void *data, size_t len) {
    const uint8_t *bytes = data;
    for (size_t at = 0; at < len; at += 3) {
        size_t count = len - at < 3 ? len - at : 3;
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++) bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) {
            cli_addc(out, i <= count ? base64_letters[(bits >> (18 - 6 * i)) & 63] : '=');
        }
    }
}

bool cli_parse_base64(cli_span span, cli_arena *arena, ramet_value *out) {
    if (cli_span_len(span) % 4 != 0) return false;
    for (int i = 0; i < 2 && span.at < span.end && span.end[-1] == '='; i++) span.end--;
    uint8_t *bytes = cli_take(arena, cli_span_len(span), 1);
    size_t len = 0;
    uint32_t bits = 0;
    for (int held = 0; span.at < span.end; span.at++) {
        const char *letter = *span.at ? strchr(base64_letters, *span.at) : NULL;
        if (!letter) return false;
        bits = bits << 6 | (uint32_t)(letter - base64_letters);
        held += 6;
        if (held >= 8) {
            held -= 8;
            bytes[len++] = (uint8_t)(bits >> held);
        }
    }
    *out = cli_bytes_value(RAMET_VALUE_BINARY, bytes, len);
    return true;
}

bool cli_is_amount(cli_span span) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹", "%"};
    cli_eat(&span, "-");
    for (size_t i = 0; i < CLI_COUNT(signs); i++) {
        size_t len = strlen(signs[i]);
        if (!cli_eat(&span, signs[i])) {
            if (cli_span_len(span) < len || memcmp(span.end - len, signs[i], len) != 0) continue;
            span.end -= len;
        }
        cli_number number;
        span = cli_trim(span);
        return cli_parse_number(span, '.', &number) || cli_parse_number(span, ',', &number);
    }
    return false;
}
