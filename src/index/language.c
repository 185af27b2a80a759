#include "index/language.h"

#include <libstemmer.h>
#include <utf8proc.h>

#include "base/text.h"
#include "index/tokens.h"

static const char *stemmer_named(rt_bytes name) {
    for (const char **known = sb_stemmer_list(); name.len && *known; known++) {
        if (rt_bytes_equal(name, rt_str(*known))) return *known;
    }
    return NULL;
}

bool rt_language_known(rt_bytes name) {
    return name.len == 0 || rt_bytes_equal(name, rt_str("none")) || stemmer_named(name);
}

ramet_status rt_language_check(const char *name, ramet_error *err) {
    if (*name && rt_language_known(rt_str(name))) return RAMET_OK;
    rt_error_set(err, "there is no language \"%.40s\"; use none", name);
    for (const char **known = sb_stemmer_list(); *known; known++)
        rt_error_append(err, "%s %s", known[1] ? "," : " or", *known);
    return RAMET_INVALID;
}

ramet_status rt_language_open(rt_language *language, rt_bytes name, ramet_error *err) {
    const char *algorithm = stemmer_named(name);
    *language = (rt_language){.folds = name.len > 0,
                              .stemmer = algorithm ? sb_stemmer_new(algorithm, NULL) : NULL};
    return algorithm && !language->stemmer ? rt_no_memory(err) : RAMET_OK;
}

void rt_language_release(rt_language *language) {
    if (language->stemmer) sb_stemmer_delete(language->stemmer);
    rt_buf_release(&language->folded);
    for (size_t i = 0; i < RT_COUNT(language->stems); i++) rt_buf_release(&language->stems[i]);
}

/* The marks of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. Those of
 * other scripts tell words apart as letters do. */
static bool is_accent(int32_t point) {
    return (point >= 0x300 && point <= 0x36f) || (point >= 0x591 && point <= 0x5c7) ||
           (point >= 0x64b && point <= 0x65f) || point == 0x670;
}

static void put_letter(rt_buf *out, int32_t point) {
    static const struct {
        int32_t point;
        const char *plain;
    } letters[] = {{0xe6, "ae"}, {0xf0, "d"},  {0xf8, "o"},  {0xfe, "th"}, {0x111, "d"},
                   {0x127, "h"}, {0x131, "i"}, {0x142, "l"}, {0x153, "oe"}};
    for (size_t i = 0; i < RT_COUNT(letters); i++) {
        if (letters[i].point != point) continue;
        rt_put(out, letters[i].plain, strlen(letters[i].plain));
        return;
    }
    uint8_t bytes[RT_UTF8_LONGEST];
    rt_put(out, bytes, (size_t)utf8proc_encode_char(point, bytes));
}

static void put_folded(rt_buf *out, int32_t point) {
    enum { SHORT_I = 0x439 }; /* A letter of its own, although it decomposes. */
    int32_t parts[8];
    utf8proc_ssize_t count =
        utf8proc_decompose_char(point, parts, RT_COUNT(parts), UTF8PROC_DECOMPOSE, NULL);
    if (count < 1 || count > (int)RT_COUNT(parts) || !is_accent(parts[count - 1]) ||
        point == SHORT_I) {
        put_letter(out, point);
    } else if (!is_accent(parts[0])) {
        put_letter(out, parts[0]);
    }
}

/* Gives `fallback` if nothing is left. */
static rt_bytes fold(rt_bytes text, rt_bytes fallback, rt_buf *room) {
    size_t at = rt_ascii_prefix(text);
    room->len = 0;
    rt_put(room, text.data, at);
    while (at < text.len) {
        int32_t point;
        utf8proc_ssize_t len =
            utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.len - at), &point);
        if (len < 1) return fallback;
        put_folded(room, point);
        at += (size_t)len;
    }
    return room->len ? rt_buf_bytes(room) : fallback;
}

static ramet_status add_stem(rt_language *language, rt_bytes word, rt_forms *forms,
                             ramet_error *err) {
    const uint8_t *stem = sb_stemmer_stem(language->stemmer, word.data, (int)word.len);
    if (!stem) return rt_no_memory(err);
    rt_buf *room = &language->stems[forms->stem_count];
    rt_bytes folded =
        fold((rt_bytes){stem, (size_t)sb_stemmer_length(language->stemmer)}, forms->folded, room);
    if (forms->stem_count == 0 || !rt_bytes_equal(folded, forms->stems[0]))
        forms->stems[forms->stem_count++] = folded;
    return rt_buf_status(room, err);
}

ramet_status rt_language_forms(rt_language *language, rt_bytes word, rt_forms *out,
                               ramet_error *err) {
    rt_bytes folded = language->folds ? fold(word, word, &language->folded) : word;
    *out = (rt_forms){folded, {folded}, language->stemmer ? 0 : 1};
    ramet_status status = rt_buf_status(&language->folded, err);
    if (status != RAMET_OK || !language->stemmer) return status;
    status = add_stem(language, folded, out, err);
    if (status != RAMET_OK || rt_bytes_equal(word, folded)) return status;
    return add_stem(language, word, out, err);
}
