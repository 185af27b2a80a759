/* The store's log and that of its branch. The first byte of an input says what the rest replaces,
 * whether to write too, and whether the store is on S3. */
#include "log/frame.h"
#include "log/refs.h"
#include "support/store.h"

enum { WRITE = 0x80, REMOTE = 0x40, PART_MASK = 0x3f, SPARE_BYTES = 512 };

typedef enum { BODY, FILE_OF_FRAMES, SUMMARY } part_kind;

/* Something to replace. A body lies at `offset` in its file, whose frames take `len` bytes. */
typedef struct {
    part_kind kind;
    const fuzz_file *file;
    size_t offset;
    size_t len;
} part;

static RT_VEC(part) parts;
static rt_id store_id;

static void add_part(part added, rt_bytes content) {
    CHECK(parts.count <= PART_MASK);
    fuzz_seed_mode((uint8_t)parts.count, content);
    fuzz_seed_mode((uint8_t)parts.count | WRITE, content);
    if (added.kind != BODY) fuzz_seed_mode((uint8_t)parts.count | REMOTE, content);
    CHECK(rt_vec_push(&parts, added));
}

static void add_log_file(const fuzz_file *file) {
    const uint8_t *data = file->bytes.data;
    size_t end = 0;
    for (rt_frame frame; rt_frame_parse(data + end, end, &frame); end += frame.length) {
        end += RT_FRAME_BYTES;
        if (!frame.length) break;
        add_part((part){BODY, file, end, frame.length}, (rt_bytes){data + end, frame.length});
    }
    add_part((part){FILE_OF_FRAMES, file, 0, end}, (rt_bytes){data, end});
    for (size_t i = 0; i < parts.count; i++) {
        if (parts.items[i].file == file) parts.items[i].len = end;
    }
}

static void add_summary(void) {
    sim_storage *sim = fuzz_store_copy("/checkpoints/");
    rt_storage *storage;
    rt_catalog *catalog;
    rt_refs *refs;
    CHECK_OK(rt_storage_open(FUZZ_STORE, NULL, &storage, &test_err));
    CHECK_OK(rt_catalog_open(storage, false, true, &catalog, &test_err));
    CHECK_OK(rt_catalog_read(catalog, true, &refs, &test_err));
    store_id = refs->branches[0]->id;
    rt_buf summary = {0};
    rt_log_cursor_encode(rt_refs_cursor(refs), &summary);
    rt_change_all(&summary, refs);
    add_part((part){.kind = SUMMARY}, rt_buf_bytes(&summary));
    rt_buf_release(&summary);
    rt_unref(refs);
    rt_unref(catalog);
    rt_unref(storage);
    sim_free(sim);
}

void fuzz_setup(void) {
    size_t count;
    const fuzz_file *files = fuzz_store_make(&count);
    for (size_t i = 0; i < count; i++) {
        if (strstr(files[i].path, ".log")) add_log_file(&files[i]);
    }
    add_summary();
}

/* Makes each frame's checksums hold, and chains it to the one before. */
static void repair_frames(rt_buf *file) {
    rt_frame frame;
    uint64_t previous = 0;
    for (size_t at = 0; at + sizeof frame <= file->len; at += sizeof frame + frame.length) {
        memcpy(&frame, file->data + at, sizeof frame);
        if (frame.kind == 0) return;
        if (at > 0) frame.previous = previous;
        if (frame.length <= file->len - at - sizeof frame)
            frame.body_checksum = rt_hash64(file->data + at + sizeof frame, frame.length, 0);
        const size_t skipped = sizeof frame.checksum;
        previous = frame.checksum =
            rt_hash64((uint8_t *)&frame + skipped, sizeof frame - skipped, at);
        memcpy(file->data + at, &frame, sizeof frame);
    }
}

static void replace_body(const part *target, rt_bytes body, rt_buf *file) {
    const uint8_t *data = target->file->bytes.data;
    rt_frame frame;
    memcpy(&frame, data + target->offset - sizeof frame, sizeof frame);
    size_t after = target->offset + frame.length;
    frame.length = (uint32_t)body.len;
    rt_put(file, data, target->offset - sizeof frame);
    rt_put(file, &frame, sizeof frame);
    rt_put(file, body.data, body.len);
    rt_put(file, data + after, target->len - after);
}

void fuzz_one(rt_bytes input) {
    rt_in in = rt_in_of(input);
    uint8_t mode = rt_get_u8(&in);
    rt_bytes content = rt_get(&in, in.len);
    const part *target = &parts.items[(mode & PART_MASK) % parts.count];
    rt_buf file = {0};
    if (target->kind == SUMMARY)
        rt_put_u64(&file, rt_hash64(content.data, content.len, rt_load64(&store_id)));
    if (target->kind == BODY) {
        replace_body(target, content, &file);
    } else {
        rt_put(&file, content.data, content.len);
    }
    if (target->kind != SUMMARY) {
        rt_put_zeros(&file, SPARE_BYTES);
        repair_frames(&file);
    }
    sim_storage *sim = fuzz_store_copy("/checkpoints/");
    sim_set(sim, target->file ? target->file->path : FUZZ_STORE "/refs/summary",
            rt_buf_bytes(&file));
    rt_buf_release(&file);
    fuzz_store_use(sim, mode & WRITE, mode & REMOTE);
}
