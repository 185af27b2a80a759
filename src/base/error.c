#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Names from damaged files, and a cut at the buffer's end, can both break the encoding. */
static void repair(ramet_error *err) {
    char *at = err->message;
    size_t left = strlen(at);
    while (left > 0) {
        size_t valid = rt_utf8_prefix((rt_bytes){(const uint8_t *)at, left});
        if (valid == left) break;
        at[valid] = '?';
        at += valid;
        left -= valid;
    }
}

void rt_error_set(ramet_error *err, const char *format, ...) {
    if (!err) return;
    ramet_error fresh; /* An argument may point into `err`. */
    va_list args;
    va_start(args, format);
    (void)vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    memcpy(err->message, fresh.message, strlen(fresh.message) + 1);
    repair(err);
}

void rt_error_prefix(ramet_error *err, const char *format, ...) {
    if (!err) return;
    char context[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);
    rt_error_set(err, "%s: %s", context, err->message);
}

void rt_error_append(ramet_error *err, const char *format, ...) {
    if (!err) return;
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
    repair(err);
}

enum { COMPARED_BYTES = 64 };

/* Levenshtein distance of the two names' beginnings, ignoring ASCII case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t a_len = strnlen(a, COMPARED_BYTES);
    size_t b_len = strnlen(b, COMPARED_BYTES);
    size_t row[COMPARED_BYTES + 1];
    for (size_t j = 0; j <= b_len; j++) row[j] = j;
    for (size_t i = 0; i < a_len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_len; j++) {
            size_t swap = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]));
            size_t gap = RT_MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = RT_MIN(swap, gap);
        }
    }
    return row[b_len];
}

void rt_suggest_offer(rt_suggest *suggest, const char *name) {
    size_t distance = edit_distance(suggest->wanted, name);
    bool part = strlen(suggest->wanted) >= 3 && strstr(name, suggest->wanted);
    if (!part && distance > 2 + strnlen(suggest->wanted, COMPARED_BYTES) / 6) return;
    for (size_t i = 0; i < RT_COUNT(suggest->best) && name; i++) {
        if (suggest->best[i] && suggest->distance[i] <= distance) continue;
        const char *displaced = suggest->best[i];
        size_t displaced_distance = suggest->distance[i];
        suggest->best[i] = name;
        suggest->distance[i] = distance;
        name = displaced;
        distance = displaced_distance;
    }
}

void rt_suggest_finish(const rt_suggest *suggest, ramet_error *err) {
    for (size_t i = 0; i < RT_COUNT(suggest->best) && suggest->best[i]; i++) {
        rt_error_append(err, "%s\"%s\"", i == 0 ? "; did you mean " : " or ", suggest->best[i]);
    }
    if (suggest->best[0]) rt_error_append(err, "?");
}
