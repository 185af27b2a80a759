#include "expr/json.h"

#include <math.h>
#include <utf8proc.h>

#include "arrow/decimal.h"
#include "base/limits.h"
#include "expr/strings.h"

/* ---- Validation. Each scan returns the end of what it read, or NULL. ---- */

static const uint8_t *skip_space(const uint8_t *at, const uint8_t *end) {
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* The first quote, backslash or control character, looking at eight bytes at a time. */
static inline const uint8_t *find_special(const uint8_t *at, const uint8_t *end) {
    const uint64_t ones = UINT64_MAX / 255;
    for (; end - at >= 8; at += 8) {
        uint64_t word = rt_load64(at);
        uint64_t below =
            ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) | (word - ones * ' ');
        uint64_t hits = below & ~word & ones * 0x80;
        if (hits) return at + __builtin_ctzll(hits) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= ' ') at++;
    return at;
}

static const char escape_letters[] = "\"\\bfnrt/";
static const char escaped_bytes[] = "\"\\\b\f\n\r\t/";

static int32_t code_unit(const uint8_t *at, const uint8_t *end) {
    return end - at >= 6 && at[0] == '\\' && at[1] == 'u' ? rt_hex_number(at + 2, 4) : -1;
}

static const uint8_t *scan_escape(const uint8_t *at, const uint8_t *end, int32_t *code) {
    const char *letter = end - at >= 2 && at[1] ? strchr(escape_letters, at[1]) : NULL;
    if (letter) {
        *code = (uint8_t)escaped_bytes[letter - escape_letters];
        return at + 2;
    }
    *code = code_unit(at, end);
    if (*code < 0) return NULL;
    if (*code < 0xd800 || *code > 0xdfff) return at + 6;
    int32_t low = code_unit(at + 6, end);
    if (*code > 0xdbff || low < 0xdc00 || low > 0xdfff) return NULL;
    *code = 0x10000 + (*code - 0xd800) * 0x400 + (low - 0xdc00);
    return at + 12;
}

static const uint8_t *scan_string(const uint8_t *at, const uint8_t *end) {
    for (at++; at;) {
        int32_t code = 0;
        at = find_special(at, end);
        if (at == end || *at < ' ') return NULL;
        if (*at == '"') return at + 1;
        at = scan_escape(at, end, &code);
    }
    return NULL;
}

static const uint8_t *scan_digits(const uint8_t *at, const uint8_t *end) {
    const uint8_t *start = at;
    while (at < end && rt_is_digit(*at)) at++;
    return at > start ? at : NULL;
}

static const uint8_t *scan_word(const uint8_t *at, const uint8_t *end, bool negative) {
    const uint8_t *start = at;
    while (at < end && (uint8_t)((*at | 0x20) - 'a') < 26) at++;
    rt_bytes word = {start, (size_t)(at - start)};
    bool literal = rt_bytes_equal(word, rt_str("true")) || rt_bytes_equal(word, rt_str("false")) ||
                   rt_bytes_equal(word, rt_str("null"));
    return (literal ? !negative : rt_word_among(word, "nan inf infinity")) ? at : NULL;
}

static const uint8_t *scan_scalar(const uint8_t *at, const uint8_t *end) {
    bool negative = *at == '-';
    at += negative;
    if (at == end || !rt_is_digit(*at)) return scan_word(at, end, negative);
    at = *at == '0' ? at + 1 : scan_digits(at, end);
    if (at && at < end && *at == '.') at = scan_digits(at + 1, end);
    if (!at || at == end || (*at | 0x20) != 'e') return at;
    at++;
    return scan_digits(at + (at < end && (*at == '+' || *at == '-')), end);
}

/* A member's key and colon. */
static const uint8_t *scan_key(const uint8_t *at, const uint8_t *end, rt_bytes *key) {
    const uint8_t *after = *at == '"' ? scan_string(at, end) : NULL;
    if (!after) return NULL;
    *key = (rt_bytes){at, (size_t)(after - at)};
    at = skip_space(after, end);
    return at < end && *at == ':' ? skip_space(at + 1, end) : NULL;
}

