/* The frames of a log file, as docs/format/log.md lays them out. */
#ifndef RT_LOG_FRAME_H
#define RT_LOG_FRAME_H

#include "log/log.h"

enum { RT_FRAME_BYTES = 64, RT_FRAME_MAX_BODY = 0x7fffffff };

typedef enum {
    RT_FRAME_RECORD = 1,
    RT_FRAME_LAST_RECORD, /* A record that only a seal follows. */
    RT_FRAME_SEAL,        /* Closes its file. It names the next position without taking it. */
    RT_FRAME_END          /* Ends the log. */
} rt_frame_kind;

/* A frame's header, in memory as on disk. Its body follows it. */
typedef struct {
    uint64_t checksum; /* Of the other fields and the frame's offset. */
    uint64_t position;
    uint64_t previous; /* The checksum of the record before. */
    uint64_t synced;   /* The last position that was durable before this frame could be read. */
    rt_id id;
    uint64_t body_checksum;
    uint32_t length;
    uint32_t kind;
} rt_frame;

_Static_assert(sizeof(rt_frame) == RT_FRAME_BYTES, "a frame header has no padding");

/* Adds to `out` the frame that follows `cursor` at its offset, and moves the cursor past it.
 * `record` is NULL for a seal. */
void rt_frame_put(rt_buf *out, rt_log_cursor *cursor, rt_frame_kind kind, uint64_t synced,
                  const rt_log_record *record);
/* A seal's id is zero, or else says which checksum the next file names in place of that of the
 * record before it. So an erasure rewrites one file, and keeps those after it. */
static inline rt_id rt_seal_relink(uint64_t checksum) {
    rt_id id = {.bytes[15] = 1};
    rt_store64(id.bytes, checksum);
    return id;
}

/* Whether the RT_FRAME_BYTES at `src` are an intact header that was written at `offset`. */
bool rt_frame_parse(const uint8_t *src, uint64_t offset, rt_frame *out);

static inline bool rt_frame_follows(const rt_frame *frame, const rt_log_cursor *cursor) {
    return frame->position == cursor->position + 1 && frame->previous == cursor->checksum;
}

static inline void rt_frame_pass(const rt_frame *frame, rt_log_cursor *cursor) {
    cursor->position = frame->position;
    cursor->offset += RT_FRAME_BYTES + (uint64_t)frame->length;
    cursor->checksum = frame->checksum;
    cursor->last_in_file = frame->kind == RT_FRAME_LAST_RECORD;
}

/* The same place in the log, as the start of the next file. */
static inline rt_log_cursor rt_log_next_file(const rt_log_cursor *cursor) {
    return (rt_log_cursor){cursor->position, cursor->position + 1, 0, cursor->checksum, false};
}

#endif
