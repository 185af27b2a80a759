/* Writes JSON into an rt_buf. `name` is the member's name, or NULL in an array and at the top. */
#ifndef RT_BASE_JSON_H
#define RT_BASE_JSON_H

#include "base/codec.h"

/* `bracket` is one of "{[" and "}]". */
void rt_json_open(rt_buf *json, const char *name, char bracket);
void rt_json_close(rt_buf *json, char bracket);
/* NULL text gives null. Bytes that are not UTF-8 become U+FFFD. */
void rt_json_string(rt_buf *json, const char *name, const char *text);
void rt_json_text(rt_buf *json, const char *name, rt_bytes text);
void rt_json_uint(rt_buf *json, const char *name, uint64_t value);
void rt_json_int(rt_buf *json, const char *name, int64_t value);
void rt_json_bool(rt_buf *json, const char *name, bool value);
/* Adds `encoded`, which is JSON already. */
void rt_json_raw(rt_buf *json, const char *name, const char *encoded);
/* Hands the text to `out`, which may be NULL, and empties `json` whatever the result. */
ramet_status rt_json_finish(rt_buf *json, char **out, ramet_error *err);

#endif
