/* A user of one log, which writes numbered records and checks every record that it reads. */
#ifndef RT_TEST_LOG_CLIENT_H
#define RT_TEST_LOG_CLIENT_H

#include "log/log.h"
#include "support/check.h"

#define TEST_LOG_FOLDER "branches/b/log/"

typedef struct {
    rt_log *log;
    rt_log_cursor cursor;
    bool ended;
    RT_VEC(uint64_t) seen; /* The numbers of the records that the cursor has passed. */
} log_client;

log_client client_open(const char *uri, bool read_only);
void client_close(log_client *client);
ramet_status client_read_to(log_client *client, uint64_t last);
static inline ramet_status client_read(log_client *client) {
    return client_read_to(client, UINT64_MAX);
}
/* One append, under the lock, of `count` records of `len` bytes that are numbered from `number`. */
ramet_status client_append(log_client *client, uint64_t number, size_t count, size_t len,
                           bool sync);
/* The same, catching up after each conflict. */
ramet_status client_commit(log_client *client, uint64_t number, size_t count, size_t len,
                           bool sync);
/* Commits the records `first` to `last`, one at a time. */
void client_fill(log_client *client, uint64_t first, uint64_t last, size_t len);
ramet_status client_roll(log_client *client);
ramet_status client_end(log_client *client);
/* Expires the files that end at or before position `last`, and counts them. */
ramet_status client_expire(log_client *client, uint64_t last, bool dry_run, uint64_t *files);
/* A fresh handle reads exactly the records `from`.position + 1 to `last`. */
void check_log_holds(const char *uri, rt_log_cursor from, uint64_t last);

#endif
