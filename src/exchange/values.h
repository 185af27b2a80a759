/* Values as text. What is written here, import reads back. */
#ifndef RT_EXCHANGE_VALUES_H
#define RT_EXCHANGE_VALUES_H

#include "exchange/support.h"

/* `type` may be NULL. It lets a float32 have the few digits that tell it from its neighbours. */
void rt_put_json(rt_buf *out, const ramet_value *value, const rt_type *type);
/* The same, but text, times and base64 have no quotes around them, and null is nothing. */
void rt_put_plain(rt_buf *out, const ramet_value *value, const rt_type *type);

#endif
