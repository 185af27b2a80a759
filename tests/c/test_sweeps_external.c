/* Failures in the calls for objects outside a store. */
#include "support/sweep.h"

static const char *object_of(const sample_session *session) {
    return strcmp(session->uri, SAMPLE_ON_S3) == 0 ? "s3://bucket/media/a" : "/disk/media/a";
}

static void allow_media(sample_session *session) {
    const ramet_open_options options = {
        .size = sizeof options,
        .allow_external = (const char *[]){"s3://bucket/media", "/disk/media", NULL}};
    ramet_store_close(session->store);
    CHECK_OK(ramet_store_open(session->uri, &options, &session->store, &test_err));
}

static int check_bytes(void *context, const void *src, size_t len) {
    assert_int_equal(len, 3);
    assert_memory_equal(src, "abc", 3);
    sample_digest_value(context, &(ramet_value){.kind = RAMET_VALUE_UINT, .as.natural = len});
    return 0;
}

static ramet_status put_and_get(sample_session *session) {
    const char *object = object_of(session);
    ramet_status status = ramet_store_put_external(session->store, object, "abc", 3, &test_err);
    if (status != RAMET_OK) return status;
    return ramet_store_get_external(session->store, object, check_bytes, session, &test_err);
}

static void external_objects(void **state) {
    (void)state;
    sweep((sample_operation[]){{"put and get", put_and_get, allow_media}, {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(external_objects)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
