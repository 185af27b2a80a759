/* S3 settings and signatures. Nothing here makes a request. */
#include <stdio.h>
#include <stdlib.h>

#include "storage/s3/client.h"
#include "storage/s3/sign.h"
#include "support/check.h"
#include "support/s3.h"

#define KEYS "access_key_id", "id", "secret_access_key", "hush"

static rt_s3_settings settings;

static ramet_status load(const char *uri, const char *const *options) {
    rt_s3_settings_release(&settings);
    return rt_s3_settings_load(uri, &(rt_storage_config){.options = (char **)options}, &settings,
                               &test_err);
}

static void expect_signature(rt_s3_head head, const char *body, const char *signature) {
    const ramet_credentials keys = {.access_key_id = "AKIAIOSFODNN7EXAMPLE",
                                    .secret_access_key =
                                        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    const int64_t may_24_2013_us = 1369353600000000;
    rt_sha256_text hash;
    CHECK(rt_s3_sha256(rt_str(body), &hash));
    head.host = "examplebucket.s3.amazonaws.com";
    head.body_sha256 = hash.text;
    rt_buf headers = {0};
    CHECK_OK(rt_s3_sign(&head, &keys, "us-east-1", may_24_2013_us, &headers, &test_err));
    assert_string_equal(headers.data + headers.len - sizeof hash.text, signature);
    rt_buf_release(&headers);
}

/* The examples of "Signature Calculations for the Authorization Header" in S3's API reference. */
static void signatures_match_the_published_examples(void **state) {
    (void)state;
    expect_signature((rt_s3_head){"GET", .path = "/test.txt", .query = "", .range = "bytes=0-9"},
                     "", "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    expect_signature((rt_s3_head){"GET", .path = "/", .query = "lifecycle="}, "",
                     "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    expect_signature((rt_s3_head){"GET", .path = "/", .query = "max-keys=2&prefix=J"}, "",
                     "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void expect_address(const char *uri, const char *const *options, const char *origin,
                           const char *path) {
    CHECK_OK(load(uri, options));
    assert_string_equal(settings.origin, origin);
    assert_string_equal(settings.bucket_path, path);
}

static void addresses_follow_the_bucket_and_the_endpoint(void **state) {
    (void)state;
    expect_address("s3://pets/a b/c//", TEST_OPTIONS(KEYS),
                   "https://pets.s3.us-east-1.amazonaws.com", "");
    assert_string_equal(settings.uri, "s3://pets/a b/c");
    assert_string_equal(settings.prefix, "a b/c/");
    expect_address("s3://my.pets/", TEST_OPTIONS(KEYS, "AWS_REGION", "cn-north-1"),
                   "https://s3.cn-north-1.amazonaws.com.cn", "/my.pets");
    assert_string_equal(settings.prefix, "");
    expect_address("s3://pets", TEST_OPTIONS(KEYS, "aws_endpoint", "http://127.0.0.1:9/base/"),
                   "http://127.0.0.1:9", "/base/pets");
    expect_address("s3://pets",
                   TEST_OPTIONS(KEYS, "endpoint", "http://s3.test", "allow_http", "True"),
                   "http://s3.test", "/pets");
    expect_address("s3://pets",
                   TEST_OPTIONS(KEYS, "endpoint", "s3.test", "virtual_hosted_style_request", "1"),
                   "https://pets.s3.test", "");
    expect_address(
        "s3://pets",
        TEST_OPTIONS(KEYS, "endpoint", "pets.s3.test", "virtual_hosted_style_request", "1"),
        "https://pets.s3.test", "");
    expect_address(
        "s3://pets",
        TEST_OPTIONS(KEYS, "use_fips_endpoint", "true", "use_dualstack_endpoint", "true"),
        "https://pets.s3-fips.dualstack.us-east-1.amazonaws.com", "");
    CHECK_OK(load("s3://pets", TEST_OPTIONS("skip_signature", "true", "timeout", "1.5m",
                                            "connect_timeout", "250ms", "retry_timeout", "7")));
    CHECK(settings.anonymous && settings.stall_timeout_us == 90000000 &&
          settings.connect_timeout_us == 250000 && settings.retry_timeout_us == 7000000);
}

static void bad_settings_are_refused_without_their_values(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"regoin", "hush", "did you mean"},
        {"region", "hush\r\nx", "region must be"},
        {"endpoint", "https://me:hush@s3.test", "endpoint must be"},
        {"endpoint", "ftp://hush.test", "endpoint must be"},
        {"endpoint", "http://127.0.0.1.hush.test", "allow_http must be"},
        {"allow_http", "hush", "true or false"},
        {"timeout", "hush", "a duration"},
        {"max_retries", "-1", "a whole number"},
        {"part_size", "1000", "5 MiB"},
        {"ca_bundle", "/hush", "can be read"},
        {"session_token", "hush\nx", "malformed"},
        {"server_side_encryption", "hush", "AES256, aws:kms"},
        {"server_side_encryption", "sse-c", "32 bytes"},
        {"sse_customer_key_base64", "hush", "32 bytes"},
        {"sse_kms_key_id", "hush\r\nx", "one line"},
        {"request_payer", "hush", "true or false"},
        {"checksum_algorithm", "hush", "sha256 or md5"},
        {"profile", "absent", "profile \"absent\""},
    };
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        CHECK_FAILS(RAMET_INVALID, cases[i][2],
                    load("s3://pets", TEST_OPTIONS(KEYS, cases[i][0], cases[i][1])));
        CHECK(!strstr(test_err.message, "hush"));
    }
    static const char *const uris[] = {"s3://",          "s3:///x",        "s3://me:hush@pets/x",
                                       "s3://pets/a//b", "s3://pets/../b", "s3://.."};
    for (size_t i = 0; i < RT_COUNT(uris); i++) {
        CHECK_FAILS(RAMET_INVALID, "s3://", load(uris[i], TEST_OPTIONS(KEYS)));
        CHECK(!strstr(test_err.message, "hush"));
    }
    CHECK_FAILS(RAMET_INVALID, "no S3 credentials", load("s3://pets", NULL));
    CHECK_FAILS(RAMET_INVALID, "incomplete",
                load("s3://pets", TEST_OPTIONS("secret_access_key", "hush")));
}

