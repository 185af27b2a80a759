/* The rows of a column lie end to end, so a literal is looked for in all of them as one text. Only
 * a few of its bytes are compared, at 16 places at once. */
#include "expr/sieve.h"

#include "base/text.h"
#include "expr/kernels.h"
#include "expr/strings.h"

enum {
    PROBES = 4,
    LANES = 16,
    MAX_LITERALS = 4,
    FEW_ROWS = 8 /* With one row in this many left, it is faster to test those. */
};

typedef uint8_t lanes __attribute__((vector_size(LANES)));

typedef struct {
    size_t len;
    size_t places[PROBES];
    uint8_t bytes[PROBES];
    uint8_t fold; /* Set in every byte on both sides. 0x20 makes ASCII letters alike. */
} probe;

static probe probe_of(rt_bytes literal, uint8_t fold) {
    probe made = {.len = literal.len, .fold = fold};
    for (size_t i = 0; i < PROBES; i++) {
        made.places[i] = (literal.len - 1) * i / (PROBES - 1);
        made.bytes[i] = literal.data[made.places[i]] | fold;
    }
    return made;
}

/* The first place from `at` on where the literal may start, or the text's length. */
static inline size_t find(const probe *wanted, rt_bytes text, size_t at) {
    for (; at + wanted->len + LANES <= text.len; at += LANES) {
        lanes equal = ~(lanes){0};
        for (size_t i = 0; i < PROBES; i++) {
            lanes found;
            memcpy(&found, text.data + at + wanted->places[i], LANES);
            equal &= (lanes)((found | wanted->fold) == wanted->bytes[i]);
        }
        uint64_t words[2];
        memcpy(words, &equal, LANES);
        if (!(words[0] | words[1])) continue;
        return at + (words[0] ? 0 : 8) +
               (size_t)__builtin_ctzll(words[0] ? words[0] : words[1]) / 8;
    }
    for (; at + wanted->len <= text.len; at++) {
        bool equal = true;
        for (size_t i = 0; i < PROBES; i++) {
            equal &= (text.data[at + wanted->places[i]] | wanted->fold) == wanted->bytes[i];
        }
        if (equal) return at;
    }
    return text.len;
}

static void keep_holders(probe wanted, const rt_column *column, uint64_t *mask) {
    const rt_bytes text = {column->values.data, column->values.len};
    size_t at = find(&wanted, text, 0);
    for (size_t i = 0, row = 0; i < rt_mask_words(column->length); i++) {
        const size_t stop = rt_column_offset(column, RT_MIN(64 * i + 64, column->length));
        uint64_t word = 0;
        for (row = RT_MAX(row, 64 * i); at < stop; row++) {
            while (row + 8 < column->length && rt_column_offset(column, row + 8) <= at) row += 8;
            while (rt_column_offset(column, row + 1) <= at) row++;
            word |= UINT64_C(1) << row % 64;
            at = find(&wanted, text, rt_column_offset(column, row + 1));
        }
        mask[i] &= word;
    }
}

/* Takes the next run of bytes that stand for themselves off the front of a pattern. */
static rt_bytes next_literal(const rt_node *node, rt_bytes *pattern) {
    size_t len = node->op == RT_OP_LIKE ? 0 : pattern->len;
    while (len < pattern->len && pattern->data[len] != '%' && pattern->data[len] != '_' &&
           pattern->data[len] != node->escape) {
        len++;
    }
    rt_bytes literal = {pattern->data, len};
    size_t used = RT_MIN(len + 1, pattern->len);
    *pattern = (rt_bytes){pattern->data + used, pattern->len - used};
    return literal;
}

bool rt_sieve_supports(const rt_node *node) {
    if (node->op != RT_OP_LIKE && node->op != RT_OP_CONTAINS) return false;
    const rt_node *text = node->args[0];
    if (text->op == RT_OP_LOWER) text = text->args[0];
    return rt_node_is_column(text) && node->args[1]->op == RT_OP_CONSTANT &&
           rt_kind_is_bytes(node->args[1]->value.kind);
}

void rt_sieve(const rt_node *node, const rt_column *text, uint64_t *mask) {
    rt_bytes pattern = node->args[1]->value.bytes;
    const rt_bytes all = {text->values.data, text->values.len};
    bool folds = node->args[0]->op == RT_OP_LOWER;
    for (size_t done = 0; pattern.len > 0 && done < MAX_LITERALS;) {
        rt_bytes literal = next_literal(node, &pattern);
        if (literal.len == 0) continue;
        if (rt_bits_count((const uint8_t *)mask, text->length) <= text->length / FEW_ROWS) return;
        /* Other characters may change their length with their case, or become ASCII. */
        if (done++ == 0 && folds && rt_ascii_prefix(all) < all.len) return;
        keep_holders(probe_of(literal, folds ? 0x20 : 0), text, mask);
    }
}
