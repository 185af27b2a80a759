/* What the tests of the S3 back end share. */
#ifndef RT_TEST_S3_H
#define RT_TEST_S3_H

#include "storage/storage.h"

#define TEST_S3_KEY "testkey"
#define TEST_S3_SECRET "testsecret123"
/* Storage options: a name, a value, and so on. */
#define TEST_OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Hides the user's AWS variables, profiles and proxies from this process. */
void test_s3_isolate(void);
/* A TCP socket that is bound to a free port on loopback. */
int test_loopback_socket(int *port);
/* Opens `uri` with `options`, at an endpoint and with the test keys unless a callback is given. */
rt_storage *test_s3_open(const char *uri, const char *endpoint, ramet_open_options options);
/* An rt_list_fn that appends "key:size " to an rt_buf. */
ramet_status test_s3_note_entry(void *context, const rt_entry *entry, ramet_error *err);

#endif
