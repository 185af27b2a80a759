/* Failures: a status for the program, and a message that names the cause for the user. */
#ifndef RT_BASE_ERROR_H
#define RT_BASE_ERROR_H

#include <inttypes.h>

#include "ramet.h"

#define RT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define RT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RT_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Messages are always valid UTF-8, whatever their arguments hold. `err` may be NULL. */
void rt_error_set(ramet_error *err, const char *format, ...) RT_PRINTF(2, 3);
/* Puts "context: " before the message. */
void rt_error_prefix(ramet_error *err, const char *format, ...) RT_PRINTF(2, 3);
/* Adds text after the message. */
void rt_error_append(ramet_error *err, const char *format, ...) RT_PRINTF(2, 3);

/* Expressions that set the message and yield the status, in view of the static analyser. */
#define rt_fail(err, status, ...) (rt_error_set((err), __VA_ARGS__), (status))
#define rt_no_memory(err) rt_fail((err), RAMET_NO_MEMORY, "out of memory")

/* Collects the known names that resemble a mistyped one. */
typedef struct {
    const char *wanted;
    const char *best[3];
    size_t distance[3];
} rt_suggest;

/* `name` is borrowed until rt_suggest_finish(). */
void rt_suggest_offer(rt_suggest *suggest, const char *name);
/* Appends "; did you mean ...?" to the message if any name was near. */
void rt_suggest_finish(const rt_suggest *suggest, ramet_error *err);

#endif
