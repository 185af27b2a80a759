/* Reads JSON in place, without allocating. A value is its own text, and is empty if there is none.
 * rt_json_document() validates, and all the others rely on that. Like DuckDB, it accepts NaN,
 * Infinity and trailing commas. */
#ifndef RT_EXPR_JSON_H
#define RT_EXPR_JSON_H

#include "base/codec.h"

/* One step of a path: into an object by `key`, or an array by `index`. A pointer's may be both. */
typedef struct {
    rt_bytes key; /* NULL data for none. */
    bool indexed;
    int64_t index; /* Negative counts from the end. */
} rt_json_step;

/* Reads "$.a[0]", "/a/0" or one plain key. `steps` has room for one more than the bytes of `path`,
 * which is unescaped in place. False if it is malformed. */
bool rt_json_path_parse(uint8_t *path, size_t len, rt_json_step *steps, size_t *count);

rt_bytes rt_json_document(rt_bytes text);
rt_bytes rt_json_follow(rt_bytes value, const rt_json_step *steps, size_t count);
/* DuckDB's name for its type. */
const char *rt_json_type(rt_bytes value);
/* Whether the value, or one inside it, equals `needle` but for extra members and items. */
bool rt_json_contains(rt_bytes value, rt_bytes needle);

/* The next two may replace the content of `scratch`. */

/* The value without spaces, with one spelling for each string and number. */
rt_bytes rt_json_minify(rt_bytes value, rt_buf *scratch);
/* The content of a string, or any other value minified. False for null. */
bool rt_json_unquote(rt_bytes value, rt_buf *scratch, rt_bytes *out);

#endif
