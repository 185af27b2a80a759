#include "log/summary.h"

#include <stdio.h>

/* A summary is due once per so many records, so that each pays for about as many of its entries. A
 * record costs a request on S3, and about as much as an entry of the summary on a disk. */
enum { REMOTE_INTERVAL = 16, REMOTE_ENTRIES_PER_RECORD = 128, MIN_DISK_INTERVAL = 256 };

#define CHECKPOINTS "refs/checkpoints/"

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

static ramet_status save(rt_storage *storage, const char *name, const rt_refs *refs,
                         ramet_error *err) {
    const size_t skipped = sizeof(uint64_t);
    rt_buf bytes = {0};
    rt_put_u64(&bytes, 0);
    rt_log_cursor_encode(rt_refs_cursor(refs), &bytes);
    rt_change_all(&bytes, refs);
    ramet_status status = rt_buf_status(&bytes, err);
    if (status == RAMET_OK) {
        rt_store64(bytes.data,
                   checksum_of(refs->branches[0]->id, bytes.data + skipped, bytes.len - skipped));
        status = storage->ops->put(storage, name, rt_buf_bytes(&bytes), RT_PUT_REPLACE, err);
    }
    rt_buf_release(&bytes);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

void rt_summary_update(rt_storage *storage, const rt_refs *refs) {
    size_t entries = refs->branch_count + refs->tag_count + refs->pin_count;
    uint64_t least = storage->remote ? entries / REMOTE_ENTRIES_PER_RECORD : 2 * entries;
    uint64_t interval = storage->remote ? REMOTE_INTERVAL : MIN_DISK_INTERVAL;
    while (interval < least) interval *= 2;
    if (refs->position % interval == 0) (void)save(storage, key, refs, NULL);
}

void rt_summary_refresh(rt_storage *storage, const rt_refs *refs) {
    const size_t most_entries = 512;
    size_t entries = refs->tag_count + refs->pin_count;
    for (size_t i = 0; i < refs->branch_count; i++) entries += 1 + refs->branches[i]->piece_count;
    if (!storage->disk && entries <= most_entries) (void)save(storage, key, refs, NULL);
}

typedef struct {
    char text[sizeof CHECKPOINTS + 16];
} checkpoint_key;

static ramet_status remove_older(void *storage, const rt_entry *entry, ramet_error *err) {
    if (strlen(entry->key) != sizeof(checkpoint_key) - 1) return RAMET_OK;
    return ((rt_storage *)storage)->ops->remove(storage, &entry->key, 1, err);
}

ramet_status rt_summary_checkpoint(rt_storage *storage, const rt_refs *refs, ramet_error *err) {
    checkpoint_key name;
    (void)snprintf(name.text, sizeof name.text, CHECKPOINTS "%016" PRIx64, ~refs->position);
    ramet_status status = save(storage, name.text, refs, err);
    if (status == RAMET_OK) status = save(storage, key, refs, err);
    if (status != RAMET_OK) return status;
    return storage->ops->list(storage, CHECKPOINTS, name.text, 0, remove_older, storage, err);
}

static ramet_status note_newest(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    checkpoint_key *name = context;
    if (!name->text[0] && strlen(entry->key) == sizeof *name - 1)
        memcpy(name, entry->key, sizeof *name);
    return RAMET_OK;
}

/* Leaves `out` empty if there is none. One that goes while it is fetched has a newer in its place.
 */
static ramet_status get_newest(rt_storage *storage, checkpoint_key *name, rt_buffer *out,
                               ramet_error *err) {
    for (;;) {
        checkpoint_key missed = *name;
        name->text[0] = 0;
        ramet_status status =
            storage->ops->list(storage, CHECKPOINTS, NULL, 0, note_newest, name, err);
        if (status != RAMET_OK || !name->text[0] || strcmp(name->text, missed.text) == 0)
            return status;
        status = storage->ops->get(storage, name->text, out, err);
        if (status != RAMET_NOT_FOUND) return status;
    }
}

ramet_status rt_summary_skip(rt_storage *storage, const rt_identity *identity, rt_refs **refs,
                             ramet_error *err) {
    checkpoint_key name = {0};
    rt_buffer bytes = {0};
    rt_refs *newest = NULL;
    ramet_status status = get_newest(storage, &name, &bytes, err);
    if (status == RAMET_OK) status = rt_summary_decode(&bytes, identity, &newest, err);
    rt_buffer_release(&bytes);
    if (status != RAMET_OK) return status;
    if (newest->position > (*refs)->position) {
        rt_unref(*refs);
        *refs = newest;
        return RAMET_OK;
    }
    bool damaged = name.text[0] && newest->position == 0;
    rt_unref(newest);
    if (damaged) return rt_fail(err, RAMET_CORRUPT, "%s/%s is damaged", storage->uri, name.text);
    return rt_fail(err, RAMET_CORRUPT,
                   "%s/refs/ has an empty file after position %" PRIu64
                   ", and no checkpoint stands for it",
                   storage->uri, (*refs)->position);
}
