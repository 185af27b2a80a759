#include "index/term.h"

#include <utf8proc.h>

enum { PAST_UTF8 = 0xff };

void rt_term_put_identity(const rt_term *term, rt_buf *out) {
    rt_put_u8(out, (uint8_t)(term->typos << 1 | term->prefix));
    if (term->prefix || term->typos) rt_put_bytes(out, term->forms.folded);
    for (size_t i = 0; i < term->forms.stem_count; i++) rt_put_bytes(out, term->forms.stems[i]);
}

/* Its length, or 0 if there is none. */
static size_t point_at(rt_bytes text, size_t at, int32_t *point) {
    utf8proc_ssize_t len =
        utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.len - at), point);
    return len > 0 ? (size_t)len : 0;
}

void rt_speller_start(rt_speller *speller, const rt_term *term) {
    *speller = (rt_speller){.term = term};
    for (size_t at = 0, len = 1; len && speller->count < RT_COUNT(speller->points); at += len) {
        len = point_at(term->forms.folded, at, &speller->points[speller->count]);
        speller->count += len > 0;
    }
}

/* After `start`, `point` was one typo too many. So is any character that the word lacks. */
static void put_next(const rt_speller *speller, rt_bytes start, int32_t point, rt_buf *next) {
    int32_t least = INT32_MAX;
    for (size_t i = 0; i < speller->count; i++) {
        if (speller->points[i] > point) least = RT_MIN(least, speller->points[i]);
    }
    uint8_t bytes[RT_UTF8_LONGEST] = {PAST_UTF8};
    rt_put(next, start.data, start.len);
    rt_put(next, bytes, least == INT32_MAX ? 1 : (size_t)utf8proc_encode_char(least, bytes));
}

/* The edit distance in which swapping two neighbours costs one, a row for each character. */
static bool is_near(const rt_speller *speller, rt_bytes text, rt_buf *next) {
    const int32_t *word = speller->points;
    int rows[3][RT_COUNT(speller->points) + 1];
    for (size_t j = 0; j <= speller->count; j++) rows[0][j] = (int)j;
    size_t depth = 0;
    int32_t point = 0;
    for (size_t at = 0, len; at < text.len; at += len) {
        int32_t previous = point;
        len = point_at(text, at, &point);
        if (len == 0) return false;
        const int *above = rows[depth % 3];
        const int *older = rows[(depth + 2) % 3];
        int *row = rows[++depth % 3];
        int least = row[0] = (int)depth;
        for (size_t j = 1; j <= speller->count; j++) {
            int cost =
                RT_MIN(RT_MIN(above[j], row[j - 1]) + 1, above[j - 1] + (word[j - 1] != point));
            if (depth > 1 && j > 1 && word[j - 2] == point && word[j - 1] == previous)
                cost = RT_MIN(cost, older[j - 2] + 1);
            row[j] = cost;
            least = RT_MIN(least, cost);
        }
        if (least <= speller->term->typos) continue;
        if (next) put_next(speller, (rt_bytes){text.data, at}, point, next);
        return false;
    }
    return rows[depth % 3][speller->count] <= speller->term->typos;
}

bool rt_speller_accepts(const rt_speller *speller, rt_bytes folded, rt_buf *next) {
    if (!speller->term->prefix) return is_near(speller, folded, next);
    rt_bytes prefix = speller->term->forms.folded;
    int order = rt_bytes_compare((rt_bytes){folded.data, RT_MIN(folded.len, prefix.len)}, prefix);
    if (next && order < 0) rt_put(next, prefix.data, prefix.len);
    if (next && order > 0) rt_put_u8(next, PAST_UTF8);
    return order == 0;
}
