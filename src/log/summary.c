#include "log/summary.h"

/* A record costs a request on S3, and about as much as an entry of the summary on a disk. */
enum { REMOTE_INTERVAL = 16, MIN_DISK_INTERVAL = 256 };

static const char key[] = "refs/summary";

/* The seed keeps another store's summary from passing. */
static uint64_t checksum_of(rt_id store, const uint8_t *bytes, size_t len) {
    return rt_hash64(bytes, len, rt_load64(&store));
}

ramet_status rt_summary_get(rt_storage *storage, rt_buffer *out, ramet_error *err) {
    ramet_status status = storage->ops->get(storage, key, out, err);
    if (status != RAMET_NOT_FOUND) return status;
    *out = (rt_buffer){0};
    return RAMET_OK;
}

ramet_status rt_summary_decode(const rt_buffer *summary, const rt_identity *identity, rt_refs **out,
                               ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_refs_first(identity->id, identity->created_us, &refs, err);
    if (status != RAMET_OK) return status;
    rt_in in = {summary->data, summary->len, false};
    uint64_t checksum = rt_get_u64(&in);
    bool intact = checksum == checksum_of(identity->id, in.data, in.len);
    rt_log_cursor cursor = rt_log_cursor_decode(&in);
    if (intact && !in.failed) status = rt_refs_apply(refs, rt_get(&in, in.len), &cursor, err);
    if (status != RAMET_OK) {
        rt_unref(refs);
        return status;
    }
    *out = refs;
    return RAMET_OK;
}

void rt_summary_update(rt_storage *storage, const rt_refs *refs) {
    size_t entries = refs->branch_count + refs->tag_count + refs->pin_count;
    uint64_t interval = storage->remote ? REMOTE_INTERVAL : MIN_DISK_INTERVAL;
    while (!storage->remote && interval < 2 * entries) interval *= 2;
    if (refs->position % interval != 0) return;
    rt_buf bytes = {0};
    rt_put_u64(&bytes, 0);
    rt_log_cursor_encode(rt_refs_cursor(refs), &bytes);
    rt_change_all(&bytes, refs);
    if (!bytes.failed) {
        const size_t skipped = sizeof(uint64_t);
        rt_store64(bytes.data,
                   checksum_of(refs->branches[0]->id, bytes.data + skipped, bytes.len - skipped));
        storage->ops->put(storage, key, rt_buf_bytes(&bytes), RT_PUT_REPLACE, NULL);
    }
    rt_buf_release(&bytes);
}
