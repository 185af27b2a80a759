/* The payloads within a cell, which archives and folders turn into files of their own. */
#ifndef RT_EXCHANGE_EXPORT_PAYLOADS_H
#define RT_EXCHANGE_EXPORT_PAYLOADS_H

#include "exchange/support.h"

typedef struct {
    const char *member;    /* Its place in the row, such as "frames.2", as part of a file's name. */
    const char *extension; /* By the path beside it or by its content; "bin" if neither tells. */
    rt_bytes bytes;
} rt_payload;

/* Writes it, and gives the name of its file, which lasts as long as the arena. */
typedef ramet_status (*rt_place_payload_fn)(void *context, const rt_payload *payload,
                                            rt_arena *arena, const char **name, ramet_error *err);

/* Copies a column's cell, with the name of a file in the place of each binary value, and of text
 * where the `stored` type, which may be NULL, has a blob. */
ramet_status rt_replace_payloads(const ramet_value *cell, const rt_type *stored,
                                 rt_place_payload_fn write, void *context, rt_arena *arena,
                                 ramet_value *out, ramet_error *err);

/* Whether it is Hugging Face's struct of "bytes" and "path", or a list of those. */
bool rt_is_media_type(const rt_type *type);
/* The extension of `path`, which may be NULL, if it is a known one; or else that of the content. */
const char *rt_payload_extension(const char *path, rt_bytes head);
/* Appends text with %XX for control codes and for each of `special`. */
void rt_put_escaped(rt_buf *out, rt_bytes text, const char *special);

#endif