static const uint8_t *scan_value(const uint8_t *at, const uint8_t *end, int depth) {
    if (!at || at == end) return NULL;
    if (*at == '"') return scan_string(at, end);
    if (*at != '{' && *at != '[') return scan_scalar(at, end);
    if (depth == RT_MAX_FILTER_DEPTH) return NULL;
    uint8_t close = *at == '{' ? '}' : ']';
    do {
        rt_bytes key;
        at = skip_space(at + 1, end);
        if (at == end || *at == close) break;
        at = scan_value(close == '}' ? scan_key(at, end, &key) : at, end, depth + 1);
        if (!at) return NULL;
        at = skip_space(at, end);
    } while (at < end && *at == ',');
    return at < end && *at == close ? at + 1 : NULL;
}

rt_bytes rt_json_document(rt_bytes text) {
    const uint8_t *end = text.data + text.len;
    const uint8_t *start = skip_space(text.data, end);
    const uint8_t *after = scan_value(start, end, 0);
    bool valid = after && skip_space(after, end) == end;
    return (rt_bytes){start, valid ? (size_t)(after - start) : 0};
}

/* ---- Walking valid values ---- */

/* The items of an array, or the members of an object. */
typedef struct {
    const uint8_t *at;
    const uint8_t *end; /* The closing bracket. */
    bool keyed;
    rt_bytes key; /* With its quotes. */
    rt_bytes value;
} walk;

static bool is_container(rt_bytes value) { return value.data[0] == '{' || value.data[0] == '['; }

static walk walk_of(rt_bytes value) {
    return (walk){
        .at = value.data + 1, .end = value.data + value.len - 1, .keyed = value.data[0] == '{'};
}

static bool walk_next(walk *items) {
    const uint8_t *start = skip_space(items->at, items->end);
    if (start >= items->end) return false;
    if (items->keyed) start = scan_key(start, items->end, &items->key);
    const uint8_t *after = scan_value(start, items->end, 0);
    if (!after) return false;
    items->value = (rt_bytes){start, (size_t)(after - start)};
    items->at = skip_space(after, items->end) + 1;
    return true;
}

static rt_bytes inside(rt_bytes quoted) { return (rt_bytes){quoted.data + 1, quoted.len - 2}; }

/* Takes one character from text, which has JSON's escapes if `escaped`. */
static int32_t take_character(rt_bytes *text, bool escaped) {
    const uint8_t *end = text->data + text->len;
    int32_t code = text->data[0];
    const uint8_t *next = text->data + 1;
    if (escaped && code == '\\') {
        next = scan_escape(text->data, end, &code);
    } else if (code >= 0x80) {
        utf8proc_ssize_t len = utf8proc_iterate(text->data, (utf8proc_ssize_t)text->len, &code);
        next = text->data + RT_MAX(len, 1);
    }
    *text = next ? (rt_bytes){next, (size_t)(end - next)} : (rt_bytes){end, 0};
    return code;
}

static bool string_equals(rt_bytes quoted, rt_bytes text, bool escaped) {
    rt_bytes rest = inside(quoted);
    while (rest.len && text.len) {
        if (take_character(&rest, true) != take_character(&text, escaped)) return false;
    }
    return rest.len == text.len;
}

static rt_bytes member(rt_bytes object, rt_bytes key, bool escaped) {
    for (walk members = walk_of(object); walk_next(&members);) {
        if (string_equals(members.key, key, escaped)) return members.value;
    }
    return rt_str("");
}

static rt_bytes item(rt_bytes array, int64_t index) {
    if (index < 0) {
        for (walk items = walk_of(array); walk_next(&items);) index++;
    }
    for (walk items = walk_of(array); index >= 0 && walk_next(&items); index--) {
        if (index == 0) return items.value;
    }
    return rt_str("");
}

