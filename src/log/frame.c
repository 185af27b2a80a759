#include "log/frame.h"

/* Seeding with the offset keeps a log file that is stored inside a record from passing as frames.
 */
static uint64_t header_checksum(const rt_frame *frame, uint64_t offset) {
    const size_t skipped = sizeof frame->checksum;
    return rt_hash64((const uint8_t *)frame + skipped, sizeof *frame - skipped, offset);
}

void rt_frame_put(rt_buf *out, rt_log_cursor *cursor, rt_frame_kind kind, uint64_t synced,
                  const rt_log_record *record) {
    rt_log_record content = record ? *record : (rt_log_record){0};
    rt_frame frame = {.position = cursor->position + 1,
                      .previous = cursor->checksum,
                      .synced = synced,
                      .id = content.id,
                      .body_checksum = rt_hash64(content.body.data, content.body.len, 0),
                      .length = (uint32_t)content.body.len,
                      .kind = kind};
    frame.checksum = header_checksum(&frame, cursor->offset);
    rt_put(out, &frame, sizeof frame);
    rt_put(out, content.body.data, content.body.len);
    rt_frame_pass(&frame, cursor);
}

bool rt_frame_parse(const uint8_t *src, uint64_t offset, rt_frame *out) {
    memcpy(out, src, sizeof *out);
    return out->kind >= RT_FRAME_RECORD && out->kind <= RT_FRAME_END &&
           out->checksum == header_checksum(out, offset);
}

void rt_log_cursor_encode(const rt_log_cursor *cursor, rt_buf *out) {
    rt_put_u64(out, cursor->position);
    rt_put_u64(out, cursor->file);
    rt_put_u64(out, cursor->offset);
    rt_put_u64(out, cursor->checksum);
    rt_put_u8(out, cursor->last_in_file);
}

rt_log_cursor rt_log_cursor_decode(rt_in *in) {
    rt_log_cursor cursor = {0};
    cursor.position = rt_get_u64(in);
    cursor.file = rt_get_u64(in);
    cursor.offset = rt_get_u64(in);
    cursor.checksum = rt_get_u64(in);
    cursor.last_in_file = rt_get_u8(in) != 0;
    if (cursor.position > INT64_MAX || cursor.file > cursor.position || cursor.offset > INT64_MAX) {
        rt_in_fail(in);
    }
    return cursor;
}
