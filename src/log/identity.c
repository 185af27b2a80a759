#include "log/identity.h"

#include <jansson.h>
#include <stdio.h>

#include "base/env.h"

enum { LOOK_AT_KEYS = 256 };

static const char key[] = "ramet.json";

typedef struct {
    char text[17];
} checksum_text;

static checksum_text checksum_of(const rt_identity *identity) {
    uint8_t bytes[sizeof(rt_id) + sizeof(uint64_t)];
    memcpy(bytes, &identity->id, sizeof(rt_id));
    rt_store64(bytes + sizeof(rt_id), (uint64_t)identity->created_us);
    checksum_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64,
             rt_hash64(bytes, sizeof bytes, identity->format));
    return out;
}

/* Takes the version from the checksum, whose seed it is. */
static bool read_fields(const json_t *root, rt_identity *out) {
    const char *id = json_string_value(json_object_get(root, "store_id"));
    const char *checksum = json_string_value(json_object_get(root, "checksum"));
    out->created_us = json_integer_value(json_object_get(root, "created_us"));
    if (!id || !checksum || strlen(id) != 2 * sizeof(rt_id) || !rt_id_parse(id, &out->id))
        return false;
    for (out->format = RT_FORMAT_FIRST; out->format <= RT_FORMAT_NEWEST; out->format++) {
        if (strcmp(checksum, checksum_of(out).text) == 0) return true;
    }
    return false;
}

static ramet_status load(rt_storage *storage, rt_identity *out, ramet_error *err) {
    rt_buffer bytes = {0};
    ramet_status status = storage->ops->get(storage, key, &bytes, err);
    if (status != RAMET_OK) return status;
    json_t *root = json_loadb((const char *)bytes.data, bytes.len, 0, NULL);
    rt_buffer_release(&bytes);
    int64_t version = json_integer_value(json_object_get(root, "format_version"));
    bool intact = read_fields(root, out);
    json_decref(root);
    if (intact && version == out->format) return RAMET_OK;
    /* Our checksum beside a version that is one bit away from ours is damage, not the future. */
    bool flipped = intact && __builtin_popcountll((uint64_t)version ^ out->format) == 1;
    if (version > RT_FORMAT_NEWEST && !flipped) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "%s has format version %" PRId64 ", and this build reads up to version %d; "
                       "upgrade Ramet",
                       storage->uri, version, RT_FORMAT_NEWEST);
    }
    return rt_fail(err, RAMET_CORRUPT, "%s/%s is damaged", storage->uri, key);
}

static ramet_status note_occupied(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    bool ours = rt_storage_is_temporary(entry->key, NULL) ||
                (entry->size == 0 && strcmp(entry->key, RT_STORAGE_PROBE_KEY) == 0);
    if (!ours) *(bool *)context = true;
    return RAMET_OK;
}

rt_identity rt_identity_new(void) {
    return (rt_identity){rt_id_random(), rt_env.now_us(), RT_FORMAT_FIRST};
}

static ramet_status save(rt_storage *storage, const rt_identity *identity, rt_put_mode mode,
                         ramet_error *err) {
    char text[256];
    snprintf(text, sizeof text,
             "{\"format_version\": %u, \"store_id\": \"%s\", \"created_us\": %" PRId64
             ", \"checksum\": \"%s\"}\n",
             identity->format, rt_id_format(identity->id).text, identity->created_us,
             checksum_of(identity).text);
    return storage->ops->put(storage, key, rt_str(text), mode, err);
}

static ramet_status make(rt_storage *storage, rt_identity *out, ramet_error *err) {
    *out = rt_identity_new();
    ramet_status status = save(storage, out, RT_PUT_NEW, err);
    if (status == RAMET_EXISTS) return load(storage, out, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status; /* No commit is in doubt. */
}

ramet_status rt_identity_publish(rt_storage *storage, const rt_identity *identity,
                                 ramet_error *err) {
    ramet_status status = save(storage, identity, RT_PUT_NEW, err);
    if (status != RAMET_EXISTS && status != RAMET_IN_DOUBT) return status;
    rt_identity found;
    ramet_status loaded = load(storage, &found, NULL);
    if (loaded == RAMET_NOT_FOUND) return RAMET_IO;
    if (loaded != RAMET_OK) return RAMET_IN_DOUBT;
    if (!rt_id_equal(found.id, identity->id)) {
        return rt_fail(err, RAMET_EXISTS, "another store was made at %s meanwhile", storage->uri);
    }
    /* It is there, and this makes sure that it lasts. */
    return save(storage, identity, RT_PUT_REPLACE, err) == RAMET_OK ? RAMET_OK : RAMET_IN_DOUBT;
}

ramet_status rt_identity_raise(rt_storage *storage, unsigned format, ramet_error *err) {
    rt_identity identity;
    ramet_status status = load(storage, &identity, err);
    if (status != RAMET_OK) return status;
    /* One that is there may not be durable yet, so it is written in any case. */
    identity.format = RT_MAX(identity.format, format);
    status = save(storage, &identity, RT_PUT_REPLACE, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

ramet_status rt_identity_open(rt_storage *storage, bool create, rt_identity *out,
                              ramet_error *err) {
    ramet_status status = load(storage, out, err);
    if (status != RAMET_NOT_FOUND) return status;
    bool occupied = false;
    status = storage->ops->list(storage, "", NULL, LOOK_AT_KEYS, note_occupied, &occupied, err);
    if (status != RAMET_OK) return status;
    if (!occupied) {
        return create ? make(storage, out, err)
                      : rt_fail(err, RAMET_NOT_FOUND, "there is no store at %s", storage->uri);
    }
    status = load(storage, out, err); /* What is there may be a racing creator's. */
    if (status != RAMET_NOT_FOUND) return status;
    return rt_fail(err, create ? RAMET_INVALID : RAMET_NOT_FOUND,
                   "%s is not a Ramet store: it holds other files and no %s%s", storage->uri, key,
                   create ? "; create a store in an empty folder" : "");
}