rt_bytes rt_json_follow(rt_bytes value, const rt_json_step *steps, size_t count) {
    for (size_t i = 0; i < count && value.len; i++) {
        if (value.data[0] == '{' && steps[i].key.data) {
            value = member(value, steps[i].key, false);
        } else if (value.data[0] == '[' && steps[i].indexed) {
            value = item(value, steps[i].index);
        } else {
            value.len = 0;
        }
    }
    return value;
}

static bool is_null(rt_bytes value) { return rt_bytes_equal(value, rt_str("null")); }

static bool is_integer(rt_bytes value) {
    const uint8_t *end = value.data + value.len;
    return scan_digits(value.data + (value.data[0] == '-'), end) == end;
}

const char *rt_json_type(rt_bytes value) {
    uint8_t first = value.data[0];
    if (is_container(value)) return first == '{' ? "OBJECT" : "ARRAY";
    if (first == '"') return "VARCHAR";
    if (first == 't' || first == 'f') return "BOOLEAN";
    if (is_null(value)) return "NULL";
    rt_bytes limit = rt_str(first == '-' ? "-9223372036854775808" : "18446744073709551615");
    bool fits =
        value.len == limit.len ? rt_bytes_compare(value, limit) <= 0 : value.len < limit.len;
    return !fits || !is_integer(value) ? "DOUBLE" : first == '-' ? "BIGINT" : "UBIGINT";
}

/* A finite number with a fraction or an exponent. */
static bool read_real(rt_bytes value, double *out) {
    rt_exact exact;
    if (is_integer(value) || !rt_exact_parse(value, &exact)) return false;
    *out = rt_exact_real(&exact, false);
    return isfinite(*out);
}

static bool covers(rt_bytes value, rt_bytes needle);

static bool any_item(rt_bytes container, rt_bytes needle, bool (*test)(rt_bytes, rt_bytes)) {
    for (walk items = walk_of(container); walk_next(&items);) {
        if (test(items.value, needle)) return true;
    }
    return false;
}

static bool covers(rt_bytes value, rt_bytes needle) {
    if (value.len == 0) return false;
    if (needle.data[0] == '"') {
        return value.data[0] == '"' && string_equals(value, inside(needle), true);
    }
    if (!is_container(needle)) {
        double a = 0;
        double b = 0;
        return rt_bytes_equal(value, needle) ||
               (read_real(needle, &b) && read_real(value, &a) && a == b);
    }
    if (value.data[0] != needle.data[0]) return false;
    for (walk wanted = walk_of(needle); walk_next(&wanted);) {
        bool found = wanted.keyed ? covers(member(value, inside(wanted.key), true), wanted.value)
                                  : any_item(value, wanted.value, covers);
        if (!found) return false;
    }
    return true;
}

bool rt_json_contains(rt_bytes value, rt_bytes needle) {
    return covers(value, needle) ||
           (is_container(value) && any_item(value, needle, rt_json_contains));
}

/* ---- Writing ---- */