static void parts_stay_equal_until_they_might_run_out(void **state) {
    (void)state;
    CHECK_OK(load("s3://pets", TEST_OPTIONS(KEYS)));
    assert_int_equal(rt_s3_part_bytes(&settings, 4999), 8 << 20);
    uint64_t total = 0;
    for (size_t part = 0; part < 10000; part++) total += rt_s3_part_bytes(&settings, part);
    CHECK(total >= (uint64_t)5 << 40 && rt_s3_part_bytes(&settings, 9999) <= (size_t)5 << 30);
    CHECK_OK(load("s3://pets", TEST_OPTIONS(KEYS, "endpoint", "a.eu.r2.cloudflarestorage.com")));
    assert_int_equal(rt_s3_part_bytes(&settings, 9999), 8 << 20);
}

static void write_profiles(const char *folder, const char *name, const char *variable,
                           const char *text) {
    char *path = rt_format("%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    setenv(variable, path, 1);
    rt_free(path);
}

static void expect_keys(const char *const *options, const char *id, const char *token,
                        const char *region) {
    CHECK_OK(load("s3://pets", options));
    assert_string_equal(settings.credentials.access_key_id, id);
    assert_string_equal(settings.credentials.session_token, token);
    assert_string_equal(settings.region, region);
}

static ramet_status load_for_sweep(void *context) { return load(context, NULL); }

static void options_beat_variables_which_beat_profiles(void **state) {
    write_profiles(
        *state, "config", "AWS_CONFIG_FILE",
        "[default]\nregion = home\n[work]\nregion=wrong\n[profile  work ] ; note\r\n# "
        "region=wrong\nregion = office\r\n"
        "iam =\n  region = wrong\nendpoint_url = https://work.test\naws_access_key_id=old\n"
        "[profile role]\nrole_arn=arn\naws_access_key_id=base\naws_secret_access_key=s\n");
    write_profiles(
        *state, "credentials", "AWS_SHARED_CREDENTIALS_FILE",
        "[default]\naws_access_key_id=mine\naws_secret_access_key=s\n"
        "[work]\naws_access_key_id = ours\naws_secret_access_key = s=\naws_session_token = t==");
    expect_keys(NULL, "mine", "", "home");
    CHECK_FAILS(RAMET_INVALID, "Roles", load("s3://pets", TEST_OPTIONS("profile", "role")));
    setenv("AWS_PROFILE", "work", 1);
    expect_keys(NULL, "ours", "t==", "office");
    assert_string_equal(settings.origin, "https://work.test");
    test_sweep_allocations(load_for_sweep, "s3://pets/x");

    setenv("AWS_ACCESS_KEY_ID", "variable", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "s", 1);
    setenv("AWS_SESSION_TOKEN", "v", 1);
    setenv("AWS_DEFAULT_REGION", "away", 1);
    setenv("AWS_ENDPOINT_URL", "https://variable.test", 1);
    expect_keys(NULL, "variable", "v", "away");
    assert_string_equal(settings.origin, "https://variable.test");
    expect_keys(TEST_OPTIONS(KEYS, "region", "here"), "id", "", "here");
    expect_keys(TEST_OPTIONS("profile", "default"), "mine", "", "away");
    test_s3_isolate();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_match_the_published_examples),
        cmocka_unit_test(addresses_follow_the_bucket_and_the_endpoint),
        cmocka_unit_test(bad_settings_are_refused_without_their_values),
        cmocka_unit_test(parts_stay_equal_until_they_might_run_out),
        FOLDER_TEST(options_beat_variables_which_beat_profiles),
    };
    test_s3_isolate();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
