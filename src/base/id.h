/* Sixteen-byte ids of stores, branches, commits and files. */
#ifndef RT_BASE_ID_H
#define RT_BASE_ID_H

#include "base/codec.h"

typedef struct {
    uint8_t bytes[16];
} rt_id;

typedef struct {
    char text[33];
} rt_id_text;

rt_id rt_id_random(void);
/* A UUIDv7. Its first 12 random bits hold the fraction of the millisecond. */
rt_id rt_id_timed(void);
/* When a UUIDv7 was made. */
int64_t rt_id_time_us(rt_id id);
/* 32 lower-case hexadecimal digits. */
rt_id_text rt_id_format(rt_id id);
/* Reads the first 32 characters. */
bool rt_id_parse(const char *text, rt_id *out);

static inline bool rt_id_equal(rt_id a, rt_id b) { return memcmp(&a, &b, sizeof a) == 0; }
static inline bool rt_id_is_zero(rt_id id) { return rt_id_equal(id, (rt_id){{0}}); }
static inline void rt_put_id(rt_buf *buf, rt_id id) { rt_put(buf, &id, sizeof id); }

static inline rt_id rt_get_id(rt_in *in) {
    rt_id id;
    rt_get_into(in, &id, sizeof id);
    return id;
}

#endif