static void put_content(rt_bytes quoted, bool escape, rt_buf *out) {
    for (rt_bytes rest = inside(quoted); rest.len;) {
        size_t plain = (size_t)(find_special(rest.data, rest.data + rest.len) - rest.data);
        rt_put(out, rest.data, plain);
        rest = (rt_bytes){rest.data + plain, rest.len - plain};
        if (rest.len == 0) break;
        int32_t code = take_character(&rest, true);
        if (escape && (code < ' ' || code == '"' || code == '\\')) {
            const char *byte = code ? strchr(escaped_bytes, code) : NULL;
            rt_put_format(out, byte ? "\\%c" : "\\u%04X",
                          byte ? escape_letters[byte - escaped_bytes] : code);
        } else {
            uint8_t bytes[4];
            rt_put(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
        }
    }
}

static void put_value(rt_bytes value, rt_buf *out) {
    double real = 0;
    if (is_container(value)) {
        rt_put_u8(out, value.data[0]);
        size_t count = 0;
        for (walk items = walk_of(value); walk_next(&items);) {
            if (count++) rt_put_u8(out, ',');
            if (items.keyed) {
                put_value(items.key, out);
                rt_put_u8(out, ':');
            }
            put_value(items.value, out);
        }
        rt_put_u8(out, value.data[value.len - 1]);
    } else if (value.data[0] == '"') {
        rt_put_u8(out, '"');
        put_content(value, true, out);
        rt_put_u8(out, '"');
    } else if (read_real(value, &real)) {
        rt_real_put(real, false, (rt_real_style){-6, 20, false}, out);
    } else {
        rt_put(out, value.data, value.len);
    }
}

rt_bytes rt_json_minify(rt_bytes value, rt_buf *scratch) {
    scratch->len = 0;
    put_value(value, scratch);
    return rt_scratch_bytes(scratch);
}

bool rt_json_unquote(rt_bytes value, rt_buf *scratch, rt_bytes *out) {
    if (value.len == 0 || is_null(value)) return false;
    if (value.data[0] != '"') {
        *out = rt_json_minify(value, scratch);
    } else if (!memchr(value.data, '\\', value.len)) {
        *out = inside(value);
    } else {
        scratch->len = 0;
        put_content(value, false, scratch);
        *out = rt_scratch_bytes(scratch);
    }
    return true;
}

/* ---- Paths ---- */

static const uint8_t *scan_index(const uint8_t *at, const uint8_t *end, int64_t *index) {
    const uint8_t *after = scan_digits(at, end);
    for (*index = 0; after && at < after; at++) *index = RT_MIN(*index * 10 + *at - '0', 1LL << 50);
    return after;
}

static const uint8_t *scan_subscript(const uint8_t *at, const uint8_t *end, rt_json_step *step) {
    bool hash = at < end && *at == '#';
    at += hash;
    bool from_end = at < end && *at == '-';
    at = hash && !from_end ? NULL : scan_index(at + from_end, end, &step->index);
    if (!at || at == end || *at != ']') return NULL;
    step->indexed = true;
    if (from_end) step->index = -step->index;
    return at + 1;
}

static const uint8_t *scan_name(uint8_t *at, const uint8_t *end, rt_json_step *step) {
    uint8_t *start = at;
    if (at == end || *at == '*') return NULL;
    if (*at != '"') {
        while (at < end && *at != '.' && *at != '[') at++;
        step->key = (rt_bytes){start, (size_t)(at - start)};
        return at > start ? at : NULL;
    }
    size_t len = 0;
    for (at++; at < end && *at != '"'; at++) {
        at += *at == '\\' && end - at > 1 && (at[1] == '"' || at[1] == '\\');
        start[len++] = *at;
    }
    step->key = (rt_bytes){start, len};
    return at < end ? at + 1 : NULL;
}

static const uint8_t *scan_pointer(uint8_t *at, const uint8_t *end, rt_json_step *step) {
    uint8_t *start = at;
    size_t len = 0;
    for (; at < end && *at != '/'; at++) {
        bool escape = *at == '~' && end - at > 1 && (at[1] == '0' || at[1] == '1');
        at += escape;
        start[len++] = !escape ? *at : *at == '0' ? '~' : '/';
    }
    step->key = (rt_bytes){start, len};
    step->indexed = scan_index(start, start + len, &step->index) == start + len &&
                    (len == 1 || start[0] != '0');
    return at;
}

bool rt_json_path_parse(uint8_t *path, size_t len, rt_json_step *steps, size_t *count) {
    const uint8_t *end = path + len;
    bool pointer = len && path[0] == '/';
    *count = 0;
    if (len && !pointer && path[0] != '$') {
        steps[(*count)++] = (rt_json_step){.key = {path, len}};
        return true;
    }
    for (size_t at = !pointer; at < len;) {
        rt_json_step *step = &steps[(*count)++];
        const uint8_t *after = NULL;
        *step = (rt_json_step){0};
        if (pointer) {
            after = scan_pointer(path + at + 1, end, step);
        } else if (path[at] == '.') {
            after = scan_name(path + at + 1, end, step);
        } else if (path[at] == '[') {
            after = scan_subscript(path + at + 1, end, step);
        }
        if (!after) return false;
        at = (size_t)(after - path);
    }
    return true;
}
