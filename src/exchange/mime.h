/* Media types. */
#ifndef RT_EXCHANGE_MIME_H
#define RT_EXCHANGE_MIME_H

#include "exchange/support.h"

/* The type that the name's extension stands for. */
const char *rt_mime_type(const char *name);
/* Whether that is a known one. `name` may be an extension alone. */
bool rt_has_known_extension(const char *name);
/* The extension of a file that starts with these bytes, or NULL. */
const char *rt_extension_by_content(rt_bytes head);

/* Whether the row of a folder's file has that column: path, size, mtime, mime or data. */
bool rt_is_file_column(const char *name);

/* What a WebDataset's member holds, by the last part of its extension. */
typedef enum { RT_MEMBER_PAYLOAD, RT_MEMBER_TEXT, RT_MEMBER_LABEL } rt_member_kind;
rt_member_kind rt_member_kind_of(const char *extension);

#endif
