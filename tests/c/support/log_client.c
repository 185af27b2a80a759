#include "support/log_client.h"

#include "log/expire.h"
#include "log/read.h"
#include "log/write.h"

#include <stdlib.h>

enum { MAX_BATCH = 8 };

log_client client_open(const char *uri, bool read_only) {
    rt_storage *storage = NULL;
    log_client client = {0};
    CHECK_OK(rt_storage_open(uri, NULL, &storage, &test_err));
    CHECK_OK(rt_log_open(storage, TEST_LOG_FOLDER, read_only, &client.log, &test_err));
    rt_unref(storage);
    return client;
}

void client_close(log_client *client) {
    rt_unref(client->log);
    rt_free(client->seen.items);
    *client = (log_client){0};
}

static uint8_t body_byte(uint64_t number, size_t len, size_t at) {
    return (uint8_t)(number * 31 + len + at * 7);
}

static ramet_status visit(void *context, const rt_log_record *record, const rt_log_cursor *after,
                          bool *stop, ramet_error *err) {
    (void)stop;
    log_client *client = context;
    uint64_t number = rt_load64(&record->id);
    CHECK(after->position == client->cursor.position + 1);
    CHECK(record->body.len == rt_load64(record->id.bytes + 8));
    for (size_t i = 0; i < record->body.len; i++) {
        CHECK(record->body.data[i] == body_byte(number, record->body.len, i));
    }
    return rt_vec_push(&client->seen, number) ? RAMET_OK : rt_no_memory(err);
}

ramet_status client_read_to(log_client *client, uint64_t last) {
    return rt_log_read(client->log, &client->cursor, last, visit, client, &client->ended,
                       &test_err);
}

static ramet_status append_locked(log_client *client, uint64_t number, size_t count, size_t len,
                                  bool sync) {
    CHECK(count <= MAX_BATCH);
    if (!rt_vec_reserve(&client->seen, client->seen.count + count)) return RAMET_NO_MEMORY;
    uint8_t *bodies = malloc(count * len + 1);
    CHECK(bodies);
    rt_log_record records[MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        rt_store64(records[i].id.bytes, number + i);
        rt_store64(records[i].id.bytes + 8, len);
        records[i].body = (rt_bytes){bodies + i * len, len};
        for (size_t at = 0; at < len; at++) bodies[i * len + at] = body_byte(number + i, len, at);
    }
    ramet_status status =
        rt_log_append(client->log, &client->cursor, records, count, sync, &test_err);
    free(bodies);
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        client->seen.items[client->seen.count++] = number + i;
    }
    return status;
}

ramet_status client_append(log_client *client, uint64_t number, size_t count, size_t len,
                           bool sync) {
    ramet_status status = rt_log_lock(client->log, &test_err);
    if (status == RAMET_OK) status = append_locked(client, number, count, len, sync);
    rt_log_unlock(client->log);
    return status;
}

ramet_status client_commit(log_client *client, uint64_t number, size_t count, size_t len,
                           bool sync) {
    ramet_status status = rt_log_lock(client->log, &test_err);
    for (unsigned attempt = 1; status == RAMET_OK; attempt++) {
        status = append_locked(client, number, count, len, sync);
        if (status != RAMET_CONFLICT) break;
        CHECK(attempt < 10000);
        status = rt_log_back_off(client->log, attempt, &test_err);
        if (status == RAMET_OK) status = client_read(client);
    }
    rt_log_unlock(client->log);
    return status;
}

void client_fill(log_client *client, uint64_t first, uint64_t last, size_t len) {
    for (uint64_t number = first; number <= last; number++) {
        CHECK_OK(client_commit(client, number, 1, len, true));
    }
}

ramet_status client_roll(log_client *client) {
    ramet_status status = rt_log_lock(client->log, &test_err);
    if (status == RAMET_OK) status = rt_log_roll(client->log, &client->cursor, &test_err);
    rt_log_unlock(client->log);
    return status;
}

ramet_status client_end(log_client *client) {
    ramet_status status = rt_log_lock(client->log, &test_err);
    if (status == RAMET_OK) status = rt_log_end(client->log, &client->cursor, &test_err);
    rt_log_unlock(client->log);
    return status;
}

static bool needed_after(void *context, uint64_t first, uint64_t last) {
    CHECK(first <= last);
    return last > *(uint64_t *)context;
}

ramet_status client_expire(log_client *client, uint64_t last, bool dry_run, uint64_t *files) {
    uint64_t bytes = 0;
    *files = 0;
    ramet_status status =
        rt_log_expire(client->log, needed_after, &last, dry_run, files, &bytes, &test_err);
    CHECK(bytes >= *files * 64);
    return status;
}

void check_log_holds(const char *uri, rt_log_cursor from, uint64_t last) {
    log_client client = client_open(uri, true);
    client.cursor = from;
    CHECK_OK(client_read(&client));
    assert_int_equal(client.cursor.position, last);
    for (size_t i = 0; i < client.seen.count; i++) {
        assert_int_equal(client.seen.items[i], from.position + i + 1);
    }
    client_close(&client);
}
